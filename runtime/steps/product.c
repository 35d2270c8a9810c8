/* A convolution is computed as a matrix product whose rows are its windows, which are read in place. If the input needs
 * padding, or its channels are not adjacent, a band of its rows is first copied ("staged") to scratch memory. */
#include "runtime/steps/image.h"
#include "runtime/steps/move.h"

#include <string.h>

/* Pixels go through all the weights a chunk at a time, of this many or of TN_MAX_CHUNK_PIXELS. */
#define SHORT_CHUNK_PIXELS 96

/* Strides count the elements of the input, or of the band if it is staged. */
typedef struct product_plan {
    tn_image_plan image;
    uint32_t outer_count, inner_count, run; /* as in tn_product */
    int32_t outer_stride, inner_stride;
    int32_t down, across;               /* from one window to the next */
    uint32_t band_width, window_height; /* in cells */
    uint32_t filter_bytes, blocks, chunk_pixels;
    uint32_t reals, rounded_rows, widened_weights; /* as in tn_scratch_parts */
    uint32_t dense;                                /* as in tn_requantization */
} product_plan;

static void check_product(const void *record, tn_checker *c)
{
    const tn_product_step *s = record;
    uint64_t pixels = tn_check_image_step(c, s), words = pixels ? tn_filter_bytes(s) / sizeof(uint32_t) : 0;
    if (!pixels)
        return;
    c->found.plan_bytes = sizeof(product_plan);
    c->found.scratch_bytes = tn_image_scratch_bytes(s);
    tn_require_of_sizes(c, c->found.scratch_bytes <= (uint64_t)TN_MAX_ELEMENTS * tn_format_bytes(s->formats.input),
                        TN_TOO_LARGE);
    if (s->band) {
        /* Each output row may start a band. A band of many rows is staged once for all of them. */
        uint64_t rows =
            tn_times(pixels / s->columns.output, tn_window_span(&s->rows, 1) + (s->band > 1 ? s->rows.stride : 0));
        c->found.other_cost = tn_times(tn_times(rows, tn_window_span(&s->columns, s->columns.output)),
                                       tn_times(s->groups, s->group_inputs));
    } else {
        tn_require_of_sizes(c, tn_can_read_in_place(s), "its input cannot be read in place");
        tn_require(c, s->x.first.buffer || s->rows.kernel == 1, "its window cannot be read from a ring");
    }
    /* With few pixels, the time goes to reading the weights. Plain rows are multiplied without vectors. */
    uint64_t cost = tn_times(tn_times(pixels + 4, tn_times(s->groups, s->group_outputs)), words + TN_COST_MOVE / 2);
    bool rows = s->formats.layout == TN_LAYOUT_ROWS;
    tn_set_work(c, pixels, s->group_outputs, rows ? tn_times(c->found.multiply_adds, TN_COST_MOVE) : cost);
}

/* Makes `count` runs into one if each starts where the last ends. */
static void join_runs(const tn_product_step *s, product_plan *plan, uint32_t *count, int32_t stride)
{
    if (stride == (int64_t)plan->run && plan->run % tn_run_unit(&s->formats) == 0) {
        plan->run *= *count;
        *count = 1;
    }
}

/* The check has bounded every stride that is taken at least once. */
static int32_t stride_if(bool is_taken, int64_t stride, uint32_t factor)
{
    return is_taken ? (int32_t)(stride * factor) : 0;
}

