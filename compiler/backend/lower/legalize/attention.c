/* Finds softmax(queries keys * scale + mask) values, and makes it one operator. That waits until here, because the
 * quantiser and tn_fuse_integers treat the two products and the softmax one by one. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/graph/rewrite.h"

#include <math.h>

/* The step scales the keys, which must neither overflow nor vanish where the scores would not. */
static bool suits_step(double scale)
{
    return fabs(scale) > 0x1p-16 && fabs(scale) < 0x1p16;
}

tn_value *tn_legalize_attention(tn_builder *b, const tn_node *node)
{
    return suits_step(node->attrs.attention.scale) ? NULL : tn_unroll_attention(b, node);
}

typedef struct scoring {
    const tn_node *product; /* NULL if there is no match */
    float scale;
    tn_value *mask;
} scoring;

/* The producer, if nothing else reads the value. */
static const tn_node *private_producer(const tn_value *value, tn_op op)
{
    return value->uses == 1 ? tn_producer(value, op) : NULL;
}

static const tn_node *private_function(const tn_value *value, tn_function function)
{
    return value->uses == 1 ? tn_function_producer(value, function) : NULL;
}

/* A dense layer is faster by itself, with its weights packed beforehand. */
static bool is_unpacked_product(const tn_node *node)
{
    return node && node->op == TN_OP_MATMUL && !tn_is_dense_layer(node);
}

/* What `value` is a constant multiple of, or else itself. */
static const tn_value *unscaled(const tn_value *value, float *scale)
{
    const tn_node *product = private_function(value, TN_FN_MUL), *quotient = private_function(value, TN_FN_DIV);
    double number;
    *scale = 1;
    for (int side = 0; product && side < 2; side++) {
        if (tn_is_uniform(product->inputs[1 - side], &number) && suits_step(number)) {
            *scale = (float)number;
            return product->inputs[side];
        }
    }
    if (!quotient || !tn_is_uniform(quotient->inputs[1], &number) || !suits_step(1 / number))
        return value;
    *scale = (float)(1 / number);
    return quotient->inputs[0];
}

/* Whether broadcasting to `to` repeats nothing. An open size may have another formula there, such as a mask's. */
static bool fills(const tn_shape *from, const tn_shape *to)
{
    bool same = tn_shapes_may_agree(from, to);
    for (int axis = 0; same && axis < to->rank; axis++) {
        int64_t size = from->dims[axis];
        same = size == to->dims[axis] || (tn_is_open(size) && !tn_may_stretch(size, to->dims[axis]));
    }
    return same;
}

static scoring match_product(const tn_value *value, const tn_shape *shape, tn_value *mask)
{
    scoring found = {.mask = mask};
    value = unscaled(value, &found.scale);
    if (is_unpacked_product(private_producer(value, TN_OP_MATMUL)) && fills(&value->type.shape, shape))
        found.product = value->producer;
    return found;
}

static scoring match_scores(const tn_value *scores)
{
    const tn_node *sum = private_function(scores, TN_FN_ADD);
    if (!sum)
        return match_product(scores, &scores->type.shape, NULL);
    scoring first = match_product(sum->inputs[0], &scores->type.shape, sum->inputs[1]);
    scoring second = match_product(sum->inputs[1], &scores->type.shape, sum->inputs[0]);
    /* Either of two products could be the mask. Taking a scaled one for the scores saves a step. */
    return !first.product || (second.product && first.scale == 1 && second.scale != 1) ? second : first;
}

/* The softmax that gives these weights and nothing else. PyTorch guards it against a query that sees no key, as
 * `x is NaN ? 0 : x`. */
static const tn_node *match_weights(const tn_value *weights, bool *guarded)
{
    const tn_node *select = private_function(weights, TN_FN_SELECT);
    *guarded = select != NULL;
    if (!select)
        return private_producer(weights, TN_OP_SOFTMAX);
    const tn_node *negation = private_function(select->inputs[0], TN_FN_NOT);
    const tn_node *equal = private_function((negation ? negation : select)->inputs[0], TN_FN_EQUAL);
    const tn_value *x = select->inputs[negation ? 2 : 1];
    double fill;
    bool matches = equal && equal->inputs[0] == x && equal->inputs[1] == x && x->uses == 3 &&
                   tn_same_type(&x->type, &weights->type) && tn_is_uniform(select->inputs[negation ? 1 : 2], &fill) &&
                   fill == 0;
    return matches ? tn_producer(x, TN_OP_SOFTMAX) : NULL;
}

static bool fuse(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    bool guarded = false;
    const tn_node *softmax = is_unpacked_product(node) ? match_weights(node->inputs[0], &guarded) : NULL;
    if (!softmax)
        return false;
    const tn_type *weights = &softmax->outputs[0]->type;
    int last = weights->shape.rank - 1;
    /* Values with more leading axes than the scores would have each score computed several times. */
    tn_shape computed = node->outputs[0]->type.shape;
    computed.dims[computed.rank - 1] = weights->shape.dims[last];
    if (softmax->attrs.softmax.log || softmax->attrs.softmax.axis != last || !tn_same_shape(&computed, &weights->shape))
        return false;
    scoring found = match_scores(softmax->inputs[0]);
    if (!found.product)
        return false;
    tn_value *const *operands = found.product->inputs;
    results[0] = tn_attention(b, operands[0], operands[1], node->inputs[1], found.mask,
                              (tn_attention_attrs){found.scale, guarded});
    return results[0] != NULL;
}

tenon_status tn_fuse_attention(tn_graph *graph, tenon_error *error)
{
    return tn_rewrite(graph, fuse, NULL, error);
}
