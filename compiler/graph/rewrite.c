#include "compiler/graph/rewrite.h"

#include "compiler/graph/regions.h"

#include <stdlib.h>

static void follow_replacement(tn_value **place)
{
    if (*place && (*place)->replacement)
        *place = (*place)->replacement;
}

/* Open sizes that must be equal may have different formulas, and a rule may come to the other one. */
static bool replacements_fit(tn_builder *b, const tn_node *node, tn_value **results)
{
    for (int i = 0; i < node->output_count; i++) {
        const tn_type *type = &node->outputs[i]->type;
        if (results[i] && tn_shapes_may_agree(&results[i]->type.shape, &type->shape))
            results[i] = tn_reshape(b, results[i], type->shape);
        if (!results[i] || !tn_same_type(&results[i]->type, type)) {
            tn_reject_as(b, TENON_INTERNAL_ERROR, "a rewrite of %s replaced %s with %s", tn_op_name(node->op),
                         tn_type_text(type).text, results[i] ? tn_type_text(&results[i]->type).text : "nothing");
            return false;
        }
    }
    return true;
}

/* Whether the node was replaced. */
static bool offer(tn_builder *b, const tn_node *node, tn_rule *rule, void *context)
{
    /* Counted first, since the rule's own nodes may read the old results and are not redirected. */
    uint32_t readers[TN_MAX_RESULTS] = {0};
    for (int i = 0; i < node->output_count; i++)
        readers[i] = node->outputs[i]->uses;
    tn_value *results[TN_MAX_RESULTS] = {0};
    b->layer = (tn_layer *)node->layer;
    if (!rule(b, node, results, context) || b->status != TENON_OK || !replacements_fit(b, node, results))
        return false;
    for (int i = 0; i < node->output_count && i < TN_MAX_RESULTS; i++) {
        tn_value *old = node->outputs[i];
        old->replacement = results[i];
        old->uses -= readers[i];
        results[i]->uses += readers[i];
        if (old->name)
            results[i]->name = old->name;
    }
    if (tn_node_is_used(node))
        return true;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            node->inputs[i]->uses--;
    return true;
}

/* Refills the graph's list from `nodes`, so that what a rule builds lands straight after the node that it replaces.
 * Returns whether any was replaced. */
static bool rewrite_nodes(tn_builder *b, tn_node *const *nodes, size_t count, tn_rule *rule, void *context)
{
    tn_graph *graph = b->graph;
    graph->nodes.count = 0;
    bool replaced = false;
    for (size_t i = 0; i < count; i++) {
        tn_node *node = nodes[i];
        for (int j = 0; replaced && j < node->input_count; j++)
            follow_replacement(&node->inputs[j]);
        if (!TN_PUSH(&graph->arena, &graph->nodes, node))
            tn_reject_for_memory(b);
        if (b->status == TENON_OK && tn_may_continue(b) && !tn_is_marker(node) && node->op != TN_OP_MEASURE)
            replaced |= offer(b, node, rule, context);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        follow_replacement(&graph->outputs.items[i].value);
    for (size_t i = 0; i < graph->states.count; i++)
        follow_replacement(&graph->states.items[i].next);
    for (size_t i = 0; replaced && i < count; i++)
        for (int j = 0; j < nodes[i]->output_count; j++)
            nodes[i]->outputs[j]->replacement = NULL;
    return replaced;
}

static tenon_status rewrite(tn_graph *graph, tn_rule *rule, void *context, bool *replaced, tenon_error *error)
{
    *replaced = false;
    tn_ensure_swept(graph);
    size_t count = graph->nodes.count;
    if (!count)
        return TENON_OK;
    tn_node **nodes = malloc(count * sizeof(tn_node *));
    if (!nodes)
        return tn_out_of_memory(error);
    memcpy(nodes, graph->nodes.items, count * sizeof(tn_node *));
    tn_builder b = {.graph = graph, .error = error};
    uint32_t value_count = graph->value_count;
    *replaced = rewrite_nodes(&b, nodes, count, rule, context);
    free(nodes);
    /* Most rules find nothing, and on a graph that outgrows the cache a sweep costs more than they do. */
    if (*replaced || graph->value_count != value_count)
        tn_graph_sweep(graph);
    return tn_builder_finish(&b);
}

tenon_status tn_rewrite(tn_graph *graph, tn_rule *rule, void *context, tenon_error *error)
{
    bool replaced;
    return rewrite(graph, rule, context, &replaced, error);
}

tenon_status tn_rewrite_fully(tn_graph *graph, tn_rule *rule, void *context, tenon_error *error)
{
    for (bool replaced = true; replaced;)
        TN_TRY(rewrite(graph, rule, context, &replaced, error));
    return TENON_OK;
}
