/* Brings attention to one form: a product, a scale, a mask, a softmax and a product, with nothing between them.
 * tn_fuse_attention later makes that one operator. */
#include "compiler/transform/passes/rules.h"

#define SMALLEST_SCALE 1e-3 /* a smaller one might be there to keep the product from overflowing */

static const tn_node *plain_product(const tn_node *node)
{
    return node && node->op == TN_OP_MATMUL && !node->inputs[2] ? node : NULL;
}

/* ---- Scales of the queries and the keys move to the scores ---- */

static tn_value *unscaled(tn_value *operand, double *scale)
{
    const tn_node *node = tn_private_producer(operand);
    tn_value *x;
    double factor;
    if (tn_match_scalar(node, TN_FN_DIV, &x, &factor))
        factor = 1 / factor;
    else if (!tn_match_scalar(node, TN_FN_MUL, &x, &factor))
        return operand;
    if (!(factor >= SMALLEST_SCALE && factor <= 1))
        return operand;
    *scale *= factor;
    return x;
}

static tn_value *scaled_afterwards(tn_builder *b, const tn_value *scores)
{
    const tn_node *product = plain_product(tn_private_producer(scores));
    if (!product || product->inputs[0]->from_constants || product->inputs[1]->from_constants ||
        product->inputs[1]->data)
        return NULL;
    double scale = 1;
    tn_value *operands[3] = {0};
    for (int i = 0; i < 2; i++)
        operands[i] = unscaled(product->inputs[i], &scale);
    return scale == 1 ? NULL : tn_affine(b, tn_rebuild(b, product, &product->attrs, operands), scale, 0);
}

static tn_value *gather_scales(tn_builder *b, const tn_node *softmax)
{
    tn_value *scores = scaled_afterwards(b, softmax->inputs[0]);
    const tn_node *masked = tn_private_producer(softmax->inputs[0]);
    for (int side = 0; side < 2 && !scores && tn_is_function(masked, TN_FN_ADD); side++)
        scores = tn_add(b, scaled_afterwards(b, masked->inputs[side]), masked->inputs[1 - side]);
    return scores ? tn_rebuild(b, softmax, &softmax->attrs, &scores) : NULL;
}

/* ---- PyTorch's guard against a query that sees no key moves to the result, which is smaller ---- */

/* The x of `x is NaN ? 0 : x`; otherwise NULL. */
static tn_value *guarded(const tn_value *value)
{
    const tn_node *select = tn_private_producer(value);
    double fill;
    if (!tn_is_function(select, TN_FN_SELECT) || !tn_is_scalar(select->inputs[1], &fill) || fill != 0)
        return NULL;
    tn_value *x = select->inputs[2];
    const tn_node *negation = tn_function_producer(select->inputs[0], TN_FN_NOT);
    const tn_node *equal = negation ? tn_function_producer(negation->inputs[0], TN_FN_EQUAL) : NULL;
    return equal && equal->inputs[0] == x && equal->inputs[1] == x && tn_same_type(&x->type, &value->type) ? x : NULL;
}

/* A row of a softmax is all NaN or has none, so the guard gives a row of zeros. Their product with a column of values
 * is 0, or NaN if one is not finite; and only such a column can make the product with another row NaN. */
static tn_value *defer_guard(tn_builder *b, const tn_node *product)
{
    tn_value *weights = guarded(product->inputs[0]), *values = product->inputs[1];
    const tn_node *softmax = tn_producer(weights, TN_OP_SOFTMAX);
    if (!softmax || softmax->attrs.softmax.log || softmax->attrs.softmax.axis != weights->type.shape.rank - 1)
        return NULL;
    tn_value *result = tn_matmul(b, weights, values, NULL);
    tn_value *zeros = tn_with_scalar(b, TN_FN_MUL, values, 0);
    tn_value *blank_row = tn_reduce(b, TN_REDUCE_SUM, zeros, 1U << (values->type.shape.rank - 2), true);
    return tn_select(b, tn_binary(b, TN_FN_EQUAL, result, result), result, blank_row);
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    if (node->outputs[0]->type.dtype != TENON_FLOAT32)
        return NULL;
    if (node->op == TN_OP_SOFTMAX)
        return gather_scales(b, node);
    return plain_product(node) ? defer_guard(b, node) : NULL;
}

/* Rounding changes only ahead of a softmax, whose last bits nothing can rely on. */
tenon_status tn_recognize_attention(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, recognize, error);
}
