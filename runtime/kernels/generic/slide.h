/* Sliding windows: a block of adjacent outputs shares each input column that it loads. */
#ifndef TN_KERNELS_GENERIC_SLIDE_H
#define TN_KERNELS_GENERIC_SLIDE_H

#include "runtime/kernels/generic/vector.h"

#define SLIDE_MAX_KERNEL 7
#define SLIDE_OUTPUTS 8 /* enough independent sums to hide the latency of a multiply-add */

/* Without vectors, the unrolled blocks would only take up room. */
static inline bool slides(const tn_window_axis *columns, uint32_t kernel, uint32_t stride)
{
    return LANES > 1 && columns->kernel == kernel && columns->stride == stride && columns->dilation == 1 &&
           columns->output > 1;
}

/* Bit j says whether column j of the block that starts at output `position` lies inside the input. */
static inline uint32_t columns_inside(const tn_window_axis *columns, size_t position)
{
    tn_window_axis block = *columns;
    block.kernel = (SLIDE_OUTPUTS - 1) * columns->stride + columns->kernel;
    size_t first, end;
    tn_taps_inside(&block, position, &first, &end);
    return (1U << end) - (1U << first);
}

#endif
