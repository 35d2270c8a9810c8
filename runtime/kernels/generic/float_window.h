/* Depthwise convolution and pooling, one output row at a time. The kind is the step's fold. */
#ifndef TN_KERNELS_GENERIC_FLOAT_WINDOW_H
#define TN_KERNELS_GENERIC_FLOAT_WINDOW_H

#include "runtime/kernels/generic/vector.h"

#define WINDOW_VECTORS 4

/* Enough independent sums to hide the latency of a multiply-add, and a factor of most networks' widths. */
#define SLIDE_OUTPUTS 7
#define SLIDE_MAX_KERNEL 7

/* Loads each input column once and adds it to every output whose window holds it. Bit j of `inside` says whether the
 * block's column j exists. A `whole` block has all its outputs and channels, and lacks at most half a kernel's columns
 * at either end. */
TN_SPECIALIZED void slide_block(const tn_window_row *r, size_t position, uint32_t inside, size_t channel, bool whole,
                                int kind, int kernel, int stride)
{
    const bool depthwise = kind == TN_FOLD_SUM;
    const int width = (SLIDE_OUTPUTS - 1) * stride + kernel;
    const size_t count = whole ? LANES : r->channels - channel;
    const float *weights = depthwise ? (const float *)tn_channel_weights(r, channel) : NULL;
    vf sums[SLIDE_OUTPUTS];
    TN_UNROLL
    for (int i = 0; i < SLIDE_OUTPUTS; i++)
        sums[i] = depthwise ? vf_load((const float *)r->bias + channel) : vf_all(-INFINITY);

    ptrdiff_t pixel_stride = r->pixel_stride;
    ptrdiff_t start = ((ptrdiff_t)position * stride - (ptrdiff_t)r->columns.pad) * pixel_stride + (ptrdiff_t)channel;
    for (size_t row = 0; row < r->count; row++) {
        const float *x = r->rows[row];
        vf w[SLIDE_MAX_KERNEL];
        TN_UNROLL
        for (int tap = 0; tap < kernel; tap++)
            w[tap] = depthwise ? vf_load(weights + (row * kernel + tap) * TN_PANEL) : vf_all(0);
        ptrdiff_t at = start;
        TN_UNROLL
        for (int j = 0; j < width; j++, at += pixel_stride) {
            if ((!whole || j < kernel / 2 || j >= width - kernel / 2) && TN_EXPECT(!(inside >> j & 1), 0))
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

    if (r->low != -INFINITY || r->high != INFINITY) {
        TN_UNROLL
        for (size_t i = 0; i < SLIDE_OUTPUTS; i++)
            sums[i] = vf_clamp(sums[i], r->low, r->high);
    }
    float *y = (float *)r->y + position * r->y_stride + channel;
    TN_UNROLL
    for (size_t i = 0; i < SLIDE_OUTPUTS; i++)
        if (whole || position + i < r->columns.output)
            vf_store_some(y + i * r->y_stride, count, sums[i]);
}

/* False if the row is not of this shape. Without vectors, the unrolled blocks would only take up room. */
TN_SPECIALIZED bool slide_row(const tn_window_row *row, int kind, int kernel, int stride)
{
    const tn_window_row r = *row; /* a copy cannot alias the output */
    if (LANES == 1 || r.columns.kernel != (uint32_t)kernel || r.columns.stride != (uint32_t)stride ||
        r.columns.dilation != 1 || r.columns.output == 1)
        return false;
    tn_window_axis block = r.columns;
    block.kernel = (uint32_t)((SLIDE_OUTPUTS - 1) * stride + kernel);
    const bool wide = r.columns.output >= SLIDE_OUTPUTS;
    for (size_t next = 0; next < r.columns.output; next += SLIDE_OUTPUTS) {
        size_t position = wide ? tn_min(next, r.columns.output - SLIDE_OUTPUTS) : 0; /* the last may overlap */
        size_t first, end, channel = 0;
        tn_taps_inside(&block, position, &first, &end);
        uint32_t inside = (1U << end) - (1U << first);
        if (wide && first <= (size_t)kernel / 2 && end + kernel / 2 >= block.kernel)
            for (; channel + LANES <= r.channels; channel += LANES)
                slide_block(&r, position, inside, channel, true, kind, kernel, stride);
        for (; channel < r.channels; channel += LANES)
            slide_block(&r, position, inside, channel, false, kind, kernel, stride);
    }
    return true;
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
    if (!slide_row(r, TN_FOLD_SUM, 3, 1) && !slide_row(r, TN_FOLD_SUM, 3, 2) && !slide_row(r, TN_FOLD_SUM, 5, 1) &&
        !slide_row(r, TN_FOLD_SUM, 5, 2) && !slide_row(r, TN_FOLD_SUM, 7, 1))
        window_row(r, TN_FOLD_SUM);
}

static void float_max_pool_row(const tn_window_row *r)
{
    if (!slide_row(r, TN_FOLD_MAX, 2, 1) && !slide_row(r, TN_FOLD_MAX, 2, 2) && !slide_row(r, TN_FOLD_MAX, 3, 1) &&
        !slide_row(r, TN_FOLD_MAX, 3, 2))
        window_row(r, TN_FOLD_MAX);
}

static void float_average_pool_row(const tn_window_row *r)
{
    window_row(r, TN_FOLD_MEAN);
}

#endif
