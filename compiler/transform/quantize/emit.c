/* Builds the quantised graph, or one part of it, from the plan. */
#include "compiler/graph/copy.h"
#include "compiler/graph/storage.h"
#include "compiler/transform/quantize/quantizer.h"

/* Weights that several stages may share are made first, outside any loop or branch. */
static void start_emitting(const tn_quantizer *q, tn_builder *b, const tn_stage *first, const tn_stage *end,
                           tn_form form)
{
    *q->shared_weights = (tn_map){0};
    for (const tn_stage *stage = first; stage < end; stage++) {
        if (!stage->in_region || !tn_rounds_weights(q, stage, form) || tn_is_fitted(q, stage))
            continue;
        b->layer = (tn_layer *)stage->node->layer;
        tn_emit_rounded_weights(q, b, stage, stage->role != TN_ROLE_TABLE);
        if (stage->role == TN_ROLE_RECURRENT)
            tn_emit_rounded_weights(q, b, stage, TN_RECURRENT_RECURRENCE);
    }
    b->layer = NULL;
}

void tn_emit_part(const tn_quantizer *q, tn_builder *b, const tn_part *part, tn_form form)
{
    for (size_t i = 0; i < part->inputs.count; i++) {
        tn_tensor *tensor = tn_tensor_of(q, part->inputs.items[i]);
        if (form == TN_FORM_PLANNED && tn_is_only_quantized(tensor))
            tn_take_integers(b, tensor,
                             tn_add_stored_input(b, tensor, tn_integer_type(b, tensor, tn_rounded_dtype(q, tensor))));
        else
            tn_settle_tensor(q, b, tensor, tn_add_stored_input(b, tensor, tensor->value->type), false, form);
    }
    start_emitting(q, b, part->first, part->end, form);
    for (const tn_stage *stage = part->first; stage < part->end; stage++)
        tn_emit_stage(q, b, stage, form);
    for (size_t i = 0; i < part->results.count && b->status == TENON_OK; i++) {
        const tn_tensor *result = tn_tensor_of(q, part->results.items[i]);
        bool integers = form == TN_FORM_PLANNED && tn_is_only_quantized(result);
        tn_add_output(b, "",
                      tn_to_stored(b, result, integers ? result->rounded->producer->inputs[0] : result->emitted));
    }
}

static void emit_input_port(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_port *port)
{
    tn_type type = tn_integer_type(b, tensor, tn_rounded_dtype(q, tensor));
    tn_value *integers = tn_new_value(b, &type);
    if (!integers)
        return;
    integers->name = port->value->name;
    port->value = integers;
    tn_take_integers(b, tensor, integers);
}

static tn_value *output_value(const tn_quantizer *q, tn_builder *b, const tn_value *value)
{
    tn_tensor *tensor = tn_tensor_of(q, value);
    const tenon_dtype dtype = q->settings->output_type;
    if (!tensor->integer_port || !dtype)
        return tn_emitted(q, b, value);
    const tn_node *dequantize = tn_producer(tensor->rounded, TN_OP_DEQUANTIZE);
    if (dequantize && dequantize->inputs[0]->type.dtype == dtype)
        return dequantize->inputs[0];
    return tn_quantize(b, tensor->emitted, dtype, tn_integer_type(b, tensor, dtype).quant);
}

/* Empties the builder's graph, which is the float one or a copy of it, down to its inputs and states. */
static void emit_sources(const tn_quantizer *q, tn_builder *b, tn_form form, bool takes_float)
{
    const tn_graph *graph = q->graph;
    b->graph->nodes.count = 0; /* the stages still hold them */
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tn_tensor *tensor = tn_tensor_of(q, graph->inputs.items[i].value);
        if (tensor->integer_port && q->settings->input_type && !takes_float)
            emit_input_port(q, b, tensor, &b->graph->inputs.items[i]);
        else
            tn_settle_tensor(q, b, tensor, b->graph->inputs.items[i].value, false, form);
    }
    for (size_t i = 0; i < graph->states.count; i++)
        tn_settle_tensor(q, b, tn_tensor_of(q, graph->states.items[i].current), b->graph->states.items[i].current,
                         false, form);
    start_emitting(q, b, q->stages.items, q->stages.items + q->stages.count, form);
}

static tenon_status finish_graph(const tn_quantizer *q, tn_builder *b)
{
    for (size_t i = 0; i < q->graph->states.count; i++)
        b->graph->states.items[i].next = tn_emitted(q, b, q->graph->states.items[i].next);
    TN_TRY(tn_builder_finish(b));
    tn_graph_sweep(b->graph);
    return tn_graph_verify(b->graph, q->error);
}

tenon_status tn_emit_graph(const tn_quantizer *q, tn_graph *target)
{
    tn_builder b = {.graph = target, .error = q->error};
    emit_sources(q, &b, TN_FORM_PLANNED, false);
    for (size_t s = 0; s < q->stages.count && b.status == TENON_OK; s++)
        tn_emit_stage(q, &b, &q->stages.items[s], TN_FORM_PLANNED);
    TN_TRY(tn_builder_finish(&b));
    for (size_t i = 0; i < target->outputs.count; i++)
        target->outputs.items[i].value = output_value(q, &b, target->outputs.items[i].value);
    return finish_graph(q, &b);
}

static tenon_status emit_shown(const tn_quantizer *q, tn_graph *copy, tn_form form, const tn_value *const *values,
                               size_t given, size_t count)
{
    tn_builder b = {.graph = copy, .error = q->error};
    emit_sources(q, &b, form, true);
    size_t next = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        if (stage->node->op != TN_OP_MEASURE || stage->in_region || form == TN_FORM_WATCHED)
            tn_emit_stage(q, &b, stage, form);
        for (; next < given && tn_tensor_of(q, values[next])->source == stage; next++)
            tn_settle_tensor(q, &b, tn_tensor_of(q, values[next]),
                             tn_add_stored_input(&b, tn_tensor_of(q, values[next]), values[next]->type), false, form);
    }
    TN_TRY(tn_builder_finish(&b));
    copy->outputs.count = form == TN_FORM_WATCHED ? copy->outputs.count : 0;
    for (size_t i = 0; i < copy->outputs.count; i++) /* they keep the loops and branches from being swept away */
        copy->outputs.items[i].value = tn_emitted(q, &b, q->graph->outputs.items[i].value);
    for (; next < count; next++) {
        const tn_tensor *tensor = tn_tensor_of(q, values[next]);
        tn_add_output(&b, "", tn_to_stored(&b, tensor, tensor->emitted));
    }
    return finish_graph(q, &b);
}

tenon_status tn_open_whole_probe(const tn_quantizer *q, tn_form form, const tn_value *const *values, size_t given,
                                 size_t count, tn_probe **probe)
{
    tn_graph copy = {0};
    tenon_status status = tn_graph_copy(q->graph, NULL, 0, &copy, q->error);
    if (status == TENON_OK)
        status = emit_shown(q, &copy, form, values, given, count);
    if (status == TENON_OK)
        status = q->host->open(&copy, NULL, 0, q->spans, probe, q->error);
    tn_graph_free(&copy);
    return status;
}
