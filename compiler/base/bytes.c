#include "compiler/base/bytes.h"

#include "compiler/base/caller.h"
#include "compiler/base/limits.h"
#include "runtime/platform/platform.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64 /* a cache line, so that a bundle runs at full speed where it lies */
};

struct tenon_bytes {
    char *allocation, *data;
    size_t size;
    tn_pages mapping; /* in place of the allocation */
};

tenon_status tn_deliver(tenon_status status, tn_buffer *buffer, tenon_bytes **result, tenon_error *error)
{
    size_t size = buffer->size;
    tenon_bytes *bytes = status == TENON_OK && tn_buffer_extend(buffer, ALIGNMENT) ? malloc(sizeof *bytes) : NULL;
    *result = bytes;
    if (!bytes) {
        tn_buffer_free(buffer);
        return status == TENON_OK ? tn_out_of_memory(error) : status;
    }
    *bytes = (tenon_bytes){buffer->data, buffer->data + -(uintptr_t)buffer->data % ALIGNMENT, .size = size};
    memmove(bytes->data, buffer->data, size + 1);
    *buffer = (tn_buffer){0};
    return TENON_OK;
}

tenon_status tenon_bytes_copy(const void *data, size_t size, tenon_bytes **bytes, tenon_error *error)
{
    tn_buffer copy = {0};
    tn_buffer_append(&copy, data, size);
    return tn_deliver(TENON_OK, &copy, bytes, error);
}

static tenon_status map_within(const char *path, const tenon_limits *limits, tn_pages *file, tenon_error *error)
{
    TN_TRY(tn_refuse_reserved(path, limits, error));
    int failure = tn_map_file(path, file);
    if (failure)
        return tn_fail(error, TENON_IO_ERROR, "cannot map '%s': %s", path, strerror(failure));
    if (tn_exceeds(limits, TN_LIMIT_FILE_BYTES, file->size))
        return tn_over_limit(error, limits, TN_LIMIT_FILE_BYTES, "'%s' is too large", path);
    return TENON_OK;
}

tenon_status tenon_bytes_map(const char *path, const tenon_limits *limits, tenon_bytes **bytes, tenon_error *error)
{
    tn_pages file = {0};
    tenon_status status = map_within(path, limits, &file, error);
    *bytes = status == TENON_OK ? malloc(sizeof **bytes) : NULL;
    if (!*bytes) {
        tn_release_pages(file);
        return status == TENON_OK ? tn_out_of_memory(error) : status;
    }
    **bytes = (tenon_bytes){.data = file.data ? file.data : "", .size = file.size, .mapping = file};
    return TENON_OK;
}

const void *tenon_bytes_data(const tenon_bytes *bytes)
{
    return bytes->data;
}

size_t tenon_bytes_size(const tenon_bytes *bytes)
{
    return bytes->size;
}

void tenon_bytes_free(tenon_bytes *bytes)
{
    if (!bytes)
        return;
    tn_release_pages(bytes->mapping);
    free(bytes->allocation);
    free(bytes);
}
