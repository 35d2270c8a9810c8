/* The program says how a model is computed: buffers, and a flat list of steps in the form that bundles store. */
#ifndef TN_PROGRAM_PROGRAM_H
#define TN_PROGRAM_PROGRAM_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"
#include "runtime/format/image_steps.h"

/* Zeroed, it is empty. */
typedef struct tn_program {
    uint32_t id, version;
    uint32_t name, target;
    bool dedicated_outputs; /* set by tn_dedicate_outputs */
    tn_arena arena;
    TN_LIST(tn_buffer_record) buffers; /* the planner sets the offsets, but for those of weights */
    TN_LIST(uint8_t *) contents;       /* by buffer: the bytes of weights, else NULL */
    TN_LIST(tn_port_record) inputs, outputs;
    TN_LIST(tn_state_record) states;
    TN_LIST(tn_step *) steps;
    tn_buffer strings;
    uint64_t shared_bytes, own_bytes;
} tn_program;

void tn_program_free(tn_program *program);

/* Returns the name's offset. A failure shows in program->strings. */
uint32_t tn_program_add_name(tn_program *program, const char *name);

/* The steps during which a buffer holds something, counted from 1. Inputs start at 0; outputs outlast the steps. */
typedef struct tn_lifetime {
    bool used;
    size_t first, last;
    size_t touches; /* by operands and ports */
    /* If not 0, the result of its last step, which may overlap it as overlap.h says. */
    uint32_t heir;
    uint64_t lead;
} tn_lifetime;

/* Runs every step's check, and gives one lifetime per buffer, in `arena`. */
tenon_status tn_program_lifetimes(const tn_program *program, tn_arena *arena, tn_lifetime **lifetimes,
                                  tenon_error *error);

/* The bytes in use at each time, as lifetimes count it: those of the shared buffers alive, and those that overlaps can
 * save. NULL when memory runs out. */
typedef struct tn_usage {
    uint64_t alive, saved;
} tn_usage;

tn_usage *tn_program_usage(const tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena);

/* All the working memory of a planned program on one thread, as tenon_model_info counts it. */
uint64_t tn_arena_bytes(const tn_program *program);

/* The same for a bundle. Its models take turns in the shared and the scratch memory, but each keeps its own. */
typedef struct tn_bundle_arena {
    uint64_t shared, scratch, own, total;
} tn_bundle_arena;
void tn_add_to_arena(tn_bundle_arena *arena, uint64_t shared, uint64_t scratch, uint64_t own);

/* The most scratch memory that a step takes from its thread. */
uint64_t tn_thread_scratch_bytes(const tn_program *program);

/* Checks the steps, that nothing is read before it is written, and that no live buffers overlap. */
tenon_status tn_program_verify(const tn_program *program, tenon_error *error);

uint64_t tn_step_scratch_bytes(const tn_program *program, const tn_step *step);

/* Calls `touched` for each buffer that a step uses, once per operand. */
void tn_visit_operands(const tn_program *program, const tn_step *step, void (*touched)(void *, uint32_t, bool),
                       void *user);

/* The index of another step that this one holds, or NULL. */
uint32_t *tn_jump_target(tn_step *step);

/* Runs a step now, whose operands are all weights. */
void tn_program_run_on_weights(const tn_program *program, const tn_copy_step *step);

void tn_program_dump(const tn_program *program, tn_buffer *text);

#endif
