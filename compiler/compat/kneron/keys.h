/* Encryption keys from the `encryption` object of a batch file. No message quotes one. */
#ifndef TN_COMPAT_KNERON_KEYS_H
#define TN_COMPAT_KNERON_KEYS_H

#include "compiler/base/key.h"
#include "compiler/config/fields.h"

/* Its target is a tn_key, which stays empty if encryption is off. */
tn_field_reader tn_read_encryption_field;

/* Reads a file that is such an object, or that holds one as `encryption`. It must give a key. */
tenon_status tn_read_key_config(const tn_config_file *file, tn_key *key, tenon_error *error);

#endif
