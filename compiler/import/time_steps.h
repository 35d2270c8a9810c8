/* Builds a recurrent layer that no core operator computes, from one of its steps. */
#ifndef TN_IMPORT_TIME_STEPS_H
#define TN_IMPORT_TIME_STEPS_H

#include "compiler/graph/builder.h"

#define TN_MAX_STEP_STATES 2

typedef struct tn_time_steps {
    /* Updates the states and gives the step's output. `time` is an int64 scalar. The rules of control.h apply. */
    tn_value *(*step)(const void *user, tn_value *time, tn_value **states);
    const void *user;
    int64_t count;
    bool reverse;
    int state_count;
} tn_time_steps;

/* Leaves the last states, and gives the outputs in the input's order, along a new first axis. A fixed number of steps
 * is written out, and an open one becomes a loop. */
tn_value *tn_build_time_steps(tn_builder *b, const tn_time_steps *steps, tn_value **states);

/* What a sequence [time, ...] holds at one step. */
tn_value *tn_at_time(tn_builder *b, tn_value *sequence, tn_value *time);

#endif
