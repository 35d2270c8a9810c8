#ifndef TN_PLAN_PLAN_H
#define TN_PLAN_PLAN_H

#include "compiler/program/program.h"

/* Joins steps over images into chains, where the results between them would not fit in the cache. */
tenon_status tn_form_chains(tn_program *program, tenon_error *error);

/* Gives each working buffer its offset, reusing the memory of those that are dead, and empties unused buffers. */
tenon_status tn_plan_memory(tn_program *program, tenon_error *error);

/* Moves a program's outputs to memory that a bundle's other models leave alone, and plans it again. */
tenon_status tn_dedicate_outputs(tn_program *program, tenon_error *error);

#endif
