/* Exact 8-bit products at the speed of vpmaddubsw, which saturates the sum of two products to 16 bits.
 *
 * Whatever the weights, a pair cannot saturate if its two inputs add up to PAIR_SUM_BOUND at most, and nearly all real
 * activations do once a common floor is taken off. So a block of rows is split into
 *
 *   input = floor + small part + sparse rest
 *
 * The floor's products go into the bias, the small part goes through the paired tiles, and those add the rest word by
 * word. A block with too large a rest takes the wide tiles instead. */
#ifndef TN_KERNELS_X86_SMALL_PAIRS_H
#define TN_KERNELS_X86_SMALL_PAIRS_H

#include "runtime/kernels/generic/integer_tile.h"

#include <immintrin.h>

#define PAIR_SUM_BOUND 256

/* Signed activations spread evenly around their zero point, and two of them rarely rise as far as one falls. */
#define FLOOR_BELOW_ZERO 80

#define BLOCK_WORDS ((size_t)6144)
#define BLOCK_COLUMNS ((size_t)1024)
#define MOST_REST_WORDS (BLOCK_WORDS / 6)
#define STRIPE_VECTORS 4
#define STRIPE_WORDS (STRIPE_VECTORS * sizeof(__m256i) / TN_DOT_BYTES)

/* With fewer, splitting costs more than it saves. */
#define LEAST_ROWS 4
#define LEAST_COLUMNS 16
#define LEAST_GATHERED_RUN 16

typedef struct split_block {
    _Alignas(64) uint32_t small[BLOCK_WORDS];
    uint32_t misfits[BLOCK_WORDS / STRIPE_WORDS + 2]; /* a bit for each word */
    tn_rest_word rest[2 * MOST_REST_WORDS];
    uint32_t rest_starts[TN_MAX_CHUNK_PIXELS + 1];
    ptrdiff_t offsets[TN_MAX_CHUNK_PIXELS];
    int32_t raised_bias[BLOCK_COLUMNS];
} split_block;

_Static_assert(sizeof(split_block) <= TN_WORKSPACE_BYTES, "a block must fit the workspace");

/* Makes the rows dense. Each run is copied in pieces of a fixed size, of which the last two may overlap. */
TN_SPECIALIZED void gather_rows(const tn_product *p, size_t rows, size_t row_bytes, size_t piece, uint8_t *to)
{
    const size_t last = (size_t)tn_round_up(p->run, TN_DOT_BYTES) - piece;
    const ptrdiff_t *const offsets = p->offsets;
    tn_run run = {0};
    do {
        for (size_t at = 0; at < last + piece; at += piece) {
            const uint8_t *from = p->a + run.start + tn_min(at, last);
            uint8_t *column = to + tn_min(at, last);
            _Pragma("GCC unroll 4") for (size_t m = 0; m < rows; m++)
                memcpy(column + m * row_bytes, from + offsets[m], piece);
        }
        to += last + piece;
    } while (tn_next_run(p, &run));
}

/* Stores a stripe less the floor, modulo 256. Returns a bit for each word that goes below it or beyond the bound. */
TN_SPECIALIZED uint32_t lower_stripe(const __m256i *from, __m256i floor, bool has_floor, __m256i *to)
{
    __m256i excess[STRIPE_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < STRIPE_VECTORS; v++) {
        __m256i bytes = _mm256_lddqu_si256(from + v), lowered = has_floor ? _mm256_sub_epi8(bytes, floor) : bytes;
        excess[v] =
            _mm256_subs_epu16(_mm256_maddubs_epi16(lowered, _mm256_set1_epi8(1)), _mm256_set1_epi16(PAIR_SUM_BOUND));
        if (has_floor)
            excess[v] |= _mm256_subs_epu8(floor, bytes);
        to[v] = lowered;
    }
    __m256i words =
        _mm256_packs_epi16(_mm256_packs_epi32(excess[0], excess[1]), _mm256_packs_epi32(excess[2], excess[3]));
    words = _mm256_permutevar8x32_epi32(words, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(words, _mm256_setzero_si256()));
}

