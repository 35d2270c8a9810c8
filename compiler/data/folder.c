#include "compiler/data/folder.h"

#include "compiler/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Images that cannot be decoded count too, so that they are refused rather than left out unnoticed. */
static const char *const extensions[] = {".npy",  ".jpg", ".jpeg", ".jpe", ".jfif", ".png",  ".bmp",  ".gif",
                                         ".webp", ".tif", ".tiff", ".ppm", ".pgm",  ".heic", ".heif", ".avif"};

static bool is_sample_name(const char *name)
{
    for (size_t i = 0; i < TN_COUNT(extensions); i++)
        if (tn_has_suffix(name, extensions[i]))
            return name[0] != '.';
    return false;
}

static tenon_status unreadable(const char *folder, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot read the folder '%s'", folder);
}

static tenon_status collect(DIR *listing, const char *folder, tn_arena *arena, tn_paths *paths, tenon_error *error)
{
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno ? unreadable(folder, error) : TENON_OK;
        if (!is_sample_name(entry->d_name))
            continue;
        const char *path = tn_arena_format(arena, "%s%s%s", folder, separator, entry->d_name);
        struct stat about;
        if (path && stat(path, &about) == 0 && !S_ISREG(about.st_mode)) /* a broken link stays, and fails when read */
            continue;
        if (!path || !TN_PUSH(arena, paths, path))
            return tn_out_of_memory(error);
    }
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

tenon_status tn_list_samples(const char *folder, tn_arena *arena, tn_paths *paths, tenon_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return unreadable(folder, error);
    tenon_status status = collect(listing, folder, arena, paths, error);
    closedir(listing);
    TN_TRY(status);
    if (!paths->count)
        return tn_fail(error, TENON_BAD_DATA,
                       "the folder '%s' has no .jpg, .png, .bmp or .npy files; sub-folders are not searched", folder);
    qsort(paths->items, paths->count, sizeof *paths->items, compare_paths);
    for (size_t i = 1; i < paths->count; i++)
        if (tn_has_suffix(paths->items[i], ".npy") != tn_has_suffix(paths->items[0], ".npy"))
            return tn_fail(error, TENON_BAD_DATA,
                           "the folder '%s' mixes images and .npy files, such as '%s' and '%s'; keep one kind in it",
                           folder, paths->items[0], paths->items[i]);
    return TENON_OK;
}
