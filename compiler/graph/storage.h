/* How the builder makes values, within the limits. */
#ifndef TN_GRAPH_STORAGE_H
#define TN_GRAPH_STORAGE_H

#include "compiler/graph/builder_state.h"

/* These check the type, and fail the build as builder.h describes. */
tn_value *tn_new_value(tn_builder *b, const tn_type *type);
tn_value *tn_new_constant(tn_builder *b, const tn_type *type, void **data);

/* Shares the data of another graph's constant, which is not quantised. Either graph may be freed first. */
tn_value *tn_borrow_constant(tn_builder *b, const tn_value *source);

#endif
