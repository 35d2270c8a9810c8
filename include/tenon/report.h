/* What `tenon inspect` and `tenon simulate` find, as structs. Their text, JSON and HTML are views of these.
 * A struct that is an element of an array never grows. The others may, in later releases. */
#ifndef TENON_REPORT_H
#define TENON_REPORT_H

#include "tenon/compiler.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Describing a model or a bundle. A size that the model leaves open, and a cost that is not known, is -1 ---- */

typedef struct tenon_described_port {
    const tenon_port *port;
    const char *alias; /* another name that the model has for it, or NULL */
    bool rank_is_open;
} tenon_described_port;

typedef struct tenon_tensor_type {
    tenon_dtype dtype;
    uint32_t rank;
    int64_t dims[TENON_MAX_RANK];
} tenon_tensor_type;

typedef struct tenon_described_layer {
    const char *name, *kind;
    const char *unsupported; /* why Tenon cannot run it, or NULL */
    const tenon_tensor_type *results;
    const char **tensors; /* the model's names for its results, which the option "outputs" takes */
    size_t result_count, tensor_count;
    int64_t parameters, multiply_adds;
} tenon_described_layer;

typedef struct tenon_listed_model {
    const char *name;
    uint32_t id, version;
    bool dedicated_outputs;
} tenon_listed_model;

typedef struct tenon_description {
    struct tn_arena *arena;    /* private */
    const char *format, *name; /* the format is "keras", "tflite", "onnx" or "tenon" */
    tenon_described_port *inputs, *outputs;
    size_t input_count, output_count;

    /* Of a model that is not in a bundle. */
    const char **signatures;
    tenon_described_layer *layers;
    size_t signature_count, layer_count;
    int64_t parameters, multiply_adds;
    const char *problem; /* why it cannot be compiled; if it is not NULL, the fields below are not set */

    /* Of the model, compiled. */
    const char *target;
    bool reproducible;
    uint64_t step_count, arena_bytes, weight_bytes, flash_bytes;
    uint64_t peak_step, peak_bytes; /* the step at which the most memory is in use; 0 bytes if there is none */
    const char *peak_kind, *peak_layer;

    /* Of a bundle; otherwise NULL and 0. */
    const tenon_bundle_info *bundle;
    tenon_listed_model *models; /* bundle->model_count of them */
    uint64_t bundle_arena_bytes;

    /* Of either. */
    tenon_metadata_entry *metadata;
    size_t metadata_count;
    const char ***class_names; /* for each output, its port's class_count of them */
} tenon_description;

/* Describes a model, or the model of a bundle that the option "model-id" chooses. Unsupported layers are no error. */
TENON_API tenon_status tenon_describe(const char *path, const tenon_options *options, tenon_description **description,
                                      tenon_error *error);

/* NULL is allowed. */
TENON_API void tenon_description_free(tenon_description *description);

/* ---- Comparing a quantised model with its float original ---- */

/* Equal tensors have this SQNR, and tensors of which only one is finite have its negative. */
#define TENON_SQNR_LIMIT 200.0

enum {
    /* A histogram spans a tensor's quantised range and a margin on each side. Its end bins hold all that is beyond. */
    TENON_RANGE_BINS = 40,
    TENON_MARGIN_BINS = 10,
    TENON_BINS = TENON_RANGE_BINS + 2 * TENON_MARGIN_BINS,
    TENON_MAX_WORST = 5,
    TENON_MAX_CHANGED = 6
};

typedef struct tenon_likeness {
    double sqnr_db, cosine;
} tenon_likeness;

/* How the float model's values sit in a quantised tensor's range. Energies are sums of squares. */
typedef struct tenon_range_use {
    uint64_t bins[TENON_BINS], count, clipped;
    double energy, clipping_energy, rounding_energy;
} tenon_range_use;

typedef struct tenon_output_finding {
    const char *name;
    tenon_likeness likeness;
    double max_error;
} tenon_output_finding;

typedef struct tenon_layer_finding {
    const char *name, *kind;
    const char *tensor;       /* the float model's name for the tensor compared; may be NULL */
    const char *float_reason; /* why the layer runs in float; NULL if it runs in integers */
    const char *unmatched;    /* why nothing was measured; if not NULL, the fields below mean nothing */
    tenon_likeness likeness;
    double loss_db;     /* how much lower its SQNR is than that of its worst input */
    double regained_db; /* by the activation that follows; it is not part of the loss */
    bool rescaled;      /* it was measured after fitting one factor per channel */
    bool quantized;     /* its result is quantised, so the fields below are set */
    double low, high;
    tenon_range_use use;
} tenon_layer_finding;

