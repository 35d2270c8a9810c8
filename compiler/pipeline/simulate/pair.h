/* The two models of a simulation, built as `tenon compile` builds them, and the samples that feed both. */
#ifndef TN_PIPELINE_SIMULATE_PAIR_H
#define TN_PIPELINE_SIMULATE_PAIR_H

#include "compiler/data/sample_set.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/probe.h"
#include "compiler/report/simulate/compare.h"

/* Published figures for mAP count even the boxes that nobody would show. */
#define TN_MIN_SCORE_FOR_MAP 0.001F

typedef struct tn_simulated_model {
    tn_compilation compilation; /* of a bundle, only the path and the label mean anything */
    const tn_graph *graph;      /* NULL for a bundle */
    tn_probe build;
    tn_probe deployed; /* for the costs of a detector whose `build` also shows its heads; otherwise empty */
    const tenon_model_info *info;
    void **inputs;
    tn_shape *shapes; /* of those inputs */
} tn_simulated_model;

/* One of the float model's ports, and its counterpart. */
typedef struct tn_port_pair {
    const tenon_port *port;
    size_t quantized_index;
    tn_type float_type, quantized_type; /* these three have open sizes at their bounds */
    tn_pairing pairing;
} tn_port_pair;

/* Start it zeroed but for the first three fields, and close it even after a failure. */
typedef struct tn_model_pair {
    const tenon_options *options;
    const char *const *operands; /* each a PATH, or NAME=PATH */
    size_t operand_count;

    tn_arena arena;
    /* original.graph is as imported, but computes float16 in float32. quantized.graph is optimised, not fused. */
    tn_simulated_model original, quantized;
    tn_graph optimized; /* the float model's */
    tn_port_pair *inputs, *outputs;
    tn_sample_set samples;
    bool unquantized; /* the second model is known to be a float one */
    /* Of a detector: the threshold that it is deployed with, and the one, which may be lower, that the pair has. */
    float min_score, scored_from;
} tn_model_pair;

/* models.c */
tenon_status tn_open_model_pair(tn_model_pair *pair, const char *float_path, const char *quantized_path,
                                tenon_error *error);
void tn_close_model_pair(tn_model_pair *pair);

/* ports.c */
tenon_status tn_complete_preprocessing(tn_model_pair *pair, bool is_detector, tenon_error *error);
tenon_status tn_pair_models_ports(tn_model_pair *pair, tenon_error *error);
tenon_status tn_open_pair_samples(tn_model_pair *pair, tenon_error *error);

/* Fills both models' `inputs` and `shapes`. Read the samples in order: an input that has a single one keeps it
 * throughout. */
tenon_status tn_read_pair_sample(tn_model_pair *pair, size_t index, tenon_error *error);

#endif
