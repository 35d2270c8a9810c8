/* The files that a model refers to, on disk or in its archive. None may lie outside its folder. */
#include "compiler/base/archive.h"
#include "compiler/base/file.h"
#include "compiler/base/path.h"
#include "compiler/import/source.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool tn_is_hidden_path(const char *path)
{
    return path[0] == '.' || strstr(path, "/.");
}

static tenon_status unpack_neighbor(void *context, const char *path, tn_buffer **contents, tenon_error *error)
{
    tn_model_file *file = context;
    if (strncmp(path, file->path, (size_t)tn_folder_length(file->path)) != 0 || strcmp(path, file->path) == 0)
        return TENON_OK;
    const char *key = tn_arena_string(&file->arena, path);
    *contents = TN_NEW(&file->arena, tn_buffer, 1);
    if (!key || !*contents || !TN_PUSH(&file->arena, &file->unpacked, *contents) ||
        !tn_map_put(&file->unpacked_by_path, &file->arena, key, *contents))
        return tn_out_of_memory(error);
    return TENON_OK;
}

/* Unpacks all at once: a model may keep each tensor in a file of its own, and a tar.gz can only be read in order. */
static tenon_status read_from_archive(tn_model_file *file, const char *path, tn_buffer *contents, tenon_error *error)
{
    if (file->unpacked.count == 0)
        TN_TRY(tn_archive_visit((const uint8_t *)file->archive.data, file->archive.size, file->limits, unpack_neighbor,
                                file, error));
    const tn_buffer *member = tn_map_get(&file->unpacked_by_path, path);
    if (!member)
        return tn_fail(error, TENON_BAD_MODEL, "the model needs '%s', which is not in the archive", path);
    tn_buffer_append(contents, member->data, member->size);
    return contents->failed ? tn_out_of_memory(error) : TENON_OK;
}

/* Whether `real_path` lies in the model's folder, or in that of the file which the model is a link to. */
static bool is_beside_model(tn_model_file *file, const char *real_path)
{
    char real[PATH_MAX];
    if (realpath(file->path, real) && strncmp(real_path, real, (size_t)tn_folder_length(real)) == 0)
        return true;
    const char *folder = tn_arena_format(&file->arena, "%.*s.", tn_folder_length(file->path), file->path);
    return folder && realpath(folder, real) && strncmp(real_path, real, strlen(real)) == 0 &&
           real_path[strlen(real)] == '/';
}

static bool climbs(const char *path)
{
    for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, ".."))
        if ((dots == path || dots[-1] == '/') && (dots[2] == '/' || !dots[2]))
            return true;
    return false;
}

tenon_status tn_read_beside(void *context, const char *relative_path, tn_buffer *contents, tenon_error *error)
{
    tn_model_file *file = context;
    while (strncmp(relative_path, "./", 2) == 0)
        relative_path += 2;
    const char *path = tn_arena_format(&file->arena, "%.*s%s", tn_folder_length(file->path), file->path, relative_path);
    if (!path)
        return tn_out_of_memory(error);
    char real[PATH_MAX];
    if (relative_path[0] == '/' || climbs(relative_path) ||
        (!file->archive.size && realpath(path, real) && !is_beside_model(file, real)))
        return tn_fail(error, TENON_BAD_MODEL, "the model refers to '%s', which lies outside its folder",
                       relative_path);
    if (file->archive.size)
        return read_from_archive(file, path, contents, error);
    TN_TRY(tn_read_file(path, file->limits, contents, error));
    file->growth.stored_bytes += contents->size;
    return TENON_OK;
}

typedef struct neighbors {
    const char *model_path;
    tn_buffer *names;
} neighbors;

static void list_neighbor(const neighbors *found, const char *name)
{
    if (!tn_is_hidden_path(name) && strcmp(name, found->model_path + tn_folder_length(found->model_path)) != 0)
        tn_buffer_append(found->names, name, strlen(name) + 1);
}

static tenon_status list_member(void *context, const char *path, tn_buffer **contents, tenon_error *error)
{
    const neighbors *found = context;
    int length = tn_folder_length(found->model_path);

    (void)contents;
    (void)error;
    if (tn_folder_length(path) == length && strncmp(path, found->model_path, (size_t)length) == 0)
        list_neighbor(found, path + length);
    return TENON_OK;
}

tenon_status tn_list_beside(void *context, tn_buffer *names, tenon_error *error)
{
    tn_model_file *file = context;
    int length = tn_folder_length(file->path);
    neighbors found = {file->path, names};

    if (file->archive.size) {
        TN_TRY(tn_archive_visit((const uint8_t *)file->archive.data, file->archive.size, file->limits, list_member,
                                &found, error));
        return names->failed ? tn_out_of_memory(error) : TENON_OK;
    }
    const char *path = tn_arena_format(&file->arena, "%.*s.", length, file->path);
    DIR *folder = path ? opendir(path) : NULL;
    if (!folder)
        return tn_system_failure(error, errno, "cannot list the model's folder");
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        list_neighbor(&found, entry->d_name);
    closedir(folder);
    return names->failed ? tn_out_of_memory(error) : TENON_OK;
}
