#include "compiler/transform/passes/compact_weights.h"

#include "compiler/graph/grid.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/integers.h"
#include "runtime/format/image_steps.h"

#include <stdlib.h>

/* With more, the sum over a block of rounded inputs could overflow. */
#define MOST_ROUNDED_BLOCK (1 << 15)

/* What one value's compact form was last made for, so that shared weights stay shared. */
typedef struct known_weights {
    tn_value *fused;
    int filter_axis, input_axis;
} known_weights;

typedef struct fusion {
    known_weights *known; /* by value id */
    uint32_t count;
} fusion;

static int64_t block_unit(const tn_value *stored, bool dynamic)
{
    if (!tn_fits_int4(stored))
        return TN_DOT_BYTES;
    return dynamic ? TN_NIBBLE_BLOCK : 2 * TN_DOT_BYTES;
}

/* The shape that the steps want the scales in; a rank of 0 if they have no such form. */
static tn_shape step_scales(const tn_compact *c, int filter_axis, int input_axis)
{
    const tn_shape *own = &c->scales->type.shape;
    tn_shape shape = c->stored->type.shape;
    const int64_t block = c->blocks.size, inputs = shape.dims[input_axis];
    const bool one_tap = tn_element_count(&c->stored->type) == inputs * shape.dims[filter_axis];
    if (block && (c->blocks.axis != input_axis || block % block_unit(c->stored, false) || (!one_tap && inputs % block)))
        return TN_SCALAR;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis != filter_axis && !block && own->dims[axis] > 1)
            return TN_SCALAR;
        if (axis != filter_axis && (!block || axis == input_axis))
            shape.dims[axis] = own->dims[axis];
    }
    return shape;
}

static tn_value *fuse_weights(tn_builder *b, const tn_value *weights, int filter_axis, int input_axis)
{
    tn_compact c = tn_compact_form(b, weights);
    const tn_shape shape = c.scales ? step_scales(&c, filter_axis, input_axis) : TN_SCALAR;
    if (!c.stored || (c.scales && !shape.rank))
        return NULL;
    tn_value *scales = tn_broadcast(b, c.scales, shape), *zeros = tn_broadcast(b, c.zeros, shape);
    if ((scales && !scales->data) || (zeros && !zeros->data))
        return NULL;
    c.blocks.is_fused = true;
    return tn_decompress_weights(b, c.stored, scales, zeros, c.blocks);
}

/* A fused DECOMPRESS that gives the weights, or NULL. */
static const tn_node *fused_weights(tn_builder *b, const fusion *f, const tn_value *weights, int filter_axis,
                                    int input_axis)
{
    if (!weights->from_constants || weights->id >= f->count || !tn_element_count(&weights->type))
        return NULL;
    known_weights *known = &f->known[weights->id];
    if (known->filter_axis != filter_axis || known->input_axis != input_axis)
        *known = (known_weights){fuse_weights(b, weights, filter_axis, input_axis), filter_axis, input_axis};
    /* Each reader gets a node of its own, since the first may lie in a loop or a branch. */
    const tn_node *first = known->fused ? known->fused->producer : NULL;
    const tn_value *own = first ? tn_rebuild(b, first, &first->attrs, first->inputs) : NULL;
    return own ? own->producer : NULL;
}

static bool is_large(const tn_value *weights)
{
    return tn_element_count(&weights->type) >= TN_LEAST_COMPACT_WEIGHTS;
}

/* Gives x a fused ROUND_BLOCKS if it has one that a product with these weights can do. */
static tn_value *fuse_rounding(tn_builder *b, tn_value *x, int axis, const tn_node *weights)
{
    const tn_node *round = tn_producer(x, TN_OP_ROUND_BLOCKS);
    if (!round || round->attrs.blocks.axis != axis || !weights->inputs[1])
        return x;
    const int64_t size = round->attrs.blocks.size, own = weights->attrs.blocks.size;
    const bool whole_row = size >= x->type.shape.dims[axis];
    if ((own && own != size) || (!whole_row && size % block_unit(weights->inputs[0], true)) ||
        size > MOST_ROUNDED_BLOCK)
        return x;
    return tn_round_blocks(b, round->inputs[0], (tn_block_attrs){axis, size, true});
}

static bool is_pointwise(const tn_conv_attrs *conv)
{
    bool pointwise = conv->groups == 1;
    for (int i = 0; i < conv->window.spatial; i++)
        pointwise &= conv->window.kernel[i] == 1;
    return pointwise;
}

static tn_value *fuse_product(tn_builder *b, const fusion *f, const tn_node *node)
{
    const tn_conv_attrs *conv = tn_conv_of(node);
    const tn_shape *shape = tn_input_shape(node, 1);
    tn_value *x = node->inputs[0];
    const bool quantized = tn_comes_from_shorts(x) || tn_producer(x, TN_OP_ROUND_BLOCKS);
    if ((conv ? conv->window.spatial > 2 : shape->rank != 2) || !(quantized || is_large(node->inputs[1])))
        return NULL;
    const tn_node *weights = fused_weights(b, f, node->inputs[1], conv ? 0 : 1, conv ? 1 : 0);
    const bool transposed = node->op == TN_OP_CONV_TRANSPOSE;
    if (!weights || (transposed && (conv->groups > 1 || weights->attrs.blocks.size || weights->inputs[2])))
        return NULL;
    if (!conv || (!transposed && is_pointwise(conv)))
        x = fuse_rounding(b, x, conv ? tn_channel_axis(&conv->window) : x->type.shape.rank - 1, weights);
    tn_value *result = tn_rebuild(b, node, &node->attrs, (tn_value *[]){x, weights->outputs[0], node->inputs[2]});
    if (!result || !conv || conv->groups == 1 || shape->dims[1] > 1)
        return result;
    /* A depthwise layer has few weights, and only int16 has a kernel that reads them as they are. */
    bool suits = shape->dims[0] == conv->groups && tn_shape_product(shape, 2, shape->rank) <= TN_MOST_SHORT_TERMS;
    return suits && result->producer && tn_takes_shorts(result->producer) ? result : NULL;
}

