/* The encryption of a packed bundle: XChaCha20-Poly1305, with the header and the envelope as associated data.
 * A runtime that is built without libsodium has none of this. */
#ifndef TN_FORMAT_CIPHER_H
#define TN_FORMAT_CIPHER_H

#include "runtime/format/bundle.h"

/* Chooses the envelope's key method, salt and nonce, encrypts `size` bytes in place, and puts the tag after them. The
 * rest of `head` must be final, but for the checksum. */
tenon_status tn_encrypt(tn_packed_header *head, const void *key, size_t key_bytes, uint8_t *payload, size_t size,
                        tenon_error *error);

/* `size` leaves out the tag. Nothing is decrypted unless the tag matches. */
tenon_status tn_decrypt(const tn_packed_header *head, const void *key, size_t key_bytes, const uint8_t *payload,
                        size_t size, uint8_t *plain, tenon_error *error);

#endif
