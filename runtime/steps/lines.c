/* The float steps along one axis. */
#include "runtime/steps/classes.h"

static void check_reduce(const void *record, tn_checker *c)
{
    const tn_reduce_step *s = record;
    tn_require(c, s->kind < TN_FOLD_PRODUCT, "its kind of reduction is unknown");
    tn_check_dense(c, s->x, TN_READ, sizeof(float), tn_lines_count(&s->lines));
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), tn_times(s->lines.outer, s->lines.inner));
    c->cost = tn_times(tn_lines_count(&s->lines), TN_COST_MOVE / 3);
}

static const char *run_reduce(const void *record, const tn_task *task)
{
    const tn_reduce_step *s = record;
    const float *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    size_t size = s->lines.size, inner = s->lines.inner;
    tn_range share = tn_share(task, s->lines.outer * inner, inner > 1 ? TN_PANEL : 1);
    for (size_t at = share.first, count = 1; at < share.end; at += count) {
        if (inner == 1) {
            y[at] = task->kernels->fold_row[s->kind](x + at * size, size);
            continue;
        }
        size_t column = at % inner;
        count = tn_min(inner - column, share.end - at);
        task->kernels->fold_columns[s->kind](x + (at - column) * size + column, size, inner, count, y + at);
    }
    return NULL;
}

static void check_rows(tn_checker *c, tn_ref x, tn_ref y, uint32_t rows, uint32_t size)
{
    tn_check_dense(c, x, TN_READ, sizeof(float), tn_times(rows, size));
    tn_check_dense(c, y, TN_WRITE, sizeof(float), tn_times(rows, size));
    tn_set_cost(c, rows, tn_times(tn_times(rows, (uint64_t)size + TN_PANEL), TN_COST_FUNCTION));
}

static void check_softmax(const void *record, tn_checker *c)
{
    const tn_softmax_step *s = record;
    check_rows(c, s->x, s->y, s->rows, s->size);
}

static const char *run_softmax(const void *record, const tn_task *task)
{
    const tn_softmax_step *s = record;
    const float *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    tn_range rows = tn_share(task, s->rows, 1);
    for (size_t row = rows.first; row < rows.end; row++)
        task->kernels->softmax(x + row * s->size, y + row * s->size, s->size, s->log);
    return NULL;
}

static void check_normalize(const void *record, tn_checker *c)
{
    const tn_normalize_step *s = record;
    check_rows(c, s->x, s->y, s->rows, s->size);
    tn_check_dense(c, s->scale, TN_READ_OPTIONAL, sizeof(float), s->size);
    tn_check_dense(c, s->bias, TN_READ_OPTIONAL, sizeof(float), s->size);
}

static const char *run_normalize(const void *record, const tn_task *task)
{
    const tn_normalize_step *s = record;
    const float *x = tn_at(task, s->x);
    float *y = tn_at(task, s->y);
    tn_range rows = tn_share(task, s->rows, 1);
    for (size_t row = rows.first; row < rows.end; row++)
        task->kernels->normalize(x + row * s->size, y + row * s->size, s->size, s->center, s->epsilon,
                                 tn_at(task, s->scale), tn_at(task, s->bias));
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
    c->cost = tn_times(tn_lines_count(&result), (uint64_t)s->taps + TN_COST_MOVE);
}

static const char *run_resample(const void *record, const tn_task *task)
{
    const tn_resample_step *s = record;
    const float *x = tn_at(task, s->x), *weights = tn_at(task, s->weights);
    const uint32_t *positions = tn_at(task, s->positions);
    float *y = tn_at(task, s->y);
    size_t inner = s->lines.inner;
    tn_range share = tn_share(task, (size_t)s->lines.outer * s->result_size, 1);
    size_t outer = share.first / s->result_size, position = share.first % s->result_size;
    for (size_t line = share.first; line < share.end; line++) {
        task->kernels->blend(x + outer * s->lines.size * inner, positions + position * s->taps, s->lines.size - 1,
                             weights + position * s->taps, s->taps, inner, y + line * inner);
        if (++position == s->result_size) {
            position = 0;
            outer++;
        }
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(reduce);
TN_DEFINE_STEP_CLASS(softmax);
TN_DEFINE_STEP_CLASS(normalize);
TN_DEFINE_STEP_CLASS(resample);
