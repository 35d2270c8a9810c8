/* Finds the samples in a folder. */
#ifndef TN_DATA_FOLDER_H
#define TN_DATA_FOLDER_H

#include "compiler/base/arena.h"

typedef TN_LIST(const char *) tn_paths;

/* Gives the folder's images or its .npy files, sorted by the bytes of their names. Fails if it has neither or both. */
tenon_status tn_list_samples(const char *folder, tn_arena *arena, tn_paths *paths, tenon_error *error);

#endif
