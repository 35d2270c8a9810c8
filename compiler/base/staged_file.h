/* A file that takes its path's place only when it is whole. Pipes and devices are written in place. */
#ifndef TN_BASE_STAGED_FILE_H
#define TN_BASE_STAGED_FILE_H

#include "compiler/base/buffer.h"

typedef struct tn_staged_file {
    const char *path;
    tn_buffer destination; /* `path` with its links followed; empty if it is written in place */
    tn_buffer temporary;   /* its name meanwhile; empty while it has none */
    int descriptor;
    bool open;
} tn_staged_file;

/* Fills a zeroed `file`, which keeps `path`. Always follow with tn_release_staged_file, which removes whatever was not
 * committed. */
tenon_status tn_stage_file(tn_staged_file *file, const char *path, tenon_error *error);
tenon_status tn_append_staged_file(tn_staged_file *file, const void *data, size_t size, tenon_error *error);

/* Does all that a full disk can fail. Of several files, finish all before committing any. */
tenon_status tn_finish_staged_file(tn_staged_file *file, tenon_error *error);
tenon_status tn_commit_staged_file(tn_staged_file *file, tenon_error *error);
void tn_release_staged_file(tn_staged_file *file);

/* Fails as staging would, and leaves nothing. A pipe or a device is not tried, since its reader would see that. */
tenon_status tn_check_writable(const char *path, tenon_error *error);

#endif
