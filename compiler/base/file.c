#define _GNU_SOURCE /* NOLINT: the C library's switch for O_TMPFILE */

#include "compiler/base/file.h"

#include "compiler/base/limits.h"
#include "compiler/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIPE_CHUNK_BYTES = 1 << 20,
    TEMPORARY_NAME_ATTEMPTS = 1000
};

static tenon_status system_failure(const char *action, const char *path, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot %s '%s'", action, path);
}

ssize_t tn_read_fully(int descriptor, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(descriptor, (char *)bytes + done, size - done);
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

static tenon_status read_to_end(int descriptor, const char *path, const tenon_limits *limits, tn_limit_id id,
                                tn_buffer *contents, tenon_error *error)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return system_failure("read", path, error);
    /* Asking for one byte more than the file has finds its end without a second, larger allocation. */
    size_t wanted = S_ISREG(about.st_mode) ? (size_t)about.st_size + 1 : PIPE_CHUNK_BYTES;
    bool too_large = S_ISREG(about.st_mode) && tn_exceeds(limits, id, (uint64_t)about.st_size);
    for (uint64_t total = 0; !too_large; wanted = PIPE_CHUNK_BYTES) {
        char *added = tn_buffer_extend(contents, wanted);
        if (!added)
            return tn_fail(error, TENON_NO_MEMORY, "cannot read '%s': out of memory", path);
        ssize_t count = tn_read_fully(descriptor, added, wanted);
        if (count < 0)
            return system_failure("read", path, error);
        contents->size -= wanted - (size_t)count;
        total += (uint64_t)count;
        too_large = tn_exceeds(limits, id, total);
        if ((size_t)count < wanted && !too_large)
            return TENON_OK;
    }
    return tn_over_limit(error, limits, id, "cannot read '%s': it is too large", path);
}

static tenon_status read_file(const char *path, const tenon_limits *limits, tn_limit_id id, tn_buffer *contents,
                              tenon_error *error)
{
    int descriptor;
    TN_TRY(tn_open_to_read(path, limits, &descriptor, error));
    tenon_status status = read_to_end(descriptor, path, limits, id, contents, error);
    close(descriptor);
    return status;
}

tenon_status tn_read_file(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error)
{
    return read_file(path, limits, TN_LIMIT_FILE_BYTES, contents, error);
}

tenon_status tn_read_config_text(const char *path, const tenon_limits *limits, tn_buffer *contents, tenon_error *error)
{
    return read_file(path, limits, TN_LIMIT_CONFIG_BYTES, contents, error);
}

static bool write_fully(int descriptor, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    /* Some file systems report a full disk only now. Pipes and devices have nothing to flush. */
    return fsync(descriptor) == 0 || errno == EINVAL;
}

static tenon_status write_and_close(int descriptor, const char *path, const void *data, size_t size, tenon_error *error)
{
    if (descriptor < 0)
        return system_failure("write", path, error);
    tenon_status status = write_fully(descriptor, data, size) ? TENON_OK : system_failure("write", path, error);
    if (close(descriptor) != 0 && status == TENON_OK)
        return system_failure("write", path, error);
    return status;
}

/* In the destination's folder, since a rename cannot cross file systems. Unlike mkstemp, this honours the umask. With
 * `source`, links that file there instead, and gives 0. */
static int create_temporary(tn_staged_file *file, const char *source)
{
    for (int attempt = 0; attempt < TEMPORARY_NAME_ATTEMPTS; attempt++) {
        /* The address tells apart the files that one process is staging. */
        tn_buffer_format(&file->temporary_path, "%.*s.tenon-%ld-%p-%d", tn_folder_length(file->path.data),
                         file->path.data, (long)getpid(), (void *)file, attempt);
        if (file->temporary_path.failed)
            break;
        const char *name = file->temporary_path.data;
        int descriptor = source ? linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW)
                                : open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            return descriptor;
        file->temporary_path.size = 0;
        if (errno != EEXIST)
            break;
    }
    return -1;
}

/* The file gets a name only when it is whole, so a kill leaves nothing behind. If the system cannot do that, this
 * succeeds and stages nothing. */
static tenon_status stage_unnamed(tn_staged_file *file, const char *path, const void *data, size_t size,
                                  const struct stat *existing, tenon_error *error)
{
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%.*s.", tn_folder_length(file->path.data), file->path.data);
    int descriptor = open(name, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return TENON_OK;
    if (existing)
        (void)fchmod(descriptor, existing->st_mode & 0777);
    tenon_status status = write_fully(descriptor, data, size) ? TENON_OK : system_failure("write", path, error);
    (void)snprintf(name, sizeof name, "/proc/self/fd/%d", descriptor);
    if (status == TENON_OK)
        create_temporary(file, name);
    close(descriptor);
    return status;
}

tenon_status tn_stage_file(tn_staged_file *file, const char *path, const void *data, size_t size, tenon_error *error)
{
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) /* such as /dev/null, which must not be replaced */
        return write_and_close(tn_open_to_append(path), path, data, size, error);
    if (exists && access(path, W_OK) != 0)
        return system_failure("write", path, error);

    char *link_target = realpath(path, NULL);
    tn_buffer_format(&file->path, "%s", link_target ? link_target : path);
    free(link_target);
    if (file->path.failed)
        return tn_out_of_memory(error);
    TN_TRY(stage_unnamed(file, path, data, size, exists ? &existing : NULL, error));
    if (file->temporary_path.size)
        return TENON_OK;
    int descriptor = create_temporary(file, NULL);
    if (descriptor >= 0 && exists)
        (void)fchmod(descriptor, existing.st_mode & 0777); /* not every file system has permissions */
    return write_and_close(descriptor, path, data, size, error);
}

tenon_status tn_commit_staged_file(tn_staged_file *file, tenon_error *error)
{
    if (file->temporary_path.size && rename(file->temporary_path.data, file->path.data) != 0)
        return system_failure("write", file->path.data, error);
    file->temporary_path.size = 0;
    return TENON_OK;
}

void tn_release_staged_file(tn_staged_file *file)
{
    if (file->temporary_path.size)
        unlink(file->temporary_path.data);
    tn_buffer_free(&file->temporary_path);
    tn_buffer_free(&file->path);
}

tenon_status tn_create_private_file(const char *path, const void *data, size_t size, tenon_error *error)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    tenon_status status = write_and_close(descriptor, path, data, size, error);
    if (status != TENON_OK && descriptor >= 0)
        unlink(path);
    return status;
}

tenon_status tn_write_files(const tn_file_contents *files, size_t count, tenon_error *error)
{
    if (count == 0)
        return TENON_OK;
    tn_staged_file first = {0};
    tenon_status status = tn_stage_file(&first, files->path, files->data, files->size, error);
    if (status == TENON_OK)
        status = tn_write_files(files + 1, count - 1, error);
    if (status == TENON_OK)
        status = tn_commit_staged_file(&first, error);
    tn_release_staged_file(&first);
    return status;
}

tenon_status tn_write_file(const char *path, const void *data, size_t size, tenon_error *error)
{
    return tn_write_files(&(tn_file_contents){path, data, size}, 1, error);
}
