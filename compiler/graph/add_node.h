/* The one path by which an operator enters a graph: infer, then skip it, fold it or append it. */
#ifndef TN_GRAPH_ADD_NODE_H
#define TN_GRAPH_ADD_NODE_H

#include "compiler/graph/builder_state.h"

/* Any operator. Writes all its results, or NULLs and returns false. `attrs` may be NULL if it has none. */
bool tn_add_node(tn_builder *b, tn_op op, const tn_attrs *attrs, tn_value *const *inputs, int input_count,
                 tn_value **results);

/* The numbers of a value that a few nodes compute from quantised constants, as a constant. Any other value is returned
 * as it is. */
tn_value *tn_fold_dequantized(tn_builder *b, tn_value *value);

/* The code in bounded/ is made of builder calls, so the builder reaches it only through these. */
typedef struct tn_bounded_hooks {
    /* Adds a node that reads a padded tensor. */
    bool (*add_node)(tn_builder *b, const tn_node *node, tn_value **results);
    /* Gives a new node's result its `entries`, or returns a constant if they all are constants. */
    tn_value *(*follow_sizes)(tn_builder *b, const tn_node *node, tn_value *result);
    /* The shape of a padded tensor, as int64. */
    tn_value *(*shape_of)(tn_builder *b, const tn_value *x);
} tn_bounded_hooks;

#endif
