#include "fuzz/support/folder.h"

#include "fuzz/support/target.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(fuzz_folder(), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
    static char folder[PATH_MAX / 2];
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(folder, sizeof folder, "%s/tenon-fuzz-XXXXXX", parent ? parent : P_tmpdir);
        if (!mkdtemp(folder) || atexit(remove_folder))
            fuzz_report("cannot make a temporary folder");
    }
    return folder;
}

const char *fuzz_write(const char *name, const void *data, size_t size)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    (void)remove(path); /* some file systems write out a file at once if it replaces another's contents */
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        fuzz_report("cannot write a temporary file");
    return path;
}
