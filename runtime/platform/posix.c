#include "runtime/platform/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

double tn_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int map_descriptor(int descriptor, void **data, size_t *size)
{
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    if (!status.st_size)
        return 0;
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return errno;
    *data = mapping;
    *size = (size_t)status.st_size;
    return 0;
}

int tn_map_file(const char *path, void **data, size_t *size)
{
    *data = NULL;
    *size = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno;
    int failure = map_descriptor(descriptor, data, size);
    close(descriptor);
    return failure;
}

void tn_unmap_file(void *data, size_t size)
{
    if (data)
        munmap(data, size);
}

void *tn_allocate_arena(size_t size)
{
    void *memory;
    if (posix_memalign(&memory, size >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : sizeof(void *), size))
        return NULL;
#ifdef MADV_HUGEPAGE
    /* Only whole huge pages, so that nothing grows. It is advice, and may be ignored. */
    if (size >= HUGE_PAGE_BYTES)
        (void)madvise(memory, size / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#endif
    return memory;
}
