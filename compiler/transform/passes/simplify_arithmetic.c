#include "compiler/transform/passes/rules.h"

#include <float.h>
#include <limits.h>
#include <math.h>

/* ---- Operands. The operator broadcasts them itself, and any broadcast that is left then follows it ---- */

static tn_value *smallest_form(tn_builder *b, tn_value *operand)
{
    double number;
    if (tn_producer(operand, TN_OP_BROADCAST) && !tn_checks_sizes(operand->producer))
        operand = operand->producer->inputs[0];
    if (operand->type.shape.rank > 0 && tn_is_uniform(operand, &number))
        return tn_constant(b, operand->type.dtype, TN_SCALAR, operand->data);
    return operand;
}

static tn_value *shrink_operands(tn_builder *b, const tn_node *node)
{
    if (node->op != TN_OP_ELEMENTWISE)
        return NULL;
    tn_value *operands[3] = {0};
    bool changed = false;
    for (int i = 0; i < node->input_count; i++) {
        operands[i] = smallest_form(b, node->inputs[i]);
        changed |= operands[i] != node->inputs[i];
    }
    if (!changed || tn_checks_sizes(node))
        return NULL;
    return tn_broadcast(b, tn_rebuild(b, node, &node->attrs, operands), node->outputs[0]->type.shape);
}

/* ---- Functions ---- */

static tn_value *drop_identity(const tn_node *node)
{
    static const struct {
        tn_function function;
        double neutral;
    } identities[] = {{TN_FN_ADD, 0}, {TN_FN_SUB, 0}, {TN_FN_MUL, 1}, {TN_FN_DIV, 1}, {TN_FN_POW, 1}};

    tn_value *x;
    double number;
    for (size_t i = 0; i < TN_COUNT(identities); i++)
        if (tn_match_scalar(node, identities[i].function, &x, &number) && number == identities[i].neutral)
            return x;
    if (tn_is_function(node, TN_FN_SELECT) && tn_is_scalar(node->inputs[0], &number)) {
        x = node->inputs[number != 0 ? 1 : 2];
        return tn_same_shape(&x->type.shape, &node->outputs[0]->type.shape) ? x : NULL;
    }
    return NULL;
}

static tn_value *expand_power(tn_builder *b, tn_value *x, double exponent)
{
    if (exponent == 2)
        return tn_mul(b, x, x);
    if (exponent == 3)
        return tn_mul(b, tn_mul(b, x, x), x);
    if (!tn_is_float(x->type.dtype))
        return NULL;
    if (exponent == 0.5)
        return tn_unary(b, TN_FN_SQRT, x);
    return exponent == -1 ? tn_reciprocal(b, x) : NULL;
}

static bool is_bounded_clamp(const tn_node *node)
{
    return tn_is_function(node, TN_FN_CLAMP) && !isnan(node->attrs.elementwise.alpha) &&
           !isnan(node->attrs.elementwise.beta);
}

/* Joins a clamp that x may come from. */
static tn_value *merged_clamp(tn_builder *b, tn_value *x, double low, double high)
{
    const tn_node *inner = tn_private_producer(x);
    if (!is_bounded_clamp(inner))
        return tn_clamp(b, x, low, high);
    const tn_elementwise_attrs *first = &inner->attrs.elementwise;
    return tn_clamp(b, inner->inputs[0], fmin(fmax(first->alpha, low), high), fmin(fmax(first->beta, low), high));
}

static tn_value *simplify_function(tn_builder *b, const tn_node *node)
{
    tn_value *x = drop_identity(node);
    if (x)
        return x;
    double number;
    if (tn_match_scalar(node, TN_FN_POW, &x, &number))
        return expand_power(b, x, number);
    if (node->outputs[0]->type.dtype != TENON_FLOAT32)
        return NULL;

    if (tn_match_scalar(node, TN_FN_PRELU, &x, &number))
        return tn_activation(b, TN_FN_LEAKY_RELU, x, (float)number, 0);
    if (tn_match_scalar(node, TN_FN_MAX, &x, &number) && !isnan(number))
        return merged_clamp(b, x, number, INFINITY);
    if (tn_match_scalar(node, TN_FN_MIN, &x, &number) && !isnan(number))
        return merged_clamp(b, x, -INFINITY, number);
    if (is_bounded_clamp(node) && is_bounded_clamp(tn_private_producer(node->inputs[0])))
        return merged_clamp(b, node->inputs[0], node->attrs.elementwise.alpha, node->attrs.elementwise.beta);
    return NULL;
}

/* ---- Casts ---- */

static int significant_bits(tenon_dtype dtype)
{
    switch (dtype) {
    case TENON_BOOL:
        return 1;
    case TENON_FLOAT16:
        return 11;
    case TENON_FLOAT32:
        return FLT_MANT_DIG;
    case TENON_FLOAT64:
        return DBL_MANT_DIG;
    default:
        return (int)tenon_dtype_size(dtype) * CHAR_BIT - tn_is_signed(dtype);
    }
}

static bool holds_all_of(tenon_dtype wide, tenon_dtype narrow)
{
    if (!tn_is_float(wide) && (tn_is_float(narrow) || (tn_is_signed(narrow) && !tn_is_signed(wide))))
        return false;
    return significant_bits(wide) >= significant_bits(narrow);
}

static tn_value *simplify_cast(tn_builder *b, const tn_node *node)
{
    const tn_node *inner = tn_producer(node->inputs[0], TN_OP_CAST);
    if (!inner || !tn_is_plain(inner))
        return NULL;
    tenon_dtype from = inner->inputs[0]->type.dtype, by = inner->attrs.dtype, to = node->attrs.dtype;
    /* On the way to uint64 a negative float saturates, but a negative integer wraps. */
    if (!holds_all_of(by, from) || (tn_is_signed(from) && tn_is_float(by) && to == TENON_UINT64))
        return NULL;
    return tn_cast(b, inner->inputs[0], to);
}

static tn_value *simplify(tn_builder *b, const tn_node *node)
{
    if (node->op == TN_OP_CAST)
        return simplify_cast(b, node);
    return node->op == TN_OP_ELEMENTWISE ? simplify_function(b, node) : NULL;
}

tenon_status tn_simplify_arithmetic(tn_graph *graph, tenon_error *error)
{
    TN_TRY(tn_apply_rule(graph, shrink_operands, error));
    return tn_apply_rule(graph, simplify, error);
}
