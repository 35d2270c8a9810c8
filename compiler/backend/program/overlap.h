/* Finds when a step can write its result over an input that nothing reads later. An elementwise step can work in place.
 * A convolution can write its output over its own input, if it stays a few rows behind the rows that it still has to
 * read. That needs a serial step, whose order of reads and writes is known. */
#ifndef TN_PROGRAM_OVERLAP_H
#define TN_PROGRAM_OVERLAP_H

#include "compiler/backend/program/program.h"

/* `offset` is the overlap offset. If it is 0, the result may start exactly where the input does. Otherwise the result
 * must start at least that many bytes below the input, so that no write reaches input that is still to be read. */
typedef struct tn_overlap {
    uint32_t result; /* 0 if they must lie apart */
    uint64_t offset;
} tn_overlap;

tn_overlap tn_overlap_of(const tn_program *program, const tn_program_step *step, uint32_t input);

/* The bytes saved by overlapping the result and the input. */
uint64_t tn_overlap_saves(const tn_program *program, tn_overlap overlap, uint32_t input);

/* What a buffer takes of the shared memory; 0 if it lies elsewhere. */
static inline uint64_t tn_shared_room(const tn_program *program, uint32_t buffer)
{
    const tn_buffer_record *record = &program->buffers.items[buffer];
    return record->space == TN_SPACE_SHARED ? tn_round_up(record->bytes, TN_ALIGNMENT) : 0;
}

#endif
