/* How steps are checked and run. A step's check derives every byte that its run may touch. */
#ifndef TN_STEPS_STEP_H
#define TN_STEPS_STEP_H

#include "runtime/kernels/integer_kernels.h"

/* ---- Checking ---- */

typedef enum tn_access {
    TN_READ,
    TN_READ_OPTIONAL,
    TN_WRITE,
    TN_WRITE_OPTIONAL
} tn_access;

typedef struct tn_checker {
    const tn_buffer_record *buffers;
    size_t buffer_count;
    /* If set, told of each buffer that the step uses. The memory planner learns lifetimes this way. */
    void (*touched)(void *user, uint32_t buffer, bool written);
    void *user;

    bool placed;               /* the buffers have their offsets */
    bool x_in_ring, y_in_ring; /* for a member of a chain */

    /* The findings about one step. */
    const char *fault;      /* NULL if it is safe to run */
    uint64_t scratch_bytes; /* per thread */
    bool quantized;         /* it works on 8-bit activations */
    uint64_t multiply_adds;
    uint64_t cost;       /* the time that threads can share, roughly, in multiply-adds; 0 if they cannot */
    uint64_t other_cost; /* any other time, which matters only to a limit on work */
} tn_checker;

/* Rough costs of one element. */
enum {
    TN_COST_MOVE = 12,
    TN_COST_FUNCTION = 30,
    TN_COST_SCALAR = 150
};

/* No size, and no array's element count, is above this, so that arithmetic on positions cannot overflow. */
#define TN_MAX_ELEMENTS INT32_MAX

/* The fault of a step that is sound but for a size, which a valid model can lead to. */
#define TN_TOO_LARGE "a window, an operand or its scratch memory is too large for a bundle"

/* Returns `condition`, and records the fault if it is the first. */
static inline bool tn_require(tn_checker *c, bool condition, const char *fault)
{
    if (!condition && !c->fault)
        c->fault = fault;
    return condition;
}

/* Threads share a step by its `units`, so they cannot share a single one. */
static inline void tn_set_cost(tn_checker *c, uint64_t units, uint64_t cost)
{
    *(units > 1 ? &c->cost : &c->other_cost) = cost;
}

/* Each requires the array to have elements, to be aligned, and to lie within its buffer. */
void tn_check_dense(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, uint64_t count);
void tn_check_strided(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, size_t rank,
                      const uint32_t *dims, const int32_t *strides);
void tn_check_operand(tn_checker *c, const tn_extent *extent, const tn_operand *operand, tn_access access,
                      size_t element_bytes);
void tn_check_packed(tn_checker *c, tn_ref weights, tn_ref bias, uint64_t groups, uint64_t columns, uint64_t depth);
bool tn_check_extent(tn_checker *c, const tn_extent *extent);
void tn_check_activation(tn_checker *c, const tn_call *activation);

uint64_t tn_extent_count(const tn_extent *extent);

static inline uint64_t tn_lines_count(const tn_lines *lines)
{
    return tn_times(tn_times(lines->outer, lines->size), lines->inner);
}

/* ---- Running ---- */

/* For a member of a chain: the one output row to compute, and the rings on either side. */
typedef struct tn_link {
    size_t row;
    const uint8_t *ring; /* NULL for the first member */
    size_t ring_rows, ring_row_bytes;
    uint8_t *y;   /* where the row goes; NULL for the last member */
    bool follows; /* the scratch memory is as this member left it after the row before */
} tn_link;

/* One thread's view of a step: it does share `part` of `parts`. */
typedef struct tn_task {
    uint8_t *const *buffers;
    const tn_kernels *kernels;
    const tn_integer_kernels *integers;
    void *scratch;
    size_t part, parts;
    const tn_link *link; /* or NULL */
} tn_task;

typedef struct tn_range {
    size_t first, end;
} tn_range;

/* The task's share of `count` items, starting on a multiple of `unit`. It may be empty. */
static inline tn_range tn_share(const tn_task *task, size_t count, size_t unit)
{
    if (task->parts == 1)
        return (tn_range){0, count};
    uint64_t units = tn_divide_up(count, unit);
    return (tn_range){tn_min((size_t)(units * task->part / task->parts) * unit, count),
                      tn_min((size_t)(units * (task->part + 1) / task->parts) * unit, count)};
}

/* NULL for an absent operand. */
static inline void *tn_at(const tn_task *task, tn_ref ref)
{
    return ref.buffer ? task->buffers[ref.buffer] + ref.offset : NULL;
}

typedef struct tn_step_class {
    const char *name;
    size_t record_bytes;
    void (*check)(const void *record, tn_checker *c);
    /* Returns NULL, or what is wrong with the data. */
    const char *(*run)(const void *record, const tn_task *task);
} tn_step_class;

/* Of a step that has been checked. */
const tn_step_class *tn_class_of(const tn_step *step);

/* Checks the step that starts `available` bytes before the end of its list. Returns its class, or NULL with a fault. */
const tn_step_class *tn_check_step(const tn_step *step, size_t available, tn_checker *c);

/* Checks with `inner` a step that another holds, and adds its findings to the holder's in `c`. Its scratch memory is
 * left for the holder to provide. False if it has a fault. */
bool tn_check_held_step(const tn_step *held, size_t available, tn_checker *inner, tn_checker *c);

#endif
