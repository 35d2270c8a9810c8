#include "runtime/platform/platform.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>

/* Zen 3 and Zen 4. */
static bool is_amd_family_19h(void)
{
    unsigned signature, unused;
    return __builtin_cpu_is("amd") && __get_cpuid(1, &signature, &unused, &unused, &unused) &&
           (signature >> 8 & 0xF) + (signature >> 20 & 0xFF) == 0x19;
}

static bool has_f16c(void)
{
    unsigned features, unused;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_F16C;
}

static bool has_avx_vnni(void)
{
    unsigned last_subleaf, features, unused;
    return __get_cpuid_count(7, 0, &last_subleaf, &unused, &unused, &unused) && last_subleaf >= 1 &&
           __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & bit_AVXVNNI;
}

uint32_t tn_cpu_features(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return 0;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    uint32_t features = TN_CPU_AVX2 | (has_avx_vnni() ? TN_CPU_AVX_VNNI : 0);
    if (!avx512)
        return features;
    return features | TN_CPU_AVX512 | (__builtin_cpu_supports("avx512vnni") ? TN_CPU_AVX512_VNNI : 0) |
           (is_amd_family_19h() ? TN_CPU_SPLIT_AVX512 : 0);
}

uint32_t tn_set_float_mode(bool flush_subnormals)
{
    uint32_t mode = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | (flush_subnormals ? _MM_FLUSH_ZERO_ON : 0));
    return mode;
}

void tn_restore_float_mode(uint32_t mode)
{
    _mm_setcsr(mode);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

/* With FPCR's other bits clear, rounding is to nearest, NaNs keep their payloads and nothing traps. */
#define FPCR_FLUSH_TO_ZERO (1U << 24)

uint32_t tn_cpu_features(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TN_CPU_DOTPROD : 0;
}

uint32_t tn_set_float_mode(bool flush_subnormals)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    tn_restore_float_mode(flush_subnormals ? FPCR_FLUSH_TO_ZERO : 0);
    return (uint32_t)mode;
}

void tn_restore_float_mode(uint32_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

#else

uint32_t tn_cpu_features(void)
{
    return 0;
}

/* Other processors handle subnormal numbers at nearly full speed. */
uint32_t tn_set_float_mode(bool flush_subnormals)
{
    (void)flush_subnormals;
    return 0;
}

void tn_restore_float_mode(uint32_t mode)
{
    (void)mode;
}

#endif
