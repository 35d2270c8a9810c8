/* Runtimes find an integer operator by the dequantisations that stand directly before a float one. */
#include "compiler/export/onnx/export.h"
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/rewrite.h"

/* The view of a dequantised constant as a dequantised constant; NULL if it is not one, or splits the scales' axis. */
static tn_value *view_constant(tn_builder *b, const tn_node *view, const tn_value *input)
{
    const tn_node *source = tn_producer(input, TN_OP_DEQUANTIZE);
    if (!source || !source->inputs[0]->data)
        return NULL;
    tenon_error cause;
    tn_builder attempt = {.graph = b->graph, .error = &cause, .layer = b->layer};
    tn_value *integers;
    if (tn_add_node(&attempt, view->op, &view->attrs, source->inputs, 1, &integers))
        return tn_dequantize(b, integers);
    return tn_is_exhausted(&attempt) ? tn_reject_as(b, cause.status, "%s", cause.message) : NULL;
}

tn_value *tn_dequantize_last(tn_builder *b, tn_value *value)
{
    tn_value *moved =
        value && tn_is_view(value->producer) ? view_constant(b, value->producer, value->producer->inputs[0]) : NULL;
    return moved ? moved : value;
}

/* Whether every element of the result is one of the first input's, or zero. */
static bool keeps_numbers(const tn_node *node)
{
    return tn_is_view(node) || node->op == TN_OP_BROADCAST || node->op == TN_OP_GATHER ||
           (node->op == TN_OP_PAD && !node->inputs[1]) ||
           (node->op == TN_OP_RESIZE && node->attrs.resize.mode == TN_RESIZE_NEAREST) ||
           (node->op == TN_OP_POOL && node->attrs.pool.kind == TN_POOL_MAX);
}

/* Quantising again with the same parameters changes no number. */
static tn_value *repeat_quantization(tn_builder *b, const tn_node *node)
{
    const tn_node *source = tn_producer(node->inputs[0], TN_OP_DEQUANTIZE);
    const tn_type *type = source ? &source->inputs[0]->type : NULL;
    tn_value *copy;
    if (!type || type->quant->count != 1 || tenon_dtype_size(type->dtype) != 1 ||
        !tn_add_node(b, node->op, &node->attrs, node->inputs, node->input_count, &copy))
        return NULL;
    return tn_dequantize(b, tn_quantize(b, copy, type->dtype, type->quant));
}

typedef struct value_flags {
    bool leads_to_product, is_gathered;
} value_flags;

typedef struct arrangement {
    const value_flags *flags; /* by value id, for the values that were there before */
    uint32_t value_count;
    int opset;
} arrangement;

bool tn_misleads_onnx_runtime(const tn_value *value, int opset)
{
    const tn_node *source = tn_producer(value, TN_OP_DEQUANTIZE);
    return opset >= TN_BLOCKS_OPSET && source && !value->from_constants && source->inputs[0]->type.dtype == TENON_INT8;
}

static bool arrange(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const arrangement *a = context;
    const value_flags *flags = a->flags;
    const uint32_t source = tn_is_view(node) ? node->inputs[0]->id : 0;
    if (tn_is_view(node) &&
        !(source < a->value_count && flags[source].is_gathered)) /* or a tied table would be stored twice */
        results[0] = view_constant(b, node, node->inputs[0]);
    if (!results[0] && keeps_numbers(node) &&
        (flags[node->outputs[0]->id].leads_to_product || tn_misleads_onnx_runtime(node->inputs[0], a->opset)))
        results[0] = repeat_quantization(b, node);
    return results[0] != NULL;
}

tenon_status tn_arrange_dequantization(tn_graph *graph, int opset, tenon_error *error)
{
    value_flags *flags = TN_NEW(&graph->arena, value_flags, graph->value_count);
    if (!flags)
        return tn_out_of_memory(error);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        if (node->op == TN_OP_GATHER && node->inputs[0]->from_constants)
            flags[node->inputs[0]->id].is_gathered = true;
        if (node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE || node->op == TN_OP_MATMUL)
            flags[node->inputs[0]->id].leads_to_product = flags[node->inputs[1]->id].leads_to_product = true;
        else if (keeps_numbers(node) && flags[node->outputs[0]->id].leads_to_product)
            flags[node->inputs[0]->id].leads_to_product = true;
    }
    return tn_rewrite(graph, arrange, &(arrangement){flags, graph->value_count, opset}, error);
}
