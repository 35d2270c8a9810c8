/* Finds the samples in a folder and its sub-folders. */
#ifndef TN_DATA_FOLDER_H
#define TN_DATA_FOLDER_H

#include "compiler/base/arena.h"

typedef TN_LIST(const char *) tn_paths;

typedef struct tn_sample_folder {
    tn_paths files;            /* sorted by the bytes of their paths */
    size_t sub_folders;        /* that hold any of them */
    size_t skipped;            /* other files, outside the folders that are not entered */
    const char *first_skipped; /* or NULL */
} tn_sample_folder;

/* Gives the images or the .npy files in a zeroed `found`. Fails if there are neither or both. */
tenon_status tn_find_samples(const char *folder, tn_arena *arena, tn_sample_folder *found, tenon_error *error);

#endif
