/* When a step's result may share memory with a buffer that the step reads, and that nothing reads later. */
#ifndef TN_PROGRAM_OVERLAP_H
#define TN_PROGRAM_OVERLAP_H

#include "compiler/backend/program/program.h"

/* With a lead of 0, the two may start at the same place. Otherwise the result may start `lead` or more bytes below the
 * input: its writes then trail the reads. */
typedef struct tn_overlap {
    uint32_t result; /* 0 if they must lie apart */
    uint64_t lead;
} tn_overlap;

tn_overlap tn_overlap_of(const tn_program *program, const tn_program_step *step, uint32_t input);

/* How much less the two take than they would apart. */
uint64_t tn_overlap_saves(const tn_program *program, tn_overlap overlap, uint32_t input);

/* What a buffer takes of the shared memory; 0 if it lies elsewhere. */
static inline uint64_t tn_shared_room(const tn_program *program, uint32_t buffer)
{
    const tn_buffer_record *record = &program->buffers.items[buffer];
    return record->space == TN_SPACE_SHARED ? tn_round_up(record->bytes, TN_ALIGNMENT) : 0;
}

#endif
