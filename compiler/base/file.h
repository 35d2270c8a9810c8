/* Whole files. Messages name the path. */
#ifndef TN_BASE_FILE_H
#define TN_BASE_FILE_H

#include "compiler/base/buffer.h"

#include <sys/types.h>

/* Appends a file or a pipe, unless it is past the limit on files. On success contents->data is not NULL. */
tenon_status tn_read_file(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error);

/* The same, under the limit on config files. */
tenon_status tn_read_config_text(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error);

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
