/* Winograd's method in wrapping integer arithmetic, which gives the direct convolution's sums exactly. */
#ifndef TN_KERNELS_GENERIC_INTEGER_WINOGRAD_H
#define TN_KERNELS_GENERIC_INTEGER_WINOGRAD_H

#include "runtime/kernels/generic/integer_vector.h"

#define CELL_LANES ((size_t)2 * LANES)
typedef uint16_t vc __attribute__((vector_size(BYTE_LANES)));
typedef vi vw;
#define vw_mul_add(a, k, b) ((k) < 0 ? (b) - (a) * (uint16_t)(-(k)) : (b) + (a) * (uint16_t)(k))

#include "runtime/kernels/generic/winograd.h"

/* The transforms give 9 * 64 times each sum. Modulo 2^32, multiplying by this divides by 9. */
#define INVERSE_OF_9 0x38E38E39U

TN_SPECIALIZED vc load_cell(const tn_winograd_input *s, ptrdiff_t at, size_t count)
{
    return (vc)vb_widen((const uint8_t *)s->x + at, count);
}

TN_SPECIALIZED vc padding_cell(const tn_winograd_input *s)
{
    return (vc){0} + s->padding;
}

TN_SPECIALIZED void store_point(void *row, size_t channel, size_t count, bool is_sum, vc point)
{
    if (is_sum) /* it weighs the cells by 36 in all */
        point -= 36 * TN_WINOGRAD_CENTER;
    vb_store((uint8_t *)row + channel * sizeof(int16_t), (size_t)tn_round_up(count, TN_PANEL) * sizeof(int16_t),
             (vb)point);
}

TN_SPECIALIZED void finish_line(const tn_winograd_output *s, size_t row, size_t channel, size_t count, int side,
                                const vw *line)
{
    vi bias = vi_load((const int32_t *)s->bias + channel);
    vf reals[ROUNDED_VECTORS], multipliers = vf_load(s->integer->multipliers + channel);
    TN_UNROLL
    for (int column = 0; column < side; column++)
        reals[column] = vi_to_float(vi_shift_right(line[column] * INVERSE_OF_9, 6) + bias) * multipliers;
    if (s->integer->real_result) {
        TN_UNROLL
        for (int column = 0; column < side; column++)
            if ((size_t)column < s->columns)
                vf_store_some((float *)s->y + (row * s->width + column) * s->y_stride + channel, count, reals[column]);
        return;
    }
    vb bytes = vb_round(reals, side, s->integer->range);
    TN_UNROLL
    for (int column = 0; column < side; column++)
        if ((size_t)column < s->columns)
            vb_store_quarter((uint8_t *)s->y + (row * s->width + column) * s->y_stride + channel, count, bytes, column);
}

static void bytes_to_points(const tn_winograd_input *tile)
{
    tile_to_points(tile, 4);
}

static void bytes_from_points(const tn_winograd_output *tile)
{
    tile_from_points(tile, 4);
}

static const tn_winograd_kernels byte_winograd = {LANES, bytes_to_points, bytes_from_points, NULL, NULL};

#endif
