#include "compiler/base/staged_file.h"
#include "compiler/data/npy.h"
#include "tenon/data.h"

#include <stdlib.h>
#include <string.h>

enum {
    PREFIX_BYTES = 10, /* the magic string, the version and the dictionary's length */
    HEADER_ALIGNMENT = 64
};

struct tenon_npy_writer {
    tn_staged_file staged;
    size_t bytes_left;
    bool failed;
    char path[];
};

/* A full disk shows with the last element, so a caller with several files learns of it before any commit. */
static tenon_status write_part(tenon_npy_writer *writer, const void *data, size_t bytes, tenon_error *error)
{
    tenon_status status = tn_append_staged_file(&writer->staged, data, bytes, error);
    if (status == TENON_OK && !writer->bytes_left)
        status = tn_finish_staged_file(&writer->staged, error);
    writer->failed |= status != TENON_OK;
    return status;
}

static void format_header(tn_buffer *header, tenon_dtype dtype, uint32_t rank, const int64_t *dims)
{
    size_t element_size = tenon_dtype_size(dtype);
    tn_buffer_append(header, TN_NPY_MAGIC "\1\0\0\0", PREFIX_BYTES);
    tn_buffer_format(header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': %s, }",
                     element_size == 1 ? '|' : TN_NPY_NATIVE_ORDER, tn_npy_kind(dtype), element_size,
                     tn_npy_format_shape(rank, dims).text);
    tn_buffer_format(header, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - header->size % HEADER_ALIGNMENT), "");
    if (header->failed)
        return;
    header->data[8] = (char)((header->size - PREFIX_BYTES) & 0xff);
    header->data[9] = (char)((header->size - PREFIX_BYTES) >> 8);
}

static tenon_status start_file(tenon_npy_writer *writer, const tn_buffer *header, tenon_error *error)
{
    if (header->failed)
        return tn_out_of_memory(error);
    TN_TRY(tn_stage_file(&writer->staged, writer->path, error));
    return write_part(writer, header->data, header->size, error);
}

tenon_status tenon_npy_create(const char *path, tenon_dtype dtype, uint32_t rank, const int64_t *dims,
                              tenon_npy_writer **writer, tenon_error *error)
{
    *writer = NULL;
    size_t bytes = 0;
    if (!tenon_dtype_size(dtype) || rank > TN_NPY_MAX_RANK || !tn_npy_size(dtype, rank, dims, &bytes))
        return tn_fail(error, TENON_BAD_ARGUMENT, "cannot write '%s': the type or the shape is invalid", path);
    size_t path_bytes = strlen(path) + 1;
    tenon_npy_writer *created = calloc(1, sizeof *created + path_bytes);
    if (!created)
        return tn_out_of_memory(error);
    memcpy(created->path, path, path_bytes);
    created->bytes_left = bytes;

    tn_buffer header = {0};
    format_header(&header, dtype, rank, dims);
    tenon_status status = start_file(created, &header, error);
    tn_buffer_free(&header);
    if (status == TENON_OK)
        *writer = created;
    else
        tenon_npy_discard(created);
    return status;
}

tenon_status tenon_npy_append(tenon_npy_writer *writer, const void *data, size_t bytes, tenon_error *error)
{
    if (bytes > writer->bytes_left)
        return tn_fail(error, TENON_BAD_ARGUMENT, "cannot write '%s': more elements than its shape holds",
                       writer->path);
    writer->bytes_left -= bytes;
    return bytes ? write_part(writer, data, bytes, error) : TENON_OK;
}

tenon_status tenon_npy_commit(tenon_npy_writer *writer, tenon_error *error)
{
    tenon_status status = TENON_OK;
    if (writer->failed)
        status = tn_fail(error, TENON_IO_ERROR, "cannot write '%s': an earlier write failed", writer->path);
    else if (writer->bytes_left)
        status = tn_fail(error, TENON_BAD_ARGUMENT, "cannot write '%s': %zu bytes of its elements are missing",
                         writer->path, writer->bytes_left);
    else
        status = tn_commit_staged_file(&writer->staged, error);
    tenon_npy_discard(writer);
    return status;
}

void tenon_npy_discard(tenon_npy_writer *writer)
{
    if (!writer)
        return;
    tn_release_staged_file(&writer->staged);
    free(writer);
}
