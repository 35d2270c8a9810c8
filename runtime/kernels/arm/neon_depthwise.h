/* 8-bit depthwise convolution, eight channels by eight outputs at a time. NEON has registers enough to share each
 * column among a block's outputs, so the generic kernel is left the uncommon shapes.
 *
 * A strip is the kernel rows that are multiplied in one go. The including file defines the functions declared here, and
 *   STRIP_ROWS, STRIP_VECTORS   the rows of a strip, and the vectors that one column of it takes
 *   STRIP_PIPELINED             1 to load column j while j - 1 is prepared and j - 2 multiplied; a core that runs in
 *                               order then waits less, but it takes registers
 */
#ifndef TN_KERNELS_ARM_NEON_DEPTHWISE_H
#define TN_KERNELS_ARM_NEON_DEPTHWISE_H

#include "runtime/kernels/generic/integer_kernels.h"

#define SLIDE_MAX_KERNEL 7
#define SLIDE_OUTPUTS 8
#define STRIP_CHANNELS ((size_t)2 * LANES)
#define MAX_ROW_GROUPS 4 /* of a filter, its pieces included; their strips are on the stack */

/* One column of a strip, of inputs or of weights. */
typedef struct strip_column {
    vb parts[STRIP_VECTORS];
} strip_column;

typedef struct strip {
    const uint8_t *rows[STRIP_ROWS];
    strip_column taps[SLIDE_MAX_KERNEL];
} strip;

/* Turns one row group, for the channels from `channel` on, into strips, and returns the end of those. Adds to the two
 * vectors of `bias` whatever multiply_column leaves out. */
TN_SPECIALIZED strip *list_strips(const tn_row_group *group, size_t channel, const int32_t *weights, int kernel,
                                  uint8_t zero, strip *strips, vi *bias);
TN_SPECIALIZED strip_column prepare_column(const uint8x8_t *rows, uint8_t zero);
TN_SPECIALIZED void multiply_column(strip_column inputs, strip_column weights, vi *sums);

/* Bit j says whether column j of the block that starts at output `position` lies inside the input. */
static inline uint32_t columns_inside(const tn_window_axis *columns, size_t position)
{
    tn_window_axis block = *columns;
    block.kernel = (SLIDE_OUTPUTS - 1) * columns->stride + columns->kernel;
    size_t first, end;
    tn_taps_inside(&block, position, &first, &end);
    return (1U << end) - (1U << first);
}

/* To every output of a block whose window holds this column. */
TN_SPECIALIZED void add_to_outputs(strip_column inputs, int column, const strip_column *taps, int kernel, int stride,
                                   vi sums[][2])
{
    TN_UNROLL
    for (int i = 0; i < SLIDE_OUTPUTS; i++) {
        int tap = column - i * stride;
        if (tap >= 0 && tap < kernel)
            multiply_column(inputs, taps[tap], sums[i]);
    }
}

/* Adds a strip to a block of outputs, whose first column lies `at` bytes into each row. Bit j of `inside` says whether
 * its column j exists. */
TN_SPECIALIZED void slide_strip(const tn_window_row *r, const strip *s, ptrdiff_t at, uint32_t inside,
                                const uint8_t *padding, int kernel, int stride, vi sums[][2])
{
    /* Hides that every strip has the same offsets and bits, which GCC would keep one by one on the stack. */
    __asm__ volatile("" : "+r"(at), "+r"(inside));
    const int width = (SLIDE_OUTPUTS - 1) * stride + kernel;
    const uint8_t *starts[STRIP_ROWS];
    TN_UNROLL
    for (int i = 0; i < STRIP_ROWS; i++)
        starts[i] = s->rows[i];
    strip_column taps[SLIDE_MAX_KERNEL], prepared[2] = {0};
    TN_UNROLL
    for (int tap = 0; tap < kernel; tap++)
        taps[tap] = s->taps[tap];
    uint8x8_t loaded[STRIP_ROWS] = {0};
    TN_UNROLL
    for (int j = 0; j < width + 2 * STRIP_PIPELINED; j++, at += r->pixel_stride) {
        prepared[0] = prepared[1];
        prepared[1] = prepare_column(loaded, r->input_zero);
        TN_UNROLL
        for (int i = 0; i < STRIP_ROWS; i++)
            loaded[i] = vld1_u8(j < width && inside >> j & 1 ? starts[i] + at : padding);
        if (STRIP_PIPELINED)
            add_to_outputs(prepared[0], j - 2, taps, kernel, stride, sums);
        else
            add_to_outputs(prepare_column(loaded, r->input_zero), j, taps, kernel, stride, sums);
    }
}

