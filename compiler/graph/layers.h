/* Records the source's layers, and the names that it gives to tensors. */
#ifndef TN_GRAPH_LAYERS_H
#define TN_GRAPH_LAYERS_H

#include "compiler/graph/builder_state.h"

/* A source's name as the graph keeps it, in UTF-8. Gives "" for NULL, and after failing the build. */
const char *tn_copy_name(tn_builder *b, const char *name);

/* Starts a source layer: lists it in the graph and makes it the builder's. Both strings are copied. */
void tn_begin_layer(tn_builder *b, const char *name, const char *kind);

/* Records a result of the current layer under the source's name (copied), and returns `value`. */
tn_value *tn_name_result(tn_builder *b, tn_value *value, const char *name);

/* Lets `value` be found by a name that tn_copy_name gave. A value that passes unchanged through several layers answers
 * to all their names, and keeps the first. */
bool tn_name_value(tn_builder *b, tn_value *value, const char *copied_name);

#endif
