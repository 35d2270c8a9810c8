#include "compiler/base/file.h"

#include "compiler/base/caller.h"
#include "compiler/base/limits.h"
#include "compiler/base/path.h"
#include "compiler/base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    PIPE_CHUNK_BYTES = 1 << 20,
    FILE_CHUNK_BYTES = 64 << 20 /* read between two checks for cancellation */
};

/* ---- Reading ---- */

static tenon_status unreadable(const char *path, tenon_error *error)
{
    return tn_system_failure(error, errno, "cannot read '%s'", path);
}

static tenon_status check_size(const char *path, const tenon_limits *limits, tn_limit_id id, uint64_t size,
                               tenon_error *error)
{
    if (tn_exceeds(limits, id, size))
        return tn_over_limit(error, limits, id, "cannot read '%s': it is too large", path);
    return TENON_OK;
}

static size_t chunk_of(uint64_t left)
{
    return left < FILE_CHUNK_BYTES ? (size_t)left : FILE_CHUNK_BYTES;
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
    uint64_t size = S_ISREG(about.st_mode) ? (uint64_t)about.st_size : 0;
    TN_TRY(check_size(path, limits, id, size, error));
    for (uint64_t total = 0;;) {
        TN_TRY(tn_check_cancelled(limits, error));
        /* Asking for one byte more than the file has finds its end without another allocation. */
        size_t wanted = S_ISREG(about.st_mode) && total <= size ? chunk_of(size - total + 1) : PIPE_CHUNK_BYTES;
        char *added = tn_buffer_extend(contents, wanted);
        if (!added)
            return tn_system_failure(error, ENOMEM, "cannot read '%s'", path);
        ssize_t count = tn_read_fully(descriptor, added, wanted);
        if (count < 0)
            return unreadable(path, error);
        contents->size -= wanted - (size_t)count;
        total += (uint64_t)count;
        TN_TRY(check_size(path, limits, id, total, error));
        if ((size_t)count < wanted)
            return TENON_OK;
    }
}

static tenon_status check_source(const char *path, const tenon_source *source, const tenon_limits *limits,
                                 tn_limit_id id, tenon_error *error)
{
    if (!source->bytes)
        return tn_fail(error, TENON_BAD_ARGUMENT, "cannot read '%s': it stands for %s, not for the bytes of a file",
                       path,
                       source->array   ? "an array"
                       : source->image ? "an image"
                                       : "samples");
    return check_size(path, limits, id, source->size, error);
}

static tenon_status read_file(const char *path, const tenon_limits *limits, tn_limit_id id, tn_buffer *contents,
                              tenon_error *error)
{
    const tenon_source *source = tn_find_source(path, limits);
    if (source) {
        TN_TRY(check_source(path, source, limits, id, error));
        tn_buffer_append(contents, source->bytes, source->size);
        return contents->failed ? tn_system_failure(error, ENOMEM, "cannot read '%s'", path) : TENON_OK;
    }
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

tenon_status tn_load_file(tn_file *file, const tenon_limits *limits, tenon_error *error)
{
    if (file->data)
        return TENON_OK;
    const tenon_source *source = tn_find_source(file->path, limits);
    if (source) {
        TN_TRY(check_source(file->path, source, limits, TN_LIMIT_FILE_BYTES, error));
        file->data = source->bytes;
        file->size = source->size;
        return TENON_OK;
    }
    tn_buffer_free(&file->copy); /* an earlier attempt may have left a part */
    TN_TRY(tn_read_file(file->path, limits, &file->copy, error));
    tn_use_copy(file);
    return TENON_OK;
}

tenon_status tn_measure_file(tn_file *file, const tenon_limits *limits, tenon_error *error)
{
    if (file->data || S_ISREG(file->about.st_mode))
        return TENON_OK;
    struct stat about;
    if (tn_find_source(file->path, limits) || stat(file->path, &about) != 0 || !S_ISREG(about.st_mode))
        return tn_load_file(file, limits, error);
    TN_TRY(tn_refuse_reserved(file->path, limits, error));
    TN_TRY(check_size(file->path, limits, TN_LIMIT_FILE_BYTES, (uint64_t)about.st_size, error));
    file->about = about;
    file->size = (size_t)about.st_size;
    return TENON_OK;
}

static bool is_unchanged(int descriptor, const struct stat *before)
{
    struct stat now;
    return fstat(descriptor, &now) == 0 && now.st_dev == before->st_dev && now.st_ino == before->st_ino &&
           now.st_size == before->st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

static tenon_status read_chunk(const tn_file *file, const tenon_limits *limits, size_t offset, size_t size, void *to,
                               tenon_error *error)
{
    int descriptor;
    TN_TRY(tn_open_to_read(file->path, limits, &descriptor, error));
    ssize_t count = lseek(descriptor, (off_t)offset, SEEK_SET) < 0 ? -1 : tn_read_fully(descriptor, to, size);
    tenon_status status = count < 0 ? unreadable(file->path, error) : TENON_OK;
    if (status == TENON_OK && ((size_t)count != size || !is_unchanged(descriptor, &file->about)))
        status = tn_fail(error, TENON_IO_ERROR, "'%s' changed while it was being read; try again", file->path);
    close(descriptor);
    return status;
}

tenon_status tn_read_range(const tn_file *file, const tenon_limits *limits, size_t offset, size_t size, void *to,
                           tenon_error *error)
{
    for (size_t done = 0; done < size; done += FILE_CHUNK_BYTES) {
        TN_TRY(tn_check_cancelled(limits, error));
        if (file->data)
            memcpy((char *)to + done, file->data + offset + done, chunk_of(size - done));
        else
            TN_TRY(read_chunk(file, limits, offset + done, chunk_of(size - done), (char *)to + done, error));
    }
    return TENON_OK;
}

void tn_close_file(tn_file *file)
{
    tn_buffer_free(&file->copy);
    *file = (tn_file){.path = file->path};
}

/* ---- Writing ---- */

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
