#include "compiler/data/folder.h"

#include "compiler/base/map.h"
#include "compiler/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct place {
    const char *path, *real; /* as the user would spell it, and without links */
} place;

typedef TN_LIST(place) place_list;

typedef struct search {
    tn_arena *arena;
    place_list folders, links; /* to read; the first folder is the top */
    tn_map visited;            /* by real path */
    const char *suffix;        /* of the files that are wanted; NULL for samples */
    tn_sample_folder *found;
} search;

/* Formats that cannot be decoded count too, so that they are refused rather than left out unnoticed. */
static const char *const suffixes[TN_NO_SAMPLE][20] = {
    [TN_IMAGE_FILE] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm",
                       ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".avif"},
    [TN_NPY_FILE] = {".npy"},
    [TN_SOUND_FILE] = {".wav", ".flac", ".mp3", ".ogg", ".m4a"},
    [TN_NPZ_FILE] = {".npz"},
    [TN_RAW_FILE] = {".bin", ".raw"},
    [TN_TABLE_FILE] = {".csv", ".tsv"}};

tn_file_kind tn_kind_by_name(const char *path)
{
    for (tn_file_kind kind = 0; kind < TN_NO_SAMPLE; kind++)
        for (const char *const *suffix = suffixes[kind]; *suffix; suffix++)
            if (tn_has_suffix(path, *suffix))
                return kind;
    return TN_NO_SAMPLE;
}

static bool is_sample_name(const char *name)
{
    return name[0] != '.' && tn_kind_by_name(name) != TN_NO_SAMPLE && fnmatch("*[Ll]abels.csv", name, 0) != 0;
}

static void skip(tn_sample_folder *found, const char *path)
{
    if (!found->skipped++)
        found->first_skipped = path;
}

/* What `tenon run` writes, to a folder that may lie among its samples. */
static bool is_result_name(const char *name)
{
    return fnmatch("output_[0-9]*.npy", name, 0) == 0 || fnmatch("counts_[0-9]*.npy", name, 0) == 0;
}

/* These hold thumbnails, deleted files and metadata, under the names of real images. */
static bool is_system_folder(const char *name)
{
    static const char *const names[] = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return name[0] == '.';
}

static tenon_status unreadable(const char *folder, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot read the folder '%s'", folder);
}

static bool lies_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || folder[length - 1] == '/');
}

