/* Takes a model from an importer through the rest of the compiler, and runs it. */
#ifndef TN_FUZZ_MODEL_H
#define TN_FUZZ_MODEL_H

#include "compiler/import/import.h"
#include "fuzz/support/target.h"

void fuzz_model(const tn_framework *framework, const uint8_t *data, size_t size);

#endif
