/* The elementwise functions, in double precision and on 64-bit integers. */
#include "runtime/steps/scalar.h"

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

static uint64_t integer_power(tn_scalar base, tn_scalar exponent, bool is_signed)
{
    if (is_signed && exponent.whole < 0 && base.whole != 1 && base.whole != -1)
        return 0;
    uint64_t result = 1;
    for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
        if (exponent.bits & 1)
            result *= base.bits;
    return result;
}

static uint64_t shift_right(tn_scalar a, uint64_t count, bool is_signed)
{
    uint64_t sign = is_signed && a.whole < 0 ? UINT64_MAX : 0;
    return count < 64 ? ((a.bits ^ sign) >> count) ^ sign : sign;
}

static bool is_less(tn_scalar a, tn_scalar b, bool is_signed)
{
    return is_signed ? a.whole < b.whole : a.bits < b.bits;
}

static uint64_t divide(uint32_t function, tn_scalar a, tn_scalar b, bool is_signed)
{
    if (!is_signed)
        return function == TN_F_DIV ? a.bits / b.bits : a.bits % b.bits;
    if (b.whole == -1) /* the lowest number's quotient overflows */
        return function == TN_F_DIV ? 0 - a.bits : 0;
    if (function == TN_F_DIV)
        return (uint64_t)(a.whole / b.whole);
    int64_t rest = a.whole % b.whole;
    return (uint64_t)(function == TN_F_FLOOR_MOD && rest && (rest < 0) != (b.whole < 0) ? rest + b.whole : rest);
}

/* X(function, the field of the result, its value) */
#define REAL_FUNCTIONS(X)                                                                                              \
    X(NEG, real, -x)                                                                                                   \
    X(ABS, real, fabs(x))                                                                                              \
    X(SQRT, real, sqrt(x))                                                                                             \
    X(EXP, real, exp(x))                                                                                               \
    X(TANH, real, tanh(x))                                                                                             \
    X(ERF, real, erf(x))                                                                                               \
    X(SIGMOID, real, sigmoid(x))                                                                                       \
    X(SOFTSIGN, real, x / (1 + fabs(x)))                                                                               \
    X(CLAMP, real, clamp(x, call->alpha, call->beta))                                                                  \
    X(LEAKY_RELU, real, x < 0 ? call->alpha * x : x)                                                                   \
    X(ELU, real, x < 0 ? call->alpha * expm1(x) : x)                                                                   \
    X(HARD_SIGMOID, real, clamp(call->alpha *x + call->beta, 0, 1))                                                    \
    X(HARD_SWISH, real, clamp(x / 6 + 0.5, 0, 1) * x)                                                                  \
    X(SILU, real, sigmoid(x) * x)                                                                                      \
    X(GELU, real, 0.5 * x * erfc(-x * M_SQRT1_2))                                                                      \
    X(GELU_TANH, real, sigmoid(M_2_SQRTPI *M_SQRT2 *(x + 0.044715 * x * x * x)) * x)                                   \
    X(SOFTPLUS, real, clamp(x, 0, INFINITY) + log1p(exp(-fabs(x))))                                                    \
    X(SIGN, real, isnan(x) ? x : (x > 0) - (x < 0))                                                                    \
    X(FLOOR, real, floor(x))                                                                                           \
    X(CEIL, real, ceil(x))                                                                                             \
    X(ROUND, real, rint(x))                                                                                            \
    X(LOG, real, log(x))                                                                                               \
    X(SIN, real, sin(x))                                                                                               \
    X(COS, real, cos(x))                                                                                               \
    X(TAN, real, tan(x))                                                                                               \
    X(ASIN, real, asin(x))                                                                                             \
    X(ACOS, real, acos(x))                                                                                             \
    X(ATAN, real, atan(x))                                                                                             \
    X(SINH, real, sinh(x))                                                                                             \
    X(COSH, real, cosh(x))                                                                                             \
    X(ASINH, real, asinh(x))                                                                                           \
    X(ACOSH, real, acosh(x))                                                                                           \
    X(ATANH, real, atanh(x))                                                                                           \
    X(ADD, real, x + y)                                                                                                \
    X(SUB, real, x - y)                                                                                                \
    X(MUL, real, (x * y))                                                                                              \
    X(DIV, real, x / y)                                                                                                \
    X(MIN, real, x < y || isnan(x) ? x : y)                                                                            \
    X(MAX, real, x > y || isnan(x) ? x : y)                                                                            \
    X(PRELU, real, x < 0 ? x * y : x)                                                                                  \
    X(POW, real, pow(x, y))                                                                                            \
    X(FLOOR_MOD, real, floor_mod(x, y))                                                                                \
    X(TRUNC_MOD, real, fmod(x, y))                                                                                     \
    X(EQUAL, bits, x == y)                                                                                             \
    X(LESS, bits, x < y)                                                                                               \
    X(LESS_EQUAL, bits, x <= y)

