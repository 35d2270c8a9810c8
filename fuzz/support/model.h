/* Takes a model from an importer through the rest of the compiler, and runs it. */
#ifndef TN_FUZZ_MODEL_H
#define TN_FUZZ_MODEL_H

#include "compiler/import/import.h"
#include "fuzz/support/target.h"

void fuzz_model(const char *framework, const tn_source *source);

#endif
