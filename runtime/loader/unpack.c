/* From a compressed or encrypted bundle to the plain one inside it. */
#include "runtime/format/cipher.h"
#include "runtime/loader/loader.h"

#include <stdlib.h>

static size_t payload_bytes(const tn_packed_header *head)
{
    size_t tag_bytes = head->header.flags & TN_BUNDLE_ENCRYPTED ? TN_TAG_BYTES : 0;
    return (size_t)head->header.file_bytes - sizeof *head - tag_bytes;
}

tenon_status tn_check_unpackable(const tenon_bundle_info *info, const tenon_open_options *options, tenon_error *error)
{
    tenon_status status = tn_check_plain_bytes(info->plain_bytes, options, error);
    if (status != TENON_OK)
        return status;
    if (info->encrypted && !TN_WITH_SODIUM)
        return tn_runtime_fail(error, TENON_UNSUPPORTED,
                               "the bundle is encrypted, but this runtime was built without TENON_WITH_SODIUM; "
                               "build it with that option, or compile the bundle without a key");
    if (info->compressed && !TN_WITH_ZSTD)
        return tn_runtime_fail(error, TENON_UNSUPPORTED,
                               "the bundle is compressed, but this runtime was built without TENON_WITH_ZSTD; "
                               "build it with that option, or compile the bundle without --compress");
    if (info->encrypted && (!options->key || !options->key_bytes))
        return tn_runtime_fail(error, TENON_BAD_KEY, "the bundle is encrypted, and no key was given");
    if (!info->encrypted && (options->key || options->key_bytes))
        return tn_runtime_fail(error, TENON_BAD_KEY, "a key was given, but the bundle is not encrypted");
    return TENON_OK;
}

typedef struct workspace {
    uint8_t *decrypted, *decompression;
} workspace;

static workspace lay_out_workspace(const tn_packed_header *head, tn_bump_allocator *allocator)
{
    workspace w = {tn_bump_allocate(allocator, head->header.flags == TN_BUNDLE_PACKED ? payload_bytes(head) : 0, 1),
                   NULL};
#if TN_WITH_ZSTD
    if (head->header.flags & TN_BUNDLE_COMPRESSED)
        w.decompression = tn_bump_allocate(allocator, tn_decompression_bytes(), 1);
#endif
    return w;
}

size_t tn_unpacking_bytes(const tn_packed_header *head)
{
    tn_bump_allocator allocator = {0};
    lay_out_workspace(head, &allocator);
    return tn_bump_bytes(&allocator);
}

/* Which arguments are used depends on the libraries that were chosen. */
#define MAY_BE_UNUSED __attribute__((unused))

static tenon_status unpack(const tn_packed_header *head, MAY_BE_UNUSED const tenon_open_options *options,
                           MAY_BE_UNUSED workspace w, MAY_BE_UNUSED uint8_t *plain, MAY_BE_UNUSED tenon_error *error)
{
    MAY_BE_UNUSED const uint8_t *payload = (const void *)(head + 1);
#if TN_WITH_SODIUM
    if (head->header.flags & TN_BUNDLE_ENCRYPTED) {
        uint8_t *to = w.decompression ? w.decrypted : plain;
        tenon_status status =
            tn_decrypt(head, options->key, options->key_bytes, payload, payload_bytes(head), to, error);
        if (status != TENON_OK || !w.decompression)
            return status;
        payload = to;
    }
#endif
#if TN_WITH_ZSTD
    if (!tn_decompress(payload, payload_bytes(head), plain, (size_t)head->envelope.plain_bytes, w.decompression))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: it cannot be decompressed");
#endif
    return TENON_OK;
}

tenon_status tn_unpack(const tn_packed_header *head, const tenon_open_options *options, void *work, uint8_t *plain,
                       tenon_error *error)
{
    size_t bytes = tn_unpacking_bytes(head);
    tn_bump_allocator allocator;
    void *allocation;
    tenon_status status = tn_provide_memory(work, bytes, bytes, &allocator, &allocation, error);
    if (status != TENON_OK)
        return status;
    status = unpack(head, options, lay_out_workspace(head, &allocator), plain, error);
    if (head->header.flags & TN_BUNDLE_ENCRYPTED)
        tn_wipe(allocator.memory, (size_t)allocator.used);
    free(allocation);
    return status;
}
