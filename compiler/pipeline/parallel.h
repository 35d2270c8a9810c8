#ifndef TN_PIPELINE_PARALLEL_H
#define TN_PIPELINE_PARALLEL_H

#include "compiler/options/options.h"

/* Compiles one model. */
typedef tenon_status tn_model_job(void *user, size_t index, const tenon_options *options, tenon_error *error);

/* Runs jobs on up to options->jobs threads. Their warnings and progress reach the callbacks on the calling thread. The
 * warnings, and the failure if there is one, are those that running the jobs in order would give. */
tenon_status tn_run_model_jobs(tn_model_job *job, void *user, size_t count, const tenon_options *options,
                               tenon_error *error);

#endif
