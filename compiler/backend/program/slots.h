/* The fields of a program's steps that name slots, and the numbers that they stand for. */
#ifndef TN_PROGRAM_SLOTS_H
#define TN_PROGRAM_SLOTS_H

#include "compiler/backend/program/program.h"

/* NULL if the field is a plain number. */
static inline const tn_slot_range *tn_range_of_field(const tn_program *program, uint32_t field)
{
    return field - TN_FIRST_SLOT_FIELD < program->slots.count ? &program->slots.items[field - TN_FIRST_SLOT_FIELD]
                                                              : NULL;
}

typedef enum tn_estimate {
    TN_TYPICAL,
    TN_MOST
} tn_estimate;

/* Puts a number in each field of a record that names a slot, and returns how many do. Lists them in `patches`, unless
 * that is NULL. */
size_t tn_fill_slot_fields(const tn_program *program, tn_estimate estimate, tn_step *record, tn_patch *patches);

/* A product or a window with numbers for all its sizes. They need not agree with each other. */
tn_image_step tn_estimated_image(const tn_program *program, const tn_image_step *s, tn_estimate estimate);

#endif
