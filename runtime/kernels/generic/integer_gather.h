/* 8-bit depthwise convolution with vectors. For a block of channels, the inputs of a stretch of the row are first
 * gathered into words, padding included. Any kernel, stride and dilation is then a plain list of dot products. */
#ifndef TN_KERNELS_GENERIC_INTEGER_GATHER_H
#define TN_KERNELS_GENERIC_INTEGER_GATHER_H

#include "runtime/kernels/generic/integer_depthwise.h"

#if LANES > 1

#define BLOCK_SUMS ((size_t)2 * ROUNDED_VECTORS)
#define GATHERED_VECTORS ((size_t)16384 / BYTE_LANES)
#define MOST_TAPS 64

/* A word of weights, ready for any inputs. */
typedef struct tap_weights {
    vi factors, flips;
} tap_weights;

/* With a weight's sign moved onto its input, a pair of products always fits 16 bits. The flips do that, and also centre
 * the inputs; what they change in the sum does not depend on the inputs. */
TN_SPECIALIZED vi dot_tap(vi sums, vi inputs, const tap_weights *w, bool flipped)
{
    return flipped ? vi_dot(sums, w->factors, inputs ^ w->flips, true) : vi_dot(sums, inputs, w->factors, true);
}

typedef struct filter_block {
    size_t tap_count;
    size_t places[MOST_TAPS]; /* of each tap's inputs among the gathered vectors, for the first output */
    tap_weights taps[MOST_TAPS][ROUNDED_VECTORS];
    vi bias[ROUNDED_VECTORS];
} filter_block;

/* A group of one kernel row would leave three bytes of each word idle. So its words hold four taps along the row. */
static inline bool lies_along(const tn_row_group *group)
{
    return group->used == UINT8_MAX;
}

/* `span` is the number of columns that are gathered for each row group. */
TN_SPECIALIZED void prepare_filters(const tn_window_row *r, size_t channel, size_t span, int vectors, bool flipped,
                                    filter_block *f)
{
    const int32_t *weights = tn_channel_weights(r, channel);
    vi excess[ROUNDED_VECTORS] = {0};
    size_t count = 0;
    for (size_t group = 0; group < r->count; group++) {
        for (size_t tap = 0, joined; tap < r->columns.kernel; tap += joined, weights += joined * TN_PANEL, count++) {
            joined = lies_along(&r->row_groups[group]) ? tn_min(r->columns.kernel - tap, TN_DOT_BYTES) : 1;
            f->places[count] = (group * span + tap * r->columns.dilation) * vectors;
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++) {
                const int32_t *from = weights + v * LANES / TN_PANEL * r->panel_stride + v * LANES % TN_PANEL;
                tap_weights w = {vi_load(from), vi_all(0)};
                for (size_t i = 1; i < joined; i++)
                    w.factors |= vi_load(from + i * TN_PANEL) << 8 * i;
#if PAIRS_MATTER
                if (flipped) {
                    w = (tap_weights){vi_byte_magnitudes(w.factors), vi_negative_bytes(w.factors) ^ 0x80808080U};
                    excess[v] = dot_tap(excess[v], vi_all(0), &w, true);
                    f->taps[count][v].flips = w.flips;
                }
#endif
                f->taps[count][v].factors = w.factors;
            }
        }
    }
    (void)flipped;
    f->tap_count = count;
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        f->bias[v] = vi_load(r->bias + channel + v * LANES) - excess[v];
}

/* The columns [first, end) of a stretch lie inside the input, and the first of them starts `at` bytes into a row. */
typedef struct stretch {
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

/* BLOCK_SUMS results at a time, for the outputs [position, end). */
TN_SPECIALIZED void convolve_stretch(const tn_window_row *r, const filter_block *f, const vi *words, size_t position,
                                     size_t end, size_t channel, size_t count, int vectors, bool flipped)
{
    const size_t outputs = BLOCK_SUMS / vectors, step = (size_t)r->columns.stride * vectors;
    for (; position < end; position += outputs, words += outputs * step) {
        vi sums[BLOCK_SUMS];
        TN_UNROLL
        for (size_t i = 0; i < BLOCK_SUMS; i++)
            sums[i] = f->bias[i % vectors];
        size_t tap = 0;
        do {
            const vi *x = words + f->places[tap];
            TN_UNROLL
            for (size_t i = 0; i < BLOCK_SUMS; i++) {
                size_t v = i / outputs, output = i % outputs;
                sums[output * vectors + v] =
                    dot_tap(sums[output * vectors + v], x[output * step + v], &f->taps[tap][v], flipped);
            }
        } while (++tap < f->tap_count);
        store_outputs(r, position, channel, count, vectors, sums);
        if (TN_EXPECT(position + outputs / 2 < end, 1))
            store_outputs(r, position + outputs / 2, channel, count, vectors, sums + ROUNDED_VECTORS);
    }
}

typedef struct workspace {
    filter_block filters;
    vi words[GATHERED_VECTORS];
} workspace;

/* Takes blocks of `vectors` vectors from `channel` on, and returns where they end. Only a lone vector may be partial.
 */
TN_SPECIALIZED size_t convolve_blocks(const tn_window_row *r, size_t channel, size_t most_outputs, int vectors,
                                      bool flipped, workspace *w)
{
    const size_t width = (size_t)vectors * LANES;
    const size_t span = (size_t)tn_window_span(&r->columns, tn_round_up(most_outputs, BLOCK_SUMS / vectors));
    for (; channel + (vectors > 1 ? width : 1) <= r->channels; channel += width) {
        size_t count = vectors > 1 ? width : tn_min(r->channels - channel, LANES);
        prepare_filters(r, channel, span, vectors, flipped, &w->filters);
        for (size_t position = 0, end; position < r->columns.output; position = end) {
            end = tn_min(r->columns.output, position + most_outputs);
            tn_window_axis axis = r->columns;
            axis.kernel = (uint32_t)tn_window_span(&r->columns, tn_round_up(end - position, BLOCK_SUMS / vectors));
            axis.dilation = 1;
            stretch s = {.columns = axis.kernel};
            s.at = (ptrdiff_t)tn_taps_inside(&axis, position, &s.first, &s.end) * r->pixel_stride + (ptrdiff_t)channel;
            for (size_t group = 0; group < r->count; group++) {
                vi *words = w->words + group * span * vectors;
                if (lies_along(&r->row_groups[group]))
                    gather_along(r, &r->row_groups[group], s, count, vectors, words);
                else
                    gather_down(r, r->row_groups[group], s, count, vectors, words);
            }
            convolve_stretch(r, &w->filters, w->words, position, end, channel, count, vectors, flipped);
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
    if (taps > MOST_TAPS || tn_window_span(&r.columns, BLOCK_SUMS) * r.count > room) {
        plain_depthwise_row(row);
        return;
    }
    if (tn_window_span(&r.columns, tn_round_up(outputs, BLOCK_SUMS)) * r.count > room)
        outputs =
            ((room / r.count - (size_t)tn_window_span(&r.columns, 1)) / r.columns.stride + 1) / BLOCK_SUMS * BLOCK_SUMS;
    workspace w;
    size_t channel = convolve_blocks(&r, 0, outputs, ROUNDED_VECTORS, flipped, &w);
    channel = convolve_blocks(&r, channel, outputs, 2, flipped, &w);
    convolve_blocks(&r, channel, outputs, 1, flipped, &w);
}

#endif
#endif