static void prepare_product(const void *record, tn_preparation *p)
{
    const tn_product_step *s = record;
    product_plan *plan = p->plan;
    plan->image = tn_prepare_image_step(s, p);
    plan->band_width = (uint32_t)tn_window_span(&s->columns, s->columns.output);
    plan->window_height = (uint32_t)tn_window_span(&s->rows, 1);
    int64_t pixel = s->band ? (int64_t)s->group_inputs : s->x.strides[2],
            row = s->band ? pixel * plan->band_width : s->x.strides[1];
    plan->outer_count = s->rows.kernel;
    plan->inner_count = s->columns.kernel / tn_run_taps(s);
    plan->run = s->group_inputs * tn_run_taps(s);
    plan->outer_stride = stride_if(s->rows.kernel > 1, row, s->rows.dilation);
    plan->inner_stride = stride_if(s->columns.kernel > 1, pixel, s->columns.dilation);
    bool goes_down = s->band ? s->band > 1 : s->rows.output > 1 && s->x.first.buffer;
    plan->down = stride_if(goes_down, row, s->rows.stride);
    plan->across = stride_if(s->columns.output > 1, pixel, s->columns.stride);
    join_runs(s, plan, &plan->inner_count, plan->inner_stride);
    if (plan->inner_count == 1)
        join_runs(s, plan, &plan->outer_count, plan->outer_stride);
    plan->filter_bytes = (uint32_t)tn_filter_bytes(s);
    plan->blocks = (uint32_t)tn_filter_blocks(s);
    const tn_scratch_parts parts = tn_scratch_parts_of(s);
    plan->reals = (uint32_t)parts.reals;
    plan->rounded_rows = (uint32_t)parts.rounded_rows;
    plan->widened_weights = (uint32_t)parts.widened_weights;
    plan->dense = plan->outer_count == 1 && plan->inner_count == 1 && plan->run % TN_DOT_BYTES == 0 &&
                  (s->columns.output == 1 || plan->across == (int64_t)plan->run) &&
                  (!goes_down || plan->down == (int64_t)plan->run * s->columns.output);

    /* Threads split whichever is larger, the weights or the input, and each reads all of the other. */
    uint64_t panels = tn_divide_up(s->group_outputs, TN_PANEL), taps = (uint64_t)s->rows.kernel * s->columns.kernel;
    bool even = panels % p->parts == 0 || panels >= 8 * p->parts;
    p->splits_columns = p->rows < p->parts || (even && s->group_outputs * taps > 4 * (uint64_t)p->rows);

    /* Weights that fit in L2 are cheap to read again, and then a short chunk keeps the inputs and outputs in L1. */
    uint64_t columns = p->splits_columns ? tn_divide_up(p->columns, p->parts) : p->columns;
    uint64_t pixel_bytes = (uint64_t)s->group_inputs * plan->image.input_bytes + columns * plan->image.result_bytes;
    bool cached = columns * plan->filter_bytes <= p->target->l2_bytes / 2;
    bool small = pixel_bytes * TN_MAX_CHUNK_PIXELS <= (uint64_t)p->target->l1_bytes / 4 * 3;
    plan->chunk_pixels = cached && !small ? SHORT_CHUNK_PIXELS : TN_MAX_CHUNK_PIXELS;
    if (tn_uses_strips(s))
        plan->chunk_pixels = s->strip_pixels;

    /* Each piece reads the weights again, or else stages the input again. */
    if (p->splits_columns)
        p->least_piece = (s->band || plan->image.input_bytes == 1 || s->input_block ? 8 : 2) * (size_t)TN_PANEL;
    else
        p->least_piece = SHORT_CHUNK_PIXELS / 2 + (s->band ? 2 * (size_t)s->columns.output : 0);
}

/* `from` is NULL for a row of padding. */
static void stage_row(const tn_product_step *s, const product_plan *plan, const uint8_t *from, uint8_t *to)
{
    size_t channels = s->group_inputs, cell = channels * plan->image.input_bytes, width = plan->band_width;
    size_t before = tn_min(s->columns.pad, width), inside = from ? tn_min(s->columns.input, width - before) : 0;
    if (before)
        memset(to, s->input_zero, before * cell);
    if (before + inside < width)
        memset(to + (before + inside) * cell, s->input_zero, (width - before - inside) * cell);
    if (!inside)
        return;
    if (s->x.strides[2] == (ptrdiff_t)channels && s->x.strides[3] == 1)
        memcpy(to + before * cell, from, inside * cell);
    else
        tn_move_block(&(tn_move){inside, channels, plan->image.input_bytes, (ptrdiff_t)channels, 1, s->x.strides[2],
                                 s->x.strides[3]},
                      to + before * cell, from);
}

/* Where the first window of some output rows lies, once they are staged if need be. */
static const uint8_t *locate_band(const tn_product_step *s, const tn_task *task, size_t image, size_t group, size_t row,
                                  size_t rows)
{
    const product_plan *plan = task->plan;
    size_t size = plan->image.input_bytes;
    ptrdiff_t top = (ptrdiff_t)(row * s->rows.stride) - (ptrdiff_t)s->rows.pad;
    ptrdiff_t channel = (ptrdiff_t)(group * s->group_inputs * size) * s->x.strides[3];
    if (!s->band)
        return tn_input_row(task, &s->x, image, (size_t)top, size) + channel;

    uint8_t *band = task->scratch;
    size_t row_bytes = size * plan->band_width * s->group_inputs,
           height = (rows - 1) * s->rows.stride + plan->window_height, kept = 0;
    /* In a chain, what the last row staged is still there, and moving it is quicker than gathering it again. */
    if (task->link && task->follows && s->groups == 1 && height > s->rows.stride && s->x.strides[3] != 1) {
        kept = height - s->rows.stride;
        memmove(band, band + s->rows.stride * row_bytes, kept * row_bytes);
    }
    for (size_t i = kept; i < height; i++) {
        ptrdiff_t source = top + (ptrdiff_t)i;
        bool inside = source >= 0 && source < (ptrdiff_t)s->rows.input;
        stage_row(s, plan, inside ? tn_input_row(task, &s->x, image, (size_t)source, size) + channel : NULL,
                  band + i * row_bytes);
    }
    return band;
}

