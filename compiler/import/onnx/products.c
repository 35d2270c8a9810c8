/* Matrix products. */
#include "compiler/import/onnx/operators.h"

#include <math.h>

tn_value *tn_onnx_matmul(tn_onnx_op *op)
{
    return tn_matmul(op->b, op->inputs[0], op->inputs[1], NULL);
}

static tn_value *gemm_operand(tn_onnx_op *op, int index, const char *transposed)
{
    tn_value *x = op->inputs[index];
    if (!tn_onnx_flag(op, transposed, false) || x->type.shape.rank < 2)
        return x;
    tn_value *moved = tn_move_axis(op->b, x, -1, -2);
    if (moved && moved->data && moved->block != x->block)
        op->spent = x;
    return moved;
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
