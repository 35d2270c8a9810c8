#include "compiler/base/reserved.h"

#include "compiler/base/limits.h"

#include <sys/stat.h>

struct tn_reserved_file {
    const struct tn_reserved_file *next;
    const char *path;
    dev_t device;
    ino_t inode;
};

tenon_status tn_reserve_output(tenon_limits *limits, tn_arena *arena, const char *path, tenon_error *error)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return TENON_OK;
    struct tn_reserved_file *file = TN_NEW(arena, struct tn_reserved_file, 1);
    const char *copy = tn_arena_string(arena, path);
    if (!file || !copy)
        return tn_out_of_memory(error);
    *file = (struct tn_reserved_file){limits->reserved, copy, about.st_dev, about.st_ino};
    limits->reserved = file;
    return TENON_OK;
}

static bool is_at(const struct tn_reserved_file *file, const struct stat *about)
{
    return file->device == about->st_dev && file->inode == about->st_ino;
}

/* Once an output has been replaced, its old inode may go to any new file. */
static bool is_still_there(const struct tn_reserved_file *file)
{
    struct stat about;
    return stat(file->path, &about) == 0 && is_at(file, &about);
}

tenon_status tn_refuse_reserved(const char *path, const tenon_limits *limits, tenon_error *error)
{
    struct stat about;
    if (!limits || !limits->reserved || stat(path, &about) != 0)
        return TENON_OK;
    for (const struct tn_reserved_file *file = limits->reserved; file; file = file->next)
        if (is_at(file, &about) && is_still_there(file))
            return tn_fail(error, TENON_IO_ERROR, "the output '%s' is the input '%s' itself; choose another name",
                           file->path, path);
    return TENON_OK;
}
