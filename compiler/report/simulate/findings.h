/* What a simulation found, and the forms in which it is handed over. */
#ifndef TN_SIMULATE_FINDINGS_H
#define TN_SIMULATE_FINDINGS_H

#include "compiler/base/arena.h"
#include "compiler/base/buffer.h"

/* Equal tensors have this SQNR, and tensors of which only one is finite have its negative. */
#define TN_SQNR_LIMIT 200.0

/* A histogram spans a tensor's quantised range and a margin on each side. Its end bins hold all that lies beyond. */
enum {
    TN_RANGE_BINS = 40,
    TN_MARGIN_BINS = 10,
    TN_BINS = TN_RANGE_BINS + 2 * TN_MARGIN_BINS,
    TN_MAX_WORST = 5
};

typedef struct tn_likeness {
    double sqnr_db, cosine;
} tn_likeness;

/* How the float model's values sit in a quantised tensor's range. Energies are sums of squares. */
typedef struct tn_range_use {
    uint64_t bins[TN_BINS], count, clipped;
    double energy, clipping_energy, rounding_energy;
} tn_range_use;

typedef struct tn_output_finding {
    const char *name;
    tn_likeness likeness;
    double max_error;
} tn_output_finding;

typedef struct tn_layer_finding {
    const char *name, *kind;
    const char *tensor;       /* the float model's name for the tensor compared; may be NULL */
    const char *float_reason; /* why the layer runs in float; NULL if it runs in integers */
    const char *unmatched;    /* why nothing was measured; if not NULL, the fields below mean nothing */
    tn_likeness likeness;
    double loss_db;     /* how much lower its SQNR is than that of its worst input */
    double regained_db; /* by the activation that follows; it is not part of the loss */
    bool rescaled;      /* measured after fitting one factor per channel */
    bool quantized;     /* the result is, so the fields below are set */
    double low, high;
    tn_range_use use;
} tn_layer_finding;

typedef struct tn_advice {
    const tn_layer_finding *layer;
    const char *cause, *text; /* a fixed word for programs, and a sentence for people */
} tn_advice;

typedef struct tn_model_finding {
    const char *file;
    uint64_t bundle_bytes, arena_bytes, correct;
    double median_ms;
} tn_model_finding;

typedef struct tn_findings {
    tn_arena arena;
    tn_model_finding original, quantized;
    const char *isa;
    bool unquantized;
    uint64_t samples, agreeing;
    bool classifier, labelled; /* whether `agreeing`, and each model's `correct`, were counted */
    uint64_t checked_operators;
    bool checked_portable;       /* the tuned kernels were compared with the portable ones */
    const char *inexact;         /* what differed from the reference, or NULL */
    TN_LIST(const char *) notes; /* on the files that were used and skipped */
    TN_LIST(tn_output_finding) outputs;
    TN_LIST(tn_layer_finding) layers;
    tn_advice worst[TN_MAX_WORST];
    size_t worst_count;
    const char *option; /* for `tenon quantize`, to lessen those losses; NULL if they are too small to matter */
} tn_findings;

double tn_worst_output_db(const tn_findings *findings);

/* Fills `worst` and `option` from the layers and the outputs. */
tenon_status tn_advise(tn_findings *findings, tenon_error *error);

/* docs/simulate.md lists the JSON's fields, which later releases must keep. */
void tn_findings_json(const tn_findings *findings, tn_buffer *json);
void tn_findings_page(const tn_findings *findings, tn_buffer *html);

static inline bool tn_checked_exactness(const tn_findings *findings)
{
    return findings->checked_operators || findings->checked_portable || findings->inexact;
}

static inline double tn_fraction(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

#endif
