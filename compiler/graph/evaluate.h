/* The reference evaluator: plain loops that define what each operator computes. Sums are taken in double. It folds
 * constants and is what the kernels are tested against, so it shares no code with them. */
#ifndef TN_GRAPH_EVALUATE_H
#define TN_GRAPH_EVALUATE_H

#include "compiler/graph/graph.h"

/* One pointer per input (NULL for an absent one) and per result, each to dense data of that value's type. `limits`
 * may be NULL; through them the caller can cancel a long evaluation. */
tenon_status tn_evaluate_node(const tn_node *node, const void *const *inputs, void *const *results,
                              const tenon_limits *limits, tenon_error *error);

/* One pointer per port. `states` holds one buffer per state, read and then updated; NULL starts from the initial
 * values and keeps nothing. */
tenon_status tn_evaluate_graph(const tn_graph *graph, const void *const *inputs, void *const *outputs,
                               void *const *states, tenon_error *error);

#endif
