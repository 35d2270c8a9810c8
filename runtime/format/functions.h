/* The elementwise functions. Bundles store their places in this list, so add new ones at its end. */
#ifndef TN_FORMAT_FUNCTIONS_H
#define TN_FORMAT_FUNCTIONS_H

#include <stdint.h>

/* Each function has F(name, operands), and a formula in x, y, alpha and beta for each kernel that it has:
 *   R   on doubles, for every float type; a comparison sets .bits
 *   I   on 64-bit integers and on bools, as tn_widened
 *   V   on vectors of float32, in the operations of kernels/generic/. R serves where there is none
 * The identity converts between types, and SELECT is a ? b : c. ROUND takes ties to even, and in MIN and MAX a NaN
 * wins. Integers wrap; their division goes towards zero, and by zero is an error; a negative power of any but 1 and -1
 * is 0. FLOOR_MOD has the divisor's sign and TRUNC_MOD the dividend's. A shift by a count that is negative or too large
 * moves every bit out. */
/* clang-format off */
#define TN_FUNCTIONS(F, R, I, V)                                                                                       \
    F(IDENTITY, 1) V(IDENTITY, x)                                                                                      \
    F(NEG, 1) R(NEG, -x) I(NEG, 0 - x.bits) V(NEG, -x)                                                                 \
    F(ABS, 1) R(ABS, fabs(x)) I(ABS, is_signed && x.whole < 0 ? 0 - x.bits : x.bits) V(ABS, vf_abs(x))                 \
    F(SIGN, 1) R(SIGN, isnan(x) ? x : (x > 0) - (x < 0)) I(SIGN, is_signed && x.whole < 0 ? UINT64_MAX : x.bits != 0)  \
        V(SIGN, vf_sign(x))                                                                                            \
    F(FLOOR, 1) R(FLOOR, floor(x)) V(FLOOR, vf_floor(x))                                                               \
    F(CEIL, 1) R(CEIL, ceil(x)) V(CEIL, -vf_floor(-x))                                                                 \
    F(ROUND, 1) R(ROUND, rint(x)) V(ROUND, vf_round(x))                                                                \
    F(SQRT, 1) R(SQRT, sqrt(x)) V(SQRT, vf_sqrt(x))                                                                    \
    F(EXP, 1) R(EXP, exp(x)) V(EXP, vf_exp(x))                                                                         \
    F(LOG, 1) R(LOG, log(x)) V(LOG, vf_log(x))                                                                         \
    F(SIN, 1) R(SIN, sin(x)) V(SIN, vf_circular(TN_FN_SIN, x))                                                         \
    F(COS, 1) R(COS, cos(x)) V(COS, vf_circular(TN_FN_COS, x))                                                         \
    F(TAN, 1) R(TAN, tan(x)) V(TAN, vf_circular(TN_FN_TAN, x))                                                         \
    F(ASIN, 1) R(ASIN, asin(x)) V(ASIN, vf_asin(x))                                                                    \
    F(ACOS, 1) R(ACOS, acos(x)) V(ACOS, vf_acos(x))                                                                    \
    F(ATAN, 1) R(ATAN, atan(x)) V(ATAN, vf_atan(x))                                                                    \
    F(SINH, 1) R(SINH, sinh(x))                                                                                        \
    F(COSH, 1) R(COSH, cosh(x))                                                                                        \
    F(TANH, 1) R(TANH, tanh(x)) V(TANH, vf_tanh(x))                                                                    \
    F(ASINH, 1) R(ASINH, asinh(x))                                                                                     \
    F(ACOSH, 1) R(ACOSH, acosh(x))                                                                                     \
    F(ATANH, 1) R(ATANH, atanh(x))                                                                                     \
    F(ERF, 1) R(ERF, erf(x)) V(ERF, vf_erf(x))                                                                         \
    F(SIGMOID, 1) R(SIGMOID, sigmoid(x)) V(SIGMOID, vf_gated(vf_all(1), x))                                            \
    F(SOFTPLUS, 1) R(SOFTPLUS, clamp(x, 0, INFINITY) + log1p(exp(-fabs(x)))) V(SOFTPLUS, vf_softplus(x))               \
    F(SOFTSIGN, 1) R(SOFTSIGN, x / (1 + fabs(x))) V(SOFTSIGN, x / (vf_all(1) + vf_abs(x)))                             \
    F(CLAMP, 1) R(CLAMP, clamp(x, alpha, beta)) V(CLAMP, vf_clamp(x, alpha, beta))                                     \
    F(LEAKY_RELU, 1) R(LEAKY_RELU, x < 0 ? alpha * x : x)                                                              \
        V(LEAKY_RELU, vf_if_less(x, vf_all(0), vf_all(alpha) * x, x))                                                  \
    F(ELU, 1) R(ELU, x < 0 ? alpha * expm1(x) : x)                                                                     \
        V(ELU, vf_if_less(x, vf_all(0), vf_all(alpha) * vf_expm1_of_negative(x), x))                                   \
    F(HARD_SIGMOID, 1) R(HARD_SIGMOID, clamp(alpha * x + beta, 0, 1))                                                  \
        V(HARD_SIGMOID, vf_clamp(vf_fma(x, vf_all(alpha), vf_all(beta)), 0, 1))                                        \
    F(HARD_SWISH, 1) R(HARD_SWISH, clamp(x / 6 + 0.5, 0, 1) * x)                                                       \
        V(HARD_SWISH, vf_clamp(vf_fma(x, vf_all(1.0F / 6), vf_all(0.5F)), 0, 1) * x)                                   \
    F(SILU, 1) R(SILU, sigmoid(x) * x) V(SILU, vf_gated(x, x))                                                         \
    F(GELU, 1) R(GELU, 0.5 * x * erfc(-x * M_SQRT1_2)) V(GELU, vf_gelu(x))                                             \
    F(GELU_TANH, 1) R(GELU_TANH, sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x)) * x)                       \
        V(GELU_TANH, vf_gated(x, vf_fma(x * x, vf_all(0.0713548163F), vf_all(1.59576912F)) * x))                       \
    F(NOT, 1) I(NOT, family == TN_LOGICAL ? !x.bits : ~x.bits)                                                         \
    F(ADD, 2) R(ADD, x + y) I(ADD, x.bits + y.bits) V(ADD, x + y)                                                      \
    F(SUB, 2) R(SUB, x - y) I(SUB, x.bits - y.bits) V(SUB, x - y)                                                      \
    F(MUL, 2) R(MUL, x * y) I(MUL, x.bits * y.bits) V(MUL, x * y)                                                      \
    F(DIV, 2) R(DIV, x / y) I(DIV, divide(TN_FN_DIV, x, y, is_signed, &fault)) V(DIV, x / y)                           \
    F(POW, 2) R(POW, pow(x, y)) I(POW, integer_power(x, y, is_signed)) V(POW, vf_pow(x, y))                            \
    F(MIN, 2) R(MIN, x < y || isnan(x) ? x : y) I(MIN, is_less(x, y, is_signed) ? x.bits : y.bits)                     \
        V(MIN, vf_fold(TN_FOLD_MIN, x, y))                                                                             \
    F(MAX, 2) R(MAX, x > y || isnan(x) ? x : y) I(MAX, is_less(x, y, is_signed) ? y.bits : x.bits)                     \
        V(MAX, vf_fold(TN_FOLD_MAX, x, y))                                                                             \
    F(FLOOR_MOD, 2) R(FLOOR_MOD, floor_mod(x, y)) I(FLOOR_MOD, divide(TN_FN_FLOOR_MOD, x, y, is_signed, &fault))       \
        V(FLOOR_MOD, vf_floor_mod(x, y))                                                                               \
    F(TRUNC_MOD, 2) R(TRUNC_MOD, fmod(x, y)) I(TRUNC_MOD, divide(TN_FN_TRUNC_MOD, x, y, is_signed, &fault))            \
        V(TRUNC_MOD, vf_trunc_mod(x, y))                                                                               \
    F(PRELU, 2) R(PRELU, x < 0 ? x * y : x) I(PRELU, is_signed && x.whole < 0 ? x.bits * y.bits : x.bits)              \
        V(PRELU, vf_if_less(x, vf_all(0), x * y, x))                                                                   \
    F(AND, 2) I(AND, x.bits & y.bits)                                                                                  \
    F(OR, 2) I(OR, x.bits | y.bits)                                                                                    \
    F(XOR, 2) I(XOR, x.bits ^ y.bits)                                                                                  \
    F(SHIFT_LEFT, 2) I(SHIFT_LEFT, y.bits < 64 ? x.bits << y.bits : 0)                                                 \
    F(SHIFT_RIGHT, 2) I(SHIFT_RIGHT, shift_right(x, y.bits, is_signed))                                                \
    F(EQUAL, 2) R(EQUAL, .bits = x == y) I(EQUAL, x.bits == y.bits)                                                    \
    F(LESS, 2) R(LESS, .bits = x < y) I(LESS, is_less(x, y, is_signed))                                                \
    F(LESS_EQUAL, 2) R(LESS_EQUAL, .bits = x <= y) I(LESS_EQUAL, !is_less(y, x, is_signed))                            \
    F(SELECT, 3)
