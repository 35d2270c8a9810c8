/* The kernels of int16 activations, whose zero point is 0. Products and windows give float32. */
#ifndef TN_KERNELS_GENERIC_INTEGER_SHORTS_H
#define TN_KERNELS_GENERIC_INTEGER_SHORTS_H

#include "runtime/kernels/generic/compact_tiles.h"
#include "runtime/kernels/generic/integer_vector.h"

/* ---- Conversions ---- */

/* Each in the low half of its lane, and 0 past the count. */
TN_SPECIALIZED vi load_some_shorts(const int16_t *from, size_t count)
{
    if (count >= LANES)
        return vi_load_shorts(from);
    int16_t some[LANES] = {0};
    memcpy(some, from, count * sizeof *from);
    return vi_load_shorts(some);
}

TN_SPECIALIZED vi load_signed_shorts(const int16_t *from, size_t count)
{
    return vi_shift_right(load_some_shorts(from, count) << 16, 16);
}

static void quantize_to_shorts(const tn_plane *plane)
{
    const tn_plane p = *plane;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const float *x = (const float *)p.a + row * p.a_stride;
        int16_t *y = (int16_t *)p.y + row * p.y_stride, last[LANES];
        for (size_t i = 0; i < p.columns; i += LANES) {
            vf real = vf_load_some(x + i, p.columns - i) / vf_all(p.call.alpha);
            real = vf_min(vf_max(real, vf_all(INT16_MIN)), vf_all(INT16_MAX)) + vf_all(0x1.8p23F);
            vi bits; /* that sum leaves the rounded number in the low ones */
            memcpy(&bits, &real, sizeof bits);
            vi_store_shorts(i + LANES <= p.columns ? y + i : last, bits & 0xFFFFU);
            if (i + LANES > p.columns)
                memcpy(y + i, last, (p.columns - i) * sizeof *y);
        }
    }
}

static void dequantize_shorts(const tn_plane *plane)
{
    const tn_plane p = *plane;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++)
        for (size_t i = 0; i < p.columns; i += LANES)
            vf_store_some((float *)p.y + row * p.y_stride + i, p.columns - i,
                          vi_to_float(load_signed_shorts((const int16_t *)p.a + row * p.a_stride + i, p.columns - i)) *
                              vf_all(p.call.alpha));
}

/* ---- Products ---- */

/* Bytes 0 and 2 of each word, and bytes 1 and 3, as pairs of int16. */
#ifndef vi_widen_pairs
typedef struct weight_pairs {
    vi even, odd;
} weight_pairs;

#define vi_widen_pairs(words) ((weight_pairs){(vi)((vs)((words) << 8) >> 8), (vi)((vs)(words) >> 8)})
#endif

/* Adds the products of the four int16 at x with each lane's widened word. */
#ifndef vi_dot_four_shorts
typedef weight_pairs short_weights;
#define widen_to_shorts vi_widen_pairs
#define vi_dot_four_shorts(sums, x, w)                                                                                 \
    vi_dot_shorts(vi_dot_shorts(sums, vi_broadcast_group(x), (w).even), vi_broadcast_group((x) + TN_DOT_BYTES), (w).odd)
#endif

typedef vi short_sums[TN_TILE_ROWS][TN_TILE_VECTORS];

/* Each sum is `high` * 2^16 + `low`. This leaves `low` below 2^16. */
TN_SPECIALIZED void carry_sums(int rows, short_sums low, short_sums high)
{
    TN_UNROLL
    for (int i = 0, vectors = COMPACT_VECTORS(rows); i < rows * vectors; i++) {
        high[i / vectors][i % vectors] += vi_shift_right(low[i / vectors][i % vectors], 16);
        low[i / vectors][i % vectors] &= 0xFFFFU;
    }
}

TN_SPECIALIZED void add_short_products(const compact_tile *t, size_t at, const uint8_t *const *a, ptrdiff_t k, int rows,
                                       short_sums sums)
{
    prefetch_compact_weights(t, at, rows);
    TN_UNROLL
    for (int v = 0, vectors = COMPACT_VECTORS(rows); v < vectors; v++) {
        const vi words = vi_load((const int32_t *)(t->weights[v] + at));
        const short_weights w = widen_to_shorts(words);
        TN_UNROLL
        for (int m = 0; m < rows; m++)
            sums[m][v] = vi_dot_four_shorts(sums[m][v], a[m] + k, w);
    }
}

TN_SPECIALIZED void short_compact_tile(const tn_product *p, size_t row, size_t end_row, size_t column, int rows,
                                       int format)
{
    (void)format;
    const int vectors = COMPACT_VECTORS(rows);
    compact_tile t;
    place_compact_tile(p, row, end_row, column, rows, sizeof(uint32_t), &t);
    short_sums low, high;
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        a[i / vectors] = p->a + p->offsets[t.rows[i / vectors]];
        low[i / vectors][i % vectors] = high[i / vectors][i % vectors] = vi_all(0);
    }
    size_t at = 0, room = TN_MOST_SHORT_TERMS / TN_DOT_BYTES;
    tn_run run = {0};
    do {
        ptrdiff_t k = run.start;
        for (size_t left = tn_divide_up(p->run, TN_DOT_BYTES), words; left; left -= words, room -= words) {
            if (!room) {
                carry_sums(rows, low, high);
                room = TN_MOST_SHORT_TERMS / TN_DOT_BYTES;
            }
            words = tn_min(left, room);
            const size_t end = at + words * TN_PANEL * sizeof(uint32_t);
            do {
                add_short_products(&t, at, a, k, rows, low);
                k += TN_DOT_BYTES * sizeof(int16_t);
            } while ((at += TN_PANEL * sizeof(uint32_t)) < end);
        }
    } while (tn_next_run(p, &run));
    carry_sums(rows, low, high);
    compact_reals reals;
    start_compact_tile(p, &t, rows, reals);
    TN_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        int m = i / vectors, v = i % vectors;
        vf scales = vf_load(p->scaling->scales + t.scales[v]);
        if (p->scaling->row_scales)
            scales *= vf_all(p->scaling->row_scales[t.rows[m]]);
        reals[m][v] += (vi_to_float(high[m][v]) * vf_all(0x1p16F) + vi_to_float(low[m][v])) * scales;
    }
    store_compact_tile(p, &t, rows, reals);
}

