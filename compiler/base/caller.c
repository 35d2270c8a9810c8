#include "compiler/base/caller.h"

#include "compiler/base/limits.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

/* ---- Outputs ---- */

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

/* ---- Sources in memory ---- */

struct tn_named_source {
    const struct tn_named_source *next;
    const char *name;
    tenon_source source;
};

tenon_status tn_add_source(tenon_limits *limits, tn_arena *arena, const char *name, const tenon_source *source,
                           tenon_error *error)
{
    if (source->struct_size < sizeof *source || source->path ||
        !!source->bytes + !!source->array + !!source->image + !!source->read_sample != 1)
        return tn_fail(error, TENON_BAD_ARGUMENT,
                       "the source '%s' needs its struct_size, and one of bytes, array, image and read_sample", name);
    struct tn_named_source *added = TN_NEW(arena, struct tn_named_source, 1);
    const char *copy = tn_arena_string(arena, name);
    if (!added || !copy)
        return tn_out_of_memory(error);
    *added = (struct tn_named_source){limits->sources, copy, *source};
    limits->sources = added;
    return TENON_OK;
}

const tenon_source *tn_find_source(const char *name, const tenon_limits *limits)
{
    for (const struct tn_named_source *added = limits ? limits->sources : NULL; added; added = added->next)
        if (strcmp(added->name, name) == 0)
            return &added->source;
    return NULL;
}

void tn_list_sources(const tenon_limits *limits, tn_buffer *names)
{
    for (const struct tn_named_source *added = limits ? limits->sources : NULL; added; added = added->next)
        if (added->source.bytes && tn_find_source(added->name, limits) == &added->source) /* a later one may hide it */
            tn_buffer_append(names, added->name, strlen(added->name) + 1);
}

/* ---- Stopping ---- */

tenon_status tn_check_cancelled(const tenon_limits *limits, tenon_error *error)
{
    if (limits && limits->cancelled && atomic_load_explicit(limits->cancelled, memory_order_relaxed))
        return tn_fail(error, TENON_CANCELLED, "the call was cancelled");
    return TENON_OK;
}