typedef struct tenon_advice {
    const tenon_layer_finding *layer;
    const char *cause, *text; /* a fixed word for programs, and a sentence for people */
} tenon_advice;

typedef struct tenon_model_finding {
    const char *file;
    uint64_t bundle_bytes, arena_bytes;
    uint64_t correct; /* the samples whose top class is their label */
    double median_ms; /* 0 unless it was timed */
} tenon_model_finding;

/* How each model does against the labels. */
typedef struct tenon_scores {
    double original, quantized;
} tenon_scores;

/* docs/simulate.md defines the measures of the next three. */
typedef struct tenon_box_findings {
    const char *output;
    double min_score; /* the four fields below are of the boxes above it */
    uint64_t original_boxes, quantized_boxes, pairs;
    double agreement;        /* NaN if neither model found a box */
    uint64_t scored_samples; /* 0 without labels, and the fields below then mean nothing */
    double scored_from;      /* the least score of the boxes that count for mAP */
    tenon_scores map, map50; /* from 0 to 100 */
} tenon_box_findings;

typedef struct tenon_mask_findings {
    const char *output;
    double mean_iou, same_pixels; /* between the two models' masks */
    uint64_t scored_samples;      /* 0 without labels, and the field below then means nothing */
    tenon_scores labelled_iou;
} tenon_mask_findings;

/* Of an output that is one row of numbers. */
typedef struct tenon_row_findings {
    const char *output, *worst_sample;
    double mean_cosine, worst_cosine;
    bool embedding; /* its numbers seem not to be scores of classes */
} tenon_row_findings;

/* A box, one of a classifier's best classes, or a class in a mask. */
typedef struct tenon_answer {
    const char *name; /* or else the number, as text */
    uint32_t class_number;
    float score;  /* in a mask, its share of the pixels */
    float box[4]; /* left, top, right and bottom, in the thumbnail's pixels */
    bool changed; /* the other model lacks this box, or has another class in this place of its ranking */
} tenon_answer;

/* What one model made of a sample. */
typedef struct tenon_shown_result {
    const void *jpeg; /* a thumbnail, with any mask laid over it; NULL if there is no picture */
    size_t jpeg_bytes;
    const tenon_answer *answers;
    const float *values; /* the start of a row */
    size_t answer_count, value_count;
} tenon_shown_result;

typedef struct tenon_changed_sample {
    const char *name, *summary; /* the second is for people */
    double change;              /* by which the samples are ranked */
    uint32_t width, height;     /* of the thumbnails */
    tenon_shown_result original, quantized;
} tenon_changed_sample;

typedef struct tenon_findings {
    struct tn_arena *arena; /* private */
    tenon_model_finding original, quantized;
    const char *isa;
    uint32_t threads;
    bool unquantized;           /* the second model is a float one too */
    uint64_t samples, agreeing; /* agreeing samples have the same top class in both models */
    bool classifier, labelled;  /* whether `agreeing`, and each model's `correct`, were counted */
    uint64_t checked_operators; /* the integer operators that were compared with the reference */
    bool checked_portable;      /* the tuned kernels were compared with the portable ones */
    const char *inexact;        /* what differed in either check, or NULL */
    const char **notes;         /* on how the samples and labels were read */
    tenon_output_finding *outputs;
    tenon_layer_finding *layers;
    size_t note_count, output_count, layer_count;
    tenon_advice worst[TENON_MAX_WORST];
    size_t worst_count;
    const char *option; /* for `tenon quantize`, to lessen those losses; NULL if they are too small to matter */
    /* At most one of these three is not NULL. A detector's boxes are not among the `outputs`, which may then be none.
     */
    const tenon_box_findings *boxes;
    const tenon_mask_findings *masks;
    const tenon_row_findings *rows;
    tenon_changed_sample changed[TENON_MAX_CHANGED]; /* the most changed first */
    size_t changed_count;
} tenon_findings;

/* Takes the arguments of tenon_simulate. If `timed`, it also times both models. */
TENON_API tenon_status tenon_compare(const char *float_path, const char *quantized_path, const char *const *inputs,
                                     size_t input_count, const tenon_options *options, bool timed,
                                     tenon_findings **findings, tenon_error *error);

/* NULL is allowed. */
TENON_API void tenon_findings_free(tenon_findings *findings);

#ifdef __cplusplus
}
#endif

#endif
