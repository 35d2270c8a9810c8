/* Takes a bounded number of samples through the float and the quantised graph side by side, one stage at a time, so
 * that each product is fitted to the inputs that it will really get, errors of the layers before it included. */
#include "compiler/quantize/fit.h"

#include <stdlib.h>

#define MEMORY_BUDGET ((size_t)160 << 20)
#define MOST_SAMPLES 100

enum {
    EXACT,
    ROUGH,
    TRACK_COUNT
};

typedef struct replay {
    tn_quantizer *q;
    size_t stage_count; /* up to the last integer product */
    size_t *needed_by;  /* per tensor: one more than the last stage that reads it, or 0 */
    size_t sample_count;
    void **data; /* [track][tensor][sample], each on the heap while it is needed */
} replay;

static void **samples_of(const replay *r, int track, const tn_value *value)
{
    return r->data + ((size_t)track * r->q->tensor_count + value->id) * r->sample_count;
}

static size_t stored_bytes(const replay *r, int track, const tn_value *value)
{
    bool integers = track == ROUGH && tn_is_born_quantized(tn_tensor_of(r->q, value));
    return integers ? (size_t)tn_element_count(&value->type) : tn_type_bytes(&value->type);
}

static tenon_status store(const replay *r, int track, const tn_value *value, size_t sample, const void *data)
{
    size_t bytes = stored_bytes(r, track, value);
    void *copy = samples_of(r, track, value)[sample] = malloc(bytes + 1);
    if (!copy)
        return tn_out_of_memory(r->q->error);
    memcpy(copy, data, bytes);
    return TENON_OK;
}

static void find_lifetimes(replay *r)
{
    const tn_quantizer *q = r->q;
    for (size_t s = 0; s < q->stages.count; s++)
        if (q->stages.items[s].role == TN_ROLE_PRODUCT)
            r->stage_count = s + 1;
    for (size_t s = 0; s < r->stage_count; s++) {
        const tn_node *node = q->stages.items[s].node;
        for (int i = 0; i < node->input_count; i++)
            if (tn_is_variable(node->inputs[i]))
                r->needed_by[node->inputs[i]->id] = s + 1;
    }
}

/* The most that one sample needs at a time. `changes` is zeroed, with a place for each stage and one more. */
static size_t peak_bytes(const replay *r, size_t *changes)
{
    const tn_quantizer *q = r->q;
    for (size_t i = 0; i < q->tensor_count; i++) {
        const tn_tensor *tensor = &q->tensors[i];
        if (!r->needed_by[i])
            continue;
        size_t bytes = stored_bytes(r, EXACT, tensor->value) + stored_bytes(r, ROUGH, tensor->value);
        changes[tensor->source ? tensor->source - q->stages.items + 1 : 0] += bytes;
        changes[r->needed_by[i]] -= bytes;
    }
    size_t live = 0, peak = 1;
    for (size_t s = 0; s <= r->stage_count; s++) {
        live += changes[s];
        peak = live > peak ? live : peak;
    }
    return peak;
}

static tenon_status record_sources(const replay *r, tn_probe *probe, const tn_value *const *sources, size_t count)
{
    tn_quantizer *q = r->q;
    for (size_t sample = 0; sample < r->sample_count; sample++) {
        TN_TRY(tn_load_sample(q, sample, r->sample_count));
        TN_TRY(q->host->run(probe, (const void *const *)q->inputs, q->error));
        for (size_t i = 0; i < count; i++)
            for (int track = 0; track < TRACK_COUNT; track++)
                TN_TRY(store(r, track, sources[i], sample, q->host->value(probe, i)));
    }
    return TENON_OK;
}

/* Both tracks start from the float graph's inputs and states. */
static tenon_status start_tracks(const replay *r)
{
    tn_quantizer *q = r->q;
    const tn_value **sources = TN_NEW(&q->arena, const tn_value *, q->tensor_count);
    if (!sources)
        return tn_out_of_memory(q->error);
    size_t count = 0;
    for (size_t i = 0; i < q->tensor_count; i++)
        if (r->needed_by[i] && !q->tensors[i].source)
            sources[count++] = q->tensors[i].value;
    tn_probe *probe = NULL;
    tenon_status status = q->host->open(q->graph, sources, count, &probe, q->error);
    if (status == TENON_OK)
        status = record_sources(r, probe, sources, count);
    q->host->close(probe);
    return status;
}

