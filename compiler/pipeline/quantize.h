#ifndef TN_PIPELINE_QUANTIZE_H
#define TN_PIPELINE_QUANTIZE_H

#include "compiler/pipeline/model.h"

/* Optimises an imported float model, and quantises it in place from the samples or the range file of the options.
 * Errors are complete. */
tenon_status tn_quantize_model(tn_model *model, const tenon_options *options, tenon_error *error);

/* Whether any option was given that only quantising would use. */
bool tn_wants_quantization(const tenon_options *options);

/* Loads a model and quantises it, as the options or their config file say, to be compiled. */
tenon_status tn_load_quantized_model(const char *path, const tenon_options *options, tn_model *model,
                                     tenon_error *error);

#endif
