#include "runtime/format/targets.h"
#include "runtime/platform/platform.h"
#include "tenon/runtime.h"

#define CACHES .l1_bytes = 32 << 10, .l2_bytes = 512 << 10, .line_cost = 9, .transform_cost = 6

const tn_target tn_targets[TN_TARGET_COUNT] = {
    [TN_TARGET_X86_64] = {"x86-64", CACHES, .int8_cost = 1.9, .int16_cost = 1.5, .favors_quads = true},
    [TN_TARGET_X86_64_VNNI] = {"x86-64-vnni", CACHES, .int8_cost = 1, .int16_cost = 1, .favors_quads = true},
    [TN_TARGET_AARCH64] = {"aarch64", CACHES, .int8_cost = 4, .int16_cost = 2},
    /* One dot product does four 16-bit products' work, which is all that Winograd's method would save. */
    [TN_TARGET_AARCH64_DOTPROD] = {"aarch64-dotprod", CACHES, .int8_cost = 1, .int16_cost = 2},
    [TN_TARGET_PORTABLE] = {"portable", .scarce_memory = true},
    [TN_TARGET_CORTEX_M4] = {"cortex-m4", .scarce_memory = true, .has_dsp = true},
    [TN_TARGET_CORTEX_M7] = {"cortex-m7", .scarce_memory = true, .has_dsp = true},
    [TN_TARGET_CORTEX_M33] = {"cortex-m33", .scarce_memory = true, .has_dsp = true},
};

const tn_target *tn_native_target(void)
{
#if defined __x86_64__
    return &tn_targets[tn_cpu_features() & (TN_CPU_AVX512_VNNI | TN_CPU_AVX_VNNI) ? TN_TARGET_X86_64_VNNI
                                                                                  : TN_TARGET_X86_64];
#elif defined __aarch64__
    return &tn_targets[tn_cpu_features() & TN_CPU_DOTPROD ? TN_TARGET_AARCH64_DOTPROD : TN_TARGET_AARCH64];
#else
    return &tn_targets[TN_TARGET_PORTABLE];
#endif
}

const char *tenon_native_target(void)
{
    return tn_native_target()->name;
}
