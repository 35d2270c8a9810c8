/* The steps that work along one axis and give floats. */
#include "runtime/steps/step.h"

static void check_reduce(const void *record, tn_checker *c)
{
    const tn_reduce_step *s = record;
    tn_require(c, s->kind < TN_FOLD_PRODUCT, "its kind of reduction is unknown");
    tn_check_dense(c, s->x, TN_READ, sizeof(float), tn_lines_count(&s->lines));
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), tn_times(s->lines.outer, s->lines.inner));
    tn_set_work(c, s->lines.outer, s->lines.inner, tn_times(tn_lines_count(&s->lines), TN_COST_MOVE / 3));
    tn_use_fold(c, &s->lines, s->kind);
}

static const char *run_reduce(const void *record, const tn_task *task)
{
    const tn_reduce_step *s = record;
    const float *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    size_t size = s->lines.size, inner = s->lines.inner, column = task->columns.first;
    const tn_range share = task->rows;
    if (inner == 1)
        task->kernels->fold_rows(x + share.first * size, size, share.end - share.first, y + share.first);
    for (size_t row = share.first; inner > 1 && row < share.end; row++)
        task->kernels->fold_columns(x + row * size * inner + column, size, inner, task->columns.end - column,
                                    y + row * inner + column);
    return NULL;
}

static void check_rows(tn_checker *c, tn_ref x, size_t input_bytes, tn_ref y, uint32_t rows, uint32_t size)
{
    tn_check_dense(c, x, TN_READ, input_bytes, tn_times(rows, size));
    tn_check_dense(c, y, TN_WRITE, sizeof(float), tn_times(rows, size));
    tn_set_work(c, rows, 1, tn_times(tn_times(rows, (uint64_t)size + TN_PANEL), TN_COST_FUNCTION));
}

static void check_softmax(const void *record, tn_checker *c)
{
    const tn_softmax_step *s = record;
    bool on_bytes = s->input_format == TN_FORMAT_UINT8;
    tn_require(c, on_bytes ? !s->log : s->input_format == TN_FORMAT_FLOAT32, "no kernel has its format");
    check_rows(c, s->x, tn_format_bytes(s->input_format), s->y, s->rows, s->size);
    tn_check_dense(c, s->powers, on_bytes ? TN_READ : TN_UNUSED, sizeof(uint32_t), UINT8_MAX + 1);
    tn_use_kernel(c, on_bytes ? TN_KERNEL_BYTE_SOFTMAX : TN_KERNEL_FLOAT_SOFTMAX);
    c->found.name = on_bytes ? "int_softmax" : "softmax";
}

static const char *run_softmax(const void *record, const tn_task *task)
{
    const tn_softmax_step *s = record;
    const size_t size = s->size, first = task->rows.first;
    const void *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    if (s->input_format == TN_FORMAT_FLOAT32)
        task->kernels->softmax((const float *)x + first * size, y + first * size, task->rows.end - first, size, size,
                               s->log);
    else
        for (size_t row = first; row < task->rows.end; row++)
            task->kernels->byte_softmax((const uint8_t *)x + row * size, y + row * size, size, tn_at(task, s->powers));
    return NULL;
}

static void check_normalize(const void *record, tn_checker *c)
{
    const tn_normalize_step *s = record;
    check_rows(c, s->x, sizeof(float), s->y, s->rows, s->size);
    tn_use_kernel(c, TN_KERNEL_NORMALIZE);
    tn_check_dense(c, s->scale, TN_READ_OPTIONAL, sizeof(float), s->size);
    tn_check_dense(c, s->bias, TN_READ_OPTIONAL, sizeof(float), s->size);
}

static const char *run_normalize(const void *record, const tn_task *task)
{
    const tn_normalize_step *s = record;
    const float *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    const size_t first = task->rows.first;
    task->kernels->normalize(x + first * s->size, y + first * s->size, task->rows.end - first, s->size, s->center,
                             s->epsilon, tn_at(task, s->scale), tn_at(task, s->bias));
    return NULL;
}

static void check_resample(const void *record, tn_checker *c)
{
    const tn_resample_step *s = record;
    tn_lines result = {s->lines.outer, s->result_size, s->lines.inner};
    tn_check_dense(c, s->x, TN_READ, sizeof(float), tn_lines_count(&s->lines));
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), tn_lines_count(&result));
    tn_check_dense(c, s->positions, TN_READ, sizeof(uint32_t), tn_times(s->result_size, s->taps));
    tn_check_dense(c, s->weights, TN_READ, sizeof(float), tn_times(s->result_size, s->taps));
    tn_set_work(c, tn_times(s->lines.outer, s->result_size), 1,
                tn_times(tn_lines_count(&result), (uint64_t)s->taps + TN_COST_MOVE));
    tn_use_kernel(c, TN_KERNEL_BLEND);
}

static const char *run_resample(const void *record, const tn_task *task)
{
    const tn_resample_step *s = record;
    const float *x = tn_at(task, s->x), *weights = tn_at(task, s->weights);
    const uint32_t *positions = tn_at(task, s->positions);
    float *y = tn_at(task, s->y);
    size_t inner = s->lines.inner;
    const tn_range share = task->rows;
    size_t outer = share.first / s->result_size, position = share.first % s->result_size;
    for (size_t line = share.first, count; line < share.end; line += count, outer++, position = 0) {
        count = tn_min(s->result_size - position, share.end - line);
        task->kernels->blend(x + outer * s->lines.size * inner, positions + position * s->taps, s->lines.size - 1,
                             weights + position * s->taps, s->taps, count, inner, y + line * inner);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(reduce);
TN_DEFINE_STEP_CLASS(softmax);
TN_DEFINE_STEP_CLASS(normalize);
TN_DEFINE_STEP_CLASS(resample);
