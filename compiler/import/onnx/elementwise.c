/* Arithmetic, logic and casts. */
#include "compiler/graph/grid.h"
#include "compiler/import/onnx/operators.h"

#include <math.h>

tn_value *tn_onnx_unary(tn_onnx_op *op)
{
    return tn_unary(op->b, (tn_function)op->variant, op->inputs[0]);
}

/* The second input. Before opset 7 it lined up with the first from a given axis, not from the end. */
static tn_value *second_operand(tn_onnx_op *op)
{
    tn_value *y = op->inputs[1];
    if (op->version >= 7)
        return y;
    if (!tn_onnx_flag(op, "broadcast", false) || !tn_onnx_has(op, "axis")) {
        tn_onnx_ignore(op, "axis");
        return y;
    }
    int rank = op->inputs[0]->type.shape.rank, axis = tn_onnx_axis(op, "axis", 0, rank);
    if (axis < 0)
        return NULL;
    while (y && axis + y->type.shape.rank < rank)
        y = tn_unsqueeze(op->b, y, -1);
    return y;
}

tn_value *tn_onnx_binary(tn_onnx_op *op)
{
    return tn_binary(op->b, (tn_function)op->variant, op->inputs[0], second_operand(op));
}

tn_value *tn_onnx_swapped_binary(tn_onnx_op *op)
{
    return tn_binary(op->b, (tn_function)op->variant, second_operand(op), op->inputs[0]);
}

tn_value *tn_onnx_variadic(tn_onnx_op *op)
{
    tn_value *result = op->inputs[0];
    for (int i = 1; i < op->input_count; i++)
        result = tn_binary(op->b, (tn_function)op->variant, result, op->inputs[i]);
    return result;
}

tn_value *tn_onnx_mean(tn_onnx_op *op)
{
    return tn_with_scalar(op->b, TN_FN_DIV, tn_onnx_variadic(op), op->input_count);
}

tn_value *tn_onnx_pow(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *base = op->inputs[0], *exponent = second_operand(op);
    tenon_dtype dtype = base->type.dtype, working = dtype;
    if (tn_is_integer(dtype) && op->inputs[1]->type.dtype != dtype)
        working = tn_is_float(op->inputs[1]->type.dtype) ? TENON_FLOAT64 : TENON_INT64;
    return tn_cast(b, tn_binary(b, TN_FN_POW, tn_cast(b, base, working), tn_cast(b, exponent, working)), dtype);
}

tn_value *tn_onnx_mod(tn_onnx_op *op)
{
    tn_function function = tn_onnx_flag(op, "fmod", false) ? TN_FN_TRUNC_MOD : TN_FN_FLOOR_MOD;
    return tn_binary(op->b, function, op->inputs[0], op->inputs[1]);
}

tn_value *tn_onnx_bit_shift(tn_onnx_op *op)
{
    static const tn_onnx_option directions[] = {{"LEFT", TN_FN_SHIFT_LEFT}, {"RIGHT", TN_FN_SHIFT_RIGHT}, {0}};
    if (!tn_onnx_require(op, "direction"))
        return NULL;
    return tn_binary(op->b, (tn_function)tn_onnx_choice(op, "direction", directions), op->inputs[0], op->inputs[1]);
}

tn_value *tn_onnx_reciprocal(tn_onnx_op *op)
{
    return tn_reciprocal(op->b, op->inputs[0]);
}

tn_value *tn_onnx_where(tn_onnx_op *op)
{
    return tn_select(op->b, op->inputs[0], op->inputs[1], op->inputs[2]);
}

tn_value *tn_onnx_is_nan(tn_onnx_op *op)
{
    return tn_unary(op->b, TN_FN_NOT, tn_binary(op->b, TN_FN_EQUAL, op->inputs[0], op->inputs[0]));
}

tn_value *tn_onnx_is_inf(tn_onnx_op *op)
{
    /* Nothing equals NaN. */
    double high = tn_onnx_flag(op, "detect_positive", true) ? INFINITY : NAN;
    double low = tn_onnx_flag(op, "detect_negative", true) ? -INFINITY : NAN;
    tn_value *is_high = tn_with_scalar(op->b, TN_FN_EQUAL, op->inputs[0], high);
    return tn_binary(op->b, TN_FN_OR, is_high, tn_with_scalar(op->b, TN_FN_EQUAL, op->inputs[0], low));
}

static tn_value *cast_to(tn_onnx_op *op, tenon_dtype dtype)
{
    tn_onnx_ignore(op, "saturate"); /* both are about 8-bit floats */
    tn_onnx_ignore(op, "round_mode");
    tn_value *x = op->inputs[0];
    const char *source = x->producer && x->type.dtype == TENON_INT32 ? x->producer->layer->kind : "";
    if (dtype == TENON_FLOAT32 && (strcmp(source, "MatMulInteger") == 0 || strcmp(source, "ConvInteger") == 0))
        return tn_onnx_real_sums(op->b, x);
    if (dtype == TENON_FLOAT32 && x->type.dtype == TENON_FLOAT16)
        return tn_from_float16_weights(op->b, x);
    return tn_cast(op->b, x, dtype);
}

tn_value *tn_onnx_cast(tn_onnx_op *op)
{
    return tn_onnx_require(op, "to") ? cast_to(op, tn_onnx_dtype(op, "to", TENON_FLOAT32)) : NULL;
}

tn_value *tn_onnx_cast_like(tn_onnx_op *op)
{
    return cast_to(op, op->inputs[1]->type.dtype);
}

tn_value *tn_onnx_identity(tn_onnx_op *op)
{
    return op->inputs[0];
}

tn_value *tn_onnx_dropout(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    int64_t training = 0;
    double ratio = 0.5;
    tn_onnx_ignore(op, "is_test");
    tn_onnx_ignore(op, "ratio");
    tn_onnx_ignore(op, "seed");
    if (op->inputs[2] && !tn_require_integer(op->b, op->inputs[2], "training_mode", &training))
        return NULL;
    if (training && !(op->inputs[1] && tn_is_uniform(op->inputs[1], &ratio) && ratio == 0))
        return tn_refuse(op->b, "training mode is not supported; export the model for inference");
    if (tn_onnx_wants(op, 1))
        op->outputs[1] =
            tn_broadcast(op->b, tn_scalar(op->b, op->version < 10 ? x->type.dtype : TENON_BOOL, 1), x->type.shape);
    return x;
}

tn_value *tn_onnx_expm1(tn_onnx_op *op)
{
    tn_value *x = tn_cast(op->b, op->inputs[0], TENON_FLOAT64);
    return tn_cast(op->b, tn_exp_minus_one(op->b, x), op->inputs[0]->type.dtype);
}

tn_value *tn_onnx_log1p(tn_onnx_op *op)
{
    tn_value *x = tn_cast(op->b, op->inputs[0], TENON_FLOAT64);
    return tn_cast(op->b, tn_log_one_plus(op->b, x), op->inputs[0]->type.dtype);
}
