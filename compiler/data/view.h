/* A file's bytes, mapped where possible so that a large file costs no memory. */
#ifndef TN_DATA_VIEW_H
#define TN_DATA_VIEW_H

#include "compiler/base/buffer.h"

typedef struct tn_file_view {
    const uint8_t *bytes;
    size_t size;
    void *mapping;
    tn_buffer copy; /* of what cannot be mapped, such as a pipe */
} tn_file_view;

/* Fills a zeroed view. Always follow with tn_close_view. Only what cannot be mapped is limited in size. */
tenon_status tn_open_view(tn_file_view *view, const char *path, const tenon_limits *limits, tenon_error *error);
void tn_close_view(tn_file_view *view);

/* Gives back the memory behind the bytes read so far. They stay readable. */
void tn_trim_view(const tn_file_view *view);

/* Gives `status`, and puts the path in front of the message if it is a failure. */
static inline tenon_status tn_blame_file(tenon_status status, const char *path, tenon_error *error)
{
    if (status != TENON_OK)
        tn_prefix_error(error, "'%s': ", path);
    return status;
}

#endif
