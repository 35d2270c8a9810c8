/* The quantiser's check of its own work: it measures the result, finds the tensors that harm it, and widens them. */
#ifndef TN_QUANTIZE_CHECK_H
#define TN_QUANTIZE_CHECK_H

#include "compiler/transform/quantize/columns.h"

#include <math.h>

/* The fidelity, in dB, that even the deepest model must keep. A port must keep it too, or it stays float32. */
#define TN_LEAST_FIDELITY 18

static inline double tn_decibels(double noise)
{
    return -10 * log10(noise);
}

static inline double tn_noise_at(double decibels)
{
    return pow(10, -decibels / 10);
}

/* ---- judged.c: what is compared ---- */

/* A tensor that users read, or that decides what they read. */
typedef struct tn_judged {
    const tn_tensor *tensor;
    TN_LIST(tn_columns) cuts; /* one for each axis */
} tn_judged;

typedef TN_LIST(tn_judged) tn_judged_list;

typedef struct tn_judge {
    tn_judged_list results; /* their noise is the model's */
    tn_judged_list ports;   /* the outputs that are to be integers */
    double port_noise;      /* the most that any integer port causes by its own rounding */

    /* Choices that the model makes from real numbers, such as which boxes to keep. A tiny error can reorder them, so
     * the quantised model is given the float one's, and the numbers behind them are judged. */
    size_t decision_count;
    TN_LIST(const tn_value *) shown; /* the decisions, then the results, then the ports */
} tn_judge;

/* Fills a zeroed judge, once the integers are placed. */
tenon_status tn_choose_judged(tn_quantizer *q, tn_judge *judge);

/* ---- fidelity.c ---- */

/* Learns what the float model's columns hold, and marks the ports that 8 bits would spoil. */
tenon_status tn_prepare_judge(tn_quantizer *q, tn_judge *judge);

typedef struct tn_fidelity {
    tn_noise noise;      /* the worst of each kind, among all that is judged */
    size_t worst_sample; /* its place among the checked samples */
} tn_fidelity;

/* Runs the float and the quantised model on the checked samples. Those that were fitted on flatter the result, so they
 * count only if one of them is the worst. */
tenon_status tn_measure_fidelity(tn_quantizer *q, tn_judge *judge, tn_fidelity *fidelity);

/* ---- widen.c ---- */

/* Tensors that share a scale, with the weights that multiply them. Each has the suspect's number. */
typedef struct tn_suspect {
    size_t first_stage; /* the first that it affects */
    double harm;        /* the noise that is due to it */
    bool wide, rounded;
} tn_suspect;

typedef struct tn_suspects {
    tn_suspect *items;
    size_t count, capacity;
    double repaired; /* their harm one by one, before any fitting, over the noise that was measured; at least 1 */
} tn_suspects;

/* Lists all that is rounded now, in the order of their first stages. False when memory runs out. */
bool tn_list_suspects(tn_quantizer *q, tn_suspects *suspects);

/* Widens suspects until only `share` of their harm is left. False if none does any. */
bool tn_widen_suspects(tn_quantizer *q, const tn_suspects *suspects, double share);
void tn_widen_everything(tn_quantizer *q);

/* ---- harm.c ---- */

/* Lists the suspects, and shares among them the noise last measured, in the results that have more than `allowed`.
 * This undoes the fitting. */
tenon_status tn_find_harm(tn_quantizer *q, const tn_judge *judge, const tn_fidelity *fidelity, double allowed,
                          tn_suspects *suspects);

/* ---- plan.c and report.c ---- */

typedef struct tn_outcome {
    tn_fidelity fidelity; /* if there were samples */
    double target;        /* in dB */
    double first_noise;   /* before anything was widened */
    double port_noise;
} tn_outcome;

/* Takes every decision. Warnings go to `b`. */
tenon_status tn_plan_quantization(tn_quantizer *q, tn_builder *b, tn_outcome *outcome);

/* Warns in `b` of what the user may want to change, and says in `report` what was done. */
void tn_report_outcome(const tn_quantizer *q, const tn_outcome *outcome, tn_builder *b, tn_buffer *report);

/* Fails, naming the suspect that does the most harm. */
tenon_status tn_refuse_outcome(const tn_quantizer *q, const tn_outcome *outcome, const tn_suspects *suspects);

#endif
