/* Finds the model that a path stands for, in a file, a folder or an archive, and reads it. */
#ifndef TN_IMPORT_SOURCE_H
#define TN_IMPORT_SOURCE_H

#include "compiler/graph/growth.h"
#include "compiler/import/formats.h"

typedef struct tn_model_file {
    const tenon_limits *limits;
    tn_source source; /* for the importer; points back here, so the struct must not move */
    const tn_framework *framework;
    const char *label; /* how messages name the model: its path, or "ARCHIVE (MEMBER)" */

    tn_growth growth; /* for the builder */

    tn_arena arena;
    const char *path;              /* on disk, or within the archive */
    tn_buffer bytes, archive;      /* `archive` is empty unless the model came from one */
    TN_LIST(tn_buffer *) unpacked; /* the archive's other files, once an importer has asked for one */
    tn_map unpacked_by_path;
} tn_model_file;

/* Fills a `file` that is zeroed but for its limits, and which the caller closes even after a failure. `wanted` may be
 * NULL. Errors name the file. */
tenon_status tn_open_model_file(const char *path, const tn_framework *wanted, tn_model_file *file, tenon_error *error);
void tn_close_model_file(tn_model_file *file);

/* ---- source_neighbors.c ---- */

/* Hidden files, and all that lies in a hidden folder. A path that climbs with ".." counts too. */
bool tn_is_hidden_path(const char *path);

/* The callbacks of tn_source, whose context is the tn_model_file. */
tenon_status tn_read_beside(void *context, const char *relative_path, tn_buffer *contents, tenon_error *error);
tenon_status tn_list_beside(void *context, tn_buffer *names, tenon_error *error);

#endif
