/* The register tiles of an 8-bit matrix product. */
#ifndef TN_KERNELS_GENERIC_INTEGER_TILE_H
#define TN_KERNELS_GENERIC_INTEGER_TILE_H

#include "runtime/kernels/generic/integer_vector.h"
#include "runtime/kernels/generic/multiply.h"

/* What a word of inputs and a word of weights hold: four bytes with any weights, four bytes whose weights are in
 * TN_LAYOUT_SMALL_PAIRS or in TN_LAYOUT_SMALL_QUADS, or two int16. */
enum {
    WIDE_BYTES,
    PAIRED_BYTES,
    QUAD_BYTES,
    SHORTS
};

typedef vi integer_sums[TN_TILE_ROWS][TN_TILE_VECTORS];

/* Flipping takes a pass over the weights, which one row does not repay. */
TN_SPECIALIZED bool flips_inputs(int kind, int rows)
{
    return PAIRS_MATTER && kind == WIDE_BYTES && rows > 1;
}

TN_SPECIALIZED const int32_t *vector_weights(const tn_product *p, size_t column, size_t v)
{
    size_t panel_stride = tn_product_words(p) * TN_PANEL;
    return (const int32_t *)p->weights + column / TN_PANEL * panel_stride + column % TN_PANEL +
           (v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL);
}

/* The bias, less what the flips will add. */
TN_SPECIALIZED void find_first_sums(const tn_product *p, size_t column, int rows, int vectors, int kind, vi *first)
{
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) {
        vi excess = vi_all(0);
        for (size_t k = 0; flips_inputs(kind, rows) && k < tn_product_words(p); k++) {
            ready_weights w = make_ready(vi_load(vector_weights(p, column, v) + k * TN_PANEL), true);
            excess = dot_ready(excess, vi_all(0), &w, true);
        }
        first[v] = kind == SHORTS ? vi_all(0) : vi_load((const int32_t *)p->bias + column + v * LANES) - excess;
    }
}

TN_SPECIALIZED void add_row_sums(const tn_requantization *q, size_t row, size_t column, int rows, int vectors,
                                 integer_sums sums)
{
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            sums[m][v] += vi_all(q->row_sums[row + m]) * vi_load(q->weight_offsets + column + v * LANES);
    }
}

#if PAIRS_MATTER
/* Takes two words at a time, with three multiplications in place of four. */
TN_SPECIALIZED void accumulate_quads(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead, int rows,
                                     int vectors, integer_sums sums)
{
    const size_t panel_stride = tn_product_words(p) * TN_PANEL;
    const int32_t *weights = vector_weights(p, column, 0);
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < rows; m++)
        a[m] = p->a + p->offsets[row + m];
    tn_run run = {0};
    do {
        ptrdiff_t k = run.start, end = k + (ptrdiff_t)p->run;
        do {
            TN_UNROLL
            for (int m = 0; m < rows; m++) {
                const vi first = vi_broadcast_group(a[m] + k), second = vi_broadcast_group(a[m] + k + TN_DOT_BYTES);
                TN_UNROLL
                for (size_t v = 0; v < (size_t)vectors; v++) {
                    const int32_t *w = weights + v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL;
                    const vs quads =
                        (vs)vi_pair_sums(first, vi_load(w)) + (vs)vi_pair_sums(second, vi_load(w + TN_PANEL));
                    sums[m][v] = vi_dot_shorts(sums[m][v], (vi)quads, vi_all(0x00010001));
                    KEEP_IN_ORDER(sums[m][v]);
                }
            }
            for (int word = 0; rows > 1 && word < 2; word++)
                TN_PREFETCH(ahead->at += ahead->step);
            weights += (size_t)2 * TN_PANEL;
        } while ((k += (ptrdiff_t)2 * TN_DOT_BYTES) < end);
    } while (TN_EXPECT(tn_next_run(p, &run), 0));
}
#else
#define accumulate_quads(...) ((void)0)
#endif

