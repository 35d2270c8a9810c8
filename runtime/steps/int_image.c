/* The 8-bit steps over images: convolution, depthwise convolution and pooling. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"
#include "runtime/steps/patches.h"

static size_t result_bytes(const tn_int_conv_step *s)
{
    return s->epilogue.flags & TN_REAL_RESULT ? sizeof(float) : 1;
}

static void check_int_conv(const void *record, tn_checker *c)
{
    const tn_int_conv_step *s = record;
    uint64_t pixels = tn_check_conv_layout(c, &s->conv, 1, result_bytes(s));
    uint64_t places = tn_times(s->conv.groups, tn_round_up(s->conv.group_outputs, TN_PANEL));
    tn_check_dense(c, s->epilogue.multipliers, TN_READ, sizeof(float), places);
    tn_check_dense(c, s->weight_offsets, TN_READ_OPTIONAL, sizeof(int32_t), places);
    tn_check_int_epilogue(c, &s->epilogue, true, pixels, tn_times(s->conv.groups, s->conv.group_outputs));
}

static void multiply_chunk(const void *record, const tn_task *task, tn_chunk *chunk)
{
    const tn_int_conv_step *s = record;
    const tn_int_epilogue *e = &s->epilogue;
    int32_t row_sums[TN_MAX_CHUNK_PIXELS];
    tn_requantization requantization = {
        .multipliers = (const float *)tn_at(task, e->multipliers) + chunk->place,
        .range = e->range,
        .real_result = e->flags & TN_REAL_RESULT,
    };
    if (s->weight_offsets.buffer) {
        task->integers->sum_rows(&chunk->product, chunk->pixels, row_sums);
        requantization.row_sums = row_sums;
        requantization.weight_offsets = (const int32_t *)tn_at(task, s->weight_offsets) + chunk->place;
    }
    chunk->product.integer = &requantization;
    tn_multiply(task->integers->tiles[e->flags & TN_PAIRS_FIT], &chunk->product, chunk->pixels, chunk->column);
    chunk->product.integer = NULL;
    tn_finish_bytes(
        task, e,
        &(tn_rows){(uint8_t *)chunk->product.y + chunk->column, chunk->pixels, chunk->columns, s->conv.y.stride},
        chunk->pixel, chunk->channel + chunk->column);
}

static const char *run_int_conv(const void *record, const tn_task *task)
{
    const tn_int_conv_step *s = record;
    tn_convolve(
        &(tn_convolution){&s->conv, task, 1, result_bytes(s), (uint8_t)s->epilogue.input_zero, s, multiply_chunk});
    return NULL;
}

static uint64_t quad_count(const tn_int_window_step *s)
{
    return ((uint64_t)s->window.rows.kernel + TN_QUAD - 1) / TN_QUAD * s->pieces;
}

static void check_int_window(const void *record, tn_checker *c)
{
    const tn_int_window_step *s = record;
    const tn_window_layout *w = &s->window;
    tn_check_int_epilogue(c, &s->epilogue, false, tn_check_window_layout(c, w, 1), w->channels);
    if (w->kind != TN_WINDOW_DEPTHWISE ||
        !tn_require(c, s->pieces <= TN_MAX_WEIGHT_PIECES, "its weights have too many pieces"))
        return;
    tn_check_packed(c, w->weights, w->bias, 1, w->channels, tn_times(quad_count(s), w->columns.kernel));
    tn_check_dense(c, s->epilogue.multipliers, TN_READ, sizeof(float), tn_round_up(w->channels, TN_PANEL));
    c->scratch_bytes += quad_count(s) * sizeof(tn_row_quad);
}

/* `rows` are the kernel rows that lie inside the input. */
static void list_quads(const tn_int_window_step *s, const void *const *rows, tn_range inside, tn_row_quad *quads)
{
    for (size_t top = 0; top < s->window.rows.kernel; top += TN_QUAD) {
        tn_row_quad quad = {.real = 0};
        for (size_t i = 0; i < TN_QUAD; i++) {
            bool real = top + i >= inside.first && top + i < inside.end;
            quad.rows[i] = rows[real ? top + i - inside.first : 0];
            quad.real |= real ? 0xFFU << 8 * i : 0;
        }
        for (size_t piece = 0; piece < s->pieces; piece++)
            *quads++ = quad;
    }
}

static const char *run_int_window(const void *record, const tn_task *task)
{
    const tn_int_window_step *s = record;
    const tn_window_layout *w = &s->window;
    tn_row_quad *quads = (void *)((uint8_t *)task->scratch + tn_row_list_bytes(w));
    tn_int_window_row r = {
        .rows = task->scratch,
        .quads = quads,
        .pixel_stride = w->x.strides[2],
        .channels = w->channels,
        .columns = w->columns,
        .multiplier = s->multiplier,
        .input_zero = (uint8_t)s->epilogue.input_zero,
        .range = s->epilogue.range,
        .y_stride = w->y.stride,
    };
    void (*kernel)(const tn_int_window_row *) =
        w->kind == TN_WINDOW_MAX ? task->integers->max_pool : task->integers->average_pool;
    if (w->kind == TN_WINDOW_DEPTHWISE) {
        kernel = task->integers->depthwise[s->epilogue.flags & TN_PAIRS_FIT];
        r.weights = tn_at(task, w->weights);
        r.bias = tn_at(task, w->bias);
        r.multipliers = tn_at(task, s->epilogue.multipliers);
    }
    tn_range lines = tn_window_lines(task, w);
    for (size_t line = lines.first; line < lines.end; line++) {
        tn_range inside = tn_list_rows(task, w, line, 1);
        r.count = r.weights ? (size_t)quad_count(s) : inside.end - inside.first;
        r.y = tn_output_line(task, &w->y, line, w->columns.output, 1);
        if (r.weights)
            list_quads(s, r.rows, inside, quads);
        kernel(&r);
        tn_finish_bytes(task, &s->epilogue, &(tn_rows){r.y, w->columns.output, w->channels, (ptrdiff_t)r.y_stride},
                        line * w->columns.output, 0);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(int_conv);
TN_DEFINE_STEP_CLASS(int_window);
