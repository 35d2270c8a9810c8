/* Convolutions, matrix products and normalisations all take x, weights and a bias, which can absorb a constant
 * scale or shift per channel. */
#include "compiler/transform/passes/rules.h"

#include <float.h>
#include <math.h>

enum {
    INPUT,
    WEIGHTS,
    BIAS,
    INPUT_COUNT
};

/* Limits on what goes into the following node. A large shift there would cancel digits in the sum, and factors that
 * differ widely would cost the weights their precision once quantised. */
#define MAX_INPUT_SHIFT 4
#define MAX_INPUT_FACTOR 0x1p16
#define MAX_INPUT_SPREAD 4

/* A constant that is applied to x along one of its axes, or to all of x. */
typedef struct channel_constant {
    tn_value *x, *constant;
    bool is_scale;
} channel_constant;

/* Weights seen as [groups, repeats, channels, inner], where the factors run along [groups, channels]. */
typedef struct weight_layout {
    int64_t groups, repeats, channels, inner;
} weight_layout;

static bool match(const tn_node *node, channel_constant *c)
{
    c->is_scale = tn_is_function(node, TN_FN_MUL);
    return tn_match_constant(node, c->is_scale ? TN_FN_MUL : TN_FN_ADD, &c->x, &c->constant);
}

/* The constant as one number for each position along `axis` of `shape`, which x has or is reshaped from; NULL if it
 * varies in any other way, or is not finite. */
static tn_value *per_channel(tn_builder *b, const channel_constant *c, const tn_shape *shape, int axis)
{
    if (!tn_is_per_channel(c->constant, &c->x->type.shape, shape, axis) ||
        !tn_magnitudes_within(c->constant, 0, FLT_MAX))
        return NULL;
    tn_value *vector = tn_broadcast(b, tn_reshape(b, c->constant, TN_SHAPE(-1)), TN_SHAPE(shape->dims[axis]));
    return vector && vector->data ? vector : NULL;
}

/* Written out, so that the largest tensors of a model are read once and copied once. NULL on overflow. */
static tn_value *scale_weights(tn_builder *b, const tn_value *weights, const tn_value *factors, weight_layout layout)
{
    void *data = NULL;
    tn_value *scaled = tn_blank_constant(b, TENON_FLOAT32, weights->type.shape, &data);
    if (!scaled)
        return NULL;
    const float *from = weights->data;
    float *to = data;
    bool finite = true;
    for (int64_t row = 0; row < layout.groups * layout.repeats; row++) {
        const float *row_factors = (const float *)factors->data + row / layout.repeats * layout.channels;
        for (int64_t channel = 0; channel < layout.channels; channel++) {
            float factor = row_factors[channel];
            for (int64_t i = 0; i < layout.inner; i++) {
                float product = *from++ * factor;
                finite &= fabsf(product) <= FLT_MAX;
                *to++ = product;
            }
        }
    }
    return finite ? scaled : NULL;
}

static weight_layout layout_along(const tn_shape *shape, int axis)
{
    return (weight_layout){1, tn_shape_product(shape, 0, axis), shape->dims[axis],
                           tn_shape_product(shape, axis + 1, shape->rank)};
}

/* Shared weights are copied only if the copy is never larger than the result that it saves a pass over. */
static bool may_copy_weights(const tn_node *node)
{
    const tn_value *weights = node->inputs[WEIGHTS];
    return weights->data && (weights->uses <= 1 || tn_always_at_most(tn_element_count(&weights->type),
                                                                     tn_element_count(&node->outputs[0]->type)));
}

static bool has_constant_bias(const tn_node *node)
{
    return !node->inputs[BIAS] || node->inputs[BIAS]->data;
}

/* ---- After the node ---- */

/* The axis of the result that the bias runs along; -1 for an operator without one. */
static int output_channel_axis(const tn_node *node)
{
    switch (node->op) {
    case TN_OP_CONV:
    case TN_OP_CONV_TRANSPOSE:
        return tn_channel_axis(&node->attrs.conv.window);
    case TN_OP_MATMUL:
        return node->outputs[0]->type.shape.rank - 1;
    case TN_OP_NORMALIZE:
        return node->attrs.normalize.axis;
    default:
        return -1;
    }
}

static tn_value *scale_outputs(tn_builder *b, const tn_node *node, tn_value *factors)
{
    const tn_value *weights = node->inputs[WEIGHTS];
    if (!weights)
        return factors;
    if (!may_copy_weights(node))
        return NULL;
    const tn_shape *shape = &weights->type.shape;
    return scale_weights(b, weights, factors, layout_along(shape, node->op == TN_OP_MATMUL ? shape->rank - 1 : 0));
}

