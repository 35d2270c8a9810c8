/* A trial is the search for the float tensor that corresponds to one result of the quantised model. Every candidate is
 * compared with that result on the first samples, and the closest is kept. */
#ifndef TN_SIMULATE_TRIAL_H
#define TN_SIMULATE_TRIAL_H

#include "compiler/report/simulate/compare.h"
#include "compiler/report/simulate/layers.h"

typedef struct tn_candidate {
    size_t index; /* in float_values */
    tn_comparison comparison;
    tenon_range_use *use; /* gathered while it is the best */
    bool use_is_rescaled;
} tn_candidate;

typedef struct tn_trial {
    const tn_value *value;
    size_t index; /* in quantized_values, unless it is enclosed */
    const tn_node *operation;
    size_t inherits_scales_from; /* 1 + the index of the earlier trial whose channel scales it keeps, or 0 */
    bool enclosed, in_float, reweighted;
    /* It is reweighted, and the trial that it inherits its scales from has not proved to be unscaled. */
    bool may_be_rescaled;
    TN_LIST(tn_candidate) candidates; /* the best first */
    uint64_t samples;                 /* that have had values to compare */
} tn_trial;

/* Whether every candidate has seen enough values to fit a factor to each channel. */
bool tn_can_fit_trial(const tn_trial *t);
bool tn_is_rescaled(const tn_trial *t, const tn_candidate *c);
bool tn_has_one_range(const tn_value *value);

#endif
