/* Turns a graph into a program: buffers, strided views and a flat list of steps. */
#ifndef TN_LOWER_LOWER_H
#define TN_LOWER_LOWER_H

#include "compiler/backend/plan/plan.h"
#include "compiler/graph/graph.h"

/* Fills a zeroed program, which the caller frees even after a failure, plans it and packs its weights. The graph is
 * rewritten on the way but keeps its meaning; the program does not point into it. */
tenon_status tn_lower(tn_graph *graph, tn_goal goal, tn_program *program, tenon_error *error);

#endif
