#include "runtime/steps/step.h"

static void check_watch(const void *record, tn_checker *c)
{
    const tn_watch_step *s = record;
    if (tn_check_extent(c, &s->extent))
        tn_check_operand(c, &s->extent, s->operands, TN_READ, sizeof(float));
}

/* The loop over the steps calls the instance's watcher, if it has one. */
static const char *run_watch(const void *record, const tn_task *task)
{
    (void)record, (void)task;
    return NULL;
}

TN_DEFINE_STEP_CLASS(watch);
