/* Opens a bundle as the options say. tenon-run has this too. Errors name the file. */
#ifndef TN_PIPELINE_OPEN_BUNDLE_H
#define TN_PIPELINE_OPEN_BUNDLE_H

#include "compiler/options/options.h"

/* Whether `path` is in memory or a regular file, and starts as a bundle does. */
bool tn_is_bundle_file(const char *path, const tenon_limits *limits);

/* For a call that takes a bundle or a model: whether to open a bundle, which is all that a key allows. */
bool tn_means_bundle(const char *path, const tenon_options *options);

/* Fails if `path` is a bundle, and the options say how to compile. */
tenon_status tn_refuse_compiler_options(const char *path, const tenon_options *options, tenon_error *error);

/* With the options' key, and with a given one, which may be empty. */
tenon_status tn_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle, tenon_error *error);
tenon_status tn_open_bundle_with_key(const char *path, const tn_key *key, const tenon_limits *limits,
                                     tenon_bundle **bundle, tenon_error *error);

/* The model of the option "model-id", or else the first. */
tenon_status tn_select_model(const char *path, const tenon_bundle *bundle, const tenon_options *options,
                             const tenon_model **model, tenon_error *error);

#endif
