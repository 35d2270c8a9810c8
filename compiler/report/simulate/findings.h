/* The conclusions and the views of what a simulation found. */
#ifndef TN_SIMULATE_FINDINGS_H
#define TN_SIMULATE_FINDINGS_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"
#include "tenon/report.h"

#define TN_LEAST_TARGET_DB 18.0 /* the quantiser never aims lower by itself */

double tn_worst_output_db(const tenon_findings *findings);

/* Fills `worst` and `option` from the layers and the outputs. */
tenon_status tn_advise(tenon_findings *findings, tenon_error *error);

/* docs/simulate.md lists the JSON's fields, which later releases must keep. */
void tn_findings_json(const tenon_findings *findings, tn_buffer *json);
void tn_findings_page(const tenon_findings *findings, tn_buffer *html);

/* One measure against the labels, from 0 to 100. */
typedef struct tn_score {
    const char *name, *title, *unit;
    tenon_scores values;
} tn_score;

#define TN_MOST_SCORES 2

/* The main one comes first. There are none without labels. */
size_t tn_list_scores(const tenon_findings *findings, tn_score scores[TN_MOST_SCORES]);

/* The JSON keeps its `agreement` where only the row's width suggests an embedding, but a person is not shown it. */
static inline bool tn_has_top_class(const tenon_findings *findings)
{
    return findings->classifier && !(findings->rows && findings->rows->embedding);
}

static inline bool tn_checked_exactness(const tenon_findings *findings)
{
    return findings->checked_operators || findings->checked_portable || findings->inexact;
}

static inline double tn_fraction(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

#endif
