/* The steps that choose which step runs next. The rules of steps.h apply.
 *
 * Each `end` or `start` is the index of a step. A "stretch" is the range of steps that a loop or a skip spans, and
 * stretches must nest properly. */
#ifndef TN_FORMAT_FLOW_STEPS_H
#define TN_FORMAT_FLOW_STEPS_H

#include "runtime/format/steps.h"

#define TN_MAX_OPEN_STRETCHES 160
#define TN_MAX_TRIP_LIMIT (1U << 24)

/* Marks the start of a loop, whose last step, before `end`, is a repeat. */
typedef struct tn_loop_step {
    tn_step step;
    uint32_t end, unused;
} tn_loop_step;

/* Goes on at `end` if the truth of the byte at `condition` equals `when`. */
typedef struct tn_skip_step {
    tn_step step;
    tn_ref condition;
    uint32_t end, when;
} tn_skip_step;

/* Goes back to the loop at `start`. It is an error if the run has then repeated, in all its loops together, more than
 * `trip_limit` times. */
typedef struct tn_repeat_step {
    tn_step step;
    uint32_t start, trip_limit;
} tn_repeat_step;

static inline bool tn_is_flow_step(const tn_step *step)
{
    return step->kind == TN_STEP_LOOP || step->kind == TN_STEP_SKIP || step->kind == TN_STEP_REPEAT;
}

#endif
