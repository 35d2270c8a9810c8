/* The runtime's calls, held to the user's limits. */
#ifndef TN_DATA_WITHIN_H
#define TN_DATA_WITHIN_H

#include "compiler/base/key.h"
#include "tenon/compiler.h"

/* tenon_bundle_open_file or, for a source in memory, tenon_bundle_open_memory. An empty key is none. */
tenon_status tn_open_bundle_within(const char *path, const tn_key *key, const tenon_limits *limits,
                                   tenon_bundle **bundle, tenon_error *error);

#endif
