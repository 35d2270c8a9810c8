/* Dynamic quantisation: rounds rows of float32 to int8, and multiplies them with int8 or int4 weights. */
#ifndef TN_KERNELS_GENERIC_INTEGER_DYNAMIC_H
#define TN_KERNELS_GENERIC_INTEGER_DYNAMIC_H

#include "runtime/kernels/generic/compact_tiles.h"
#include "runtime/kernels/generic/integer_vector.h"

#define NIBBLE_WORDS (TN_NIBBLE_BLOCK / (2 * TN_DOT_BYTES))

/* ---- Rounding ---- */

static tn_rounded_block round_block(const float *x, size_t count, uint8_t *rounded)
{
    vf largest = vf_all(TN_LEAST_BLOCK_MAGNITUDE);
    for (size_t i = 0; i < count; i += LANES)
        largest = vf_fold(TN_FOLD_MAX, largest, vf_abs(vf_load_some(x + i, count - i)));
    const float factor = INT8_MAX / vf_fold_lanes(TN_FOLD_MAX, largest);
    vi sums = vi_all(0);
    for (size_t i = 0; i < count; i += BYTE_LANES) {
        vf reals[ROUNDED_VECTORS];
        TN_UNROLL
        for (size_t v = 0, at = i; v < ROUNDED_VECTORS; v++, at += LANES)
            reals[v] = (at < count ? vf_load_some(x + at, count - at) : vf_all(0)) * vf_all(factor);
        vb bytes = vb_xor(vb_round(reals, ROUNDED_VECTORS, (tn_byte_range){128, 1, UINT8_MAX, 0}), vb_all(128));
        vb_store(rounded + i, count - i, bytes);
        sums = vi_dot(sums, vi_all(0x01010101), vb_as_words(bytes), true);
    }
    return (tn_rounded_block){1 / factor, vi_total(sums)};
}

static void round_rows(const tn_product *p, size_t rows, size_t column)
{
    (void)column;
    const size_t block = p->scaling->input_block, depth = p->run, padded = (size_t)tn_round_up(depth, TN_NIBBLE_BLOCK);
    uint8_t *to = p->scaling->rounded;
    for (size_t m = 0; m < rows; m++, to += padded) {
        const float *x = (const float *)(p->a + p->offsets[m]);
        tn_rounded_block *blocks = (tn_rounded_block *)to;
        to = (uint8_t *)(blocks + tn_divide_up(depth, block));
        for (size_t k = 0; k < depth; k += block)
            *blocks++ = round_block(x + k, tn_min(block, depth - k), to + k);
        memset(to + depth, 0, padded - depth);
    }
}

/* ---- Multiplying ---- */

/* Adds the products of two groups of signed bytes, as if each weight were SIGNED_DOT_EXCESS larger. The inputs are
 * above -128. */
#ifndef vi_dot_signed
#define SIGNED_DOT_EXCESS 128
#define vi_dot_signed(sums, inputs, weights) vi_dot(sums, (weights) ^ 0x80808080U, inputs, false)
#endif

typedef vi dynamic_sums[TN_TILE_ROWS][TN_TILE_VECTORS];

TN_SPECIALIZED void add_byte_products(const compact_tile *t, size_t at, const uint8_t *const *a, size_t k, int rows,
                                      dynamic_sums sums)
{
    prefetch_compact_weights(t, at, rows);
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            vi_dot_signed(sums[i / vectors][i % vectors], vi_broadcast_group(a[i / vectors] + k),
                          vi_load((const int32_t *)(t->weights[i % vectors] + at)));
}

/* Where pairs matter, the products of a whole TN_NIBBLE_BLOCK still fit 16 bits, and are widened only once. */
#if PAIRS_MATTER
#define add_nibbles(sums, nibbles, inputs) ((vi)((vs)(sums) + (vs)vi_pair_sums(nibbles, inputs)))
#define widen_nibble_sums(sums, partial) vi_dot_shorts(sums, partial, vi_all(0x10001))
#elif SIGNED_DOT_EXCESS
#define add_nibbles(sums, nibbles, inputs) vi_dot(sums, nibbles, inputs, true)
#else
#define add_nibbles(sums, nibbles, inputs) vi_dot_signed(sums, inputs, nibbles)
#endif

