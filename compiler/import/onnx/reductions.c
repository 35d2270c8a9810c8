/* Operators that combine elements along axes: reductions, matrix products, softmax and losses. */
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

tn_value *tn_onnx_top_k(tn_onnx_op *op)
{
    int axis = tn_onnx_axis(op, "axis", -1, op->inputs[0]->type.shape.rank);
    int64_t k = 0;
    if (op->version < 10)
        k = tn_onnx_size(op, "k");
    else if (!op->inputs[1])
        return tn_reject(op->b, "input 1 is missing");
    else if (!tn_require_integer(op->b, op->inputs[1], "K", &k))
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

tn_value *tn_onnx_matmul(tn_onnx_op *op)
{
    return tn_matmul(op->b, op->inputs[0], op->inputs[1], NULL);
}

static tn_value *gemm_operand(tn_onnx_op *op, int index, const char *transposed)
{
    tn_value *x = op->inputs[index];
    return tn_onnx_flag(op, transposed, false) && x->type.shape.rank > 1 ? tn_move_axis(op->b, x, -1, -2) : x;
}

static tn_value *scaled(tn_builder *b, tn_value *x, float factor)
{
    return factor == 1 ? x : tn_with_scalar(b, TN_FN_MUL, x, factor);
}

tn_value *tn_onnx_gemm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    bool any_rank = op->version >= 29;
    if (!tn_onnx_rank(op, 0, any_rank ? 1 : 2, any_rank ? TN_MAX_RANK : 2) || !tn_onnx_rank(op, 1, 2, 2) ||
        !tn_onnx_rank(op, 2, 0, op->inputs[0]->type.shape.rank))
        return NULL;
    float alpha = tn_onnx_float(op, "alpha", 1), beta = tn_onnx_float(op, "beta", 1);
    tn_onnx_ignore(op, "broadcast"); /* opset 6 had to ask for it */
    tn_value *x = gemm_operand(op, 0, "transA"), *y = gemm_operand(op, 1, "transB");
    if (!x || !y)
        return NULL;
    if (!tn_is_float(x->type.dtype) && (alpha != truncf(alpha) || beta != truncf(beta)))
        return tn_refuse(b, "a fractional alpha or beta is not supported for integers");
    tn_value *addend = op->inputs[2] && beta != 0 ? scaled(b, op->inputs[2], beta) : NULL;
    if (!addend)
        return scaled(b, tn_matmul(b, x, y, NULL), alpha);
    tn_shape shape = x->type.shape;
    int64_t columns = shape.dims[shape.rank - 1] = y->type.shape.dims[1];
    bool same_for_all_rows = tn_shape_product(&addend->type.shape, 0, addend->type.shape.rank - 1) == 1;
    if (alpha == 1 && same_for_all_rows)
        return tn_matmul(b, x, y, tn_broadcast(b, tn_reshape(b, addend, TN_SHAPE(-1)), TN_SHAPE(columns)));
    tn_value *product = scaled(b, tn_matmul(b, x, y, NULL), alpha);
    return tn_add(b, product, tn_broadcast(b, addend, shape));
}

tn_value *tn_onnx_grouped_matmul(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *groups = op->inputs[2];
    if (!tn_onnx_rank(op, 0, 2, 2) || !tn_onnx_rank(op, 1, 3, 3) || !tn_onnx_rank(op, 2, 2, 2) ||
        !tn_onnx_rank(op, 3, 2, 2))
        return NULL;
    tn_value *weights = tn_onnx_flag(op, "transB", false) ? tn_move_axis(b, op->inputs[1], 2, 1) : op->inputs[1];
    /* Every group's product is smaller than a copy of the chosen weights for each row. */
    tn_value *all = tn_move_axis(b, tn_matmul(b, op->inputs[0], weights, NULL), 1, 0);
    return tn_batch_gather(b, op->inputs[3] ? tn_add(b, all, op->inputs[3]) : all, groups, 1, 1);
}

tn_value *tn_onnx_einsum(tn_onnx_op *op)
{
    if (!tn_onnx_require(op, "equation"))
        return NULL;
    return tn_einsum(op->b, tn_onnx_string(op, "equation", ""), op->inputs, op->input_count);
}

/* Inputs 1 and 2 are the labels and the classes' weights. */
static tn_value *likelihood_loss(tn_onnx_op *op, tn_value *log_probabilities)
{
    enum {
        MEAN,
        SUM,
        NONE
    };
    static const tn_onnx_option reductions[] = {{"mean", MEAN}, {"sum", SUM}, {"none", NONE}, {0}};
    tn_builder *b = op->b;
    tn_value *labels = tn_cast(b, op->inputs[1], TENON_INT64), *zero = tn_scalar_like(b, op->inputs[0], 0);
    tn_value *ignored = tn_filled(b, TENON_BOOL, op->inputs[1]->type.shape, 0);
    if (tn_onnx_has(op, "ignore_index")) {
        ignored = tn_with_scalar(b, TN_FN_EQUAL, labels, (double)tn_onnx_int(op, "ignore_index", 0));
        labels = tn_select(b, ignored, tn_scalar(b, TENON_INT64, 0), labels);
    }
    tn_value *weights = op->inputs[2] ? tn_gather(b, op->inputs[2], labels, 0) : tn_scalar_like(b, zero, 1);
    tn_value *picked = tn_squeeze(b, tn_gather_elements(b, log_probabilities, tn_unsqueeze(b, labels, 1), 1), 1);
    tn_value *losses = tn_select(b, ignored, zero, tn_mul(b, tn_unary(b, TN_FN_NEG, picked), weights));
    int reduction = tn_onnx_choice(op, "reduction", reductions);
    if (reduction == NONE)
        return losses;
    uint32_t all = tn_onnx_axes_from(0, op->inputs[1]->type.shape.rank);
    tn_value *total = tn_reduce(b, TN_REDUCE_SUM, losses, all, false);
    if (reduction == SUM)
        return total;
    return tn_div(b, total, tn_reduce(b, TN_REDUCE_SUM, tn_select(b, ignored, zero, weights), all, false));
}

tn_value *tn_onnx_likelihood_loss(tn_onnx_op *op)
{
    return likelihood_loss(op, op->inputs[0]);
}

tn_value *tn_onnx_cross_entropy_loss(tn_onnx_op *op)
{
    tn_value *log_probabilities = tn_softmax(op->b, op->inputs[0], 1, true);
    tn_onnx_set_output(op, 1, log_probabilities);
    return likelihood_loss(op, log_probabilities);
}
