/* Runs the phases of quantisation in order: screening the samples, choosing what runs in integers, calibrating, and
 * then fitting and checking until the result is accurate enough. */
#include "compiler/transform/quantize/check.h"

/* Each rounding adds its noise, so a sound model's fidelity falls by 3 dB as its layers double. One that does worse
 * than this line has tensors that 8 bits do not suit. In dB. */
#define ONE_LAYER_FIDELITY 30

/* Unless the activations are automatic, the default floor is half of the usual target, less this many dB. */
#define GARBAGE_MARGIN 5

/* What is widened is chosen on the checked samples, which flatters the result, so it must pass by this many dB. */
#define SELECTION_MARGIN 1

/* How far past that each attempt aims, in dB. After the last, everything stays in float. */
static const double margins[] = {1, 1, 1, 2, 4, 8};

static tenon_status find_scales(tn_quantizer *q, tn_builder *b)
{
    tn_place_integers(q);
    tn_trace_channels(q);
    tn_choose_layouts(q);
    TN_TRY(tn_find_extremes(q));
    bool has_unseen = tn_widen_unseen(q, b);
    if (tn_find_unlike_parts(q) || has_unseen)
        tn_place_integers(q); /* this only takes tensors away */
    TN_TRY(tn_equalize(q));
    return tn_choose_scales(q);
}

static bool only_classifies(const tn_quantizer *q)
{
    for (size_t i = 0; i < q->graph->outputs.count; i++) {
        const tn_tensor *output = tn_tensor_of(q, q->graph->outputs.items[i].value);
        if (tn_is_float(q->graph->outputs.items[i].value->type.dtype) && !output->probabilities)
            return false;
    }
    return true;
}

/* A choice among classes bears more noise than a number that is read as it is. */
static double target_of(const tn_quantizer *q)
{
    if (q->settings->has_min_sqnr)
        return q->settings->min_sqnr;
    double products = 0;
    for (size_t s = 0; s < q->stages.count; s++)
        products += q->stages.items[s].role == TN_ROLE_PRODUCT;
    double usual = only_classifies(q) ? 0 : ONE_LAYER_FIDELITY - 10 * log10(fmax(products, 1));
    double target = fmax(usual, TN_LEAST_FIDELITY);
    return round(q->settings->activations == TN_ACTIVATIONS_AUTO ? target : target / 2 - GARBAGE_MARGIN);
}

static tenon_status fit_and_measure(tn_quantizer *q, tn_accuracy_check *check, tn_outcome *outcome)
{
    tn_place_integers(q); /* widening only takes tensors away, so the scales stand */
    TN_TRY(tn_fit_products(q));
    return tn_measure_fidelity(q, check, &outcome->fidelity);
}

static tenon_status reach_target(tn_quantizer *q, tn_accuracy_check *check, tn_outcome *outcome)
{
    TN_TRY(fit_and_measure(q, check, outcome));
    const tn_noise *noise = &outcome->fidelity.noise;
    double allowed = tn_noise_at(outcome->target);
    outcome->first_noise = noise->overall;
    if (noise->overall > allowed)
        allowed = tn_noise_at(outcome->target + SELECTION_MARGIN);
    tn_float_candidates candidates = {0};
    for (size_t attempt = 0; noise->overall > allowed && attempt < TN_COUNT(margins); attempt++) {
        TN_TRY(tn_measure_sensitivity(q, check, &outcome->fidelity, allowed, &candidates));
        if (q->settings->activations != TN_ACTIVATIONS_AUTO)
            return tn_refuse_outcome(q, outcome, &candidates);
        if (tn_widen_candidates(q, &candidates, tn_noise_at(margins[attempt]) * allowed / noise->overall))
            TN_TRY(fit_and_measure(q, check, outcome));
    }
    if (noise->overall <= tn_noise_at(outcome->target))
        return TENON_OK;
    tn_widen_everything(q);
    return fit_and_measure(q, check, outcome);
}

tenon_status tn_plan_quantization(tn_quantizer *q, tn_builder *b, tn_outcome *outcome)
{
    TN_TRY(tn_list_stages(q));
    TN_TRY(tn_screen_samples(q, b));
    TN_TRY(find_scales(q, b));
    if (q->settings->ranges)
        tn_take_widths(q);
    if (!q->used.count) {
        tn_place_integers(q);
        return tn_round_products(q);
    }
    tn_accuracy_check check = {0};
    TN_TRY(tn_prepare_accuracy_check(q, &check));
    outcome->target = target_of(q);
    outcome->port_noise = check.port_noise;
    /* No widening could make up for the rounding of ports that the user chose, so the check leaves it out. */
    q->rounds_samples = q->defers_outputs = true;
    TN_TRY(reach_target(q, &check, outcome));
    q->defers_outputs = false;
    tn_place_integers(q);
    return TENON_OK;
}
