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
    size_t *live = TN_NEW(&q->arena, size_t, t->part_count), peak = 1;
    if (!live)
        return tn_out_of_memory(q->error);
    tn_add_live_bytes(t, TN_FORM_ORIGINAL, q->usual, live);
    tn_add_live_bytes(t, TN_FORM_PLANNED, q->usual, live);
    for (size_t s = 0; s < t->part_count; s++)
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

static tenon_status run_part(const tn_tracks *t, size_t index, tn_form form, tn_probe *probe, const void **inputs,
                             size_t track)
{
    const tn_quantizer *q = t->q;
    const tn_part *part = &q->parts.items[index];
    for (size_t i = 0; i < part->inputs.count; i++)
        inputs[i] = tn_on_tracks(t, part->inputs.items[i])[track];
    if (probe)
        TN_TRY(q->host->run(probe, tn_track_variables(t, track), inputs, q->error));
    tn_leave_part(t, track, index);
    for (size_t i = 0; i < part->results.count; i++) {
        /* Both models make the float one's choices, or they would go on to compare different rows. */
        const tn_value *value = part->results.items[i];
        bool is_choice = !probe || (form == TN_FORM_PLANNED && !tn_is_float(value->type.dtype));
        const void *data = is_choice ? tn_on_tracks(t, value)[track - t->count / 2] : q->host->value(probe, i);
        TN_TRY(tn_store_on_track(t, track, value, form, data));
    }
    return TENON_OK;
}

static tenon_status advance(const tn_tracks *t, size_t index, tn_form form)
{
    tn_quantizer *q = t->q;
    const tn_part *part = &q->parts.items[index];
    const void **inputs = TN_NEW(&q->arena, const void *, part->inputs.count);
    tn_probe *probe = NULL;
    tenon_status status = inputs ? TENON_OK : tn_out_of_memory(q->error);
    if (inputs && !(form == TN_FORM_PLANNED && part->sets_sizes))
        status = tn_open_part(t, part, form, &probe);
    for (size_t i = 0; i < t->count / 2 && status == TENON_OK; i++)
        status = run_part(t, index, form, probe, inputs, first_track(t, form) + i);
    q->host->close(probe);
    return status;
}

/* The tracks do not reach inside a loop or a branch. */
static tenon_status fit_part(const tn_tracks *t, const tn_part *part)
{
    tn_quantizer *q = t->q;
    for (tn_stage *stage = &q->stages.items[part->first - q->stages.items]; stage < part->end; stage++) {
        if (!tn_is_fitted(q, stage))
            continue;
        tn_recording recording = {0};
        void **x = tn_on_tracks(t, stage->node->inputs[0]);
        if (part->end == part->first + 1 && !stage->shares_weights)
            recording = (tn_recording){x, x + first_track(t, TN_FORM_PLANNED), t->variables, t->sample_count};
        TN_TRY(tn_fit_product(q, stage, &recording));
    }
    return TENON_OK;
}

static tenon_status replay_parts(tn_tracks *t)
{
    tn_quantizer *q = t->q;
    TN_TRY(start_tracks(t));
    for (size_t p = 0; p < t->part_count; p++) {
        q->host->progress(q->host->user, "fitting weights", p, t->part_count);
        TN_TRY(fit_part(t, &q->parts.items[p]));
        if (p + 1 < t->part_count) {
            TN_TRY(advance(t, p, TN_FORM_ORIGINAL));
            TN_TRY(advance(t, p, TN_FORM_PLANNED));
        }
    }
    q->host->progress(q->host->user, "fitting weights", t->part_count, t->part_count);
    return TENON_OK;
}

tenon_status tn_round_products(tn_quantizer *q)
{
    for (size_t s = 0; s < q->stages.count; s++)
        if (tn_is_fitted(q, &q->stages.items[s]))
            TN_TRY(tn_fit_product(q, &q->stages.items[s], &(tn_recording){0}));
    return TENON_OK;
}

tenon_status tn_fit_products(tn_quantizer *q)
{
    size_t stage_count = q->stages.count, part_count = q->parts.count;
    while (stage_count && !tn_is_fitted(q, &q->stages.items[stage_count - 1]))
        stage_count--;
    if (!stage_count)
        return TENON_OK;
    while (q->parts.items[part_count - 1].first >= q->stages.items + stage_count)
        part_count--;
    tn_tracks t;
    tenon_status status = tn_open_tracks(&t, q, part_count);
    if (status == TENON_OK)
        status = replay_parts(&t);
    tn_close_tracks(&t);
    return status;
}
