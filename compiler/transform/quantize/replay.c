/* Takes a bounded number of samples through the float and the quantised graph side by side, so that each product is
 * fitted to the inputs that it will really get, errors of the layers before it included. */
#include "compiler/transform/quantize/fit.h"
#include "compiler/transform/quantize/tracks.h"

#define MOST_SAMPLES 75 /* what is left of the usual 100 once some are held back; more would take more memory */

/* The first half of the tracks goes through the float graph, and the second through the quantised one. */
static size_t first_track(const tn_tracks *t, tn_form form)
{
    return form == TN_FORM_PLANNED ? t->count / 2 : 0;
}

static tenon_status start_tracks(tn_tracks *t)
{
    tn_quantizer *q = t->q;
    size_t *live = TN_NEW(&q->arena, size_t, t->stage_count), peak = 1;
    if (!live)
        return tn_out_of_memory(q->error);
    tn_add_live_bytes(t, TN_FORM_ORIGINAL, q->usual, live);
    tn_add_live_bytes(t, TN_FORM_PLANNED, q->usual, live);
    for (size_t s = 0; s < t->stage_count; s++)
        peak = live[s] > peak ? live[s] : peak;
    size_t count = tn_at_most(tn_at_most(q->fitting.count, MOST_SAMPLES), TN_TRACK_BYTES / peak + 1);
    TN_TRY(tn_reset_tracks(t, 2 * count, count));
    for (size_t track = 0; track < count; track++) {
        TN_TRY(tn_start_track(t, track, tn_spread(q->fitting, track, count)));
        for (size_t i = 0; i < t->sources.count; i++) {
            const tn_value *source = t->sources.items[i];
            TN_TRY(tn_store_on_track(t, count + track, source, TN_FORM_PLANNED, tn_on_tracks(t, source)[track]));
        }
    }
    return TENON_OK;
}

static tenon_status run_stage(const tn_tracks *t, size_t index, tn_form form, tn_probe *probe, const void **inputs,
                              size_t track)
{
    const tn_quantizer *q = t->q;
    const tn_stage *stage = &q->stages.items[index];
    const tn_node *node = stage->node;
    for (int i = 0, count = 0; i < node->input_count; i++)
        if (tn_is_variable(node->inputs[i]))
            inputs[count++] = tn_on_tracks(t, node->inputs[i])[track];
    TN_TRY(q->host->run(probe, tn_track_variables(t, track), inputs, q->error));
    tn_leave_stage(t, track, index);
    for (int i = 0; i < node->output_count; i++) {
        /* Both models make the float one's choices, or they would go on to compare different rows. */
        const tn_value *value = stage->results[i];
        bool is_choice = form == TN_FORM_PLANNED && !tn_is_float(value->type.dtype);
        const void *data = is_choice ? tn_on_tracks(t, value)[track - t->count / 2] : q->host->value(probe, (size_t)i);
        TN_TRY(tn_store_on_track(t, track, value, form, data));
    }
    return TENON_OK;
}

static tenon_status advance(const tn_tracks *t, size_t index, tn_form form)
{
    tn_quantizer *q = t->q;
    const tn_stage *stage = &q->stages.items[index];
    const void **inputs = TN_NEW(&q->arena, const void *, stage->node->input_count);
    tn_probe *probe = NULL;
    tenon_status status = inputs ? tn_open_stage(t, stage, form, &probe) : tn_out_of_memory(q->error);
    for (size_t i = 0; i < t->count / 2 && status == TENON_OK; i++)
        status = run_stage(t, index, form, probe, inputs, first_track(t, form) + i);
    q->host->close(probe);
    return status;
}

static tenon_status replay_stages(tn_tracks *t)
{
    tn_quantizer *q = t->q;
    TN_TRY(start_tracks(t));
    for (size_t s = 0; s < t->stage_count; s++) {
        tn_stage *stage = &q->stages.items[s];
        q->host->progress(q->host->user, "fitting weights", s, t->stage_count);
        if (tn_is_integer_product(stage)) {
            void **x = tn_on_tracks(t, stage->node->inputs[0]);
            TN_TRY(tn_fit_product(
                q, stage, &(tn_recording){x, x + first_track(t, TN_FORM_PLANNED), t->variables, t->sample_count}));
        }
        if (s + 1 < t->stage_count) {
            TN_TRY(advance(t, s, TN_FORM_ORIGINAL));
            TN_TRY(advance(t, s, TN_FORM_PLANNED));
        }
    }
    q->host->progress(q->host->user, "fitting weights", t->stage_count, t->stage_count);
    return TENON_OK;
}

tenon_status tn_round_products(tn_quantizer *q)
{
    for (size_t s = 0; s < q->stages.count; s++)
        if (tn_is_integer_product(&q->stages.items[s]))
            TN_TRY(tn_fit_product(q, &q->stages.items[s], &(tn_recording){0}));
    return TENON_OK;
}

tenon_status tn_fit_products(tn_quantizer *q)
{
    size_t stage_count = q->stages.count;
    while (stage_count && !tn_is_integer_product(&q->stages.items[stage_count - 1]))
        stage_count--;
    if (!stage_count)
        return TENON_OK;
    tn_tracks t;
    tenon_status status = tn_open_tracks(&t, q, stage_count);
    if (status == TENON_OK)
        status = replay_stages(&t);
    tn_close_tracks(&t);
    return status;
}