/* clang-format on */

#define TN_SKIP(...)
#define TN_NUMBER_FUNCTION(name, operands) TN_FN_##name,
#define TN_COUNT_OPERANDS(name, operands) operands,

typedef enum tn_function {
    TN_FUNCTIONS(TN_NUMBER_FUNCTION, TN_SKIP, TN_SKIP, TN_SKIP) TN_FN_COUNT
} tn_function;

/* 0 if there is no such function. */
static inline int tn_operand_count(uint32_t function)
{
    static const uint8_t counts[] = {TN_FUNCTIONS(TN_COUNT_OPERANDS, TN_SKIP, TN_SKIP, TN_SKIP)};
    return function < TN_FN_COUNT ? counts[function] : 0;
}

/* The functions to, from and on quantised activations, which are uint8 or int16. docs/int8-arithmetic.md defines them
 * to the bit. */
enum {
    TN_BYTES_QUANTIZE = 256, /* from float32: the real result is x / alpha, and the byte is then flipped */
    TN_BYTES_DEQUANTIZE,     /* to float32: ((x ^ flip) - zeros[0]) * alpha */
    TN_BYTES_FLIP,           /* x ^ flip */
    TN_BYTES_LOOKUP,         /* y[x], where the second operand is a table of 256 bytes */
    TN_BYTES_ADD,            /* the real result is (x - zeros[0]) * alpha + (y - zeros[1]) * beta */
    TN_BYTES_MUL,            /* or (x - zeros[0]) * (y - zeros[1]) * alpha */
    TN_BYTES_SCALE,          /* or x * y, where both are float32 */
    TN_BYTES_GATE,           /* or (x - zeros[0]) * y, where y is float32 */
    TN_SHORTS_QUANTIZE,      /* from float32: round(clamp(x / alpha)), and NaN becomes the lowest int16 */
    TN_SHORTS_DEQUANTIZE,    /* to float32: x * alpha */
    TN_QUANTIZED_END
};

/* A real result r becomes round(clamp(r, low - zero, high - zero)) + zero, with ties to even, and NaN becomes low. */
typedef struct tn_byte_range {
    uint8_t zero, low, high;
    uint8_t flip; /* for the functions that name it: 128 converts between int8 and uint8 */
} tn_byte_range;

/* A function with its parameters. A vector function of two operands clamps its result to [alpha, beta]. */
typedef struct tn_call {
    uint16_t function;
    uint8_t zeros[2];
    float alpha, beta;
    tn_byte_range range;
} tn_call;

#endif
