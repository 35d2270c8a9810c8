/* IEEE half precision. Narrowing rounds to nearest, ties to even. */
#ifndef TN_FORMAT_FLOAT16_H
#define TN_FORMAT_FLOAT16_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline int32_t tn_single_bits(float number)
{
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static inline float tn_single_of(int32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* This and the next have no conditional float operation, so loops over them vectorise, and no subnormal result.
 * As in hardware, a NaN becomes quiet and keeps its leading bits. */
static inline float tn_from_float16(uint16_t half)
{
    int32_t magnitude = half & 0x7FFF, is_small = -(magnitude < 0x400);
    int32_t normal = (magnitude << 13) + (magnitude < 0x7C00 ? 112 << 23 : 224 << 23);
    normal |= (magnitude > 0x7C00) << 22;
    int32_t small = tn_single_bits((float)magnitude * 0x1p-24F);
    return tn_single_of((half & 0x8000 ? INT32_MIN : 0) | (small & is_small) | (normal & ~is_small));
}

static inline uint16_t tn_single_to_float16(float number)
{
    const int32_t overflowing = 143 << 23, least_normal = 113 << 23;
    int32_t bits = tn_single_bits(number), magnitude = bits & INT32_MAX;
    int32_t bounded = magnitude < overflowing ? magnitude : overflowing, power = bounded & 0x7F800000;
    power = power > least_normal ? power : least_normal;
    /* The last place of the rounder is worth that of the result, so the sum does the rounding. */
    int32_t rounder = power + (13 << 23),
            places = tn_single_bits(tn_single_of(bounded) + tn_single_of(rounder)) - rounder;
    return (uint16_t)((bits >> 16 & 0x8000) | (((power - least_normal) >> 13) + places) |
                      (magnitude > 0x7F800000 ? 0x200 | (bits >> 13 & 0x3FF) : 0));
}

static inline uint16_t tn_to_float16(double number)
{
    int sign = signbit(number) ? 0x8000 : 0;
    double magnitude = fabs(number);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(number) ? 0x7E00 : 0x7C00));
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    /* The leading 1, and any carry from rounding, add to the exponent field. */
    return (uint16_t)(sign | ((exponent + 14) * 1024 + (int)rint(ldexp(magnitude, 10 - exponent))));
}

#endif
