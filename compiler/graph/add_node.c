/* The one path by which an operator enters a graph: infer, then skip it, fold it or append it. */
#include "compiler/base/limits.h"
#include "compiler/graph/bounded.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/regions.h"
#include "compiler/graph/storage.h"

/* Covers a cast from the narrowest type to the widest. */
#define MAX_FOLDED_GROWTH 8
/* An operator on constants is folded unless its result is above this and also much larger than its inputs. */
#define MAX_FOLDED_BYTES ((int64_t)16 << 20)
#define MAX_FOLDED_WORK ((uint64_t)1 << 28) /* multiply-adds; the kernels do longer jobs far faster */
/* Importers put only a few views between a quantised constant and its reader. */
#define MAX_DEFERRED_NODES 64

static bool changes_nothing(const tn_inference *inference)
{
    const tn_node *node = inference->node;
    const tn_op_definition *definition = tn_definition(node->op);
    return definition->is_identity && tn_same_type(&inference->results[0], &node->inputs[0]->type) &&
           definition->is_identity(node);
}

static bool is_worth_folding(const tn_inference *inference)
{
    const tn_node *node = inference->node;
    int64_t read = 0, written = 0;
    for (int i = 0; i < inference->result_count; i++)
        written += (int64_t)tn_type_bytes(&inference->results[i]);
    if (!written)
        return true;
    if (node->op == TN_OP_DEQUANTIZE || node->op == TN_OP_TRIM || tn_is_marker(node))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && !node->inputs[i]->data)
            return false;
        read += node->inputs[i] ? (int64_t)tn_type_bytes(&node->inputs[i]->type) : 0;
    }
    const tn_op_definition *definition = tn_definition(node->op);
    if (definition->work && definition->work(node, &inference->results[0]) > MAX_FOLDED_WORK)
        return false;
    return written <= MAX_FOLDED_BYTES || written / MAX_FOLDED_GROWTH <= read;
}

static bool share_constant(tn_builder *b, const tn_value *source, const tn_type *type, tn_value **result)
{
    *result = tn_new_value(b, type);
    if (!*result)
        return false;
    (*result)->data = source->data;
    (*result)->block = source->block;
    return true;
}

static bool fold(tn_builder *b, const tn_inference *inference, tn_value **results)
{
    tn_node node = *inference->node;
    node.outputs = results;
    node.output_count = inference->result_count;
    void *result_data[TN_MAX_RESULTS];
    for (int i = 0; i < node.output_count; i++) {
        results[i] = tn_new_constant(b, &inference->results[i], &result_data[i]);
        if (!results[i])
            return false;
    }
    const void **input_data = tn_builder_array(b, (size_t)node.input_count, sizeof *input_data);
    if (!input_data)
        return false;
    for (int i = 0; i < node.input_count; i++)
        input_data[i] = node.inputs[i] ? node.inputs[i]->data : NULL;
    tenon_error cause;
    if (tn_evaluate_node(&node, input_data, result_data, &cause) == TENON_OK)
        return true;
    tn_reject_with(b, &cause);
    return false;
}

static const tn_layer *current_layer(tn_builder *b)
{
    if (b->layer)
        return b->layer;
    if (!b->graph->unnamed_layer) {
        b->graph->unnamed_layer = tn_builder_array(b, 1, sizeof(tn_layer));
        if (b->graph->unnamed_layer)
            *b->graph->unnamed_layer = (tn_layer){.name = "", .kind = ""};
    }
    return b->graph->unnamed_layer;
}

static bool awaits_dequantization(const tn_node *node)
{
    bool awaits = node->op == TN_OP_DEQUANTIZE;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = node->inputs[i];
        if (input && !input->data && !input->from_constants)
            return false;
        awaits |= input && input->from_constants;
    }
    return awaits && !tn_is_marker(node);
}

