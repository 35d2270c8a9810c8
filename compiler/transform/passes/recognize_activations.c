/* Exporters spell one activation in many ways, which differ in where the constants go. So each side of a function is
 * reduced to its coefficients, and those are compared. */
#include "compiler/transform/passes/rules.h"

#include <math.h>

#define MAX_DEPTH 6 /* of a formula's parts */
#define DEGREE 3
#define TOLERANCE 1e-6 /* a few roundings of a float32 constant */
#define MAX_OFFSET 16  /* a larger one, applied after the scale, would cancel digits */

/* scale * x + offset. */
typedef struct line {
    tn_value *x;
    double scale, offset;
} line;

/* Coefficient i goes with the i-th power. */
typedef struct polynomial {
    double at[DEGREE + 1];
} polynomial;

static bool near(double actual, double expected)
{
    return fabs(actual - expected) <= TOLERANCE * (expected != 0 ? fabs(expected) : 1);
}

/* If `node`, which computes l->x, is arithmetic with a scalar, restates the line in terms of its operand. */
static bool peel(line *l, const tn_node *node)
{
    double number;
    if (tn_match_scalar(node, TN_FN_ADD, &l->x, &number))
        l->offset += l->scale * number;
    else if (tn_match_scalar(node, TN_FN_SUB, &l->x, &number))
        l->offset -= l->scale * number;
    else if (tn_match_scalar(node, TN_FN_MUL, &l->x, &number))
        l->scale *= number;
    else if (tn_match_scalar(node, TN_FN_DIV, &l->x, &number) && number != 0)
        l->scale /= number;
    else
        return false;
    return true;
}

/* Stops at a value that is read twice, as an activation's input is. */
static line peel_all(line l)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        line next = l;
        if (!peel(&next, tn_private_producer(l.x)))
            break;
        l = next;
    }
    return l;
}

static line line_of(tn_value *value)
{
    return peel_all((line){value, 1, 0});
}

static bool multiply(const polynomial *left, const polynomial *right, polynomial *product)
{
    polynomial result = {0};
    for (int i = 0; i <= DEGREE; i++) {
        for (int j = 0; j <= DEGREE; j++) {
            double term = left->at[i] * right->at[j];
            if (i + j <= DEGREE)
                result.at[i + j] += term;
            else if (term != 0)
                return false;
        }
    }
    *product = result;
    return true;
}

/* An absent power must be exactly absent, since x can be large. */
static bool same_polynomial(const polynomial *actual, const polynomial *expected)
{
    for (int i = 0; i <= DEGREE; i++)
        if (expected->at[i] != 0 ? !near(actual->at[i], expected->at[i]) : actual->at[i] != 0)
            return false;
    return true;
}

static bool polynomial_in(const tn_value *x, const tn_value *value, int depth, polynomial *result)
{
    *result = (polynomial){.at[1] = value == x};
    if (value == x || tn_is_scalar(value, &result->at[0]))
        return true;
    const tn_node *node = value->producer;
    polynomial left, right;
    if (depth == 0 || !node || node->op != TN_OP_ELEMENTWISE || node->input_count != 2 ||
        !polynomial_in(x, node->inputs[0], depth - 1, &left) || !polynomial_in(x, node->inputs[1], depth - 1, &right))
        return false;

    switch (node->attrs.elementwise.function) {
    case TN_FN_ADD:
    case TN_FN_SUB:
        for (int i = 0; i <= DEGREE; i++)
            result->at[i] = left.at[i] + (tn_is_function(node, TN_FN_SUB) ? -right.at[i] : right.at[i]);
        return true;
    case TN_FN_MUL:
        return multiply(&left, &right, result);
    case TN_FN_DIV:
        return node->inputs[1]->data && right.at[0] != 0 && multiply(&left, &(polynomial){{1 / right.at[0]}}, result);
    default:
        return false;
    }
}

/* An activation is x * (scale * gate(argument) + offset), where the argument is a polynomial in x. */
typedef struct gated_form {
    tn_function activation, gate;
    double scale, offset;
    polynomial argument;
} gated_form;

#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

/* CLAMP stands here for the one from 0 to 1. */
static const gated_form gated_forms[] = {
    {TN_FN_SILU, TN_FN_SIGMOID, 1, 0, {{0, 1}}},
    {TN_FN_HARD_SWISH, TN_FN_CLAMP, 1, 0, {{0.5, 1.0 / 6}}},
    {TN_FN_GELU, TN_FN_ERF, 0.5, 0.5, {{0, M_SQRT1_2}}},
    {TN_FN_GELU_TANH, TN_FN_TANH, 0.5, 0.5, {{0, SQRT_2_OVER_PI, 0, 0.044715 * SQRT_2_OVER_PI}}},
    /* As float16 models hold those constants. A result differs by 3e-5 at most. */
    {TN_FN_GELU, TN_FN_ERF, 0.5, 0.5, {{0, 0.70703125}}},
    {TN_FN_GELU, TN_FN_ERF, 0.5, 0.5, {{0, 1 / 1.4140625}}},
    {TN_FN_GELU_TANH, TN_FN_TANH, 0.5, 0.5, {{0, 0.79785156, 0, 0.044708252 * 0.79785156}}},
};

