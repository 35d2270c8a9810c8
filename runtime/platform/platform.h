/* What the runtime needs from the processor and the operating system, threads aside. */
#ifndef TN_PLATFORM_PLATFORM_H
#define TN_PLATFORM_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TN_CPU_AVX2 = 1,
    TN_CPU_AVX512 = 2,
    TN_CPU_AVX512_VNNI = 4,
    TN_CPU_SPLIT_AVX512 = 8, /* it runs each 512-bit operation as two halves */
    TN_CPU_DOTPROD = 16,     /* AArch64's sdot */
    TN_CPU_AVX_VNNI = 32
};

/* The TN_CPU_ features that both the processor and the operating system support. */
uint32_t tn_cpu_features(void);

/* Makes this thread round to nearest, with no traps, and returns the mode to restore. Subnormal numbers slow some
 * processors a hundredfold, so such results may be flushed to zero; AArch64 then reads such operands as zero too. */
uint32_t tn_set_float_mode(bool flush_subnormals);
void tn_restore_float_mode(uint32_t mode);

/* Seconds since some fixed moment. */
double tn_seconds(void);

/* A file's bytes, in pages of their own. An empty file has none. */
typedef struct tn_pages {
    void *data;
    size_t size;
} tn_pages;

/* Called when only the first TN_HEAD_BYTES of a file have been read. Returns whether to read the rest. */
typedef bool tn_head_check(const tn_pages *file, void *user);
#define TN_HEAD_BYTES 4096

/* These return 0, or an errno value. Follow either with tn_release_pages, whatever it returns. */
int tn_map_file(const char *path, tn_pages *file);
int tn_copy_file(const char *path, tn_head_check *check, void *user, tn_pages *file);
void tn_release_pages(tn_pages file);

/* Working memory, to be given back with free. NULL if there is not enough. */
void *tn_allocate_arena(size_t size);

#endif
