#include "compiler/graph/ops/definition.h"
#include "compiler/graph/regions.h"

#include <inttypes.h>

typedef struct verifier {
    const tn_graph *graph;
    const tn_value **defined; /* by id */
    tn_arena arena;
    tenon_error *error;
} verifier;

#define broken(v, ...) tn_fail((v)->error, TENON_INTERNAL_ERROR, __VA_ARGS__)

static tenon_status define(verifier *v, const tn_value *value, const tn_node *producer)
{
    if (!value || value->id >= v->graph->value_count)
        return broken(v, "a value is missing or belongs to another graph");
    if (v->defined[value->id])
        return broken(v, "%%%" PRIu32 " is defined twice", value->id);
    if (value->producer != producer || (producer && value->data))
        return broken(v, "%%%" PRIu32 " has the wrong producer", value->id);
    v->defined[value->id] = value;
    return tn_check_type(&value->type, v->error);
}

static tenon_status check_read(verifier *v, const tn_value *value)
{
    if (value && value->id < v->graph->value_count && v->defined[value->id] == value)
        return TENON_OK;
    if (value && !value->data)
        return broken(v, "%%%" PRIu32 " is read before it is defined", value->id);
    return define(v, value, NULL);
}

static tenon_status check_same_type(verifier *v, const tn_value *value, const tn_type *expected)
{
    if (tn_same_type(&value->type, expected))
        return TENON_OK;
    return broken(v, "%%%" PRIu32 " is %s, but should be %s", value->id, tn_type_text(&value->type).text,
                  tn_type_text(expected).text);
}

static tenon_status check_node(verifier *v, const tn_node *node)
{
    if (!node->layer)
        return broken(v, "a node has no layer");
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TN_TRY(check_read(v, node->inputs[i]));
    tn_inference inference = {.node = node, .arena = &v->arena, .error = v->error};
    TN_TRY(tn_infer(&inference));
    if (inference.result_count != node->output_count)
        return broken(v, "%s has %d results, not %d", tn_op_name(node->op), node->output_count, inference.result_count);
    for (int i = 0; i < node->output_count; i++) {
        TN_TRY(define(v, node->outputs[i], node));
        TN_TRY(check_same_type(v, node->outputs[i], &inference.results[i]));
    }
    return TENON_OK;
}

static tenon_status check_sources(verifier *v)
{
    for (size_t i = 0; i < v->graph->inputs.count; i++) {
        const tn_port *port = &v->graph->inputs.items[i];
        TN_TRY(define(v, port->value, NULL));
        if (!port->name || port->value->data)
            return broken(v, "input %zu is a constant or has no name", i);
    }
    for (size_t i = 0; i < v->graph->states.count; i++) {
        const tn_state *state = &v->graph->states.items[i];
        TN_TRY(define(v, state->current, NULL));
        TN_TRY(check_read(v, state->initial));
        if (!state->initial->data)
            return broken(v, "state %zu does not start from a constant", i);
        if (!tn_open_axes_of(&state->current->type.shape))
            TN_TRY(check_same_type(v, state->initial, &state->current->type));
    }
    return TENON_OK;
}

static tenon_status check_sinks(verifier *v)
{
    for (size_t i = 0; i < v->graph->outputs.count; i++) {
        TN_TRY(check_read(v, v->graph->outputs.items[i].value));
        if (!v->graph->outputs.items[i].name)
            return broken(v, "output %zu has no name", i);
    }
    for (size_t i = 0; i < v->graph->states.count; i++) {
        const tn_state *state = &v->graph->states.items[i];
        TN_TRY(check_read(v, state->next));
        tn_type expected = state->current->type;
        if (tn_open_axes_of(&expected.shape) && state->next->type.shape.rank == expected.shape.rank)
            expected.shape = state->next->type.shape;
        TN_TRY(check_same_type(v, state->next, &expected));
    }
    return TENON_OK;
}

static tenon_status check_graph(verifier *v)
{
    TN_TRY(check_sources(v));
    for (size_t i = 0; i < v->graph->nodes.count; i++) {
        tenon_status status = check_node(v, v->graph->nodes.items[i]);
        if (status != TENON_OK) {
            tn_blame_layer(v->error, v->graph->nodes.items[i]->layer);
            return status;
        }
    }
    return check_sinks(v);
}

tenon_status tn_graph_verify(const tn_graph *graph, tenon_error *error)
{
    TN_TRY(tn_check_sizes(graph->sizes, error));
    verifier v = {.graph = graph, .error = error};
    v.defined = TN_NEW(&v.arena, const tn_value *, graph->value_count);
    tenon_status status = v.defined ? check_graph(&v) : tn_out_of_memory(error);
    tn_arena_free(&v.arena);
    if (status == TENON_OK)
        return tn_check_regions(graph, error);
    if (status == TENON_NO_MEMORY)
        return status;
    tn_prefix_error(error, "the graph is inconsistent: ");
    if (error)
        error->status = TENON_INTERNAL_ERROR;
    return TENON_INTERNAL_ERROR;
}
