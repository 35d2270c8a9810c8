#include "runtime/steps/patches.h"

#include "runtime/steps/image.h"
#include "runtime/steps/move.h"

#include <string.h>

/* Pixels go through all the weights a chunk at a time. Weights that fit in L2 are cheap to read again, and then a short
 * chunk keeps the inputs and outputs in L1. Both sizes are multiples of the usual tiles' heights. */
#define CACHED_WEIGHT_BYTES ((size_t)256 * 1024)
#define L1_BYTES ((size_t)24 * 1024)
#define SHORT_CHUNK_PIXELS 48

static uint32_t runs_per_row(const tn_conv_layout *conv)
{
    return tn_run_taps(conv) == 1 ? conv->columns.kernel : 1;
}

/* The 32-bit words in one filter's packed weights. */
static uint64_t filter_words(const tn_conv_layout *conv, size_t input_bytes)
{
    uint64_t run_bytes = tn_times(tn_times(tn_run_taps(conv), conv->group_inputs), input_bytes);
    return tn_times(tn_times(conv->rows.kernel, runs_per_row(conv)), (run_bytes + 3) / 4);
}

uint64_t tn_check_conv_layout(tn_checker *c, const tn_conv_layout *conv, size_t input_bytes, size_t result_bytes)
{
    uint64_t inputs = tn_times(conv->groups, conv->group_inputs), outputs = tn_times(conv->groups, conv->group_outputs);
    uint64_t pixels = tn_check_window(c, &conv->rows, &conv->columns, &conv->x, conv->batch, inputs, input_bytes);
    uint64_t words = filter_words(conv, input_bytes), cell_bytes = tn_times(conv->group_inputs, input_bytes);
    tn_check_packed(c, conv->weights, conv->bias, conv->groups, conv->group_outputs, words);
    tn_check_result(c, &conv->y, pixels, outputs, result_bytes);
    if (conv->staged_rows) {
        uint64_t cells = tn_times(tn_window_span(&conv->rows, conv->staged_rows),
                                  tn_window_span(&conv->columns, conv->columns.output));
        c->scratch_bytes = tn_times(cells, cell_bytes) + TN_QUAD; /* the last run is read to the end of its quad */
        /* Each output row may start a band. A band of many rows is staged once for all of them. */
        uint64_t rows = tn_times(tn_times(conv->batch, conv->rows.output),
                                 tn_window_span(&conv->rows, 1) + (conv->staged_rows > 1 ? conv->rows.stride : 0));
        c->other_cost = tn_times(tn_times(rows, tn_window_span(&conv->columns, conv->columns.output)), inputs);
    } else {
        tn_require(c, tn_can_read_in_place(conv, input_bytes), "its input cannot be read in place");
        tn_require(c, !c->x_in_ring || conv->rows.kernel == 1, "its window cannot be read from a ring");
    }
    c->multiply_adds = tn_times(tn_times(pixels, outputs),
                                tn_times(tn_times(conv->rows.kernel, conv->columns.kernel), conv->group_inputs));
    /* With few pixels, the time goes to reading the weights. */
    c->cost = tn_times(tn_times(pixels + 4, outputs), words + TN_COST_MOVE / 2);
    return pixels;
}

/* Where the windows of a band of output rows lie. Strides are in bytes. */
typedef struct band {
    const uint8_t *first;
    ptrdiff_t row_stride, pixel_stride;
} band;

/* `from` is NULL for a row of padding. */
static void stage_row(const tn_convolution *v, const uint8_t *from, uint8_t *to, size_t width)
{
    const tn_conv_layout *s = v->layout;
    size_t channels = s->group_inputs, cell = channels * v->input_bytes, before = tn_min(s->columns.pad, width);
    size_t inside = from ? tn_min(s->columns.input, width - before) : 0;
    if (before)
        memset(to, v->padding, before * cell);
    if (before + inside < width)
        memset(to + (before + inside) * cell, v->padding, (width - before - inside) * cell);
    if (!inside)
        return;
    tn_move move = {inside, channels, v->input_bytes, (ptrdiff_t)channels, 1, s->x.strides[2], s->x.strides[3]};
    if (move.from_row == move.to_row && move.from_column == 1)
        memcpy(to + before * cell, from, inside * cell);
    else
        tn_move_block(&move, to + before * cell, from);
}

