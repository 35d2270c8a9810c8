#include "runtime/kernels/instruction_sets.h"

#include "runtime/platform/platform.h"

#include <string.h>

/* Best first. Of those with one name, only the first that the CPU has is offered. */
static const tn_instruction_set instruction_sets[] = {
#ifdef __x86_64__
    {"avx512-vnni", TN_CPU_AVX512_VNNI | TN_CPU_SPLIT_AVX512, .pixels = &tn_avx2_pixel_kernels,
     .tables = {tn_split_avx512_kernels, tn_avx512_kernels, tn_vnni_integer_kernels}},
    {"avx512-vnni", TN_CPU_AVX512_VNNI, .pixels = &tn_avx2_pixel_kernels,
     .tables = {tn_avx512_kernels, tn_vnni_integer_kernels}},
    {"avx512", TN_CPU_AVX512, .pixels = &tn_avx2_pixel_kernels,
     .tables = {tn_avx512_kernels, tn_avx512_integer_kernels}},
    {"avx-vnni", TN_CPU_AVX_VNNI, .pixels = &tn_avx2_pixel_kernels,
     .tables = {tn_avx2_kernels, tn_avx_vnni_integer_kernels}},
    {"avx2", TN_CPU_AVX2, .pixels = &tn_avx2_pixel_kernels, .tables = {tn_avx2_kernels, tn_avx2_integer_kernels}},
#elif defined(__aarch64__)
    {"neon-dotprod", TN_CPU_DOTPROD, .pixels = &tn_neon_pixel_kernels,
     .tables = {tn_neon_kernels, tn_dotprod_integer_kernels}},
    {"neon", 0, .pixels = &tn_neon_pixel_kernels, .tables = {tn_neon_kernels, tn_neon_integer_kernels}},
#endif
    {"portable",
     0,
     &tn_portable_pixel_kernels,
     {tn_portable_kernels, tn_portable_integer_kernels},
     tn_portable_fused_kernels},
};

const tn_instruction_set *tn_available_isa(size_t index)
{
    uint32_t features = tn_cpu_features();
    const char *last = "";
    for (size_t i = 0; i < sizeof instruction_sets / sizeof instruction_sets[0]; i++) {
        const tn_instruction_set *isa = &instruction_sets[i];
        if (isa->cpu_features & ~features || strcmp(isa->name, last) == 0)
            continue;
        if (!index--)
            return isa;
        last = isa->name;
    }
    return NULL;
}
