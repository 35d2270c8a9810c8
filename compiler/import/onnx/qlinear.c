/* Operators on quantised integers: the standard's and ONNX Runtime's. Most dequantise, call the float operator's
 * handler and quantise. A quantised operand is three inputs in a row: integers, scale and zero point. */
#include "compiler/import/onnx/quantization.h"

#define OPERAND_INPUTS 3

/* `axis` is that of the operand's scales, if it has several. */
static tn_value *operand(tn_onnx_op *op, int first, int axis)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[first];
    if (!x)
        return tn_reject(b, "input %d is missing", first);
    if (!tn_onnx_check_integers(b, x, op->inputs[first + 2]))
        return NULL;
    tn_grid grid = tn_onnx_grid(op, first + 1);
    return tn_from_grid(b, x, (tn_grid){tn_onnx_spread(b, grid.scale, x, axis), tn_onnx_spread(b, grid.zero, x, axis)});
}

/* Quantises by the scale at input `first`. With no zero point, the type is that of input 0. */
static tn_value *result(tn_onnx_op *op, tn_value *real, int first)
{
    if (!real)
        return NULL;
    const tn_value *typed = op->inputs[first + 1] ? op->inputs[first + 1] : op->inputs[0];
    tn_grid grid = tn_onnx_grid(op, first);
    if (!grid.scale || !grid.zero)
        return NULL;
    if (grid.scale->type.shape.rank || grid.zero->type.shape.rank)
        return tn_refuse(op->b, "a result with several scales or zero points is not supported");
    return tn_onnx_to_grid(op->b, real, typed->type.dtype, grid);
}

tn_value *tn_onnx_delegate(const tn_onnx_op *op, tn_onnx_handler *handler, tn_value *const *values, int count)
{
    tn_value *inputs[TN_ONNX_MAX_FIXED_INPUTS] = {0};
    for (int i = 0; i < count; i++) {
        if (!values[i])
            return NULL;
        inputs[i] = values[i];
    }
    tn_onnx_op inner = *op;
    inner.inputs = inputs;
    inner.input_count = count;
    return handler(&inner);
}

/* tn_onnx_delegate, for a handler that wants channels first, under ONNX Runtime's attribute channels_last. */
static tn_value *delegate_window(tn_onnx_op *op, tn_onnx_handler *handler, tn_value **values, int count)
{
    if (!tn_onnx_flag(op, "channels_last", false))
        return tn_onnx_delegate(op, handler, values, count);
    values[0] = tn_move_axis(op->b, values[0], -1, 1);
    return tn_move_axis(op->b, tn_onnx_delegate(op, handler, values, count), 1, -1);
}

/* ---- Products ---- */

/* A bias counts in units of the product of the first two operands' scales. */
static tn_value *bias(tn_onnx_op *op, int input, float factor)
{
    tn_builder *b = op->b;
    tn_value *integers = op->inputs[input];
    tn_value *scale = tn_mul(b, tn_onnx_grid(op, 1).scale, tn_onnx_grid(op, OPERAND_INPUTS + 1).scale);
    tn_shape shape;
    if (!scale)
        return NULL;
    if (integers->type.dtype != TENON_INT32 || !tn_broadcast_shapes(&integers->type.shape, &scale->type.shape, &shape))
        return tn_reject(b, "the bias must be int32 with an entry for each scale, not %s",
                         tn_type_text(&integers->type).text);
    tn_grid grid = {tn_with_scalar(b, TN_FN_MUL, scale, factor), tn_scalar(b, TENON_INT32, 0)};
    return tn_from_grid(b, tn_broadcast(b, integers, shape), grid);
}

static bool has_one_input_scale(tn_onnx_op *op)
{
    if (tn_element_count(&op->inputs[1]->type) != 1)
        tn_reject(op->b, "input 1 must be one scale");
    return tn_element_count(&op->inputs[1]->type) == 1;
}

tn_value *tn_onnx_qlinear_conv(tn_onnx_op *op)
{
    enum {
        RESULT = 6,
        BIAS = 8
    };
    if (!has_one_input_scale(op))
        return NULL;
    tn_value *values[3] = {operand(op, 0, 1)};
    values[1] = operand(op, OPERAND_INPUTS, 0);
    values[2] = op->inputs[BIAS] ? bias(op, BIAS, 1) : NULL;
    return result(op, delegate_window(op, tn_onnx_conv, values, op->inputs[BIAS] ? 3 : 2), RESULT);
}

