/* Operators that combine elements along axes: reductions, rankings and softmax. */
#include "compiler/graph/entries.h"
#include "compiler/import/onnx/operators.h"

#include <math.h>

/* The axes of a Reduce operator, which became an input in opset `since`. */
static bool read_reduction(tn_onnx_op *op, int since, uint32_t *mask, bool *keep_dims)
{
    int rank = op->inputs[0]->type.shape.rank;
    bool none_by_default = tn_onnx_flag(op, "noop_with_empty_axes", false);
    tn_onnx_list list;
    tn_shape axes;
    if (!tn_onnx_moved_ints(op, "axes", 1, since, &list) ||
        !tn_onnx_axes(op, list, rank, none_by_default ? 0 : rank, &axes))
        return false;
    *mask = tn_onnx_axis_mask(&axes);
    *keep_dims = tn_onnx_flag(op, "keepdims", true);
    return true;
}

tn_value *tn_onnx_reduce(tn_onnx_op *op)
{
    uint32_t axes = 0;
    bool keep_dims = false;
    if (!read_reduction(op, op->variant == TN_REDUCE_SUM ? 13 : 18, &axes, &keep_dims))
        return NULL;
    return tn_reduce(op->b, (tn_reduce_kind)op->variant, op->inputs[0], axes, keep_dims);
}

tn_value *tn_onnx_sum_of(tn_builder *b, tn_onnx_sum_kind kind, tn_value *x, uint32_t axes, bool keep_dims)
{
    if (kind == TN_ONNX_L1)
        return tn_reduce(b, TN_REDUCE_SUM, tn_unary(b, TN_FN_ABS, x), axes, keep_dims);
    if (kind == TN_ONNX_SUM_SQUARE)
        return tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, x, x), axes, keep_dims);
    tn_value *wide = tn_onnx_widen(b, x), *result = NULL;
    if (kind == TN_ONNX_L2)
        result = tn_unary(b, TN_FN_SQRT, tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, wide, wide), axes, keep_dims));
    else if (kind == TN_ONNX_LOG_SUM)
        result = tn_unary(b, TN_FN_LOG, tn_reduce(b, TN_REDUCE_SUM, wide, axes, keep_dims));
    else
        result = tn_log_sum_exp(b, wide, axes, keep_dims);
    return tn_cast(b, result, x->type.dtype);
}

tn_value *tn_onnx_reduce_sum_of(tn_onnx_op *op)
{
    uint32_t axes = 0;
    bool keep_dims = false;
    if (!read_reduction(op, 18, &axes, &keep_dims))
        return NULL;
    return tn_onnx_sum_of(op->b, (tn_onnx_sum_kind)op->variant, op->inputs[0], axes, keep_dims);
}

tn_value *tn_onnx_arg_reduce(tn_onnx_op *op)
{
    int axis = tn_onnx_axis(op, "axis", 0, op->inputs[0]->type.shape.rank);
    bool last = tn_onnx_flag(op, "select_last_index", false), keep_dims = tn_onnx_flag(op, "keepdims", true);
    return axis < 0 ? NULL : tn_arg_reduce(op->b, op->inputs[0], axis, op->variant == TN_REDUCE_MAX, last, keep_dims);
}

tn_value *tn_onnx_cumsum(tn_onnx_op *op)
{
    int64_t given = 0;
    if (!tn_require_integer(op->b, op->inputs[1], "the axis", &given))
        return NULL;
    int axis = tn_normalize_axis(op->b, given, op->inputs[0]->type.shape.rank);
    bool exclusive = tn_onnx_flag(op, "exclusive", false), reverse = tn_onnx_flag(op, "reverse", false);
    return axis < 0 ? NULL : tn_cumsum(op->b, op->inputs[0], axis, exclusive, reverse);
}

/* A K that the data decide needs no bound but the size of the axis. */
static bool read_k(tn_onnx_op *op, int axis, int64_t *k)
{
    tn_value *given = op->inputs[1];
    const tn_entry *known = axis < 0 ? NULL : tn_entries_of(op->b, given);
    if (!known)
        return false;
    int64_t most = tn_most(op->inputs[0]->type.shape.dims[axis]);
    if (known->divisor || (known->low >= 0 && known->high <= (double)most))
        return tn_read_size(op->b, given, "K", k);
    tn_value *number = tn_cast(op->b, tn_reshape(op->b, given, TN_SCALAR), TENON_INT64);
    return tn_measure_size(op->b, number, 0, (int64_t)fmax(fmin(known->high, (double)most), 0), k);
}

tn_value *tn_onnx_top_k(tn_onnx_op *op)
{
    int axis = tn_onnx_axis(op, "axis", -1, op->inputs[0]->type.shape.rank);
    int64_t k = 0;
    if (op->version < 10)
        k = tn_onnx_size(op, "k");
    else if (!op->inputs[1])
        return tn_reject(op->b, "input 1 is missing");
    else if (!read_k(op, axis, &k))
        return NULL;
    if (axis < 0)
        return NULL;
    tn_onnx_ignore(op, "sorted"); /* without it, any order will do */
    tn_value *indices = NULL;
    tn_value *values = tn_top_k(op->b, op->inputs[0], axis, k, tn_onnx_flag(op, "largest", true), &indices);
    tn_onnx_set_output(op, 1, indices);
    return values;
}

static tn_value *hardmax(tn_builder *b, tn_value *x, int axis)
{
    tn_value *best = tn_arg_reduce(b, x, axis, true, false, false);
    return best ? tn_cast(b, tn_one_hot(b, best, x->type.shape.dims[axis], axis), x->type.dtype) : NULL;
}

tn_value *tn_onnx_softmax(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    const tn_shape *shape = &x->type.shape;
    int axis = tn_onnx_axis(op, "axis", op->version < 13 ? 1 : -1, shape->rank);
    if (axis < 0)
        return NULL;
    /* Before opset 13, all the axes from this one on count as one. */
    if (op->version < 13 && tn_shape_product(shape, axis + 1, shape->rank) != 1) {
        x = tn_onnx_as_matrix(op->b, x, axis);
        axis = 1;
    }
    if (op->variant == TN_ONNX_HARDMAX)
        return tn_reshape(op->b, hardmax(op->b, x, axis), *shape);
    return tn_reshape(op->b, tn_softmax(op->b, x, axis, op->variant == TN_ONNX_LOG_SOFTMAX), *shape);
}