/* Returns how many words do not fit. */
TN_SPECIALIZED size_t lower_words(const uint8_t *from, size_t words, uint8_t floor, bool has_floor, split_block *b)
{
    const __m256i floors = _mm256_set1_epi8((char)floor);
    __m256i *to = (__m256i *)b->small;
    uint32_t *misfits = b->misfits;
    size_t count = 0;
    for (; words >= STRIPE_WORDS; words -= STRIPE_WORDS, from += STRIPE_WORDS * TN_DOT_BYTES, to += STRIPE_VECTORS)
        count += (size_t)__builtin_popcount(*misfits++ = lower_stripe((const __m256i *)from, floors, has_floor, to));
    misfits[0] = misfits[1] = 0;
    if (words) {
        __m256i last[STRIPE_VECTORS] = {floors, floors, floors, floors};
        memcpy(last, from, words * TN_DOT_BYTES);
        count += (size_t)__builtin_popcount(*misfits = lower_stripe(last, floors, has_floor, to));
    }
    return count;
}

static inline uint64_t misfits_from(const split_block *b, size_t word)
{
    uint64_t bits;
    memcpy(&bits, b->misfits + word / STRIPE_WORDS, sizeof bits);
    return bits;
}

/* Leaves a part that fits in `word`, and lists what it lacks: half of itself, and whatever lay below the floor. */
static inline tn_rest_word *split_word(uint32_t *word, uint8_t floor, uint32_t depth, tn_rest_word *rest)
{
    __m128i floors = _mm_set1_epi8((char)floor), bytes = _mm_add_epi8(_mm_cvtsi32_si128((int)*word), floors);
    uint32_t above = (uint32_t)_mm_cvtsi128_si32(_mm_subs_epu8(bytes, floors)),
             below = (uint32_t)_mm_cvtsi128_si32(_mm_subs_epu8(floors, bytes));
    uint32_t half = above & 0x80808080U ? above >> 1 & 0x7F7F7F7FU : 0;
    *word = above - half;
    *rest = (tn_rest_word){depth, half, {1, 1}};
    rest += half != 0;
    *rest = (tn_rest_word){depth, below, {-1, -1}};
    return rest + (below != 0);
}

/* False if the rest would take longer than the wide tiles do. */
static bool split_rows(const tn_product *p, size_t rows, size_t columns, size_t depth, uint8_t floor, split_block *b)
{
    const uint8_t *from = p->integer->dense ? p->a + p->offsets[0] : (const uint8_t *)b->small;
    if (!p->integer->dense && p->run >= sizeof(__m256i))
        gather_rows(p, rows, depth * TN_DOT_BYTES, sizeof(__m256i), (uint8_t *)b->small);
    else if (!p->integer->dense)
        gather_rows(p, rows, depth * TN_DOT_BYTES, LEAST_GATHERED_RUN, (uint8_t *)b->small);
    size_t words = rows * depth, row = 0;
    size_t misfits = floor ? lower_words(from, words, floor, true, b) : lower_words(from, words, floor, false, b);
    /* Listing a word, and splitting any at all, take the time of this many columns' products. */
    const size_t listing = 48, splitting = 8;
    if (misfits > MOST_REST_WORDS || misfits * 4 * (columns + listing) > words * (columns - splitting))
        return false;

    b->rest_starts[rows] = 0;
    if (!misfits)
        return true;
    tn_rest_word *rest = b->rest;
    for (size_t first = 0; first < words; first += 64) {
        for (uint64_t bits = misfits_from(b, first); bits; bits &= bits - 1) {
            size_t word = first + (size_t)__builtin_ctzll(bits);
            while (row * depth <= word)
                b->rest_starts[row++] = (uint32_t)(rest - b->rest);
            rest = split_word(&b->small[word], floor, (uint32_t)(word - (row - 1) * depth), rest);
        }
    }
    while (row <= rows)
        b->rest_starts[row++] = (uint32_t)(rest - b->rest);
    return true;
}

