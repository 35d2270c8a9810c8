#ifndef TN_PIPELINE_KEYS_H
#define TN_PIPELINE_KEYS_H

#include "compiler/options/options.h"

/* If the options name a key, it replaces `key`. Errors are complete. */
tenon_status tn_load_key(const tenon_options *options, tn_key *key, tenon_error *error);

/* Opens a bundle file with a key, which may be empty. Errors name the file. */
tenon_status tn_open_bundle_with_key(const char *path, const tn_key *key, const tenon_limits *limits,
                                     tenon_bundle **bundle, tenon_error *error);

#endif
