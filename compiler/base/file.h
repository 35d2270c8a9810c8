/* Reads and writes files. A path to read may also name bytes that the caller has added. Messages name the path. */
#ifndef TN_BASE_FILE_H
#define TN_BASE_FILE_H

#include "compiler/base/buffer.h"

#include <sys/stat.h>
#include <sys/types.h>

/* Appends a file or a pipe, unless it is past the limit on files. On success contents->data is not NULL. */
tenon_status tn_read_file(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error);

/* The same, under the limit on config files. */
tenon_status tn_read_config_text(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error);

/* A file that is copied no more than it must be. Start it zeroed but for its path, and close it even after a failure.
 */
typedef struct tn_file {
    const char *path;
    const uint8_t *data; /* NULL while it is left on disk; may be unaligned, and need not end in a zero byte */
    size_t size;
    tn_buffer copy;    /* holds `data`, unless that is the caller's */
    struct stat about; /* when it was measured */
} tn_file;

/* Sets `data` and `size`, under the limit on files. */
tenon_status tn_load_file(tn_file *file, const tenon_limits *limits, tenon_error *error);

/* The same, but a regular file is left on disk and only gets its size. It holds no descriptor, so a model may have any
 * number of such files. */
tenon_status tn_measure_file(tn_file *file, const tenon_limits *limits, tenon_error *error);

/* Copies a range that lies within a loaded or measured file. Fails if the file has changed on disk since then. */
tenon_status tn_read_range(const tn_file *file, const tenon_limits *limits, size_t offset, size_t size, void *to,
                           tenon_error *error);

/* For a file whose `copy` was filled in some other way. */
static inline void tn_use_copy(tn_file *file)
{
    file->data = (const uint8_t *)(file->copy.data ? file->copy.data : "");
    file->size = file->copy.size;
}

/* Frees the bytes, and leaves only the path. */
void tn_close_file(tn_file *file);

/* Fills `bytes` unless the file ends first. Gives the count, or -1. */
ssize_t tn_read_fully(int descriptor, void *bytes, size_t size);

/* Creates or replaces a file in one step: a failure, such as a full disk, leaves the path as it was. */
tenon_status tn_write_file(const char *path, const void *data, size_t size, tenon_error *error);

typedef struct tn_file_contents {
    const char *path;
    const void *data;
    size_t size;
} tn_file_contents;

/* The same for several files, all of which are whole before any takes its place. */
tenon_status tn_write_files(const tn_file_contents *files, size_t count, tenon_error *error);

/* Creates a file that only its owner can read. Fails if the path exists, even as a link. */
tenon_status tn_create_private_file(const char *path, const void *data, size_t size, tenon_error *error);

#endif
