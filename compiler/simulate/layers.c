#include "compiler/simulate/layers.h"

#include "compiler/simulate/compare.h"

#include <math.h>

enum {
    MAX_CANDIDATES = 256,
    SAMPLES_TO_CHOOSE = 4 /* more than one, since the first may be blank */
};

#define LEAST_CORRELATION 0.5
#define SURE_MATCH_DB 20.0  /* for tensors too constant to correlate */
#define RESCALING_GAIN_DB 1 /* fitted factors always help a little; this much shows that they are real */
#define UNSCALED_DB 30.0    /* no rescaling that is worth making leaves tensors this close */
#define NEGLIGIBLE_DB 40.0  /* falling to this SQNR is no loss */

typedef struct candidate {
    size_t index; /* in float_values */
    tn_comparison comparison;
    tn_range_use *use; /* gathered while it is the best */
    bool use_is_rescaled;
} candidate;

typedef struct tn_layer_trial {
    const tn_value *value;
    const tn_node *operation;
    size_t heir_of; /* 1 + the index of the trial whose channel scales it keeps, or 0 */
    bool in_float, reweighted;
    bool may_be_rescaled;          /* it is reweighted, and the trial that it is heir of has not proved unscaled */
    TN_LIST(candidate) candidates; /* the best first */
} trial;

/* ---- Planning ---- */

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

static bool add_candidates(tn_layer_study *study, trial *t, tn_value *original, size_t *places)
{
    const tn_shape *shape = &t->value->type.shape;
    if (original->type.dtype != TENON_FLOAT32 || !study->float_facts[original->id].varies ||
        study->float_facts[original->id].depth != study->facts[t->value->id].depth)
        return true;
    bool paired[2] = {false, false}; /* in the same layout, and in the other */
    for (int layouts = 0; layouts < 4 && t->candidates.count < MAX_CANDIDATES; layouts++) {
        bool float_last = layouts & 1, quantized_last = layouts & 2;
        tn_pairing pairing;
        if (!tn_pair_shapes(&original->type.shape, float_last, shape, quantized_last, &pairing))
            continue;
        bool *seen = &paired[float_last != quantized_last && pairing.cells > 1];
        if (*seen && (shape->rank < 3 || !t->reweighted))
            continue;
        *seen = true;
        if (!places[original->id]) {
            if (!TN_PUSH(&study->arena, &study->float_values, original))
                return false;
            places[original->id] = study->float_values.count;
        }
        candidate c = {.index = places[original->id] - 1, .use = TN_NEW(&study->arena, tn_range_use, 1)};
        if (!c.use || !tn_start_comparison(&c.comparison, &pairing, &study->arena) ||
            !TN_PUSH(&study->arena, &t->candidates, c))
            return false;
    }
    return true;
}

static size_t find_channel_source(const tn_layer_study *study, const tn_value *value)
{
    for (const tn_node *node; (node = value->producer) && !tn_is_product(node) && node->op != TN_OP_CONCAT;) {
        value = node->inputs[0];
        if (study->trial_places[value->id])
            return study->trial_places[value->id];
    }
    return 0;
}

/* `places` has, by id, 1 + each float value's index in float_values, or 0. */
static bool plan_trial(tn_layer_study *study, tn_value *value, size_t *places)
{
    const tn_value_facts *facts = &study->facts[value->id];
    bool is_result = value->producer->op == TN_OP_QUANTIZE ||
                     (value->type.dtype == TENON_FLOAT32 && !facts->absorbed && !tn_only_moves(value->producer) &&
                      value->producer->op != TN_OP_CONCAT);
    if (!is_result || !facts->varies || !value->uses)
        return true;
    trial t = {.value = value,
               .operation = find_operation(value, study->facts),
               .heir_of = find_channel_source(study, value),
               .reweighted = facts->reweighted && !facts->reaches_port};
    if (!t.operation && !is_quantized_input(value, study->facts))
        return true;
    const tn_graph *original = study->original;
    for (size_t i = 0; i < original->inputs.count; i++)
        if (!add_candidates(study, &t, original->inputs.items[i].value, places))
            return false;
    for (size_t i = 0; i < original->nodes.count; i++) {
        const tn_node *node = original->nodes.items[i];
        for (int j = 0; j < node->output_count; j++)
            if (!add_candidates(study, &t, node->outputs[j], places))
                return false;
    }
    study->trial_places[value->id] = study->trials.count + 1;
    return TN_PUSH(&study->arena, &study->trials, t) && TN_PUSH(&study->arena, &study->quantized_values, value);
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
    if (!study->float_facts || !study->facts)
        return tn_out_of_memory(error);
    int64_t largest = 0;
    for (size_t i = 0; i < quantized->nodes.count; i++) {
        for (int j = 0; j < quantized->nodes.items[i]->output_count; j++) {
            tn_value *value = quantized->nodes.items[i]->outputs[j];
            if (!plan_trial(study, value, places))
                return tn_out_of_memory(error);
            if (study->facts[value->id].varies && tn_element_count(&value->type) > largest)
                largest = tn_element_count(&value->type);
        }
    }
    study->real = TN_NEW(&study->arena, float, largest);
    return study->real ? TENON_OK : tn_out_of_memory(error);
}

