#include "compiler/graph/compose.h"

#include <inttypes.h>

tn_value *tn_unsqueeze(tn_builder *b, tn_value *x, int axis)
{
    if (!x)
        return NULL;
    tn_shape shape = x->type.shape;
    if (shape.rank == TN_MAX_RANK)
        return tn_refuse(b, "the result has more than %d dimensions", TN_MAX_RANK);
    axis = tn_normalize_axis(b, axis, shape.rank + 1);
    if (axis < 0)
        return NULL;
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = 1;
    return tn_reshape(b, x, shape);
}

tn_value *tn_squeeze(tn_builder *b, tn_value *x, int axis)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0)
        return NULL;
    tn_shape shape = x->type.shape;
    if (!tn_may_be_equal(shape.dims[axis], 1))
        return tn_reject(b, "cannot remove axis %d of %s, whose size is not 1", axis, tn_shape_text(&shape).text);
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    shape.dims[shape.rank] = 0;
    return tn_reshape(b, x, shape);
}

tn_value *tn_move_axis(tn_builder *b, tn_value *x, int from, int to)
{
    from = tn_axis_of(b, x, from);
    to = tn_axis_of(b, x, to);
    if (from < 0 || to < 0)
        return NULL;
    tn_shape permutation = {.rank = x->type.shape.rank};
    for (int i = 0; i < permutation.rank; i++) {
        int among_others = i - (i > to);
        permutation.dims[i] = i == to ? from : among_others + (among_others >= from);
    }
    return tn_transpose(b, x, permutation);
}

tn_value *tn_along_axis(tn_builder *b, tn_value *vector, int axis, int rank)
{
    if (!vector)
        return NULL;
    if (rank > TN_MAX_RANK)
        return tn_refuse(b, "the result has more than %d dimensions", TN_MAX_RANK);
    axis = tn_normalize_axis(b, axis, rank);
    if (axis < 0)
        return NULL;
    tn_shape shape = {.rank = rank - axis, .dims = {tn_element_count(&vector->type)}};
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = 1;
    return tn_reshape(b, vector, shape);
}

tn_value *tn_shape_of(tn_builder *b, const tn_value *x, tenon_dtype dtype)
{
    return x ? tn_cast(b, tn_size_list(b, x->type.shape.dims, x->type.shape.rank), dtype) : NULL;
}

tn_value *tn_stack(tn_builder *b, tn_value *const *parts, int count, int axis)
{
    if (count < 1)
        return tn_reject(b, "there is nothing to stack");
    tn_value **expanded = tn_value_list(b, count);
    if (!expanded)
        return NULL;
    for (int i = 0; i < count; i++)
        expanded[i] = tn_unsqueeze(b, parts[i], axis);
    return tn_concat(b, expanded, count, axis);
}

/* Repeats each block made of the axes from `split` on, which multiplies the size of `axis`. */
static tn_value *repeat_blocks(tn_builder *b, tn_value *x, int axis, int split, int64_t repeats)
{
    if (repeats < 0)
        return tn_reject(b, "cannot repeat axis %d %" PRId64 " times", axis, repeats);
    if (repeats == 1)
        return x;
    tn_shape shape = x->type.shape;
    if (shape.dims[axis] == 1) {
        shape.dims[axis] = repeats;
        return tn_broadcast(b, x, shape);
    }

    int64_t blocks = tn_shape_product(&shape, 0, split), block = tn_shape_product(&shape, split, shape.rank);
    x = tn_broadcast(b, tn_reshape(b, x, TN_SHAPE(blocks, 1, block)), TN_SHAPE(blocks, repeats, block));
    if (!x)
        return NULL;
    shape.dims[axis] = tn_size_mul(shape.dims[axis], repeats);
    return tn_reshape(b, x, shape);
}

tn_value *tn_tile(tn_builder *b, tn_value *x, tn_shape repeats)
{
    if (x && repeats.rank != x->type.shape.rank)
        return tn_reject(b, "there are %d repeat counts for %d dimensions", repeats.rank, x->type.shape.rank);
    for (int axis = 0; x && axis < repeats.rank; axis++)
        x = repeat_blocks(b, x, axis, axis, repeats.dims[axis]);
    return x;
}

tn_value *tn_repeat(tn_builder *b, tn_value *x, int axis, int64_t repeats)
{
    axis = tn_axis_of(b, x, axis);
    return axis < 0 ? NULL : repeat_blocks(b, x, axis, axis + 1, repeats);
}
