/* Turns the comparisons into named layers, each with its loss and any reason for running in float. */
#include "compiler/report/simulate/trial.h"

#include <math.h>

#define LEAST_CORRELATION 0.5
#define SURE_MATCH_DB 20.0         /* for tensors too constant to correlate */
#define UNSCALED_DB 30.0           /* no rescaling that is worth making leaves tensors this close */
#define NEGLIGIBLE_DB 40.0         /* falling to this SQNR is no loss */
#define PROPORTIONAL_COSINE 0.9995 /* with one factor fitted, the tensors would agree to 30 dB */

static const char *why_unmatched(const tn_trial *t)
{
    if (t->enclosed)
        return "it is inside a loop or a branch";
    if (!t->candidates.count)
        return "the float model has no tensor of its shape at that depth";
    const tn_candidate *best = t->candidates.items;
    if (!best->comparison.count)
        return "on every sample it was empty, or of another size than in the float model";
    double plain_db = tn_measure(&best->comparison, false).sqnr_db;
    if (t->may_be_rescaled && !tn_can_fit_trial(t) && plain_db < UNSCALED_DB)
        return "its channels may be rescaled, which takes 16 samples to tell";
    bool rescaled = tn_is_rescaled(t, best);
    if (tn_correlation(&best->comparison, rescaled) < LEAST_CORRELATION && plain_db < SURE_MATCH_DB)
        return "no tensor of the float model resembles it";
    tenon_likeness likeness = tn_measure(&best->comparison, rescaled);
    if (t->in_float && !t->value->type.quant && likeness.cosine > PROPORTIONAL_COSINE &&
        likeness.sqnr_db < SURE_MATCH_DB)
        return "the float model has it only at another scale";
    return NULL;
}

static bool is_dequantized(const tn_value *value)
{
    while (value->producer && tn_only_moves(value->producer) && value->producer->op != TN_OP_DEQUANTIZE)
        value = value->producer->inputs[0];
    return value->producer && tn_dequantizes(value->producer);
}

static const char *why_float(const tn_trial *t, const tn_value_facts *facts)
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

static const tn_value *counterpart(const tn_layer_study *study, const tn_trial *t)
{
    return why_unmatched(t) ? NULL : study->float_values.items[t->candidates.items[0].index];
}

/* Names a layer as the float model does: after the convolution, say, and not the activation that ends it. `claimed`
 * marks, by id, the float values that are some layer's counterpart. */
static void name_layer(const tn_layer_study *study, const tn_trial *t, const bool *claimed, tenon_layer_finding *layer)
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
static tenon_layer_finding describe_layer(const tn_layer_study *study, const tn_trial *t, double input_db)
{
    tenon_layer_finding layer = {.float_reason = why_float(t, study->facts), .unmatched = why_unmatched(t)};
    if (layer.unmatched)
        return layer;
    const tn_candidate *best = t->candidates.items;
    layer.rescaled = tn_is_rescaled(t, best);
    layer.likeness = tn_measure(&best->comparison, layer.rescaled);
    layer.loss_db = input_db - fmin(layer.likeness.sqnr_db, NEGLIGIBLE_DB);
    layer.quantized = tn_has_one_range(t->value);
    layer.use = *best->use;
    if (layer.quantized)
        tn_real_range(&t->value->type, &layer.low, &layer.high);
    return layer;
}

/* One layer may give several results, as a dense layer with a softmax does. Their operations tell them apart. */
static bool add_layer(tenon_findings *findings, tenon_layer_finding layer, const tn_node *operation)
{
    size_t count = findings->layer_count;
    if (count && operation && strcmp(findings->layers[count - 1].name, layer.name) == 0)
        layer.kind =
            tn_arena_format(findings->arena, "%s: %s", layer.kind,
                            operation->op == TN_OP_ELEMENTWISE ? tn_function_name(operation->attrs.elementwise.function)
                                                               : tn_op_name(operation->op));
    layer.name = tn_arena_string(findings->arena, layer.name);
    layer.kind = layer.kind ? tn_arena_string(findings->arena, layer.kind) : NULL;
    const char *tensor = layer.tensor;
    layer.tensor = tensor ? tn_arena_string(findings->arena, tensor) : NULL;
    if (!layer.name || !layer.kind || (tensor && !layer.tensor))
        return false;
    findings->layers[findings->layer_count++] = layer;
    return true;
}

/* Error where an activation is flat does no harm, and quantisers clip there on purpose. So what the activation wins
 * back was never lost. The findings are in the order of the trials. */
static void credit_activation(const tn_layer_study *study, const tn_trial *t, tenon_layer_finding *layer,
                              tenon_findings *findings)
{
    const tn_value *source = t->value;
    do
        source = tn_sole_source(source->producer, study->facts);
    while (source && !study->trial_places[source->id]);
    if (!source || !study->facts[source->id].feeds_curve || layer->loss_db >= 0)
        return;
    tenon_layer_finding *before = &findings->layers[study->trial_places[source->id] - 1];
    before->regained_db = fmin(-layer->loss_db, fmax(before->loss_db, 0));
    before->loss_db -= before->regained_db;
    layer->loss_db += before->regained_db;
}

tenon_status tn_finish_layer_study(tn_layer_study *study, tenon_findings *findings, tenon_error *error)
{
    findings->layers = TN_NEW(findings->arena, tenon_layer_finding, study->trials.count);
    if (!findings->layers)
        return tn_out_of_memory(error);
    const tn_graph *graph = study->quantized;
    bool *claimed = TN_NEW(&study->arena, bool, study->original->value_count);
    double *sqnr_db = TN_NEW(&study->arena, double, graph->value_count);
    if (!claimed || !sqnr_db)
        return tn_out_of_memory(error);
    const tn_trial *next = study->trials.items;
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
            tenon_layer_finding layer = describe_layer(study, next, input_db);
            name_layer(study, next, claimed, &layer);
            if (!layer.unmatched)
                sqnr_db[next->value->id] = layer.likeness.sqnr_db;
            credit_activation(study, next, &layer, findings);
            if (!add_layer(findings, layer, next->operation))
                return tn_out_of_memory(error);
        }
    }
    return TENON_OK;
}
