#include "compiler/data/view.h"

#include "compiler/base/caller.h"
#include "compiler/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER_BYTES (1 << 17) /* NumPy's first format has at most half as many, and its later ones seldom more */

static bool open_in_parts(tn_file_view *view, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) /* opening a pipe would disturb its writer */
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    size_t size = (size_t)about.st_size;
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        close(descriptor);
        return false;
    }
    *view = (tn_file_view){mapping, size, mapping, descriptor, .modified = about.st_mtim};
    return true;
}

tenon_status tn_load_part(const tn_file_view *view, const uint8_t *first, size_t size, tenon_error *error)
{
    if (!view->mapping)
        return TENON_OK;
    off_t offset = first - view->bytes;
    ssize_t count = lseek(view->descriptor, offset, SEEK_SET) < 0
                        ? -1
                        : tn_read_fully(view->descriptor, (uint8_t *)view->mapping + offset, size);
    struct stat about;
    if (count < 0 || fstat(view->descriptor, &about) != 0)
        return tn_fail(error, TENON_IO_ERROR, "cannot read the file: %s", strerror(errno));
    if ((size_t)count != size || about.st_mtim.tv_sec != view->modified.tv_sec ||
        about.st_mtim.tv_nsec != view->modified.tv_nsec)
        return tn_fail(error, TENON_IO_ERROR, "the file changed while it was being read; try again");
    return TENON_OK;
}

tenon_status tn_open_view(tn_file_view *view, const char *path, const tenon_limits *limits, tenon_error *error)
{
    const tenon_source *source = tn_find_source(path, limits);
    if (source)
        return tn_view_source(view, source, limits, error);
    TN_TRY(tn_refuse_reserved(path, limits, error));
    if (open_in_parts(view, path))
        return tn_blame_file(
            tn_load_part(view, view->bytes, view->size < HEADER_BYTES ? view->size : HEADER_BYTES, error), path, error);
    TN_TRY(tn_read_file(path, limits, &view->copy, error));
    view->bytes = (const uint8_t *)view->copy.data;
    view->size = view->copy.size;
    return TENON_OK;
}

tenon_status tn_view_source(tn_file_view *view, const tenon_source *source, const tenon_limits *limits,
                            tenon_error *error)
{
    if (source->path)
        return tn_open_view(view, source->path, limits, error);
    if (!source->bytes && !source->array && !source->image)
        return tn_fail(error, TENON_BAD_ARGUMENT, "expected the path, the bytes, the array or the image of one sample");
    *view = (tn_file_view){source->bytes ? source->bytes : "", source->bytes ? source->size : 0, .array = source->array,
                           .image = source->image};
    return TENON_OK;
}

void tn_close_view(tn_file_view *view)
{
    if (view->mapping) {
        munmap(view->mapping, view->size);
        close(view->descriptor);
    }
    tn_buffer_free(&view->copy);
    *view = (tn_file_view){0};
}

void tn_trim_view(const tn_file_view *view)
{
    if (view->mapping)
        (void)madvise(view->mapping, view->size, MADV_DONTNEED);
}
