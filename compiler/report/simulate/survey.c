#include "compiler/report/simulate/survey.h"

#include "compiler/graph/ops/functions.h"
#include "compiler/report/simulate/compare.h"

#include <math.h>
#include <stdlib.h>

#define WEIGHT_TOLERANCE 0.005

bool tn_is_product(const tn_node *node)
{
    return node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE || node->op == TN_OP_MATMUL;
}

bool tn_only_moves(const tn_node *node)
{
    /* The cast that widens a float16 value changes no number, and is no layer of the model. */
    if (node->op == TN_OP_CAST && node->inputs[0]->type.dtype == TENON_FLOAT16 && node->attrs.dtype == TENON_FLOAT32)
        return true;
    return node->op == TN_OP_RESHAPE || node->op == TN_OP_TRANSPOSE || node->op == TN_OP_SLICE ||
           node->op == TN_OP_BROADCAST || node->op == TN_OP_PAD || node->op == TN_OP_RELABEL ||
           node->op == TN_OP_DEQUANTIZE || node->op == TN_OP_ROUND_BLOCKS;
}

bool tn_scales_channels(const tn_node *node)
{
    for (int side = 0; side < 2 && tn_function_producer(node->outputs[0], TN_FN_MUL); side++) {
        const tn_value *factor = node->inputs[side];
        if (factor && tn_element_count(&factor->type) != 1 &&
            (factor->data || !tn_same_shape(&factor->type.shape, tn_result_shape(node))))
            return true;
    }
    return false;
}

const tn_value *tn_sole_source(const tn_node *node, const tn_value_facts *facts)
{
    if (!node || !(tn_only_moves(node) || node->op == TN_OP_ELEMENTWISE || node->op == TN_OP_QUANTIZE))
        return NULL;
    const tn_value *source = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = node->inputs[i];
        if (!input || !facts[input->id].varies)
            continue;
        if (source)
            return NULL;
        source = input;
    }
    return source;
}

/* The count is 0 if the weights are not constant. */
static bool mark_weights(const tn_node *product, tn_weight_mark *mark)
{
    const tn_value *weights = product->inputs[1];
    while (weights->producer && tn_only_moves(weights->producer))
        weights = weights->producer->inputs[0];
    *mark = (tn_weight_mark){.count = weights->data ? tn_element_count(&weights->type) : 0};
    if (!mark->count)
        return true;
    if (weights->type.quant && weights->type.quant->count == 1)
        mark->step = weights->type.quant->scales[0];
    float *real = malloc((size_t)mark->count * sizeof(float));
    if (!real)
        return false;
    tn_real_values(&weights->type, weights->data, real);
    for (int64_t i = 0; i < mark->count; i++) {
        mark->magnitudes += fabs((double)real[i]);
        mark->squares += (double)real[i] * (double)real[i];
    }
    free(real);
    return true;
}

bool tn_mark_weights(const tn_graph *graph, tn_weight_marks *marks, tn_arena *arena)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        tn_weight_mark mark;
        if (tn_is_product(node) && !(mark_weights(node, &mark) && TN_PUSH(arena, marks, mark)))
            return false;
    }
    return true;
}

static bool is_listed(const tn_weight_mark *mark, const tn_weight_marks *marks)
{
    double error = mark->step / 4, count = (double)mark->count; /* the mean error of rounding */
    for (size_t i = 0; i < marks->count; i++) {
        const tn_weight_mark *other = &marks->items[i];
        if (other->count == mark->count &&
            fabs(other->magnitudes - mark->magnitudes) <= WEIGHT_TOLERANCE * other->magnitudes + count * error &&
            fabs(other->squares - mark->squares) <= WEIGHT_TOLERANCE * other->squares + 2 * count * error * error)
            return true;
    }
    return false;
}

