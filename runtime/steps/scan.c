/* Folds and running folds along one axis, on any type. */
#include "runtime/steps/scalar.h"

#include <string.h>

#define SCANNED_LINES 32

#define MATCH_TYPED_SCAN(fold, type, total, value) {TN_FOLD_##fold, TENON_##type, TN_KERNEL_SCAN_##fold##_##type},

static uint32_t typed_scan_of(const tn_scan_step *s)
{
    static const struct {
        uint16_t kind, dtype, kernel;
    } scans[] = {TN_TYPED_SCANS(MATCH_TYPED_SCAN)};
    for (size_t i = 0; i < sizeof scans / sizeof *scans; i++)
        if (scans[i].kind == s->kind && scans[i].dtype == s->dtype)
            return scans[i].kernel;
    return TN_NO_KERNEL;
}

static void check_scan(const void *record, tn_checker *c)
{
    static const uint8_t functions[TN_FOLD_END] = {[TN_FOLD_SUM] = TN_FN_ADD,
                                                   [TN_FOLD_MEAN] = TN_FN_ADD,
                                                   [TN_FOLD_MIN] = TN_FN_MIN,
                                                   [TN_FOLD_MAX] = TN_FN_MAX,
                                                   [TN_FOLD_PRODUCT] = TN_FN_MUL};
    const tn_scan_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    uint64_t count = tn_lines_count(&s->lines);
    if (!tn_require(c, s->kind < TN_FOLD_END && s->flags < TN_SCAN_FLAGS_END, "its kind of fold is unknown"))
        return;
    tn_check_dense(c, s->x, TN_READ, size, count);
    tn_check_dense(c, s->y, TN_WRITE, size,
                   s->flags & TN_SCAN_RUNNING ? count : tn_times(s->lines.outer, s->lines.inner));
    uint32_t typed = typed_scan_of(s);
    tn_set_work(c, tn_times(s->lines.outer, s->lines.inner), 1,
                tn_times(count, typed ? TN_COST_FUNCTION : TN_COST_SCALAR));
    c->found.plan_bytes = sizeof(uint32_t);
    if (typed)
        tn_use_kernel(c, typed);
    else
        tn_use_scalar_function(c, functions[s->kind], s->dtype);
    if (s->kind == TN_FOLD_MEAN)
        tn_use_scalar_function(c, TN_FN_DIV, s->dtype);
}

/* The plan is the size of an element, or 0 without a typed kernel. */
static void prepare_scan(const void *record, tn_preparation *p)
{
    const tn_scan_step *s = record;
    *(uint32_t *)p->plan = typed_scan_of(s) ? (uint32_t)tenon_dtype_size(s->dtype) : 0;
}

static void run_typed_scan(const tn_scan_step *s, const tn_task *task, size_t bytes)
{
    const size_t size = s->lines.size, inner = s->lines.inner;
    const bool running = s->flags & TN_SCAN_RUNNING, reverse = s->flags & TN_SCAN_REVERSE;
    const bool lags = running && s->flags & TN_SCAN_EXCLUSIVE; /* each total then goes one place on */
    const ptrdiff_t stride = reverse ? -(ptrdiff_t)inner : (ptrdiff_t)inner;
    const uint8_t *x = tn_at(task, s->x);
    uint8_t *y = tn_at(task, s->y);
    size_t outer = task->rows.first / inner, column = task->rows.first % inner;
    for (size_t at = task->rows.first, count; at < task->rows.end; at += count, outer++, column = 0) {
        count = tn_min(inner - column, task->rows.end - at);
        size_t start = (outer * size + (reverse ? size - 1 : 0)) * inner + column;
        uint8_t *to = y + (running ? start : at) * bytes;
        if (lags)
            memset(to, 0, count * bytes);
        if (size > lags)
            task->kernels->typed_scan(x + start * bytes, size - lags, stride, count, running,
                                      lags ? to + stride * (ptrdiff_t)bytes : to);
    }
}

/* Folds `count` adjacent lines, the first of which starts at element `start`, and stores any partial results. */
static void fold_lines(const tn_scan_step *s, const tn_task *task, size_t start, size_t count, tn_widened *totals)
{
    bool running = s->flags & TN_SCAN_RUNNING, exclusive = s->flags & TN_SCAN_EXCLUSIVE;
    tn_widened values[SCANNED_LINES];
    for (size_t k = 0; k < s->lines.size; k++) {
        ptrdiff_t at = (ptrdiff_t)(start + (s->flags & TN_SCAN_REVERSE ? s->lines.size - 1 - k : k) * s->lines.inner);
        if (running && exclusive)
            tn_store_scalars(s->dtype, tn_at(task, s->y), at, 1, count, totals);
        tn_load_scalars(s->dtype, tn_at(task, s->x), at, 1, count, k ? values : totals);
        if (k)
            task->kernels[0].scalars(&tn_no_parameters, tn_family_of(s->dtype), count, totals, values);
        if (running && !exclusive)
            tn_store_scalars(s->dtype, tn_at(task, s->y), at, 1, count, totals);
    }
}

static const char *run_scan(const void *record, const tn_task *task)
{
    const tn_scan_step *s = record;
    size_t inner = s->lines.inner, typed_bytes = *(const uint32_t *)task->plan;
    if (typed_bytes) {
        run_typed_scan(s, task, typed_bytes);
        return NULL;
    }
    tn_widened size = {.bits = s->lines.size};
    tn_convert_scalars(TENON_UINT32, tn_family_of(s->dtype) == TN_REAL ? TENON_FLOAT64 : TENON_INT64, 1, &size);
    for (size_t at = task->rows.first, count; at < task->rows.end; at += count) {
        size_t column = at % inner;
        count = tn_min(SCANNED_LINES, tn_min(inner - column, task->rows.end - at));
        tn_widened totals[SCANNED_LINES] = {0};
        fold_lines(s, task, (at - column) * s->lines.size + column, count, totals);
        for (size_t i = 0; s->kind == TN_FOLD_MEAN && i < count; i++)
            task->kernels[1].scalars(&tn_no_parameters, tn_family_of(s->dtype), 1, &totals[i], &size);
        if (!(s->flags & TN_SCAN_RUNNING))
            tn_store_scalars(s->dtype, tn_at(task, s->y), (ptrdiff_t)at, 1, count, totals);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(scan, prepare_scan);