static tn_value *fold_into_producer(tn_builder *b, const tn_node *node)
{
    channel_constant c;
    const tn_node *producer = match(node, &c) ? tn_private_producer(c.x) : NULL;
    if (producer && producer->op == TN_OP_RESHAPE)
        producer = tn_private_producer(producer->inputs[0]);
    int axis = producer ? output_channel_axis(producer) : -1;
    if (axis < 0 || !has_constant_bias(producer))
        return NULL;
    tn_value *vector = per_channel(b, &c, &producer->outputs[0]->type.shape, axis);
    if (!vector)
        return NULL;

    tn_value *bias = producer->inputs[BIAS];
    tn_value *inputs[INPUT_COUNT] = {producer->inputs[INPUT], producer->inputs[WEIGHTS]};
    if (c.is_scale) {
        inputs[WEIGHTS] = scale_outputs(b, producer, vector);
        inputs[BIAS] = tn_mul(b, bias, vector);
    } else {
        inputs[BIAS] = bias ? tn_add(b, bias, vector) : vector;
    }
    if (c.is_scale && !inputs[WEIGHTS])
        return NULL;
    return tn_reshape(b, tn_rebuild(b, producer, &producer->attrs, inputs), node->outputs[0]->type.shape);
}

tenon_status tn_fold_output_scales(tn_graph *graph, tenon_error *error)
{
    return tn_apply_inexact_rule(graph, fold_into_producer, error);
}

/* ---- Before the node ---- */

static tn_value *input_vector(tn_builder *b, const tn_node *node, const channel_constant *c)
{
    const tn_shape *shape = &c->x->type.shape;
    return per_channel(b, c, shape,
                       node->op == TN_OP_CONV ? tn_channel_axis(&node->attrs.conv.window) : shape->rank - 1);
}

static bool are_similar(const tn_value *factors)
{
    float smallest = INFINITY, largest = 0;
    for (int64_t i = 0; i < factors->type.shape.dims[0]; i++) {
        float magnitude = fabsf(((const float *)factors->data)[i]);
        smallest = fminf(smallest, magnitude);
        largest = fmaxf(largest, magnitude);
    }
    return smallest >= 1 / MAX_INPUT_FACTOR && largest <= MAX_INPUT_FACTOR && largest <= MAX_INPUT_SPREAD * smallest;
}

static tn_value *scale_inputs(tn_builder *b, const tn_node *node, const tn_value *factors)
{
    if (!factors || !are_similar(factors) || !may_copy_weights(node))
        return NULL;
    const tn_value *weights = node->inputs[WEIGHTS];
    weight_layout layout = layout_along(&weights->type.shape, node->op == TN_OP_CONV ? 1 : 0);
    if (node->op == TN_OP_CONV) {
        layout.groups = node->attrs.conv.groups;
        layout.repeats /= layout.groups;
    }
    return scale_weights(b, weights, factors, layout);
}

/* The new bias is the node's result for an input that is the shift everywhere. Padding would not be shifted. */
static tn_value *shift_inputs(tn_builder *b, const tn_node *node, tn_value *shifts)
{
    if (!shifts || !has_constant_bias(node) || !tn_magnitudes_within(shifts, 0, MAX_INPUT_SHIFT))
        return NULL;
    tn_value *weights = node->inputs[WEIGHTS], *bias = node->inputs[BIAS];
    if (node->op == TN_OP_MATMUL)
        return tn_matmul(b, shifts, weights, bias);

    const tn_window *window = &node->attrs.conv.window;
    tn_conv_attrs once = {tn_unit_window(window->spatial, false), node->attrs.conv.groups};
    tn_shape patch = weights->type.shape;
    patch.dims[0] = 1;
    patch.dims[1] = shifts->type.shape.dims[0];
    for (int i = 0; i < window->spatial; i++) {
        if (window->pad_before[i] || window->pad_after[i])
            return NULL;
        once.window.kernel[i] = window->kernel[i];
    }
    tn_value *input = tn_broadcast(b, tn_along_axis(b, shifts, 1, patch.rank), patch);
    return tn_reshape(b, tn_conv(b, input, weights, bias, &once), TN_SHAPE(weights->type.shape.dims[0]));
}

static tn_value *fold_into_consumer(tn_builder *b, const tn_node *node)
{
    bool dense = node->op == TN_OP_MATMUL && node->inputs[WEIGHTS]->type.shape.rank == 2;
    if (!(dense || node->op == TN_OP_CONV) || !node->inputs[WEIGHTS]->data)
        return NULL;
    tn_value *inputs[INPUT_COUNT] = {node->inputs[INPUT], node->inputs[WEIGHTS], node->inputs[BIAS]};

    channel_constant c;
    if (match(tn_private_producer(inputs[INPUT]), &c) && !c.is_scale) {
        inputs[BIAS] = shift_inputs(b, node, input_vector(b, node, &c));
        if (!inputs[BIAS] || !inputs[BIAS]->data)
            return NULL;
        inputs[INPUT] = c.x;
    }
    if (match(tn_private_producer(inputs[INPUT]), &c) && c.is_scale) {
        tn_value *weights = scale_inputs(b, node, input_vector(b, node, &c));
        if (weights) {
            inputs[WEIGHTS] = weights;
            inputs[INPUT] = c.x;
        }
    }
    return inputs[INPUT] == node->inputs[INPUT] ? NULL : tn_rebuild(b, node, &node->attrs, inputs);
}

tenon_status tn_fold_input_scales(tn_graph *graph, tenon_error *error)
{
    return tn_apply_inexact_rule(graph, fold_into_consumer, error);
}
