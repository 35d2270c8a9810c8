/* The elementary functions of libm, written to be small. Each is within a few units in the last place of a double, but
 * for pow and erfc, which are within 1e-12; so as a float, a result is nearly always libm's. */
#ifndef TN_STANDALONE_ELEMENTARY_H
#define TN_STANDALONE_ELEMENTARY_H

#include "runtime/standalone/exact.h"

#define TN_HALF_PI 1.57079632679489661923
#define TN_LOG2_E 1.4426950408889634
#define TN_SQRT2 1.41421356237309504880
#define TN_2_OVER_SQRT_PI 1.12837916709551257390
/* ln 2 in two parts, the first short enough for its product with an exponent to be exact. */
#define TN_LN2_HIGH 0x1.62e42feep-1
#define TN_LN2_LOW 0x1.a39ef35793c76p-33

/* ---- Exponentials and logarithms ---- */

/* Gives exp(r) - 1, where x = n ln 2 + r, by Taylor's series. */
static inline double tn_reduced_exp(double x, int *n)
{
    double whole = tn_rint(x * TN_LOG2_E), r = x - whole * TN_LN2_HIGH - whole * TN_LN2_LOW, sum = 0;
    *n = (int)whole;
    for (int k = 14; k > 1; k--)
        sum = (1 + sum) * r / k;
    return r + r * sum;
}

static inline double tn_exp(double x)
{
    if (!(tn_fabs(x) < 750))
        return x < 0 ? 0 : x + TN_INFINITY; /* the sum keeps a NaN */
    int n;
    double fraction = tn_reduced_exp(x, &n);
    return tn_ldexp(1 + fraction, n);
}

static inline double tn_expm1(double x)
{
    if (!(tn_fabs(x) < 40) || x == 0)
        return x == 0 ? x : tn_exp(x) - 1;
    int n;
    double fraction = tn_reduced_exp(x, &n), power = tn_ldexp(1, n);
    return fraction * power + (power - 1);
}

/* s + s^3/3 + s^5/5 + ... if `square` is s^2, and with alternating signs if it is -s^2. For |s| up to 0.2. */
static inline double tn_odd_series(double s, double square)
{
    double sum = 0;
    for (int k = 25; k > 1; k -= 2)
        sum = (1.0 / k + sum) * square;
    return s + s * sum;
}

static inline double tn_log(double x)
{
    if (!(x > 0) || x == TN_INFINITY)
        return x == 0 ? -TN_INFINITY : tn_sqrt(x); /* which agrees on NaN, infinity and negative numbers */
    int n = tn_ilogb(x);
    n += tn_ldexp(x, -n) > TN_SQRT2;
    double m = tn_ldexp(x, -n), s = (m - 1) / (m + 1);
    return n * TN_LN2_HIGH + (2 * tn_odd_series(s, s * s) + n * TN_LN2_LOW);
}

/* The quotient makes up for how 1 + x was rounded. */
static inline double tn_log1p(double x)
{
    double sum = 1 + x;
    return sum == 1 || x == TN_INFINITY ? x : tn_log(sum) * (x / (sum - 1));
}

/* For x >= 0. Small whole powers and their halves are multiplied out, so that those which a double holds are exact. */
static inline double tn_positive_power(double x, double y)
{
    double size = tn_fabs(y), result = 1, base = size == tn_floor(size) ? x : tn_sqrt(x);
    double count = size == tn_floor(size) ? size : 2 * size;
    if (count <= 1024 && count == tn_floor(count)) {
        for (int left = (int)count; left; left /= 2) {
            result *= left % 2 ? base : 1;
            base *= base;
        }
        if (y > 0 || (result > 0x1p-1022 && result < TN_INFINITY))
            return y > 0 ? result : 1 / result;
    }
    return x == 1 ? 1 : tn_exp(y * tn_log(x));
}

static inline double tn_pow(double x, double y)
{
    if (y == 0 || x == 1)
        return 1;
    if (tn_is_nan(y) || (x < 0 && tn_is_finite(x) && y != tn_floor(y)))
        return TN_NAN;
    double size = tn_positive_power(tn_fabs(x), y);
    return tn_signbit(x) && y == tn_floor(y) && y / 2 != tn_floor(y / 2) ? -size : size;
}

/* ---- Circular functions ---- */

/* The 32 bits of 2 / pi that follow the first `skipped` after the point. */
static inline uint32_t tn_bits_of_2_over_pi(int skipped)
{
    static const uint32_t words[] = {0,          0,          0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599,
                                     0x3C439041, 0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C,
                                     0xFE1DEB1C, 0xB129A73E, 0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639,
                                     0x835339F4, 0x9C845F8B, 0xBDF9283B, 0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F,
                                     0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D, 0x7527BAC7, 0xEBE5F17B, 0x3D0739F7,
                                     0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046, 0xFC7B6BAB};
    int at = skipped + 64;
    return (uint32_t)(((uint64_t)words[at / 32] << 32 | words[at / 32 + 1]) >> (32 - at % 32));
}

/* Gives r, within pi / 4 of 0, where x = *quarters * pi / 2 + r modulo a turn. For finite x >= 0. This is Payne and
 * Hanek's method: x * 2 / pi modulo 4 needs only those bits of 2 / pi that are near x's exponent. */