static band locate_band(const tn_convolution *v, size_t image, size_t group, size_t row, size_t rows)
{
    const tn_conv_layout *s = v->layout;
    const int32_t *strides = s->x.strides;
    ptrdiff_t top = (ptrdiff_t)(row * s->rows.stride) - (ptrdiff_t)s->rows.pad, size = (ptrdiff_t)v->input_bytes;
    ptrdiff_t channel = (ptrdiff_t)(group * s->group_inputs) * strides[3] * size;
    if (!s->staged_rows)
        return (band){tn_input_row(v->task, &s->x, image, (size_t)top, v->input_bytes) + channel, strides[1] * size,
                      strides[2] * size};

    size_t width = (size_t)tn_window_span(&s->columns, s->columns.output), cell = s->group_inputs * v->input_bytes;
    size_t height = (size_t)tn_window_span(&s->rows, rows), kept = 0;
    /* In a chain, what the last row staged is still there, and moving it is quicker than gathering it again. */
    if (v->task->link && v->task->link->follows && s->groups == 1 && height > s->rows.stride && strides[3] != 1) {
        kept = height - s->rows.stride;
        memmove(v->task->scratch, (uint8_t *)v->task->scratch + s->rows.stride * width * cell, kept * width * cell);
    }
    for (size_t i = kept; i < height; i++) {
        ptrdiff_t source = top + (ptrdiff_t)i;
        bool inside = source >= 0 && source < (ptrdiff_t)s->rows.input;
        stage_row(v, inside ? tn_input_row(v->task, &s->x, image, (size_t)source, v->input_bytes) + channel : NULL,
                  (uint8_t *)v->task->scratch + i * width * cell, width);
    }
    return (band){v->task->scratch, (ptrdiff_t)(width * cell), (ptrdiff_t)cell};
}

/* Makes `count` runs into one if each starts where the last ends. */
static void join_runs(tn_product *p, size_t *count, ptrdiff_t stride, size_t input_bytes)
{
    size_t bytes = p->run * input_bytes;
    if (stride == (ptrdiff_t)bytes && bytes % TN_QUAD == 0) {
        p->run *= *count;
        *count = 1;
    }
}

static void describe_runs(const tn_convolution *v, const band *source, tn_product *p)
{
    const tn_conv_layout *s = v->layout;
    p->a = source->first;
    p->outer_count = s->rows.kernel;
    p->inner_count = runs_per_row(s);
    p->run = (size_t)s->group_inputs * tn_run_taps(s);
    p->outer_stride = s->rows.kernel > 1 ? source->row_stride * (ptrdiff_t)s->rows.dilation : 0;
    p->inner_stride = s->columns.kernel > 1 ? source->pixel_stride * (ptrdiff_t)s->columns.dilation : 0;
    join_runs(p, &p->inner_count, p->inner_stride, v->input_bytes);
    if (p->inner_count == 1)
        join_runs(p, &p->outer_count, p->outer_stride, v->input_bytes);
}

/* A small layer starts at 0 and is done in one go, so it need not wait for a division. */
static size_t quotient(size_t number, size_t divisor)
{
    return number ? number / divisor : 0;
}

/* The offsets of `count` windows, from the band's pixel `first` on. */
static void list_windows(const tn_conv_layout *s, const band *source, size_t first, size_t count, ptrdiff_t *offsets)
{
    size_t width = s->columns.output, row = quotient(first, width), column = first - row * width;
    ptrdiff_t down = s->rows.output > 1 ? source->row_stride * (ptrdiff_t)s->rows.stride : 0;
    ptrdiff_t across = width > 1 ? source->pixel_stride * (ptrdiff_t)s->columns.stride : 0,
              line = (ptrdiff_t)row * down;
    for (size_t i = 0; i < count; column = 0, line += down) {
        ptrdiff_t at = line + (ptrdiff_t)column * across;
        for (size_t end = tn_min(count, i + width - column); i < end; i++, at += across)
            offsets[i] = at;
    }
}

