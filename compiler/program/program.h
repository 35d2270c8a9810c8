/* The program says how a model is computed: buffers, and a flat list of steps in the form that bundles store. */
#ifndef TN_PROGRAM_PROGRAM_H
#define TN_PROGRAM_PROGRAM_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"
#include "runtime/format/steps.h"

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
} tn_lifetime;

/* Runs every step's check, and gives one lifetime per buffer, in `arena`. */
tenon_status tn_program_lifetimes(const tn_program *program, tn_arena *arena, tn_lifetime **lifetimes,
                                  tenon_error *error);

/* Checks the steps, that nothing is read before it is written, and that no live buffers overlap. */
tenon_status tn_program_verify(const tn_program *program, tenon_error *error);

uint64_t tn_step_scratch_bytes(const tn_program *program, const tn_step *step);

/* Runs a step now, whose operands are all weights. */
void tn_program_run_on_weights(const tn_program *program, const tn_copy_step *step);

void tn_program_dump(const tn_program *program, tn_buffer *text);

#endif
