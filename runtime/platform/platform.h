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
    TN_CPU_DOTPROD = 16      /* AArch64's sdot */
};

/* The TN_CPU_ features that both the processor and the operating system support. */
uint32_t tn_cpu_features(void);

/* Makes this thread round to nearest, with no traps, and returns the mode to restore. Subnormal numbers slow some
 * processors a hundredfold, so such results may be flushed to zero; AArch64 then reads such operands as zero too. */
uint32_t tn_set_float_mode(bool flush_subnormals);
void tn_restore_float_mode(uint32_t mode);

/* From some fixed moment. */
double tn_seconds(void);

/* Read-only. Returns 0, or an errno value. An empty file gives no mapping. */
int tn_map_file(const char *path, void **data, size_t *size);
void tn_unmap_file(void *data, size_t size);

/* Working memory, to be given back with free. NULL if there is not enough. */
void *tn_allocate_arena(size_t size);

#endif
