/* 8-bit depthwise convolution and pooling, one output row at a time. */
#ifndef TN_KERNELS_GENERIC_INTEGER_WINDOW_H
#define TN_KERNELS_GENERIC_INTEGER_WINDOW_H

#include "runtime/kernels/generic/integer_vector.h"
#include "runtime/kernels/generic/slide.h"

static inline const int32_t *channel_quads(const tn_int_window_row *r, size_t channel)
{
    return r->weights + channel / TN_PANEL * r->count * r->columns.kernel * TN_PANEL + channel % TN_PANEL;
}

static inline vi padding_quads(const tn_int_window_row *r)
{
    return vb_as_quads(vb_all(r->input_zero));
}

/* Rounds the sums of four adjacent outputs together. */
TN_SPECIALIZED void store_four_outputs(const tn_int_window_row *r, size_t position, size_t channel, size_t count,
                                       const vi *sums)
{
    vf reals[TN_QUAD], multipliers = vf_load(r->multipliers + channel);
    TN_UNROLL
    for (int i = 0; i < TN_QUAD; i++)
        reals[i] = vi_to_float(sums[i]) * multipliers;
    vb bytes = vb_round(reals, TN_QUAD, r->range);
    TN_UNROLL
    for (int i = 0; i < TN_QUAD; i++)
        if (position + i < r->columns.output)
            vb_store_quarter(r->y + (position + i) * r->y_stride + channel, count, bytes, i);
}

TN_SPECIALIZED void slide_byte_block(const tn_int_window_row *r, size_t position, uint32_t inside, size_t channel,
                                     size_t count, int kernel, int stride, bool pairs_fit)
{
    const int32_t *weights = channel_quads(r, channel);
    vi sums[SLIDE_OUTPUTS], padding = padding_quads(r);
    TN_UNROLL
    for (int i = 0; i < SLIDE_OUTPUTS; i++)
        sums[i] = vi_load(r->bias + channel);
    const tn_row_quad *quad = r->quads;
    do {
        vi w[SLIDE_MAX_KERNEL], real = vi_all((int32_t)quad->real);
        TN_UNROLL
        for (int tap = 0; tap < kernel; tap++, weights += TN_PANEL)
            w[tap] = vi_load(weights);
        const tn_row_quad rows = *quad;
        ptrdiff_t at =
            ((ptrdiff_t)position * stride - (ptrdiff_t)r->columns.pad) * r->pixel_stride + (ptrdiff_t)channel;
        TN_UNROLL
        for (int j = 0; j < (SLIDE_OUTPUTS - 1) * stride + kernel; j++, at += r->pixel_stride) {
            vi value = padding;
            if (__builtin_expect(inside >> j & 1, 1))
                value = vi_select(real, vi_interleave(rows.rows, at, count), padding);
            TN_UNROLL
            for (int i = 0; i < SLIDE_OUTPUTS; i++)
                if (j >= i * stride && j < i * stride + kernel)
                    sums[i] = vi_dot(sums[i], value, w[j - i * stride], pairs_fit);
        }
    } while (++quad < r->quads + r->count);
    TN_UNROLL
    for (int i = 0; i < SLIDE_OUTPUTS; i += TN_QUAD)
        if (position + i < r->columns.output)
            store_four_outputs(r, position + i, channel, count, sums + i);
}

TN_SPECIALIZED void slide_byte_row(const tn_int_window_row *row, int kernel, int stride, bool pairs_fit)
{
    const tn_int_window_row r = *row; /* bytes may alias anything, but not a copy */
    for (size_t position = 0; position < r.columns.output; position += SLIDE_OUTPUTS) {
        uint32_t inside = columns_inside(&r.columns, position);
        size_t channel = 0;
        for (; channel + LANES <= r.channels; channel += LANES)
            slide_byte_block(&r, position, inside, channel, LANES, kernel, stride, pairs_fit);
        if (r.channels % LANES)
            slide_byte_block(&r, position, inside, channel, r.channels % LANES, kernel, stride, pairs_fit);
    }
}

