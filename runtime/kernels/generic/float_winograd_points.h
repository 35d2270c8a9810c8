/* Winograd's transforms of floats, for 2x2 and 4x4 tiles. */
#ifndef TN_KERNELS_GENERIC_FLOAT_WINOGRAD_POINTS_H
#define TN_KERNELS_GENERIC_FLOAT_WINOGRAD_POINTS_H

typedef vf vc, vw;
#define CELL_LANES LANES
#define vw_mul_add(a, k, b) vf_fma(a, vf_all(k), b)

#include "runtime/kernels/generic/winograd.h"

TN_SPECIALIZED vc load_cell(const tn_winograd_input *s, ptrdiff_t at, size_t count)
{
    return vf_load_some((const float *)s->x + at, count);
}

TN_SPECIALIZED vc padding_cell(const tn_winograd_input *s)
{
    (void)s;
    return vf_all(0);
}

TN_SPECIALIZED void store_point(void *row, size_t channel, size_t count, bool is_sum, vc point)
{
    (void)count, (void)is_sum;
    vf_store((float *)row + channel, point);
}

TN_SPECIALIZED void finish_line(const tn_winograd_output *s, size_t row, size_t channel, size_t count, int side,
                                const vw *line)
{
    vf bias = vf_load((const float *)s->bias + channel);
    TN_UNROLL
    for (size_t column = 0; column < (size_t)side; column++) {
        if (column >= s->columns)
            continue;
        size_t pixel = row * s->width + column;
        vf sum = line[column] + bias;
        if (s->residual)
            sum += vf_load_some((const float *)s->residual + pixel * s->residual_stride + channel, count);
        vf_store_some((float *)s->y + pixel * s->y_stride + channel, count, vf_clamp(sum, s->low, s->high));
    }
}

#endif
