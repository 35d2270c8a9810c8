/* Closes the gaps in an output whose size depends on the data, so that it is dense for this run's size. */
#include "runtime/steps/step.h"

#include <string.h>

static void check_trim(const void *record, tn_checker *c)
{
    const tn_trim_step *s = record;
    tn_check_dense(c, s->x, TN_READ, 1, tn_lines_count(&s->lines));
    tn_check_dense(c, s->count, TN_READ, sizeof(int64_t), 1);
    tn_check_dense(c, s->y, TN_WRITE, 1, tn_lines_count(&s->lines));
    c->found.other_cost = tn_times(tn_lines_count(&s->lines), TN_COST_MOVE);
}

static const char *run_trim(const void *record, const tn_task *task)
{
    const tn_trim_step *s = record;
    int64_t count = *(const int64_t *)tn_at(task, s->count);
    if (count < 0 || count > s->lines.size)
        return "a count is out of range";
    const uint8_t *x = tn_at(task, s->x);
    uint8_t *y = tn_at(task, s->y);
    size_t kept = (size_t)count * s->lines.inner, whole = (size_t)s->lines.size * s->lines.inner;
    for (size_t outer = 0; outer < s->lines.outer; outer++)
        memmove(y + outer * kept, x + outer * whole, kept);
    memset(y + s->lines.outer * kept, 0, s->lines.outer * (whole - kept));
    return NULL;
}

TN_DEFINE_STEP_CLASS(trim);
