/* What the graph alone says of each tensor. */
#include "compiler/graph/ops/functions.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

static void describe_tensor(tn_quantizer *q, const tn_value *value, const tn_node *reader)
{
    if (!value)
        return;
    tn_tensor *tensor = tn_tensor_of(q, value);
    *tensor = (tn_tensor){.value = value, .reader = value->uses == 1 ? reader : NULL, .channels = 1};
    tensor->inner = tn_element_count(&value->type);
    tn_interval span;
    bool feeds_table = tensor->reader && tn_table_span(tensor->reader, &span);
    tensor->limits = feeds_table ? (tn_range){span.low, span.high} : (tn_range){-INFINITY, INFINITY};
}

static void describe_tensors(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        describe_tensor(q, graph->inputs.items[i].value, NULL);
    for (size_t i = 0; i < graph->states.count; i++)
        describe_tensor(q, graph->states.items[i].current, NULL);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            describe_tensor(q, node->inputs[i], node);
        for (int i = 0; i < node->output_count; i++)
            describe_tensor(q, node->outputs[i], NULL);
    }
}

static bool reads_whole_numbers(const tn_node *node)
{
    if (node->op == TN_OP_CAST)
        return !tn_is_float(node->attrs.dtype);
    return node->op == TN_OP_ELEMENTWISE && node->attrs.elementwise.function == TN_FN_EQUAL;
}

/* Marks what is cast from integers or moved on from there, and what is moved to a reader of whole numbers. */
static void find_whole_numbers(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        bool moves = tn_role_of(node) == TN_ROLE_MOVEMENT;
        for (int i = 0; i < node->input_count && (moves || node->op == TN_OP_CAST); i++) {
            const tn_value *x = node->inputs[i];
            if (tn_is_variable(x) && x->type.dtype != TENON_BOOL)
                tn_tensor_of(q, node->outputs[0])->whole_numbers |=
                    !tn_is_float(x->type.dtype) || tn_tensor_of(q, x)->whole_numbers;
        }
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool moves = tn_role_of(node) == TN_ROLE_MOVEMENT && tn_tensor_of(q, node->outputs[0])->whole_numbers;
        for (int i = 0; i < node->input_count && (moves || reads_whole_numbers(node)); i++)
            if (tn_is_variable(node->inputs[i]))
                tn_tensor_of(q, node->inputs[i])->whole_numbers = true;
    }
}

static void find_size_tensors(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        bool has_sizes = tn_node_is_open(node), has_data = node->op == TN_OP_RANDOM;
        for (int i = 0; i < node->input_count; i++)
            if (tn_is_variable(node->inputs[i]))
                *(tn_tensor_of(q, node->inputs[i])->only_sizes ? &has_sizes : &has_data) = true;
        for (int i = 0; i < node->output_count; i++)
            tn_tensor_of(q, node->outputs[i])->only_sizes = has_sizes && !has_data;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool decides = node->op == TN_OP_MEASURE;
        for (int i = 0; i < node->output_count; i++)
            decides |= tn_tensor_of(q, node->outputs[i])->decides_size;
        for (int i = 0; i < node->input_count && decides && tn_role_of(node) != TN_ROLE_PRODUCT; i++)
            if (tn_is_variable(node->inputs[i]))
                tn_tensor_of(q, node->inputs[i])->decides_size = true;
    }
}

static tenon_status find_counted_outputs(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    size_t count = tn_variable_count(graph->sizes);
    bool *measured = TN_NEW(&q->arena, bool, count), *used = TN_NEW(&q->arena, bool, count);
    if (!measured || !used)
        return tn_out_of_memory(q->error);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == TN_OP_MEASURE)
            tn_mark_variables(graph->nodes.items[n]->attrs.measure.variable, measured);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const tn_value *output = graph->outputs.items[i].value;
        memset(used, 0, count * sizeof *used);
        for (int axis = 0; axis < output->type.shape.rank; axis++)
            tn_mark_variables(output->type.shape.dims[axis], used);
        for (size_t v = 0; v < count; v++)
            tn_tensor_of(q, output)->has_count |= used[v] && measured[v];
    }
    return TENON_OK;
}

static bool gives_probabilities(const tn_quantizer *q, const tn_node *node)
{
    if (node->op == TN_OP_SOFTMAX)
        return !node->attrs.softmax.log;
    if (tn_function_producer(node->outputs[0], TN_FN_SIGMOID))
        return true;
    bool picks = node->op == TN_OP_GATHER || node->op == TN_OP_GATHER_ND || node->op == TN_OP_TOP_K ||
                 node->op == TN_OP_RESIZE || node->op == TN_OP_POOL ||
                 (node->op == TN_OP_REDUCE && node->attrs.reduce.kind != TN_REDUCE_SUM);
    bool keeps = picks || tn_role_of(node) == TN_ROLE_MOVEMENT || tn_function_producer(node->outputs[0], TN_FN_MUL);
    for (int i = 0; keeps && i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype == TENON_FLOAT32)
            keeps = tn_tensor_of(q, node->inputs[i])->probabilities;
    return keeps && node->outputs[0]->type.dtype == TENON_FLOAT32;
}

static void find_paths_to_products(tn_quantizer *q)
{
    for (size_t n = q->graph->nodes.count; n-- > 0;) {
        const tn_node *node = q->graph->nodes.items[n];
        const tn_role role = tn_role_of(node);
        bool leads = role == TN_ROLE_PRODUCT || role == TN_ROLE_RECURRENT;
        for (int i = 0; i < node->output_count; i++)
            leads |= tn_tensor_of(q, node->outputs[i])->leads_to_product;
        for (int i = 0; leads && i < node->input_count; i++)
            if (node->inputs[i])
                tn_tensor_of(q, node->inputs[i])->leads_to_product = true;
    }
}

tenon_status tn_describe_tensors(tn_quantizer *q)
{
    static const tn_width widths[] = {[TN_ACTIVATIONS_INT16] = TN_WIDTH_16,
                                      [TN_ACTIVATIONS_DYNAMIC] = TN_WIDTH_DYNAMIC,
                                      [TN_ACTIVATIONS_FLOAT] = TN_WIDTH_FLOAT};
    q->tensor_count = q->graph->value_count;
    q->tensors = TN_NEW(&q->arena, tn_tensor, q->tensor_count);
    if (!q->tensors)
        return tn_out_of_memory(q->error);
    describe_tensors(q);
    find_whole_numbers(q);
    find_size_tensors(q);
    find_paths_to_products(q);
    for (size_t n = 0; n < q->graph->nodes.count; n++)
        tn_tensor_of(q, q->graph->nodes.items[n]->outputs[0])->probabilities =
            gives_probabilities(q, q->graph->nodes.items[n]);
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].width = widths[q->settings->activations];
    return find_counted_outputs(q);
}
