/* Picks the layers that lose the most, and says why. */
#include "compiler/report/simulate/findings.h"

#include <math.h>

#define NOTABLE_LOSS_DB 1.0
#define ONE_BIT_DB 6.0
#define AMPLE_DB 36.0 /* 8 bits give little more, so a higher target would only undo the quantisation */

/* The part of a layer's noise that one source must explain to be called its cause. */
#define MAIN_SHARE 0.25

static tenon_advice diagnose(const tenon_layer_finding *layer)
{
    const tenon_range_use *use = &layer->use;
    double main_noise = MAIN_SHARE * use->energy * pow(10, -layer->likeness.sqnr_db / 10);
    if (layer->regained_db < NOTABLE_LOSS_DB && use->clipping_energy > main_noise &&
        use->clipping_energy > use->rounding_energy)
        return (tenon_advice){layer, "clipping", "Its values exceed its range. Calibrate on samples like these."};
    if (use->rounding_energy > main_noise)
        return (tenon_advice){layer, "rounding",
                              "Its steps are coarse for most of its values, because a few large ones set the range."};
    if (layer->float_reason)
        return (tenon_advice){layer, "inherited", "It runs in float, and magnifies the error of the layers before it."};
    return (tenon_advice){
        layer, "arithmetic",
        "Its own range is fine. The error comes from its rounded weights, or it magnifies that of its "
        "input."};
}

double tn_worst_output_db(const tenon_findings *findings)
{
    double lowest = TENON_SQNR_LIMIT;
    for (size_t i = 0; i < findings->output_count; i++)
        lowest = fmin(lowest, findings->outputs[i].likeness.sqnr_db);
    return lowest;
}

tenon_status tn_advise(tenon_findings *findings, tenon_error *error)
{
    tenon_advice *worst = findings->worst;
    size_t count = 0;
    /* Only this option measures its own effect. Other ranges harm as many layers as they mend, and a layer that is kept
     * in float still has its result rounded for the next. */
    double reached = tn_worst_output_db(findings);
    if (reached < AMPLE_DB) {
        findings->option =
            tn_arena_format(findings->arena, "--min-sqnr %.0f", fmax(reached + ONE_BIT_DB, TN_LEAST_TARGET_DB));
        if (!findings->option)
            return tn_out_of_memory(error);
    }
    for (size_t i = 0; i < findings->layer_count; i++) {
        const tenon_layer_finding *layer = &findings->layers[i];
        if (layer->unmatched || layer->loss_db < NOTABLE_LOSS_DB ||
            (count == TENON_MAX_WORST && layer->loss_db <= worst[count - 1].layer->loss_db))
            continue;
        size_t place = count < TENON_MAX_WORST ? count++ : count - 1;
        for (; place > 0 && worst[place - 1].layer->loss_db < layer->loss_db; place--)
            worst[place] = worst[place - 1];
        worst[place] = diagnose(layer);
    }
    findings->worst_count = count;
    return TENON_OK;
}
