#include "compiler/base/file.h"

#include "compiler/base/limits.h"
#include "compiler/base/path.h"
#include "compiler/base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIPE_CHUNK_BYTES = 1 << 20
};

static tenon_status unreadable(const char *path, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot read '%s'", path);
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
        return unreadable(path, error);
    /* Asking for one byte more than the file has finds its end without a second, larger allocation. */
    size_t wanted = S_ISREG(about.st_mode) ? (size_t)about.st_size + 1 : PIPE_CHUNK_BYTES;
    bool too_large = S_ISREG(about.st_mode) && tn_exceeds(limits, id, (uint64_t)about.st_size);
    for (uint64_t total = 0; !too_large; wanted = PIPE_CHUNK_BYTES) {
        char *added = tn_buffer_extend(contents, wanted);
        if (!added)
            return tn_fail(error, TENON_NO_MEMORY, "cannot read '%s': out of memory", path);
        ssize_t count = tn_read_fully(descriptor, added, wanted);
        if (count < 0)
            return unreadable(path, error);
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

static tenon_status fill(tn_staged_file *file, const void *data, size_t size, tenon_error *error)
{
    TN_TRY(tn_append_staged_file(file, data, size, error));
    return tn_finish_staged_file(file, error);
}

tenon_status tn_create_private_file(const char *path, const void *data, size_t size, tenon_error *error)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return tn_system_failure(error, errno, "cannot write '%s'", path);
    tn_staged_file in_place = {.path = path, .descriptor = descriptor, .open = true};
    tenon_status status = fill(&in_place, data, size, error);
    tn_release_staged_file(&in_place);
    if (status != TENON_OK)
        unlink(path);
    return status;
}

tenon_status tn_write_files(const tn_file_contents *files, size_t count, tenon_error *error)
{
    if (count == 0)
        return TENON_OK;
    tn_staged_file first = {0};
    tenon_status status = tn_stage_file(&first, files->path, error);
    if (status == TENON_OK)
        status = fill(&first, files->data, files->size, error);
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
