#include "compiler/base/path.h"

#include "compiler/base/caller.h"
#include "compiler/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIPE_PATIENCE_MS = 2000, /* for a shell to start the program at the other end */
    PIPE_RETRY_MS = 20
};

static bool is_pipe(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISFIFO(about.st_mode);
}

tenon_status tn_open_to_read(const char *path, const tenon_limits *limits, int *descriptor, tenon_error *error)
{
    TN_TRY(tn_refuse_reserved(path, limits, error));
    struct stat about;
    if (stat(path, &about) == 0 && (S_ISCHR(about.st_mode) || S_ISBLK(about.st_mode)))
        return tn_fail(error, TENON_IO_ERROR, "cannot read '%s': it is a device, not a file", path);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*descriptor < 0)
        return tn_system_failure(error, errno, "cannot read '%s'", path);
    /* Files are ready at once. After this, reading a pipe waits only while it has a writer. */
    while (poll(&(struct pollfd){.fd = *descriptor, .events = POLLIN}, 1, PIPE_PATIENCE_MS) < 0 && errno == EINTR)
        continue;
    (void)fcntl(*descriptor, F_SETFL, 0);
    return TENON_OK;
}

int tn_open_to_append(const char *path)
{
    for (int waited = 0;; waited += PIPE_RETRY_MS) {
        int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (descriptor >= 0)
            (void)fcntl(descriptor, F_SETFL, O_APPEND);
        if (descriptor >= 0 || errno != ENXIO || !is_pipe(path))
            return descriptor;
        if (waited >= PIPE_PATIENCE_MS)
            break;
        (void)poll(NULL, 0, PIPE_RETRY_MS);
    }
    errno = EPIPE;
    return -1;
}

int tn_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

bool tn_has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && tn_same_word(dot, suffix);
}

static bool same_existing_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool tn_same_file(const char *a, const char *b)
{
    char folder_a[PATH_MAX], folder_b[PATH_MAX];
    (void)snprintf(folder_a, sizeof folder_a, "%.*s.", tn_folder_length(a), a);
    (void)snprintf(folder_b, sizeof folder_b, "%.*s.", tn_folder_length(b), b);
    return same_existing_file(a, b) ||
           (strcmp(a + tn_folder_length(a), b + tn_folder_length(b)) == 0 && same_existing_file(folder_a, folder_b));
}

static bool ends_a_name(const char *path, size_t length)
{
    return !path[length] || path[length] == '/';
}

static int make_folder(const char *path, size_t length)
{
    char prefix[PATH_MAX];
    if (length >= sizeof prefix)
        return ENAMETOOLONG;
    (void)snprintf(prefix, sizeof prefix, "%.*s", (int)length, path);
    return mkdir(prefix, 0777) == 0 ? 0 : errno;
}

tenon_status tn_make_folders(const char *path, size_t *old_length, tenon_error *error)
{
    *old_length = 0;
    for (size_t length = 1; path[length - 1]; length++) {
        if (!ends_a_name(path, length) || path[length - 1] == '/')
            continue;
        int failure = make_folder(path, length);
        if (failure == EEXIST)
            *old_length = length;
        else if (failure)
            return tn_system_failure(error, failure, "cannot create the folder '%s'", path);
    }
    return TENON_OK;
}

void tn_unmake_folders(const char *path, size_t old_length)
{
    char prefix[PATH_MAX];
    (void)snprintf(prefix, sizeof prefix, "%s", path);
    for (size_t length = strlen(prefix); length > old_length; length--) {
        if (!ends_a_name(path, length) || path[length - 1] == '/')
            continue;
        prefix[length] = '\0';
        (void)rmdir(prefix);
    }
}