static inline double tn_reduced_angle(double x, uint32_t *quarters)
{
    *quarters = 0;
    if (x <= TN_HALF_PI / 2)
        return x;
    int exponent;
    uint64_t significand = tn_significand(x, &exponent);
    uint32_t product[6] = {0}; /* lowest word first, with the point below the top two bits */
    for (int half = 0; half < 2; half++) {
        uint64_t carry = 0, factor = (uint32_t)(significand >> 32 * half);
        for (int i = half; i < 6; i++, carry >>= 32) {
            carry += factor * tn_bits_of_2_over_pi(exponent - 54 + 32 * (5 - i + half)) + product[i];
            product[i] = (uint32_t)carry;
        }
    }
    bool above_half = product[5] >> 29 & 1;
    *quarters = (product[5] >> 30) + above_half;
    double fraction = 0;
    for (int i = 0; i < 6; i++)
        fraction = fraction * 0x1p-32 + ((above_half ? ~product[i] : product[i]) & (i < 5 ? 0xFFFFFFFF : 0x3FFFFFFF));
    return fraction * 0x1p-30 * (above_half ? -TN_HALF_PI : TN_HALF_PI);
}

/* sin(|x| + turned * pi / 2) */
static inline double tn_turned_sine(double x, uint32_t turned)
{
    if (!tn_is_finite(x))
        return TN_NAN;
    uint32_t quarters;
    double r = tn_reduced_angle(tn_fabs(x), &quarters), sum = 0;
    quarters += turned;
    for (int k = quarters & 1 ? 18 : 19; k > 1; k -= 2)
        sum = -(1 + sum) * r * r / (k * (k - 1));
    double value = quarters & 1 ? 1 + sum : r + r * sum;
    return quarters & 2 ? -value : value;
}

static inline double tn_sin(double x)
{
    return tn_turned_sine(x, tn_signbit(x) ? 2 : 0);
}

static inline double tn_cos(double x)
{
    return tn_turned_sine(x, 1);
}

static inline double tn_tan(double x)
{
    return tn_sin(x) / tn_cos(x);
}

static inline double tn_atan(double x)
{
    bool steep = tn_fabs(x) > 1;
    double t = steep ? 1 / tn_fabs(x) : tn_fabs(x), factor = 1;
    while (t > 0.2) {
        t /= 1 + tn_sqrt(1 + t * t); /* halves the angle */
        factor *= 2;
    }
    double angle = factor * tn_odd_series(t, -t * t);
    return tn_copysign(steep ? TN_HALF_PI - angle : angle, x);
}

static inline double tn_asin(double x)
{
    return tn_atan(x / tn_sqrt((1 - x) * (1 + x)));
}

static inline double tn_acos(double x)
{
    return 2 * tn_atan(tn_sqrt((1 - x) / (1 + x)));
}

/* ---- Hyperbolic functions ---- */

/* In two factors, since exp(x) overflows before the result does. */
static inline double tn_cosh(double x)
{
    double root = tn_exp(tn_fabs(x) / 2);
    return root / 2 * root + 0.5 / root / root;
}

static inline double tn_sinh(double x)
{
    double t = tn_expm1(tn_fabs(x));
    return tn_copysign(tn_fabs(x) < 40 ? (t + t / (t + 1)) / 2 : tn_cosh(x), x);
}

static inline double tn_tanh(double x)
{
    double t = tn_expm1(-2 * tn_fabs(x));
    return tn_copysign(t / (t + 2), x);
}

static inline double tn_acosh(double x)
{
    if (x > 0x1p28)
        return tn_log(x) + (TN_LN2_HIGH + TN_LN2_LOW);
    return x < 1 ? TN_NAN : tn_log1p(x - 1 + tn_sqrt((x - 1) * (x + 1)));
}

static inline double tn_asinh(double x)
{
    double a = tn_fabs(x);
    return tn_copysign(a > 0x1p28 ? tn_acosh(a) : tn_log1p(a + a * a / (1 + tn_sqrt(1 + a * a))), x);
}

static inline double tn_atanh(double x)
{
    double a = tn_fabs(x);
    return a > 1 ? TN_NAN : tn_copysign(tn_log1p(2 * a / (1 - a)) / 2, x);
}

/* ---- The error function ---- */

/* For |x| up to 2: Abramowitz and Stegun 7.1.6, whose terms all have one sign. */
static inline double tn_near_erf(double x)
{
    double sum = 0;
    for (int k = 71; k > 1; k -= 2)
        sum = (1 + sum) * 2 * x * x / k;
    return TN_2_OVER_SQRT_PI * tn_exp(-x * x) * (x + x * sum);
}

/* Beyond that, their continued fraction 7.1.14. */
static inline double tn_erfc(double x)
{
    double a = tn_fabs(x), fraction = a;
    if (a <= 2)
        return 1 - tn_near_erf(x);
    for (int k = 70; k > 0; k--)
        fraction = a + k / (2 * fraction);
    double tail = TN_2_OVER_SQRT_PI / 2 * tn_exp(-a * a) / fraction;
    return x < 0 ? 2 - tail : tail;
}

static inline double tn_erf(double x)
{
    return tn_copysign(tn_fabs(x) <= 2 ? tn_near_erf(x) : 1 - tn_erfc(tn_fabs(x)), x);
}

#endif
