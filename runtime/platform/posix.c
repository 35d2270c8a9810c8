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

/* Only whole huge pages, so that nothing grows. It is advice, and may be ignored. */
static void advise_huge_pages(void *memory, size_t size)
{
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE_BYTES)
        (void)madvise(memory, size / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}

/* As many pages as the file needs: its own, or else blank ones. */
static int take_pages(int descriptor, bool blank, tn_pages *file)
{
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    size_t size = (size_t)status.st_size;
    if (!size)
        return 0;
    void *data = blank ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                       : mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return errno;
    *file = (tn_pages){data, size};
    return 0;
}

/* A file that shrinks meanwhile leaves zeros, as a damaged one might have. */
static int read_between(int descriptor, const tn_pages *file, size_t first, size_t end)
{
    while (first < end) {
        ssize_t count = pread(descriptor, (char *)file->data + first, end - first, (off_t)first);
        if (count > 0)
            first += (size_t)count;
        else if (!count || errno != EINTR)
            return count ? errno : 0;
    }
    return 0;
}

static int read_pages(int descriptor, tn_head_check *check, void *user, const tn_pages *file)
{
    size_t head = file->size < TN_HEAD_BYTES ? file->size : TN_HEAD_BYTES;
    advise_huge_pages(file->data, file->size);
    int failure = read_between(descriptor, file, 0, head);
    return failure || !check(file, user) ? failure : read_between(descriptor, file, head, file->size);
}

/* Without a check, the file is mapped. */
static int load_file(const char *path, tn_head_check *check, void *user, tn_pages *file)
{
    *file = (tn_pages){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno;
    int failure = take_pages(descriptor, check != NULL, file);
    if (!failure && check)
        failure = read_pages(descriptor, check, user, file);
    close(descriptor);
    return failure;
}

int tn_map_file(const char *path, tn_pages *file)
{
    return load_file(path, NULL, NULL, file);
}

int tn_copy_file(const char *path, tn_head_check *check, void *user, tn_pages *file)
{
    return load_file(path, check, user, file);
}

void tn_release_pages(tn_pages file)
{
    if (file.data)
        munmap(file.data, file.size);
}

void *tn_allocate_arena(size_t size)
{
    void *memory;
    if (posix_memalign(&memory, size >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : sizeof(void *), size))
        return NULL;
    advise_huge_pages(memory, size);
    return memory;
}
