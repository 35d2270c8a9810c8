/* Activations and clamps. */
#include "compiler/import/onnx/operators.h"

#include <math.h>

/* Whether a bound of Clip is left out or is a float32 number, which an activation can hold. */
static bool is_plain_bound(const tn_value *bound, double *number)
{
    return !bound || (bound->type.dtype == TENON_FLOAT32 && tn_is_uniform(bound, number) && !isnan(*number));
}

tn_value *tn_onnx_clip(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    double low = -INFINITY, high = INFINITY;
    if (op->version < 11) {
        low = tn_onnx_float(op, "min", -INFINITY);
        high = tn_onnx_float(op, "max", INFINITY);
    }
    if (is_plain_bound(op->inputs[1], &low) && is_plain_bound(op->inputs[2], &high))
        return tn_clamp(b, x, low, high);
    if (op->inputs[1])
        x = tn_binary(b, TN_FN_MAX, x, tn_reshape(b, op->inputs[1], TN_SCALAR));
    return op->inputs[2] ? tn_binary(b, TN_FN_MIN, x, tn_reshape(b, op->inputs[2], TN_SCALAR)) : x;
}

tn_value *tn_onnx_relu(tn_onnx_op *op)
{
    return tn_relu(op->b, op->inputs[0]);
}

tn_value *tn_onnx_leaky_relu(tn_onnx_op *op)
{
    return tn_activation(op->b, TN_FN_LEAKY_RELU, op->inputs[0], tn_onnx_float(op, "alpha", 0.01F), 0);
}

tn_value *tn_onnx_prelu(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0], *slope = op->inputs[1];
    if (op->version < 7 && slope->type.shape.rank == 1 && x->type.shape.rank > 1)
        slope = tn_along_axis(op->b, slope, 1, x->type.shape.rank);
    return tn_binary(op->b, TN_FN_PRELU, x, slope);
}

tn_value *tn_onnx_elu(tn_onnx_op *op)
{
    return tn_activation(op->b, TN_FN_ELU, op->inputs[0], tn_onnx_float(op, "alpha", 1), 0);
}

tn_value *tn_onnx_selu(tn_onnx_op *op)
{
    tn_value *elu = tn_activation(op->b, TN_FN_ELU, op->inputs[0], tn_onnx_float(op, "alpha", 1.6732632F), 0);
    return tn_with_scalar(op->b, TN_FN_MUL, elu, tn_onnx_float(op, "gamma", 1.050701F));
}

tn_value *tn_onnx_celu(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    float alpha = tn_onnx_float(op, "alpha", 1);
    tn_value *curve = tn_affine(b, tn_unary(b, TN_FN_EXP, tn_with_scalar(b, TN_FN_DIV, x, alpha)), alpha, -alpha);
    return tn_select(b, tn_with_scalar(b, TN_FN_LESS, x, 0), curve, x);
}

tn_value *tn_onnx_hard_sigmoid(tn_onnx_op *op)
{
    float alpha = tn_onnx_float(op, "alpha", 0.2F), beta = tn_onnx_float(op, "beta", 0.5F);
    return tn_activation(op->b, TN_FN_HARD_SIGMOID, op->inputs[0], alpha, beta);
}

tn_value *tn_onnx_gelu(tn_onnx_op *op)
{
    static const tn_onnx_option forms[] = {{"none", TN_FN_GELU}, {"tanh", TN_FN_GELU_TANH}, {0}};
    return tn_unary(op->b, (tn_function)tn_onnx_choice(op, "approximate", forms), op->inputs[0]);
}

tn_value *tn_onnx_swish(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    float alpha = tn_onnx_float(op, "alpha", 1);
    if (alpha == 1)
        return tn_unary(b, TN_FN_SILU, x);
    return tn_mul(b, x, tn_unary(b, TN_FN_SIGMOID, tn_with_scalar(b, TN_FN_MUL, x, alpha)));
}

tn_value *tn_onnx_mish(tn_onnx_op *op)
{
    return tn_mish(op->b, op->inputs[0]);
}

tn_value *tn_onnx_thresholded_relu(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    return tn_zero_unless(op->b, tn_above(op->b, x, tn_onnx_float(op, "alpha", 1)), x);
}

tn_value *tn_onnx_shrink(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = tn_onnx_widen(b, op->inputs[0]);
    float bias = tn_onnx_float(op, "bias", 0), limit = tn_onnx_float(op, "lambd", 0.5F);
    tn_value *lowered = tn_with_scalar(b, TN_FN_SUB, x, bias);
    tn_value *upper = tn_zero_unless(b, tn_above(b, x, limit), lowered);
    tn_value *raised = tn_with_scalar(b, TN_FN_ADD, x, bias);
    return tn_cast(b, tn_select(b, tn_with_scalar(b, TN_FN_LESS, x, -limit), raised, upper), op->inputs[0]->type.dtype);
}

tn_value *tn_onnx_geglu(tn_onnx_op *op)
{
    return tn_mul(op->b, tn_onnx_gelu(op), op->inputs[1]);
}

tn_value *tn_onnx_swiglu(tn_onnx_op *op)
{
    return tn_mul(op->b, tn_onnx_swish(op), op->inputs[1]);
}