/* The bias, with the products of a row that is all floor. */
static void raise_bias(const tn_product *p, size_t depth, uint8_t floor, int32_t *raised)
{
    const vi floors = vb_as_words(vb_all(floor));
    const int32_t *weights = p->weights;
    for (size_t column = 0; column < p->column_end; column += TN_PANEL) {
        vi sums[TN_PANEL / LANES];
        TN_UNROLL
        for (size_t v = 0; v < TN_PANEL / LANES; v++)
            sums[v] = vi_load((const int32_t *)p->bias + column + v * LANES);
        for (size_t k = 0; k < depth; k++, weights += TN_PANEL) {
            TN_UNROLL
            for (size_t v = 0; v < TN_PANEL / LANES; v++)
                sums[v] = vi_dot(sums[v], floors, vi_load(weights + v * LANES), true);
        }
        memcpy(raised + column, sums, sizeof sums);
    }
}

/* For columns from 0 to BLOCK_COLUMNS at most. Moves `p` and `q` down the rows as it goes. */
static void multiply_blocks(tn_product *p, tn_requantization *q, size_t rows, size_t depth)
{
    split_block *b = q->workspace;
    uint8_t floor =
        (uint8_t)tn_min(q->input_zero > FLOOR_BELOW_ZERO ? q->input_zero - FLOOR_BELOW_ZERO : 0, PAIR_SUM_BOUND / 2);
    size_t height = rows;
    if (rows * depth > BLOCK_WORDS)
        height = (size_t)tn_round_up(
            tn_divide_up(rows, tn_divide_up(rows, BLOCK_WORDS / depth / LEAST_ROWS * LEAST_ROWS)), LEAST_ROWS);
    for (size_t m = 0; !q->dense && m < height; m++)
        b->offsets[m] = (ptrdiff_t)(m * depth * TN_DOT_BYTES);
    tn_product small = *p;
    small.a = (const uint8_t *)b->small;
    small.offsets = q->dense ? p->offsets : b->offsets;
    small.outer_count = small.inner_count = 1;
    small.run = depth * TN_DOT_BYTES;
    for (size_t count; rows; rows -= count) {
        count = tn_min(rows, height);
        if (split_rows(p, count, p->column_end, depth, floor, b)) {
            if (floor && small.bias != b->raised_bias) {
                raise_bias(p, depth, floor, b->raised_bias);
                small.bias = b->raised_bias;
            }
            tn_requantization with_rest = *q;
            with_rest.rest = b->rest_starts[count] ? b->rest : NULL;
            with_rest.rest_starts = b->rest_starts;
            small.integer = &with_rest;
            small.y = p->y;
            paired_multiply(&small, count, 0);
        } else {
            wide_multiply(p, count, 0);
        }
        p->offsets += count;
        p->y = (uint8_t *)p->y + count * p->y_stride * (q->real_result ? sizeof(float) : 1);
        q->row_sums = q->row_sums ? q->row_sums + count : NULL;
    }
}

static void split_multiply(const tn_product *p, size_t rows, size_t column)
{
    size_t depth = tn_product_words(p);
    bool suits =
        rows >= LEAST_ROWS && depth <= BLOCK_WORDS / LEAST_ROWS && (p->integer->dense || p->run >= LEAST_GATHERED_RUN);
    while (suits && column + LEAST_COLUMNS <= p->column_end) {
        tn_requantization q;
        tn_product part = columns_from(p, column, BLOCK_COLUMNS, &q);
        multiply_blocks(&part, &q, rows, depth);
        column += BLOCK_COLUMNS;
    }
    if (column < p->column_end)
        wide_multiply(p, rows, column);
}

#endif
