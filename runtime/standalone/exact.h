/* The functions of libm whose results IEEE 754 fixes to the bit. */
#ifndef TN_STANDALONE_EXACT_H
#define TN_STANDALONE_EXACT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define TN_SIGN_BIT ((uint64_t)1 << 63)
#define TN_HIDDEN_BIT ((uint64_t)1 << 52)
#define TN_INFINITY tn_double_of((uint64_t)0x7FF << 52)
#define TN_NAN tn_double_of((uint64_t)0xFFF << 51)

static inline uint64_t tn_bits_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline double tn_double_of(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float tn_float_of(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline bool tn_signbit(double x)
{
    return tn_bits_of(x) >> 63;
}

static inline bool tn_is_nan(double x)
{
    return (tn_bits_of(x) & ~TN_SIGN_BIT) > tn_bits_of(TN_INFINITY);
}

static inline double tn_copysign(double x, double sign)
{
    return tn_double_of((tn_bits_of(x) & ~TN_SIGN_BIT) | (tn_bits_of(sign) & TN_SIGN_BIT));
}

static inline double tn_fabs(double x)
{
    return tn_double_of(tn_bits_of(x) & ~TN_SIGN_BIT);
}

static inline float tn_fabsf(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return tn_float_of(bits & 0x7FFFFFFF);
}

static inline bool tn_is_finite(double x)
{
    return tn_fabs(x) < TN_INFINITY;
}

static inline double tn_fmax(double x, double y)
{
    return x > y || tn_is_nan(y) ? x : y;
}

static inline double tn_rint(double x)
{
    double size = tn_fabs(x);
    return size < 0x1p52 ? tn_copysign(size + 0x1p52 - 0x1p52, x) : x; /* the sum has no bits for a fraction */
}

static inline double tn_floor(double x)
{
    double nearest = tn_rint(x);
    return nearest > x ? nearest - 1 : nearest;
}

static inline double tn_ceil(double x)
{
    return -tn_floor(-x);
}

/* Of a finite x other than 0: |x| = result * 2^(*exponent - 52), with the result from 2^52 to below 2^53. */
static inline uint64_t tn_significand(double x, int *exponent)
{
    bool subnormal = tn_fabs(x) < 0x1p-1022;
    uint64_t bits = tn_bits_of(subnormal ? x * 0x1p54 : x);
    *exponent = (int)(bits >> 52 & 0x7FF) - (subnormal ? 1023 + 54 : 1023);
    return (bits & (TN_HIDDEN_BIT - 1)) | TN_HIDDEN_BIT;
}

/* Of a finite x other than 0. */
static inline int tn_ilogb(double x)
{
    int exponent;
    tn_significand(x, &exponent);
    return exponent;
}

static inline double tn_ldexp(double x, int exponent)
{
    for (; exponent > 1023; exponent -= 1023)
        x *= 0x1p1023;
    for (; exponent < -1022; exponent += 969) /* short of the subnormals, so that only the last product rounds */
        x *= 0x1p-969;
    return x * tn_double_of((uint64_t)(exponent + 1023) << 52);
}

/* Long division of the significands. */
static inline double tn_fmod(double x, double y)
{
    if (!tn_is_finite(x) || !(tn_fabs(y) > 0))
        return TN_NAN;
    if (tn_fabs(x) < tn_fabs(y))
        return x;
    int from, to;
    uint64_t rest = tn_significand(x, &from), divisor = tn_significand(y, &to);
    for (;; from--, rest <<= 1) {
        rest -= rest >= divisor ? divisor : 0;
        if (from == to)
            return tn_copysign(tn_ldexp((double)(int64_t)rest, to - 52), x);
    }
}

/* One bit of the root at a time, and one more to round by. A root is never halfway between two doubles. */
static inline double tn_sqrt(double x)
{
    if (!(x > 0) || x == TN_INFINITY)
        return x < 0 ? TN_NAN : x;
    int exponent;
    uint64_t rest = tn_significand(x, &exponent), root = 0;
    int odd = exponent % 2 != 0;
    rest <<= 1 + odd;
    for (uint64_t bit = TN_HIDDEN_BIT << 1; bit; bit >>= 1, rest <<= 1) {
        if (rest >= 2 * root + bit) {
            rest -= 2 * root + bit;
            root += bit;
        }
    }
    return tn_ldexp((double)(int64_t)((root + 1) >> 1), (exponent - odd) / 2 - 52);
}

/* GCC's own built-in would call libm to set errno. */
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP) && !defined(__SOFTFP__)
static inline float tn_sqrtf(float x)
{
    __asm__("vsqrt.f32 %0, %0" : "+t"(x));
    return x;
}
#else
/* A double has so many more bits that rounding twice does no harm. */
static inline float tn_sqrtf(float x)
{
    return (float)tn_sqrt(x);
}
#endif

#if defined(__GNUC__) && (defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__aarch64__))
#define tn_fmaf __builtin_fmaf
#else
/* The product is exact as a double. An inexact sum is moved to its odd neighbour, which keeps the second rounding from
 * taking it for a tie. */
static inline float tn_fmaf(float x, float y, float z)
{
    double product = (double)x * y, sum = product + z;
    double part = sum - product, error = (product - (sum - part)) + (z - part);
    uint64_t bits = tn_bits_of(sum);
    if (tn_fabs(error) > 0 && !(bits & 1))
        bits = (error > 0) == (sum > 0) ? bits + 1 : bits - 1;
    return (float)tn_double_of(bits);
}
#endif

#endif
