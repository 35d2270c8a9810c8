/* A file's bytes, read as they are needed, so that a large file costs no memory. The file itself is not mapped, since
 * whoever saved over it would then kill this process. */
#ifndef TN_DATA_VIEW_H
#define TN_DATA_VIEW_H

#include "compiler/base/buffer.h"
#include "tenon/data.h"

#include <time.h>

typedef struct tn_file_view {
    const uint8_t *bytes;
    size_t size;
    void *mapping; /* of blank memory, which takes no room until it is filled */
    int descriptor;
    struct timespec modified;
    tn_buffer copy; /* of what cannot be read in parts, such as a pipe */
    /* If the caller gave one of these in place of a file, there are no bytes. */
    const tenon_array *array;
    const tenon_image *image;
} tn_file_view;

/* Fills a zeroed view, and loads enough of the file for any header. Always follow with tn_close_view. Only what cannot
 * be read in parts is limited in size. */
tenon_status tn_open_view(tn_file_view *view, const char *path, const tenon_limits *limits, tenon_error *error);
tenon_status tn_view_source(tn_file_view *view, const tenon_source *source, const tenon_limits *limits,
                            tenon_error *error);
void tn_close_view(tn_file_view *view);

/* Loads the bytes from `first` on, or fails if the file has changed. Messages do not name it. */
tenon_status tn_load_part(const tn_file_view *view, const uint8_t *first, size_t size, tenon_error *error);

/* Gives back the memory of all that was loaded. */
void tn_trim_view(const tn_file_view *view);

/* Gives `status`, and puts the path in front of the message if it is a failure. */
static inline tenon_status tn_blame_file(tenon_status status, const char *path, tenon_error *error)
{
    if (status != TENON_OK)
        tn_prefix_error(error, "'%s': ", path);
    return status;
}

#endif
