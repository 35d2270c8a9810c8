/* The last stage of compiling and of combining: from programs to the bytes of the output. */
#ifndef TN_PIPELINE_WRITE_BUNDLE_H
#define TN_PIPELINE_WRITE_BUNDLE_H

#include "compiler/backend/program/program.h"
#include "compiler/options/options.h"

/* Gives the programs the ids and versions of the options, if any, and checks that the ids differ. */
tenon_status tn_identify_programs(tn_program *programs, const char *const *paths, size_t count,
                                  const tenon_options *options, tenon_error *error);

/* Lets the options, and the key that they name, replace a batch file's settings or the defaults. */
tenon_status tn_apply_bundle_options(const tenon_options *options, tn_bundle_params *params, tenon_error *error);

tenon_status tn_write_programs(tn_program *programs, size_t count, const tn_bundle_params *params,
                               const tenon_options *options, tn_buffer *out, tenon_error *error);

#endif
