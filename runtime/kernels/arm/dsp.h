/* The operations that the DSP kernels use. Each is a single instruction on a core that has it, and plain C elsewhere. A
 * "pair" is two int16 in a word, and a "group" is four bytes in a word. */
#ifndef TN_KERNELS_ARM_DSP_H
#define TN_KERNELS_ARM_DSP_H

#include "runtime/kernels/kernels.h"

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN)
#define DSP_NATIVE 1
#else
#define DSP_NATIVE 0
#endif

/* An inner loop needs nearly every register, so it is a function of its own. At -Os, GCC would still keep its values on
 * the stack, as it then gives loops no weight. */
#if DSP_NATIVE && defined(__OPTIMIZE__) && !defined(__clang__)
#define DSP_LOOP static __attribute__((noinline, optimize("O2", "no-schedule-insns")))
#elif DSP_NATIVE
#define DSP_LOOP static __attribute__((noinline))
#else
#define DSP_LOOP static
#endif

#if DSP_NATIVE && defined(__OPTIMIZE__)
#define DSP_INLINE static inline __attribute__((always_inline))
#else
#define DSP_INLINE static inline
#endif

/* Bytes 0 and 2 of a group of four, and bytes 1 and 3, as pairs. */
typedef struct dsp_pairs {
    uint32_t even, odd;
} dsp_pairs;

#if DSP_NATIVE

/* The statements are volatile to stay in the order written, which needs the fewest registers. */
DSP_INLINE dsp_pairs dsp_widen_bytes(uint32_t group)
{
    dsp_pairs p;
    __asm__ volatile("uxtb16 %0, %1, ror #8" : "=r"(p.odd) : "r"(group));
    __asm__ volatile("uxtb16 %0, %1" : "=r"(p.even) : "r"(group));
    return p;
}

DSP_INLINE dsp_pairs dsp_widen_weights(uint32_t group)
{
    dsp_pairs p;
    __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(p.odd) : "r"(group));
    __asm__ volatile("sxtb16 %0, %1" : "=r"(p.even) : "r"(group));
    return p;
}

