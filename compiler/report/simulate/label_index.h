/* Finds each image's labels by its name without the suffix: a file in a folder, or an entry in COCO's list. */
#ifndef TN_SIMULATE_LABEL_INDEX_H
#define TN_SIMULATE_LABEL_INDEX_H

#include "compiler/base/map.h"
#include "compiler/report/simulate/notes.h"

typedef struct tn_label_entry {
    const char *name; /* with any sub-folders */
    const void *labels;
    const char *sample; /* that it was matched with, or NULL */
    struct tn_label_entry *namesake;
} tn_label_entry;

/* Start it zeroed but for the first two fields. */
typedef struct tn_label_index {
    tn_arena *arena;
    const char *path;
    tn_map by_stem, folders;
    const char *first_name, *first_miss; /* for messages: an entry's, and a sample without one */
    size_t count, matched;
} tn_label_index;

/* How many whole components two paths end with in common. */
size_t tn_shared_ending(const char *a, const char *b);

/* False when memory runs out. */
bool tn_index_labels(tn_label_index *index, const char *name, const void *labels);

/* Adds the files under the index's path that have this suffix. Their `labels` are their paths. */
tenon_status tn_index_label_files(tn_label_index *index, const char *suffix, tenon_error *error);

/* Gives the labels of the entry whose path ends most like the sample's, or NULL. No entry serves two samples. */
tenon_status tn_look_up_labels(tn_label_index *index, const char *sample, const void **labels, tenon_error *error);

/* Call it once all the samples were looked up. */
tenon_status tn_require_a_match(const tn_label_index *index, tenon_error *error);

/* Says what had no counterpart. `fate` is what became of such samples. */
void tn_note_misses(const tn_label_index *index, size_t samples, const char *fate, tn_notes *notes);

#endif
