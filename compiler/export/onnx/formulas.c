/* Elementwise functions that ONNX lacks, or defines for fewer cases, written with other functions. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/ops/functions.h"

#include <math.h>

static tn_value *below_zero(tn_builder *b, tn_value *x)
{
    return tn_with_scalar(b, TN_FN_LESS, x, 0);
}

/* x * (1 + s) / 2 */
static tn_value *gate_by(tn_builder *b, tn_value *x, tn_value *s)
{
    return tn_with_scalar(b, TN_FN_MUL, tn_mul(b, x, tn_with_scalar(b, TN_FN_ADD, s, 1)), 0.5);
}

static tn_value *hard_swish(tn_builder *b, const tn_node *node)
{
    return tn_mul(b, node->inputs[0], tn_activation(b, TN_FN_HARD_SIGMOID, node->inputs[0], 1.0F / 6, 0.5F));
}

static tn_value *silu(tn_builder *b, const tn_node *node)
{
    return tn_mul(b, node->inputs[0], tn_unary(b, TN_FN_SIGMOID, node->inputs[0]));
}

static tn_value *gelu(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    return gate_by(b, x, tn_unary(b, TN_FN_ERF, tn_with_scalar(b, TN_FN_DIV, x, M_SQRT2)));
}

static tn_value *gelu_tanh(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_value *cubic = tn_with_scalar(b, TN_FN_MUL, tn_with_scalar(b, TN_FN_POW, x, 3), 0.044715);
    return gate_by(b, x, tn_unary(b, TN_FN_TANH, tn_with_scalar(b, TN_FN_MUL, tn_add(b, x, cubic), sqrt(M_2_PI))));
}

static tn_value *floor_mod(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    if (!tn_is_float(x->type.dtype))
        return NULL;
    tn_value *rest = tn_binary(b, TN_FN_TRUNC_MOD, x, y);
    tn_value *signs_differ = below_zero(b, tn_mul(b, rest, tn_unary(b, TN_FN_SIGN, y)));
    return tn_select(b, signs_differ, tn_add(b, rest, y), rest);
}

/* ONNX Runtime takes integers through double. */
static tn_value *trunc_mod(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    return tn_is_float(x->type.dtype) ? NULL : tn_sub(b, x, tn_mul(b, tn_div(b, x, y), y));
}

static tn_value *prelu(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (x->type.dtype == TENON_FLOAT32 && tn_same_shape(tn_result_shape(node), &x->type.shape))
        return NULL;
    tn_value *negative = below_zero(b, x);
    return tn_select(b, negative, tn_mul(b, x, node->inputs[1]), x);
}

/* BitShift is for unsigned types, and undefined for a count past their width. */
static bool is_plain_shift(const tn_value *count)
{
    tenon_dtype dtype = count->type.dtype;
    if (dtype == TENON_UINT64 && tn_function_producer(count, TN_FN_FLOOR_MOD)) { /* as shift_bits() leaves it */
        double modulus;
        return tn_is_uniform(count->producer->inputs[1], &modulus) && modulus == 64;
    }
    if (tn_is_signed(dtype) || dtype == TENON_UINT16 || !count->data)
        return false;
    for (int64_t i = 0; i < tn_element_count(&count->type); i++)
        if (tn_load_real(dtype, count->data, i) >= 8 * (double)tenon_dtype_size(dtype))
            return false;
    return true;
}

static tn_value *shift_bits(tn_builder *b, tn_function direction, tn_value *x, tn_value *count)
{
    if (!x)
        return NULL;
    tn_value *bits = tn_cast(b, x, TENON_UINT64);
    count = tn_cast(b, count, TENON_UINT64);
    bits = tn_binary(b, direction, bits, tn_with_scalar(b, TN_FN_FLOOR_MOD, count, 64));
    tn_value *in_range = tn_cast(b, tn_with_scalar(b, TN_FN_LESS, count, 64), TENON_UINT64);
    return tn_cast(b, tn_mul(b, bits, in_range), x->type.dtype);
}

/* The complement of negative numbers, whose sign then survives a right shift. It is its own inverse. */
static tn_value *complement_where(tn_builder *b, tn_value *negative, tn_value *x)
{
    return tn_select(b, negative, tn_sub(b, tn_scalar_like(b, x, -1), x), x);
}

static tn_value *shift(tn_builder *b, const tn_node *node)
{
    tn_function direction = node->attrs.elementwise.function;
    tn_value *x = node->inputs[0], *count = node->inputs[1];
    if (is_plain_shift(count))
        return NULL;
    if (direction == TN_FN_SHIFT_LEFT || !tn_is_signed(x->type.dtype))
        return shift_bits(b, direction, x, count);
    tn_value *negative = below_zero(b, x);
    return complement_where(b, negative, shift_bits(b, direction, complement_where(b, negative, x), count));
}

/* Each gives the node's result, or NULL if ONNX's own operator suits this node. */
static tn_value *(*const formulas[TN_FN_COUNT])(tn_builder *b, const tn_node *node) = {
    [TN_FN_HARD_SWISH] = hard_swish, [TN_FN_SILU] = silu,           [TN_FN_GELU] = gelu,
    [TN_FN_GELU_TANH] = gelu_tanh,   [TN_FN_FLOOR_MOD] = floor_mod, [TN_FN_TRUNC_MOD] = trunc_mod,
    [TN_FN_PRELU] = prelu,           [TN_FN_SHIFT_LEFT] = shift,    [TN_FN_SHIFT_RIGHT] = shift,
};

bool tn_has_formula(tn_function function)
{
    return formulas[function] != NULL;
}

tn_value *tn_expand_function(tn_builder *b, const tn_node *node, int opset)
{
    tn_function function = node->attrs.elementwise.function;
    int first_opset = tn_function_definition_of(function)->onnx.opset;
    bool has_operator = first_opset && opset >= first_opset;
    return formulas[function] && !has_operator ? formulas[function](b, node) : NULL;
}
