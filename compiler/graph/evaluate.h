/* The reference evaluator: plain loops that define what each operator computes. Sums are taken in double. It folds
 * constants and is what the kernels are tested against, so it shares no code with them. */
#ifndef TN_GRAPH_EVALUATE_H
#define TN_GRAPH_EVALUATE_H

#include "compiler/graph/graph.h"

/* Of a node whose sizes are fixed. One pointer per input (NULL for an absent one) and per result, each to dense data of
 * that value's type. `limits` may be NULL; through them the caller can cancel a long evaluation. */
tenon_status tn_evaluate_node(const tn_node *node, const void *const *inputs, void *const *results,
                              const tenon_limits *limits, tenon_error *error);

/* One pointer per port. `states` holds one buffer per state, read and then updated; NULL starts from the initial
 * values and keeps nothing. */
tenon_status tn_evaluate_graph(const tn_graph *graph, const void *const *inputs, void *const *outputs,
                               void *const *states, tenon_error *error);

/* The same for inputs with open sizes. `variables` has a number for each of the graph's: the caller sets those of the
 * inputs and states, and the call sets the others. Data are dense for their shapes at those numbers. */
tenon_status tn_evaluate_graph_at(const tn_graph *graph, int64_t *variables, const void *const *inputs,
                                  void *const *outputs, void *const *states, tenon_error *error);

#endif
