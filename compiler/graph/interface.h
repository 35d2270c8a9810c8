/* Adds a graph's inputs, outputs and states. Importers declare their inputs with tn_declare_inputs, in ports.h. */
#ifndef TN_GRAPH_INTERFACE_H
#define TN_GRAPH_INTERFACE_H

#include "compiler/graph/builder_state.h"

tn_value *tn_add_input(tn_builder *b, const char *name, tn_type type);
void tn_add_output(tn_builder *b, const char *name, tn_value *value);

/* Returns the state's current value. Until tn_update_state is called with it, the state never changes. */
tn_value *tn_add_state(tn_builder *b, tn_value *initial);
void tn_update_state(tn_builder *b, const tn_value *current, tn_value *next);

#endif
