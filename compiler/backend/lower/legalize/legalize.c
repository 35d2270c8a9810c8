#include "compiler/backend/lower/legalize/legalize.h"

#include "compiler/graph/number.h"
#include "compiler/graph/rewrite.h"

#include <math.h>

bool tn_is_dense_layer(const tn_node *node)
{
    const tn_value *right = node->inputs[1];
    return (right->data || tn_fused_producer(right, TN_OP_DECOMPRESS)) && right->type.dtype == TENON_FLOAT32 &&
           tn_shape_product(&right->type.shape, 0, right->type.shape.rank - 2) == 1;
}

static tn_value *legalize_matmul(tn_builder *b, const tn_node *node)
{
    if (!node->inputs[2] || tn_is_dense_layer(node))
        return NULL;
    return tn_add(b, tn_matmul(b, node->inputs[0], node->inputs[1], NULL), node->inputs[2]);
}

static tn_value *legalize_iota(tn_builder *b, const tn_node *node)
{
    tn_value *ones = tn_broadcast(b, tn_scalar_like(b, node->inputs[0], 1), node->outputs[0]->type.shape);
    tn_value *steps = tn_cumsum(b, ones, 0, true, false);
    double first;
    return tn_is_uniform(node->inputs[0], &first) && first == 0 ? steps : tn_add(b, steps, node->inputs[0]);
}

static tn_value *legalize_rounding(tn_builder *b, const tn_node *node)
{
    return node->attrs.blocks.is_fused ? NULL : tn_unroll_round_blocks(b, node);
}

static const struct {
    tn_legalizer *legalize;
    bool float32_only;
    tn_legalizer *in_float64;
} rules[TN_OP_COUNT] = {
    [TN_OP_CONV] = {tn_legalize_conv, true, tn_double_conv},
    [TN_OP_CONV_TRANSPOSE] = {tn_legalize_conv_transpose, true, tn_legalize_conv_transpose},
    [TN_OP_POOL] = {tn_legalize_pool, true, tn_double_pool},
    [TN_OP_MATMUL] = {legalize_matmul, false},
    [TN_OP_ATTENTION] = {tn_legalize_attention, true, tn_unroll_attention},
    [TN_OP_IOTA] = {legalize_iota, false},
    [TN_OP_PAD] = {tn_legalize_pad, false},
    [TN_OP_GATHER_ND] = {tn_legalize_indexing, false},
    [TN_OP_SCATTER_ND] = {tn_legalize_indexing, false},
    [TN_OP_RESIZE] = {tn_legalize_resize, true, tn_legalize_resize},
    [TN_OP_RESAMPLE] = {NULL, true, tn_double_resample},
    [TN_OP_SOFTMAX] = {NULL, true, tn_double_softmax},
    [TN_OP_NORMALIZE] = {NULL, true, tn_unroll_normalize},
    [TN_OP_RECURRENT] = {NULL, true},
    [TN_OP_INT_CONV] = {tn_legalize_conv, false},
    [TN_OP_QUANTIZE] = {tn_legalize_quantize, false},
    [TN_OP_ROUND_BLOCKS] = {legalize_rounding, false},
    [TN_OP_DEQUANTIZE] = {tn_legalize_dequantize, false},
};

static bool is_empty(const tn_value *value)
{
    return value && !tn_element_count(&value->type);
}

static tn_value *zeros_like(tn_builder *b, const tn_value *value)
{
    return tn_broadcast(b, tn_scalar(b, value->type.dtype, 0), value->type.shape);
}

static tn_value *bias_alone(tn_builder *b, const tn_node *node, int axis)
{
    const tn_value *result = node->outputs[0];
    if (!node->inputs[2])
        return zeros_like(b, result);
    return tn_broadcast(b, tn_along_axis(b, node->inputs[2], axis, result->type.shape.rank), result->type.shape);
}