#ifndef MULTIPLIES_BY_LANE
TN_SPECIALIZED void accumulate_integer_tile(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead,
                                            int rows, int vectors, int kind, integer_sums sums)
{
    size_t panel_stride = tn_product_words(p) * TN_PANEL;
    const int32_t *weights = vector_weights(p, column, 0);
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < rows; m++)
        a[m] = p->a + p->offsets[row + m];
    const bool flipped = flips_inputs(kind, rows);
    tn_run run = {0};
    do {
        ptrdiff_t k = run.start, end = k + (ptrdiff_t)p->run;
        do {
            ready_weights w[TN_TILE_VECTORS];
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                w[v] =
                    make_ready(vi_load(weights + v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL), flipped);
            TN_UNROLL
            for (int m = 0; m < rows; m++) {
                vi x = vi_broadcast_group(a[m] + k);
                TN_UNROLL
                for (int v = 0; v < vectors; v++) {
                    if (kind == SHORTS)
                        sums[m][v] = vi_dot_shorts(sums[m][v], x, w[v].factors);
                    else if (flipped || kind == PAIRED_BYTES)
                        sums[m][v] = dot_ready(sums[m][v], x, &w[v], flipped);
                    else
                        sums[m][v] = vi_dot(sums[m][v], x, w[v].factors, false);
                }
            }
            if (rows > 1) /* one row is bound by its own loads already */
                TN_PREFETCH(ahead->at += ahead->step);
            weights += TN_PANEL;
        } while ((k += TN_DOT_BYTES) < end);
    } while (TN_EXPECT(tn_next_run(p, &run), 0));
}
#endif

TN_SPECIALIZED void add_rest(const tn_product *p, size_t row, size_t column, int rows, int vectors, integer_sums sums)
{
#if PAIRS_MATTER
    size_t panel_stride = tn_product_words(p) * TN_PANEL;
    const int32_t *weights = vector_weights(p, column, 0);
    const tn_requantization *q = p->integer;
    const tn_rest_word *word = q->rest + q->rest_starts[row];
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        for (; word < q->rest + q->rest_starts[row + m + 1]; word++) {
            const int32_t *w = weights + (size_t)word->depth * TN_PANEL;
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                sums[m][v] =
                    vi_dot_shorts(sums[m][v],
                                  vi_pair_sums(vi_all((int32_t)word->bytes),
                                               vi_load(w + v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL)),
                                  vi_broadcast_group((const uint8_t *)word->signs));
        }
    }
#else
    (void)p, (void)row, (void)column, (void)rows, (void)vectors, (void)sums;
#endif
}

/* Through memory, to keep the tiles small. */
static void store_real_rows(float *y, size_t stride, const float *multipliers, size_t rows, size_t count,
                            vi (*sums)[TN_TILE_VECTORS])
{
    for (size_t m = 0; m < rows; m++)
        for (size_t n = 0; n < count; n += LANES)
            vf_store_some(y + m * stride + n, count - n, vi_to_float(sums[m][n / LANES]) * vf_load(multipliers + n));
}

/* Rounding takes four vectors at a time, so narrow rows share it. */
TN_SPECIALIZED void store_narrow_rows(uint8_t *y, size_t stride, size_t count, const tn_requantization *q,
                                      size_t column, int rows, int vectors, integer_sums sums)
{
    bool whole = count == (size_t)vectors * LANES, dense = vectors == 1 && whole && count == stride;
    TN_UNROLL
    for (int first = 0; first < rows * vectors; first += ROUNDED_VECTORS) {
        int together = rows * vectors - first < ROUNDED_VECTORS ? rows * vectors - first : ROUNDED_VECTORS;
        vf reals[ROUNDED_VECTORS];
        TN_UNROLL
        for (int i = 0; i < together; i++)
            reals[i] = vi_to_float(sums[(first + i) / vectors][i % vectors]) *
                       vf_load(q->multipliers + column + (size_t)(i % vectors) * LANES);
        vb bytes = vb_round(reals, together, q->range);
        if (vectors == 2 && TN_EXPECT(whole, 1)) {
            TN_UNROLL
            for (int half = 0; half < together / 2; half++)
                vb_store_half(y + (size_t)(first / 2 + half) * stride, bytes, half);
            continue;
        }
        if (dense) {
            vb_store(y + (size_t)first * LANES, (size_t)together * LANES, bytes);
            continue;
        }
        TN_UNROLL
        for (int i = 0; i < together; i++) {
            size_t at = (size_t)(i % vectors) * LANES;
            vb_store_quarter(y + (size_t)((first + i) / vectors) * stride + at,
                             i % vectors + 1 < vectors ? LANES : count - at, bytes, i);
        }
    }
}