TN_SPECIALIZED void add_nibble_products(const compact_tile *t, size_t at, const uint8_t *const *a, size_t k, int rows,
                                        dynamic_sums sums)
{
    const int vectors = COMPACT_VECTORS(rows);
    dynamic_sums partial;
    TN_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        partial[i / vectors][i % vectors] = PAIRS_MATTER ? vi_all(0) : sums[i / vectors][i % vectors];
    TN_UNROLL
    for (size_t half = 0; half < (size_t)2 * NIBBLE_WORDS; half++, k += TN_DOT_BYTES) {
        size_t word = at + half / 2 * TN_PANEL * sizeof(uint32_t);
        if (half % 2 == 0)
            prefetch_compact_weights(t, word, rows);
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            int m = i / vectors, v = i % vectors;
            vi nibbles = vi_load((const int32_t *)(t->weights[v] + word)) >> 4 * (half % 2) & 0x0F0F0F0FU;
            partial[m][v] = add_nibbles(partial[m][v], nibbles, vi_broadcast_group(a[m] + k));
            KEEP_IN_ORDER(partial[m][v]);
        }
    }
    TN_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
#if PAIRS_MATTER
        sums[i / vectors][i % vectors] =
            widen_nibble_sums(sums[i / vectors][i % vectors], partial[i / vectors][i % vectors]);
#else
        sums[i / vectors][i % vectors] = partial[i / vectors][i % vectors];
#endif
    }
}

/* `blocks` are each row's, and the weights' scales lie `at` from their first. */
TN_SPECIALIZED void finish_dynamic_block(const tn_scaling *s, const compact_tile *t, size_t at,
                                         const tn_rounded_block *const *blocks, size_t block, int rows, int format,
                                         dynamic_sums sums, compact_reals reals)
{
    const int32_t excess = format == TN_FORMAT_INT4 ? 8 : SIGNED_DOT_EXCESS;
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++) {
        int m = i / vectors, v = i % vectors;
        vi total = vi_all(blocks[m][block].sum), sum = sums[m][v] - total * (uint32_t)excess;
        if (TN_EXPECT(s->zeros != NULL, 0))
            sum -= total * (vi_widen(s->zeros + t->scales[v] + at, LANES) - 128U);
        reals[m][v] += vi_to_float(sum) * (vf_all(blocks[m][block].scale) * vf_load(s->scales + t->scales[v] + at));
    }
}

TN_SPECIALIZED void dynamic_tile(const tn_product *p, size_t row, size_t end_row, size_t column, int rows, int format)
{
    const tn_scaling s = *p->scaling;
    const size_t depth = p->run, row_bytes = (size_t)tn_rounded_row_bytes(depth, s.input_block),
                 header = row_bytes - (size_t)tn_round_up(depth, TN_NIBBLE_BLOCK);
    compact_tile t;
    place_compact_tile(p, row, end_row, column, rows, sizeof(uint32_t), &t);
    compact_reals reals;
    start_compact_tile(p, &t, rows, reals);
    const tn_rounded_block *blocks[TN_TILE_ROWS];
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        blocks[m] = (const tn_rounded_block *)(s.rounded + t.rows[m] * row_bytes);
        a[m] = (const uint8_t *)blocks[m] + header;
    }
    for (size_t k = 0, block = 0; k < depth; block++) {
        dynamic_sums sums;
        TN_UNROLL
        for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++)
            sums[i / vectors][i % vectors] = vi_all(0);
        const size_t end = tn_min(depth, k + s.input_block);
        do {
            if (format == TN_FORMAT_INT4)
                add_nibble_products(&t, k * (TN_PANEL / 2), a, k, rows, sums);
            else
                add_byte_products(&t, k * TN_PANEL, a, k, rows, sums);
        } while ((k += format == TN_FORMAT_INT4 ? TN_NIBBLE_BLOCK : TN_DOT_BYTES) < end);
        finish_dynamic_block(&s, &t, s.block ? block * TN_PANEL : 0, blocks, block, rows, format, sums, reals);
    }
    store_compact_tile(p, &t, rows, reals);
}

DEFINE_COMPACT_MULTIPLY(multiply_rounded_by_bytes, dynamic_tile, INTEGER_COMPACT_ROWS, TN_FORMAT_INT8)
DEFINE_COMPACT_MULTIPLY(multiply_rounded_by_nibbles, dynamic_tile, INTEGER_COMPACT_ROWS, TN_FORMAT_INT4)

#endif
