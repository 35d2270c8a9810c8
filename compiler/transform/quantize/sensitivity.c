/* Sensitivity analysis: measures how much noise the rounding of each candidate adds to the results. A sample goes
 * through the float model once, and then again from each candidate on, with only that one rounded. Rounding errors are
 * nearly independent, so the candidates' noise adds up. */
#include "compiler/transform/quantize/check.h"
#include "compiler/transform/quantize/tracks.h"

enum {
    LEAST_SAMPLES = 2,
    MOST_SAMPLES = 16,
    EXACT_TRACK = 0 /* each later one is a candidate's, and holds only what differs from this one */
};

/* The work allowed is that of this many float runs per calibration sample, kept between the two bounds below, which are
 * in the units of cost.c. LEAST_SAMPLES may still take more. */
#define RUNS_PER_SAMPLE 3
#define LEAST_WORK 2e10
#define MOST_WORK 2e11

typedef struct survey {
    tn_quantizer *q;
    tn_float_candidates *candidates;
    size_t sample_count;
    TN_LIST(tn_columns *) cuts;  /* those that are too noisy, with one for a tensor at most */
    size_t *cut_of;              /* by value id: one more than its place there, or 0 */
    double *noise, *sensitivity; /* [cut] as measured, and [cut][candidate] */
    tn_tracks tracks;
    size_t first_candidate; /* that has a track */
} survey;

/* One part, while the tracks pass it. */
typedef struct part_run {
    size_t index;
    const tn_part *part;
    tn_probe *in_float;
    tn_arena arena;
    const void **inputs;
    const float **exact; /* by result, for those that are compared */
} part_run;

static bool list_noisy_cuts(survey *s, const tn_accuracy_check *check, double allowed)
{
    for (size_t j = 0; j < check->results.count; j++) {
        const tn_compared_tensor *compared = &check->results.items[j];
        tn_columns *worst = compared->cuts.items;
        for (size_t i = 1; i < compared->cuts.count; i++)
            if (tn_noise_of(&compared->cuts.items[i]).overall > tn_noise_of(worst).overall)
                worst = &compared->cuts.items[i];
        s->noise[s->cuts.count] = tn_noise_of(worst).overall;
        if (s->noise[s->cuts.count] <= allowed || s->cut_of[compared->tensor->value->id])
            continue;
        if (!TN_PUSH(&s->q->arena, &s->cuts, worst))
            return false;
        s->cut_of[compared->tensor->value->id] = s->cuts.count;
    }
    return true;
}

static int64_t *variables_of(const survey *s)
{
    return tn_track_variables(&s->tracks, EXACT_TRACK);
}

/* Whether the part is where the candidate's rounding is done. */
static bool rounds_candidate(const tn_quantizer *q, const tn_part *part, size_t candidate)
{
    bool rounds = false;
    for (const tn_stage *stage = part->first; stage < part->end; stage++) {
        const tn_tensor *result = tn_tensor_of(q, stage->results[0]);
        rounds |= (stage->compact && tn_subject_of(q, stage)->candidate == candidate) ||
                  (tn_is_only_quantized(result) && result->candidate == candidate);
        for (int i = 0; stage->integer && i < stage->node->input_count; i++) {
            const tn_tensor *input = tn_is_operand(stage, i) ? tn_tensor_of(q, stage->node->inputs[i]) : NULL;
            rounds |= input && input->candidate == candidate && !tn_is_only_quantized(input);
        }
    }
    return rounds;
}

/* Gathers the part's inputs on a track, and says whether any differs from the exact track's. */
static bool gather_inputs(const survey *s, const part_run *p, size_t track)
{
    bool differs = false;
    for (size_t i = 0; i < p->part->inputs.count; i++) {
        void *const *data = tn_on_tracks(&s->tracks, p->part->inputs.items[i]);
        p->inputs[i] = data[track] ? data[track] : data[EXACT_TRACK];
        differs |= p->inputs[i] != data[EXACT_TRACK];
    }
    return differs;
}

static tenon_status take_result(const survey *s, part_run *p, size_t track, size_t result, const void *data)
{
    const tn_value *value = p->part->results.items[result];
    size_t cut = s->cut_of[value->id];
    if (cut && track == EXACT_TRACK)
        p->exact[result] = tn_arena_copy(&p->arena, data, tn_bytes_at(value, variables_of(s)));
    if (cut && !p->exact[result])
        return tn_out_of_memory(s->q->error);
    if (cut && track != EXACT_TRACK)
        s->sensitivity[(cut - 1) * s->candidates->count + s->first_candidate + track - 1] +=
            tn_compare_columns(s->cuts.items[cut - 1], variables_of(s), p->exact[result], data, false);
    bool is_decision = track != EXACT_TRACK && !tn_is_float(value->type.dtype); /* those stay the float model's */
    return is_decision ? TENON_OK : tn_store_on_track(&s->tracks, track, value, TN_FORM_ORIGINAL, data);
}

static tenon_status run_probe(const survey *s, part_run *p, size_t track, tn_probe *probe)
{
    TN_TRY(s->q->host->run(probe, variables_of(s), p->inputs, s->q->error));
    if (track != EXACT_TRACK)
        tn_leave_part(&s->tracks, track, p->index);
    for (size_t r = 0; r < p->part->results.count; r++)
        TN_TRY(take_result(s, p, track, r, s->q->host->value(probe, r)));
    return TENON_OK;
}

