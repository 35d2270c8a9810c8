/* The Kneron toolchain's batch_input_params.json. docs/kneron.md describes each field. */
#ifndef TN_COMPAT_KNERON_BATCH_PARAMS_H
#define TN_COMPAT_KNERON_BATCH_PARAMS_H

#include "compiler/compat/kneron/keys.h"
#include "compiler/export/bundle/bundle.h"

#define TN_VERSION_FORM "one to four hex digits"
#define TN_ADDRESS_FORM "an address, such as 0x60000000"

typedef struct tn_batch_entry {
    int64_t id;
    uint32_t version;
    tn_config_path model, input_params, radix_json; /* the last two may have a NULL path, and need not exist yet */
    bool stays_float;
} tn_batch_entry;

typedef struct tn_batch_params {
    TN_LIST(tn_batch_entry) models;
    tn_bundle_params bundle;
} tn_batch_params;

/* Fills a zeroed `params`, whose key the caller wipes even after a failure. */
tenon_status tn_read_batch_params(const tn_config_file *file, tn_batch_params *params, tenon_error *error);

bool tn_parse_version(const char *text, uint32_t *version);

/* Hex, with or without 0x. Without it, a text of decimal digits alone could mean either, and is refused. */
bool tn_parse_address(const char *text, uint64_t *address);

#endif
