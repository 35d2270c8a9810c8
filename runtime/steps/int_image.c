/* The 8-bit steps over images: convolution, depthwise convolution and pooling. */
#include "runtime/steps/classes.h"
#include "runtime/steps/image.h"
#include "runtime/steps/patches.h"

static void check_int_epilogue(tn_checker *c, const tn_int_epilogue *e, uint64_t pixels, uint64_t channels)
{
    tn_require(c, e->flags <= (TN_PAIRS_FIT | TN_REAL_RESULT), "its flags are unknown");
    tn_require(c, !(e->flags & TN_REAL_RESULT) || (!e->residual.first.buffer && !e->table.buffer),
               "its result is not bytes");
    tn_check_pixels(c, &e->residual, TN_READ_OPTIONAL, pixels, channels, 1);
    tn_check_dense(c, e->table, TN_READ_OPTIONAL, 1, 256);
    c->quantized = true;
}

/* The residual and the table, in place on `count` rows of bytes. The first is this pixel's, from this channel on. */
static void finish_bytes(const tn_task *task, const tn_int_epilogue *e, const tn_pixels *y, size_t pixel, size_t count,
                         size_t channel, size_t columns)
{
    if (!e->residual.first.buffer && !e->table.buffer)
        return;
    uint8_t *first = (uint8_t *)tn_at(task, y->first) + pixel * y->stride + channel;
    tn_byte_plane plane = {.rows = count,
                           .columns = columns,
                           .y = first,
                           .a = first,
                           .y_stride = y->stride,
                           .a_stride = y->stride,
                           .function = e->add};
    if (y->stride == columns && (!e->residual.first.buffer || e->residual.stride == columns)) {
        plane.columns *= count; /* one long row has only one partial vector */
        plane.rows = 1;
    }
    if (e->residual.first.buffer) {
        plane.b = (const uint8_t *)tn_at(task, e->residual.first) + pixel * e->residual.stride + channel;
        plane.b_stride = e->residual.stride;
        task->integers->map[TN_BYTES_ADD](&plane);
    }
    plane.table = tn_at(task, e->table);
    if (plane.table)
        task->integers->map[TN_BYTES_LOOKUP](&plane);
}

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
    check_int_epilogue(c, &s->epilogue, pixels, tn_times(s->conv.groups, s->conv.group_outputs));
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
    finish_bytes(task, e, &s->conv.y, chunk->pixel, chunk->pixels, chunk->channel + chunk->column, chunk->columns);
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
    check_int_epilogue(c, &s->epilogue, tn_check_window_layout(c, w, 1), w->channels);
    if (w->kind != TN_WINDOW_DEPTHWISE ||
        !tn_require(c, s->pieces <= TN_MAX_WEIGHT_PIECES, "its weights have too many pieces"))
        return;
    tn_check_packed(c, w->weights, w->bias, 1, w->channels, tn_times(quad_count(s), w->columns.kernel));
    tn_check_dense(c, s->epilogue.multipliers, TN_READ, sizeof(float), tn_round_up(w->channels, TN_PANEL));
    c->scratch_bytes = quad_count(s) * sizeof(tn_row_quad);
}

/* `x` is the first kernel row inside the input, which has those from `inside.first` to `inside.end`. */
static void list_quads(const tn_int_window_step *s, const uint8_t *x, ptrdiff_t row_stride, tn_range inside,
                       tn_row_quad *quads)
{
    for (size_t top = 0; top < s->window.rows.kernel; top += TN_QUAD) {
        tn_row_quad quad = {.real = 0};
        for (size_t i = 0; i < TN_QUAD; i++) {
            bool real = top + i >= inside.first && top + i < inside.end;
            quad.rows[i] = real ? x + (ptrdiff_t)(top + i - inside.first) * row_stride : x;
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
    tn_int_window_row r = {
        .quads = task->scratch,
        .row_stride = w->x.strides[1] * (ptrdiff_t)w->rows.dilation,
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
    tn_range lines = tn_share(task, (size_t)w->batch * w->rows.output, 1);
    for (size_t line = lines.first; line < lines.end; line++) {
        tn_range inside;
        ptrdiff_t top = (ptrdiff_t)tn_taps_inside(&w->rows, line % w->rows.output, &inside.first, &inside.end);
        r.x = (const uint8_t *)tn_at(task, w->x.first) + (ptrdiff_t)(line / w->rows.output) * w->x.strides[0] +
              top * w->x.strides[1];
        r.count = r.weights ? (size_t)quad_count(s) : inside.end - inside.first;
        r.y = (uint8_t *)tn_at(task, w->y.first) + line * w->columns.output * r.y_stride;
        if (r.weights)
            list_quads(s, r.x, r.row_stride, inside, task->scratch);
        kernel(&r);
        finish_bytes(task, &s->epilogue, &w->y, line * w->columns.output, w->columns.output, 0, w->channels);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(int_conv);
TN_DEFINE_STEP_CLASS(int_window);
