#include "runtime/steps/flow.h"

static void check_loop(const void *record, tn_checker *c)
{
    const tn_loop_step *s = record;
    tn_require(c, !s->unused, "it has an unknown setting");
}

static void check_skip(const void *record, tn_checker *c)
{
    const tn_skip_step *s = record;
    tn_require(c, s->when <= 1, "its condition is unknown");
    tn_check_dense(c, s->condition, TN_READ, 1, 1);
}

static void check_repeat(const void *record, tn_checker *c)
{
    const tn_repeat_step *s = record;
    tn_require(c, s->trip_limit <= TN_MAX_TRIP_LIMIT, "it allows too many trips");
}

/* These steps have their effect in tn_advance. */
static const char *compute_nothing(const void *record, const tn_task *task)
{
    (void)record;
    (void)task;
    return NULL;
}

#define run_loop compute_nothing
#define run_skip compute_nothing
#define run_repeat compute_nothing

TN_DEFINE_STEP_CLASS(loop);
TN_DEFINE_STEP_CLASS(skip);
TN_DEFINE_STEP_CLASS(repeat);

static void open_stretch(tn_nesting *nesting, tn_stretch stretch, size_t count, tn_checker *c)
{
    size_t limit = nesting->depth ? nesting->open[nesting->depth - 1].end : count;
    if (tn_require(c, stretch.start < stretch.end && stretch.end <= limit, "its jump does not nest") &&
        tn_require(c, nesting->depth < TN_MAX_OPEN_STRETCHES, "it is nested too deeply"))
        nesting->open[nesting->depth++] = stretch;
}

static bool ends_loop(const tn_nesting *nesting, size_t index, uint32_t start)
{
    for (size_t i = nesting->depth; i-- > 0;)
        if (nesting->open[i].loops)
            return nesting->open[i].start == start && nesting->open[i].end == index + 1;
    return false;
}

void tn_check_nesting(tn_nesting *nesting, const tn_step *step, size_t index, size_t count, tn_checker *c)
{
    while (nesting->depth && nesting->open[nesting->depth - 1].end <= index)
        nesting->depth--;
    if (step->kind == TN_STEP_LOOP)
        open_stretch(nesting, (tn_stretch){(uint32_t)index, ((const tn_loop_step *)step)->end, true}, count, c);
    else if (step->kind == TN_STEP_SKIP)
        open_stretch(nesting, (tn_stretch){(uint32_t)index, ((const tn_skip_step *)step)->end, false}, count, c);
    else if (step->kind == TN_STEP_REPEAT)
        tn_require(c, ends_loop(nesting, index, ((const tn_repeat_step *)step)->start), "its jump does not nest");
}

const char *tn_advance(tn_cursor *cursor, const tn_step *step, uint8_t *const *buffers)
{
    cursor->index++;
    if (step->kind == TN_STEP_SKIP) {
        const tn_skip_step *s = (const tn_skip_step *)step;
        if ((buffers[s->condition.buffer][s->condition.offset] != 0) == s->when)
            cursor->index = s->end;
    } else if (step->kind == TN_STEP_REPEAT) {
        const tn_repeat_step *s = (const tn_repeat_step *)step;
        if (++cursor->trips > s->trip_limit)
            return "the loop has not ended within the limit on trips in one run";
        cursor->index = s->start;
    }
    return NULL;
}