/* A graph of one stage, with an input for each of its node's variable inputs. */
static tenon_status open_stage(const tn_quantizer *q, const tn_stage *stage, int track, tn_probe **probe)
{
    tn_graph graph = {0};
    tn_builder b = {.graph = &graph, .error = q->error};
    for (int i = 0; i < stage->node->input_count; i++)
        if (tn_is_variable(stage->node->inputs[i]))
            tn_emit_input(q, &b, tn_tensor_of(q, stage->node->inputs[i]), track == EXACT);
    tn_emit_stage(q, &b, stage, track == EXACT);
    for (int i = 0; i < stage->node->output_count && b.status == TENON_OK; i++) {
        const tn_tensor *result = tn_tensor_of(q, stage->results[i]);
        tn_value *value = result->rounded ? result->rounded->producer->inputs[0] : result->emitted;
        tn_add_output(&b, "", tn_to_stored(&b, result, value));
    }
    tenon_status status = tn_builder_finish(&b);
    if (status == TENON_OK)
        status = q->host->open(&graph, NULL, 0, probe, q->error);
    tn_graph_free(&graph);
    return status;
}

static tenon_status run_stage(const replay *r, size_t index, int track, tn_probe *probe, const void **inputs,
                              size_t sample)
{
    const tn_quantizer *q = r->q;
    const tn_stage *stage = &q->stages.items[index];
    const tn_node *node = stage->node;
    for (int i = 0, count = 0; i < node->input_count; i++)
        if (tn_is_variable(node->inputs[i]))
            inputs[count++] = samples_of(r, track, node->inputs[i])[sample];
    TN_TRY(q->host->run(probe, inputs, q->error));
    for (int i = 0; i < node->input_count; i++) {
        if (!tn_is_variable(node->inputs[i]) || r->needed_by[node->inputs[i]->id] != index + 1)
            continue;
        void **data = &samples_of(r, track, node->inputs[i])[sample];
        free(*data);
        *data = NULL;
    }
    for (int i = 0; i < node->output_count; i++)
        if (r->needed_by[stage->results[i]->id])
            TN_TRY(store(r, track, stage->results[i], sample, q->host->value(probe, (size_t)i)));
    return TENON_OK;
}

static tenon_status advance(const replay *r, size_t index, int track)
{
    tn_quantizer *q = r->q;
    const tn_stage *stage = &q->stages.items[index];
    const void **inputs = TN_NEW(&q->arena, const void *, stage->node->input_count);
    tn_probe *probe = NULL;
    tenon_status status = inputs ? open_stage(q, stage, track, &probe) : tn_out_of_memory(q->error);
    for (size_t sample = 0; sample < r->sample_count && status == TENON_OK; sample++)
        status = run_stage(r, index, track, probe, inputs, sample);
    q->host->close(probe);
    return status;
}

static tenon_status replay_stages(const replay *r)
{
    tn_quantizer *q = r->q;
    TN_TRY(start_tracks(r));
    for (size_t s = 0; s < r->stage_count; s++) {
        tn_stage *stage = &q->stages.items[s];
        const tn_value *x = stage->node->inputs[0];
        q->host->progress(q->host->user, "fitting weights", s, r->stage_count);
        if (stage->role == TN_ROLE_PRODUCT)
            TN_TRY(tn_fit_product(q, stage,
                                  &(tn_recording){samples_of(r, EXACT, x), samples_of(r, ROUGH, x), r->sample_count}));
        for (int track = 0; track < TRACK_COUNT && s + 1 < r->stage_count; track++)
            TN_TRY(advance(r, s, track));
    }
    q->host->progress(q->host->user, "fitting weights", r->stage_count, r->stage_count);
    return TENON_OK;
}

static tenon_status round_products(tn_quantizer *q)
{
    for (size_t s = 0; s < q->stages.count; s++)
        if (q->stages.items[s].role == TN_ROLE_PRODUCT)
            TN_TRY(tn_fit_product(q, &q->stages.items[s], &(tn_recording){0}));
    return TENON_OK;
}

tenon_status tn_fit_products(tn_quantizer *q)
{
    if (!q->sample_count)
        return round_products(q);
    replay r = {.q = q, .needed_by = TN_NEW(&q->arena, size_t, q->tensor_count)};
    size_t *changes = TN_NEW(&q->arena, size_t, q->stages.count + 1);
    if (!r.needed_by || !changes)
        return tn_out_of_memory(q->error);
    find_lifetimes(&r);
    if (!r.stage_count)
        return TENON_OK;
    size_t affordable = MEMORY_BUDGET / peak_bytes(&r, changes) + 1;
    r.sample_count = q->sample_count < MOST_SAMPLES ? q->sample_count : MOST_SAMPLES;
    r.sample_count = affordable < r.sample_count ? affordable : r.sample_count;
    size_t places = TRACK_COUNT * q->tensor_count * r.sample_count;
    r.data = calloc(places + 1, sizeof *r.data);
    if (!r.data)
        return tn_out_of_memory(q->error);
    tenon_status status = replay_stages(&r);
    for (size_t i = 0; i < places; i++)
        free(r.data[i]);
    free(r.data);
    return status;
}
