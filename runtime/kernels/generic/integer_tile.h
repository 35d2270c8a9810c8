/* The register tiles of an 8-bit matrix product. */
#ifndef TN_KERNELS_GENERIC_INTEGER_TILE_H
#define TN_KERNELS_GENERIC_INTEGER_TILE_H

#include "runtime/kernels/generic/integer_vector.h"

typedef vi integer_sums[TN_TILE_ROWS][TN_TILE_VECTORS];

TN_SPECIALIZED void start_integer_tile(const tn_product *p, size_t row, size_t column, int rows, int vectors,
                                       integer_sums sums)
{
    const tn_requantization *q = p->integer;
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) {
        TN_UNROLL
        for (int m = 0; m < rows; m++)
            sums[m][v] = vi_load((const int32_t *)p->bias + column + v * LANES);
    }
    if (!q->row_sums)
        return;
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            sums[m][v] += vi_all(q->row_sums[row + m]) * vi_load(q->weight_offsets + column + v * LANES);
    }
}

TN_SPECIALIZED void accumulate_integer_tile(const tn_product *p, size_t row, size_t column, int rows, int vectors,
                                            bool pairs_fit, integer_sums sums)
{
    size_t panel_stride = p->outer_count * p->inner_count * tn_divide_up(p->run, TN_QUAD) * TN_PANEL;
    const int32_t *weights = (const int32_t *)p->weights + column / TN_PANEL * panel_stride + column % TN_PANEL;
    size_t outer = 0, inner = 0;
    do {
        ptrdiff_t start = (ptrdiff_t)outer * p->outer_stride + (ptrdiff_t)inner * p->inner_stride;
        const uint8_t *a[TN_TILE_ROWS];
        TN_UNROLL
        for (int m = 0; m < rows; m++)
            a[m] = p->a + (start + p->offsets[row + m]);
        size_t k = 0;
        do {
            vi w[TN_TILE_VECTORS];
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                w[v] = vi_load(weights + v * LANES / TN_PANEL * panel_stride + v * LANES % TN_PANEL);
            TN_UNROLL
            for (int m = 0; m < rows; m++) {
                vi x = vi_all_quads(a[m] + k);
                TN_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[m][v] = vi_dot(sums[m][v], x, w[v], pairs_fit);
            }
            weights += TN_PANEL;
        } while ((k += TN_QUAD) < p->run);
    } while (tn_next_run(p, &outer, &inner));
}

/* Real results are rare, so they go through memory to keep the tiles small. */
static void store_real_rows(const tn_product *p, size_t row, size_t column, size_t rows, size_t count,
                            vi (*sums)[TN_TILE_VECTORS])
{
    for (size_t m = 0; m < rows; m++)
        for (size_t n = 0; n < count; n += LANES)
            vf_store_some((float *)p->y + (row + m) * p->y_stride + column + n, count - n,
                          vi_to_float(sums[m][n / LANES]) * vf_load(p->integer->multipliers + column + n));
}

TN_SPECIALIZED void store_integer_tile(const tn_product *p, size_t row, size_t column, int rows, int vectors,
                                       integer_sums sums)
{
    const tn_requantization q = *p->integer;
    size_t stride = p->y_stride, count = tn_min(p->column_end - column, (size_t)vectors * LANES);
    if (q.real_result) {
        integer_sums copy;
        TN_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            copy[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
        store_real_rows(p, row, column, (size_t)rows, count, copy);
        return;
    }
    uint8_t *y = (uint8_t *)p->y + row * stride + column;
    TN_UNROLL
    for (int m = 0; m < rows; m++) {
        vf reals[TN_TILE_VECTORS];
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            reals[v] = vi_to_float(sums[m][v]) * vf_load(q.multipliers + column + v * LANES);
        vb_store(y + m * stride, count, vb_round(reals, vectors, q.range));
    }
}

TN_SPECIALIZED void integer_tiles_at(const tn_product *p, size_t row, size_t count, size_t column, int rows,
                                     int vectors, bool pairs_fit)
{
    for (; count; count--, row += rows) {
        integer_sums sums;
        start_integer_tile(p, row, column, rows, vectors, sums);
        accumulate_integer_tile(p, row, column, rows, vectors, pairs_fit, sums);
        store_integer_tile(p, row, column, rows, vectors, sums);
    }
}

#define DEFINE_INTEGER_TILE(name, pairs_fit, rows, vectors)                                                            \
    static void name##_##rows##x##vectors(const tn_product *p, size_t row, size_t count, size_t column)                \
    {                                                                                                                  \
        integer_tiles_at(p, row, count, column, rows, vectors, pairs_fit);                                             \
    }

#define DEFINE_WIDE_TILE(rows, vectors) DEFINE_INTEGER_TILE(wide_tile, false, rows, vectors)
#define LIST_WIDE_TILE(rows, vectors) [(vectors)-1][(rows)-1] = wide_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_WIDE_TILE)
static const tn_tile_set wide_tiles = {.lanes = LANES, INTEGER_TILE_SHAPES, .tiles = {INTEGER_TILES(LIST_WIDE_TILE)}};

#if PAIRS_MATTER
#define DEFINE_PAIRED_TILE(rows, vectors) DEFINE_INTEGER_TILE(paired_tile, true, rows, vectors)
#define LIST_PAIRED_TILE(rows, vectors) [(vectors)-1][(rows)-1] = paired_tile_##rows##x##vectors,
INTEGER_TILES(DEFINE_PAIRED_TILE)
static const tn_tile_set paired_tiles = {
    .lanes = LANES, INTEGER_TILE_SHAPES, .tiles = {INTEGER_TILES(LIST_PAIRED_TILE)}};
#else
#define paired_tiles wide_tiles
#endif

static void sum_byte_rows(const tn_product *p, size_t rows, int32_t *sums)
{
    for (size_t m = 0; m < rows; m++) {
        vi total = vi_all(0);
        size_t outer = 0, inner = 0;
        do {
            const uint8_t *a =
                p->a + ((ptrdiff_t)outer * p->outer_stride + (ptrdiff_t)inner * p->inner_stride + p->offsets[m]);
            for (size_t k = 0; k < p->run; k += BYTE_LANES)
                total = vi_dot(total, vb_as_quads(vb_load(a + k, p->run - k)), vi_all(0x01010101), true);
        } while (tn_next_run(p, &outer, &inner));
        sums[m] = vi_total(total);
    }
}

#endif
