/* Compares each result with its candidates, sample by sample, and keeps the best. */
#include "compiler/report/simulate/trial.h"

#include <math.h>

enum {
    SAMPLES_TO_CHOOSE = 4 /* more than one, since the first may be blank */
};

#define RESCALING_GAIN_DB 1 /* fitted factors always help a little; this much shows that they are real */

/* Until then, a candidate with the wrong axis for channels could win by being the only one that is fitted. */
bool tn_can_fit_trial(const tn_trial *t)
{
    for (size_t i = 0; i < t->candidates.count; i++)
        if (!tn_can_fit_channels(&t->candidates.items[i].comparison))
            return false;
    return true;
}

bool tn_is_rescaled(const tn_trial *t, const tn_candidate *c)
{
    return t->may_be_rescaled && tn_can_fit_trial(t) &&
           tn_measure(&c->comparison, true).sqnr_db > tn_measure(&c->comparison, false).sqnr_db + RESCALING_GAIN_DB;
}

/* Of equals the earliest wins, since the later ones only pass it on. */
static void put_best_first(tn_trial *t)
{
    tn_candidate *all = t->candidates.items, *best = all;
    double best_db = -INFINITY;
    for (tn_candidate *c = all; c < all + t->candidates.count; c++) {
        double db = tn_measure(&c->comparison, tn_is_rescaled(t, c)).sqnr_db;
        if (c->comparison.count && db > best_db) {
            best = c;
            best_db = db;
        }
    }
    tn_candidate first = *all;
    *all = *best;
    *best = first;
}

static bool is_unscaled(const tn_trial *t)
{
    const tn_candidate *best = t->candidates.items;
    return !t->may_be_rescaled || (best && tn_can_fit_trial(t) && !tn_is_rescaled(t, best));
}

bool tn_has_one_range(const tn_value *value)
{
    return value->type.quant && value->type.quant->count == 1;
}

/* Sizes that the data decide may differ between the models, and the sample then says nothing of that pair. */
static bool take_sizes(const tn_layer_study *study, tn_candidate *c, const tn_watched *original,
                       const tn_shape *quantized)
{
    tn_shape shape = tn_shape_at(&study->float_values.items[c->index]->type.shape, original->variables);
    return tn_resize_comparison(&c->comparison, &shape, quantized);
}

void tn_study_sample(tn_layer_study *study, const tn_watched *original, const tn_watched *quantized)
{
    for (size_t i = 0; i < study->trials.count; i++) {
        tn_trial *t = &study->trials.items[i];
        t->may_be_rescaled = t->reweighted && !(t->inherits_scales_from &&
                                                is_unscaled(&study->trials.items[t->inherits_scales_from - 1]));
        if (!t->candidates.count)
            continue;
        tn_type type = t->value->type;
        type.shape = tn_shape_at(&type.shape, quantized->variables);
        tn_real_values(&type, quantized->data[t->index], study->real);
        tn_candidate *best = t->candidates.items;
        bool has_values = false;
        for (tn_candidate *c = best; c < best + t->candidates.count; c++) {
            if (!take_sizes(study, c, original, &type.shape))
                continue;
            tn_compare(&c->comparison, original->data[c->index], study->real);
            has_values = tn_element_count(&type) > 0;
        }
        t->samples += has_values;
        put_best_first(t);
        if (best->use_is_rescaled != tn_is_rescaled(t, best)) {
            best->use_is_rescaled = !best->use_is_rescaled;
            *best->use = (tenon_range_use){0};
        }
        if (tn_has_one_range(t->value) && take_sizes(study, best, original, &type.shape))
            tn_observe_range(&best->comparison, best->use_is_rescaled, original->data[best->index], &t->value->type,
                             best->use);
        if (t->samples >= SAMPLES_TO_CHOOSE && (!t->may_be_rescaled || tn_can_fit_trial(t)))
            t->candidates.count = 1;
    }
}
