/* The one path by which an operator enters a graph: infer, then skip it, fold it or append it. */
#ifndef TN_GRAPH_ADD_NODE_H
#define TN_GRAPH_ADD_NODE_H

#include "compiler/graph/builder_state.h"

/* Any operator. Writes all its results, or NULLs and returns false. `attrs` may be NULL if it has none. */
bool tn_add_node(tn_builder *b, tn_op op, const tn_attrs *attrs, tn_value *const *inputs, int input_count,
                 tn_value **results);

/* For two sizes that a layer needs equal, though none of its nodes does. False if they never are. A run checks the
 * rest. */
bool tn_expect_equal(tn_builder *b, int64_t size, int64_t other);

/* The numbers of a value that a few nodes compute from quantised constants, as a constant. Any other value is returned
 * as it is. */
tn_value *tn_fold_dequantized(tn_builder *b, tn_value *value);

/* Sizes as an int64 tensor of at most TN_MAX_LISTED elements, which is a constant unless one of them is open. */
tn_value *tn_size_tensor(tn_builder *b, const int64_t *sizes, tn_shape shape);

#endif
