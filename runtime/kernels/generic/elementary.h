/* Logarithms, powers, remainders and the circular functions on vectors, with C's results in the corners. They are
 * within a few units in the last place. vf_fused marks where that depends on a product that is not rounded. */
#ifndef TN_KERNELS_GENERIC_ELEMENTARY_H
#define TN_KERNELS_GENERIC_ELEMENTARY_H

#include "runtime/kernels/generic/functions.h"

TN_SPECIALIZED vf vf_sign(vf x)
{
    return vf_if_less(vf_all(0), vf_abs(x), vf_flip_sign(vf_all(1), x), vf_abs(x));
}

/* ---- Logarithms and powers ---- */

/* ln 2 in two parts, the first short enough for its product with an exponent to be exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

/* The logarithm of x >= 0. With *low added, that of a finite x > 0 is good to about 29 bits. */
TN_SPECIALIZED vf vf_long_log(vf x, vf *low)
{
    /* x = m 2^e, with m within a factor of sqrt(2) of 1. Scaling first takes x away from both ends of the range. */
    const vf one = vf_all(1);
    vf shift = vf_if_less(x, one, vf_all(-32), vf_all(32)), scaled = x * vf_power_of_2(-shift);
    vf e = vf_exponent(scaled * vf_all(1.41421356F)), m = scaled * vf_power_of_2(-e);
    e += shift;
    /* log m = 2 atanh(s), with s = (m - 1) / (m + 1). */
    static const float series[] = {2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    vf divisor = m + one, inverse = one / divisor, s = (m - one) * inverse, square = s * s;
    vf s_low = (vf_fused(-s, divisor, m - one) - s * (m - (divisor - one))) * inverse;
    vf rest =
        vf_fma(s * square, vf_polynomial(square, series, 5), vf_fma(s_low + s_low, one + square, e * vf_all(LN2_LOW)));
    vf whole = e * vf_all(LN2_HIGH), head = whole + (s + s);
    rest += (whole - head) + (s + s);
    vf sum = head + rest;
    *low = (head - sum) + rest;
    return vf_if_equal(x, vf_all(0), vf_all(-INFINITY), vf_if_less(x, vf_all(INFINITY), sum, x));
}

TN_SPECIALIZED vf vf_log(vf x)
{
    vf low;
    return vf_if_less(x, vf_all(0), vf_all(NAN), vf_long_log(x, &low));
}

/* exp(x + low), with so little error before the last rounding that a power such as 10^3 comes out exact. */
TN_SPECIALIZED vf vf_long_exp(vf x, vf low)
{
    static const float taylor[] = {1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
    low = vf_if_less(vf_abs(x), vf_all(104), low, vf_all(0));
    x = vf_clamp(x, -104, 104);
    vf n = vf_round(x * vf_all(1.44269504F)), exact = vf_fma(n, vf_all(-LN2_HIGH), x);
    low = vf_fma(n, vf_all(-LN2_LOW), low);
    vf r = exact + low, head = vf_all(1) + r;
    vf rest = vf_fma(r * r, vf_polynomial(r, taylor, 7), ((exact - r) + low) * head) + ((vf_all(1) - head) + r);
    vf part = vf_clamp(n, -100, 100); /* two factors reach both ends of the range */
    return (head + rest) * vf_power_of_2(part) * vf_power_of_2(n - part);
}

TN_SPECIALIZED vf vf_pow(vf x, vf y)
{
    const vf zero = vf_all(0), one = vf_all(1);
    y = vf_clamp(y, -0x1p100F, 0x1p100F); /* which act as infinities do, except in a product with 0 */
    vf low, logarithm = vf_long_log(vf_abs(x), &low), product = y * logarithm;
    vf power = vf_long_exp(product, vf_fma(y, low, vf_fused(y, logarithm, -product)));
    vf half = y * vf_all(0.5F), of_whole = vf_if_equal(vf_round(half), half, power, vf_flip_sign(power, x));
    vf of_fraction = vf_if_less(vf_if_equal(x, vf_all(-INFINITY), zero, x), zero, vf_all(NAN), power);
    return vf_if_equal(x, one, one, vf_if_equal(y, zero, one, vf_if_equal(vf_round(y), y, of_whole, of_fraction)));
}

/* ---- Functions that reduce their argument by a multiple ---- */

/* `usual`, but in lanes where `size` is above `limit`, too large for float32 to reduce, the C library's result. */
TN_SPECIALIZED vf vf_unless_large(int function, vf x, vf y, vf size, float limit, vf usual)
{
    if (TN_EXPECT(!vf_any_less(vf_all(limit), size), 1))
        return usual;
    float a[LANES], b[LANES];
    vf_store(a, x);
    vf_store(b, y);
    for (int i = 0; i < LANES; i++) {
        if (function == TN_FN_TRUNC_MOD)
            a[i] = (float)fmod((double)a[i], (double)b[i]);
        else if (function == TN_FN_TAN)
            a[i] = (float)tan((double)a[i]);
        else
            a[i] = (float)(function == TN_FN_SIN ? sin((double)a[i]) : cos((double)a[i]));
    }
    return vf_if_less(vf_all(limit), size, vf_load(a), usual);
}

/* Exact. Rounding may make the quotient one too large, but never too small. */
TN_SPECIALIZED vf vf_trunc_mod(vf x, vf y)
{
    vf a = vf_abs(x), b = vf_abs(y), quotient = vf_floor(a / b), rest = vf_fused(-quotient, b, a);
    rest = vf_flip_sign(vf_if_less(rest, vf_all(0), rest + b, rest), x);
    /* An infinite divisor goes to the library too, and so does one whose remainders could be flushed to 0. */
    vf size = vf_if_less(b, vf_all(0x1p-100F), vf_all(INFINITY), vf_if_less(b, vf_all(INFINITY), quotient, b));
    return vf_unless_large(TN_FN_TRUNC_MOD, x, y, size, 0x1p23F, rest);
}

TN_SPECIALIZED vf vf_floor_mod(vf x, vf y)
{
    vf rest = vf_trunc_mod(x, y);
    return vf_if_less(vf_flip_sign(rest, y), vf_all(0), rest + y, vf_flip_sign(vf_abs(rest), y));
}

/* The sine, the cosine or the tangent. */
TN_SPECIALIZED vf vf_circular(int function, vf x)
{
    static const float sine_series[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6};
    static const float cosine_series[] = {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1};
    /* |x| = n pi / 2 + r, with pi / 2 in three parts. */
    vf a = vf_abs(x), n = vf_round(a * vf_all(0.636619772F)), r = vf_fused(n, vf_all(-0x1.921FB6p0F), a);
    r = vf_fused(n, vf_all(0x1.EE59DAp-50F), vf_fused(n, vf_all(0x1.777A5Cp-25F), r));
    vf square = r * r, sine = vf_fma(r * square, vf_polynomial(square, sine_series, 4), r);
    vf cosine = vf_polynomial(square, cosine_series, 6);
    vf half_turns = (function == TN_FN_COS ? (vf)(n + vf_all(1)) : n) * vf_all(0.5F), whole = vf_floor(half_turns);
    vf value = vf_if_equal(whole, half_turns, sine, cosine), turns = whole * vf_all(0.5F);
    if (function == TN_FN_TAN)
        value /= vf_if_equal(whole, half_turns, cosine, -sine);
    else
        value = vf_if_equal(vf_floor(turns), turns, value, -value);
    return vf_unless_large(function, x, x, a, 0x1p17F, function == TN_FN_COS ? value : vf_flip_sign(value, x));
}

/* ---- The inverse circular functions ---- */

/* The angle whose tangent is rise / run. Neither is negative. */
TN_SPECIALIZED vf vf_angle(vf rise, vf run)
{
    static const float taylor[] = {1.0F / 17, -1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9, -1.0F / 7, 0.2F, -1.0F / 3};
    /* Turning back by an eighth or a quarter of a circle leaves a sixteenth at most. */
    vf low = run * vf_all(0.414213562F), high = run * vf_all(2.41421356F);
    vf turned = vf_if_less(rise, low, vf_all(0), vf_if_less(rise, high, vf_all(0.785398163F), vf_all(1.57079633F)));
    vf t = vf_if_less(rise, low, rise, vf_if_less(rise, high, rise - run, -run)) /
           vf_if_less(rise, low, run, vf_if_less(rise, high, rise + run, rise));
    return turned + vf_fma(t * t * t, vf_polynomial(t * t, taylor, 8), t);
}

TN_SPECIALIZED vf vf_atan(vf x)
{
    return vf_flip_sign(vf_angle(vf_abs(x), vf_all(1)), x);
}

TN_SPECIALIZED vf vf_asin(vf x)
{
    return vf_flip_sign(vf_angle(vf_abs(x), vf_sqrt((vf_all(1) - x) * (vf_all(1) + x))), x);
}

TN_SPECIALIZED vf vf_acos(vf x)
{
    return vf_all(2) * vf_angle(vf_sqrt(vf_all(1) - x), vf_sqrt(vf_all(1) + x));
}

#endif
