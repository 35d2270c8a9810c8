#include "compiler/graph/evaluate.h"

#include "compiler/base/limits.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/regions.h"

#include <stdlib.h>

static tenon_status evaluate(tn_evaluation evaluation)
{
    const tn_node *node = evaluation.node;
    int64_t elements = 0;
    for (int i = 0; i < node->output_count; i++)
        elements += tn_element_count(&node->outputs[i]->type);
    if (!elements)
        return TENON_OK;
    tn_arena scratch = {0};
    evaluation.scratch = &scratch;
    tenon_status status = tn_definition(node->op)->evaluate(&evaluation);
    tn_arena_free(&scratch);
    return status;
}

tenon_status tn_evaluate_node(const tn_node *node, const void *const *inputs, void *const *results,
                              const tenon_limits *limits, tenon_error *error)
{
    return evaluate((tn_evaluation){node, inputs, results, NULL, limits, error, 0});
}

typedef struct slot {
    const void *data;
    void *owned;
    uint64_t times_computed;
    size_t owned_bytes;
    size_t reads_left; /* `uses` is exact only after a sweep, which a const graph cannot have */
} slot;

/* A value that a loop or a branch carries. */
typedef struct held_value {
    void *data;
    size_t room;
    tn_shape shape;
} held_value;

typedef struct graph_run {
    const tn_graph *graph;
    int64_t *variables;
    slot *slots;             /* by id */
    const void **input_data; /* long enough for any node */
    tn_arena *arena;
    tn_reach *reaches;
    held_value **held; /* by the id of the first token */
    int open_loops, trips;
    tenon_error *error;
} graph_run;

static const void *data_of(const graph_run *run, const tn_value *value)
{
    return value->data ? value->data : run->slots[value->id].data;
}

static size_t bytes_of(const graph_run *run, const tn_value *value)
{
    return tn_type_bytes(&(tn_type){value->type.dtype, .shape = tn_shape_at(&value->type.shape, run->variables)});
}

static void *allocate(graph_run *run, const tn_value *value)
{
    slot *place = &run->slots[value->id];
    size_t bytes = bytes_of(run, value);
    if (bytes >= place->owned_bytes) { /* or else an earlier trip has made it */
        free(place->owned);
        place->data = place->owned = bytes <= TN_MAX_TENSOR_BYTES ? malloc(bytes + 1) : NULL;
        place->owned_bytes = place->owned ? bytes + 1 : 0;
    }
    return place->owned;
}

static void free_if_unread(graph_run *run, const tn_value *value)
{
    slot *place = &run->slots[value->id];
    if (!place->reads_left) {
        free(place->owned);
        *place = (slot){0};
    }
}

/* Returns the most inputs that a node has. */
static int count_reads(graph_run *run)
{
    const tn_graph *graph = run->graph;
    int most_inputs = 1;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        most_inputs = node->input_count > most_inputs ? node->input_count : most_inputs;
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j])
                run->slots[node->inputs[j]->id].reads_left++;
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        run->slots[graph->outputs.items[i].value->id].reads_left++;
    for (size_t i = 0; i < graph->states.count; i++)
        run->slots[graph->states.items[i].next->id].reads_left++;
    return most_inputs;
}

static tenon_status set_variable(graph_run *run, const tn_node *node)
{
    int64_t size = node->attrs.measure.variable, number = *(const int64_t *)data_of(run, node->inputs[0]);
    if (number < tn_least(size) || number > tn_most(size))
        return tn_fail(run->error, TENON_BAD_DATA, "a size that the data decide is out of range");
    run->variables[tn_last_step(size).a] = number;
    return TENON_OK;
}

/* Inference on the fixed sizes checks what it had to assume of the open ones. */
static tenon_status check_sizes(const tn_node *fixed, tn_arena *arena, tenon_error *error)
{
    tn_inference inference = {.node = fixed, .arena = arena, .error = error};
    bool agree = tn_infer(&inference) == TENON_OK;
    for (int i = 0; agree && i < fixed->output_count; i++)
        agree = tn_same_shape(&inference.results[i].shape, &fixed->outputs[i]->type.shape);
    return agree ? TENON_OK : tn_fail(error, TENON_BAD_DATA, "its sizes do not agree");
}

static tenon_status compute(graph_run *run, const tn_node *node, tn_arena *arena)
{
    if (node->op == TN_OP_MEASURE)
        TN_TRY(set_variable(run, node));
    const tn_node *fixed = run->graph->sizes ? tn_node_at(node, run->variables, arena) : node;
    if (!fixed)
        return tn_out_of_memory(run->error);
    if (fixed != node)
        TN_TRY(check_sizes(fixed, arena, run->error));
    void *results[TN_MAX_RESULTS];
    for (int i = 0; i < node->output_count; i++) {
        results[i] = allocate(run, node->outputs[i]);
        if (!results[i])
            return tn_out_of_memory(run->error);
    }
    for (int i = 0; i < node->input_count; i++)
        run->input_data[i] = node->inputs[i] ? data_of(run, node->inputs[i]) : NULL;
    return evaluate((tn_evaluation){fixed, run->input_data, results, NULL, &run->graph->limits, run->error,
                                    run->slots[node->outputs[0]->id].times_computed++});
}

static tenon_status run_node(graph_run *run, const tn_node *node)
{
    tn_arena arena = {0};
    tenon_status status = compute(run, node, &arena);
    tn_arena_free(&arena);
    if (status != TENON_OK)
        tn_blame_layer(run->error, node->layer);
    if (run->open_loops) /* the next trip reads the same values */
        return status;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]) {
            run->slots[node->inputs[i]->id].reads_left--;
            free_if_unread(run, node->inputs[i]);
        }
    }
    for (int i = 0; i < node->output_count; i++)
        free_if_unread(run, node->outputs[i]);
    return status;
}

