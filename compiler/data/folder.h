/* Finds the samples in a folder and its sub-folders. */
#ifndef TN_DATA_FOLDER_H
#define TN_DATA_FOLDER_H

#include "compiler/base/arena.h"

typedef TN_LIST(const char *) tn_paths;

/* Where a folder has several kinds, the later ones are taken for what goes with the samples, such as their labels. */
typedef enum tn_file_kind {
    TN_IMAGE_FILE,
    TN_NPY_FILE,
    TN_SOUND_FILE,
    TN_NPZ_FILE,
    TN_RAW_FILE,
    TN_TABLE_FILE,
    TN_NO_SAMPLE
} tn_file_kind;

tn_file_kind tn_kind_by_name(const char *path);

typedef struct tn_sample_folder {
    tn_file_kind kind;
    tn_paths files;            /* sorted by the bytes of their paths */
    size_t sub_folders;        /* that hold any of them */
    size_t skipped;            /* other files, outside the folders that are not entered */
    const char *first_skipped; /* or NULL */
} tn_sample_folder;

/* Fills a zeroed `found`. Fails if there is no sample, or if there are both images and .npy files. */
tenon_status tn_find_samples(const char *folder, tn_arena *arena, tn_sample_folder *found, tenon_error *error);

/* Lists the files with a suffix such as ".txt", in the same folders as that. There may be none. */
tenon_status tn_find_files(const char *folder, const char *suffix, tn_arena *arena, tn_paths *files,
                           tenon_error *error);

#endif
