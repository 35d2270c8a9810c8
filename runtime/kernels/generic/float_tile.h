/* The register tiles of a float matrix product. FLOAT_TILES(X) lists X(rows, vectors) for every tile up to the
 * heights in FLOAT_TILE_SHAPES, which sets best_vectors and max_rows. */
#ifndef TN_KERNELS_GENERIC_FLOAT_TILE_H
#define TN_KERNELS_GENERIC_FLOAT_TILE_H

#include "runtime/kernels/generic/multiply.h"

/* Rows of results this far apart are more streams than a CPU fetches ahead by itself. */
#define FAR_ROW_FLOATS 4096

typedef vf float_sums[TN_TILE_ROWS][TN_TILE_VECTORS];

#ifndef MULTIPLIES_BY_LANE
TN_SPECIALIZED void accumulate_float_tile(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead, int rows,
                                          int vectors, float_sums sums)
{
    size_t panel_stride = p->outer_count * p->inner_count * p->run * TN_PANEL;
    const float *weights = (const float *)p->weights + column / TN_PANEL * panel_stride + column % TN_PANEL;
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < rows; m++)
        a[m] = p->a + p->offsets[row + m];
    tn_run run = {0};
    do {
        ptrdiff_t k = run.start, end = k + (ptrdiff_t)(p->run * sizeof(float));
        do {
            vf w[TN_TILE_VECTORS];
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                w[v] = vf_load(weights + v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL);
            TN_UNROLL
            for (int m = 0; m < rows; m++) {
                vf x = vf_all(*(const float *)(a[m] + k));
                TN_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[m][v] = vf_fma(x, w[v], sums[m][v]);
            }
            if (rows > 1) /* one row is bound by its own loads already */
                TN_PREFETCH(ahead->at += ahead->step);
            weights += TN_PANEL;
        } while ((k += sizeof(float)) < end);
    } while (TN_EXPECT(tn_next_run(p, &run), 0));
}
#endif

TN_SPECIALIZED void store_float_tile(const tn_product *p, size_t row, size_t column, int rows, int vectors,
                                     size_t last_count, float_sums sums)
{
    if (p->residual) {
        const float *residual = (const float *)p->residual + row * p->residual_stride + column;
        TN_UNROLL
        for (int m = 0; m < rows; m++) {
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                sums[m][v] += vf_load_some(residual + m * p->residual_stride + v * LANES,
                                           v + 1 < (size_t)vectors ? LANES : last_count);
        }
    }
    /* Most layers have one bound or none, and each takes a multiplier's time. */
    if (p->low != -INFINITY) {
        vf low = vf_all(p->low);
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] = vf_max(low, sums[i / vectors][i % vectors]);
    }
    if (p->high != INFINITY) {
        vf high = vf_all(p->high);
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] = vf_min(high, sums[i / vectors][i % vectors]);
    }
    size_t stride = p->y_stride;
    float *y = (float *)p->y + row * stride + column;
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            vf_store_some(y + m * stride + v * LANES, v + 1 < (size_t)vectors ? LANES : last_count, sums[m][v]);
    }
}

TN_SPECIALIZED void float_tiles_at(const tn_product *p, size_t row, size_t count, size_t column, tn_prefetch ahead,
                                   int rows, int vectors)
{
    size_t last_count = p->column_end - column - (size_t)(vectors - 1) * LANES;
    for (; count; count--, row += rows) {
        float_sums sums;
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++) {
            vf bias = p->bias ? vf_load((const float *)p->bias + column + v * LANES) : vf_all(0);
            TN_UNROLL
            for (int m = 0; m < rows; m++)
                sums[m][v] = bias;
        }
        if (LANES > 1 && TN_EXPECT(p->y_stride >= FAR_ROW_FLOATS, 0)) {
            TN_UNROLL
            for (size_t m = 0; m < (size_t)rows; m++)
                TN_PREFETCH((uintptr_t)((float *)p->y + (row + m) * p->y_stride + column) +
                            (size_t)2 * vectors * sizeof(vf));
        }
        accumulate_float_tile(p, row, column, &ahead, rows, vectors, sums);
        store_float_tile(p, row, column, rows, vectors, last_count, sums);
    }
}

#define DEFINE_FLOAT_TILE(rows, vectors)                                                                               \
    static void float_tile_##rows##x##vectors(const tn_product *p, size_t row, size_t count, size_t column,            \
                                              tn_prefetch ahead)                                                       \
    {                                                                                                                  \
        float_tiles_at(p, row, count, column, ahead, rows, vectors);                                                   \
    }
#define LIST_FLOAT_TILE(rows, vectors) [(vectors)-1][(rows)-1] = float_tile_##rows##x##vectors,

FLOAT_TILES(DEFINE_FLOAT_TILE)

static void float_multiply(const tn_product *p, size_t rows, size_t column)
{
    static const tn_tile_set set = {.word_elements = 1, FLOAT_TILE_SHAPES, .tiles = {FLOAT_TILES(LIST_FLOAT_TILE)}};
    multiply_by_tiles(&set, p, rows, column);
}

#endif
