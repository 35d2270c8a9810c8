/* 8-bit depthwise convolution with vectors. For a block of channels, the inputs of a stretch of the row are first
 * gathered into words, padding included. Any kernel, stride and dilation is then a plain list of dot products. */
#ifndef TN_KERNELS_GENERIC_INTEGER_GATHER_H
#define TN_KERNELS_GENERIC_INTEGER_GATHER_H

#include "runtime/kernels/generic/integer_depthwise.h"

#if LANES > 1

#define BLOCK_SUMS ((size_t)2 * ROUNDED_VECTORS)
#define GATHERED_VECTORS ((size_t)16384 / BYTE_LANES)
#define MOST_TAPS 64

typedef struct filter_block {
    size_t tap_count;
    const vi *inputs[MOST_TAPS]; /* each tap's gathered words, for the first output */
    ready_weights taps[MOST_TAPS][ROUNDED_VECTORS];
    vi bias[ROUNDED_VECTORS];
} filter_block;

/* A group of one kernel row would leave three bytes of each word idle. So its words hold four taps along the row. */
static inline bool lies_along(const tn_row_group *group)
{
    return group->used == UINT8_MAX;
}

/* `span` is the number of columns that are gathered for each row group. */
TN_SPECIALIZED void prepare_filters(const tn_window_row *r, size_t channel, const vi *words, size_t span, int vectors,
                                    bool flipped, filter_block *f)
{
    const int32_t *weights = tn_channel_weights(r, channel);
    vi excess[ROUNDED_VECTORS] = {0};
    size_t count = 0;
    for (size_t group = 0; group < r->count; group++) {
        for (size_t tap = 0, joined; tap < r->columns.kernel; tap += joined, weights += joined * TN_PANEL, count++) {
            joined = lies_along(&r->row_groups[group]) ? tn_min(r->columns.kernel - tap, TN_DOT_BYTES) : 1;
            f->inputs[count] = words + (group * span + tap * r->columns.dilation) * vectors;
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++) {
                const int32_t *from = weights + v * LANES / TN_PANEL * r->panel_stride + v * LANES % TN_PANEL;
                vi word = vi_load(from);
                for (size_t i = 1; i < joined; i++)
                    word |= vi_load(from + i * TN_PANEL) << 8 * i;
                f->taps[count][v] = make_ready(word, flipped);
                if (flipped)
                    excess[v] = dot_ready(excess[v], vi_all(0), &f->taps[count][v], true);
            }
        }
    }
    f->tap_count = count;
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        f->bias[v] = vi_load(r->bias + channel + v * LANES) - excess[v];
}

/* The outputs [position, end_output), and the columns that they read. Of those, [first, end) lie inside the input, and
 * the first of them starts `at` bytes into a row. */
typedef struct stretch {
    size_t position, end_output;
    size_t reach; /* the columns of one window */
    size_t columns, first, end;
    ptrdiff_t at;
} stretch;

TN_SPECIALIZED void gather_along(const tn_window_row *r, const tn_row_group *group, stretch s, size_t count,
                                 int vectors, vi *words)
{
    for (size_t column = s.columns; column--;) {
        bool inside = group->real && column >= s.first && column < s.end;
        size_t next = column + r->columns.dilation < s.columns ? column + r->columns.dilation : column;
        ptrdiff_t at = s.at + ((ptrdiff_t)column - (ptrdiff_t)s.first) * r->pixel_stride;
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            words[column * vectors + v] =
                (inside ? vi_widen(group->rows[0] + at + v * LANES, count - v * LANES) : vi_all(r->input_zero)) |
                (next > column ? words[next * vectors + v] << 8 : vi_all(0));
    }
}

TN_SPECIALIZED void gather_down(const tn_window_row *r, tn_row_group group, stretch s, size_t count, int vectors,
                                vi *words)
{
    vi *to = words, *const end = words + s.end * vectors;
    for (; to < words + s.first * vectors; to++)
        *to = padding_words(r);
    if (count == (size_t)vectors * LANES && (vectors == ROUNDED_VECTORS || r->pixel_stride == (ptrdiff_t)count))
        for (; to + ROUNDED_VECTORS <= end; to += ROUNDED_VECTORS, s.at += ROUNDED_VECTORS / vectors * r->pixel_stride)
            vb_interleave(group.rows, s.at, to);
    for (; to < end; to += vectors, s.at += r->pixel_stride) {
        TN_UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            to[v] = vi_interleave(group.rows, s.at + (ptrdiff_t)(v * LANES), count - v * LANES);
    }
    for (; to < words + s.columns * vectors; to++)
        *to = padding_words(r);
    for (to = words + s.first * vectors; group.real != group.used && to < end; to++)
        *to = vi_select(vi_all((int32_t)group.real), *to, padding_words(r));
}

