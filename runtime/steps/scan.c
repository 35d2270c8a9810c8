/* Folds and running folds along one axis, on any type. */
#include "runtime/steps/classes.h"
#include "runtime/steps/scalar.h"

#define BLOCK_ELEMENTS 32

static void check_scan(const void *record, tn_checker *c)
{
    const tn_scan_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    uint64_t count = tn_lines_count(&s->lines);
    tn_require(c, s->kind < TN_FOLD_END && s->flags < TN_SCAN_FLAGS_END, "its kind of fold is unknown");
    tn_check_dense(c, s->x, TN_READ, size, count);
    tn_check_dense(c, s->y, TN_WRITE, size,
                   s->flags & TN_SCAN_RUNNING ? count : tn_times(s->lines.outer, s->lines.inner));
    c->cost = tn_times(count, TN_COST_SCALAR);
}

/* Folds `count` adjacent lines, the first of which starts at element `start`, and stores any partial results. */
static void fold_lines(const tn_scan_step *s, const tn_task *task, size_t start, size_t count, tn_scalar *totals)
{
    const tn_call call = {.function = tn_fold_function(s->kind)};
    bool running = s->flags & TN_SCAN_RUNNING, exclusive = s->flags & TN_SCAN_EXCLUSIVE;
    tn_scalar values[BLOCK_ELEMENTS];
    for (size_t k = 0; k < s->lines.size; k++) {
        ptrdiff_t at = (ptrdiff_t)(start + (s->flags & TN_SCAN_REVERSE ? s->lines.size - 1 - k : k) * s->lines.inner);
        if (running && exclusive)
            tn_store_scalars(s->dtype, tn_at(task, s->y), at, 1, count, totals);
        tn_load_scalars(s->dtype, tn_at(task, s->x), at, 1, count, k ? values : totals);
        if (k)
            tn_apply_scalars(&call, tn_family_of(s->dtype), count, totals, values);
        if (running && !exclusive)
            tn_store_scalars(s->dtype, tn_at(task, s->y), at, 1, count, totals);
    }
}

static const char *run_scan(const void *record, const tn_task *task)
{
    const tn_scan_step *s = record;
    size_t inner = s->lines.inner;
    tn_scalar size = {.bits = s->lines.size};
    tn_convert_scalars(TENON_UINT32, tn_family_of(s->dtype) == TN_REAL ? TENON_FLOAT64 : TENON_INT64, 1, &size);
    tn_range share = tn_share(task, s->lines.outer * inner, 1);
    for (size_t at = share.first, count; at < share.end; at += count) {
        size_t column = at % inner;
        count = tn_min(BLOCK_ELEMENTS, tn_min(inner - column, share.end - at));
        tn_scalar totals[BLOCK_ELEMENTS] = {0};
        fold_lines(s, task, (at - column) * s->lines.size + column, count, totals);
        for (size_t i = 0; s->kind == TN_FOLD_MEAN && i < count; i++)
            tn_apply_scalars(&(tn_call){.function = TN_F_DIV}, tn_family_of(s->dtype), 1, &totals[i], &size);
        if (!(s->flags & TN_SCAN_RUNNING))
            tn_store_scalars(s->dtype, tn_at(task, s->y), (ptrdiff_t)at, 1, count, totals);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(scan);
