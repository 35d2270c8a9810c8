/* Tensors whose size along one axis is decided as the model runs, up to a capacity.
 *
 * While a model is imported, such a tensor is a padded tensor: a value whose type has the capacity as its size, and
 * which no node reads. Its `bound` names the two values that nodes do read: the whole tensor, whose spare entries are
 * arbitrary, and the count of entries in use. The builder turns each operator on a padded tensor into operators on
 * those two, or refuses it, and an output becomes a TN_OP_TRIM. So the finished graph is static like any other.
 *
 * An importer must not pass a padded tensor to code that would mistake its capacity for its size. The calls here follow
 * builder.h's rules, and their axes count from the start. */
#ifndef TN_GRAPH_BOUNDED_H
#define TN_GRAPH_BOUNDED_H

#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"

/* ---- values.c ---- */

/* The first `count` entries of x along the axis. */
tn_value *tn_make_bounded(tn_builder *b, tn_value *x, int axis, tn_value *count);

/* A padded tensor at its capacity, with a scalar in its spare entries. Any other x is returned unchanged. */
tn_value *tn_fill_spare(tn_builder *b, tn_value *x, tn_value *fill);

/* An int64 scalar, and a list of them. */
tn_value *tn_size_along(tn_builder *b, const tn_value *x, int axis);
tn_value *tn_bounded_shape(tn_builder *b, const tn_value *x);

/* x, in a run where the scalar `holds` is true. Any other run fails, as for an index that is out of range. */
tn_value *tn_checked(tn_builder *b, tn_value *x, tn_value *holds);
tn_value *tn_checked_equal(tn_builder *b, tn_value *count, tn_value *other);

/* Makes negative indices count from the start. An index that is out of range for `sizes` becomes so large that using it
 * fails the run. */
tn_value *tn_checked_indices(tn_builder *b, tn_value *indices, tn_value *sizes);

/* Refuses the layer because of the padded tensors among these values. Some may be NULL. */
tn_value *tn_refuse_bounded(tn_builder *b, tn_value *const *values, int count);

static inline bool tn_is_bounded_along(const tn_value *x, int axis)
{
    return x && x->bound && x->bound->axis == axis;
}

/* ---- rules.c ---- */

/* Gives the builder its hooks. Call it before any padded tensor is made. */
void tn_allow_bounded(tn_builder *b);

/* ---- branch.c ---- */

/* tn_build_branch, where a result that is bounded on either side is bounded after it. */
bool tn_build_bounded_branch(tn_builder *b, tn_value *condition, tn_branch_side *side, void *user, tn_value **results,
                             int count);

/* ---- sizes.c: shapes that hold a count are followed entry by entry, so that their other entries stay constant ---- */

/* See tn_bounded_hooks. */
tn_value *tn_follow_sizes(tn_builder *b, const tn_node *node, tn_value *result);

/* One element of any list of integers, as an int64 scalar. */
tn_value *tn_list_entry(tn_builder *b, tn_value *list, int64_t index);

/* If such a scalar is known to be from 0 to some number, that number; otherwise -1. */
int64_t tn_capacity_of(const tn_value *size);

/* ---- operators.c: each takes sizes that need not be constant, and an x that need not be bounded ---- */

/* int64 [count, rank]: where x is not zero, in row-major order. */
tn_value *tn_nonzero(tn_builder *b, tn_value *x);

/* The same for flattened x, as [count]. */
tn_value *tn_nonzero_positions(tn_builder *b, tn_value *x);

/* x[start:stop], as in Python. */
tn_value *tn_bounded_slice(tn_builder *b, tn_value *x, int axis, tn_value *start, tn_value *stop);
tn_value *tn_bounded_top_k(tn_builder *b, tn_value *x, int axis, tn_value *k, bool largest, tn_value **indices);

/* Broadcasts x and a shape together. */
tn_value *tn_bounded_expand(tn_builder *b, tn_value *x, tn_value *shape);

/* ---- The same, but x is bounded ---- */

/* One size may be -1. With `zero_copies`, a 0 stands for x's own size there. */
tn_value *tn_bounded_reshape(tn_builder *b, tn_value *x, tn_value *shape, bool zero_copies);

/* Pads the end of the bounded axis up to a fixed size. `amount` must have been computed as that size minus the count.
 */
tn_value *tn_pad_to_fixed_size(tn_builder *b, tn_value *x, tn_value *amount, tn_value *fill);

/* tn_gather_elements, where x, the indices or both are bounded along `axis`. */
tn_value *tn_bounded_gather_elements(tn_builder *b, tn_value *x, tn_value *indices, int axis);

#endif
