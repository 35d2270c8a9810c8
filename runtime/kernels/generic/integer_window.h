/* 8-bit depthwise convolution and pooling, one output row at a time. */
#ifndef TN_KERNELS_GENERIC_INTEGER_WINDOW_H
#define TN_KERNELS_GENERIC_INTEGER_WINDOW_H

#include "runtime/kernels/generic/integer_vector.h"
#include "runtime/kernels/generic/slide.h"

static inline vi padding_words(const tn_window_row *r)
{
    return vb_as_words(vb_all(r->input_zero));
}

#define MAX_ROLLING_GROUPS 2
#define MAX_ROLLING_COLUMNS ((ROUNDED_VECTORS - 1) * 2 + 5)

TN_SPECIALIZED vi load_column(const tn_window_row *r, const tn_row_group *group, ptrdiff_t column, size_t channel,
                              size_t count)
{
    if (TN_EXPECT((size_t)column >= r->columns.input, 0))
        return padding_words(r);
    vi value = vi_interleave(group->rows, column * r->pixel_stride + (ptrdiff_t)channel, count);
    return vi_select(vi_all((int32_t)group->real), value, padding_words(r));
}

typedef struct rolling_shape {
    int kernel, stride, row_groups;
} rolling_shape;

/* One vector of channels along the whole row, four outputs at a time. The weights stay in registers, and so do the
 * columns that one step shares with the next. */
TN_SPECIALIZED void roll_channels(const tn_window_row *r, const tn_row_group *row_groups, size_t channel, size_t count,
                                  rolling_shape shape, bool pairs_fit)
{
    const int shared = shape.kernel - shape.stride, step = ROUNDED_VECTORS * shape.stride;
    const int32_t *weights = tn_channel_weights(r, channel);
    vi w[MAX_ROLLING_GROUPS][SLIDE_MAX_KERNEL], columns[MAX_ROLLING_GROUPS][MAX_ROLLING_COLUMNS],
        bias = vi_load(r->bias + channel);
    vf multipliers = vf_load(r->multipliers + channel);
    ptrdiff_t left = -(ptrdiff_t)r->columns.pad;
    TN_UNROLL
    for (int i = 0; i < shape.row_groups * shape.kernel; i++) {
        int group = i / shape.kernel, tap = i % shape.kernel;
        w[group][tap] = vi_load(weights + (ptrdiff_t)i * TN_PANEL);
        if (tap < shared)
            columns[group][tap] = load_column(r, &row_groups[group], left + tap, channel, count);
    }
    uint8_t *y = r->y + channel;
    for (ptrdiff_t outputs = r->columns.output; outputs > 0; outputs -= ROUNDED_VECTORS, left += step) {
        vi sums[ROUNDED_VECTORS] = {bias, bias, bias, bias};
        TN_UNROLL
        for (int group = 0; group < shape.row_groups; group++) {
            TN_UNROLL
            for (int j = shared; j < shared + step; j++)
                columns[group][j] = load_column(r, &row_groups[group], left + j, channel, count);
            TN_UNROLL
            for (int i = 0; i < ROUNDED_VECTORS * shape.kernel; i++)
                sums[i % ROUNDED_VECTORS] = vi_dot(
                    sums[i % ROUNDED_VECTORS], columns[group][i % ROUNDED_VECTORS * shape.stride + i / ROUNDED_VECTORS],
                    w[group][i / ROUNDED_VECTORS], pairs_fit);
            TN_UNROLL
            for (int j = 0; j < shared; j++)
                columns[group][j] = columns[group][step + j];
        }
        vf reals[ROUNDED_VECTORS];
        TN_UNROLL
        for (int i = 0; i < ROUNDED_VECTORS; i++)
            reals[i] = vi_to_float(sums[i]) * multipliers;
        vb bytes = vb_round(reals, ROUNDED_VECTORS, r->range);
        TN_UNROLL
        for (int i = 0; i < ROUNDED_VECTORS; i++)
            if (TN_EXPECT(i < outputs, 1))
                vb_store_quarter(y + i * r->y_stride, count, bytes, i);
        y += outputs > ROUNDED_VECTORS ? ROUNDED_VECTORS * r->y_stride : 0;
    }
}

/* False if the row is not of this shape. */
TN_SPECIALIZED bool roll_row(const tn_window_row *row, rolling_shape shape, bool pairs_fit)
{
    if (!slides(&row->columns, (uint32_t)shape.kernel, (uint32_t)shape.stride) ||
        row->count != (size_t)shape.row_groups)
        return false;
    /* Bytes may alias anything, but not copies. */
    const tn_window_row r = *row;
    const tn_row_group row_groups[MAX_ROLLING_GROUPS] = {r.row_groups[0], r.row_groups[shape.row_groups - 1]};
    size_t channel = 0;
    for (; channel + LANES <= r.channels; channel += LANES)
        roll_channels(&r, row_groups, channel, LANES, shape, pairs_fit);
    if (r.channels % LANES)
        roll_channels(&r, row_groups, channel, r.channels % LANES, shape, pairs_fit);
    return true;
}

