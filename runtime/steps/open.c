/* An instance keeps its own copy of the record that an open step holds. Whenever the sizes change, it writes them into
 * the copy, which must then pass the same check as any other step. */
#include "runtime/steps/open.h"

#include "runtime/steps/bands.h"

#include <string.h>

/* The plan of an open step. The copy of the record follows, and then the memory for preparing that. */
typedef struct open_plan {
    tn_scheduled_step held;
    const tn_preparer *preparer;
    size_t prepared_bytes;
    bool is_ready;     /* `held` is prepared for the copy as it is */
    bool was_prepared; /* at any size */
} open_plan;

static size_t bytes_before_prepared(const tn_step *held)
{
    return sizeof(open_plan) + (size_t)tn_round_up(held->bytes, sizeof(uint64_t));
}

static void check_open(const void *record, tn_checker *c)
{
    const tn_open_step *s = record;
    const tn_step *held = tn_first_held(&s->step);
    size_t available = s->step.bytes - sizeof *s;
    if (!tn_require(c,
                    available >= sizeof *held && held->bytes + tn_times(s->patch_count, sizeof(tn_patch)) == available,
                    "its record has the wrong size") ||
        !tn_require(c, tn_can_be_held(held), "it holds a step that it cannot"))
        return;
    tn_checker inner = *c;
    inner.has_bounds = true;
    if (!tn_check_step(held, held->bytes, &inner)) {
        tn_require(c, false, inner.fault);
        return;
    }
    uint64_t slot_count = 0;
    for (const tn_patch *p = tn_patches_of(s), *end = p + s->patch_count; p < end; p++) {
        tn_require(c, p->role != TN_FIELD_FIXED && p->role == tn_field_role(held, p->offset) && p->slot < TN_MAX_SLOTS,
                   "it patches a field that is not a size");
        slot_count = p->slot < slot_count ? slot_count : (uint64_t)p->slot + 1;
    }
    tn_check_dense(c, (tn_ref){s->slot_buffer, 0}, TN_READ, sizeof(int64_t), slot_count);
    c->found.name = inner.found.name;
    c->found.scratch_bytes = inner.found.scratch_bytes;
    c->found.needs_workspace = inner.found.needs_workspace;
    c->found.multiply_adds = inner.found.multiply_adds;
    c->found.plan_bytes = bytes_before_prepared(held) + inner.found.prepared_bytes;
}

/* The step itself runs only when it is empty. */
static const char *run_open(const void *record, const tn_task *task)
{
    (void)record;
    (void)task;
    return NULL;
}

TN_DEFINE_STEP_CLASS(open, .most_items = 1);

void tn_reserve_open_step(const tn_preparer *p, const tn_open_step *record, const tn_findings *found,
                          tn_scheduled_step *s)
{
    const tn_step *held = tn_first_held(&record->step);
    open_plan *plan = (void *)s->routine.plan;
    plan->preparer = p;
    plan->prepared_bytes = found->plan_bytes - bytes_before_prepared(held);
    memcpy(plan + 1, held, held->bytes);
    s->multiply_adds = 0;
}

void tn_recheck_step(const tn_scheduled_step *open)
{
    ((open_plan *)open->routine.plan)->is_ready = false;
}

static const char *prepare_copy(const tn_open_step *s, open_plan *plan)
{
    tn_step *copy = (void *)(plan + 1);
    tn_preparer preparer = *plan->preparer;
    preparer.memory = (uint8_t *)plan + bytes_before_prepared(copy);
    preparer.again = plan->was_prepared;
    if (copy->kind == TN_STEP_PRODUCT)
        tn_refit_band(preparer.target, (void *)copy, preparer.scratch_bytes);
    const char *fault = tn_prepare_within(&preparer, copy, plan->prepared_bytes, &plan->held);
    plan->held.layer = s->step.layer;
    plan->was_prepared |= !fault;
    return fault;
}

const char *tn_resize_step(const tn_scheduled_step *open, const tn_scheduled_step **ready)
{
    const tn_open_step *s = open->step.record;
    open_plan *plan = (void *)open->routine.plan;
    const int64_t *slots = (const void *)plan->preparer->addresses[s->slot_buffer];
    tn_step *copy = (void *)(plan + 1);
    bool same = plan->is_ready, is_empty = false;
    for (const tn_patch *p = tn_patches_of(s), *end = p + s->patch_count; p < end; p++)
        same &= slots[p->slot] == tn_patched_number(copy, p);
    const char *fault = same ? NULL : tn_patch_copy(s, slots, copy, &is_empty);
    if (is_empty)
        return NULL;
    if (!same && !fault)
        fault = prepare_copy(s, plan);
    plan->is_ready = !fault;
    if (!fault)
        *ready = &plan->held;
    return fault;
}
