/* Convolution as a matrix product whose rows are the windows, read where they lie. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"
#include "runtime/steps/move.h"

#include <string.h>

/* Pixels go through all the weights a chunk at a time. Weights that fit in L2 are cheap to read again, and then a short
 * chunk keeps the inputs and outputs in L1. Both sizes are multiples of every tile's height. */
#define CACHED_WEIGHT_BYTES ((size_t)256 * 1024)
#define SHORT_CHUNK 48
#define LONG_CHUNK 240

static uint64_t depth_of(const tn_conv_step *s)
{
    return tn_times(tn_times(s->rows.kernel, s->columns.kernel), s->group_inputs);
}

static bool stays_inside(const tn_window_axis *axis)
{
    return !axis->pad && tn_window_span(axis, axis->output) <= axis->input;
}

static void check_conv(const void *record, tn_checker *c)
{
    const tn_conv_step *s = record;
    uint64_t inputs = tn_times(s->groups, s->group_inputs), outputs = tn_times(s->groups, s->group_outputs);
    uint64_t pixels = tn_check_window(c, &s->rows, &s->columns, &s->x, s->batch, inputs, sizeof(float));
    tn_check_packed(c, s->weights, s->bias, s->groups, s->group_outputs, depth_of(s));
    tn_check_pixels(c, &s->y, TN_WRITE, pixels, outputs, sizeof(float));
    tn_check_epilogue(c, &s->epilogue, pixels, outputs);
    if (s->staged_rows) {
        uint64_t cells =
            tn_times(tn_window_span(&s->rows, s->staged_rows), tn_window_span(&s->columns, s->columns.output));
        c->scratch_bytes = tn_times(cells, tn_times(s->group_inputs, sizeof(float)));
    } else {
        tn_require(c, stays_inside(&s->rows) && stays_inside(&s->columns) && s->x.strides[3] == 1,
                   "its input cannot be read in place");
    }
    c->multiply_adds = tn_times(tn_times(pixels, outputs), depth_of(s));
    /* With few pixels, the time goes to reading the weights. */
    c->cost = tn_times(tn_times(pixels + 4, outputs), depth_of(s) + TN_COST_MOVE);
}

/* Where the windows of a band of output rows lie. Strides are in bytes. */
typedef struct band {
    const uint8_t *first;
    ptrdiff_t row_stride, pixel_stride;
} band;

static void stage_row(const tn_conv_step *s, const float *from, float *to, size_t width)
{
    size_t channels = s->group_inputs, before = tn_min(s->columns.pad, width);
    size_t inside = from ? tn_min(s->columns.input, width - before) : 0;
    memset(to, 0, before * channels * sizeof *to);
    memset(to + (before + inside) * channels, 0, (width - before - inside) * channels * sizeof *to);
    if (!inside)
        return;
    tn_move move = {inside, channels, sizeof *to, (ptrdiff_t)channels, 1, s->x.strides[2], s->x.strides[3]};
    if (move.from_row == move.to_row && move.from_column == 1)
        move = (tn_move){1, inside * channels, sizeof *to, 0, 1, 0, 1};
    tn_move_block(&move, to + before * channels, from);
}

static band locate_band(const tn_conv_step *s, const tn_task *task, size_t image, size_t group, size_t row, size_t rows)
{
    const int32_t *strides = s->x.strides;
    const float *x = (const float *)tn_at(task, s->x.first) + (ptrdiff_t)image * strides[0] +
                     (ptrdiff_t)(group * s->group_inputs) * strides[3];
    ptrdiff_t top = (ptrdiff_t)(row * s->rows.stride) - (ptrdiff_t)s->rows.pad, size = sizeof *x;
    if (!s->staged_rows)
        return (band){(const uint8_t *)(x + top * strides[1]), strides[1] * size, strides[2] * size};

    size_t width = (size_t)tn_window_span(&s->columns, s->columns.output), row_size = width * s->group_inputs;
    for (size_t i = 0, height = (size_t)tn_window_span(&s->rows, rows); i < height; i++) {
        ptrdiff_t source = top + (ptrdiff_t)i;
        bool inside = source >= 0 && source < (ptrdiff_t)s->rows.input;
        stage_row(s, inside ? x + source * strides[1] : NULL, (float *)task->scratch + i * row_size, width);
    }
    return (band){task->scratch, (ptrdiff_t)row_size * size, (ptrdiff_t)s->group_inputs * size};
}