/* Any kernel, stride and dilation. */
static inline vi depthwise_sum(const tn_int_window_row *r, size_t position, size_t channel)
{
    const int32_t *weights = channel_quads(r, channel);
    vi sum = vi_load(r->bias + channel), padding = padding_quads(r);
    for (const tn_row_quad *quad = r->quads; quad < r->quads + r->count; quad++) {
        ptrdiff_t column = (ptrdiff_t)(position * r->columns.stride) - (ptrdiff_t)r->columns.pad;
        for (size_t tap = 0; tap < r->columns.kernel; tap++, column += r->columns.dilation, weights += TN_PANEL) {
            vi value = padding;
            if (column >= 0 && column < (ptrdiff_t)r->columns.input)
                value = vi_select(
                    vi_all((int32_t)quad->real),
                    vi_interleave(quad->rows, column * r->pixel_stride + (ptrdiff_t)channel, r->channels - channel),
                    padding);
            sum = vi_dot(sum, value, vi_load(weights), false);
        }
    }
    return sum;
}

static void plain_depthwise_row(const tn_int_window_row *r)
{
    for (size_t position = 0; position < r->columns.output; position++) {
        for (size_t channel = 0; channel < r->channels; channel += LANES) {
            vf real = vi_to_float(depthwise_sum(r, position, channel)) * vf_load(r->multipliers + channel);
            vb_store_quarter(r->y + position * r->y_stride + channel, r->channels - channel,
                             vb_round(&real, 1, r->range), 0);
        }
    }
}

TN_SPECIALIZED void byte_depthwise_row(const tn_int_window_row *r, bool pairs_fit)
{
    if (slides(&r->columns, 3, 1))
        slide_byte_row(r, 3, 1, pairs_fit);
    else if (slides(&r->columns, 3, 2))
        slide_byte_row(r, 3, 2, pairs_fit);
    else if (slides(&r->columns, 5, 1))
        slide_byte_row(r, 5, 1, pairs_fit);
    else if (slides(&r->columns, 5, 2))
        slide_byte_row(r, 5, 2, pairs_fit);
    else
        plain_depthwise_row(r);
}

static void wide_depthwise_row(const tn_int_window_row *r)
{
    byte_depthwise_row(r, false);
}

#if PAIRS_MATTER
static void paired_depthwise_row(const tn_int_window_row *r)
{
    byte_depthwise_row(r, true);
}
#else
#define paired_depthwise_row wide_depthwise_row
#endif

/* The cells of one output's window that lie inside the input. */
typedef struct byte_window {
    const uint8_t *first;
    size_t rows, taps;
    ptrdiff_t row_stride, tap_stride;
} byte_window;

TN_SPECIALIZED vb window_maximum(const byte_window *w, size_t channel, size_t count)
{
    vb largest = vb_all(0);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)w->rows; row++)
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)w->taps; tap++)
            largest = vb_max(largest, vb_load(w->first + row * w->row_stride + tap * w->tap_stride + channel, count));
    return largest;
}

TN_SPECIALIZED vb window_average(const tn_int_window_row *r, const byte_window *w, size_t channel, size_t count)
{
    size_t cells = w->rows * w->taps;
    vi sum = vi_all((int32_t)cells) * vi_all(-r->input_zero);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)w->rows; row++)
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)w->taps; tap++)
            sum += vi_widen(w->first + row * w->row_stride + tap * w->tap_stride + channel, count);
    vf real = vi_to_float(sum) * vf_all(cells ? r->multiplier / (float)cells : 0);
    return vb_round(&real, 1, r->range);
}

TN_SPECIALIZED void byte_pool_row(const tn_int_window_row *row, bool average)
{
    const tn_int_window_row r = *row;
    for (size_t position = 0; position < r.columns.output; position++) {
        size_t first, end;
        ptrdiff_t column = (ptrdiff_t)tn_taps_inside(&r.columns, position, &first, &end);
        byte_window w = {r.x + column * r.pixel_stride, r.count, end - first, r.row_stride,
                         r.pixel_stride * (ptrdiff_t)r.columns.dilation};
        uint8_t *y = r.y + position * r.y_stride;
        for (size_t channel = 0; channel < r.channels; channel += average ? LANES : BYTE_LANES) {
            size_t count = r.channels - channel;
            if (average)
                vb_store_quarter(y + channel, count, window_average(&r, &w, channel, count), 0);
            else
                vb_store(y + channel, count, window_maximum(&w, channel, count));
        }
    }
}

static void byte_max_pool_row(const tn_int_window_row *r)
{
    byte_pool_row(r, false);
}

static void byte_average_pool_row(const tn_int_window_row *r)
{
    byte_pool_row(r, true);
}

#endif
