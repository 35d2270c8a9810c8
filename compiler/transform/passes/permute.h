/* Permutations, and what becomes of an operator when a transpose moves from before it to after it. */
#ifndef TN_PASSES_PERMUTE_H
#define TN_PASSES_PERMUTE_H

#include "compiler/transform/passes/rules.h"

/* Transposing by `first` and then by `second` is transposing by this. */
tn_shape tn_chain_permutations(const tn_shape *first, const tn_shape *second);

/* Whether transposing `shape` leaves the elements in order, by moving only axes of size 1. */
bool tn_keeps_order(const tn_shape *shape, const tn_shape *permutation);

tn_shape tn_invert_permutation(const tn_shape *permutation);

/* Moves axis 1 to the end. */
tn_shape tn_channels_last_permutation(int rank);

/* Whether tn_permute_attrs accepts this operator with some permutation. */
bool tn_can_permute(const tn_node *node);

/* The attributes with which transpose(op(x)) is what the node gives for transpose(x); false if there are none. */
bool tn_permute_attrs(const tn_node *node, const tn_shape *permutation, tn_attrs *attrs);

/* For a non-empty array of shape `source` that is transposed and then reshaped to `result`: the order in which the
 * result's axes lie in the source. False if the reshape joins axes that are apart there. */
bool tn_permute_reshape(const tn_shape *source, const tn_shape *permutation, const tn_shape *result, tn_shape *order);

#endif
