/* Works back from each QUANTIZE node, and replaces the float nodes before it with integer ones that give its bytes
 * directly. docs/int8-arithmetic.md lists the patterns. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/compact_weights.h"
#include "compiler/transform/passes/integers.h"

#include <math.h>
#include <stdlib.h>

/* How many clamps and copies may lie between an operator and its QUANTIZE. */
#define MAX_DISTANCE 16

/* NOLINTBEGIN(misc-no-recursion): MAX_DISTANCE bounds it */
static tn_value *fuse(tn_builder *b, const tn_known_filters *known, tn_value *real, const tn_byte_target *target,
                      int distance);

/* Quantisation is monotonic, so a clamp before it is a clamp after it. */
static tn_value *fuse_clamp(tn_builder *b, const tn_known_filters *known, const tn_node *node,
                            const tn_byte_target *target, int distance)
{
    const tn_elementwise_attrs *clamp = &node->attrs.elementwise;
    if (!(clamp->alpha <= clamp->beta))
        return NULL;
    tn_byte_target narrowed = *target;
    narrowed.rounding.low = tn_encode_number(clamp->alpha, target);
    narrowed.rounding.high = tn_encode_number(clamp->beta, target);
    return fuse(b, known, node->inputs[0], &narrowed, distance + 1);
}

/* The parts of a concatenation that have no integer form are quantised one by one, if any other part has one. */
static tn_value *fuse_copy(tn_builder *b, const tn_known_filters *known, const tn_node *node,
                           const tn_byte_target *target, int distance)
{
    int parts = tn_operand_inputs(node);
    tn_value **inputs = tn_value_list(b, node->input_count);
    bool fused = false;
    for (int i = 0; inputs && i < parts; i++) {
        inputs[i] = fuse(b, known, node->inputs[i], target, distance + 1);
        fused |= inputs[i] != NULL;
    }
    if (!fused)
        return NULL;
    b->layer = (tn_layer *)node->layer;
    for (int i = 0; i < parts; i++)
        inputs[i] = inputs[i] ? inputs[i] : tn_encode(b, node->inputs[i], target);
    return tn_copy_bytes(b, node, inputs, target);
}

static tn_value *fuse_operator(tn_builder *b, const tn_known_filters *known, const tn_node *node,
                               const tn_byte_target *target)
{
    tn_value *bytes = tn_fuse_product(b, known, node, target);
    if (bytes)
        return bytes;
    switch (node->op) {
    case TN_OP_ELEMENTWISE:
        bytes = tn_fuse_binary(b, node, target);
        return bytes ? bytes : tn_fuse_scaling(b, node, target);
    case TN_OP_POOL:
    case TN_OP_REDUCE:
        return tn_fuse_average(b, node, target);
    case TN_OP_RESIZE:
        return tn_fuse_resize(b, node, target);
    case TN_OP_MATMUL:
        return tn_fuse_activation_product(b, node, target);
    default:
        return NULL;
    }
}

/* The bytes of `real`, or NULL if integers cannot give them. */
static tn_value *fuse(tn_builder *b, const tn_known_filters *known, tn_value *real, const tn_byte_target *target,
                      int distance)
{
    if (!real->producer || distance > MAX_DISTANCE)
        return NULL;
    b->layer = (tn_layer *)real->producer->layer;
    tn_value *bytes = tn_fuse_table(b, real, target);
    /* A result that is also needed as a real number is not computed twice. */
    const tn_node *node = bytes ? NULL : tn_private_producer(real);
    if (!node)
        return bytes;
    if (tn_is_function(node, TN_FN_CLAMP))
        return fuse_clamp(b, known, node, target, distance);
    return tn_only_copies(node) ? fuse_copy(b, known, node, target, distance) : fuse_operator(b, known, node, target);
}
/* NOLINTEND(misc-no-recursion) */

static bool fuse_quantized(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const tn_type *type = &node->outputs[0]->type;
    tn_coding coding;
    if (node->op != TN_OP_QUANTIZE || !tn_coding_of(type, &coding))
        return false;
    tn_byte_target target = tn_full_target(coding);
    results[0] = tn_from_bytes(b, fuse(b, context, node->inputs[0], &target, 0), type);
    return results[0] != NULL;
}