static tn_value *fuse_gather(tn_builder *b, const fusion *f, const tn_node *node)
{
    const tn_value *table = node->inputs[0];
    if (node->attrs.axis || table->type.shape.rank != 2 || !is_large(table))
        return NULL;
    const tn_node *weights = fused_weights(b, f, table, 0, 1);
    return weights ? tn_rebuild(b, node, &node->attrs, (tn_value *[]){weights->outputs[0], node->inputs[1]}) : NULL;
}

static const tn_value *behind_views(const tn_value *value)
{
    while (tn_is_view(value->producer))
        value = value->producer->inputs[0];
    return value;
}

static bool fuse_recurrent(tn_builder *b, const fusion *f, const tn_node *node, tn_value **results)
{
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT];
    memcpy(inputs, node->inputs, sizeof inputs);
    const tn_value *x = behind_views(inputs[TN_RECURRENT_X]);
    tn_recurrent_attrs attrs = node->attrs.recurrent;
    attrs.may_round_rows = tn_producer(x, TN_OP_DEQUANTIZE) || tn_producer(x, TN_OP_ROUND_BLOCKS);
    if (!attrs.may_round_rows && !is_large(inputs[TN_RECURRENT_WEIGHTS]) && !is_large(inputs[TN_RECURRENT_RECURRENCE]))
        return false;
    const tn_node *weights[2];
    for (int i = 0; i < 2; i++) {
        weights[i] = fused_weights(b, f, inputs[TN_RECURRENT_WEIGHTS + i], 0, 1);
        if (!weights[i] || weights[i]->attrs.blocks.size || !weights[i]->inputs[1] != !weights[0]->inputs[1])
            return false;
        attrs.may_round_rows &= weights[i]->inputs[1] && !weights[i]->inputs[2] &&
                                tn_input_shape(weights[i], 0)->dims[1] <= TN_MOST_SHORT_DEPTH;
        inputs[TN_RECURRENT_WEIGHTS + i] = weights[i]->outputs[0];
    }
    tn_coded coded; /* the step reads uint8, and not int8 */
    if (tn_match_coded(b, inputs[TN_RECURRENT_X], &coded))
        inputs[TN_RECURRENT_X] = tn_decode(b, coded.bytes, coded.coding);
    return tn_recurrent(b, inputs, &attrs, results);
}

/* ONNX's MatMul has no bias, and the optimiser gives none to weights that it cannot scale. */
static tn_value *fuse_bias(tn_builder *b, const tn_node *sum)
{
    for (int side = 0; side < 2; side++) {
        const tn_node *product = tn_private_producer(sum->inputs[side]);
        tn_value *bias = sum->inputs[1 - side];
        const tn_shape *shape = tn_result_shape(sum);
        if (!product || product->op != TN_OP_MATMUL || product->inputs[2] || !(bias->data || bias->from_constants) ||
            !tn_fused_producer(product->inputs[1], TN_OP_DECOMPRESS) ||
            !tn_same_shape(shape, tn_result_shape(product)) || !tn_is_per_channel(bias, shape, shape, shape->rank - 1))
            continue;
        bias = tn_broadcast(b, tn_reshape(b, tn_fold_dequantized(b, bias), TN_SHAPE(-1)),
                            TN_SHAPE(shape->dims[shape->rank - 1]));
        return bias ? tn_rebuild(b, product, &product->attrs,
                                 (tn_value *[]){product->inputs[0], product->inputs[1], bias})
                    : NULL;
    }
    return NULL;
}

static bool fuse(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const tn_value *result = node->outputs[0];
    if (result->from_constants || result->type.dtype != TENON_FLOAT32 || !tn_element_count(&result->type))
        return false;
    if (node->op == TN_OP_RECURRENT)
        return fuse_recurrent(b, context, node, results);
    if (node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE || node->op == TN_OP_MATMUL)
        results[0] = fuse_product(b, context, node);
    else if (node->op == TN_OP_GATHER)
        results[0] = fuse_gather(b, context, node);
    else if (tn_is_function(node, TN_FN_ADD))
        results[0] = fuse_bias(b, node);
    return results[0] != NULL;
}

tenon_status tn_keep_weights_compact(tn_graph *graph, tenon_error *error)
{
    fusion f = {calloc(graph->value_count, sizeof *f.known), graph->value_count};
    tenon_status status = f.known ? tn_rewrite(graph, fuse, &f, error) : tn_out_of_memory(error);
    free(f.known);
    return status;
}

static bool widen_weights(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    bool is_ready = node->op != TN_OP_DEQUANTIZE && (node->op != TN_OP_DECOMPRESS || !node->inputs[1]);
    for (int i = 0; i < node->input_count; i++)
        is_ready &= !node->inputs[i] || node->inputs[i]->data;
    if (!is_ready || !node->outputs[0]->from_constants ||
        !tn_add_node(b, node->op, &node->attrs, node->inputs, node->input_count, results))
        return false;
    results[0] = tn_fold_dequantized(b, results[0]);
    return true;
}

tenon_status tn_widen_float16_weights(tn_graph *graph, tenon_error *error)
{
    return tn_graph_has(graph, TN_OP_DECOMPRESS) ? tn_rewrite(graph, widen_weights, NULL, error) : TENON_OK;
}
