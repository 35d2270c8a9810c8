#include "runtime/kernels/arm/neon.h"

typedef vf tile_sums;

#include "runtime/kernels/arm/neon_lanes.h"

TN_SPECIALIZED int words_per_load(tile_shape shape)
{
    (void)shape;
    return LANES;
}

TN_SPECIALIZED uint8x16_t prepare_inputs(tile_shape shape, uint8x16_t words)
{
    (void)shape;
    return words;
}

TN_SPECIALIZED void multiply_word(tile_shape shape, const uint8x16_t *inputs, int word, const void *weights,
                                  vf sums[][TN_TILE_VECTORS])
{
    vf w[TN_TILE_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < (size_t)shape.vectors; v++)
        w[v] = vf_load((const float *)weights + v * LANES);
    TN_UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++) {
        int m = i % shape.rows, v = i / shape.rows;
        BY_WORD_LANE("fmla %0.4s, %1.4s, %2.s[%3]", sums[m][v], w[v], inputs[m], word)
    }
}

TN_SPECIALIZED void accumulate_float_tile(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead, int rows,
                                          int vectors, vf sums[][TN_TILE_VECTORS])
{
    accumulate_by_lane(p, row, column, ahead, p->run, (tile_shape){.rows = rows, .vectors = vectors}, sums);
}

#include "runtime/kernels/generic/float_kernels.h"

tn_kernel_table tn_neon_kernels = {TN_FLOAT_KERNELS};
