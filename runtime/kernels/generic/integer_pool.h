/* 8-bit pooling, one output row at a time. */
#ifndef TN_KERNELS_GENERIC_INTEGER_POOL_H
#define TN_KERNELS_GENERIC_INTEGER_POOL_H

#include "runtime/kernels/generic/integer_vector.h"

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

/* Of up to `vectors` vectors of channels. */
TN_SPECIALIZED vb window_average(const tn_window_row *r, const byte_window *w, size_t channel, size_t count,
                                 int vectors)
{
    size_t cells = w->rows * w->taps;
    vi sums[ROUNDED_VECTORS];
    vf reals[ROUNDED_VECTORS];
    TN_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = vi_all((int32_t)cells) * vi_all(-r->input_zero);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)w->rows; row++) {
        for (ptrdiff_t tap = 0; tap < (ptrdiff_t)w->taps; tap++) {
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                sums[v] += vi_widen(window_cell(w, row, tap) + channel + v * LANES, count - v * LANES);
        }
    }
    TN_UNROLL
    for (int v = 0; v < vectors; v++)
        reals[v] = vi_to_float(sums[v]) * vf_all(cells ? r->multiplier / (float)cells : 0);
    return vb_round(reals, vectors, r->range);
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
        size_t channel = 0;
        for (; LANES > 1 && average && channel + BYTE_LANES <= r.channels; channel += BYTE_LANES)
            vb_store(y + channel, BYTE_LANES, window_average(&r, &w, channel, BYTE_LANES, ROUNDED_VECTORS));
        for (; channel < r.channels; channel += average ? LANES : BYTE_LANES) {
            size_t count = r.channels - channel;
            if (average)
                vb_store_quarter(y + channel, count, window_average(&r, &w, channel, count, 1), 0);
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
