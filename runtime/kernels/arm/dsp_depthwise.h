/* 8-bit depthwise convolution, four channels at a time. A word of input holds four channels of one row, and a word of
 * weights four rows of one channel, so the inputs are transposed. */
#ifndef TN_KERNELS_ARM_DSP_DEPTHWISE_H
#define TN_KERNELS_ARM_DSP_DEPTHWISE_H

#include "runtime/kernels/arm/dsp.h"

#define STRIP_TAPS 3
#define STRIP_COLUMNS 14 /* for 12 outputs, or 6 at a stride of 2; they take 448 bytes of stack */

/* Turns one word for each of four rows into four widened bytes for each of four channels. */
DSP_INLINE void transpose_column(dsp_pairs *channels, const uint32_t *rows)
{
    dsp_pairs even = dsp_widen_bytes(dsp_low_halves(rows[0], rows[2]));
    dsp_pairs odd = dsp_widen_bytes(dsp_low_halves(rows[1], rows[3]));
    channels[0] = (dsp_pairs){even.even, odd.even};
    channels[1] = (dsp_pairs){even.odd, odd.odd};
    even = dsp_widen_bytes(dsp_high_halves(rows[0], rows[2]));
    odd = dsp_widen_bytes(dsp_high_halves(rows[1], rows[3]));
    channels[2] = (dsp_pairs){even.even, odd.even};
    channels[3] = (dsp_pairs){even.odd, odd.odd};
}

DSP_INLINE bool is_real_row(const tn_row_group *group, size_t row)
{
    return group->real >> 8 * row & 1;
}

/* ---- Any window ---- */

/* Past `count` channels, nothing is read and the bytes may be anything. */
DSP_INLINE uint32_t read_channels(const tn_row_group *group, size_t row, ptrdiff_t at, size_t count, uint32_t padding)
{
    if (!is_real_row(group, row))
        return padding;
    const uint8_t *from = group->rows[row] + at;
    if (count == TN_DOT_BYTES)
        return dsp_load_group(from);
    return from[0] | (uint32_t)from[count / 2] << 8 | (uint32_t)from[count - 1] << 16;
}

/* `count` channels of one output, at most four. */
DSP_LOOP void convolve_pixel(const tn_window_row *r, size_t position, size_t channel, size_t count)
{
    const uint32_t padding = r->input_zero * 0x01010101U, *bias = (const uint32_t *)r->bias + channel;
    const int32_t *filter = tn_channel_weights(r, channel);
    uint32_t sums[TN_DOT_BYTES] = {bias[0], bias[1], bias[2], bias[3]};
    for (const tn_row_group *group = r->row_groups; group < r->row_groups + r->count; group++) {
        size_t column = position * r->columns.stride - r->columns.pad; /* which wraps on the left */
        for (size_t taps = r->columns.kernel; taps; taps--, column += r->columns.dilation, filter += TN_PANEL) {
            uint32_t rows[TN_DOT_BYTES] = {padding, padding, padding, padding};
            if (column < r->columns.input) {
                ptrdiff_t at = (ptrdiff_t)column * r->pixel_stride + (ptrdiff_t)channel;
                rows[0] = read_channels(group, 0, at, count, padding);
                rows[1] = read_channels(group, 1, at, count, padding);
                rows[2] = read_channels(group, 2, at, count, padding);
                rows[3] = read_channels(group, 3, at, count, padding);
            }
            dsp_pairs x[TN_DOT_BYTES];
            transpose_column(x, rows);
            sums[0] = dsp_dot(sums[0], x[0], dsp_widen_weights((uint32_t)filter[0]));
            sums[1] = dsp_dot(sums[1], x[1], dsp_widen_weights((uint32_t)filter[1]));
            sums[2] = dsp_dot(sums[2], x[2], dsp_widen_weights((uint32_t)filter[2]));
            sums[3] = dsp_dot(sums[3], x[3], dsp_widen_weights((uint32_t)filter[3]));
        }
    }
    uint8_t *y = r->y + position * r->y_stride + channel;
    const float *multipliers = r->multipliers + channel;
    const int32_t zero_bits = dsp_zero_bits(r->range);
    for (size_t i = 0; i < count; i++)
        y[i] = dsp_round(dsp_scale(sums[i], multipliers[i]), zero_bits);
}

/* ---- Three adjacent columns of up to four rows: a strip of inputs is transposed once for all its outputs ---- */

/* Where one of the rows is read. A row of padding stays at one word. */
typedef struct strip_row {
    const uint8_t *first;
    ptrdiff_t step;
    size_t channel_mask;
} strip_row;

typedef struct strip {
    strip_row rows[TN_DOT_BYTES];
    dsp_pairs *first, *last; /* the columns that lie inside the input */
    size_t last_window, window_step;
    uint8_t *y;
    dsp_pairs columns[STRIP_COLUMNS * TN_DOT_BYTES];
} strip;

DSP_INLINE const uint8_t *strip_row_start(const strip_row *row, size_t channel)
{
    return row->first + (channel & row->channel_mask);
}

DSP_LOOP void fill_strip(const strip *s, size_t channel)
{
    const uint8_t *a = strip_row_start(&s->rows[0], channel), *b = strip_row_start(&s->rows[1], channel),
                  *c = strip_row_start(&s->rows[2], channel), *d = strip_row_start(&s->rows[3], channel);
    for (dsp_pairs *to = s->first;; to += TN_DOT_BYTES) {
        transpose_column(to, (uint32_t[]){dsp_load_group(a), dsp_load_group(b), dsp_load_group(c), dsp_load_group(d)});
        if (to == s->last)
            return;
        a += s->rows[0].step;
        b += s->rows[1].step;
        c += s->rows[2].step;
        d += s->rows[3].step;
    }
}

