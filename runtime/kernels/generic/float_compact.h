/* Products of float32 with weights in float16, int8 or int4, which give the bits of a float product with the same
 * weights. Those are widened in registers, or for many rows in the workspace. */
#ifndef TN_KERNELS_GENERIC_FLOAT_COMPACT_H
#define TN_KERNELS_GENERIC_FLOAT_COMPACT_H

#include "runtime/format/float16.h"
#include "runtime/kernels/generic/compact_tiles.h"
#include "runtime/kernels/generic/float_tile.h"

#define FLOAT_COMPACT_ROWS (LANES > 1 ? 5 : 2)
#define LEAST_WIDENED_ROWS 12

#if LANES > 1
typedef uint32_t weight_words __attribute__((vector_size(sizeof(vf))));
typedef int32_t signed_words __attribute__((vector_size(sizeof(vf))));
#define words_to_float(words) __builtin_convertvector(words, vf)
#else
typedef uint32_t weight_words;
typedef int32_t signed_words;
#define words_to_float(words) ((float)(words))
#endif

TN_SPECIALIZED int weights_per_word(int format)
{
    if (format == TN_FORMAT_FLOAT16)
        return 1;
    return format == TN_FORMAT_INT4 ? 2 * TN_DOT_BYTES : TN_DOT_BYTES;
}

/* The scales of one vector of filters for one block, and what is stored for a weight of 0. */
typedef struct block_grid {
    vf scales, zeros;
} block_grid;

TN_SPECIALIZED block_grid grid_of_block(const tn_scaling *s, size_t at, int format)
{
    float zeros[LANES] = {0};
    if (format == TN_FORMAT_FLOAT16)
        return (block_grid){vf_all(1), vf_all(0)};
    for (size_t i = 0; s->zeros && i < LANES; i++)
        zeros[i] = (float)(s->zeros[at + i] - 128);
    return (block_grid){vf_load(s->scales + at), vf_load(zeros) + vf_all(format == TN_FORMAT_INT4 ? 8 : 0)};
}

/* Weight `index` of each lane's word. */
TN_SPECIALIZED vf widen_weights(const uint8_t *from, int index, const block_grid *grid, int format)
{
    if (format == TN_FORMAT_FLOAT16) {
#ifdef vf_load_halves
        return vf_load_halves((const uint16_t *)from);
#else
        return tn_from_float16(*(const uint16_t *)from);
#endif
    }
    weight_words words;
    memcpy(&words, from, sizeof words);
    signed_words stored = (signed_words)(words << (24 - 8 * (index % TN_DOT_BYTES))) >> 24;
    if (format == TN_FORMAT_INT4)
        stored = (signed_words)(words >> (8 * (index % TN_DOT_BYTES) + index / TN_DOT_BYTES * 4) & 15);
    return (words_to_float(stored) - grid->zeros) * grid->scales;
}

/* Takes the first `count` weights of the words that lie `at` bytes from the first. With `widened`, it stores them there
 * as rows of a panel, and otherwise it adds their products. */
TN_SPECIALIZED void take_words(const compact_tile *t, size_t at, const uint8_t *const *a, ptrdiff_t k, size_t count,
                               const block_grid *grids, int rows, int format, float *widened, compact_reals sums)
{
    const int vectors = COMPACT_VECTORS(rows), per_word = weights_per_word(format);
    TN_UNROLL
    for (int i = 0; i < per_word; i++) {
        if ((size_t)i >= count)
            return;
        TN_UNROLL
        for (int v = 0; v < vectors; v++) {
            const vf w = widen_weights(t->weights[v] + at, i, &grids[v], format);
            if (widened)
                vf_store(widened + t->widened[v] + (size_t)i * TN_PANEL, w);
            TN_UNROLL
            for (int m = 0; m < rows; m++)
                if (!widened)
                    sums[m][v] = vf_fma(vf_all(((const float *)(a[m] + k))[i]), w, sums[m][v]);
        }
    }
}

