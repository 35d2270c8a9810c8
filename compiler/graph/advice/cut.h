/* Finds the --outputs option that keeps the part of a model before its unsupported layers. */
#ifndef TN_GRAPH_ADVICE_CUT_H
#define TN_GRAPH_ADVICE_CUT_H

#include "compiler/graph/builder_state.h"

/* After a refusal, an importer offers each tensor that feeds the refused layer, and each output that it could not hand
 * to tn_add_output. It does so only in the outermost graph: for a refusal inside a loop, a branch or a nested model,
 * it offers what feeds that as a whole. `name` is the source's, and is copied. `value` may be NULL. */
void tn_offer_cut(tn_builder *b, const char *name, const tn_value *value);

/* Appends a line that gives the option, unless following it would fail or would leave nothing worth compiling. */
void tn_advise_cut(const tn_builder *b, tn_buffer *text);

#endif