void tn_note_float_node(tn_layer_study *study, const tn_node *node)
{
    for (size_t i = 0; i < study->trials.count; i++) {
        trial *t = &study->trials.items[i];
        t->in_float |= t->operation && t->operation->layer == node->layer && t->operation->op == node->op;
    }
}

/* ---- Measuring ---- */

/* Until then, a candidate with the wrong axis for channels could win by being the only one that is fitted. */
static bool can_fit_all(const trial *t)
{
    for (size_t i = 0; i < t->candidates.count; i++)
        if (!tn_can_fit_channels(&t->candidates.items[i].comparison))
            return false;
    return true;
}

static bool is_rescaled(const trial *t, const candidate *c)
{
    return t->may_be_rescaled && can_fit_all(t) &&
           tn_measure(&c->comparison, true).sqnr_db > tn_measure(&c->comparison, false).sqnr_db + RESCALING_GAIN_DB;
}

/* Of equals the earliest wins, since the later ones only pass it on. */
static void put_best_first(trial *t)
{
    candidate *all = t->candidates.items, *best = all;
    double best_db = -INFINITY;
    for (candidate *c = all; c < all + t->candidates.count; c++) {
        double db = tn_measure(&c->comparison, is_rescaled(t, c)).sqnr_db;
        if (db > best_db) {
            best = c;
            best_db = db;
        }
    }
    candidate first = *all;
    *all = *best;
    *best = first;
}

static bool is_unscaled(const trial *t)
{
    const candidate *best = t->candidates.items;
    return !t->may_be_rescaled || (best && can_fit_all(t) && !is_rescaled(t, best));
}

static bool has_one_range(const tn_value *value)
{
    return value->type.quant && value->type.quant->count == 1;
}

void tn_study_sample(tn_layer_study *study, const void *const *float_data, const void *const *quantized_data)
{
    study->samples++;
    for (size_t i = 0; i < study->trials.count; i++) {
        trial *t = &study->trials.items[i];
        t->may_be_rescaled = t->reweighted && !(t->heir_of && is_unscaled(&study->trials.items[t->heir_of - 1]));
        if (!t->candidates.count)
            continue;
        tn_real_values(&t->value->type, quantized_data[i], study->real);
        candidate *best = t->candidates.items;
        for (candidate *c = best; c < best + t->candidates.count; c++)
            tn_compare(&c->comparison, float_data[c->index], study->real);
        put_best_first(t);
        if (best->use_is_rescaled != is_rescaled(t, best)) {
            best->use_is_rescaled = !best->use_is_rescaled;
            *best->use = (tn_range_use){0};
        }
        if (has_one_range(t->value))
            tn_observe_range(&best->comparison, best->use_is_rescaled, float_data[best->index], &t->value->type,
                             best->use);
        if (study->samples >= SAMPLES_TO_CHOOSE && (!t->may_be_rescaled || can_fit_all(t)))
            t->candidates.count = 1;
    }
}

/* ---- Findings ---- */

static const char *why_unmatched(const trial *t)
{
    if (!t->candidates.count)
        return "the float model has no tensor of its shape at that depth";
    const candidate *best = t->candidates.items;
    double plain_db = tn_measure(&best->comparison, false).sqnr_db;
    if (t->may_be_rescaled && !can_fit_all(t) && plain_db < UNSCALED_DB)
        return "its channels may be rescaled, which takes 16 samples to tell";
    bool rescaled = is_rescaled(t, best);
    if (tn_correlation(&best->comparison, rescaled) < LEAST_CORRELATION && plain_db < SURE_MATCH_DB)
        return "no tensor of the float model resembles it";
    return NULL;
}

static bool is_dequantized(const tn_value *value)
{
    while (value->producer && tn_only_moves(value->producer) && value->producer->op != TN_OP_DEQUANTIZE)
        value = value->producer->inputs[0];
    return tn_producer(value, TN_OP_DEQUANTIZE) != NULL;
}

