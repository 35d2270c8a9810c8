/* Chooses the quantised model's results to compare, and for each the float tensors that may correspond to it. */
#include "compiler/report/simulate/trial.h"

enum {
    MAX_CANDIDATES = 256
};

/* The node that does the work of the layer that ends in `value`. NULL if that only moves an earlier result. */
static const tn_node *find_operation(const tn_value *value, const tn_value_facts *facts)
{
    const tn_node *operation = NULL;
    while (value->producer) {
        const tn_node *node = value->producer;
        if (!tn_only_moves(node) && node->op != TN_OP_QUANTIZE)
            operation = node;
        const tn_value *source = tn_sole_source(node, facts);
        if (!source || node->op == TN_OP_DEQUANTIZE)
            return operation;
        if (source->producer && !facts[source->id].absorbed && operation)
            return operation;
        value = source;
    }
    return operation;
}

static bool is_quantized_input(const tn_value *value, const tn_value_facts *facts)
{
    if (!tn_producer(value, TN_OP_QUANTIZE))
        return false;
    do
        value = tn_sole_source(value->producer, facts);
    while (value && value->producer && value->producer->op != TN_OP_DEQUANTIZE);
    return value && !value->producer;
}

static bool add_candidate(tn_layer_study *study, tn_trial *t, size_t index, const tn_pairing *pairing, double gain)
{
    tn_candidate c = {.index = index, .use = TN_NEW(&study->arena, tenon_range_use, 1)};
    if (!c.use || !tn_start_comparison(&c.comparison, pairing, &study->arena))
        return false;
    c.comparison.gain = gain;
    return TN_PUSH(&study->arena, &t->candidates, c);
}

static bool add_candidates(tn_layer_study *study, tn_trial *t, tn_value *original, size_t *places)
{
    if (original->type.dtype != TENON_FLOAT32 || !study->float_facts[original->id].varies ||
        study->float_facts[original->id].enclosed ||
        study->float_facts[original->id].depth != study->facts[t->value->id].depth)
        return true;
    /* A range that leaves out what an activation ignores looks more like the activation's result than its input. */
    const tn_value_facts *facts = &study->facts[t->value->id];
    if (facts->feeds_curve && !facts->bent && study->float_facts[original->id].bent)
        return true;
    tn_shape float_shape = tn_shape_at(&original->type.shape, study->float_bounds);
    tn_shape shape = tn_shape_at(&t->value->type.shape, study->bounds);
    bool paired[2] = {false, false}; /* in the same layout, and in the other */
    for (int layouts = 0; layouts < 4 && t->candidates.count < MAX_CANDIDATES; layouts++) {
        bool float_last = layouts & 1, quantized_last = layouts & 2;
        tn_pairing pairing;
        if (!tn_pair_shapes(&float_shape, float_last, &shape, quantized_last, &pairing))
            continue;
        bool *seen = &paired[float_last != quantized_last && pairing.cells > 1];
        if (*seen && (shape.rank < 3 || !t->reweighted))
            continue;
        *seen = true;
        if (!places[original->id]) {
            if (!TN_PUSH(&study->arena, &study->float_values, original))
                return false;
            places[original->id] = study->float_values.count;
        }
        /* The float model may have applied the factor sooner, as to attention's queries and keys. */
        size_t index = places[original->id] - 1;
        double factor = facts->next_factor;
        if (!add_candidate(study, t, index, &pairing, 1) ||
            (factor > 0 && !add_candidate(study, t, index, &pairing, factor)))
            return false;
    }
    return true;
}

/* `places` has, by id, 1 + each float value's index in float_values, or 0. */
static bool find_candidates(tn_layer_study *study, tn_trial *t, size_t *places)
{
    const tn_graph *original = study->original;
    for (size_t i = 0; i < original->inputs.count; i++)
        if (!add_candidates(study, t, original->inputs.items[i].value, places))
            return false;
    for (size_t i = 0; i < original->nodes.count; i++) {
        const tn_node *node = original->nodes.items[i];
        for (int j = 0; j < node->output_count; j++)
            if (!add_candidates(study, t, node->outputs[j], places))
                return false;
    }
    return true;
}

static size_t find_channel_source(const tn_layer_study *study, const tn_value *value)
{
    for (const tn_node *node; (node = value->producer) && !tn_is_product(node) && node->op != TN_OP_CONCAT &&
                              !tn_is_marker(node) && !tn_scales_channels(node);) {
        value = node->inputs[0];
        if (study->trial_places[value->id])
            return study->trial_places[value->id];
    }
    return 0;
}

