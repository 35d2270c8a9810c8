/* --config: quantising a model as a Kneron input_params.json says. A model path that is not NULL replaces the file's
 * input_onnx_file, and any option that was given replaces the file's setting. Errors are complete. */
#ifndef TN_DRIVER_CONFIG_H
#define TN_DRIVER_CONFIG_H

#include "compiler/driver/simulate.h"

/* Loads the model and quantises it. */
tenon_status tn_quantize_by_config(const char *path, const tenon_options *options, tn_model *model, tenon_error *error);

/* The same, and simulates the result: on the file's simulator images, if the job has no inputs. */
tenon_status tn_simulate_by_config(const tn_simulation_job *given, const tenon_options *options, tenon_bytes **json,
                                   tenon_bytes **html, tenon_error *error);

#endif