static bool append(tn_builder *b, const tn_inference *inference, tn_value **results)
{
    if (tn_exceeds(&b->graph->limits, TN_LIMIT_NODES, b->graph->nodes.count + 1)) {
        tn_reject_over(b, TN_LIMIT_NODES, "the model has too many operations");
        return false;
    }
    tn_node *node = tn_builder_array(b, 1, sizeof *node);
    if (!node)
        return false;
    *node = *inference->node;
    node->layer = current_layer(b);
    node->output_count = inference->result_count;
    node->outputs = tn_value_list(b, node->output_count);
    if (!node->layer || !node->outputs)
        return false;
    bool from_constants = awaits_dequantization(node);
    for (int i = 0; i < node->output_count; i++) {
        results[i] = node->outputs[i] = tn_new_value(b, &inference->results[i]);
        if (!results[i])
            return false;
        results[i]->producer = node;
        results[i]->from_constants = from_constants;
    }
    if (!TN_PUSH(&b->graph->arena, &b->graph->nodes, node)) {
        tn_reject_for_memory(b);
        return false;
    }
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            node->inputs[i]->uses++;
    return true;
}

/* Gives the node its own list of inputs, with a place for each optional one. */
static bool set_inputs(tn_builder *b, tn_node *node, tn_value *const *inputs, int count)
{
    const tn_op_definition *definition = tn_definition(node->op);
    int places = definition->required_inputs + definition->optional_inputs;
    node->input_count = count >= definition->required_inputs && count < places ? places : count;
    node->inputs = tn_value_list(b, node->input_count);
    if (!node->inputs)
        return false;
    for (int i = 0; i < count; i++) {
        if (!inputs[i] && tn_input_is_required(definition, i))
            return false;
        node->inputs[i] = inputs[i];
    }
    return true;
}

static bool build(tn_builder *b, const tn_node *node, tn_value **results)
{
    tenon_error cause;
    tn_inference inference = {.node = node, .arena = &b->graph->arena, .error = &cause};
    if (tn_infer(&inference) != TENON_OK) {
        tn_reject_with(b, &cause);
        return false;
    }
    if (changes_nothing(&inference)) {
        results[0] = node->inputs[0];
        return true;
    }
    if ((node->op == TN_OP_RESHAPE || node->op == TN_OP_RELABEL) && node->inputs[0]->data)
        return share_constant(b, node->inputs[0], &inference.results[0], results);
    return is_worth_folding(&inference) ? fold(b, &inference, results) : append(b, &inference, results);
}

static bool build_with_counts(tn_builder *b, const tn_node *node, tn_value **results)
{
    if (tn_any_bounded(node->inputs, node->input_count))
        return tn_add_bounded_node(b, node, results);
    if (!build(b, node, results))
        return false;
    if (b->has_bounds)
        results[0] = tn_follow_sizes(b, node, results[0]);
    return results[0] != NULL;
}

bool tn_add_node(tn_builder *b, tn_op op, const tn_attrs *attrs, tn_value *const *inputs, int input_count,
                 tn_value **results)
{
    tn_node node = {.op = op};
    if (attrs)
        node.attrs = *attrs;
    tn_value *made[TN_MAX_RESULTS] = {0};
    bool built = set_inputs(b, &node, inputs, input_count > 0 ? input_count : 0) && build_with_counts(b, &node, made);
    for (int i = 0; i < tn_result_count(&node); i++)
        results[i] = built ? made[i] : NULL;
    return built;
}

/* NULL if the value depends on more than constants, or on more nodes than are left in the budget. */
static tn_value *fold_from_constants(tn_builder *b, tn_value *value, int *budget) /* NOLINT(misc-no-recursion) */
{
    const tn_node *node = value->producer;
    if (!node || !value->from_constants || --*budget < 0)
        return value->data ? value : NULL;
    tn_value *results[TN_MAX_RESULTS] = {0};
    if (node->op == TN_OP_DEQUANTIZE && node->inputs[0]->data)
        return fold(b, &(tn_inference){.node = node, .result_count = 1, .results = {value->type}}, results) ? results[0]
                                                                                                            : NULL;
    tn_value **inputs = tn_value_list(b, node->input_count);
    for (int i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = node->inputs[i] ? fold_from_constants(b, node->inputs[i], budget) : NULL;
        if (node->inputs[i] && !inputs[i])
            return NULL;
    }
    if (!inputs || !tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results))
        return NULL;
    int which = 0;
    while (node->outputs[which] != value)
        which++;
    return results[which] ? fold_from_constants(b, results[which], budget) : NULL;
}

tn_value *tn_fold_dequantized(tn_builder *b, tn_value *value)
{
    int budget = MAX_DEFERRED_NODES;
    tn_value *folded = value ? fold_from_constants(b, value, &budget) : NULL;
    return folded ? folded : value;
}
