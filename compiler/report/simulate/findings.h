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

static inline bool tn_checked_exactness(const tenon_findings *findings)
{
    return findings->checked_operators || findings->checked_portable || findings->inexact;
}

static inline double tn_fraction(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

#endif
