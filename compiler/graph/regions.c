#include "compiler/graph/regions.h"

#include "compiler/base/error.h"

static bool begins(const tn_node *node)
{
    return node->op == TN_OP_LOOP_BEGIN || node->op == TN_OP_IF_BEGIN;
}

static bool closes(const tn_node *node)
{
    return node->op == TN_OP_LOOP_END || node->op == TN_OP_IF_ELSE || node->op == TN_OP_IF_END;
}

const tn_node *tn_first_marker(const tn_node *marker)
{
    while (!begins(marker))
        marker = marker->inputs[0]->producer;
    return marker;
}

tn_carried tn_carried_by(const tn_node *marker)
{
    int tokens = !begins(marker);
    return (tn_carried){marker->inputs + tokens, marker->input_count - tokens};
}

static tenon_status refuse_escape(const tn_layer *layer, tenon_error *error)
{
    tenon_status status =
        tn_fail(error, TENON_UNSUPPORTED, "a tensor inside a loop or a branch cannot be read from outside it");
    tn_blame_layer(error, layer);
    return status;
}

static tenon_status measure_reaches(const tn_graph *graph, tn_reach *reaches, tenon_error *error)
{
    size_t last = graph->nodes.count;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++)
            reaches[node->outputs[i]->id] = (tn_reach){n, last};
        if (closes(node))
            last = n;
        if (!begins(node))
            continue;
        /* A sweep removes the end of a loop that is needed only for a value inside it. */
        if (last == graph->nodes.count || tn_first_marker(graph->nodes.items[last]) != node)
            return refuse_escape(node->layer, error);
        for (int regions = node->op == TN_OP_IF_BEGIN ? 2 : 1; regions > 0 && last < graph->nodes.count; regions--)
            last = reaches[graph->nodes.items[last]->outputs[0]->id].last;
    }
    return TENON_OK;
}

static tenon_status check_read(const tn_reach *reaches, const tn_value *value, size_t reader, tenon_error *error)
{
    bool escapes = value && value->producer && reaches[value->id].last < reader;
    return escapes ? refuse_escape(value->producer->layer, error) : TENON_OK;
}

tenon_status tn_find_reaches(const tn_graph *graph, tn_arena *arena, tn_reach **reaches, tenon_error *error)
{
    *reaches = TN_NEW(arena, tn_reach, graph->value_count);
    if (!*reaches)
        return tn_out_of_memory(error);
    TN_TRY(measure_reaches(graph, *reaches, error));
    size_t count = graph->nodes.count;
    for (size_t n = 0; n < count; n++)
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++)
            TN_TRY(check_read(*reaches, graph->nodes.items[n]->inputs[i], n, error));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TN_TRY(check_read(*reaches, graph->outputs.items[i].value, count, error));
    for (size_t i = 0; i < graph->states.count; i++)
        TN_TRY(check_read(*reaches, graph->states.items[i].next, count, error));
    return TENON_OK;
}

tenon_status tn_check_regions(const tn_graph *graph, tenon_error *error)
{
    tn_arena arena = {0};
    tn_reach *reaches;
    tenon_status status = tn_find_reaches(graph, &arena, &reaches, error);
    tn_arena_free(&arena);
    return status;
}