/* Goes through the depth, a block at a time. */
TN_SPECIALIZED void take_weights(const tn_product *p, const compact_tile *t, const uint8_t *const *a, int rows,
                                 int format, float *widened, compact_reals sums)
{
    const size_t pitch = TN_PANEL * (format == TN_FORMAT_FLOAT16 ? sizeof(uint16_t) : sizeof(uint32_t)),
                 per_word = (size_t)weights_per_word(format), block = p->scaling->block;
    size_t at = 0, scale = 0;
    tn_run run = {0};
    do {
        for (size_t first = 0, left; first < p->run; scale += block ? TN_PANEL : 0) {
            block_grid grids[TN_TILE_VECTORS];
            TN_UNROLL
            for (int v = 0, vectors = COMPACT_VECTORS(rows); v < vectors; v++)
                grids[v] = grid_of_block(p->scaling, t->scales[v] + scale, format);
            ptrdiff_t k = run.start + (ptrdiff_t)(first * sizeof(float));
            first += left = block ? tn_min(block, p->run - first) : p->run;
            for (; left >= per_word; left -= per_word, at += pitch, k += (ptrdiff_t)(per_word * sizeof(float))) {
                prefetch_compact_weights(t, at, rows);
                take_words(t, at, a, k, per_word, grids, rows, format, widened, sums);
                widened = widened ? widened + per_word * TN_PANEL : NULL;
            }
            take_words(t, at, a, k, left, grids, rows, format, widened, sums);
            widened = widened ? widened + left * TN_PANEL : NULL;
            at += left ? pitch : 0;
        }
    } while (tn_next_run(p, &run));
}

TN_SPECIALIZED void float_compact_tile(const tn_product *p, size_t row, size_t end_row, size_t column, int rows,
                                       int format)
{
    compact_tile t;
    place_compact_tile(p, row, end_row, column, rows, format == TN_FORMAT_FLOAT16 ? 2 : sizeof(uint32_t), &t);
    compact_reals sums;
    start_compact_tile(p, &t, rows, sums);
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < rows; m++)
        a[m] = p->a + p->offsets[t.rows[m]];
    take_weights(p, &t, a, rows, format, NULL, sums);
    store_compact_tile(p, &t, rows, sums);
}

/* False if there are too few rows to repay it, or the workspace is too small. */
TN_SPECIALIZED bool multiply_widened(const tn_product *p, size_t rows, size_t column, int format)
{
    if (LANES == 1 || rows < LEAST_WIDENED_ROWS)
        return false;
    const size_t depth = p->outer_count * p->inner_count * p->run, unit = 2 * LANES > TN_PANEL ? 2 * LANES : TN_PANEL,
                 width = tn_min(TN_WORKSPACE_BYTES / sizeof(float) / depth, 4 * LANES) / unit * unit;
    float *widened = p->scaling->workspace;
    if (!width || !widened)
        return false;
    for (; column < p->column_end; column += width) {
        tn_product part = *p;
        part.column_end = tn_min(p->column_end - column, width);
        for (size_t own = 0; own < part.column_end; own += (size_t)2 * LANES) {
            compact_tile t;
            place_compact_tile(p, 0, 1, column + own, 2, format == TN_FORMAT_FLOAT16 ? 2 : sizeof(uint32_t), &t);
            for (size_t v = 0, at = own; v < 2; v++, at += LANES)
                t.widened[v] = at / TN_PANEL * depth * TN_PANEL + at % TN_PANEL;
            take_weights(p, &t, NULL, 2, format, widened, NULL);
        }
        part.weights = widened;
        part.bias = (const float *)p->bias + column;
        part.residual = p->residual ? (const float *)p->residual + column : NULL;
        part.y = (float *)p->y + column;
        float_multiply(&part, rows, 0);
    }
    return true;
}

#define DEFINE_FLOAT_COMPACT(name, format)                                                                             \
    DEFINE_COMPACT_MULTIPLY(name##_directly, float_compact_tile, FLOAT_COMPACT_ROWS, format)                           \
    static void name(const tn_product *p, size_t rows, size_t column)                                                  \
    {                                                                                                                  \
        if (!multiply_widened(p, rows, column, format))                                                                \
            name##_directly(p, rows, column);                                                                          \
    }

DEFINE_FLOAT_COMPACT(multiply_by_halves, TN_FORMAT_FLOAT16)
DEFINE_FLOAT_COMPACT(multiply_by_bytes, TN_FORMAT_INT8)
DEFINE_FLOAT_COMPACT(multiply_by_nibbles, TN_FORMAT_INT4)

#endif