/* The first factor may have a scale for each row, and the second one for each column. */
tn_value *tn_onnx_qlinear_matmul(tn_onnx_op *op)
{
    tn_value *x = operand(op, 0, -2);
    return result(op, tn_matmul(op->b, x, operand(op, OPERAND_INPUTS, -1), NULL), 2 * OPERAND_INPUTS);
}

/* Alpha scales the bias too. Without a scale for the result, that is float. */
tn_value *tn_onnx_qgemm(tn_onnx_op *op)
{
    enum {
        BIAS = 6,
        RESULT
    };
    if (!has_one_input_scale(op))
        return NULL;
    tn_value *values[3] = {operand(op, 0, 0)};
    values[1] = operand(op, OPERAND_INPUTS, tn_onnx_flag(op, "transB", false) ? 0 : 1);
    values[2] = op->inputs[BIAS] ? bias(op, BIAS, tn_onnx_float(op, "alpha", 1)) : NULL;
    tn_value *real = tn_onnx_delegate(op, tn_onnx_gemm, values, op->inputs[BIAS] ? 3 : 2);
    return op->inputs[RESULT] ? result(op, real, RESULT) : real;
}

/* ---- The rest of ONNX Runtime's ---- */

tn_value *tn_onnx_qlinear_binary(tn_onnx_op *op)
{
    tn_value *x = operand(op, 0, -1);
    return result(op, tn_binary(op->b, (tn_function)op->variant, x, operand(op, OPERAND_INPUTS, -1)),
                  2 * OPERAND_INPUTS);
}

/* The attribute `opset` says which Softmax is meant. The axis is the last by default in both. */
static tn_value *softmax(tn_onnx_op *op)
{
    int64_t version = tn_onnx_size(op, "opset");
    op->version = tn_onnx_has(op, "axis") ? version : TN_ONNX_NEWEST_OPSET;
    return tn_onnx_softmax(op);
}

tn_value *tn_onnx_qlinear_unary(tn_onnx_op *op)
{
    static const struct {
        tn_onnx_handler *handler;
        int variant;
        bool windowed;
    } forms[] = {
        [TN_ONNX_QLINEAR_AVERAGE_POOL] = {tn_onnx_average_pool, 0, true},
        [TN_ONNX_QLINEAR_GLOBAL_POOL] = {tn_onnx_global_pool, TN_REDUCE_MEAN, true},
        [TN_ONNX_QLINEAR_LEAKY_RELU] = {tn_onnx_leaky_relu, 0, false},
        [TN_ONNX_QLINEAR_MEAN] = {tn_onnx_reduce, TN_REDUCE_MEAN, false},
        [TN_ONNX_QLINEAR_SIGMOID] = {tn_onnx_unary, TN_FN_SIGMOID, false},
        [TN_ONNX_QLINEAR_SOFTMAX] = {softmax, TN_ONNX_SOFTMAX, false},
    };
    int form = op->variant;
    op->variant = forms[form].variant;
    tn_value *x = has_one_input_scale(op) ? operand(op, 0, -1) : NULL;
    tn_value *real = forms[form].windowed ? delegate_window(op, forms[form].handler, &x, 1)
                                          : tn_onnx_delegate(op, forms[form].handler, &x, 1);
    return result(op, real, OPERAND_INPUTS);
}

/* The result's scale and zero point come first. */
tn_value *tn_onnx_qlinear_concat(tn_onnx_op *op)
{
    int count = op->input_count / OPERAND_INPUTS;
    if (op->input_count % OPERAND_INPUTS != 2)
        return tn_reject(op->b, "it needs a scale and a zero point for the result and for each part");
    tn_value **parts = tn_builder_array(op->b, (size_t)count, sizeof(tn_value *));
    for (int i = 0; parts && i < count; i++)
        parts[i] = operand(op, 2 + i * OPERAND_INPUTS, -1);
    if (!parts || !tn_onnx_require(op, "axis"))
        return NULL;
    int axis = tn_onnx_axis(op, "axis", 0, op->inputs[2]->type.shape.rank);
    return axis < 0 ? NULL : result(op, tn_concat(op->b, parts, count, axis), 0);
}

tn_value *tn_onnx_qlinear_where(tn_onnx_op *op)
{
    tn_value *if_true = operand(op, 1, -1);
    tn_value *real = tn_select(op->b, op->inputs[0], if_true, operand(op, 1 + OPERAND_INPUTS, -1));
    return result(op, real, 1 + 2 * OPERAND_INPUTS);
}
