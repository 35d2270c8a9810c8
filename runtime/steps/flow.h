/* The order in which steps run: how it is checked, and how it is followed. */
#ifndef TN_STEPS_FLOW_H
#define TN_STEPS_FLOW_H

#include "runtime/format/flow_steps.h"
#include "runtime/steps/step.h"

/* The steps from a loop or a skip to before its `end`. */
typedef struct tn_stretch {
    uint32_t start, end;
    bool loops;
} tn_stretch;

/* The stretches around a step, outermost first. Zeroed, it suits the first step. */
typedef struct tn_nesting {
    size_t depth;
    tn_stretch open[TN_MAX_OPEN_STRETCHES];
} tn_nesting;

/* Takes each of `count` steps in turn, once it has passed its own check, and requires that jumps nest. */
TN_INTERNAL void tn_check_nesting(tn_nesting *nesting, const tn_step *step, size_t index, size_t count, tn_checker *c);

/* Where a run is. Zeroed, it is at the start. */
typedef struct tn_cursor {
    size_t index;
    uint32_t trips;
} tn_cursor;

/* Moves past `step`, which has run. Returns NULL, or why the run cannot go on. */
TN_INTERNAL const char *tn_advance(tn_cursor *cursor, const tn_step *step, uint8_t *const *buffers);

#endif
