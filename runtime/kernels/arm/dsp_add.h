/* The sum of two 8-bit tensors. */
#ifndef TN_KERNELS_ARM_DSP_ADD_H
#define TN_KERNELS_ARM_DSP_ADD_H

#include "runtime/kernels/arm/dsp.h"

DSP_LOOP void add_byte_row(const tn_plane *p, uint8_t *y, const uint8_t *a, const uint8_t *b)
{
    const tn_call f = p->call;
    const size_t a_step = !p->a_repeats, b_step = !p->b_repeats;
    const int32_t zero_bits = dsp_zero_bits(f.range);
    for (const uint8_t *end = y + p->columns; y != end; a += a_step, b += b_step)
        *y++ = dsp_round(dsp_scale((uint32_t)*a - f.zeros[0], f.alpha) + dsp_scale((uint32_t)*b - f.zeros[1], f.beta),
                         zero_bits);
}

static void dsp_add_bytes(const tn_plane *plane)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)plane->rows; row++)
        add_byte_row(plane, (uint8_t *)plane->y + row * plane->y_stride,
                     (const uint8_t *)plane->a + row * plane->a_stride,
                     (const uint8_t *)plane->b + row * plane->b_stride);
    dsp_narrow(plane->y, plane->y_stride, plane->rows, plane->columns, plane->call.range);
}

#endif