static const char *why_float(const trial *t, const tn_value_facts *facts)
{
    const tn_node *node = t->operation;
    if (!t->in_float)
        return NULL;
    if (tn_is_product(node) && !facts[node->inputs[1]->id].varies && !is_dequantized(node->inputs[1]))
        return "its weights are not quantised";
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && facts[node->inputs[i]->id].varies && !is_dequantized(node->inputs[i]))
            return "its input is not quantised";
    return t->value->type.quant ? "it has no integer form" : "its result is not quantised";
}

static const tn_value *counterpart(const tn_layer_study *study, const trial *t)
{
    return why_unmatched(t) ? NULL : study->float_values.items[t->candidates.items[0].index];
}

/* Names a layer as the float model does: after the convolution, say, and not the activation that ends it. `claimed`
 * marks, by id, the float values that are some layer's counterpart. */
static void name_layer(const tn_layer_study *study, const trial *t, const bool *claimed, tn_layer_finding *layer)
{
    const tn_value *value = counterpart(study, t);
    layer->tensor = value ? value->name : NULL;
    bool elementwise = t->operation && t->operation->op == TN_OP_ELEMENTWISE;
    for (const tn_value *step = value; step && (step = tn_sole_source(step->producer, study->float_facts));) {
        if (t->operation && (claimed[step->id] || (elementwise && step->uses > 1)))
            break;
        if (!step->producer || !tn_only_moves(step->producer))
            value = step;
    }
    const tn_node *node = value ? value->producer : t->operation ? t->operation : t->value->producer;
    layer->name = node ? node->layer->name : "";
    layer->kind = node ? node->layer->kind : "Input";
    if (!layer->name[0])
        layer->name = value && value->name ? value->name : t->value->name ? t->value->name : "";
}

/* `input_db` is the SQNR of the worst measured layer that feeds it. */
static tn_layer_finding describe_layer(const tn_layer_study *study, const trial *t, double input_db)
{
    tn_layer_finding layer = {.float_reason = why_float(t, study->facts), .unmatched = why_unmatched(t)};
    if (layer.unmatched)
        return layer;
    const candidate *best = t->candidates.items;
    layer.rescaled = is_rescaled(t, best);
    layer.likeness = tn_measure(&best->comparison, layer.rescaled);
    layer.loss_db = input_db - fmin(layer.likeness.sqnr_db, NEGLIGIBLE_DB);
    layer.quantized = has_one_range(t->value);
    layer.use = *best->use;
    if (layer.quantized)
        tn_real_range(&t->value->type, &layer.low, &layer.high);
    return layer;
}

/* One layer may give several results, as a dense layer with a softmax does. Their operations tell them apart. */
static bool add_layer(tn_findings *findings, tn_layer_finding layer, const tn_node *operation)
{
    size_t count = findings->layers.count;
    if (count && operation && strcmp(findings->layers.items[count - 1].name, layer.name) == 0)
        layer.kind =
            tn_arena_format(&findings->arena, "%s: %s", layer.kind,
                            operation->op == TN_OP_ELEMENTWISE ? tn_function_name(operation->attrs.elementwise.function)
                                                               : tn_op_name(operation->op));
    return layer.kind && TN_PUSH(&findings->arena, &findings->layers, layer);
}

tenon_status tn_finish_layer_study(tn_layer_study *study, tn_findings *findings, tenon_error *error)
{
    const tn_graph *graph = study->quantized;
    bool *claimed = TN_NEW(&study->arena, bool, study->original->value_count);
    double *sqnr_db = TN_NEW(&study->arena, double, graph->value_count);
    if (!claimed || !sqnr_db)
        return tn_out_of_memory(error);
    const trial *next = study->trials.items;
    size_t left = study->trials.count;
    for (size_t i = 0; i < left; i++)
        if (counterpart(study, &next[i]))
            claimed[counterpart(study, &next[i])->id] = true;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        double input_db = NEGLIGIBLE_DB;
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j] && node->inputs[j]->producer)
                input_db = fmin(input_db, sqnr_db[node->inputs[j]->id]);
        for (int j = 0; j < node->output_count; j++)
            sqnr_db[node->outputs[j]->id] = input_db;
        for (; left && next->value->producer == node; left--, next++) {
            tn_layer_finding layer = describe_layer(study, next, input_db);
            name_layer(study, next, claimed, &layer);
            if (!layer.unmatched)
                sqnr_db[next->value->id] = layer.likeness.sqnr_db;
            if (!add_layer(findings, layer, next->operation))
                return tn_out_of_memory(error);
        }
    }
    return TENON_OK;
}
