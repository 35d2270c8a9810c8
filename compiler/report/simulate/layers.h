/* Compares a quantised model with its float original, layer by layer.
 *
 * Names do not survive every converter, so they play no part. Each result in the quantised graph is compared with
 * every float tensor that has its shape, in either layout, and as many products before it. The closest is its
 * counterpart, provided that the two are clearly correlated. */
#ifndef TN_SIMULATE_LAYERS_H
#define TN_SIMULATE_LAYERS_H

#include "compiler/report/simulate/findings.h"
#include "compiler/report/simulate/survey.h"

typedef TN_LIST(tn_value *) tn_watch_list;

/* What a build showed on one sample: the data of each value of its watch list, and the sizes of that run. */
typedef struct tn_watched {
    const void **data;
    int64_t *variables;
} tn_watched;

/* Start it zeroed, and end by freeing its arena. The graphs must outlive it, unchanged. */
typedef struct tn_layer_study {
    tn_arena arena;
    tn_watch_list float_values, quantized_values; /* what each sample must supply */
    tn_weight_marks weights;                      /* the float model's, in each form that the caller adds */

    const tn_graph *original, *quantized;
    tn_value_facts *float_facts, *facts;
    TN_LIST(struct tn_trial) trials; /* one per result in the quantised graph */
    size_t *trial_places;            /* by id: 1 + the index of the value's trial, or 0 */
    int64_t *float_bounds, *bounds;  /* the most for each variable, at which shapes are matched */
    float *real;
} tn_layer_study;

/* `original` is best not optimised, so that it has every tensor that a quantiser might have kept. `quantized` is not
 * fused. Both are swept. */
tenon_status tn_plan_layer_study(tn_layer_study *study, const tn_graph *original, const tn_graph *quantized,
                                 tenon_error *error);

/* Takes a node that still computes in float once the quantised graph is fused. */
void tn_note_float_node(tn_layer_study *study, const tn_node *node);

/* Takes what was shown of float_values, and of quantized_values. */
void tn_study_sample(tn_layer_study *study, const tn_watched *original, const tn_watched *quantized);

/* Adds the layers to `findings`. */
tenon_status tn_finish_layer_study(tn_layer_study *study, tenon_findings *findings, tenon_error *error);

#endif
