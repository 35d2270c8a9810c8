#include "compiler/transform/passes/permute.h"

#include "compiler/graph/ops/definition.h"

tn_shape tn_chain_permutations(const tn_shape *first, const tn_shape *second)
{
    tn_shape chained = {.rank = second->rank};
    for (int i = 0; i < second->rank; i++)
        chained.dims[i] = first->dims[second->dims[i]];
    return chained;
}

bool tn_keeps_order(const tn_shape *shape, const tn_shape *permutation)
{
    int64_t previous = -1;
    for (int i = 0; i < permutation->rank; i++) {
        int64_t axis = permutation->dims[i];
        if (shape->dims[axis] == 1)
            continue;
        if (axis < previous)
            return false;
        previous = axis;
    }
    return true;
}

tn_shape tn_invert_permutation(const tn_shape *permutation)
{
    tn_shape inverse = {.rank = permutation->rank};
    for (int i = 0; i < permutation->rank; i++)
        inverse.dims[permutation->dims[i]] = i;
    return inverse;
}

tn_shape tn_channels_last_permutation(int rank)
{
    tn_shape permutation = {.rank = rank};
    for (int i = 1; i < rank; i++)
        permutation.dims[i] = i + 1 < rank ? i + 1 : 1;
    return permutation;
}

bool tn_can_permute(const tn_node *node)
{
    return tn_definition(node->op)->permute != NULL;
}

bool tn_permute_attrs(const tn_node *node, const tn_shape *permutation, tn_attrs *attrs)
{
    *attrs = node->attrs;
    return tn_can_permute(node) && tn_definition(node->op)->permute(node, permutation, attrs);
}

/* ---- Reshapes ---- */

static int next_long_axis(const tn_shape *shape, int axis)
{
    while (axis < shape->rank && shape->dims[axis] == 1)
        axis++;
    return axis;
}

/* For each result axis, the source axis at which its group starts. A group is a run of axes on each side of the
 * reshape with the same number of elements. */
static bool find_origins(const tn_shape *source, const tn_shape *permutation, const tn_shape *result, int *origins)
{
    tn_shape input = tn_chain_permutations(source, permutation);
    int64_t consumed = 1, produced = 1;
    int next = 0, origin = 0, previous = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        bool starts_group = consumed == produced;
        produced = tn_size_mul(produced, result->dims[axis]);
        for (; tn_size_mod(consumed, produced) != 0; starts_group = false) {
            next = next_long_axis(&input, next);
            if (next == input.rank) /* only a run can tell that the two sides agree */
                return false;
            int from = (int)permutation->dims[next];
            if (starts_group)
                origin = from;
            else if (from != next_long_axis(source, previous + 1))
                return false;
            previous = from;
            consumed = tn_size_mul(consumed, input.dims[next++]);
        }
        origins[axis] = origin;
    }
    return next_long_axis(&input, next) == input.rank;
}

bool tn_permute_reshape(const tn_shape *source, const tn_shape *permutation, const tn_shape *result, tn_shape *order)
{
    int origins[TN_MAX_RANK] = {0};
    if (!find_origins(source, permutation, result, origins))
        return false;

    /* An axis of size 1 could go anywhere. Beside the next spatial axis, it keeps a change of layout recognisable. */
    for (int axis = result->rank - 3; axis > 0; axis--)
        if (result->dims[axis] == 1 && origins[axis] == origins[0])
            origins[axis] = origins[axis + 1];

    *order = TN_SCALAR;
    for (int origin = 0; origin < TN_MAX_RANK; origin++)
        for (int axis = 0; axis < result->rank; axis++)
            if (origins[axis] == origin)
                order->dims[order->rank++] = axis;
    return true;
}
