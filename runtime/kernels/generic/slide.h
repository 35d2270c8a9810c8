/* Sliding windows: a block of adjacent outputs shares each input column that it loads. */
#ifndef TN_KERNELS_GENERIC_SLIDE_H
#define TN_KERNELS_GENERIC_SLIDE_H

#include "runtime/kernels/generic/vector.h"

#define SLIDE_MAX_KERNEL 7

/* Without vectors, the unrolled blocks would only take up room. */
static inline bool slides(const tn_window_axis *columns, uint32_t kernel, uint32_t stride)
{
    return LANES > 1 && columns->kernel == kernel && columns->stride == stride && columns->dilation == 1 &&
           columns->output > 1;
}

#endif
