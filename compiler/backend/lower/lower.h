/* Turns a graph into a program: buffers, strided views and a flat list of steps. */
#ifndef TN_LOWER_LOWER_H
#define TN_LOWER_LOWER_H

#include "compiler/backend/program/program.h"
#include "compiler/graph/graph.h"

/* Rounding to 8 bits magnifies the least difference between CPUs, so such a model is made reproducible. */
bool tn_has_integer_layers(const tn_graph *graph);

/* Rewrites the forms of operators that no step computes. The graph keeps its meaning. */
tenon_status tn_legalize_for(tn_graph *graph, const tn_target *target, tenon_error *error);

/* Fills a zeroed program from such a graph, and the caller frees it even after a failure. It points into the graph
 * until its weights are packed. */
tenon_status tn_lower(tn_graph *graph, const tn_target *target, tn_program *program, tenon_error *error);

#endif
