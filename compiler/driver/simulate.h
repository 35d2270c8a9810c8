#ifndef TN_DRIVER_SIMULATE_H
#define TN_DRIVER_SIMULATE_H

#include "compiler/driver/model.h"

typedef struct tn_simulation_job {
    const char *float_path;
    const tn_model *quantized;  /* optimised, and not fused; or NULL, and: */
    const char *quantized_path; /* a model or a bundle */
    const char *const *inputs;  /* each a PATH, or NAME=PATH */
    size_t input_count;
} tn_simulation_job;

/* tenon_simulate, for a quantised model that may be in memory. */
tenon_status tn_simulate(const tn_simulation_job *job, const tenon_options *options, tenon_bytes **json,
                         tenon_bytes **html, tenon_error *error);

#endif
