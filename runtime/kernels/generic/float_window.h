/* Depthwise convolution and pooling, one output row at a time. The kind is the step's fold. */
#ifndef TN_KERNELS_GENERIC_FLOAT_WINDOW_H
#define TN_KERNELS_GENERIC_FLOAT_WINDOW_H

#include "runtime/kernels/generic/slide.h"

#define WINDOW_VECTORS 4

/* Loads each input column once and adds it to every output whose window holds it. Bit j of `inside` says whether the
 * block's column j exists. */
TN_SPECIALIZED void slide_block(const tn_window_row *r, size_t position, uint32_t inside, size_t channel, size_t count,
                                int kind, int kernel, int stride)
{
    bool depthwise = kind == TN_FOLD_SUM;
    const float *weights = depthwise ? (const float *)tn_channel_weights(r, channel) : NULL;
    vf sums[SLIDE_OUTPUTS];
    TN_UNROLL
    for (int i = 0; i < SLIDE_OUTPUTS; i++)
        sums[i] = depthwise ? vf_load((const float *)r->bias + channel) : vf_all(-INFINITY);

    ptrdiff_t pixel_stride = r->pixel_stride;
    ptrdiff_t start = ((ptrdiff_t)position * stride - (ptrdiff_t)r->columns.pad) * pixel_stride;
    for (size_t row = 0; row < r->count; row++) {
        const float *x = (const float *)r->rows[row] + channel;
        vf w[SLIDE_MAX_KERNEL];
        TN_UNROLL
        for (int tap = 0; tap < kernel; tap++)
            w[tap] = depthwise ? vf_load(weights + (row * kernel + tap) * TN_PANEL) : vf_all(0);
        ptrdiff_t at = start;
        TN_UNROLL
        for (int j = 0; j < (SLIDE_OUTPUTS - 1) * stride + kernel; j++, at += pixel_stride) {
            if (TN_EXPECT(!(inside >> j & 1), 0))
                continue;
            vf value = vf_load_some(x + at, count);
            TN_UNROLL
            for (int i = 0; i < SLIDE_OUTPUTS; i++) {
                int tap = j - i * stride;
                if (tap >= 0 && tap < kernel)
                    sums[i] = depthwise ? vf_fma(value, w[tap], sums[i]) : vf_fold(TN_FOLD_MAX, sums[i], value);
            }
        }
    }

    size_t y_stride = r->y_stride, outputs = r->columns.output - position;
    float *y = (float *)r->y + position * y_stride + channel, low = r->low, high = r->high;
    TN_UNROLL
    for (size_t i = 0; i < SLIDE_OUTPUTS; i++)
        if (i < outputs)
            vf_store_some(y + i * y_stride, count, vf_clamp(sums[i], low, high));
}

TN_SPECIALIZED void slide_row(const tn_window_row *r, int kind, int kernel, int stride)
{
    for (size_t position = 0; position < r->columns.output; position += SLIDE_OUTPUTS) {
        uint32_t inside = columns_inside(&r->columns, position);
        size_t channel = 0;
        for (; channel + LANES <= r->channels; channel += LANES)
            slide_block(r, position, inside, channel, LANES, kind, kernel, stride);
        if (r->channels % LANES)
            slide_block(r, position, inside, channel, r->channels % LANES, kind, kernel, stride);
    }
}

TN_SPECIALIZED void window_pixel(const tn_window_row *r, ptrdiff_t start, size_t first, size_t end, float *y,
                                 size_t channel, int vectors, size_t count, int kind)
{
    int fold = kind == TN_FOLD_MAX ? TN_FOLD_MAX : TN_FOLD_SUM;
    vf sums[WINDOW_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        sums[v] =
            kind == TN_FOLD_SUM ? vf_load((const float *)r->bias + channel + v * LANES) : vf_all(fold_identity(fold));
    for (size_t row = 0; row < r->count; row++) {
        const float *x = r->rows[row];
        ptrdiff_t at = start + (ptrdiff_t)channel;
        for (size_t tap = first; tap < end; tap++, at += r->pixel_stride * (ptrdiff_t)r->columns.dilation) {
            size_t depth = (row * r->columns.kernel + tap) * TN_PANEL;
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++) {
                vf value = vf_load_some(x + at + v * LANES, count);
                sums[v] =
                    kind == TN_FOLD_SUM
                        ? vf_fma(value, vf_load((const float *)tn_channel_weights(r, channel + v * LANES) + depth),
                                 sums[v])
                        : vf_fold(fold, sums[v], value);
            }
        }
    }
    size_t cells = r->count * (end - first);
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) {
        if (kind == TN_FOLD_MEAN && cells)
            sums[v] /= vf_all((float)cells);
        vf_store_some(y + channel + v * LANES, count, vf_clamp(sums[v], r->low, r->high));
    }
}

/* Any kernel, stride and dilation. */
TN_SPECIALIZED void window_row(const tn_window_row *r, int kind)
{
    const size_t block = (size_t)WINDOW_VECTORS * LANES;
    for (size_t position = 0; position < r->columns.output; position++) {
        size_t first, end, channel = 0;
        ptrdiff_t start = (ptrdiff_t)tn_taps_inside(&r->columns, position, &first, &end) * r->pixel_stride;
        float *y = (float *)r->y + position * r->y_stride;
        for (; channel + block <= r->channels; channel += block)
            window_pixel(r, start, first, end, y, channel, WINDOW_VECTORS, LANES, kind);
        for (; channel < r->channels; channel += LANES)
            window_pixel(r, start, first, end, y, channel, 1, r->channels - channel, kind);
    }
}

static void float_depthwise_row(const tn_window_row *r)
{
    if (slides(&r->columns, 3, 1))
        slide_row(r, TN_FOLD_SUM, 3, 1);
    else if (slides(&r->columns, 3, 2))
        slide_row(r, TN_FOLD_SUM, 3, 2);
    else if (slides(&r->columns, 5, 1))
        slide_row(r, TN_FOLD_SUM, 5, 1);
    else if (slides(&r->columns, 5, 2))
        slide_row(r, TN_FOLD_SUM, 5, 2);
    else if (slides(&r->columns, 7, 1))
        slide_row(r, TN_FOLD_SUM, 7, 1);
    else
        window_row(r, TN_FOLD_SUM);
}

static void float_max_pool_row(const tn_window_row *r)
{
    if (slides(&r->columns, 2, 2))
        slide_row(r, TN_FOLD_MAX, 2, 2);
    else if (slides(&r->columns, 3, 2))
        slide_row(r, TN_FOLD_MAX, 3, 2);
    else
        window_row(r, TN_FOLD_MAX);
}

static void float_average_pool_row(const tn_window_row *r)
{
    window_row(r, TN_FOLD_MEAN);
}

#endif
