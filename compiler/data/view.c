#include "compiler/data/view.h"

#include "compiler/base/file.h"
#include "compiler/base/reserved.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map_file(tn_file_view *view, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) /* opening a pipe would disturb its writer */
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    void *mapping = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (mapping == MAP_FAILED)
        return false;
    *view = (tn_file_view){.bytes = mapping, .size = (size_t)about.st_size, .mapping = mapping};
    return true;
}

tenon_status tn_open_view(tn_file_view *view, const char *path, const tenon_limits *limits, tenon_error *error)
{
    TN_TRY(tn_refuse_reserved(path, limits, error));
    if (map_file(view, path))
        return TENON_OK;
    TN_TRY(tn_read_file(path, limits, &view->copy, error));
    view->bytes = (const uint8_t *)view->copy.data;
    view->size = view->copy.size;
    return TENON_OK;
}

void tn_close_view(tn_file_view *view)
{
    if (view->mapping)
        munmap(view->mapping, view->size);
    tn_buffer_free(&view->copy);
    *view = (tn_file_view){0};
}

void tn_trim_view(const tn_file_view *view)
{
    if (view->mapping)
        (void)madvise(view->mapping, view->size, MADV_DONTNEED);
}
