#include "compiler/graph/graph.h"

#include <stdlib.h>

static void unlink_block(tn_graph *graph, tn_block **link)
{
    tn_block *block = *link;
    *link = block->next;
    graph->constant_bytes -= block->bytes;
    while (block && --block->holders == 0) {
        tn_block *lender = block->lender;
        free(block);
        block = lender;
    }
}

void tn_discard_constant(tn_graph *graph, tn_value *constant)
{
    tn_block **link = &graph->blocks;
    while (*link != constant->block)
        link = &(*link)->next;
    unlink_block(graph, link);
    constant->block = NULL;
    constant->data = NULL;
}

static void free_unneeded_blocks(tn_graph *graph)
{
    tn_block **link = &graph->blocks;
    while (*link) {
        tn_block *block = *link;
        if (block->needed) {
            block->needed = false;
            link = &block->next;
        } else {
            unlink_block(graph, link);
        }
    }
}

void tn_graph_free(tn_graph *graph)
{
    free_unneeded_blocks(graph);
    tn_release_sizes(graph->sizes);
    tn_arena_free(&graph->arena);
    *graph = (tn_graph){0};
}

static void clear_uses(tn_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j])
                node->inputs[j]->uses = 0;
        for (int j = 0; j < node->output_count; j++)
            node->outputs[j]->uses = 0;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.items[i].value->uses = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value->uses = 0;
    for (size_t i = 0; i < graph->states.count; i++) {
        const tn_state *state = &graph->states.items[i];
        state->initial->uses = state->current->uses = state->next->uses = 0;
    }
}

static void keep_data(const tn_value *value)
{
    if (value->block)
        value->block->needed = true;
}

static void count_use(tn_value *value)
{
    value->uses++;
    keep_data(value);
}

bool tn_graph_has(const tn_graph *graph, tn_op op)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == op)
            return true;
    return false;
}

bool tn_node_is_used(const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return true;
    return false;
}

bool tn_is_uniform(const tn_value *value, double *number)
{
    if (!value || !value->data || !tn_element_count(&value->type))
        return false;
    size_t size = tenon_dtype_size(value->type.dtype);
    if (memcmp(value->data, (const char *)value->data + size, tn_type_bytes(&value->type) - size) != 0)
        return false;
    *number = tn_load_real(value->type.dtype, value->data, 0);
    return true;
}

/* A variable reaches a node's results only through its attributes or its inputs. Without flags, all count as needed. */
static bool is_needed(const tn_node *node, bool *variables)
{
    bool sets_variable =
        node->op == TN_OP_MEASURE && (!variables || variables[tn_last_step(node->attrs.measure.variable).a]);
    if (!sets_variable && node->op != TN_OP_WATCH && !tn_node_is_used(node))
        return false;
    if (variables)
        tn_mark_node_variables(node, variables);
    return true;
}

void tn_graph_sweep(tn_graph *graph)
{
    bool *variables = graph->sizes ? calloc(tn_variable_count(graph->sizes) + 1, sizeof *variables) : NULL;
    clear_uses(graph);
    for (size_t i = 0; i < graph->outputs.count; i++)
        count_use(graph->outputs.items[i].value);
    for (size_t i = 0; i < graph->states.count; i++) {
        count_use(graph->states.items[i].next);
        keep_data(graph->states.items[i].initial);
    }
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const tn_node *node = graph->nodes.items[i];
        if (!is_needed(node, variables)) {
            graph->nodes.items[i] = NULL;
            continue;
        }
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j])
                count_use(node->inputs[j]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i])
            graph->nodes.items[kept++] = graph->nodes.items[i];
    graph->nodes.count = kept;
    free(variables);
    free_unneeded_blocks(graph);
}

void tn_blame_layer(tenon_error *error, const tn_layer *layer)
{
    /* Clipped, so that an absurd name cannot push the cause out of the message. */
    if (layer && *layer->name)
        tn_prefix_error(error, "%.200s '%.1000s': ", layer->kind, layer->name);
    else if (layer && *layer->kind)
        tn_prefix_error(error, "%.200s: ", layer->kind);
}

bool tn_is_quantized_graph(const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        if (node->op == TN_OP_QUANTIZE || node->op == TN_OP_DEQUANTIZE || node->op == TN_OP_RELABEL ||
            node->op == TN_OP_ROUND_BLOCKS || (node->op == TN_OP_DECOMPRESS && node->inputs[1]))
            return true;
    }
    return false;
}

bool tn_fits_int4(const tn_value *constant)
{
    const tenon_dtype dtype = constant->type.dtype;
    unsigned beyond = dtype != TENON_INT8 && dtype != TENON_INT16;
    for (int64_t i = 0, count = tn_element_count(&constant->type); i < count && !beyond; i++)
        beyond = (unsigned)(dtype == TENON_INT8 ? ((const int8_t *)constant->data)[i] + 8
                                                : ((const int16_t *)constant->data)[i] + 8) > 15;
    return !beyond;
}

bool tn_comes_from_shorts(const tn_value *value)
{
    const tn_node *node = tn_producer(value, TN_OP_DEQUANTIZE);
    return node && !value->from_constants && tn_is_symmetric_int16(&node->inputs[0]->type);
}

bool tn_takes_shorts(const tn_node *product)
{
    const tn_node *weights = tn_fused_producer(product->inputs[1], TN_OP_DECOMPRESS);
    if (!weights || !weights->inputs[1] || weights->inputs[2] || weights->attrs.blocks.size)
        return false;
    return tn_comes_from_shorts(product->inputs[0]) &&
           tn_element_count(&weights->inputs[0]->type) / tn_element_count(&weights->inputs[1]->type) <=
               TN_MOST_SHORT_DEPTH;
}
