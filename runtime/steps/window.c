/* Depthwise convolution and pooling, one output row at a time. */
#include "runtime/steps/image.h"

typedef struct window_plan {
    tn_image_plan image;
    uint32_t row_groups;            /* in one column of an 8-bit filter, or else 0 */
    uint32_t panel_stride;          /* in words */
    uint32_t most_lines, inner_end; /* how many rows a kernel is offered; and where those without padding end */
    uint32_t reals;                 /* as in tn_scratch_parts */
} window_plan;

static void check_window(const void *record, tn_checker *c)
{
    const tn_window_step *s = record;
    uint64_t pixels = tn_check_image_step(c, s), taps = tn_times(s->rows.kernel, s->columns.kernel);
    tn_require(c,
               s->group_inputs == 1 && s->group_outputs == 1 && !s->band && s->x.strides[3] == 1 &&
                   !s->pieces == (s->formats.weights != TN_FORMAT_INT8),
               "it does not take adjacent channels one by one");
    if (!pixels)
        return;
    c->found.plan_bytes = sizeof(window_plan);
    c->found.scratch_bytes = tn_image_scratch_bytes(s);
    tn_set_work(c, pixels / s->columns.output, s->groups,
                tn_times(tn_times(pixels, s->groups), taps + TN_COST_MOVE) /
                    (s->formats.input == TN_FORMAT_UINT8 ? 2 : 1));
}

static void prepare_window(const void *record, tn_preparation *p)
{
    const tn_window_step *s = record;
    window_plan *plan = p->plan;
    plan->image = tn_prepare_image_step(s, p);
    plan->row_groups = (uint32_t)tn_divide_up(s->rows.kernel, TN_DOT_BYTES) * s->pieces;
    plan->panel_stride = (uint32_t)(tn_filter_bytes(s) / sizeof(uint32_t) * TN_PANEL);
    /* The rows that go together, and their inputs, should stay in L1. */
    uint64_t row_bytes = (uint64_t)s->columns.output * s->groups * plan->image.result_bytes;
    plan->most_lines = (uint32_t)(p->target->l1_bytes / row_bytes) + 1;
    if (plan->image.rounds_last && s->strip_pixels > s->columns.output)
        plan->most_lines = s->strip_pixels / s->columns.output;
    else if (plan->image.rounds_last)
        plan->most_lines = 1;
    plan->reals = (uint32_t)tn_scratch_parts_of(s).reals;
    uint64_t reach = tn_window_span(&s->rows, 1), bottom = (uint64_t)s->rows.input + s->rows.pad;
    uint64_t inner_end = bottom >= reach ? (bottom - reach) / s->rows.stride + 1 : 0;
    plan->inner_end = inner_end < s->rows.output ? (uint32_t)inner_end : s->rows.output;
}

/* `rows` are the kernel rows that lie inside the input. */
static void list_row_groups(const tn_window_step *s, const void *const *rows, tn_range inside, tn_row_group *row_groups)
{
    for (size_t top = 0; top < s->rows.kernel; top += TN_DOT_BYTES) {
        tn_row_group group = {.real = 0};
        for (size_t i = 0; i < TN_DOT_BYTES; i++) {
            bool real = top + i >= inside.first && top + i < inside.end;
            group.rows[i] = rows[real ? top + i - inside.first : 0];
            group.used |= top + i < s->rows.kernel ? 0xFFU << 8 * i : 0;
            group.real |= real ? 0xFFU << 8 * i : 0;
        }
        for (size_t piece = 0; piece < s->pieces; piece++)
            *row_groups++ = group;
    }
}

/* If no row is inside, the list still starts with some row. */
static void list_rows(const tn_window_step *s, const tn_task *task, size_t image, size_t row, size_t channel,
                      size_t count)
{
    const size_t size = ((const window_plan *)task->plan)->image.input_bytes;
    const void **rows = task->scratch;
    for (size_t i = 0; !i || i < count; i++, row += s->rows.dilation)
        rows[i] = tn_input_row(task, &s->x, image, row, size) + channel * size;
}

static void run_channels(const tn_window_step *s, const tn_task *task, tn_range channels)
{
    const window_plan *plan = task->plan;
    float *strip = plan->image.rounds_last ? (float *)((uint8_t *)task->scratch + plan->reals) : NULL;
    const void **rows = task->scratch;
    tn_row_group *row_groups = (void *)((uint8_t *)task->scratch + s->rows.kernel * TN_LISTED_ROW_BYTES);
    const size_t channel = channels.first;
    const int32_t *weights = tn_at(task, s->weights), *bias = tn_at(task, s->bias);
    const float *multipliers = tn_at(task, s->multipliers);
    weights = weights ? weights + channel / TN_PANEL * plan->panel_stride : NULL;
    size_t done;
    tn_window_row r = {.rows = rows,
                       .row_groups = row_groups,
                       .count = plan->row_groups,
                       .channels = channels.end - channel,
                       .pixel_stride = s->x.strides[2],
                       .columns = s->columns,
                       .weights = weights,
                       .bias = bias ? bias + channel : NULL,
                       .panel_stride = plan->panel_stride,
                       .y_stride = strip ? channels.end - channel : s->y.stride,
                       .multipliers = multipliers ? multipliers + channel : NULL,
                       .multiplier = s->multiplier,
                       .input_zero = (uint8_t)s->input_zero,
                       .range = s->range,
                       .workspace = task->workspace,
                       .lines_done = &done,
                       .down = plan->inner_end > 1 ? (ptrdiff_t)s->x.strides[1] * (ptrdiff_t)s->rows.stride : 0,
                       .real_result = strip || plan->image.result_bytes > 1,
                       .saturates = plan->image.saturates};
    tn_fused_bounds(s, &plan->image, &r.low, &r.high);
    tn_range lines = task->link ? (tn_range){task->link->line, task->link->line + 1} : task->rows;
    for (size_t line = lines.first; line < lines.end; line += done) {
        tn_range inside;
        size_t image = s->batch > 1 ? line / s->rows.output : 0, pixel = line * s->columns.output;
        size_t position = line - image * s->rows.output,
               row = tn_taps_inside(&s->rows, position, &inside.first, &inside.end);
        bool inner = !inside.first && position < plan->inner_end;
        r.lines = inner ? tn_min(tn_min(plan->most_lines, plan->inner_end - position), lines.end - line) : 1;
        done = 1;
        list_rows(s, task, image, row, channel, inside.end - inside.first);
        if (plan->row_groups) {
            list_row_groups(s, rows, inside, row_groups);
        } else {
            r.count = inside.end - inside.first;
            r.weights = weights ? weights + inside.first * s->columns.kernel * TN_PANEL : NULL;
        }
        uint8_t *y = tn_output_row(task, &s->y, pixel, plan->image.result_bytes) + channel * plan->image.result_bytes;
        r.y = strip ? (uint8_t *)strip : y;
        task->kernels[TN_MAIN_KERNEL].window(&r);
        if (s->step.count > plan->image.fused)
            tn_finish_epilogue(s, task, strip, y, (tn_range){pixel, pixel + done * s->columns.output}, channels);
    }
}

static const char *run_window(const void *record, const tn_task *task)
{
    const tn_window_step *s = record;
    const size_t width = ((const window_plan *)task->plan)->image.rounds_last ? s->strip_channels : s->groups;
    for (size_t channel = task->columns.first; channel < task->columns.end; channel += width)
        run_channels(s, task, (tn_range){channel, tn_min(task->columns.end, channel + width)});
    return NULL;
}

TN_DEFINE_STEP_CLASS(window, prepare_window, TN_IMAGE_CLASS);
