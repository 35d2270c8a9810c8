/* Computes operators on constants while the graph is built. */
#ifndef TN_GRAPH_FOLD_H
#define TN_GRAPH_FOLD_H

#include "compiler/graph/builder_state.h"
#include "compiler/graph/ops/definition.h"

/* False if an input is not a constant, or if the job is better left to the kernels. */
bool tn_is_worth_folding(const tn_graph *graph, const tn_inference *inference);

/* Both fail the build as builder.h describes. */
bool tn_fold(tn_builder *b, const tn_inference *inference, tn_value **results);
tn_value *tn_share_constant(tn_builder *b, const tn_value *source, const tn_type *type);

#endif
