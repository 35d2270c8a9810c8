/* Checking and preparing a step of any kind. */
#ifndef TN_STEPS_CLASSES_H
#define TN_STEPS_CLASSES_H

#include "runtime/format/flow_steps.h"
#include "runtime/format/size_steps.h"
#include "runtime/steps/step.h"

#ifndef TN_STANDALONE
#define TN_DECLARE_CLASS(KIND, number, name) extern const tn_step_class tn_##name##_class;
TN_STEP_KINDS(TN_DECLARE_CLASS)
extern const tn_step_class tn_winograd_class; /* for products in its layouts */
#endif

/* Checks the step that starts `available` bytes before the end of its list. Returns its class, or NULL with a fault. */
TN_INTERNAL const tn_step_class *tn_check_step(const tn_step *step, size_t available, tn_checker *c);

/* Checks a step inside a chain or a serial step, using `inner`, and adds the findings to those of the outer step in
 * `c`. The outer step must provide its scratch memory. False if it has a fault. */
TN_INTERNAL bool tn_check_held_step(const tn_step *held, size_t available, tn_checker *inner, tn_checker *c);

/* The bytes of a record of this kind whose list has `count` items. Steps that it holds are left out. */
TN_INTERNAL size_t tn_record_bytes(uint32_t kind, size_t count);

static inline bool tn_holds_steps(const tn_step *step)
{
    return step->kind == TN_STEP_CHAIN || step->kind == TN_STEP_SERIAL || step->kind == TN_STEP_OPEN;
}

/* The loader and the loop over the steps must see any other step for themselves. */
static inline bool tn_can_be_held(const tn_step *step)
{
    return !tn_is_flow_step(step) && step->kind != TN_STEP_SIZES && step->kind != TN_STEP_OPEN;
}

static inline const tn_step *tn_first_held(const tn_step *holder)
{
    return (const void *)((const uint8_t *)holder + tn_record_bytes(holder->kind, 0));
}

static inline const tn_step *tn_next_step(const tn_step *step)
{
    return (const void *)((const uint8_t *)step + step->bytes);
}

/* A prepared step, with what a scheduler, a profile or emit-c asks about it. */
typedef struct tn_scheduled_step {
    _Alignas(uint64_t) tn_prepared_step step;
    tn_routine routine;
    const tn_step_class *class;
    const char *name;
    uint32_t layer;
    uint64_t multiply_adds, work;
    size_t kernel_count, plan_bytes;
    /* Threads share its rows, or its panels of columns. `parts` is how many threads it is worth. */
    uint32_t units, parts, least_piece;
    bool splits_columns;
} tn_scheduled_step;

#define TN_MAX_KERNEL_TABLES 5

typedef struct tn_preparer {
    const tn_buffer_record *buffers;
    size_t buffer_count;
    uint8_t *const *addresses; /* of the buffers */
    const tn_target *target;
    const tn_kernel *tables[TN_MAX_KERNEL_TABLES]; /* the first that has a kernel gives it; any may be NULL */
    size_t threads;
    uint64_t least_part_cost;
    uint8_t *memory; /* zeroed, and aligned to 8 bytes; it moves on as it is used */
    /* For open steps: what each thread has, and whether `memory` is as the last prepare of the same step left it. */
    uint64_t scratch_bytes;
    bool has_workspace, again;
} tn_preparer;

/* Each step takes the prepared_bytes that its check found. False if it no longer passes its check. An open
 * step keeps `p`, for tn_resize_step. */
TN_INTERNAL bool tn_prepare_step(tn_preparer *p, const tn_step *record, tn_scheduled_step *scheduled);

/* The same for a step that has new sizes, in at most `bytes`. Returns NULL, or a fault, and then it changes no plan. */
TN_INTERNAL const char *tn_prepare_within(tn_preparer *p, const tn_step *record, size_t bytes,
                                          tn_scheduled_step *scheduled);

/* The work of a step that has been checked, as limits count it. */
static inline uint64_t tn_step_work(const tn_findings *found)
{
    return found->cost + found->other_cost + 1000; /* the last is for starting it, however little it does */
}

static inline const char *tn_run_piece(const tn_scheduled_step *s, tn_range piece, bool follows,
                                       uint8_t *const *buffers, void *scratch, void *workspace)
{
    const tn_routine *r = &s->routine;
    tn_task task = {buffers, scratch, NULL, r->kernels, r->plan, {0, r->rows}, {0, r->columns}, follows, workspace};
    if (s->splits_columns)
        task.columns = (tn_range){piece.first * TN_PANEL, tn_min(piece.end * TN_PANEL, r->columns)};
    else
        task.rows = piece;
    return r->run(s->step.record, &task);
}

#endif