TN_SPECIALIZED void store_block(const tn_window_row *r, size_t position, size_t channel, vi sums[][2])
{
    vf first = vf_load(r->multipliers + channel), second = vf_load(r->multipliers + channel + LANES);
    TN_UNROLL
    for (size_t i = 0; i < SLIDE_OUTPUTS; i += 2) {
        if (position + i >= r->columns.output)
            return;
        vf reals[] = {vi_to_float(sums[i][0]) * first, vi_to_float(sums[i][1]) * second,
                      vi_to_float(sums[i + 1][0]) * first, vi_to_float(sums[i + 1][1]) * second};
        uint8_t *y = r->y + (position + i) * r->y_stride + channel;
        if (r->saturates && position + i + 1 < r->columns.output) {
            vb_store_saturated(y, y + r->y_stride, reals);
            continue;
        }
        vb bytes = vb_round(reals, ROUNDED_VECTORS, r->range);
        vst1_u8(y, vget_low_u8(bytes));
        if (position + i + 1 < r->columns.output)
            vst1_u8(y + r->y_stride, vget_high_u8(bytes));
    }
}

TN_SPECIALIZED void slide_channels(const tn_window_row *r, const uint8_t *padding, size_t channel, int kernel,
                                   int stride)
{
    strip strips[MAX_ROW_GROUPS * TN_DOT_BYTES / STRIP_ROWS], *end = strips;
    vi bias[] = {vi_load(r->bias + channel), vi_load(r->bias + channel + LANES)};
    const int32_t *weights = tn_channel_weights(r, channel);
    for (size_t group = 0; group < r->count; group++)
        end = list_strips(&r->row_groups[group], channel, weights + group * kernel * TN_PANEL, kernel, r->input_zero,
                          end, bias);
    for (size_t position = 0; position < r->columns.output; position += SLIDE_OUTPUTS) {
        ptrdiff_t at = ((ptrdiff_t)position * stride - (ptrdiff_t)r->columns.pad) * r->pixel_stride;
        uint32_t inside = columns_inside(&r->columns, position);
        vi sums[SLIDE_OUTPUTS][2];
        TN_UNROLL
        for (int i = 0; i < 2 * SLIDE_OUTPUTS; i++)
            sums[i / 2][i % 2] = bias[i % 2];
        for (const strip *s = strips; s < end; s++)
            slide_strip(r, s, at, inside, padding, kernel, stride, sums);
        store_block(r, position, channel, sums);
    }
}

/* False if the row is not of this shape. */
TN_SPECIALIZED bool slide_strips(const tn_window_row *row, int kernel, int stride)
{
    if (row->columns.kernel != (uint32_t)kernel || row->columns.stride != (uint32_t)stride ||
        row->columns.dilation != 1 || row->columns.output == 1 || row->count > MAX_ROW_GROUPS ||
        row->channels % STRIP_CHANNELS)
        return false;
    const tn_window_row r = *row; /* bytes may alias anything, but not a copy */
    uint8_t padding[STRIP_CHANNELS];
    memset(padding, r.input_zero, sizeof padding);
    for (size_t channel = 0; channel < r.channels; channel += STRIP_CHANNELS)
        slide_channels(&r, padding, channel, kernel, stride);
    return true;
}

static void strip_depthwise_row(const tn_window_row *r)
{
    if (!slide_strips(r, 3, 1) && !slide_strips(r, 3, 2) && !slide_strips(r, 5, 1) && !slide_strips(r, 5, 2) &&
        !slide_strips(r, 7, 1))
        wide_depthwise_row(r);
}

#endif