/* Whole rows of two or four vectors. A row that is left over is stored twice. */
TN_SPECIALIZED void store_saturated_rows(uint8_t *y, size_t stride, const float *multipliers, int rows, int vectors,
                                         integer_sums sums)
{
    TN_UNROLL
    for (int m = 0; m < rows; m += ROUNDED_VECTORS / vectors) {
        int next = vectors == 2 && m + 1 < rows ? m + 1 : m;
        vf reals[ROUNDED_VECTORS];
        TN_UNROLL
        for (int i = 0; i < ROUNDED_VECTORS; i++)
            reals[i] =
                vi_to_float(sums[i < 2 ? m : next][i % vectors]) * vf_load(multipliers + (size_t)(i % vectors) * LANES);
        vb_store_saturated(y + m * stride, y + next * stride + (vectors == 2 ? 0 : BYTE_LANES / 2), reals);
    }
}

TN_SPECIALIZED void store_integer_tile(const tn_product *p, size_t row, size_t column, int rows, int vectors,
                                       integer_sums sums)
{
    const tn_requantization q = *p->integer;
    size_t stride = p->y_stride, count = tn_min(p->column_end - column, (size_t)vectors * LANES);
    if (q.real_result && LANES > 1 && count == (size_t)vectors * LANES) {
        TN_UNROLL
        for (size_t i = 0; i < (size_t)rows * vectors; i++)
            vf_store((float *)p->y + (row + i / vectors) * stride + column + i % vectors * LANES,
                     vi_to_float(sums[i / vectors][i % vectors]) *
                         vf_load(q.multipliers + column + i % vectors * LANES));
        return;
    }
    if (q.real_result) {
        integer_sums copy;
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            copy[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
        store_real_rows((float *)p->y + row * stride + column, stride, q.multipliers + column, (size_t)rows, count,
                        copy);
        return;
    }
    uint8_t *y = (uint8_t *)p->y + row * stride + column;
    if (LANES > 1 && vectors % 2 == 0 && q.saturates && count == (size_t)vectors * LANES) {
        store_saturated_rows(y, stride, q.multipliers + column, rows, vectors, sums);
        return;
    }
    if (vectors <= 2) {
        store_narrow_rows(y, stride, count, &q, column, rows, vectors, sums);
        return;
    }
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        vf reals[TN_TILE_VECTORS];
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            reals[v] = vi_to_float(sums[m][v]) * vf_load(q.multipliers + column + v * LANES);
        vb_store(y + m * stride, count, vb_round(reals, vectors, q.range));
    }
}

/* To the end of the last vector. */
TN_SPECIALIZED void store_whole_sums(int32_t *y, size_t stride, int rows, int vectors, integer_sums sums)
{
    TN_UNROLL
    for (size_t i = 0; i < (size_t)rows * vectors; i++)
        vi_store(y + i / vectors * stride + i % vectors * LANES, sums[i / vectors][i % vectors]);
}

