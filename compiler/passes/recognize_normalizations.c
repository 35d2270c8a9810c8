/* ONNX had no layer normalisation before opset 17, so exporters wrote d / sqrt(mean(d * d) + epsilon). */
#include "compiler/passes/rules.h"

#include <math.h>

#define DEVIATION_USES 3 /* twice in the square, and once above the line */

static const tn_node *private_mean(const tn_value *value)
{
    const tn_node *node = tn_private_producer(value);
    return node && node->op == TN_OP_REDUCE && node->attrs.reduce.kind == TN_REDUCE_MEAN ? node : NULL;
}

/* The x of a deviation that is x - mean(x) and serves nothing else; otherwise NULL. */
static tn_value *uncentered(const tn_value *deviation, uint32_t axes)
{
    const tn_node *difference = tn_function_producer(deviation, TN_FN_SUB);
    const tn_node *mean = difference && deviation->uses <= DEVIATION_USES ? private_mean(difference->inputs[1]) : NULL;
    return mean && mean->attrs.reduce.axes == axes && mean->inputs[0] == difference->inputs[0] ? mean->inputs[0] : NULL;
}

static tn_value *recognize_quotient(tn_builder *b, tn_value *deviation, const tn_value *divisor)
{
    const tn_node *root = tn_private_producer(divisor);
    tn_value *variance;
    double epsilon;
    if (!tn_is_function(root, TN_FN_SQRT) ||
        !tn_match_scalar(tn_private_producer(root->inputs[0]), TN_FN_ADD, &variance, &epsilon) || epsilon < 0 ||
        !isfinite(epsilon))
        return NULL;
    const tn_node *mean = private_mean(variance), *square = mean ? tn_private_producer(mean->inputs[0]) : NULL;
    if (!square || !tn_is_function(square, TN_FN_MUL) || square->inputs[0] != deviation ||
        square->inputs[1] != deviation)
        return NULL;
    tn_value *x = uncentered(deviation, mean->attrs.reduce.axes);
    return tn_normalize_axes(b, x ? x : deviation, mean->attrs.reduce.axes, x != NULL, (float)epsilon);
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    if (tn_is_function(node, TN_FN_DIV))
        return recognize_quotient(b, node->inputs[0], node->inputs[1]);
    for (int side = 0; side < 2 && tn_is_function(node, TN_FN_MUL); side++) {
        const tn_node *inverse = tn_private_producer(node->inputs[side]);
        double numerator;
        if (tn_is_function(inverse, TN_FN_DIV) && inverse->inputs[0]->type.shape.rank == 0 &&
            tn_is_scalar(inverse->inputs[0], &numerator) && numerator == 1)
            return recognize_quotient(b, node->inputs[1 - side], inverse->inputs[1]);
    }
    return NULL;
}

tenon_status tn_recognize_normalizations(tn_graph *graph, tenon_error *error)
{
    return tn_apply_formula_rule(graph, recognize, error);
}
