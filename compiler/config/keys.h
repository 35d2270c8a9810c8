/* Encryption keys: from a key file, or from the `encryption` object of a batch file. No message quotes one. */
#ifndef TN_CONFIG_KEYS_H
#define TN_CONFIG_KEYS_H

#include "compiler/base/limits.h"
#include "compiler/config/fields.h"

/* Of a fixed size, since growing would leave copies behind. Start it zeroed, and wipe it even after a failure. */
typedef struct tn_key {
    size_t size; /* 0 if there is no key */
    uint8_t bytes[TN_MAX_KEY_BYTES];
    const char *file; /* the key file that a config names, in that config's arena; or NULL */
} tn_key;

void tn_wipe_key(tn_key *key);

/* Appends the file's bytes, as they are. */
tenon_status tn_read_key_file(const char *path, tn_key *key, tenon_error *error);

/* Its target is a tn_key, which stays empty if encryption is off. */
tn_field_reader tn_read_encryption_field;

/* Reads a file that is such an object, or that holds one as `encryption`. It must give a key. */
tenon_status tn_read_key_config(const tn_config_file *file, tn_key *key, tenon_error *error);

#endif