static tenon_status find_real_path(search *s, const char *folder, const char **result, tenon_error *error)
{
    char real[PATH_MAX];
    if (!realpath(folder, real))
        return unreadable(folder, error);
    *result = tn_arena_string(s->arena, real);
    return *result ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status add_folder(search *s, const place *parent, const char *path, tenon_error *error)
{
    place folder = {path, NULL};
    TN_TRY(find_real_path(s, path, &folder.real, error));
    if (lies_within(parent->real, folder.real) || lies_within(s->folders.items[0].real, folder.real))
        return TENON_OK; /* a link that leads back up would bring in the set's neighbours */
    struct stat about;
    place_list *queue = lstat(path, &about) == 0 && S_ISLNK(about.st_mode) ? &s->links : &s->folders;
    return TN_PUSH(s->arena, queue, folder) ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status add_entry(search *s, const place *folder, const char *name, tenon_error *error)
{
    const char *separator = folder->path[strlen(folder->path) - 1] == '/' ? "" : "/";
    const char *path = tn_arena_format(s->arena, "%s%s%s", folder->path, separator, name);
    if (!path)
        return tn_out_of_memory(error);
    struct stat about;
    bool exists = stat(path, &about) == 0;
    if (!exists && errno != ENOENT && errno != ELOOP && errno != ENOTDIR && name[0] != '.')
        return tn_system_failure(error, errno, "cannot read '%s'", path);
    if (exists && S_ISDIR(about.st_mode))
        return is_system_folder(name) ? TENON_OK : add_folder(s, folder, path, error);
    bool is_file = !exists || S_ISREG(about.st_mode); /* a broken link stays, and fails when read */
    bool is_old_result = folder->path != s->folders.items[0].path && is_result_name(name);
    bool is_wanted = s->suffix ? name[0] != '.' && tn_has_suffix(name, s->suffix) : is_sample_name(name);
    if (is_file && is_wanted && !is_old_result)
        return TN_PUSH(s->arena, &s->found->files, path) ? TENON_OK : tn_out_of_memory(error);
    skip(s->found, path);
    return TENON_OK;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static tenon_status collect_names(DIR *listing, const char *folder, tn_arena *arena, tn_paths *names,
                                  tenon_error *error)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno ? unreadable(folder, error) : TENON_OK;
        const char *name = tn_arena_string(arena, entry->d_name);
        if (!name || !TN_PUSH(arena, names, name))
            return tn_out_of_memory(error);
    }
}

static tenon_status read_folder(search *s, place folder, tenon_error *error)
{
    if (tn_map_get(&s->visited, folder.real))
        return TENON_OK;
    if (!tn_map_put(&s->visited, s->arena, folder.real, s))
        return tn_out_of_memory(error);
    DIR *listing = opendir(folder.path);
    if (!listing)
        return unreadable(folder.path, error);
    tn_paths names = {0};
    tenon_status status = collect_names(listing, folder.path, s->arena, &names, error);
    closedir(listing);
    TN_TRY(status);
    if (names.count) /* the order decides which of two links to a folder is followed */
        qsort(names.items, names.count, sizeof *names.items, compare_paths);
    for (size_t i = 0; i < names.count; i++)
        TN_TRY(add_entry(s, &folder, names.items[i], error));
    return TENON_OK;
}

/* Links come last, so that a folder with two names is read under its own. */
static tenon_status read_folders(search *s, const char *top, tenon_error *error)
{
    place first = {top, NULL};
    TN_TRY(find_real_path(s, top, &first.real, error));
    if (!TN_PUSH(s->arena, &s->folders, first))
        return tn_out_of_memory(error);
    for (size_t folder = 0, link = 0; folder < s->folders.count || link < s->links.count;)
        TN_TRY(read_folder(s, folder < s->folders.count ? s->folders.items[folder++] : s->links.items[link++], error));
    return TENON_OK;
}

/* Keeps the files of the first kind that there is. Those of one folder still lie together. */
static tenon_status keep_one_kind(const char *folder, tn_sample_folder *found, tenon_error *error)
{
    tn_paths *files = &found->files;
    const char *example[TN_NO_SAMPLE + 1] = {0};
    for (size_t i = files->count; i-- > 0;)
        example[tn_kind_by_name(files->items[i])] = files->items[i];
    if (example[TN_IMAGE_FILE] && example[TN_NPY_FILE])
        return tn_fail(error, TENON_BAD_DATA,
                       "the folder '%s' mixes images and .npy files, such as '%s' and '%s'; keep one kind in it",
                       folder, example[TN_IMAGE_FILE], example[TN_NPY_FILE]);
    for (found->kind = 0; !example[found->kind];)
        found->kind++;
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i], *before = count ? files->items[count - 1] : "";
        if (tn_kind_by_name(path) != found->kind) {
            skip(found, path);
            continue;
        }
        size_t length = (size_t)tn_folder_length(path);
        bool is_new = length != (size_t)tn_folder_length(before) || memcmp(path, before, length) != 0;
        found->sub_folders += is_new && length > strlen(folder) + 1;
        files->items[count++] = path;
    }
    files->count = count;
    return TENON_OK;
}

tenon_status tn_find_samples(const char *folder, tn_arena *arena, tn_sample_folder *found, tenon_error *error)
{
    search s = {.arena = arena, .found = found};
    TN_TRY(read_folders(&s, folder, error));
    if (!found->files.count)
        return tn_fail(error, TENON_BAD_DATA,
                       "the folder '%s' has no .jpg, .png, .npy, .npz, .wav, .csv, .bin or other samples, at any depth",
                       folder);
    TN_TRY(keep_one_kind(folder, found, error));
    qsort(found->files.items, found->files.count, sizeof *found->files.items, compare_paths);
    return TENON_OK;
}

tenon_status tn_find_files(const char *folder, const char *suffix, tn_arena *arena, tn_paths *files, tenon_error *error)
{
    tn_sample_folder found = {0};
    TN_TRY(read_folders(&(search){.arena = arena, .suffix = suffix, .found = &found}, folder, error));
    *files = found.files;
    return TENON_OK;
}