/* Result `index` of a node that has an empty input or result. NULL if lowering can cope. */
static tn_value *degenerate_result(tn_builder *b, const tn_node *node, int index)
{
    const tn_value *result = node->outputs[index];
    if (is_empty(result))
        return tn_relabel(b, zeros_like(b, result), result->type.quant);
    switch (node->op) {
    case TN_OP_CONCAT:
    case TN_OP_PAD:
        return NULL;
    case TN_OP_MATMUL:
        return bias_alone(b, node, -1);
    case TN_OP_ATTENTION: /* float16 is widened first, so that it rounds once */
        return result->type.dtype == TENON_FLOAT16 ? NULL : tn_unroll_attention(b, node);
    case TN_OP_CONV:
    case TN_OP_CONV_TRANSPOSE:
        return bias_alone(b, node, tn_channel_axis(&node->attrs.conv.window));
    case TN_OP_REDUCE: {
        tn_value *nothing = tn_filled(b, result->type.dtype, TN_SHAPE(0), 0);
        return tn_broadcast(b, tn_reduce(b, node->attrs.reduce.kind, nothing, 1, false), result->type.shape);
    }
    default:
        if (node->op == TN_OP_SCATTER_ND && is_empty(node->inputs[2]))
            return node->inputs[0];
        return tn_refuse(b, "an input has no elements");
    }
}

static bool legalize_degenerate(tn_builder *b, const tn_node *node, tn_value **results)
{
    bool degenerate = is_empty(node->outputs[0]);
    for (int i = 0; i < node->input_count; i++)
        degenerate |= is_empty(node->inputs[i]);
    for (int i = 0; degenerate && i < node->output_count; i++)
        results[i] = degenerate_result(b, node, i);
    return degenerate && results[0];
}

/* For the types that float32 holds exactly. */
static bool compute_in_float32(tn_builder *b, const tn_node *node, tn_value **results)
{
    tenon_dtype dtype = node->outputs[0]->type.dtype;
    if (tenon_dtype_size(dtype) > 2)
        return tn_refuse(b, "it is not supported on %s; convert the model to float32", tenon_dtype_name(dtype));
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT];
    for (int i = 0; i < node->input_count; i++) {
        tn_value *input = node->inputs[i];
        inputs[i] = input && input->type.dtype == dtype ? tn_cast(b, input, TENON_FLOAT32) : input;
    }
    tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results);
    /* A maximum over padding alone is -infinity, which a cast would wrap. */
    if (!tn_is_float(dtype))
        results[0] = tn_clamp(b, results[0], (double)tn_lowest_number(dtype).integer, INFINITY);
    for (int i = 0; i < node->output_count; i++)
        results[i] = tn_cast(b, results[i], dtype);
    return true;
}

static bool compute_in_float64(tn_builder *b, const tn_node *node, tn_value **results)
{
    if (node->op == TN_OP_RECURRENT)
        return tn_unroll_recurrent(b, node->inputs, &node->attrs.recurrent, NULL, results);
    results[0] = rules[node->op].in_float64(b, node);
    return results[0];
}

static bool legalize_node(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    if (node->output_count == 1 && is_empty(node->outputs[0]) && tn_open_axes_of(&node->outputs[0]->type.shape))
        return false; /* no constant has its shape, so lowering passes over it */
    if (legalize_degenerate(b, node, results))
        return true;
    bool only_moves = node->op == TN_OP_RESIZE && node->attrs.resize.mode == TN_RESIZE_NEAREST;
    tenon_dtype dtype = node->outputs[0]->type.dtype;
    bool pools_bytes = node->op == TN_OP_POOL && dtype == TENON_UINT8;
    if (rules[node->op].float32_only && !only_moves && !pools_bytes && dtype != TENON_FLOAT32)
        return (dtype == TENON_FLOAT64 ? compute_in_float64 : compute_in_float32)(b, node, results);
    /* Only a step with compact weights rounds its states. */
    if (node->op == TN_OP_RECURRENT && node->attrs.recurrent.h_rounding.scale > 0 &&
        !tn_fused_producer(node->inputs[TN_RECURRENT_WEIGHTS], TN_OP_DECOMPRESS))
        return tn_unroll_recurrent(b, node->inputs, &node->attrs.recurrent, NULL, results);
    results[0] = rules[node->op].legalize ? rules[node->op].legalize(b, node) : NULL;
    return results[0];
}

tenon_status tn_legalize(tn_graph *graph, tenon_error *error)
{
    TN_TRY(tn_rewrite_fully(graph, legalize_node, NULL, error));
    TN_TRY(tn_fuse_attention(graph, error));
    return tn_share_repeated_heads(graph, error);
}
