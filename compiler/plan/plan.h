#ifndef TN_PLAN_PLAN_H
#define TN_PLAN_PLAN_H

#include "compiler/program/program.h"

/* Gives each working buffer its offset, reusing the memory of those that are dead, and empties unused buffers. */
tenon_status tn_plan_memory(tn_program *program, tenon_error *error);

#endif