DSP_INLINE uint32_t dsp_dot_pair(uint32_t sum, uint32_t a, uint32_t b)
{
    __asm__ volatile("smlad %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));
    return sum;
}

DSP_INLINE uint32_t dsp_add_pairs(uint32_t a, uint32_t b)
{
    __asm__("sadd16 %0, %1, %2" : "=r"(a) : "r"(a), "r"(b) : "cc");
    return a;
}

DSP_INLINE uint32_t dsp_low_halves(uint32_t a, uint32_t b)
{
    __asm__ volatile("pkhbt %0, %1, %2, lsl #16" : "=r"(a) : "r"(a), "r"(b));
    return a;
}

DSP_INLINE uint32_t dsp_high_halves(uint32_t a, uint32_t b)
{
    __asm__ volatile("pkhtb %0, %2, %1, asr #16" : "=r"(a) : "r"(a), "r"(b));
    return a;
}

/* a - b, clamped to a byte. */
DSP_INLINE uint8_t dsp_byte_difference(int32_t a, int32_t b)
{
    __asm__("qsub %0, %1, %2\n\tusat %0, #8, %0" : "=r"(a) : "r"(a), "r"(b));
    return (uint8_t)a;
}

/* Reads two aligned words, and moves on by a row of a panel. */
DSP_INLINE void dsp_take_weights(const int32_t **from, uint32_t *first, uint32_t *second)
{
    uint32_t a, b;
    __asm__ volatile("ldrd %0, %1, [%2], %3"
                     : "=&r"(a), "=&r"(b), "+r"(*from)
                     : "i"(TN_PANEL * TN_DOT_BYTES)
                     : "memory");
    *first = a;
    *second = b;
}

/* Sets `to` to from[index], for a constant index, in one instruction. */
#define DSP_LOAD_PAIRS(to, from, index)                                                                                \
    __asm__ volatile("ldrd %0, %1, [%2, %3]"                                                                           \
                     : "=r"((to).even), "=r"((to).odd)                                                                 \
                     : "r"(from), "i"((index) * sizeof(dsp_pairs))                                                     \
                     : "memory")

#else

DSP_INLINE dsp_pairs dsp_widen_bytes(uint32_t group)
{
    return (dsp_pairs){group & 0x00FF00FFU, group >> 8 & 0x00FF00FFU};
}

DSP_INLINE dsp_pairs dsp_widen_weights(uint32_t group)
{
    dsp_pairs p = dsp_widen_bytes(group);
    return (dsp_pairs){p.even | (p.even & 0x00800080U) * 0x1FEU, p.odd | (p.odd & 0x00800080U) * 0x1FEU};
}

DSP_INLINE uint32_t dsp_dot_pair(uint32_t sum, uint32_t a, uint32_t b)
{
    return sum + (uint32_t)((int16_t)a * (int16_t)b) + (uint32_t)((int16_t)(a >> 16) * (int16_t)(b >> 16));
}

DSP_INLINE uint32_t dsp_low_halves(uint32_t a, uint32_t b)
{
    return (a & 0xFFFFU) | b << 16;
}

DSP_INLINE uint32_t dsp_high_halves(uint32_t a, uint32_t b)
{
    return a >> 16 | (b & 0xFFFF0000U);
}

DSP_INLINE uint32_t dsp_add_pairs(uint32_t a, uint32_t b)
{
    return dsp_low_halves(a + b, (a >> 16) + (b >> 16));
}

DSP_INLINE uint8_t dsp_byte_difference(int32_t a, int32_t b)
{
    int64_t difference = (int64_t)a - b;
    return (uint8_t)(difference < 0 ? 0 : difference > UINT8_MAX ? UINT8_MAX : difference);
}

DSP_INLINE void dsp_take_weights(const int32_t **from, uint32_t *first, uint32_t *second)
{
    *first = (uint32_t)(*from)[0];
    *second = (uint32_t)(*from)[1];
    *from += TN_PANEL;
}

#define DSP_LOAD_PAIRS(to, from, index) ((void)((to) = (from)[index]))

#endif

/* Four bytes at any address. LDR allows that, but the LDRD that a compiler may make of two does not. */
#if DSP_NATIVE && defined(__ARM_FEATURE_UNALIGNED)

DSP_INLINE uint32_t dsp_load_group(const uint8_t *from)
{
    uint32_t group;
    __asm__ volatile("ldr %0, [%1]" : "=r"(group) : "r"(from) : "memory");
    return group;
}

DSP_INLINE uint32_t dsp_take_group(const uint8_t **from)
{
    uint32_t group;
    __asm__ volatile("ldr %0, [%1], #4" : "=&r"(group), "+r"(*from) : : "memory");
    return group;
}

#else

DSP_INLINE uint32_t dsp_load_group(const uint8_t *from)
{
    return from[0] | (uint32_t)from[1] << 8 | (uint32_t)from[2] << 16 | (uint32_t)from[3] << 24;
}

DSP_INLINE uint32_t dsp_take_group(const uint8_t **from)
{
    *from += TN_DOT_BYTES;
    return dsp_load_group(*from - TN_DOT_BYTES);
}

#endif

DSP_INLINE uint32_t dsp_dot(uint32_t sum, dsp_pairs x, dsp_pairs weights)
{
    return dsp_dot_pair(dsp_dot_pair(sum, x.even, weights.even), x.odd, weights.odd);
}

#if DSP_NATIVE && defined(__ARM_FP) && __ARM_FP & 4
#define DSP_FPU 1
#else
#define DSP_FPU 0
#endif

/* Rounded by itself, whatever the compiler's flags say of fusing it with an add. */
DSP_INLINE float dsp_scale(uint32_t sum, float multiplier)
{
#if DSP_FPU
    float product;
    __asm__("vmul.f32 %0, %1, %2" : "=t"(product) : "t"((float)(int32_t)sum), "t"(multiplier));
#else
    volatile float product = (float)(int32_t)sum * multiplier;
#endif
    return product;
}

/* Near this number floats are whole, and their bits count by ones. */
#define DSP_ROUNDER 0x1.8p23F
#define DSP_ROUNDER_BITS 0x4B400000

DSP_INLINE int32_t dsp_zero_bits(tn_byte_range range)
{
    return DSP_ROUNDER_BITS + range.zero;
}

/* round(real) + zero, clamped to a byte; dsp_narrow does the rest of a range. Subtracting sends NaN to 0. */
DSP_INLINE uint8_t dsp_round(float real, int32_t zero_bits)
{
    union {
        float real;
        int32_t bits;
    } shifted = {DSP_ROUNDER - real};
#if !DSP_FPU /* the FPU makes only positive NaNs, but other arithmetic may not */
    if ((shifted.bits & INT32_MAX) > 0x7F800000)
        return 0;
#endif
    return dsp_byte_difference(zero_bits, shifted.bits);
}

/* Nearly every range is the whole byte, even after a ReLU, so the others take a second pass. */
static inline void dsp_narrow(uint8_t *y, ptrdiff_t stride, size_t rows, size_t columns, tn_byte_range range)
{
    if (range.low == 0 && range.high == UINT8_MAX)
        return;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        for (uint8_t *at = y + row * stride, *end = at + columns; at < end; at++) {
            uint8_t raised = *at < range.low ? range.low : *at;
            *at = raised > range.high ? range.high : raised;
        }
    }
}

#endif
