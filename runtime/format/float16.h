/* IEEE half precision. Narrowing rounds to nearest, ties to even. */
#ifndef TN_FORMAT_FLOAT16_H
#define TN_FORMAT_FLOAT16_H

#include <math.h>
#include <stdint.h>

static inline double tn_from_float16(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double magnitude = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return half >> 15 ? -magnitude : magnitude;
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
