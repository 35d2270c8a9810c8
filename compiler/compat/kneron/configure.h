/* Translates the Kneron toolchain's files into options. An option that the user gave replaces the file's setting.
 * `options` is a compilation's own copy. Errors start with the field, and the caller names the file. */
#ifndef TN_COMPAT_KNERON_CONFIGURE_H
#define TN_COMPAT_KNERON_CONFIGURE_H

#include "compiler/compat/kneron/batch_params.h"
#include "compiler/compat/kneron/input_params.h"
#include "compiler/options/options.h"

/* An input_params.json, in the arena of the options. */
typedef struct tn_kneron_config {
    tn_config_file file;
    tn_input_params params;
    tn_preprocess_request request; /* the user's, which is taken out of the options to be merged with the file's */
} tn_kneron_config;

/* Reads the file of the option "config". A NULL `*model_path` becomes its input_onnx_file. */
tenon_status tn_read_kneron_config(tn_kneron_config *config, tenon_options *options, const char **model_path,
                                   tenon_error *error);

/* Gives the graph's inputs their preprocessing, and the options what to quantise it by. */
tenon_status tn_apply_kneron_config(tn_kneron_config *config, tenon_options *options, tn_graph *graph,
                                    tenon_error *error);

/* The file's simulator images, as NAME=PATH for each input. */
tenon_status tn_choose_kneron_samples(tn_kneron_config *config, const tn_graph *graph, const char *const **samples,
                                      tenon_error *error);

/* For an entry of a batch file whose model is float: sets "config" or "ranges-in", and names the field that gave it. */
tenon_status tn_apply_batch_entry(const tn_batch_entry *entry, tenon_options *options, const char **field,
                                  tenon_error *error);

#endif
