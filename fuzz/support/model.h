/* Takes a model from an importer through the rest of the compiler, and runs it. */
#ifndef TN_FUZZ_MODEL_H
#define TN_FUZZ_MODEL_H

#include "compiler/import/import.h"
#include "fuzz/support/target.h"

void fuzz_model(void (*import)(tn_builder *b, const tn_source *source), const tn_source *source);

#endif
