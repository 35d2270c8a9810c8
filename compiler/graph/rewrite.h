/* The one way in which passes change a graph. */
#ifndef TN_GRAPH_REWRITE_H
#define TN_GRAPH_REWRITE_H

#include "compiler/graph/builder.h"

/* Looks at one node, whose inputs are already rewritten. To replace it, builds new nodes, writes one value per result
 * and returns true. Nodes that it builds and does not use are swept away. */
typedef bool tn_rule(tn_builder *b, const tn_node *node, tn_value **results, void *context);

/* Offers each node to the rule once, in order, with a sweep before and after; markers and new nodes are not offered. A
 * replacement must have the type of the value that it replaces, and takes over its name and its `uses`. */
tenon_status tn_rewrite(tn_graph *graph, tn_rule *rule, void *context, tenon_error *error);

/* The same, again until the rule replaces nothing. So each replacement must be simpler than what it replaces. */
tenon_status tn_rewrite_fully(tn_graph *graph, tn_rule *rule, void *context, tenon_error *error);

#endif