/* A small layer starts at 0 and is done in one go, so it need not wait for a division. */
static size_t quotient(size_t number, size_t divisor)
{
    return number ? number / divisor : 0;
}

/* Returns where the window of the band's pixel `first` lies, and lists `count` windows from there. */
static ptrdiff_t list_windows(const product_plan *plan, size_t width, size_t first, size_t count, ptrdiff_t *offsets)
{
    size_t row = quotient(first, width), column = first - row * width;
    ptrdiff_t down = (ptrdiff_t)plan->down * plan->image.input_bytes,
              across = (ptrdiff_t)plan->across * plan->image.input_bytes;
    const ptrdiff_t origin = (ptrdiff_t)row * down + (ptrdiff_t)column * across;
    ptrdiff_t line = (ptrdiff_t)row * down - origin;
    for (size_t i = 0; i < count; column = 0, line += down) {
        ptrdiff_t at = line + (ptrdiff_t)column * across;
        for (size_t end = tn_min(count, i + width - column); i < end; i++, at += across)
            offsets[i] = at;
    }
    return origin;
}

/* Turns whole panels of int4 into the `words` of int8 that each filter has. */
static void widen_nibbles(const uint32_t *from, size_t panels, size_t words, uint32_t *to)
{
    for (; panels; panels--, from += (words + 1) / 2 * TN_PANEL)
        for (size_t word = 0; word < words; word++)
            for (size_t i = 0; i < TN_PANEL; i++)
                *to++ = ((from[word / 2 * TN_PANEL + i] >> word % 2 * 4 & 0x0F0F0F0FU) + 0x78787878U) ^ 0x80808080U;
}

/* A kernel's call, with all that it points to. */
typedef struct product_call {
    tn_product p;
    tn_requantization integer;
    tn_scaling scaling;
} product_call;

/* Makes the call's column 0 the filter at `place`, which starts a panel. */
static void start_at_filter(const tn_product_step *s, const tn_task *task, size_t place, product_call *call)
{
    const product_plan *plan = task->plan;
    const uint8_t *offsets = tn_at(task, s->weight_offsets);
    const float *multipliers = tn_at(task, s->multipliers);
    call->p.weights = (const uint8_t *)tn_at(task, s->weights) + place * plan->filter_bytes;
    call->p.bias = (const uint32_t *)tn_at(task, s->bias) + place;
    if (plan->image.input_bytes == 1) {
        call->integer = (tn_requantization){.multipliers = multipliers + place,
                                            .weight_offsets = offsets ? (const int32_t *)offsets + place : NULL,
                                            .range = s->range,
                                            .real_result = plan->image.rounds_last || plan->image.result_bytes > 1,
                                            .saturates = plan->image.saturates,
                                            .workspace = task->workspace,
                                            .dense = plan->dense,
                                            .input_zero = (uint8_t)s->input_zero};
    } else if (s->formats.weights != TN_FORMAT_FLOAT32) {
        call->scaling = (tn_scaling){.scales = multipliers ? multipliers + place * plan->blocks : NULL,
                                     .zeros = offsets ? offsets + place * plan->blocks : NULL,
                                     .filter_bytes = plan->filter_bytes,
                                     .block = s->block,
                                     .blocks = plan->blocks,
                                     .input_block = s->input_block,
                                     .rounded = s->input_block ? (uint8_t *)task->scratch + plan->rounded_rows : NULL,
                                     .workspace = task->workspace};
    }
}