DEFINE_COMPACT_MULTIPLY(multiply_shorts_by_bytes, short_compact_tile, INTEGER_COMPACT_ROWS, TN_FORMAT_INT8)

/* ---- Windows ---- */

#define SHORT_OUTPUTS (LANES > 1 ? 4 : 2) /* that share the widening of a depthwise filter's weights */

/* Adds one column of a row group to each output's sum. The first output reads `column`, which wraps on the left. */
TN_SPECIALIZED void add_short_column(const tn_window_row *r, const tn_row_group *group, size_t column, size_t channel,
                                     size_t count, vi words, vi *sums)
{
    const int16_t *const *rows = (const int16_t *const *)group->rows;
    words &= group->real;
    const weight_pairs w = vi_widen_pairs(words);
    TN_UNROLL
    for (int i = 0; i < SHORT_OUTPUTS; i++, column += r->columns.stride) {
        if (TN_EXPECT(column >= r->columns.input, 0))
            continue;
        ptrdiff_t at = (ptrdiff_t)column * r->pixel_stride + (ptrdiff_t)channel;
        vi upper = load_some_shorts(rows[0] + at, count) | load_some_shorts(rows[2] + at, count) << 16,
           lower = load_some_shorts(rows[1] + at, count) | load_some_shorts(rows[3] + at, count) << 16;
        sums[i] = vi_dot_shorts(vi_dot_shorts(sums[i], upper, w.even), lower, w.odd);
    }
}

TN_SPECIALIZED void convolve_shorts(const tn_window_row *r, size_t position, size_t channel, size_t count)
{
    vi sums[SHORT_OUTPUTS];
    TN_UNROLL
    for (int i = 0; i < SHORT_OUTPUTS; i++)
        sums[i] = vi_all(0);
    const int32_t *weights = tn_channel_weights(r, channel);
    for (const tn_row_group *group = r->row_groups; group < r->row_groups + r->count; group++) {
        size_t column = position * r->columns.stride - r->columns.pad;
        for (size_t tap = 0; tap < r->columns.kernel; tap++, column += r->columns.dilation, weights += TN_PANEL)
            add_short_column(r, group, column, channel, count, vi_load(weights), sums);
    }
    TN_UNROLL
    for (size_t i = 0; i < SHORT_OUTPUTS; i++)
        if (position + i < r->columns.output)
            vf_store_some((float *)r->y + (position + i) * r->y_stride + channel, count,
                          vf_load((const float *)r->bias + channel) +
                              vi_to_float(sums[i]) * vf_load(r->multipliers + channel));
}

/* A filter has at most TN_MOST_SHORT_TERMS weights. */
static void short_depthwise_row(const tn_window_row *row)
{
    const tn_window_row r = *row;
    for (size_t position = 0; position < r.columns.output; position += SHORT_OUTPUTS) {
        size_t channel = 0;
        for (; channel + LANES <= r.channels; channel += LANES)
            convolve_shorts(&r, position, channel, LANES);
        if (LANES > 1 && channel < r.channels)
            convolve_shorts(&r, position, channel, r.channels - channel);
    }
}

/* Over some channels of the `taps` columns from `start` on. An average has at most 2^16 cells. */
TN_SPECIALIZED vf pool_shorts(const tn_window_row *r, ptrdiff_t start, size_t taps, size_t count, bool average)
{
    vi sum = vi_all(0);
    vf largest = vf_all(-INFINITY);
    for (size_t row = 0; row < r->count; row++) {
        for (size_t tap = 0; tap < taps; tap++) {
            ptrdiff_t at = start + (ptrdiff_t)(tap * r->columns.dilation) * r->pixel_stride;
            vi x = load_signed_shorts((const int16_t *)r->rows[row] + at, count);
            sum += x;
            largest = vf_max(largest, vi_to_float(x));
        }
    }
    size_t cells = r->count * taps;
    return average ? vi_to_float(sum) * vf_all(cells ? r->multiplier / (float)cells : 0)
                   : largest * vf_all(r->multiplier);
}

TN_SPECIALIZED void short_pool_row(const tn_window_row *r, bool average)
{
    for (size_t position = 0; position < r->columns.output; position++) {
        size_t first, end;
        ptrdiff_t start = (ptrdiff_t)tn_taps_inside(&r->columns, position, &first, &end) * r->pixel_stride;
        for (size_t channel = 0; channel < r->channels; channel += LANES)
            vf_store_some((float *)r->y + position * r->y_stride + channel, r->channels - channel,
                          pool_shorts(r, start + (ptrdiff_t)channel, end - first, r->channels - channel, average));
    }
}

static void short_max_pool_row(const tn_window_row *r)
{
    short_pool_row(r, false);
}

static void short_average_pool_row(const tn_window_row *r)
{
    short_pool_row(r, true);
}

#endif
