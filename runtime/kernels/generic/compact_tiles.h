/* Covers a compact product (see tn_scaling) with register tiles. There are only two shapes: one row of four vectors,
 * and several rows of two. A tile that would pass the last row or vector computes that one again. */
#ifndef TN_KERNELS_GENERIC_COMPACT_TILES_H
#define TN_KERNELS_GENERIC_COMPACT_TILES_H

#include "runtime/kernels/generic/vector.h"

#define COMPACT_VECTORS(rows) ((rows) == 1 ? 4 : 2)

/* One row is bound by how fast its weights come from memory, so it asks for them this far ahead. */
#define COMPACT_PREFETCH_BYTES 1024

typedef vf compact_reals[TN_TILE_ROWS][TN_TILE_VECTORS];

typedef struct compact_tile {
    size_t rows[TN_TILE_ROWS], columns[TN_TILE_VECTORS];
    const uint8_t *weights[TN_TILE_VECTORS]; /* each vector's first */
    size_t scales[TN_TILE_VECTORS];          /* where its scales and zeros start */
    size_t widened[TN_TILE_VECTORS];         /* and its weights, if they are widened into a workspace */
} compact_tile;

/* `word_bytes` is what one filter has in each row of a panel. */
TN_SPECIALIZED void place_compact_tile(const tn_product *p, size_t row, size_t end_row, size_t column, int rows,
                                       size_t word_bytes, compact_tile *t)
{
    TN_UNROLL
    for (int m = 0; m < rows; m++)
        t->rows[m] = tn_min(row + m, end_row - 1);
    TN_UNROLL
    for (size_t v = 0, vectors = COMPACT_VECTORS(rows); v < vectors; v++) {
        size_t own = tn_min(column + v * LANES, (p->column_end - 1) / LANES * LANES), lane = own % TN_PANEL;
        t->columns[v] = own;
        t->weights[v] = (const uint8_t *)p->weights + (own - lane) * p->scaling->filter_bytes + lane * word_bytes;
        t->scales[v] = (own - lane) * p->scaling->blocks + lane;
    }
}

TN_SPECIALIZED void prefetch_compact_weights(const compact_tile *t, size_t at, int rows)
{
    if (LANES == 1 || rows > 1)
        return;
    TN_UNROLL
    for (size_t v = 0; v < COMPACT_VECTORS(1); v += (TN_PANEL + LANES - 1) / LANES)
        TN_PREFETCH((uintptr_t)t->weights[v] + at + COMPACT_PREFETCH_BYTES);
}

TN_SPECIALIZED void start_compact_tile(const tn_product *p, const compact_tile *t, int rows, compact_reals reals)
{
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++)
        reals[i / vectors][i % vectors] = vf_load((const float *)p->bias + t->columns[i % vectors]);
}

/* The residual may lie where the results go. */
TN_SPECIALIZED void store_compact_tile(const tn_product *p, const compact_tile *t, int rows, compact_reals reals)
{
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++) {
        const size_t column = t->columns[i % vectors];
        vf *real = &reals[i / vectors][i % vectors];
        if (p->residual)
            *real += vf_load_some((const float *)p->residual + t->rows[i / vectors] * p->residual_stride + column,
                                  p->column_end - column);
        *real = vf_clamp(*real, p->low, p->high);
    }
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++)
        vf_store_some((float *)p->y + t->rows[i / vectors] * p->y_stride + t->columns[i % vectors],
                      p->column_end - t->columns[i % vectors], reals[i / vectors][i % vectors]);
}

typedef void compact_tile_kernel(const tn_product *p, size_t row, size_t end_row, size_t column);

static void multiply_compactly(compact_tile_kernel *single, compact_tile_kernel *tall, size_t height,
                               const tn_product *p, size_t rows, size_t column)
{
    for (; column < p->column_end; column += (size_t)COMPACT_VECTORS(1) * LANES) {
        size_t end = tn_min(p->column_end, column + (size_t)COMPACT_VECTORS(1) * LANES);
        for (size_t half = column; half < end; half += (size_t)COMPACT_VECTORS(2) * LANES)
            for (size_t row = 0; row + 1 < rows; row += height)
                tall(p, row, rows, half);
        if (rows % height == 1)
            single(p, rows - 1, rows, column);
    }
}

/* `tile` is a specialised function that takes a compact_tile_kernel's arguments, its number of rows and `format`. */
#define DEFINE_COMPACT_MULTIPLY(name, tile, height, format)                                                            \
    static void name##_single(const tn_product *p, size_t row, size_t end_row, size_t column)                          \
    {                                                                                                                  \
        tile(p, row, end_row, column, 1, format);                                                                      \
    }                                                                                                                  \
    static void name##_tall(const tn_product *p, size_t row, size_t end_row, size_t column)                            \
    {                                                                                                                  \
        tile(p, row, end_row, column, height, format);                                                                 \
    }                                                                                                                  \
    static void name(const tn_product *p, size_t rows, size_t column)                                                  \
    {                                                                                                                  \
        multiply_compactly(name##_single, name##_tall, height, p, rows, column);                                       \
    }

#endif
