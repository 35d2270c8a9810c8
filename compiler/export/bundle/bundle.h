#ifndef TN_EXPORT_BUNDLE_BUNDLE_H
#define TN_EXPORT_BUNDLE_BUNDLE_H

#include "compiler/backend/program/program.h"
#include "compiler/base/key.h"

typedef struct tn_address {
    bool given;
    uint64_t value;
} tn_address;

/* What options or a batch file say about a bundle. It holds the key itself, which its owner wipes. */
typedef struct tn_bundle_params {
    tn_address address;
    bool dedicated_outputs, compress;
    tn_key key;
} tn_bundle_params;

/* Zeroed, it asks for a plain bundle. */
typedef struct tn_bundle_settings {
    bool compress;
    bool encrypt;    /* without a key, an error */
    const void *key; /* one of fewer than TN_KEY_BYTES is stretched; the caller wipes it */
    size_t key_bytes;
    bool has_load_address;
    uint64_t load_address;
    const tenon_limits *limits; /* through which compressing is cancelled */
} tn_bundle_settings;

/* Writes planned programs as one bundle into an empty buffer, which a failure leaves empty. Identical weights are
 * stored once. `settings` may be NULL. */
tenon_status tn_write_bundle(const tn_program *programs, size_t count, const tn_bundle_settings *settings,
                             tn_buffer *out, tenon_error *error);

/* The size of the plain bundle of one program, and of the weights in it, without writing that. */
tenon_status tn_measure_bundle(const tn_program *program, uint64_t *file_bytes, uint64_t *weight_bytes,
                               tenon_error *error);

#endif
