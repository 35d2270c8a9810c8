/* What paths lead to: pipes, devices, folders, and each other's files. Messages name the path. */
#ifndef TN_BASE_PATH_H
#define TN_BASE_PATH_H

#include "compiler/base/error.h"

#include <stdbool.h>

/* Opens a file or a pipe. A device is refused, as it may never end. A pipe that gets no writer soon reads as empty. */
tenon_status tn_open_to_read(const char *path, const tenon_limits *limits, int *descriptor, tenon_error *error);

/* Opens an existing file, pipe or device. Gives -1 and sets errno on failure, as when a pipe gets no reader soon. */
int tn_open_to_append(const char *path);

/* The length of the folder that starts `path`, with its slash; 0 if there is none. */
int tn_folder_length(const char *path);

/* `suffix` is such as ".npy", and matches in either case. */
bool tn_has_suffix(const char *path, const char *suffix);

/* Whether both paths lead to one file, or would once it was created. */
bool tn_same_file(const char *a, const char *b);

/* Creates a folder and its missing parents. If a file is in the way, writing into the folder reports that. To undo it,
 * even after a failure, pass on *old_length. Only empty folders are removed. */
tenon_status tn_make_folders(const char *path, size_t *old_length, tenon_error *error);
void tn_unmake_folders(const char *path, size_t old_length);

#endif
