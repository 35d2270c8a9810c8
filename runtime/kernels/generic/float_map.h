/* Elementwise kernels. The output may be one of the inputs. */
#ifndef TN_KERNELS_GENERIC_FLOAT_MAP_H
#define TN_KERNELS_GENERIC_FLOAT_MAP_H

#include "runtime/kernels/generic/functions.h"

/* X(function, its value for x with parameters alpha and beta) */
#define UNARY_FUNCTIONS(X)                                                                                             \
    X(IDENTITY, x)                                                                                                     \
    X(NEG, -x)                                                                                                         \
    X(ABS, vf_abs(x))                                                                                                  \
    X(SQRT, vf_sqrt(x))                                                                                                \
    X(EXP, vf_exp(x))                                                                                                  \
    X(TANH, vf_tanh(x))                                                                                                \
    X(ERF, vf_erf(x))                                                                                                  \
    X(SIGMOID, vf_gated(vf_all(1), x))                                                                                 \
    X(SOFTSIGN, x / (vf_all(1) + vf_abs(x)))                                                                           \
    X(CLAMP, vf_clamp(x, alpha, beta))                                                                                 \
    X(LEAKY_RELU, vf_if_less(x, vf_all(0), vf_all(alpha) * x, x))                                                      \
    X(ELU, vf_if_less(x, vf_all(0), vf_all(alpha) * vf_expm1_of_negative(x), x))                                       \
    X(HARD_SIGMOID, vf_clamp(vf_fma(x, vf_all(alpha), vf_all(beta)), 0, 1))                                            \
    X(HARD_SWISH, vf_clamp(vf_fma(x, vf_all(1.0F / 6), vf_all(0.5F)), 0, 1) * x)                                       \
    X(SILU, vf_gated(x, x))                                                                                            \
    X(GELU, vf_gelu(x))                                                                                                \
    X(GELU_TANH, vf_gated(x, vf_fma((x * x), vf_all(0.0713548163F), vf_all(1.59576912F)) * x))                         \
    X(SOFTPLUS, vf_softplus(x))

#define BINARY_FUNCTIONS(X)                                                                                            \
    X(ADD, a + b)                                                                                                      \
    X(SUB, a - b)                                                                                                      \
    X(MUL, (a * b))                                                                                                    \
    X(DIV, a / b)                                                                                                      \
    X(MIN, vf_fold(TN_FOLD_MIN, a, b))                                                                                 \
    X(MAX, vf_fold(TN_FOLD_MAX, a, b))                                                                                 \
    X(PRELU, vf_if_less(a, vf_all(0), (a * b), a))

#define FUNCTION_CASE(name, value)                                                                                     \
    case TN_F_##name:                                                                                                  \
        return value;

TN_SPECIALIZED vf unary_value(int function, vf x, float alpha, float beta)
{
    switch (function) {
        UNARY_FUNCTIONS(FUNCTION_CASE)
    default:
        return vf_all(NAN);
    }
}

TN_SPECIALIZED vf binary_value(int function, vf a, vf b)
{
    switch (function) {
        BINARY_FUNCTIONS(FUNCTION_CASE)
    default:
        return vf_all(NAN);
    }
}

TN_SPECIALIZED void unary_plane(const tn_plane *plane, int function)
{
    const tn_plane p = *plane; /* a copy cannot alias the output, so it stays in registers */
    size_t tail = p.columns % LANES, whole = p.columns - tail;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const float *x = p.a + row * p.a_stride;
        float *y = p.y + row * p.y_stride;
        for (size_t i = 0; i < whole; i += LANES)
            vf_store(y + i, unary_value(function, vf_load(x + i), p.alpha, p.beta));
        if (tail)
            vf_store_part(y + whole, tail, unary_value(function, vf_load_part(x + whole, tail), p.alpha, p.beta));
    }
}

TN_SPECIALIZED void binary_plane(const tn_plane *plane, int function, bool a_repeats, bool b_repeats)
{
    const tn_plane p = *plane;
    size_t tail = p.columns % LANES, whole = p.columns - tail;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const float *a = p.a + row * p.a_stride, *b = p.b + row * p.b_stride;
        float *y = p.y + row * p.y_stride;
        vf repeated = vf_all(a_repeats ? *a : *b);
        for (size_t i = 0; i < whole; i += LANES) {
            vf value =
                binary_value(function, a_repeats ? repeated : vf_load(a + i), b_repeats ? repeated : vf_load(b + i));
            vf_store(y + i, vf_clamp(value, p.alpha, p.beta));
        }
        if (tail) {
            vf value = binary_value(function, a_repeats ? repeated : vf_load_part(a + whole, tail),
                                    b_repeats ? repeated : vf_load_part(b + whole, tail));
            vf_store_part(y + whole, tail, vf_clamp(value, p.alpha, p.beta));
        }
    }
}

#define DEFINE_UNARY(name, value)                                                                                      \
    static void map_##name(const tn_plane *plane)                                                                      \
    {                                                                                                                  \
        unary_plane(plane, TN_F_##name);                                                                               \
    }
#define DEFINE_BINARY(name, value)                                                                                     \
    static void map_##name(const tn_plane *plane)                                                                      \
    {                                                                                                                  \
        if (plane->a_repeats)                                                                                          \
            binary_plane(plane, TN_F_##name, true, false);                                                             \
        else if (plane->b_repeats)                                                                                     \
            binary_plane(plane, TN_F_##name, false, true);                                                             \
        else                                                                                                           \
            binary_plane(plane, TN_F_##name, false, false);                                                            \
    }
#define LIST_UNARY(name, value) [TN_F_##name] = map_##name,
#define LIST_BINARY(name, value) [TN_F_##name - TN_F_ADD] = map_##name,

UNARY_FUNCTIONS(DEFINE_UNARY)
BINARY_FUNCTIONS(DEFINE_BINARY)

#endif
