/* The quantiser checks its own result against the float model. If the error is too large, it measures how sensitive the
 * results are to the rounding of each tensor, and "widens" the worst tensors to 16 bits, to dynamic scales or to float.
 */
#ifndef TN_QUANTIZE_CHECK_H
#define TN_QUANTIZE_CHECK_H

#include "compiler/transform/quantize/columns.h"

#include <math.h>

/* Fidelity is the signal-to-noise ratio against the float model, in dB. By default, even the deepest model must reach
 * this much. An integer port must too, or it stays float32. */
#define TN_LEAST_FIDELITY 18

static inline double tn_decibels(double noise)
{
    return -10 * log10(noise);
}

static inline double tn_noise_at(double decibels)
{
    return pow(10, -decibels / 10);
}

/* ---- compared.c: what is compared ---- */

/* A tensor that users read, or that decides what they read. */
typedef struct tn_compared_tensor {
    const tn_tensor *tensor;
    TN_LIST(tn_columns) cuts; /* its division into columns, along each axis that is measured */
} tn_compared_tensor;

typedef TN_LIST(tn_compared_tensor) tn_compared_list;

/* The tensors on which the quantised model is compared with the float one. */
typedef struct tn_accuracy_check {
    tn_compared_list results; /* their noise is the model's */
    tn_compared_list ports;   /* the outputs that are to be integers */
    double port_noise;        /* the most that any integer port causes by its own rounding */

    /* A decision is a choice that the model makes from real numbers, such as which boxes to keep. A tiny error can
     * change it, so the quantised model is given the float model's decisions, and the numbers behind them are compared
     * instead. */
    size_t decision_count;
    TN_LIST(const tn_value *) shown; /* the probes' outputs: decisions, then results, then ports */
} tn_accuracy_check;

/* Fills a zeroed `check`. Call it after tn_place_integers. */
tenon_status tn_choose_compared(tn_quantizer *q, tn_accuracy_check *check);

/* ---- fidelity.c ---- */

/* Chooses the tensors to compare, measures the signal in their columns, and marks the ports that 8 bits would spoil. */
tenon_status tn_prepare_accuracy_check(tn_quantizer *q, tn_accuracy_check *check);

typedef struct tn_fidelity {
    tn_noise noise;      /* the worst of each kind, among all that is compared */
    size_t worst_sample; /* its place among the checked samples */
} tn_fidelity;

/* Runs the float and the quantised model on the checked samples. Those that were fitted on flatter the result, so they
 * count only if one of them is the worst. */
tenon_status tn_measure_fidelity(tn_quantizer *q, tn_accuracy_check *check, tn_fidelity *fidelity);

/* ---- widen.c ---- */

/* A candidate for widening: tensors that share a scale, with the weights that multiply them. In a large model,
 * neighbouring sets share one candidate. Each tensor holds its candidate's number. */
typedef struct tn_float_candidate {
    size_t first_stage; /* the first that it affects */
    double sensitivity; /* its part of the noise in the results */
    tn_width width;
    double left[TN_WIDTH_COUNT]; /* the part of that noise which each width would leave */
    bool rounded;
} tn_float_candidate;

typedef struct tn_float_candidates {
    tn_float_candidate *items;
    size_t count, capacity;
} tn_float_candidates;

/* Lists all that is rounded now, in the order of their first stages. False when memory runs out. */
bool tn_list_candidates(tn_quantizer *q, tn_float_candidates *candidates);

/* Sets `left`, from the weights as they are rounded now. */
void tn_estimate_widths(const tn_quantizer *q, const tn_float_candidates *candidates);

/* Widens candidates until only `share` of the noise that they cause is left. False if none causes any. */
bool tn_widen_candidates(tn_quantizer *q, const tn_float_candidates *candidates, double share);
void tn_widen_everything(tn_quantizer *q);

/* ---- sensitivity.c ---- */

/* Lists the candidates, and divides among them the noise that was last measured, in the results that have more than
 * `allowed`. It discards the fitted weights, so the products must be fitted again. */
tenon_status tn_measure_sensitivity(tn_quantizer *q, const tn_accuracy_check *check, const tn_fidelity *fidelity,
                                    double allowed, tn_float_candidates *candidates);

/* ---- plan.c and report.c ---- */

typedef struct tn_outcome {
    tn_fidelity fidelity; /* if there were samples */
    double target;        /* in dB */
    double first_noise;   /* before anything was widened */
    double port_noise;
} tn_outcome;

/* Makes all the quantiser's choices, and records them in `q`. Warnings go to `b`. */
tenon_status tn_plan_quantization(tn_quantizer *q, tn_builder *b, tn_outcome *outcome);

/* Warns in `b` of what the user may want to change, and says in `report` what was done. */
void tn_report_outcome(const tn_quantizer *q, const tn_outcome *outcome, tn_builder *b, tn_buffer *report);

/* Fails, naming the candidate that causes the most noise. */
tenon_status tn_refuse_outcome(const tn_quantizer *q, const tn_outcome *outcome, const tn_float_candidates *candidates);

#endif
