/* Chooses what to compare with the float model. It works back from the outputs, so that the parts of a concatenation
 * are compared apart, and probabilities along with the scores that they come from. */
#include "compiler/transform/quantize/check.h"

#define MOST_COLUMNS 4096 /* a longer axis lists places or words, which are all on one scale */

typedef struct mark {
    bool affected;  /* rounding can change it */
    bool wanted;    /* it, or what it is made of, is to be compared */
    bool explained; /* only as the source of probabilities that are compared already */
    bool looks_up;  /* it leads to the indices into a constant table */
} mark;

static bool is_real(const tn_value *value)
{
    return tn_is_variable(value) && tn_is_float(value->type.dtype) && tn_element_count(&value->type);
}

static bool add_cut(tn_arena *arena, tn_compared_tensor *compared, int64_t count, int64_t inner)
{
    tn_columns cut = {compared->tensor, count, inner, .probabilities = compared->tensor->probabilities};
    return TN_PUSH(arena, &compared->cuts, cut);
}

/* The columns of a layer's result are its filters. Of any other tensor, they may lie along any axis of a fixed size. */
static bool add_compared(tn_quantizer *q, tn_compared_list *list, const tn_tensor *tensor)
{
    const tn_shape *shape = &tensor->value->type.shape;
    bool has_filters = tensor->source && tensor->source->role == TN_ROLE_PRODUCT;
    int filter_axis = has_filters ? tn_product_channel_axis(tensor->source->node, tensor->value) : -1;
    tn_compared_tensor compared = {.tensor = tensor};
    bool ok = true;
    for (int axis = 0; axis < shape->rank && !tensor->probabilities; axis++)
        if ((!has_filters || axis == filter_axis) && !tn_is_open(shape->dims[axis]) && shape->dims[axis] > 1 &&
            shape->dims[axis] <= MOST_COLUMNS)
            ok &= add_cut(&q->arena, &compared, shape->dims[axis], tn_stored_stride(tensor, axis));
    if (!compared.cuts.count)
        ok &= add_cut(&q->arena, &compared, 1, tn_element_count(&tensor->value->type));
    return ok && TN_PUSH(&q->arena, list, compared);
}

static void want(mark *marks, const tn_value *value, bool explained)
{
    if (!is_real(value) || !marks[value->id].affected)
        return;
    marks[value->id].explained = explained && (marks[value->id].explained || !marks[value->id].wanted);
    marks[value->id].wanted = true;
}

static void find_lookups(const tn_quantizer *q, mark *marks)
{
    for (size_t s = q->stages.count; s-- > 0;) {
        const tn_node *node = q->stages.items[s].node;
        bool is_lookup = (node->op == TN_OP_GATHER || node->op == TN_OP_GATHER_ND) && node->inputs[0]->data;
        for (int i = 0; i < node->input_count && (is_lookup || marks[node->outputs[0]->id].looks_up); i++)
            if (tn_is_variable(node->inputs[i]) && !is_real(node->inputs[i]))
                marks[node->inputs[i]->id].looks_up = true;
    }
}

/* Only the order of an arg-max's scores matters, so what they have in common is no part of their signal. */
static bool compare_differences(tn_quantizer *q, const tn_node *node, tn_accuracy_check *check)
{
    const tn_tensor *tensor = tn_tensor_of(q, node->inputs[0]);
    const tn_shape *shape = &tensor->value->type.shape;
    int axis = node->attrs.arg_reduce.axis;
    if (tensor->value->type.dtype != TENON_FLOAT32 || tensor->probabilities || tn_most(shape->dims[axis]) < 2)
        return true;
    tn_columns cut = {tensor, 1, tn_element_count(&tensor->value->type), .row_length = shape->dims[axis],
                      .row_inner = tn_stored_stride(tensor, axis)};
    tn_compared_tensor compared = {.tensor = tensor};
    return TN_PUSH(&q->arena, &compared.cuts, cut) && TN_PUSH(&q->arena, &check->results, compared);
}

/* A wrong entry of a table is a real error, not a change of order, so that choice is left to each model. */
static bool add_decision(tn_quantizer *q, mark *marks, const tn_node *node, const tn_value *result,
                         tn_accuracy_check *check)
{
    for (int i = 0; i < node->input_count; i++)
        want(marks, node->inputs[i], false);
    marks[result->id].affected = marks[result->id].looks_up && (node->op == TN_OP_CAST || node->op == TN_OP_ARG_REDUCE);
    return (marks[result->id].affected || TN_PUSH(&q->arena, &check->shown, result)) &&
           (node->op != TN_OP_ARG_REDUCE || compare_differences(q, node, check));
}

/* What a loop or a branch decides inside stays its own. Where that gives its results their sizes, all are decisions. */
static bool follow_region(tn_quantizer *q, mark *marks, const tn_part *part, tn_accuracy_check *check)
{
    bool affected = false, ok = true;
    for (const tn_stage *stage = part->first; stage < part->end; stage++)
        affected |= stage->integer || stage->compact;
    for (size_t i = 0; i < part->inputs.count; i++)
        affected |= marks[part->inputs.items[i]->id].affected;
    for (size_t r = 0; r < part->results.count; r++) {
        const tn_value *result = part->results.items[r];
        const bool is_decision = part->sets_sizes || (affected && !tn_is_float(result->type.dtype));
        marks[result->id].affected = affected && !is_decision;
        for (size_t i = 0; is_decision && i < part->inputs.count; i++)
            want(marks, part->inputs.items[i], false);
        ok &= !is_decision || TN_PUSH(&q->arena, &check->shown, result);
    }
    return ok;
}