/* Computes these columns of one group, for pixels that lie in a band which starts at this output line. */
static void run_band(const tn_convolution *v, const band *source, size_t line, tn_range pixels, size_t group,
                     tn_range columns)
{
    const tn_conv_layout *s = v->layout;
    size_t width = s->columns.output;
    uint8_t *y = tn_output_line(v->task, &s->y, line, width, v->result_bytes);
    ptrdiff_t offsets[TN_MAX_CHUNK_PIXELS];
    tn_chunk chunk; /* not cleared, which is a large part of a tiny layer's set-up */
    chunk.column = columns.first;
    chunk.columns = columns.end - columns.first;
    chunk.channel = group * s->group_outputs;
    chunk.place = group * (size_t)tn_round_up(s->group_outputs, TN_PANEL);
    tn_product *p = &chunk.product;
    describe_runs(v, source, p);
    size_t words = p->outer_count * p->inner_count * tn_divide_up(p->run * v->input_bytes, sizeof(uint32_t));
    p->weights = (const uint32_t *)tn_at(v->task, s->weights) + chunk.place * words;
    p->bias = (const uint32_t *)tn_at(v->task, s->bias) + chunk.place;
    p->offsets = offsets;
    p->y_stride = s->y.stride;
    p->column_end = columns.end;

    bool cached = chunk.columns * words * sizeof(uint32_t) <= CACHED_WEIGHT_BYTES;
    bool small = (s->group_inputs * v->input_bytes + chunk.columns * v->result_bytes) * TN_MAX_CHUNK_PIXELS <= L1_BYTES;
    size_t most = cached && !small ? tn_min(SHORT_CHUNK_PIXELS, TN_MAX_CHUNK_PIXELS) : TN_MAX_CHUNK_PIXELS;
    for (chunk.pixel = pixels.first; chunk.pixel < pixels.end; chunk.pixel += chunk.pixels) {
        /* The last two chunks are evened out. */
        size_t left = pixels.end - chunk.pixel;
        chunk.pixels = left > most && left < 2 * most ? left / 2 : tn_min(left, most);
        list_windows(s, source, chunk.pixel - line * width, chunk.pixels, offsets);
        p->y = y + ((chunk.pixel - line * width) * s->y.stride + chunk.channel) * v->result_bytes;
        v->multiply(v->record, v->task, &chunk);
    }
}

/* Threads split whichever is larger, the weights or the input, and each reads all of the other. */
static bool splits_weights(const tn_conv_layout *s, size_t pixels, size_t parts)
{
    size_t panels = tn_divide_up(s->group_outputs, TN_PANEL);
    bool even = panels % parts == 0 || panels >= 8 * parts;
    return pixels < parts || (even && (size_t)s->group_outputs * s->rows.kernel * s->columns.kernel > 4 * pixels);
}

void tn_convolve(const tn_convolution *convolution)
{
    const tn_conv_layout *s = convolution->layout;
    const tn_task *task = convolution->task;
    size_t width = s->columns.output, height = s->rows.output;
    tn_range pixels = {0, s->batch * height * width}, columns = {0, s->group_outputs};
    if (task->link)
        pixels = (tn_range){task->link->row * width, (task->link->row + 1) * width};
    else if (task->parts != 1 && splits_weights(s, pixels.end, task->parts))
        columns = tn_share(task, columns.end, TN_PANEL);
    else
        pixels = tn_share(task, pixels.end, 1);

    while (pixels.first < pixels.end && columns.first < columns.end) {
        size_t line = quotient(pixels.first, width), image = quotient(line, height), row = line - image * height;
        size_t rows = height - row;
        if (s->staged_rows)
            rows = tn_min(tn_min(rows, s->staged_rows), tn_divide_up(pixels.end, width) - line);
        size_t end = tn_min(pixels.end, (line + rows) * width);
        for (size_t group = 0; group < s->groups; group++) {
            band source = locate_band(convolution, image, group, row, rows);
            run_band(convolution, &source, line, (tn_range){pixels.first, end}, group, columns);
        }
        pixels.first = end;
    }
}
