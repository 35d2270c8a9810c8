#include "compiler/transform/quantize/tracks.h"

#include <stdlib.h>

static size_t stored_bytes(const tn_tensor *tensor, tn_form form, const int64_t *variables)
{
    if (form == TN_FORM_PLANNED && tn_is_only_quantized(tensor))
        return (size_t)tn_count_at(tensor->value, variables) * (tensor->is_short ? sizeof(int16_t) : 1);
    return tn_bytes_at(tensor->value, variables);
}

tenon_status tn_open_tracks(tn_tracks *t, tn_quantizer *q, size_t part_count)
{
    *t = (tn_tracks){.q = q, .part_count = part_count, .needed_by = TN_NEW(&q->arena, size_t, q->tensor_count)};
    t->spans = TN_NEW(&q->arena, tn_size_span, q->variable_count);
    if (!t->needed_by || !t->spans)
        return tn_out_of_memory(q->error);
    for (size_t p = 0; p < part_count; p++)
        for (size_t i = 0; i < q->parts.items[p].inputs.count; i++)
            t->needed_by[q->parts.items[p].inputs.items[i]->id] = p + 1;
    for (size_t i = 0; i < q->tensor_count; i++)
        if (t->needed_by[i] && !q->tensors[i].source && !TN_PUSH(&q->arena, &t->sources, q->tensors[i].value))
            return tn_out_of_memory(q->error);
    if (!q->graph->states.count)
        return TENON_OK;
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
    for (size_t p = 0; p < t->part_count; p++) {
        const tn_part *part = &q->parts.items[p];
        live[p] += bytes;
        for (size_t i = 0; i < part->results.count; i++)
            if (t->needed_by[part->results.items[i]->id])
                bytes += stored_bytes(tn_tensor_of(q, part->results.items[i]), form, variables);
        for (size_t i = 0; i < part->inputs.count; i++)
            if (t->needed_by[part->inputs.items[i]->id] == p + 1)
                bytes -= stored_bytes(tn_tensor_of(q, part->inputs.items[i]), form, variables);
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
    if (t->source_probe)
        TN_TRY(q->host->run(t->source_probe, q->variables, (const void *const *)q->inputs, q->error));
    memcpy(tn_track_variables(t, track), q->variables, q->variable_count * sizeof *q->variables);
    for (size_t i = 0; t->source_probe && i < t->sources.count; i++)
        TN_TRY(tn_store_on_track(t, track, t->sources.items[i], TN_FORM_ORIGINAL, q->host->value(t->source_probe, i)));
    for (size_t i = 0; !t->source_probe && i < q->graph->inputs.count; i++)
        TN_TRY(tn_store_on_track(t, track, q->graph->inputs.items[i].value, TN_FORM_ORIGINAL, q->inputs[i]));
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

void tn_leave_part(const tn_tracks *t, size_t track, size_t part)
{
    for (size_t i = 0; i < t->q->parts.items[part].inputs.count; i++) {
        const tn_value *input = t->q->parts.items[part].inputs.items[i];
        if (t->needed_by[input->id] != part + 1)
            continue;
        void **data = &tn_on_tracks(t, input)[track];
        free(*data);
        *data = NULL;
    }
}

tenon_status tn_open_part(const tn_tracks *t, const tn_part *part, tn_form form, tn_probe **probe)
{
    const tn_quantizer *q = t->q;
    for (size_t v = 0; v < q->variable_count; v++) {
        t->spans[v] = TN_EMPTY_SPAN;
        for (size_t track = 0; track < t->sample_count; track++)
            t->spans[v] = tn_span_with(t->spans[v], tn_track_variables(t, track)[v]);
    }
    tn_graph graph = {.limits = q->graph->limits, .sizes = tn_share_sizes(q->graph->sizes)};
    tn_builder b = {.graph = &graph, .error = q->error};
    tn_emit_part(q, &b, part, form);
    tenon_status status = tn_builder_finish(&b);
    if (status == TENON_OK)
        status = q->host->open(&graph, NULL, 0, t->spans, probe, q->error);
    tn_graph_free(&graph);
    return status;
}
