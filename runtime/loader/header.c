/* Checks and describes a bundle from its header alone, without unpacking it. */
#include "runtime/format/checksum.h"
#include "runtime/loader/loader.h"

#include <inttypes.h>
#include <string.h>

/* Argon2's own least figure. */
#define MIN_STRETCH_BYTES 8192

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bundles are little-endian, and are used in place");

int tenon_is_bundle(const void *data, size_t size)
{
    return data && size >= TENON_MAGIC_BYTES && memcmp(data, TN_BUNDLE_MAGIC, TENON_MAGIC_BYTES) == 0;
}

bool tn_span_fits(tn_span span, size_t item_bytes, size_t file_bytes)
{
    return span.offset % 8 == 0 && span.offset <= file_bytes && span.count <= (file_bytes - span.offset) / item_bytes;
}

static bool key_method_is_sound(const tn_envelope *e, bool encrypted)
{
    if (encrypted && e->key_method == TN_KEY_STRETCHED)
        return e->stretch_passes >= 1 && e->stretch_passes <= TN_MAX_STRETCH_PASSES &&
               e->stretch_bytes >= MIN_STRETCH_BYTES && e->stretch_bytes <= TN_MAX_STRETCH_BYTES;
    return e->key_method == (encrypted ? TN_KEY_HASHED : TN_KEY_NONE) && !e->stretch_passes && !e->stretch_bytes;
}

/* These figures decide what is allocated before anything is authenticated, so the file's size bounds them all. */
static bool envelope_is_sound(const tn_packed_header *head, size_t size)
{
    const tn_bundle_header *header = &head->header;
    bool encrypted = header->flags & TN_BUNDLE_ENCRYPTED;
    size_t overhead = sizeof *head + (encrypted ? TN_TAG_BYTES : 0);
    if (size < overhead || header->models.offset || header->models.count || header->weights.offset ||
        header->weights.count)
        return false;
    const tn_envelope *e = &head->envelope;
    uint64_t least_bytes = sizeof *header + (uint64_t)e->model_count * sizeof(tn_model_record) +
                           (uint64_t)e->port_count * sizeof(tn_port_record) + (uint64_t)e->step_count * sizeof(tn_step);
    bool size_fits = header->flags & TN_BUNDLE_COMPRESSED ? e->plain_bytes <= (uint64_t)size * TN_MAX_EXPANSION
                                                          : e->plain_bytes == size - overhead;
    return size_fits && e->model_count && least_bytes <= e->plain_bytes && key_method_is_sound(e, encrypted);
}

static bool spans_are_sound(const tn_bundle_header *header, size_t size)
{
    return header->models.count && tn_span_fits(header->models, sizeof(tn_model_record), size) &&
           tn_span_fits(header->weights, 1, size);
}

tenon_status tn_check_header(const void *data, size_t size, tenon_error *error)
{
    if (!tenon_is_bundle(data, size))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "not a Tenon bundle");
    if ((uintptr_t)data % 8)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "a bundle in memory must be aligned to 8 bytes");
    const tn_bundle_header *header = data;
    if (size < sizeof *header)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is truncated: it has only %zu bytes", size);
    if (!header->version || header->version > TN_BUNDLE_VERSION || header->flags & ~(uint32_t)TN_BUNDLE_PACKED)
        return tn_runtime_fail(
            error, TENON_UNSUPPORTED,
            "the bundle has format version %" PRIu32 " and flags %#" PRIx32
            ", but this runtime reads versions up to %d with flags up to %#x; use a newer release of Tenon",
            header->version, header->flags, TN_BUNDLE_VERSION, TN_BUNDLE_PACKED);
    if (header->file_bytes != size)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is %s: it has %zu bytes, but should have %" PRIu64,
                               size < header->file_bytes ? "truncated" : "damaged", size, header->file_bytes);
    if (!(header->flags ? envelope_is_sound(data, size) : spans_are_sound(header, size)))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: its header does not fit its contents");
    return TENON_OK;
}

uint64_t tn_plain_bytes(const tn_bundle_header *header)
{
    return header->flags ? ((const tn_packed_header *)header)->envelope.plain_bytes : header->file_bytes;
}

tenon_status tn_check_plain_bytes(uint64_t bytes, const tenon_open_options *options, tenon_error *error)
{
    if (options->max_plain_bytes && bytes > options->max_plain_bytes)
        return tn_runtime_fail(error, TENON_OVER_LIMIT,
                               "the bundle has %" PRIu64 " bytes when unpacked, but the limit is %" PRIu64, bytes,
                               options->max_plain_bytes);
    return TENON_OK;
}

tenon_status tenon_bundle_peek(const void *data, size_t size, tenon_bundle_info *info, tenon_error *error)
{
    if (!info || info->struct_size < sizeof info->struct_size)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the info's struct_size is not set");
    tenon_status status = tn_check_header(data, size, error);
    if (status != TENON_OK)
        return status;
    const tn_bundle_header *header = data;
    if (tn_checksum((const uint8_t *)data + TN_CHECKED_FROM, size - TN_CHECKED_FROM) != header->checksum)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: its checksum does not match");

    const tn_envelope *envelope = header->flags ? (const void *)(header + 1) : NULL;
    bool placed = header->load_address != TN_NO_LOAD_ADDRESS;
    tenon_bundle_info found = {
        .struct_size = info->struct_size,
        .format_version = header->version,
        .compressed = (header->flags & TN_BUNDLE_COMPRESSED) != 0,
        .encrypted = (header->flags & TN_BUNDLE_ENCRYPTED) != 0,
        .has_load_address = placed,
        .load_address = placed ? header->load_address : 0,
        .file_bytes = size,
        .plain_bytes = tn_plain_bytes(header),
        .model_count = envelope ? envelope->model_count : header->models.count,
    };
    memset(info, 0, found.struct_size);
    memcpy(info, &found, tn_min(found.struct_size, sizeof found));
    return TENON_OK;
}