static void copy_value(const graph_run *run, void *to, const void *from, const tn_value *value)
{
    size_t bytes = bytes_of(run, value);
    if (bytes)
        memmove(to, from, bytes);
}

static tenon_status hold(graph_run *run, const tn_node *marker)
{
    tn_carried carried = tn_carried_by(marker);
    held_value **held = &run->held[tn_first_marker(marker)->outputs[0]->id];
    if (!*held)
        *held = TN_NEW(run->arena, held_value, carried.count);
    if (!*held)
        return tn_out_of_memory(run->error);
    for (int i = 0; i < carried.count; i++) {
        const tn_value *value = carried.values[i];
        held_value *place = &(*held)[i];
        if (bytes_of(run, value) >= place->room) {
            place->room = bytes_of(run, value) + place->room + 1;
            place->data = TN_NEW(run->arena, char, place->room);
        }
        if (!place->data)
            return tn_out_of_memory(run->error);
        place->shape = tn_shape_at(&value->type.shape, run->variables);
        copy_value(run, place->data, data_of(run, value), value);
    }
    return TENON_OK;
}

static tenon_status fetch_held(graph_run *run, const tn_node *node)
{
    void *data = allocate(run, node->outputs[0]);
    if (!data)
        return tn_out_of_memory(run->error);
    const held_value *held = &run->held[tn_first_marker(node)->outputs[0]->id][node->attrs.carried.index];
    int size_axis = node->attrs.carried.size_axis;
    copy_value(run, data, size_axis ? &held->shape.dims[size_axis - 1] : held->data, node->outputs[0]);
    return TENON_OK;
}

/* Moves *position, which is the marker's own, to the node after which the run goes on. */
static tenon_status run_marker(graph_run *run, const tn_node *node, size_t *position)
{
    size_t region_end = run->reaches[node->outputs[0]->id].last;
    switch (node->op) {
    case TN_OP_CARRIED:
        return fetch_held(run, node);
    case TN_OP_LOOP_TEST:
    case TN_OP_IF_BEGIN:
        if (!*(const uint8_t *)data_of(run, node->inputs[node->input_count - 1])) {
            *position = region_end;
            run->open_loops -= node->op == TN_OP_LOOP_TEST;
        }
        return TENON_OK;
    case TN_OP_LOOP_BEGIN:
        run->open_loops++;
        break;
    case TN_OP_LOOP_END:
        if (tn_exceeds(&run->graph->limits, TN_LIMIT_LOOP_TRIPS, ++run->trips))
            return tn_fail(run->error, TENON_BAD_DATA, "a loop has not ended within the limit on trips in one run");
        *position = run->reaches[tn_first_marker(node)->outputs[0]->id].first;
        break;
    case TN_OP_IF_ELSE:
        *position = region_end;
        break;
    default:
        break;
    }
    return hold(run, node);
}

static tenon_status run_graph(graph_run *run, const void *const *inputs, void *const *outputs, void *const *states)
{
    const tn_graph *graph = run->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        run->slots[graph->inputs.items[i].value->id].data = inputs[i];
    /* Copied, because one state's update may be another's current value. */
    for (size_t i = 0; i < graph->states.count; i++) {
        const tn_state *state = &graph->states.items[i];
        void *current = allocate(run, state->current);
        if (!current)
            return tn_out_of_memory(run->error);
        if (states || !tn_open_axes_of(&state->current->type.shape))
            copy_value(run, current, states ? states[i] : state->initial->data, state->current);
        else
            memset(current, 0, bytes_of(run, state->current));
    }
    TN_TRY(tn_find_reaches(graph, run->arena, &run->reaches, run->error));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        TN_TRY(tn_is_marker(node) ? run_marker(run, node, &i) : run_node(run, node));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        copy_value(run, outputs[i], data_of(run, graph->outputs.items[i].value), graph->outputs.items[i].value);
    for (size_t i = 0; states && i < graph->states.count; i++)
        copy_value(run, states[i], data_of(run, graph->states.items[i].next), graph->states.items[i].next);
    return TENON_OK;
}

tenon_status tn_evaluate_graph_at(const tn_graph *graph, int64_t *variables, const void *const *inputs,
                                  void *const *outputs, void *const *states, tenon_error *error)
{
    tn_arena arena = {0};
    graph_run run = {
        .graph = graph, .slots = TN_NEW(&arena, slot, graph->value_count), .arena = &arena, .error = error};
    run.variables = variables ? variables : TN_NEW(&arena, int64_t, tn_variable_count(graph->sizes));
    if (!run.slots || !run.variables) {
        tn_arena_free(&arena);
        return tn_out_of_memory(error);
    }
    run.input_data = TN_NEW(&arena, const void *, count_reads(&run));
    run.held = TN_NEW(&arena, held_value *, graph->value_count);
    tenon_status status =
        run.input_data && run.held ? run_graph(&run, inputs, outputs, states) : tn_out_of_memory(error);
    for (uint32_t id = 0; id < graph->value_count; id++)
        free(run.slots[id].owned);
    tn_arena_free(&arena);
    return status;
}

tenon_status tn_evaluate_graph(const tn_graph *graph, const void *const *inputs, void *const *outputs,
                               void *const *states, tenon_error *error)
{
    return tn_evaluate_graph_at(graph, NULL, inputs, outputs, states, error);
}