static tenon_status run_track(const survey *s, part_run *p, size_t track)
{
    tn_quantizer *q = s->q;
    q->trial = s->first_candidate + track;
    const bool differs = gather_inputs(s, p, track),
               rounds = track != EXACT_TRACK && rounds_candidate(q, p->part, q->trial);
    if (track != EXACT_TRACK && (p->part->sets_sizes || !(differs || rounds))) {
        tn_leave_part(&s->tracks, track, p->index);
        return TENON_OK;
    }
    if (!rounds)
        return run_probe(s, p, track, p->in_float);
    tn_probe *trial = NULL;
    tenon_status status = tn_open_part(&s->tracks, p->part, TN_FORM_TRIAL, &trial);
    if (status == TENON_OK)
        status = run_probe(s, p, track, trial);
    q->host->close(trial);
    return status;
}

static tenon_status pass_part(const survey *s, size_t index)
{
    part_run p = {.index = index, .part = &s->q->parts.items[index]};
    p.inputs = TN_NEW(&p.arena, const void *, p.part->inputs.count);
    p.exact = TN_NEW(&p.arena, const float *, p.part->results.count);
    tenon_status status = p.inputs && p.exact ? tn_open_part(&s->tracks, p.part, TN_FORM_ORIGINAL, &p.in_float)
                                              : tn_out_of_memory(s->q->error);
    for (size_t track = 0; track < s->tracks.count && status == TENON_OK; track++)
        status = run_track(s, &p, track);
    tn_leave_part(&s->tracks, EXACT_TRACK, index);
    s->q->host->close(p.in_float);
    tn_arena_free(&p.arena);
    return status;
}

/* How many candidates, from the first on, have room for their tracks. Each holds nothing before its first stage. */
static size_t batch_size(const survey *s, const size_t *live)
{
    size_t most = s->candidates->count - s->first_candidate, started = 0;
    for (size_t part = 0; part < s->tracks.part_count; part++) {
        const size_t end = (size_t)(s->q->parts.items[part].end - s->q->stages.items);
        while (started < most && s->candidates->items[s->first_candidate + started].first_stage < end)
            started++;
        size_t room = TN_TRACK_BYTES / (live[part] + 1) + 1;
        if (started > room)
            most = started = room;
    }
    return most;
}

static size_t affordable_samples(const survey *s)
{
    const tn_quantizer *q = s->q;
    double work = 1;
    for (size_t stage = 0, started = 0; stage < q->stages.count; stage++) {
        while (started < s->candidates->count && s->candidates->items[started].first_stage <= stage)
            started++;
        work += (double)started * tn_float_cost(q, &q->stages.items[stage]);
    }
    double budget = fmin(fmax(RUNS_PER_SAMPLE * (double)q->used.count * tn_float_run_cost(q), LEAST_WORK), MOST_WORK);
    return tn_at_most((size_t)fmin(fmax(budget / work, LEAST_SAMPLES), MOST_SAMPLES), q->checked.count);
}

/* The first sample is the one that fared worst, and the others are spread from there. */
static tenon_status run_samples(survey *s, size_t worst)
{
    tn_quantizer *q = s->q;
    size_t *live = TN_NEW(&q->arena, size_t, q->parts.count), count = s->sample_count;
    if (!live)
        return tn_out_of_memory(q->error);
    size_t total = count * s->candidates->count;
    for (size_t i = 0; i < count; i++) {
        size_t sample = q->checked.items[(worst + i * q->checked.count / count) % q->checked.count];
        TN_TRY(tn_load_sample(q, sample));
        memset(live, 0, q->parts.count * sizeof *live);
        tn_add_live_bytes(&s->tracks, TN_FORM_ORIGINAL, q->variables, live);
        for (s->first_candidate = 0; s->first_candidate < s->candidates->count;
             s->first_candidate += s->tracks.count - 1) {
            q->host->progress(q->host->user, "finding harmful tensors", i * s->candidates->count + s->first_candidate,
                              total);
            TN_TRY(tn_reset_tracks(&s->tracks, 1 + batch_size(s, live), 1));
            TN_TRY(tn_start_track(&s->tracks, EXACT_TRACK, sample));
            for (size_t part = 0; part < q->parts.count; part++)
                TN_TRY(pass_part(s, part));
        }
    }
    q->host->progress(q->host->user, "finding harmful tensors", total, total);
    return TENON_OK;
}

static void share_noise(const survey *s)
{
    tn_float_candidates *candidates = s->candidates;
    for (size_t cut = 0; cut < s->cuts.count; cut++) {
        const double *sensitivity = s->sensitivity + cut * candidates->count;
        double sum = 0;
        for (size_t i = 0; i < candidates->count; i++)
            sum += sensitivity[i];
        for (size_t i = 0; i < candidates->count && sum > 0; i++)
            candidates->items[i].sensitivity += s->noise[cut] * sensitivity[i] / sum;
    }
}

tenon_status tn_measure_sensitivity(tn_quantizer *q, const tn_accuracy_check *check, const tn_fidelity *fidelity,
                                    double allowed, tn_float_candidates *candidates)
{
    survey s = {.q = q, .candidates = candidates, .cut_of = TN_NEW(&q->arena, size_t, q->tensor_count)};
    s.noise = TN_NEW(&q->arena, double, check->results.count);
    if (!s.cut_of || !s.noise || !tn_list_candidates(q, candidates) || !list_noisy_cuts(&s, check, allowed))
        return tn_out_of_memory(q->error);
    s.sample_count = affordable_samples(&s);
    s.sensitivity = TN_NEW(&q->arena, double, s.cuts.count * candidates->count);
    if (!s.sensitivity)
        return tn_out_of_memory(q->error);
    /* Fitted weights also undo the errors of earlier layers, and so would add noise here, where those are absent. */
    TN_TRY(tn_round_products(q));
    tenon_status status = tn_open_tracks(&s.tracks, q, q->parts.count);
    if (status == TENON_OK)
        status = run_samples(&s, fidelity->worst_sample);
    tn_close_tracks(&s.tracks);
    share_noise(&s);
    tn_estimate_widths(q, candidates);
    return status;
}
