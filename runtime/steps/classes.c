#include "runtime/steps/classes.h"

#define LIST_CLASS(KIND, name) [TN_STEP_##KIND] = &tn_##name##_class,
static const tn_step_class *const classes[] = {TN_STEP_CLASSES(LIST_CLASS)};

const tn_step_class *tn_class_of(const tn_step *step)
{
    return classes[step->kind];
}

const tn_step_class *tn_check_step(const tn_step *step, size_t available, tn_checker *c)
{
    c->fault = NULL;
    c->quantized = false;
    c->scratch_bytes = c->multiply_adds = c->cost = c->other_cost = 0;
    if (!tn_require(c, available >= sizeof *step && step->bytes <= available, "it is cut short") ||
        !tn_require(c, step->kind < sizeof classes / sizeof classes[0] && classes[step->kind],
                    "its kind is unknown; a newer release of Tenon may have written it"))
        return NULL;
    const tn_step_class *class = classes[step->kind];
    bool holds_steps = step->kind == TN_STEP_CHAIN || step->kind == TN_STEP_SERIAL;
    if (tn_require(c, holds_steps ? step->bytes > class->record_bytes : step->bytes == class->record_bytes,
                   "its record has the wrong size"))
        class->check(step, c);
    tn_require(c, c->scratch_bytes <= TN_MAX_BUFFER_BYTES, TN_TOO_LARGE);
    return c->fault ? NULL : class;
}

bool tn_check_held_step(const tn_step *held, size_t available, tn_checker *inner, tn_checker *c)
{
    if (!tn_check_step(held, available, inner))
        return tn_require(c, false, inner->fault);
    c->quantized |= inner->quantized;
    c->multiply_adds += inner->multiply_adds;
    c->cost += inner->cost;
    c->other_cost += inner->other_cost;
    return true;
}