/* ONNX's MatMul has no bias, so a quantised one comes as a sum after it. */
static bool fuse_real_with_bias(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    if (!tn_is_function(node, TN_FN_ADD) || !(node->inputs[0]->from_constants || node->inputs[1]->from_constants))
        return false;
    results[0] = tn_fuse_product(b, context, node, NULL);
    return results[0] != NULL;
}

static bool fuse_real(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    if (node->op == TN_OP_SOFTMAX)
        results[0] = tn_fuse_softmax(b, node);
    else if (node->op != TN_OP_ELEMENTWISE)
        results[0] = tn_fuse_product(b, context, node, NULL);
    return results[0] != NULL;
}

static tenon_status run_fusion(tn_graph *graph, tn_rule *rule, tenon_error *error)
{
    tn_known_filters known = {calloc(graph->value_count, sizeof(tn_filters)), graph->value_count};
    tenon_status status = known.items ? tn_rewrite(graph, rule, &known, error) : tn_out_of_memory(error);
    free(known.items);
    return status;
}

/* The int8 form of a table that only changes the sign of freshly quantised bytes, or NULL. */
static tn_value *quantize_signed(tn_builder *b, const tn_node *lookup)
{
    const tn_value *bytes = lookup->inputs[0];
    const tn_node *label = bytes->uses == 1 ? tn_producer(bytes, TN_OP_RELABEL) : NULL;
    const tn_node *quantize =
        label && label->inputs[0]->uses == 1 ? tn_producer(label->inputs[0], TN_OP_QUANTIZE) : NULL;
    tn_coding coding;
    if (!quantize || bytes->type.dtype != TENON_UINT8 || lookup->outputs[0]->type.dtype != TENON_INT8 ||
        !tn_coding_of(&quantize->outputs[0]->type, &coding))
        return NULL;
    const int8_t *table = lookup->inputs[1]->data;
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        if (table[i] != i + INT8_MIN)
            return NULL;
    coding.zero += INT8_MIN;
    const tn_quant *quant = tn_new_quant(b, 0, 1, &coding.scale, &coding.zero);
    return tn_relabel(b, tn_quantize(b, quantize->inputs[0], TENON_INT8, quant), NULL);
}

/* Joins the conversions that fusion has left side by side, and folds the constants that no integer operator took. */
static bool fold_leftovers(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    if (node->op == TN_OP_RELABEL && tn_producer(node->inputs[0], TN_OP_RELABEL)) {
        results[0] = tn_relabel(b, node->inputs[0], node->attrs.quantize.quant);
        return true;
    }
    if (node->op == TN_OP_LOOKUP && tn_producer(node->inputs[0], TN_OP_LOOKUP)) {
        results[0] = tn_map_bytes(b, node->inputs[0], node->inputs[1]->data, node->outputs[0]->type.dtype);
        return true;
    }
    if (node->op == TN_OP_LOOKUP && tn_producer(node->inputs[0], TN_OP_RELABEL)) {
        results[0] = quantize_signed(b, node);
        return results[0] != NULL;
    }
    if (tn_fused_producer(node->outputs[0], TN_OP_DECOMPRESS))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->data)
            return false;
    if (tn_node_is_open(node) || !tn_add_node(b, node->op, &node->attrs, node->inputs, node->input_count, results))
        return false;
    results[0] = tn_fold_dequantized(b, results[0]);
    return true;
}

tenon_status tn_fuse_integers(tn_graph *graph, tenon_error *error)
{
    if (!tn_graph_has(graph, TN_OP_QUANTIZE) && !tn_graph_has(graph, TN_OP_DEQUANTIZE) &&
        !tn_graph_has(graph, TN_OP_DECOMPRESS))
        return TENON_OK;
    TN_TRY(tn_move_bytes(graph, error));
    TN_TRY(run_fusion(graph, fuse_quantized, error));
    TN_TRY(run_fusion(graph, fuse_real_with_bias, error));
    TN_TRY(run_fusion(graph, fuse_real, error));
    TN_TRY(tn_keep_weights_compact(graph, error));
    TN_TRY(tn_rewrite(graph, fold_leftovers, NULL, error));
    TN_TRY(tn_fold_padding(graph, error));
    TN_TRY(tn_simplify_views(graph, error));
    return tn_merge_duplicates(graph, error);
}
