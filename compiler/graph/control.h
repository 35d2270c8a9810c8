/* Builds loops and branches from callbacks. They follow builder.h's rules, and return false after a failure or a
 * refusal. A callback may be called many times and its nodes thrown away, so it must keep no value but constants.
 * Values that are carried at run time lose their quantisation parameters. They may be lists (lists.h). */
#ifndef TN_GRAPH_CONTROL_H
#define TN_GRAPH_CONTROL_H

#include "compiler/graph/builder.h"

/* while (test(values)) values = body(values) */
typedef struct tn_loop {
    tn_value *(*test)(void *user, tn_value *const *values); /* gives one element, of any type */
    bool (*body)(void *user, tn_value **values);
    void *user;
    int count; /* of values */
    /* The body may also give rows, after the values. Each is stacked along a new first axis. The first value must then
     * be an int64 scalar that counts trips from 0. */
    int row_count;
    /* The most trips that there can be, or -1. Building lowers it, or says that it is exact, where the condition tells.
     * Unless the loop is unrolled, a stack has that many rows, and a list that every trip appends to has room for them
     * all. With -1, each trip makes them longer. */
    int64_t trips;
    bool takes_all_trips;
    bool is_capped;       /* only --max-length gives `trips`. The first value must then count trips, as with rows */
    const char *obstacle; /* a callback sets this to the reason why the loop can only be unrolled */
} tn_loop;

/* Replaces the initial values with the final ones, and puts the stacked rows after them. A short loop whose conditions
 * are constant is unrolled, and so is a longer one that cannot be built otherwise. */
bool tn_build_loop(tn_builder *b, tn_loop *loop, tn_value **values);

/* Builds one side of a branch, and writes its results. */
typedef bool tn_branch_side(void *user, bool holds, tn_value **results);

/* With a constant condition, only the side that is taken is built. */
bool tn_build_branch(tn_builder *b, tn_value *condition, tn_branch_side *side, void *user, tn_value **results,
                     int count);

/* How a build stood at a time when its layer was not refused. Rolling back drops what came since, failures included,
 * except that a build which ran out of memory or was cancelled stays so. */
typedef struct tn_checkpoint {
    tn_builder builder;
    size_t node_count, layer_count, note_count, assumption_count;
} tn_checkpoint;
tn_checkpoint tn_take_checkpoint(const tn_builder *b);
void tn_roll_back(tn_builder *b, const tn_checkpoint *checkpoint);

/* A condition of one element, as a bool scalar. */
tn_value *tn_truth(tn_builder *b, tn_value *condition);

/* Of a constant that tn_truth gave. */
static inline bool tn_is_true(const tn_value *truth)
{
    return *(const uint8_t *)truth->data != 0;
}

#endif
