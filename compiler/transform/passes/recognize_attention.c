/* Moves the scales of attention's queries and keys to its scores, where tn_fuse_attention looks for them. */
#include "compiler/transform/passes/rules.h"

#define SMALLEST_SCALE 1e-3 /* a smaller one might be there to keep the product from overflowing */

static const tn_node *plain_product(const tn_node *node)
{
    return node && node->op == TN_OP_MATMUL && !node->inputs[2] ? node : NULL;
}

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

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    return node->op == TN_OP_SOFTMAX && node->outputs[0]->type.dtype == TENON_FLOAT32 ? gather_scales(b, node) : NULL;
}

/* Rounding changes only ahead of a softmax, whose last bits nothing can rely on. */
tenon_status tn_recognize_attention(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, recognize, error);
}