/* Any kernel, stride and dilation: one output's next `vectors` vectors of channels, the last with `count`.
 * `channel` is a multiple of their lanes together. */
TN_SPECIALIZED void depthwise_pixel(const tn_window_row *r, size_t position, size_t channel, int vectors, size_t count)
{
    vi sums[ROUNDED_VECTORS];
    vf reals[ROUNDED_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        sums[v] = vi_load(r->bias + channel + v * LANES);
    const int32_t *weights = tn_channel_weights(r, channel);
    for (const tn_row_group *group = r->row_groups; group < r->row_groups + r->count; group++) {
        ptrdiff_t column = (ptrdiff_t)(position * r->columns.stride) - (ptrdiff_t)r->columns.pad;
        for (size_t tap = 0; tap < r->columns.kernel; tap++, column += r->columns.dilation, weights += TN_PANEL) {
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                sums[v] =
                    vi_dot(sums[v], load_column(r, group, column, channel + v * LANES, count),
                           vi_load(weights + v * LANES / TN_PANEL * r->panel_stride + v * LANES % TN_PANEL), false);
        }
    }
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        reals[v] = vi_to_float(sums[v]) * vf_load(r->multipliers + channel + v * LANES);
    vb_store(r->y + position * r->y_stride + channel, (size_t)(vectors - 1) * LANES + count,
             vb_round(reals, vectors, r->range));
}

static void plain_depthwise_row(const tn_window_row *row)
{
    const tn_window_row r = *row;
    for (size_t position = 0; position < r.columns.output; position++) {
        size_t channel = 0;
        for (; channel + BYTE_LANES <= r.channels; channel += BYTE_LANES)
            depthwise_pixel(&r, position, channel, ROUNDED_VECTORS, LANES);
        for (; channel < r.channels; channel += LANES)
            depthwise_pixel(&r, position, channel, 1, tn_min(r.channels - channel, LANES));
    }
}

/* A 3x3 filter has two row groups if its weights are split into two pieces. */
TN_SPECIALIZED void byte_depthwise_row(const tn_window_row *r, bool pairs_fit)
{
    if (!roll_row(r, (rolling_shape){3, 1, 1}, pairs_fit) && !roll_row(r, (rolling_shape){3, 2, 1}, pairs_fit) &&
        !roll_row(r, (rolling_shape){3, 1, 2}, pairs_fit) && !roll_row(r, (rolling_shape){3, 2, 2}, pairs_fit) &&
        !roll_row(r, (rolling_shape){5, 1, 2}, pairs_fit) && !roll_row(r, (rolling_shape){5, 2, 2}, pairs_fit))
        plain_depthwise_row(r);
}

static void wide_depthwise_row(const tn_window_row *r)
{
    byte_depthwise_row(r, false);
}

#if PAIRS_MATTER
static void paired_depthwise_row(const tn_window_row *r)
{
    byte_depthwise_row(r, true);
}
#else
#define paired_depthwise_row wide_depthwise_row
#endif

/* The cells of one output's window that lie inside the input. */
typedef struct byte_window {
    const void *const *starts;
    size_t rows, taps;
    ptrdiff_t first, tap_stride;
} byte_window;

static inline const uint8_t *window_cell(const byte_window *w, ptrdiff_t row, ptrdiff_t tap)
{
    return (const uint8_t *)w->starts[row] + (w->first + tap * w->tap_stride);
}

TN_SPECIALIZED vb window_maximum(const byte_window *w, size_t channel, size_t count)
{
    vb largest = vb_all(0);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)w->rows; row++)
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)w->taps; tap++)
            largest = vb_max(largest, vb_load(window_cell(w, row, tap) + channel, count));
    return largest;
}

TN_SPECIALIZED vb window_average(const tn_window_row *r, const byte_window *w, size_t channel, size_t count)
{
    size_t cells = w->rows * w->taps;
    vi sum = vi_all((int32_t)cells) * vi_all(-r->input_zero);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)w->rows; row++)
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)w->taps; tap++)
            sum += vi_widen(window_cell(w, row, tap) + channel, count);
    vf real = vi_to_float(sum) * vf_all(cells ? r->multiplier / (float)cells : 0);
    return vb_round(&real, 1, r->range);
}

TN_SPECIALIZED void byte_pool_row(const tn_window_row *row, bool average)
{
    const tn_window_row r = *row;
    for (size_t position = 0; position < r.columns.output; position++) {
        size_t first, end;
        ptrdiff_t column = (ptrdiff_t)tn_taps_inside(&r.columns, position, &first, &end);
        byte_window w = {r.rows, r.count, end - first, column * r.pixel_stride,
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

static void byte_max_pool_row(const tn_window_row *r)
{
    byte_pool_row(r, false);
}

static void byte_average_pool_row(const tn_window_row *r)
{
    byte_pool_row(r, true);
}

#endif
