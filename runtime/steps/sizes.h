/* What a loader needs to know of the step that computes sizes. */
#ifndef TN_STEPS_SIZES_H
#define TN_STEPS_SIZES_H

#include "runtime/format/size_steps.h"
#include "runtime/steps/step.h"

/* A message leaves out a bound that is this far from 0. What it says after the subject takes at most this many bytes.
 */
#define TN_UNBOUNDED_SIZE ((int64_t)1 << 60)
#define TN_MAX_BOUNDS_TEXT 96

/* The operations lie in the weights, which a step's check cannot see. So this must follow that check. */
TN_INTERNAL void tn_check_size_operations(tn_checker *c, const tn_sizes_step *s, const tn_size_operation *operations,
                                          uint64_t string_bytes);

static inline bool tn_is_unmet(const tn_size_operation *o, const int64_t *slots)
{
    return o->kind == TN_SIZE_REQUIRE && (slots[o->number] < slots[o->a] || slots[o->number] > slots[o->b]);
}

#endif