/* The rows of a detector's decoding change places with the least error, so they cannot be compared one by one. */
static bool decodes_boxes(const tn_graph *graph, const tn_node *node)
{
    for (const tn_port *port = graph->outputs.items; port < graph->outputs.items + graph->outputs.count; port++)
        if (port->boxes && port->value->producer && port->value->producer->layer == node->layer)
            return true;
    return false;
}

static bool plan_trial(tn_layer_study *study, tn_value *value, size_t *places)
{
    const tn_value_facts *facts = &study->facts[value->id];
    bool is_result = value->producer->op == TN_OP_QUANTIZE ||
                     (value->type.dtype == TENON_FLOAT32 && !facts->absorbed && !tn_only_moves(value->producer) &&
                      value->producer->op != TN_OP_CONCAT && !(facts->enclosed && tn_is_marker(value->producer)));
    if (!is_result || !facts->varies || !value->uses || decodes_boxes(study->quantized, value->producer))
        return true;
    tn_trial t = {.value = value,
                  .index = study->quantized_values.count,
                  .enclosed = facts->enclosed,
                  .operation = find_operation(value, study->facts),
                  .inherits_scales_from = find_channel_source(study, value),
                  .reweighted = facts->reweighted && !facts->reaches_port};
    if (!t.operation && !is_quantized_input(value, study->facts))
        return true;
    if (!t.enclosed && !(find_candidates(study, &t, places) && TN_PUSH(&study->arena, &study->quantized_values, value)))
        return false;
    study->trial_places[value->id] = study->trials.count + 1;
    return TN_PUSH(&study->arena, &study->trials, t);
}

static void take_bounds(const tn_shape *shape, int64_t *bounds)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (tn_last_step(shape->dims[axis]).kind == TN_FORMULA_VARIABLE)
            bounds[tn_last_step(shape->dims[axis]).a] = tn_most(shape->dims[axis]);
}

/* The two graphs have formulas of their own, which only numbers can show to be the same. */
static int64_t *find_bounds(const tn_graph *graph, tn_arena *arena)
{
    int64_t *bounds = TN_NEW(arena, int64_t, tn_variable_count(graph->sizes));
    for (size_t i = 0; bounds && i < graph->inputs.count; i++)
        take_bounds(&graph->inputs.items[i].value->type.shape, bounds);
    for (size_t i = 0; bounds && i < graph->states.count; i++)
        take_bounds(&graph->states.items[i].current->type.shape, bounds);
    for (size_t i = 0; bounds && i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == TN_OP_MEASURE)
            take_bounds(&TN_SHAPE(graph->nodes.items[i]->attrs.measure.variable), bounds);
    return bounds;
}

tenon_status tn_plan_layer_study(tn_layer_study *study, const tn_graph *original, const tn_graph *quantized,
                                 tenon_error *error)
{
    study->original = original;
    study->quantized = quantized;
    size_t *places = TN_NEW(&study->arena, size_t, original->value_count);
    study->trial_places = TN_NEW(&study->arena, size_t, quantized->value_count);
    if (!places || !study->trial_places || !tn_mark_weights(original, &study->weights, &study->arena))
        return tn_out_of_memory(error);
    study->float_facts = tn_survey(original, NULL, &study->arena);
    study->facts = tn_survey(quantized, &study->weights, &study->arena);
    study->float_bounds = find_bounds(original, &study->arena);
    study->bounds = find_bounds(quantized, &study->arena);
    if (!study->float_facts || !study->facts || !study->float_bounds || !study->bounds)
        return tn_out_of_memory(error);
    int64_t largest = 0;
    for (size_t i = 0; i < quantized->nodes.count; i++) {
        for (int j = 0; j < quantized->nodes.items[i]->output_count; j++) {
            tn_value *value = quantized->nodes.items[i]->outputs[j];
            if (!plan_trial(study, value, places))
                return tn_out_of_memory(error);
            if (study->facts[value->id].varies)
                largest = tn_size_max(largest, tn_most(tn_element_count(&value->type)));
        }
    }
    study->real = TN_NEW(&study->arena, float, largest);
    return study->real ? TENON_OK : tn_out_of_memory(error);
}

void tn_note_float_node(tn_layer_study *study, const tn_node *node)
{
    for (size_t i = 0; i < study->trials.count; i++) {
        tn_trial *t = &study->trials.items[i];
        t->in_float |= t->operation && t->operation->layer == node->layer && t->operation->op == node->op &&
                       (node->op != TN_OP_ELEMENTWISE || tn_most(tn_element_count(&t->operation->outputs[0]->type)) ==
                                                             tn_most(tn_element_count(&node->outputs[0]->type)));
    }
}