#define INTEGER_FUNCTIONS(X)                                                                                           \
    X(NEG, bits, 0 - x.bits)                                                                                           \
    X(ABS, bits, is_signed &&x.whole < 0 ? 0 - x.bits : x.bits)                                                        \
    X(SIGN, whole, is_signed &&x.whole < 0 ? -1 : x.bits != 0)                                                         \
    X(NOT, bits, family == TN_LOGICAL ? !x.bits : ~x.bits)                                                             \
    X(ADD, bits, x.bits + y.bits)                                                                                      \
    X(SUB, bits, x.bits - y.bits)                                                                                      \
    X(MUL, bits, (x.bits * y.bits))                                                                                    \
    X(MIN, bits, is_less(x, y, is_signed) ? x.bits : y.bits)                                                           \
    X(MAX, bits, is_less(x, y, is_signed) ? y.bits : x.bits)                                                           \
    X(PRELU, bits, is_signed &&x.whole < 0 ? x.bits * y.bits : x.bits)                                                 \
    X(POW, bits, integer_power(x, y, is_signed))                                                                       \
    X(AND, bits, (x.bits & y.bits))                                                                                    \
    X(OR, bits, x.bits | y.bits)                                                                                       \
    X(XOR, bits, x.bits ^ y.bits)                                                                                      \
    X(SHIFT_LEFT, bits, y.bits < 64 ? x.bits << y.bits : 0)                                                            \
    X(SHIFT_RIGHT, bits, shift_right(x, y.bits, is_signed))                                                            \
    X(EQUAL, bits, x.bits == y.bits)                                                                                   \
    X(LESS, bits, is_less(x, y, is_signed))                                                                            \
    X(LESS_EQUAL, bits, !is_less(y, x, is_signed))

/* A loop per function keeps the choice out of the loop. */
#define CASE_OVER(type, left, right, name, field, value)                                                               \
    case TN_F_##name:                                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                                           \
            const type x = (left);                                                                                     \
            const type y = (right);                                                                                    \
            (void)y;                                                                                                   \
            a[i].field = value;                                                                                        \
        }                                                                                                              \
        return NULL;
#define REAL_CASE(name, field, value) CASE_OVER(double, a[i].real, b[i].real, name, field, value)
#define INTEGER_CASE(name, field, value) CASE_OVER(tn_scalar, a[i], b[i], name, field, value)

static const char *apply_to_reals(const tn_call *call, size_t count, tn_scalar *a, const tn_scalar *b)
{
    switch (call->function) {
        REAL_FUNCTIONS(REAL_CASE)
    default:
        return "its function is not defined on floats";
    }
}

static const char *apply_to_integers(uint32_t function, tn_family family, size_t count, tn_scalar *a,
                                     const tn_scalar *b)
{
    bool is_signed = family == TN_SIGNED;
    switch (function) {
        INTEGER_FUNCTIONS(INTEGER_CASE)
    case TN_F_DIV:
    case TN_F_FLOOR_MOD:
    case TN_F_TRUNC_MOD:
        for (size_t i = 0; i < count; i++) {
            if (!b[i].bits)
                return "an integer is divided by zero";
            a[i].bits = divide(function, a[i], b[i], is_signed);
        }
        return NULL;
    default:
        return "its function is not defined on integers";
    }
}

const char *tn_apply_scalars(const tn_call *call, tn_family family, size_t count, tn_scalar *a, const tn_scalar *b)
{
    return family == TN_REAL ? apply_to_reals(call, count, a, b)
                             : apply_to_integers(call->function, family, count, a, b);
}
