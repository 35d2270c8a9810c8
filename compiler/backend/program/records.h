/* Between a program's steps and the records that bundles store and the runtime checks. */
#ifndef TN_PROGRAM_RECORDS_H
#define TN_PROGRAM_RECORDS_H

#include "compiler/backend/program/program.h"
#include "runtime/steps/classes.h"

#define TN_MAX_HELD_BYTES (sizeof(tn_serial_step) + sizeof(tn_chain_step) + TN_MAX_CHAIN * sizeof(tn_image_step))

/* Room for the longest, with a patch for every field. */
typedef union tn_step_record {
    tn_step head;
    tn_open_step open;
    uint8_t bytes[sizeof(tn_open_step) + TN_MAX_HELD_BYTES + TN_MAX_HELD_BYTES / sizeof(uint32_t) * sizeof(tn_patch)];
} tn_step_record;

/* A step that names slots becomes an open step. */
void tn_encode_step(const tn_program *program, const tn_program_step *step, tn_step_record *record);

bool tn_is_open_step(const tn_program *program, const tn_program_step *step);

/* Of a record that has been checked, into a zeroed step. It adds any slots to the program. False when memory runs out.
 */
bool tn_decode_step(const tn_step *record, tn_program *program, tn_program_step *step);

/* Runs the runtime's check, which calls `touched`, unless that is NULL, for each operand. */
typedef void tn_operand_visitor(void *user, uint32_t buffer, bool written);
tn_checker tn_check_program_step(const tn_program *program, const tn_program_step *step, tn_operand_visitor *touched,
                                 void *user);

static inline uint64_t tn_step_scratch_bytes(const tn_program *program, const tn_program_step *step)
{
    return tn_check_program_step(program, step, NULL, NULL).found.scratch_bytes;
}

#endif
