/* Picks the layers that lose the most, and says why. */
#include "compiler/simulate/findings.h"

#include <math.h>
#include <string.h>

#define NOTABLE_LOSS_DB 1.0
#define ONE_BIT_DB 6.0

/* The part of a layer's noise that one source must explain to be called its cause. */
#define MAIN_SHARE 0.25

static const char *keep_float_option(tn_arena *arena, const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-";
    bool quoted = name[strspn(name, plain)] != '\0';
    tn_buffer text = {0};
    tn_buffer_format(&text, "--keep-float%s%s", name[0] == '-' ? "=" : " ", quoted ? "'" : "");
    for (; *name; name++)
        tn_buffer_append(&text, *name == '\'' ? "'\\''" : name, *name == '\'' ? 4 : 1);
    tn_buffer_format(&text, "%s", quoted ? "'" : "");
    const char *option = text.failed ? NULL : tn_arena_string(arena, text.data);
    tn_buffer_free(&text);
    return option;
}

static tn_advice diagnose(tn_arena *arena, const tn_layer_finding *layer, const char *aim_higher)
{
    const tn_range_use *use = &layer->use;
    const char *keep = keep_float_option(arena, layer->name);
    double main_noise = MAIN_SHARE * use->energy * pow(10, -layer->likeness.sqnr_db / 10);
    if (layer->regained_db < NOTABLE_LOSS_DB && use->clipping_energy > main_noise &&
        use->clipping_energy > use->rounding_energy)
        return (tn_advice){layer,
                           "clipping",
                           "Its values exceed the range that calibration saw. Calibrate on samples like these.",
                           {keep, aim_higher}};
    if (use->rounding_energy > main_noise)
        return (tn_advice){layer,
                           "rounding",
                           "Its steps are coarse for most of its values, because a few large ones set the range.",
                           {keep, aim_higher}};
    if (layer->float_reason)
        return (tn_advice){layer,
                           "inherited",
                           "It runs in float, and magnifies the error of the layers before it.",
                           {aim_higher, NULL}};
    return (tn_advice){layer,
                       "arithmetic",
                       "Its own range is fine. The error comes from its rounded weights, or it magnifies that of its "
                       "input.",
                       {keep, aim_higher}};
}

double tn_worst_output_db(const tn_findings *findings)
{
    double lowest = TN_SQNR_LIMIT;
    for (size_t i = 0; i < findings->outputs.count; i++)
        lowest = fmin(lowest, findings->outputs.items[i].likeness.sqnr_db);
    return lowest;
}

tenon_status tn_advise(tn_findings *findings, tenon_error *error)
{
    tn_advice *worst = findings->worst;
    size_t count = 0;
    const char *aim_higher =
        tn_arena_format(&findings->arena, "--min-sqnr %.0f", fmax(tn_worst_output_db(findings), 0) + ONE_BIT_DB);
    if (!aim_higher)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < findings->layers.count; i++) {
        const tn_layer_finding *layer = &findings->layers.items[i];
        if (layer->unmatched || layer->loss_db < NOTABLE_LOSS_DB ||
            (count == TN_MAX_WORST && layer->loss_db <= worst[count - 1].layer->loss_db))
            continue;
        size_t place = count < TN_MAX_WORST ? count++ : count - 1;
        for (; place > 0 && worst[place - 1].layer->loss_db < layer->loss_db; place--)
            worst[place] = worst[place - 1];
        worst[place] = diagnose(&findings->arena, layer, aim_higher);
        if (!worst[place].options[0])
            return tn_out_of_memory(error);
    }
    findings->worst_count = count;
    return TENON_OK;
}
