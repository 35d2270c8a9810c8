#define _GNU_SOURCE /* NOLINT: the C library's switch for O_TMPFILE */

#include "compiler/base/staged_file.h"

#include "compiler/base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TEMPORARY_NAME_ATTEMPTS = 1000
};

static tenon_status failure(const tn_staged_file *file, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot write '%s'", file->path);
}

/* In the destination's folder, since a rename cannot cross file systems. Unlike mkstemp, this honours the umask. Gives
 * a new file's descriptor or, unless `unnamed` is -1, links that file there and gives 0. */
static int create_temporary(tn_staged_file *file, int unnamed)
{
    char source[32];
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", unnamed);
    for (int attempt = 0; attempt < TEMPORARY_NAME_ATTEMPTS; attempt++) {
        /* The address tells apart the files that one process is staging. */
        tn_buffer_format(&file->temporary, "%.*s.tenon-%ld-%p-%d", tn_folder_length(file->destination.data),
                         file->destination.data, (long)getpid(), (void *)file, attempt);
        if (file->temporary.failed) {
            errno = ENOMEM;
            break;
        }
        int result = unnamed < 0 ? open(file->temporary.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                                 : linkat(AT_FDCWD, source, AT_FDCWD, file->temporary.data, AT_SYMLINK_FOLLOW);
        if (result >= 0)
            return result;
        file->temporary.size = 0;
        if (errno != EEXIST)
            break;
    }
    return -1;
}

static void remove_temporary(tn_staged_file *file)
{
    if (file->temporary.size)
        unlink(file->temporary.data);
    file->temporary.size = 0;
}

/* A file with no name leaves nothing behind after a kill. Not every system can make one and name it later, and that
 * must be known before the work is done, so an empty one is tried first. */
static int create_contents(tn_staged_file *file)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s.", tn_folder_length(file->destination.data), file->destination.data);
    const int flags = O_WRONLY | O_TMPFILE | O_CLOEXEC;
    int trial = open(folder, flags, 0666);
    bool can_name = trial >= 0 && create_temporary(file, trial) == 0;
    remove_temporary(file);
    if (trial >= 0)
        close(trial);
    return can_name ? open(folder, flags, 0666) : create_temporary(file, -1);
}

static tenon_status adopt(tn_staged_file *file, int descriptor, tenon_error *error)
{
    file->descriptor = descriptor;
    file->open = descriptor >= 0;
    return file->open ? TENON_OK : failure(file, error);
}

tenon_status tn_stage_file(tn_staged_file *file, const char *path, tenon_error *error)
{
    file->path = path;
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) /* such as /dev/null, which must not be replaced */
        return adopt(file, tn_open_to_append(path), error);
    if (exists && access(path, W_OK) != 0)
        return failure(file, error);

    char link_target[PATH_MAX];
    tn_buffer_format(&file->destination, "%s", realpath(path, link_target) ? link_target : path);
    if (file->destination.failed)
        return tn_out_of_memory(error);
    TN_TRY(adopt(file, create_contents(file), error));
    if (exists)
        (void)fchmod(file->descriptor, existing.st_mode & 0777); /* not every file system has permissions */
    return TENON_OK;
}

tenon_status tn_append_staged_file(tn_staged_file *file, const void *data, size_t size, tenon_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->descriptor, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return failure(file, error);
    }
    return TENON_OK;
}

tenon_status tn_finish_staged_file(tn_staged_file *file, tenon_error *error)
{
    /* Some file systems report a full disk only now. Pipes and devices have nothing to flush. */
    if (fsync(file->descriptor) != 0 && errno != EINVAL)
        return failure(file, error);
    if (file->destination.size && !file->temporary.size && create_temporary(file, file->descriptor) != 0)
        return failure(file, error);
    file->open = false;
    return close(file->descriptor) == 0 ? TENON_OK : failure(file, error);
}

tenon_status tn_commit_staged_file(tn_staged_file *file, tenon_error *error)
{
    if (file->temporary.size && rename(file->temporary.data, file->destination.data) != 0)
        return failure(file, error);
    file->temporary.size = 0;
    return TENON_OK;
}

void tn_release_staged_file(tn_staged_file *file)
{
    if (file->open)
        close(file->descriptor);
    remove_temporary(file);
    tn_buffer_free(&file->temporary);
    tn_buffer_free(&file->destination);
}

tenon_status tn_check_writable(const char *path, tenon_error *error)
{
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode) && !S_ISDIR(existing.st_mode))
        return TENON_OK;
    tn_staged_file file = {0};
    tenon_status status = tn_stage_file(&file, path, error);
    tn_release_staged_file(&file);
    return status;
}
