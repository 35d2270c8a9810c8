#include "compiler/transform/quantize/tracks.h"

#include <stdlib.h>

static size_t stored_bytes(const tn_tensor *tensor, tn_form form, const int64_t *variables)
{
    return form == TN_FORM_PLANNED && tn_is_only_quantized(tensor) ? (size_t)tn_count_at(tensor->value, variables)
                                                                   : tn_bytes_at(tensor->value, variables);
}

tenon_status tn_open_tracks(tn_tracks *t, tn_quantizer *q, size_t stage_count)
{
    *t = (tn_tracks){.q = q, .stage_count = stage_count, .needed_by = TN_NEW(&q->arena, size_t, q->tensor_count)};
    t->spans = TN_NEW(&q->arena, tn_size_span, q->variable_count);
    if (!t->needed_by || !t->spans)
        return tn_out_of_memory(q->error);
    for (size_t s = 0; s < stage_count; s++) {
        const tn_node *node = q->stages.items[s].node;
        for (int i = 0; i < node->input_count; i++)
            if (tn_is_variable(node->inputs[i]))
                t->needed_by[node->inputs[i]->id] = s + 1;
    }
    for (size_t i = 0; i < q->tensor_count; i++)
        if (t->needed_by[i] && !q->tensors[i].source && !TN_PUSH(&q->arena, &t->sources, q->tensors[i].value))
            return tn_out_of_memory(q->error);
    return q->host->open(q->graph, t->sources.items, t->sources.count, q->spans, &t->source_probe, q->error);
}

static void free_data(tn_tracks *t)
{
    for (size_t i = 0; t->data && i < t->count * t->q->tensor_count; i++)
        free(t->data[i]);
    free(t->data);
    free(t->variables);
}

void tn_close_tracks(tn_tracks *t)
{
    free_data(t);
    t->q->host->close(t->source_probe);
}

void tn_add_live_bytes(const tn_tracks *t, tn_form form, const int64_t *variables, size_t *live)
{
    const tn_quantizer *q = t->q;
    size_t bytes = 0;
    for (size_t i = 0; i < t->sources.count; i++)
        bytes += stored_bytes(tn_tensor_of(q, t->sources.items[i]), form, variables);
    for (size_t s = 0; s < t->stage_count; s++) {
        const tn_stage *stage = &q->stages.items[s];
        live[s] += bytes;
        for (int i = 0; i < stage->node->output_count; i++)
            if (t->needed_by[stage->results[i]->id])
                bytes += stored_bytes(tn_tensor_of(q, stage->results[i]), form, variables);
        for (int i = 0; i < stage->node->input_count; i++) {
            const tn_value *input = stage->node->inputs[i];
            bool ends = tn_is_variable(input) && t->needed_by[input->id] == s + 1;
            for (int earlier = 0; ends && earlier < i; earlier++)
                ends = stage->node->inputs[earlier] != input;
            bytes -= ends ? stored_bytes(tn_tensor_of(q, input), form, variables) : 0;
        }
    }
}

tenon_status tn_reset_tracks(tn_tracks *t, size_t count, size_t sample_count)
{
    free_data(t);
    t->count = count;
    t->data = calloc(count * t->q->tensor_count + 1, sizeof *t->data);
    t->sample_count = sample_count;
    t->variables = calloc(sample_count * t->q->variable_count + 1, sizeof *t->variables);
    return t->data && t->variables ? TENON_OK : tn_out_of_memory(t->q->error);
}

tenon_status tn_start_track(tn_tracks *t, size_t track, size_t sample)
{
    tn_quantizer *q = t->q;
    TN_TRY(tn_load_sample(q, sample));
    TN_TRY(q->host->run(t->source_probe, q->variables, (const void *const *)q->inputs, q->error));
    memcpy(tn_track_variables(t, track), q->variables, q->variable_count * sizeof *q->variables);
    for (size_t i = 0; i < t->sources.count; i++)
        TN_TRY(tn_store_on_track(t, track, t->sources.items[i], TN_FORM_ORIGINAL, q->host->value(t->source_probe, i)));
    return TENON_OK;
}

tenon_status tn_store_on_track(const tn_tracks *t, size_t track, const tn_value *value, tn_form form, const void *data)
{
    if (!t->needed_by[value->id])
        return TENON_OK;
    size_t bytes = stored_bytes(tn_tensor_of(t->q, value), form, tn_track_variables(t, track));
    void *copy = tn_on_tracks(t, value)[track] = malloc(bytes + 1);
    if (!copy)
        return tn_out_of_memory(t->q->error);
    memcpy(copy, data, bytes);
    return TENON_OK;
}

void tn_leave_stage(const tn_tracks *t, size_t track, size_t stage)
{
    const tn_node *node = t->q->stages.items[stage].node;
    for (int i = 0; i < node->input_count; i++) {
        if (!tn_is_variable(node->inputs[i]) || t->needed_by[node->inputs[i]->id] != stage + 1)
            continue;
        void **data = &tn_on_tracks(t, node->inputs[i])[track];
        free(*data);
        *data = NULL;
    }
}

tenon_status tn_open_stage(const tn_tracks *t, const tn_stage *stage, tn_form form, tn_probe **probe)
{
    const tn_quantizer *q = t->q;
    for (size_t v = 0; v < q->variable_count; v++) {
        t->spans[v] = TN_EMPTY_SPAN;
        for (size_t track = 0; track < t->sample_count; track++)
            t->spans[v] = tn_span_with(t->spans[v], tn_track_variables(t, track)[v]);
    }
    tn_graph graph = {.limits.cancelled = q->graph->limits.cancelled, .sizes = tn_share_sizes(q->graph->sizes)};
    tn_builder b = {.graph = &graph, .error = q->error};
    for (int i = 0; i < stage->node->input_count; i++)
        if (tn_is_variable(stage->node->inputs[i]))
            tn_emit_input(q, &b, tn_tensor_of(q, stage->node->inputs[i]), form);
    tn_emit_stage(q, &b, stage, form);
    for (int i = 0; i < stage->node->output_count && b.status == TENON_OK; i++) {
        const tn_tensor *result = tn_tensor_of(q, stage->results[i]);
        tn_value *value = result->rounded ? result->rounded->producer->inputs[0] : result->emitted;
        tn_add_output(&b, "", tn_to_stored(&b, result, value));
    }
    tenon_status status = tn_builder_finish(&b);
    if (status == TENON_OK)
        status = q->host->open(&graph, NULL, 0, t->spans, probe, q->error);
    tn_graph_free(&graph);
    return status;
}
