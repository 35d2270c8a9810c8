/* Many files leave their batch open, yet work only where it is 1. */
#ifndef TN_GRAPH_BATCH_H
#define TN_GRAPH_BATCH_H

#include "compiler/graph/graph.h"

/* Of the inputs' leading sizes that have no range. The answer is no if the nodes accept them at 1 and not at 2, or if
 * one has a size that no port or node gives. */
tenon_status tn_batch_may_vary(const tn_graph *graph, bool *may_vary, tenon_error *error);

#endif