TN_SPECIALIZED void compute_integer_tiles(const tn_product *p, size_t row, size_t count, size_t column,
                                          tn_prefetch ahead, int rows, int vectors, int kind)
{
    vi first[TN_TILE_VECTORS];
    find_first_sums(p, column, rows, vectors, kind, first);
    for (; count; count--, row += rows) {
        integer_sums sums;
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] = first[i % vectors];
        if (kind != SHORTS && p->integer->row_sums)
            add_row_sums(p->integer, row, column, rows, vectors, sums);
        if (kind == QUAD_BYTES)
            accumulate_quads(p, row, column, &ahead, rows, vectors, sums);
        else
            accumulate_integer_tile(p, row, column, &ahead, rows, vectors, kind, sums);
        if (kind == PAIRED_BYTES && p->integer->rest)
            add_rest(p, row, column, rows, vectors, sums);
        if (kind == SHORTS)
            store_whole_sums((int32_t *)p->y + row * p->y_stride + column, p->y_stride, rows, vectors, sums);
        else
            store_integer_tile(p, row, column, rows, vectors, sums);
    }
}

TN_SPECIALIZED void integer_tiles_at(const tn_product *product, size_t row, size_t count, size_t column,
                                     tn_prefetch ahead, int rows, int vectors, int kind)
{
    /* Bytes may alias anything, but not copies, so what is the same for every tile is worked out once. */
    const tn_requantization requantization = kind == SHORTS ? (tn_requantization){0} : *product->integer;
    tn_product copy = *product;
    const tn_product *p = &copy;
    copy.integer = &requantization;
    /* Shallow layers spend as long around the loop as in it, so the usual case gets code of its own. */
    const bool usual = LANES > 1 && vectors == 2 && rows > 2 && kind != WIDE_BYTES && p->outer_count == 1 &&
                       p->inner_count == 1 && p->column_end - column >= (size_t)vectors * LANES &&
                       !requantization.row_sums;
    TN_UNROLL
    for (int real = 0; real <= (kind != SHORTS); real++) {
        if (!usual || (kind != SHORTS && !(real ? requantization.real_result : requantization.saturates)))
            continue;
        tn_requantization known = requantization;
        known.row_sums = NULL;
        known.real_result = real;
        known.saturates = !real;
        copy.integer = &known;
        copy.outer_count = copy.inner_count = 1;
        copy.column_end = column + (size_t)vectors * LANES;
        compute_integer_tiles(p, row, count, column, ahead, rows, vectors, kind);
        return;
    }
    compute_integer_tiles(p, row, count, column, ahead, rows, vectors, kind);
}

#define DEFINE_INTEGER_TILE(name, kind, rows, vectors)                                                                 \
    static void name##_##rows##x##vectors(const tn_product *p, size_t row, size_t count, size_t column,                \
                                          tn_prefetch ahead)                                                           \
    {                                                                                                                  \
        integer_tiles_at(p, row, count, column, ahead, rows, vectors, kind);                                           \
    }

#define DEFINE_MULTIPLY(name, LIST_TILE)                                                                               \
    static void name(const tn_product *p, size_t rows, size_t column)                                                  \
    {                                                                                                                  \
        static const tn_tile_set set = {                                                                               \
            .word_elements = TN_DOT_BYTES, INTEGER_TILE_SHAPES, .tiles = {INTEGER_TILES(LIST_TILE)}};                  \
        multiply_by_tiles(&set, p, rows, column);                                                                      \
    }

#define DEFINE_WIDE_TILE(rows, vectors) DEFINE_INTEGER_TILE(wide_tile, WIDE_BYTES, rows, vectors)
#define LIST_WIDE_TILE(rows, vectors) [(vectors)-1][(rows)-1] = wide_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_WIDE_TILE)
DEFINE_MULTIPLY(wide_multiply, LIST_WIDE_TILE)

#define DEFINE_SHORT_TILE(rows, vectors) DEFINE_INTEGER_TILE(short_tile, SHORTS, rows, vectors)
#define LIST_SHORT_TILE(rows, vectors) [(vectors)-1][(rows)-1] = short_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_SHORT_TILE)
DEFINE_MULTIPLY(short_multiply, LIST_SHORT_TILE)