/* Restates a clamp or hard sigmoid as a clamp from 0 to 1, by adjusting what is outside it and its argument. */
static bool to_unit_clamp(const tn_node *gate, line *outside, polynomial *argument)
{
    double alpha = gate->attrs.elementwise.alpha, beta = gate->attrs.elementwise.beta, scale = alpha, offset = beta;
    if (tn_is_function(gate, TN_FN_CLAMP) && alpha < beta && isfinite(beta - alpha)) {
        scale = 1 / (beta - alpha);
        offset = -alpha * scale;
        outside->offset += outside->scale * alpha;
        outside->scale *= beta - alpha;
    } else if (!tn_is_function(gate, TN_FN_HARD_SIGMOID)) {
        return false;
    }
    for (int i = 0; i <= DEGREE; i++)
        argument->at[i] *= scale;
    argument->at[0] += offset;
    return true;
}

/* A gate is smooth unless it is made of straight pieces. */
static tn_value *recognize_gated(tn_builder *b, const tn_node *product, int gate_side, bool smooth)
{
    line linear = line_of(product->inputs[1 - gate_side]), outside = line_of(product->inputs[gate_side]);
    const tn_node *gate = tn_private_producer(outside.x);
    polynomial argument;
    if (!gate || gate->op != TN_OP_ELEMENTWISE || linear.offset != 0 ||
        !tn_same_shape(&linear.x->type.shape, &product->outputs[0]->type.shape) ||
        !polynomial_in(linear.x, gate->inputs[0], MAX_DEPTH, &argument))
        return NULL;
    tn_function function = gate->attrs.elementwise.function;
    if (function == TN_FN_CLAMP || function == TN_FN_HARD_SIGMOID) {
        if (smooth || !to_unit_clamp(gate, &outside, &argument))
            return NULL;
        function = TN_FN_CLAMP;
    }

    for (size_t i = 0; i < TN_COUNT(gated_forms); i++) {
        const gated_form *form = &gated_forms[i];
        double gain = outside.scale / form->scale;
        bool same = form->gate == function && gain != 0 && near(outside.offset / gain, form->offset) &&
                    same_polynomial(&argument, &form->argument);
        gain *= linear.scale;
        if (same && isnormal((float)gain))
            return tn_affine(b, tn_unary(b, form->activation, linear.x), near(gain, 1) ? 1 : gain, 0);
    }
    return NULL;
}

static tn_value *recognize_hard_sigmoid(tn_builder *b, const tn_node *node)
{
    line outside = {node->outputs[0], 1, 0};
    const tn_node *clamp = node;
    if (peel(&outside, node)) {
        outside = peel_all(outside);
        clamp = tn_private_producer(outside.x);
    }
    if (!tn_is_function(clamp, TN_FN_CLAMP))
        return NULL;
    line inside = line_of(clamp->inputs[0]);
    if (clamp == node && inside.x == node->inputs[0])
        return NULL;
    polynomial argument = {{inside.offset, inside.scale}};
    if (!to_unit_clamp(clamp, &outside, &argument) || !near(outside.scale, 1) || !near(outside.offset, 0) ||
        !isnormal((float)argument.at[1]) || !(fabs(argument.at[0]) <= MAX_OFFSET))
        return NULL;
    return tn_activation(b, TN_FN_HARD_SIGMOID, inside.x, (float)argument.at[1], (float)argument.at[0]);
}

/* max(x, slope * x). */
static tn_value *recognize_leaky_relu(tn_builder *b, const tn_node *maximum, int scaled_side)
{
    tn_value *x;
    double slope;
    if (!tn_match_scalar(maximum->inputs[scaled_side]->producer, TN_FN_MUL, &x, &slope) ||
        x != maximum->inputs[1 - scaled_side] || !(slope > 0 && slope < 1))
        return NULL;
    return tn_activation(b, TN_FN_LEAKY_RELU, x, (float)slope, 0);
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    tn_value *found = recognize_hard_sigmoid(b, node);
    for (int side = 0; side < 2 && !found; side++) {
        if (tn_is_function(node, TN_FN_MUL))
            found = recognize_gated(b, node, side, false);
        else if (tn_is_function(node, TN_FN_MAX))
            found = recognize_leaky_relu(b, node, side);
    }
    return found;
}

/* A formula that ends in a factor is recognised before it, with a gain that the factor then undoes. */
static tn_value *cancel_gain(const tn_node *node)
{
    tn_value *scaled, *activation;
    double factor, gain;
    if (!tn_match_scalar(node, TN_FN_MUL, &scaled, &factor) ||
        !tn_match_scalar(scaled->producer, TN_FN_MUL, &activation, &gain) || factor * gain != 1)
        return NULL;
    bool gelu = tn_function_producer(activation, TN_FN_GELU) || tn_function_producer(activation, TN_FN_GELU_TANH);
    return gelu ? activation : NULL;
}

static tn_value *recognize_smooth(tn_builder *b, const tn_node *node)
{
    tn_value *found = cancel_gain(node);
    for (int side = 0; side < 2 && !found && tn_is_function(node, TN_FN_MUL); side++)
        found = recognize_gated(b, node, side, true);
    return found;
}

tenon_status tn_recognize_activations(tn_graph *graph, tenon_error *error)
{
    TN_TRY(tn_apply_formula_rule(graph, recognize_smooth, error));
    return tn_apply_inexact_rule(graph, recognize, error);
}
