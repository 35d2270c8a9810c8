/* --config: turns a Kneron input_params.json into options. Any option that was given replaces the file's setting.
 * Errors are complete. */
#ifndef TN_COMPAT_KNERON_CONFIGURE_H
#define TN_COMPAT_KNERON_CONFIGURE_H

#include "compiler/compat/kneron/input_params.h"
#include "compiler/pipeline/model.h"

/* Start it zeroed, and free it even after a failure. */
typedef struct tn_config {
    tn_config_file file;
    tn_input_params params;
    const char *model_path;
    tenon_options options; /* the caller's, without --config and the preprocessing; the arena is this struct's own */
} tn_config;

/* Imports the model, gives its inputs their preprocessing, and fills `config` with the options to quantise it by. A
 * path that is not NULL replaces the file's input_onnx_file. */
tenon_status tn_import_by_config(const char *path, const tenon_options *options, tn_config *config, tn_model *model,
                                 tenon_error *error);

/* The file's simulator images, as NAME=PATH for each input. */
tenon_status tn_choose_config_samples(tn_config *config, const tn_graph *graph, const char *const **samples,
                                      tenon_error *error);

void tn_config_free(tn_config *config);

#endif
