/* The check that the kernels compute integers exactly as the reference evaluator does. */
#ifndef TN_SIMULATE_EXACT_H
#define TN_SIMULATE_EXACT_H

#include "compiler/report/simulate/layers.h"

/* Any two NaNs count as the same, since their sign and payload depend on the CPU. */
bool tn_same_bits(tenon_dtype dtype, const void *a, const void *b, size_t bytes);

/* Lists the inputs and results of a fused graph's integer operators, each once, and without constants. Those inside a
 * loop or a branch cannot be shown, and are left out. */
tenon_status tn_list_integer_values(const tn_graph *fused, tn_watch_list *values, tn_arena *arena, tenon_error *error);

/* `shown` has what the kernels computed for each of those values. Evaluates every integer operator on the kernels' own
 * inputs, counts it in `findings`, and describes there the first that differs. */
tenon_status tn_check_integer_nodes(const tn_graph *fused, const tn_watch_list *values, const tn_watched *shown,
                                    tenon_findings *findings, tenon_error *error);

#endif
