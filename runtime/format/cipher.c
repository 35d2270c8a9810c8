#include "runtime/format/cipher.h"

#include "runtime/format/failure.h"

#include <sodium.h>

/* libsodium's figures for interactive use: about a tenth of a second. */
#define STRETCH_PASSES 2
#define STRETCH_BYTES (64U << 20)

_Static_assert(TN_KEY_BYTES == crypto_aead_xchacha20poly1305_ietf_KEYBYTES &&
                   TN_TAG_BYTES == crypto_aead_xchacha20poly1305_ietf_ABYTES &&
                   sizeof((tn_envelope *)0)->nonce == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES &&
                   sizeof((tn_envelope *)0)->salt == crypto_pwhash_SALTBYTES,
               "the envelope fits the algorithms");

static tenon_status start_library(tenon_error *error)
{
    return sodium_init() < 0 ? tn_runtime_fail(error, TENON_INTERNAL_ERROR, "libsodium cannot start") : TENON_OK;
}

static tenon_status derive_key(const tn_envelope *envelope, const void *key, size_t key_bytes,
                               uint8_t derived[TN_KEY_BYTES], tenon_error *error)
{
    int failed = envelope->key_method == TN_KEY_HASHED
                     ? crypto_generichash(derived, TN_KEY_BYTES, key, key_bytes, envelope->salt, sizeof envelope->salt)
                     : crypto_pwhash(derived, TN_KEY_BYTES, key, key_bytes, envelope->salt, envelope->stretch_passes,
                                     envelope->stretch_bytes, crypto_pwhash_ALG_ARGON2ID13);
    if (failed)
        return tn_runtime_fail(error, TENON_NO_MEMORY, "out of memory: stretching a short key needs %lu bytes",
                               (unsigned long)envelope->stretch_bytes);
    return TENON_OK;
}

/* The checksum covers the ciphertext, so it is made later. */
static tn_packed_header associated_data(const tn_packed_header *head)
{
    tn_packed_header data = *head;
    data.header.checksum = 0;
    return data;
}

tenon_status tn_encrypt(tn_packed_header *head, const void *key, size_t key_bytes, uint8_t *payload, size_t size,
                        tenon_error *error)
{
    tenon_status status = start_library(error);
    if (status != TENON_OK)
        return status;
    tn_envelope *envelope = &head->envelope;
    envelope->key_method = TN_KEY_HASHED;
    if (key_bytes < TN_KEY_BYTES) {
        envelope->key_method = TN_KEY_STRETCHED;
        envelope->stretch_passes = STRETCH_PASSES;
        envelope->stretch_bytes = STRETCH_BYTES;
    }
    randombytes_buf(envelope->salt, sizeof envelope->salt);
    randombytes_buf(envelope->nonce, sizeof envelope->nonce);

    uint8_t derived[TN_KEY_BYTES];
    tn_packed_header data = associated_data(head);
    status = derive_key(envelope, key, key_bytes, derived, error);
    if (status == TENON_OK &&
        crypto_aead_xchacha20poly1305_ietf_encrypt(payload, NULL, payload, size, (const uint8_t *)&data, sizeof data,
                                                   NULL, envelope->nonce, derived))
        status = tn_runtime_fail(error, TENON_INTERNAL_ERROR, "encryption failed");
    sodium_memzero(derived, sizeof derived);
    return status;
}

tenon_status tn_decrypt(const tn_packed_header *head, const void *key, size_t key_bytes, const uint8_t *payload,
                        size_t size, uint8_t *plain, tenon_error *error)
{
    uint8_t derived[TN_KEY_BYTES];
    tn_packed_header data = associated_data(head);
    tenon_status status = start_library(error);
    if (status == TENON_OK)
        status = derive_key(&data.envelope, key, key_bytes, derived, error);
    if (status == TENON_OK &&
        crypto_aead_xchacha20poly1305_ietf_decrypt(plain, NULL, NULL, payload, size + TN_TAG_BYTES,
                                                   (const uint8_t *)&data, sizeof data, data.envelope.nonce, derived))
        status = tn_runtime_fail(error, TENON_BAD_KEY, "the key is wrong, or the bundle has been tampered with");
    sodium_memzero(derived, sizeof derived);
    return status;
}