DSP_INLINE dsp_pairs add_piece(dsp_pairs weights, int32_t piece)
{
    dsp_pairs wide = dsp_widen_weights((uint32_t)piece);
    return (dsp_pairs){dsp_add_pairs(weights.even, wide.even), dsp_add_pairs(weights.odd, wide.odd)};
}

/* One channel after another, with its weights in registers. */
DSP_LOOP void convolve_strip(const tn_window_row *r, const strip *s, size_t channel)
{
    const int32_t *filter = tn_channel_weights(r, channel), zero_bits = dsp_zero_bits(r->range);
    const size_t y_stride = r->y_stride, window_step = s->window_step;
    for (size_t i = 0; i < TN_DOT_BYTES; i++) {
        const int32_t *taps = filter + i;
        dsp_pairs left = dsp_widen_weights((uint32_t)taps[0]), middle = dsp_widen_weights((uint32_t)taps[TN_PANEL]),
                  right = dsp_widen_weights((uint32_t)taps[2 * TN_PANEL]);
        for (size_t pieces = r->count; --pieces;) {
            taps += STRIP_TAPS * TN_PANEL;
            left = add_piece(left, taps[0]);
            middle = add_piece(middle, taps[TN_PANEL]);
            right = add_piece(right, taps[2 * TN_PANEL]);
        }
        const uint32_t bias = (uint32_t)r->bias[channel + i];
        const float multiplier = r->multipliers[channel + i];
        const dsp_pairs *window = s->columns + i, *last = window + s->last_window;
        for (uint8_t *y = s->y + channel + i;; y += y_stride, window += window_step) {
            dsp_pairs x;
            DSP_LOAD_PAIRS(x, window, 0);
            uint32_t sum = dsp_dot(bias, x, left);
            DSP_LOAD_PAIRS(x, window, TN_DOT_BYTES);
            sum = dsp_dot(sum, x, middle);
            DSP_LOAD_PAIRS(x, window, 2 * TN_DOT_BYTES);
            *y = dsp_round(dsp_scale(dsp_dot(sum, x, right), multiplier), zero_bits);
            if (window == last)
                break;
        }
    }
}

static void run_strip(const tn_window_row *r, size_t position, size_t outputs, size_t channels)
{
    const uint8_t padding[TN_DOT_BYTES] = {r->input_zero, r->input_zero, r->input_zero, r->input_zero};
    tn_window_axis span = r->columns;
    span.kernel = (uint32_t)(outputs - 1) * span.stride + STRIP_TAPS;
    size_t first, end;
    ptrdiff_t start = (ptrdiff_t)tn_taps_inside(&span, position, &first, &end) * r->pixel_stride;
    strip s;
    for (size_t i = 0; i < TN_DOT_BYTES; i++)
        s.rows[i] = is_real_row(r->row_groups, i)
                        ? (strip_row){r->row_groups->rows[i] + start, r->pixel_stride, SIZE_MAX}
                        : (strip_row){padding, 0, 0};
    s.first = s.columns + first * TN_DOT_BYTES;
    s.last = first < end ? s.columns + (end - 1) * TN_DOT_BYTES : NULL;
    s.window_step = (size_t)span.stride * TN_DOT_BYTES;
    s.last_window = (outputs - 1) * s.window_step;
    s.y = r->y + position * r->y_stride;
    const dsp_pairs blank = dsp_widen_bytes(r->input_zero * 0x01010101U);
    for (size_t i = 0; i < first * TN_DOT_BYTES; i++)
        s.columns[i] = blank;
    for (size_t i = end * TN_DOT_BYTES; i < (size_t)span.kernel * TN_DOT_BYTES; i++)
        s.columns[i] = blank;
    for (size_t channel = 0; channel < channels; channel += TN_DOT_BYTES) {
        if (s.last)
            fill_strip(&s, channel);
        convolve_strip(r, &s, channel);
    }
}

/* Any row groups after the first must be more pieces of the same rows' weights. */
static bool fits_strips(const tn_window_row *r)
{
    bool fits =
        r->columns.kernel == STRIP_TAPS && r->columns.dilation == 1 && r->count && r->count <= TN_MAX_WEIGHT_PIECES;
    for (size_t i = TN_DOT_BYTES; fits && i < r->count * TN_DOT_BYTES; i++)
        fits = r->row_groups[i / TN_DOT_BYTES].real == r->row_groups->real &&
               r->row_groups[i / TN_DOT_BYTES].rows[i % TN_DOT_BYTES] == r->row_groups->rows[i % TN_DOT_BYTES];
    return fits;
}

static void dsp_depthwise_row(const tn_window_row *r)
{
    size_t width = r->columns.output, in_strips = fits_strips(r) ? r->channels - r->channels % TN_DOT_BYTES : 0;
    size_t most = (STRIP_COLUMNS - STRIP_TAPS) / r->columns.stride + 1;
    for (size_t position = 0; in_strips && position < width; position += most)
        run_strip(r, position, tn_min(width - position, most), in_strips);
    for (size_t channel = in_strips; channel < r->channels; channel += TN_DOT_BYTES)
        for (size_t position = 0; position < width; position++)
            convolve_pixel(r, position, channel, tn_min(r->channels - channel, TN_DOT_BYTES));
    dsp_narrow(r->y, (ptrdiff_t)r->y_stride, width, r->channels, r->range);
}

#endif
