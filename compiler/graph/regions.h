/* A region is the stretch of a graph's nodes between the markers of a loop, or of one side of a branch. Its nodes may
 * read any value from outside it, but its own values leave it only through the marker that closes it. */
#ifndef TN_GRAPH_REGIONS_H
#define TN_GRAPH_REGIONS_H

#include "compiler/graph/graph.h"

static inline bool tn_is_marker(const tn_node *node)
{
    return node->op >= TN_OP_LOOP_BEGIN && node->op <= TN_OP_CARRIED;
}

/* The LOOP_BEGIN or IF_BEGIN that a marker belongs to. */
const tn_node *tn_first_marker(const tn_node *marker);

typedef struct tn_carried {
    tn_value *const *values;
    int count;
} tn_carried;

/* Of LOOP_BEGIN, LOOP_END, IF_ELSE or IF_END. */
tn_carried tn_carried_by(const tn_node *marker);

/* Where a node's result may be read, in indices of nodes: after `first`, up to the marker `last` that closes its
 * region. Outside any region `last` is the number of nodes. A marker's token belongs to the nodes that follow it. */
typedef struct tn_reach {
    size_t first, last;
} tn_reach;

/* Gives one reach per value id, in `arena`. Fails if a value is read beyond its own. */
tenon_status tn_find_reaches(const tn_graph *graph, tn_arena *arena, tn_reach **reaches, tenon_error *error);
tenon_status tn_check_regions(const tn_graph *graph, tenon_error *error);

#endif