static tn_product product_over(const tn_conv_step *s, const tn_task *task, const band *source, size_t group)
{
    size_t places = group * (size_t)tn_round_up(s->group_outputs, TN_PANEL);
    tn_product p = {
        .a = source->first,
        .outer_count = s->rows.kernel,
        .inner_count = s->columns.kernel,
        .run = s->group_inputs,
        .outer_stride = s->rows.kernel > 1 ? source->row_stride * (ptrdiff_t)s->rows.dilation : 0,
        .inner_stride = s->columns.kernel > 1 ? source->pixel_stride * (ptrdiff_t)s->columns.dilation : 0,
        .weights = (const float *)tn_at(task, s->weights) + places * (size_t)depth_of(s),
        .bias = (const float *)tn_at(task, s->bias) + places,
        .residual_stride = s->epilogue.residual.stride,
        .y_stride = s->y.stride,
        .low = s->epilogue.low,
        .high = s->epilogue.high,
    };
    if (p.inner_stride == (ptrdiff_t)(p.run * sizeof(float))) { /* a whole kernel row is one run */
        p.run *= p.inner_count;
        p.inner_count = 1;
    }
    if (p.inner_count == 1 && p.outer_stride == (ptrdiff_t)(p.run * sizeof(float))) {
        p.run *= p.outer_count;
        p.outer_count = 1;
    }
    return p;
}

/* The offsets of `count` windows, from the band's pixel `first` on. */
static void list_windows(const tn_conv_step *s, const band *source, size_t first, size_t count, ptrdiff_t *offsets)
{
    size_t width = s->columns.output, row = first / width, column = first % width;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (ptrdiff_t)(row * s->rows.stride) * source->row_stride +
                     (ptrdiff_t)(column * s->columns.stride) * source->pixel_stride;
        if (++column == width) {
            column = 0;
            row++;
        }
    }
}

/* Computes these columns of one group, for pixels that lie in one band of one image. */
static void run_band(const tn_conv_step *s, const tn_task *task, tn_range pixels, size_t group, tn_range columns)
{
    size_t width = s->columns.output, line = pixels.first / width, lines = tn_divide_up(pixels.end, width) - line;
    band source = locate_band(s, task, line / s->rows.output, group, line % s->rows.output, lines);
    ptrdiff_t offsets[LONG_CHUNK];
    tn_product p = product_over(s, task, &source, group);
    p.offsets = offsets;
    p.column_end = columns.end;

    size_t channel = group * s->group_outputs, column_count = columns.end - columns.first;
    const float *residual = tn_at(task, s->epilogue.residual.first);
    size_t chunk = column_count * (size_t)depth_of(s) * sizeof(float) <= CACHED_WEIGHT_BYTES ? SHORT_CHUNK : LONG_CHUNK;
    for (size_t pixel = pixels.first, count; pixel < pixels.end; pixel += count) {
        /* The last two chunks are evened out. */
        size_t left = pixels.end - pixel;
        count = left > chunk && left < 2 * chunk ? left / 2 : tn_min(left, chunk);
        list_windows(s, &source, pixel - line * width, count, offsets);
        float *y = (float *)tn_at(task, s->y.first) + pixel * p.y_stride + channel;
        p.y = y;
        p.residual = residual ? residual + pixel * p.residual_stride + channel : NULL;
        tn_multiply(task->kernels->float_tiles, &p, count, columns.first);
        tn_finish_epilogue(task, &s->epilogue, (tn_rows){y + columns.first, count, column_count, (ptrdiff_t)p.y_stride},
                           channel + columns.first);
    }
}

static const char *run_conv(const void *record, const tn_task *task)
{
    const tn_conv_step *s = record;
    size_t width = s->columns.output, height = s->rows.output;
    tn_range pixels = {0, s->batch * height * width}, columns = {0, s->group_outputs};
    /* Threads split whichever is larger, the weights or the input, and each reads all of the other. */
    size_t panels = tn_divide_up(s->group_outputs, TN_PANEL);
    bool even = panels % task->parts == 0 || panels >= 8 * task->parts;
    if (pixels.end < task->parts ||
        (even && (size_t)s->group_outputs * s->rows.kernel * s->columns.kernel > 4 * pixels.end))
        columns = tn_share(task, columns.end, TN_PANEL);
    else
        pixels = tn_share(task, pixels.end, 1);

    while (pixels.first < pixels.end && columns.first < columns.end) {
        size_t line = pixels.first / width, lines = height - line % height;
        if (s->staged_rows)
            lines = tn_min(lines, s->staged_rows);
        size_t end = tn_min(pixels.end, (line + lines) * width);
        for (size_t group = 0; group < s->groups; group++)
            run_band(s, task, (tn_range){pixels.first, end}, group, columns);
        pixels.first = end;
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(conv);
