/* The elementwise functions, in double precision and on 64-bit integers. */
#include "runtime/kernels/kernels.h"

#include <math.h>

static double clamp(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double floor_mod(double a, double b)
{
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t integer_power(tn_widened base, tn_widened exponent, bool is_signed)
{
    if (is_signed && exponent.whole < 0 && base.whole != 1 && base.whole != -1)
        return 0;
    uint64_t result = 1;
    for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
        if (exponent.bits & 1)
            result *= base.bits;
    return result;
}

static uint64_t shift_right(tn_widened a, uint64_t count, bool is_signed)
{
    uint64_t sign = is_signed && a.whole < 0 ? UINT64_MAX : 0;
    return count < 64 ? ((a.bits ^ sign) >> count) ^ sign : sign;
}

static bool is_less(tn_widened a, tn_widened b, bool is_signed)
{
    return is_signed ? a.whole < b.whole : a.bits < b.bits;
}

static uint64_t divide(uint32_t function, tn_widened a, tn_widened b, bool is_signed, const char **fault)
{
    if (!b.bits) {
        *fault = TN_DIVIDED_BY_ZERO;
        return 0;
    }
    if (!is_signed)
        return function == TN_FN_DIV ? a.bits / b.bits : a.bits % b.bits;
    if (b.whole == -1) /* the lowest number's quotient overflows */
        return function == TN_FN_DIV ? 0 - a.bits : 0;
    if (function == TN_FN_DIV)
        return (uint64_t)(a.whole / b.whole);
    int64_t rest = a.whole % b.whole;
    return (uint64_t)(function == TN_FN_FLOOR_MOD && rest && (rest < 0) != (b.whole < 0) ? rest + b.whole : rest);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a value may be a designated initialiser */
#define DEFINE_REAL(name, value)                                                                                       \
    static const char *real_##name(const tn_call *call, tn_family family, size_t count, tn_widened *a,                 \
                                   const tn_widened *b)                                                                \
    {                                                                                                                  \
        for (const tn_widened *end = a + count; a != end; a++, b++) {                                                  \
            const double x = a->real, y = b->real, alpha = call->alpha, beta = call->beta;                             \
            (void)family, (void)y, (void)alpha, (void)beta;                                                            \
            *a = (tn_widened){value};                                                                                  \
        }                                                                                                              \
        return NULL;                                                                                                   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_INTEGER(name, value)                                                                                    \
    static const char *integer_##name(const tn_call *call, tn_family family, size_t count, tn_widened *a,              \
                                      const tn_widened *b)                                                             \
    {                                                                                                                  \
        const char *fault = NULL;                                                                                      \
        const bool is_signed = family == TN_SIGNED;                                                                    \
        for (const tn_widened *end = a + count; a != end; a++, b++) {                                                  \
            const tn_widened x = *a, y = *b;                                                                           \
            (void)call, (void)y, (void)is_signed;                                                                      \
            a->bits = (value);                                                                                         \
        }                                                                                                              \
        return fault;                                                                                                  \
    }

TN_FUNCTIONS(TN_SKIP, DEFINE_REAL, DEFINE_INTEGER, TN_SKIP)

#ifndef TN_STANDALONE
tn_kernel_table tn_scalar_kernels = {TN_SCALAR_KERNELS};
#endif
