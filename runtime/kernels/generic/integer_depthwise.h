/* 8-bit depthwise convolution, one output row at a time. */
#ifndef TN_KERNELS_GENERIC_INTEGER_DEPTHWISE_H
#define TN_KERNELS_GENERIC_INTEGER_DEPTHWISE_H

#include "runtime/kernels/generic/integer_vector.h"

static inline vi padding_words(const tn_window_row *r)
{
    return vb_as_words(vb_all(r->input_zero));
}

/* Stores ROUNDED_VECTORS results: `vectors` of them for each of up to `outputs` from `pixel` on, with `count` channels.
 */
TN_SPECIALIZED void store_outputs(const tn_window_row *r, size_t pixel, size_t outputs, size_t channel, size_t count,
                                  int vectors, const vi *sums)
{
    vf reals[ROUNDED_VECTORS];
    TN_UNROLL
    for (size_t i = 0; i < ROUNDED_VECTORS; i++)
        reals[i] = vi_to_float(sums[i]) * vf_load(r->multipliers + channel + i % vectors * LANES);
    uint8_t *y = r->y + pixel * r->y_stride + channel;
    if (LANES > 1 && vectors > 1 && TN_EXPECT(r->saturates && outputs * vectors >= ROUNDED_VECTORS, 1)) {
        vb_store_saturated(y, y + (vectors == 2 ? r->y_stride : BYTE_LANES / 2), reals);
        return;
    }
    if (r->real_result) {
        TN_UNROLL
        for (size_t i = 0; i < ROUNDED_VECTORS; i++)
            if (i / vectors < outputs)
                vf_store_some((float *)r->y + (pixel + i / vectors) * r->y_stride + channel + i % vectors * LANES,
                              count - i % vectors * LANES, reals[i]);
        return;
    }
    vb bytes = vb_round(reals, ROUNDED_VECTORS, r->range);
    if (vectors == ROUNDED_VECTORS) {
        vb_store(y, count, bytes);
        return;
    }
    if (r->y_stride == count && count == (size_t)vectors * LANES && outputs * vectors >= ROUNDED_VECTORS) {
        vb_store(y, BYTE_LANES, bytes);
        return;
    }
    if (vectors == 2) {
        vb_store_half(y, bytes, 0);
        if (outputs > 1)
            vb_store_half(y + r->y_stride, bytes, 1);
        return;
    }
    TN_UNROLL
    for (size_t i = 0; i < ROUNDED_VECTORS; i++)
        if (i < outputs)
            vb_store_quarter(y + i * r->y_stride, count, bytes, (int)i);
}

/* One output's next `vectors` vectors of channels, of which only a lone one may be partial. */
TN_SPECIALIZED void depthwise_pixel(const tn_window_row *r, size_t position, size_t channel, size_t count, int vectors)
{
    vi sums[ROUNDED_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < ROUNDED_VECTORS; v++)
        sums[v] = vi_load(r->bias + channel + v % vectors * LANES);
    const int32_t *weights = tn_channel_weights(r, channel);
    for (const tn_row_group *group = r->row_groups; group < r->row_groups + r->count; group++) {
        size_t column = position * r->columns.stride - r->columns.pad; /* which wraps on the left */
        for (size_t tap = 0; tap < r->columns.kernel; tap++, column += r->columns.dilation, weights += TN_PANEL) {
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++) {
                vi x = padding_words(r);
                if (TN_EXPECT(column < r->columns.input, 1)) {
                    ptrdiff_t at = (ptrdiff_t)column * r->pixel_stride + (ptrdiff_t)(channel + v * LANES);
                    x = vi_select(vi_all((int32_t)group->real), vi_interleave(group->rows, at, count), x);
                }
                sums[v] =
                    vi_dot(sums[v], x, vi_load(weights + v * LANES / TN_PANEL * r->panel_stride + v * LANES % TN_PANEL),
                           false);
            }
        }
    }
    store_outputs(r, position, 1, channel, count, vectors, sums);
}

/* It needs no workspace, so it serves CPUs without vectors, and kernels too large to gather. */
static void plain_depthwise_row(const tn_window_row *row)
{
    const tn_window_row r = *row; /* bytes may alias anything, but not a copy */
    for (size_t position = 0; position < r.columns.output; position++) {
        size_t channel = 0;
        for (; channel + BYTE_LANES <= r.channels; channel += BYTE_LANES)
            depthwise_pixel(&r, position, channel, BYTE_LANES, ROUNDED_VECTORS);
        for (; channel < r.channels; channel += LANES)
            depthwise_pixel(&r, position, channel, tn_min(r.channels - channel, LANES), 1);
    }
}

#endif