/* Computes some of the step's channels for the pixels that the call lists. `y` is the first pixel's result. */
static void multiply_chunk(const tn_product_step *s, const tn_task *task, product_call *call, uint8_t *y,
                           tn_range pixels, tn_range channels)
{
    const product_plan *plan = task->plan;
    tn_product *p = &call->p;
    const size_t count = pixels.end - pixels.first;
    const float *residual = plan->image.fused ? tn_at(task, s->epilogue[0].operand.first) : NULL;
    float *strip = plan->image.rounds_last ? (float *)((uint8_t *)task->scratch + plan->reals) : NULL;
    y += channels.first * plan->image.result_bytes;
    p->column_end = channels.end - channels.first;
    p->y = strip ? (void *)strip : y;
    p->y_stride = strip ? p->column_end : s->y.stride;
    p->residual_stride = residual ? s->epilogue[0].operand.stride : 0;
    p->residual = residual ? residual + pixels.first * p->residual_stride + channels.first : NULL;
    if (tn_widens_weights(s)) {
        uint32_t *widened = (uint32_t *)((uint8_t *)task->scratch + plan->widened_weights);
        widen_nibbles(p->weights, tn_divide_up(p->column_end, TN_PANEL), tn_product_words(p), widened);
        p->weights = widened;
    }
    if (plan->image.input_bytes == 1 && s->weight_offsets.buffer)
        task->kernels[TN_SECOND_KERNEL].with_row_sums(task->kernels[TN_MAIN_KERNEL].multiply, p, count, 0);
    else
        task->kernels[TN_MAIN_KERNEL].multiply(p, count, 0);
    if (s->step.count > plan->image.fused)
        tn_finish_epilogue(s, task, strip, y, pixels, channels);
}

/* Computes the task's columns of one group, for pixels that lie in a band whose own first pixel is `start`. */
static void multiply_band(const tn_product_step *s, const tn_task *task, const uint8_t *band, size_t start,
                          tn_range pixels, size_t group)
{
    const product_plan *plan = task->plan;
    const size_t size = plan->image.result_bytes, channel = group * s->group_outputs,
                 place = group * tn_divide_up(s->group_outputs, TN_PANEL) * TN_PANEL;
    ptrdiff_t offsets[TN_MAX_CHUNK_PIXELS];
    product_call call; /* not cleared, which is a large part of a tiny layer's set-up */
    tn_product *p = &call.p;
    p->offsets = offsets;
    p->outer_count = plan->outer_count;
    p->inner_count = plan->inner_count;
    p->run = plan->run;
    p->outer_stride = (ptrdiff_t)plan->outer_stride * plan->image.input_bytes;
    p->inner_stride = (ptrdiff_t)plan->inner_stride * plan->image.input_bytes;
    p->integer = &call.integer;
    p->scaling = &call.scaling;
    tn_fused_bounds(s, &plan->image, &p->low, &p->high);

    uint8_t *y = tn_output_row(task, &s->y, start, size);
    const size_t most = tn_min(plan->chunk_pixels, TN_MAX_CHUNK_PIXELS),
                 width = plan->image.rounds_last || tn_widens_weights(s) ? s->strip_channels : s->group_outputs;
    for (size_t pixel = pixels.first, count; pixel < pixels.end; pixel += count) {
        size_t left = pixels.end - pixel;
        count = left > most && left < 2 * most ? left / 2 : tn_min(left, most); /* the last two are evened out */
        p->a = band + list_windows(plan, s->columns.output, pixel - start, count, offsets);
        for (size_t column = task->columns.first; column < task->columns.end; column += width) {
            start_at_filter(s, task, place + column, &call);
            if (s->input_block && column == task->columns.first)
                task->kernels[TN_SECOND_KERNEL].multiply(p, count, 0);
            multiply_chunk(s, task, &call, y + (pixel - start) * s->y.stride * size, (tn_range){pixel, pixel + count},
                           (tn_range){channel + column, channel + tn_min(task->columns.end, column + width)});
        }
    }
}

static const char *run_product(const void *record, const tn_task *task)
{
    const tn_product_step *s = record;
    size_t width = s->columns.output, height = s->rows.output;
    const tn_link *link = task->link;
    size_t line = link ? link->line : quotient(task->rows.first, width),
           image = link ? link->image : quotient(line, height);
    tn_range pixels = link ? (tn_range){line * width, (line + 1) * width} : task->rows;
    for (size_t row = line - image * height, start = line * width; pixels.first < pixels.end;) {
        size_t rows = s->band ? tn_min(height - row, s->band) : height - row, end = start + rows * width;
        if (end > pixels.end) {
            end = pixels.end;
            rows = tn_divide_up(end - start, width);
        }
        for (size_t group = 0; group < s->groups; group++)
            multiply_band(s, task, locate_band(s, task, image, group, row, rows), start, (tn_range){pixels.first, end},
                          group);
        pixels.first = start = end;
        row += rows;
        if (row == height) {
            row = 0;
            image++;
        }
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(product, prepare_product, TN_IMAGE_CLASS);