#if PAIRS_MATTER
#define DEFINE_PAIRED_TILE(rows, vectors) DEFINE_INTEGER_TILE(paired_tile, PAIRED_BYTES, rows, vectors)
#define LIST_PAIRED_TILE(rows, vectors) [(vectors)-1][(rows)-1] = paired_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_PAIRED_TILE)
DEFINE_MULTIPLY(paired_multiply, LIST_PAIRED_TILE)

#define DEFINE_QUAD_TILE(rows, vectors) DEFINE_INTEGER_TILE(quad_tile, QUAD_BYTES, rows, vectors)
#define LIST_QUAD_TILE(rows, vectors) [(vectors)-1][(rows)-1] = quad_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_QUAD_TILE)
DEFINE_MULTIPLY(multiply_whole_quads, LIST_QUAD_TILE)

static void quad_multiply(const tn_product *p, size_t rows, size_t column)
{
    (tn_divide_up(p->run, TN_DOT_BYTES) % 2 ? paired_multiply : multiply_whole_quads)(p, rows, column);
}
#else
#define paired_multiply wide_multiply
#define quad_multiply wide_multiply
#endif

/* Up to `count` columns as a product of their own, whose requantisation goes in `q`. */
static inline tn_product columns_from(const tn_product *p, size_t column, size_t count, tn_requantization *q)
{
    tn_product part = *p;
    *q = *p->integer;
    q->multipliers += column;
    q->weight_offsets = q->weight_offsets ? q->weight_offsets + column : NULL;
    part.integer = q;
    part.weights = (const int32_t *)p->weights + column * tn_product_words(p);
    part.bias = (const int32_t *)p->bias + column;
    part.y = (uint8_t *)p->y + column * (q->real_result ? sizeof(float) : 1);
    part.column_end = tn_min(p->column_end - column, count);
    return part;
}

/* Modulo 2^32, as in the tiles. */
static uint32_t dot_bytes(const uint8_t *x, const int8_t *weights, size_t depth)
{
    uint32_t sum = 0;
    for (const uint8_t *end = x + depth - depth % 4; x != end; x += 4, weights += 4)
        sum += (uint32_t)(x[0] * weights[0] + x[1] * weights[1] + x[2] * weights[2] + x[3] * weights[3]);
    for (size_t k = 0; k < depth % 4; k++)
        sum += (uint32_t)(x[k] * weights[k]);
    return sum;
}

static void multiply_plain_rows(const tn_product *p, size_t rows, size_t column)
{
    for (size_t m = 0; m < rows; m++) {
        const int8_t *weights = (const int8_t *)p->weights + column * p->outer_count * p->inner_count * p->run;
        for (size_t n = column; n < p->column_end; n++) {
            tn_run run = {0};
            uint32_t sum = ((const uint32_t *)p->bias)[n];
            do {
                sum += dot_bytes(p->a + (run.start + p->offsets[m]), weights, p->run);
                weights += p->run;
            } while (tn_next_run(p, &run));
            vf real = vf_all((float)(int32_t)sum * p->integer->multipliers[n]);
            if (p->integer->real_result)
                ((float *)p->y)[m * p->y_stride + n] = vf_first(real);
            else
                vb_store_quarter((uint8_t *)p->y + m * p->y_stride + n, 1, vb_round(&real, 1, p->integer->range), 0);
        }
    }
}

static void multiply_with_row_sums(tn_multiply_kernel *multiply, const tn_product *p, size_t rows, size_t column)
{
    int32_t sums[TN_MAX_CHUNK_PIXELS];
    for (size_t m = 0; m < rows; m++) {
        vi total = vi_all(0);
        tn_run run = {0};
        do {
            const uint8_t *a = p->a + (run.start + p->offsets[m]);
            for (size_t k = 0; k < p->run; k += BYTE_LANES)
                total = vi_dot(total, vb_as_words(vb_load(a + k, p->run - k)), vi_all(0x01010101), true);
        } while (tn_next_run(p, &run));
        sums[m] = vi_total(total);
    }
    tn_requantization integer = *p->integer;
    tn_product product = *p;
    integer.row_sums = sums;
    product.integer = &integer;
    multiply(&product, rows, column);
}

#endif
