/* What the integer tiles with and without a dot product share: their loop, and Winograd's products of int16. */
#ifndef TN_KERNELS_ARM_NEON_TILE_H
#define TN_KERNELS_ARM_NEON_TILE_H

#include "runtime/kernels/arm/neon_bytes.h"

typedef vi tile_sums;

static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit);

#include "runtime/kernels/arm/neon_lanes.h"
#include "runtime/kernels/generic/integer_vector.h"

/* Multiplies one int16 of each row by the weights of vectors v and v + 1. */
TN_SPECIALIZED void multiply_lane(tile_shape shape, const vb *inputs, int lane, int16x8_t weights, int v,
                                  vi sums[][TN_TILE_VECTORS])
{
    TN_UNROLL
    for (int m = 0; m < shape.rows; m++) {
        BY_SHORT_LANE("smlal %0.4s, %1.4h, %2.h[%3]", sums[m][v], weights, inputs[m], lane)
        if (v + 1 < shape.vectors)
            BY_SHORT_LANE("smlal2 %0.4s, %1.8h, %2.h[%3]", sums[m][v + 1], weights, inputs[m], lane)
    }
}

/* The load itself parts each column's two weights. */
TN_SPECIALIZED void multiply_shorts(tile_shape shape, const vb *inputs, int word, const int16_t *weights,
                                    vi sums[][TN_TILE_VECTORS])
{
    TN_UNROLL
    for (int v = 0; v < shape.vectors; v += 2, weights += 4 * LANES) {
        int16x8x2_t w = vld2q_s16(weights);
        multiply_lane(shape, inputs, 2 * word, w.val[0], v, sums);
        multiply_lane(shape, inputs, 2 * word + 1, w.val[1], v, sums);
    }
}

/* A tile of one row may gather here what is to be taken from its sums. */
#define EXCESS_ROW 1

TN_SPECIALIZED void accumulate_integer_tile(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead,
                                            int rows, int vectors, int kind, vi sums[][TN_TILE_VECTORS])
{
    TN_UNROLL
    for (int v = 0; v < vectors; v++)
        if (rows == 1)
            sums[EXCESS_ROW][v] = vi_all(0);
    accumulate_by_lane(p, row, column, ahead, tn_divide_up(p->run, TN_DOT_BYTES), (tile_shape){rows, vectors, kind},
                       sums);
    TN_UNROLL
    for (int v = 0; v < vectors; v++)
        if (rows == 1)
            sums[0][v] -= sums[EXCESS_ROW][v];
}

#endif