/* BLOCK_SUMS results at a time, for `left` outputs from `pixel` on. */
TN_SPECIALIZED void convolve_stretch(const tn_window_row *r, const filter_block *f, size_t pixel, size_t left,
                                     size_t channel, size_t count, int vectors, bool flipped)
{
    const size_t outputs = BLOCK_SUMS / vectors, step = (size_t)r->columns.stride * vectors;
    for (size_t done = 0;; pixel += outputs, left -= outputs, done += outputs * step) {
        vi sums[BLOCK_SUMS];
        TN_UNROLL
        for (size_t i = 0; i < BLOCK_SUMS; i++)
            sums[i] = f->bias[i % vectors];
        size_t tap = 0;
        do {
            const vi *x[BLOCK_SUMS];
            TN_UNROLL
            for (size_t output = 0; output < outputs; output++) {
                x[output] = output ? x[output - 1] + step : f->inputs[tap] + done;
                __asm__("" : "+r"(x[output])); /* or GCC would work out each vector's address anew */
            }
            TN_UNROLL
            for (size_t i = 0; i < BLOCK_SUMS; i++) {
                size_t v = i / outputs, output = i % outputs;
                sums[output * vectors + v] =
                    dot_ready(sums[output * vectors + v], x[output][v], &f->taps[tap][v], flipped);
            }
        } while (++tap < f->tap_count);
        store_outputs(r, pixel, left, channel, count, vectors, sums);
        if (TN_EXPECT(left > outputs / 2, 1))
            store_outputs(r, pixel + outputs / 2, left - outputs / 2, channel, count, vectors, sums + ROUNDED_VECTORS);
        if (left <= outputs)
            return;
    }
}

typedef struct workspace {
    filter_block filters;
    vi words[GATHERED_VECTORS];
} workspace;

_Static_assert(sizeof(workspace) <= TN_WORKSPACE_BYTES, "the gathered words and the filters must fit the workspace");

/* Takes blocks of `vectors` vectors from `channel` on, and returns where they end. Only a lone vector may be partial.
 */
TN_SPECIALIZED size_t convolve_blocks(const tn_window_row *r, stretch s, size_t channel, int vectors, bool flipped,
                                      workspace *w)
{
    const size_t width = (size_t)vectors * LANES;
    const ptrdiff_t start = s.at;
    /* Whole blocks of outputs are computed, and a column beyond those is not needed. */
    s.columns = ((s.end_output - s.position - 1) | (BLOCK_SUMS / vectors - 1)) * r->columns.stride + s.reach;
    s.end = tn_min(s.end, s.columns);
    s.first = tn_min(s.first, s.end);
    for (; channel + (vectors > 1 ? width : 1) <= r->channels; channel += width) {
        size_t count = vectors > 1 ? width : tn_min(r->channels - channel, LANES);
        prepare_filters(r, channel, w->words, s.columns, vectors, flipped, &w->filters);
        for (size_t line = 0; line < r->lines; line++) {
            s.at = start + (ptrdiff_t)line * r->down + (ptrdiff_t)channel;
            for (size_t group = 0; group < r->count; group++) {
                vi *words = w->words + group * s.columns * vectors;
                if (lies_along(&r->row_groups[group]))
                    gather_along(r, &r->row_groups[group], s, count, vectors, words);
                else
                    gather_down(r, r->row_groups[group], s, count, vectors, words);
            }
            convolve_stretch(r, &w->filters, line * r->columns.output + s.position, s.end_output - s.position, channel,
                             count, vectors, flipped);
        }
    }
    return channel;
}

TN_SPECIALIZED void gathered_depthwise_row(const tn_window_row *row, bool flipped)
{
    const tn_window_row r = *row;
    size_t taps = 0, room = GATHERED_VECTORS / ROUNDED_VECTORS, outputs = r.columns.output;
    for (size_t group = 0; group < r.count && taps <= MOST_TAPS; group++)
        taps += lies_along(&r.row_groups[group]) ? tn_divide_up(r.columns.kernel, TN_DOT_BYTES) : r.columns.kernel;
    const uint64_t reach = (uint64_t)(r.columns.kernel - 1) * r.columns.dilation + 1, stride = r.columns.stride;
    if (taps > MOST_TAPS || ((BLOCK_SUMS - 1) * stride + reach) * r.count > room) {
        plain_depthwise_row(row);
        return;
    }
    if ((((outputs - 1) | (BLOCK_SUMS - 1)) * stride + reach) * r.count > room)
        outputs = ((room / r.count - reach) / stride + 1) / BLOCK_SUMS * BLOCK_SUMS;
    tn_window_axis axis = r.columns;
    axis.kernel = (uint32_t)room;
    axis.dilation = 1;
    for (stretch s = {.reach = reach}; s.position < r.columns.output; s.position = s.end_output) {
        s.end_output = tn_min(r.columns.output, s.position + outputs);
        s.at = (ptrdiff_t)tn_taps_inside(&axis, s.position, &s.first, &s.end) * r.pixel_stride;
        size_t channel = convolve_blocks(&r, s, 0, ROUNDED_VECTORS, flipped, r.workspace);
        channel = convolve_blocks(&r, s, channel, 2, flipped, r.workspace);
        convolve_blocks(&r, s, channel, 1, flipped, r.workspace);
    }
    *r.lines_done = r.lines;
}

#endif
#endif
