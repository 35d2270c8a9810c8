#include "compiler/driver/bytes.h"

#include "compiler/base/file.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64 /* a cache line, so that a bundle runs at full speed where it lies */
};

struct tenon_bytes {
    char *allocation, *data;
    size_t size;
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
    *bytes = (tenon_bytes){buffer->data, buffer->data + -(uintptr_t)buffer->data % ALIGNMENT, size};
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

tenon_status tenon_bytes_load(const char *path, const tenon_limits *limits, tenon_bytes **bytes, tenon_error *error)
{
    tn_buffer contents = {0};
    return tn_deliver(tn_read_file(path, limits, &contents, error), &contents, bytes, error);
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
    if (bytes)
        free(bytes->allocation);
    free(bytes);
}

tenon_status tn_deliver_report(tenon_status status, tn_json_writer *r, tenon_bytes **json, tenon_error *error)
{
    tn_buffer text = {0};
    tn_finish_json(r, &text);
    return tn_deliver(status, &text, json, error);
}
