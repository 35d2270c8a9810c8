/* The runtime's calls, held to the user's limits. */
#ifndef TN_DRIVER_WITHIN_H
#define TN_DRIVER_WITHIN_H

#include "compiler/base/key.h"
#include "tenon/compiler.h"

/* An empty key is none. */
tenon_open_options tn_open_options(const tn_key *key);

/* tenon_bundle_open_file. */
tenon_status tn_open_bundle_within(const char *path, const tn_key *key, const tenon_limits *limits,
                                   tenon_bundle **bundle, tenon_error *error);

#endif
