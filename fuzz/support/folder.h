/* A temporary folder for the targets that need files. It is removed when the program ends. */
#ifndef TN_FUZZ_FOLDER_H
#define TN_FUZZ_FOLDER_H

#include <stddef.h>

const char *fuzz_folder(void);

/* Creates or replaces a file in the folder. The path that it returns lasts until the next call. */
const char *fuzz_write(const char *name, const void *data, size_t size);

#endif
