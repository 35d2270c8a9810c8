/* A table of the right class for each sample: rows of `file,label`. Errors name the file and the line. */
#ifndef TN_SIMULATE_LABELS_H
#define TN_SIMULATE_LABELS_H

#include "compiler/base/map.h"

/* Start it zeroed, and end by freeing its arena. */
typedef struct tn_label_table {
    tn_arena arena;
    const char *path;
    tn_map by_base_name;
} tn_label_table;

tenon_status tn_read_label_table(const char *path, const tenon_limits *limits, tn_label_table *table,
                                 tenon_error *error);

/* The label, plus `offset`, of the row whose path ends most like the sample's. It must be below `classes`. A sample
 * within a stack, "PATH[3]", also answers to its index. No row serves two samples. */
tenon_status tn_find_label(tn_label_table *table, const char *sample, int64_t offset, int64_t classes, int64_t *label,
                           tenon_error *error);

#endif
