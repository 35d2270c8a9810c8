/* Each kind of step has up to three functions. `check` runs when the bundle is opened, and finds every byte that the
 * step may touch. `prepare` runs when an instance is made, and works out the step's plan: the sizes and strides that
 * stay the same from run to run. `run` computes the result from the record, the plan and the buffers.
 *
 * An open step is checked and prepared again when its sizes change. So which buffers a check declares must not depend
 * on sizes, and its scratch memory and plan must not grow as a size falls. */
#ifndef TN_STEPS_STEP_H
#define TN_STEPS_STEP_H

#include "runtime/format/targets.h"
#include "runtime/kernels/kernels.h"

/* ---- Checking ---- */

typedef enum tn_access {
    TN_READ,
    TN_READ_OPTIONAL,
    TN_WRITE,
    TN_WRITE_OPTIONAL,
    TN_UNUSED /* the operand must be absent */
} tn_access;

#define TN_MAX_STEP_KERNELS 8

/* What a check finds about one step. */
typedef struct tn_findings {
    const char *name;       /* for people: the step's, or that of its kernel if it has several */
    uint64_t scratch_bytes; /* per thread */
    bool needs_workspace;
    uint64_t multiply_adds;
    uint64_t cost;          /* the time that threads can share, roughly, in multiply-adds; 0 if they cannot */
    uint64_t other_cost;    /* any other time, which matters only to a limit on work */
    uint32_t rows, columns; /* of the work that they share */
    uint16_t kernels[TN_MAX_STEP_KERNELS], kernel_count;
    size_t plan_bytes;     /* for the step's own prepare to fill */
    size_t prepared_bytes; /* all that tn_prepare_step takes */
} tn_findings;

typedef struct tn_checker {
    const tn_buffer_record *buffers;
    size_t buffer_count;
    /* If set, told of each buffer that the step uses. The memory planner learns lifetimes this way. */
    void (*touched)(void *user, uint32_t buffer, bool written);
    void *user;
    bool *possible_kernels; /* if set, marks by number those that the step may use at any size */
    bool placed;            /* the buffers have their offsets */
    bool in_chain;          /* so an x or y may be a ring */
    bool has_bounds; /* each size is an upper bound of its own, so this finds only the buffers and the most memory */

    const char *fault; /* NULL if the step is safe to run */
    tn_findings found;
} tn_checker;

/* Rough costs of one element. */
enum {
    TN_COST_MOVE = 12,
    TN_COST_FUNCTION = 30,
    TN_COST_SCALAR = 150
};

/* No size, and no array's element count or reach, is above this, so that arithmetic on positions cannot overflow. */
#define TN_MAX_ELEMENTS INT32_MAX

/* The fault of a step whose only flaw is its size. Unlike other faults, a valid model can cause it. */
#define TN_TOO_LARGE "a window, an operand or its scratch memory is too large for a bundle"

/* Returns `condition`, and records the fault if it is the first. */
static inline bool tn_require(tn_checker *c, bool condition, const char *fault)
{
    if (!condition && !c->fault)
        c->fault = fault;
    return condition;
}

/* The same for a condition that relates sizes to each other. Upper bounds need not meet it. */
static inline bool tn_require_of_sizes(tn_checker *c, bool condition, const char *fault)
{
    return tn_require(c, condition || c->has_bounds, fault);
}

/* Declares the step's work as rows x columns, either of which threads may split. Neither may exceed the element count
 * of an operand that has been checked. */
TN_INTERNAL void tn_set_work(tn_checker *c, uint64_t rows, uint64_t columns, uint64_t cost);

/* A check whose choice of kernel depends on a size must name each alternative, or emitted C would lack it. */
static inline void tn_may_use_kernel(tn_checker *c, uint32_t kernel)
{
    if (c->possible_kernels && kernel < TN_KERNEL_COUNT)
        c->possible_kernels[kernel] = true;
}

/* Adds to the kernels that the run finds, in order, at task->kernels. */
static inline void tn_use_kernel(tn_checker *c, uint32_t kernel)
{
    tn_may_use_kernel(c, kernel);
    c->found.kernels[c->found.kernel_count++] = (uint16_t)kernel;
}

/* What a map kernel takes and gives. The bytes are an element's. */
typedef struct tn_signature {
    uint16_t kernel, inputs; /* the first is TN_NO_KERNEL if the function has none. A table is no input */
    uint8_t input_bytes, second_bytes, result_bytes, unused;
} tn_signature;

TN_INTERNAL tn_signature tn_map_signature(uint32_t function);

/* The same as tn_use_kernel, for a vector function of one operand. The identity needs no kernel. */
TN_INTERNAL void tn_use_activation(tn_checker *c, const tn_call *activation);

/* The same for folding lines, with a TN_FOLD_ kind. */
static inline void tn_use_fold(tn_checker *c, const tn_lines *lines, uint32_t kind)
{
    uint32_t rows = TN_KERNEL_SUM_OF_ROWS + 2 * kind, columns = TN_KERNEL_SUM_OF_COLUMNS + 2 * kind;
    tn_use_kernel(c, lines->inner == 1 ? rows : columns);
    tn_may_use_kernel(c, rows);
}

