/* Rewrites that keep a graph's meaning, float rounding aside. Each takes time in proportion to the graph. */
#ifndef TN_PASSES_PASSES_H
#define TN_PASSES_PASSES_H

#include "compiler/graph/graph.h"

/* Every pass, in a good order. The result suits both lowering and export. */
tenon_status tn_optimize(tn_graph *graph, tenon_error *error);

#endif
