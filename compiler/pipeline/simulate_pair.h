/* The two models of a simulation, built as `tenon compile` builds them, and the samples that feed both. */
#ifndef TN_PIPELINE_SIMULATE_PAIR_H
#define TN_PIPELINE_SIMULATE_PAIR_H

#include "compiler/pipeline/model.h"
#include "compiler/report/simulate/compare.h"
#include "tenon/data.h"

typedef struct tn_simulation_job {
    const char *float_path;
    const tn_model *quantized;  /* optimised, and not fused; or NULL, and: */
    const char *quantized_path; /* a model or a bundle */
    const char *const *inputs;  /* each a PATH, or NAME=PATH */
    size_t input_count;
} tn_simulation_job;

typedef struct tn_simulated_model {
    const char *label;
    const tenon_limits *limits;
    tn_model loaded;
    const tn_graph *graph; /* NULL for a bundle */
    tenon_bytes *bytes;
    tenon_bundle *bundle;
    const tenon_model *model;
    const tenon_model_info *info;
    tenon_instance *instance;
    void **inputs;
} tn_simulated_model;

/* One of the float model's ports, and its counterpart. */
typedef struct tn_port_pair {
    tenon_port port;
    size_t quantized_index;
    tn_type float_type, quantized_type;
    tn_pairing pairing;
    tenon_samples *samples; /* for an input */
} tn_port_pair;

/* Start it zeroed, and close it even after a failure. */
typedef struct tn_model_pair {
    tn_arena arena;
    tn_simulated_model original, quantized; /* original.graph is as imported */
    tn_graph optimized;                     /* the float model's */
    tn_port_pair *inputs, *outputs;
    tenon_samples *batch; /* names the samples: the first input that has many, else the first */
    size_t sample_count;
    bool unquantized; /* the second model is known to be a float one */
} tn_model_pair;

/* simulate_models.c */
tenon_status tn_open_model_pair(const tn_simulation_job *job, const tenon_options *options, tn_model_pair *pair,
                                tenon_error *error);
void tn_close_model_pair(tn_model_pair *pair);

/* simulate_ports.c */
tenon_status tn_pair_models_ports(tn_model_pair *pair, tenon_error *error);
tenon_status tn_open_pair_samples(const tn_simulation_job *job, const tenon_options *options, tn_model_pair *pair,
                                  tenon_error *error);

/* Fills both models' `inputs`. Read the samples in order: an input that has a single one keeps it throughout. */
tenon_status tn_read_pair_sample(tn_model_pair *pair, size_t index, tenon_error *error);

#endif
