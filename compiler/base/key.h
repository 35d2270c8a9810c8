/* An encryption key in memory. */
#ifndef TN_BASE_KEY_H
#define TN_BASE_KEY_H

#include "compiler/base/error.h"
#include "compiler/base/limits.h"

/* Of a fixed size, since growing would leave copies behind. Start it zeroed, and wipe it even after a failure. */
typedef struct tn_key {
    size_t size; /* 0 if there is no key */
    uint8_t bytes[TN_MAX_KEY_BYTES];
} tn_key;

void tn_wipe_key(tn_key *key);

/* Appends the file's bytes, as they are. */
tenon_status tn_read_key_file(const char *path, const tenon_limits *limits, tn_key *key, tenon_error *error);

#endif