static bool follow_stage(tn_quantizer *q, mark *marks, const tn_stage *stage, tn_accuracy_check *check)
{
    const tn_node *node = stage->node;
    bool affected = stage->integer || stage->compact, by_real = false, ok = true;
    for (int i = 0; i < node->input_count; i++) {
        bool input_affected = node->inputs[i] && marks[node->inputs[i]->id].affected;
        affected |= input_affected;
        by_real |= input_affected && is_real(node->inputs[i]);
    }
    for (int r = 0; r < node->output_count; r++) {
        marks[stage->results[r]->id].affected = affected;
        if (by_real && !tn_is_float(stage->results[r]->type.dtype))
            ok &= add_decision(q, marks, node, stage->results[r], check);
    }
    return ok;
}

static bool find_decisions(tn_quantizer *q, mark *marks, tn_accuracy_check *check)
{
    for (size_t i = 0; i < q->tensor_count; i++)
        marks[i].affected = q->tensors[i].integer_port && !q->tensors[i].source;
    for (size_t i = 0; i < q->graph->states.count; i++)
        marks[q->graph->states.items[i].current->id].affected = is_real(q->graph->states.items[i].current);
    find_lookups(q, marks);
    bool ok = true;
    for (const tn_part *part = q->parts.items; part < q->parts.items + q->parts.count; part++)
        ok &= part->end > part->first + 1 ? follow_region(q, marks, part, check)
                                          : follow_stage(q, marks, part->first, check);
    check->decision_count = check->shown.count;
    return ok;
}

static bool only_rearranges(const tn_node *node)
{
    return node->op == TN_OP_RESHAPE || node->op == TN_OP_TRANSPOSE || node->op == TN_OP_CONCAT;
}

/* `node` gives the tensor, or is NULL. */
static bool compare_or_pass_on(tn_quantizer *q, mark *marks, const tn_tensor *tensor, const tn_node *node,
                               tn_accuracy_check *check)
{
    const mark *own = &marks[tensor->value->id];
    if (!own->wanted)
        return true;
    bool is_float32 = tensor->value->type.dtype == TENON_FLOAT32;
    bool passes_on = node && (tensor->probabilities || only_rearranges(node) || !is_float32);
    for (int i = 0; passes_on && i < node->input_count; i++)
        if (is_real(node->inputs[i]))
            want(marks, node->inputs[i], tensor->probabilities && tn_tensor_of(q, node->inputs[i])->probabilities);
    /* A tensor that is rounded as it is made has more error than what it is made of. */
    bool is_compared = tensor->probabilities ? !own->explained : is_float32 && (!passes_on || tensor->source->integer);
    return !is_compared || add_compared(q, &check->results, tensor);
}

static bool find_results(tn_quantizer *q, mark *marks, tn_accuracy_check *check)
{
    const tn_graph *graph = q->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        want(marks, graph->outputs.items[i].value, false);
    for (size_t i = 0; i < graph->states.count; i++)
        want(marks, graph->states.items[i].next, false);
    bool ok = true;
    for (size_t s = q->stages.count; s-- > 0;) {
        const tn_stage *stage = &q->stages.items[s];
        for (int r = 0; r < stage->node->output_count; r++)
            ok &=
                compare_or_pass_on(q, marks, tn_tensor_of(q, stage->results[r]),
                                   stage->tail_length || stage->node->op == TN_OP_CARRIED ? NULL : stage->node, check);
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        ok &= compare_or_pass_on(q, marks, tn_tensor_of(q, graph->inputs.items[i].value), NULL, check);
    return ok;
}

static bool find_ports(tn_quantizer *q, tn_accuracy_check *check)
{
    bool ok = true;
    for (size_t i = 0; q->settings->output_type && i < q->graph->outputs.count; i++) {
        const tn_tensor *tensor = tn_tensor_of(q, q->graph->outputs.items[i].value);
        if (tensor->integer_port && !tensor->probabilities)
            ok &= add_compared(q, &check->ports, tensor);
    }
    return ok;
}

tenon_status tn_choose_compared(tn_quantizer *q, tn_accuracy_check *check)
{
    mark *marks = TN_NEW(&q->arena, mark, q->tensor_count);
    bool ok = marks && find_decisions(q, marks, check) && find_results(q, marks, check) && find_ports(q, check);
    for (size_t i = 0; ok && i < check->results.count; i++)
        ok = TN_PUSH(&q->arena, &check->shown, check->results.items[i].tensor->value);
    for (size_t i = 0; ok && i < check->ports.count; i++)
        ok = TN_PUSH(&q->arena, &check->shown, check->ports.items[i].tensor->value);
    return ok ? TENON_OK : tn_out_of_memory(q->error);
}
