#ifndef TN_PROGRAM_UNBUNDLE_H
#define TN_PROGRAM_UNBUNDLE_H

#include "compiler/backend/program/program.h"
#include "tenon/runtime.h"

/* Fills an empty program, to be freed even after a failure, from a model of an open bundle. The program borrows the
 * steps and the weights, so the bundle must stay open and neither may be changed. */
tenon_status tn_unbundle_model(const tenon_model *model, tn_program *program, tenon_error *error);

#endif
