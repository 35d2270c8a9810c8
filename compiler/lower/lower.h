/* Turns a graph into a program: buffers, strided views and a flat list of steps with packed weights. */
#ifndef TN_LOWER_LOWER_H
#define TN_LOWER_LOWER_H

#include "compiler/graph/graph.h"
#include "compiler/lower/targets.h"
#include "compiler/program/program.h"

/* Zeroed, it asks for speed on this CPU. On one target, every goal gives the same bits. */
typedef struct tn_goal {
    const tn_target *target;
    bool least_memory;
    uint64_t ram_limit; /* on the arena; 0 for none */
} tn_goal;

/* Fills a zeroed program, which the caller frees even after a failure, and plans its memory. The graph is rewritten
 * on the way but keeps its meaning; the program does not point into it. */
tenon_status tn_lower(tn_graph *graph, tn_goal goal, tn_program *program, tenon_error *error);

#endif