static bool bends(const tn_node *node, const tn_value_facts *facts)
{
    bool is_simple = tn_has_trait(node, TN_CLAMPS) || tn_has_trait(node, TN_SCALES_OR_SHIFTS);
    return node->op == TN_OP_ELEMENTWISE && !(tn_sole_source(node, facts) && is_simple);
}

static bool survey_forwards(const tn_node *node, const tn_weight_marks *original, tn_value_facts *facts)
{
    tn_value_facts result = {.varies = tn_is_marker(node), .bent = bends(node, facts)};
    for (int i = 0; i < node->input_count; i++) {
        const tn_value_facts *input = node->inputs[i] ? &facts[node->inputs[i]->id] : &result;
        result.varies |= input->varies;
        result.bent |= input->bent && input->varies && !tn_is_product(node);
        result.reweighted |= input->reweighted;
        result.depth = input->depth > result.depth ? input->depth : result.depth;
    }
    result.reweighted |= original && tn_scales_channels(node) && (node->inputs[0]->data || node->inputs[1]->data);
    if (tn_is_product(node) && result.varies) {
        tn_weight_mark mark = {0};
        if (original && !mark_weights(node, &mark))
            return false;
        result.depth++;
        result.reweighted = mark.count ? !is_listed(&mark, original) : result.reweighted;
    }
    for (int i = 0; i < node->output_count; i++)
        facts[node->outputs[i]->id] = result;
    return true;
}

static double factor_of(const tn_node *node, const tn_value *source)
{
    const tn_value *result = node->outputs[0];
    bool divides = tn_function_producer(result, TN_FN_DIV) && node->inputs[0] == source;
    double number;
    if (!(divides || tn_function_producer(result, TN_FN_MUL)) ||
        !tn_is_uniform(node->inputs[node->inputs[0] == source], &number) || !(number > 0 && isfinite(number)))
        return 0;
    return divides ? 1 / number : number;
}

static void survey_backwards(const tn_node *node, tn_value_facts *facts)
{
    const tn_value_facts *result = &facts[node->outputs[0]->id];
    for (int i = 0; i < node->input_count && !tn_is_product(node); i++)
        if (node->inputs[i])
            facts[node->inputs[i]->id].reaches_port |= result->reaches_port;
    const tn_value *source = tn_sole_source(node, facts);
    if (!source || source->uses != 1)
        return;
    /* Passes move scales and shifts past each other and into weights, so what lies before one may match nothing. */
    facts[source->id].absorbed = node->op == TN_OP_QUANTIZE || result->absorbed ||
                                 tn_has_trait(node, TN_SCALES_OR_SHIFTS) ||
                                 tn_function_producer(node->outputs[0], TN_FN_CLAMP);
    facts[source->id].feeds_curve = bends(node, facts) || result->feeds_curve;
    facts[source->id].next_factor = node->op == TN_OP_ELEMENTWISE ? factor_of(node, source) : result->next_factor;
}

tn_value_facts *tn_survey(const tn_graph *graph, const tn_weight_marks *original, tn_arena *arena)
{
    tn_value_facts *facts = TN_NEW(arena, tn_value_facts, graph->value_count);
    tn_reach *reaches;
    if (!facts || tn_find_reaches(graph, arena, &reaches, NULL) != TENON_OK)
        return NULL;
    for (size_t i = 0; i < graph->inputs.count; i++)
        facts[graph->inputs.items[i].value->id].varies = true;
    for (size_t i = 0; i < graph->states.count; i++)
        facts[graph->states.items[i].current->id].varies = true;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        if (!survey_forwards(node, original, facts))
            return NULL;
        for (int j = 0; j < node->output_count; j++)
            facts[node->outputs[j]->id].enclosed = tn_is_enclosed(node->outputs[j], graph, reaches);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        facts[graph->outputs.items[i].value->id].reaches_port = true;
    for (size_t i = graph->nodes.count; i-- > 0;)
        survey_backwards(graph->nodes.items[i], facts);
    return facts;
}