/* Each requires the array to have elements, to be aligned, and to lie within its buffer. */
TN_INTERNAL void tn_check_dense(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, uint64_t count);
TN_INTERNAL void tn_check_strided(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, size_t rank,
                                  const uint32_t *dims, const int32_t *strides);
TN_INTERNAL void tn_check_operand(tn_checker *c, const tn_extent *extent, const tn_operand *operand, tn_access access,
                                  size_t element_bytes);
TN_INTERNAL bool tn_check_extent(tn_checker *c, const tn_extent *extent);

/* For whole panels of filters, of which each has `filter_bytes`, and `blocks` scales if the format is an integer. */
TN_INTERNAL void tn_check_compact_weights(tn_checker *c, const tn_compact_weights *w, uint32_t format, uint64_t filters,
                                          uint64_t filter_bytes, uint64_t blocks);

/* The elements of an extent, less its last `left_out` axes. */
TN_INTERNAL uint64_t tn_extent_count(const tn_extent *extent, size_t left_out);

static inline uint64_t tn_lines_count(const tn_lines *lines)
{
    return tn_times(tn_times(lines->outer, lines->size), lines->inner);
}

/* ---- Preparing ---- */

/* What a step's own prepare is told, and may change. */
typedef struct tn_preparation {
    const tn_target *target; /* the CPU that will run it */
    uint8_t *const *buffers; /* only the weights hold anything yet */
    size_t parts, rows, columns;
    bool splits_columns; /* among the parts, a panel at a time; otherwise rows are split */
    size_t least_piece;  /* of those columns or rows, for a thread to take at a time */
    /* Zeroed. A plan holds only numbers of up to 32 bits, with no padding, so that every machine lays it out alike. */
    void *plan;
    bool again; /* only sizes have changed, and if the class keeps its plan, that is as the last prepare left it */
} tn_preparation;

/* ---- Running ---- */

typedef struct tn_range {
    size_t first, end;
} tn_range;

/* One thread's view of a step. */
typedef struct tn_task {
    uint8_t *const *buffers;
    void *scratch;
    const struct tn_link *link; /* for a member of a chain, or NULL */
    const tn_kernel *kernels;
    const void *plan;
    tn_range rows, columns; /* its piece, which is not empty */
    bool follows;           /* the scratch memory is as the same step left it after the piece just before this one */
    void *workspace;        /* TN_WORKSPACE_BYTES, if the check asked for it */
} tn_task;

/* Returns NULL, or what is wrong with the data. */
typedef const char *tn_step_run(const void *record, const tn_task *task);

/* How a step runs: its function, plan and kernels. It names no buffer, so in emitted C, steps of the same shape share
 * one. */
typedef struct tn_routine {
    tn_step_run *run;
    const void *plan;
    const tn_kernel *kernels; /* or, in a chain or a serial step, the steps that it holds */
    uint32_t rows, columns;
} tn_routine;

/* All that a run needs. emit-c prints these as constants. */
typedef struct tn_prepared_step {
    const void *record;
    const tn_routine *routine;
} tn_prepared_step;

/* Runs all of a step, with the task's buffers, scratch memory and link. */
static inline const char *tn_run_whole(const tn_prepared_step *step, tn_task *task)
{
    const tn_routine *routine = step->routine;
    task->kernels = routine->kernels;
    task->plan = routine->plan;
    task->rows = (tn_range){0, routine->rows};
    task->columns = (tn_range){0, routine->columns};
    return routine->run(step->record, task);
}

/* NULL for an absent operand. */
static inline void *tn_at(const tn_task *task, tn_ref ref)
{
    return ref.buffer ? task->buffers[ref.buffer] + ref.offset : NULL;
}

/* ---- Classes ---- */

/* The functions and the record sizes of one kind of step. */
typedef struct tn_step_class {
    const char *name;
    size_t record_bytes; /* with the longest list, unless that is of steps */
    void (*check)(const void *record, tn_checker *c);
    tn_step_run *run;
    void (*prepare)(const void *record, tn_preparation *p); /* optional */
    size_t item_bytes, most_items; /* of the list that ends the record; item_bytes is 0 if that holds steps */
    bool keeps_plan;               /* see tn_preparation */
} tn_step_class;

/* Defines a class from the record tn_NAME_step, the functions check_NAME and run_NAME, and any further fields. */
#define TN_DEFINE_STEP_CLASS(...) TN_DEFINE_CLASS_WITH(__VA_ARGS__, ) /* C99 wants an argument for the dots */
#define TN_DEFINE_CLASS_WITH(step, ...)                                                                                \
    TN_CLASS_DEFINITION(step, const tn_step_class tn_##step##_class = {#step, sizeof(tn_##step##_step), check_##step,  \
                                                                       .run = run_##step, __VA_ARGS__})

/* Emitted C has its own versions, which keep only the classes that its open steps hold. */
#ifndef TN_STANDALONE
#define TN_IF_CHECKED(step, ...) __VA_ARGS__
#define TN_CLASS_DEFINITION(step, ...) __VA_ARGS__
#endif

#endif
