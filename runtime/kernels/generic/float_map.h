/* Elementwise kernels. The output may be one of the inputs. */
#ifndef TN_KERNELS_GENERIC_FLOAT_MAP_H
#define TN_KERNELS_GENERIC_FLOAT_MAP_H

#include "runtime/kernels/generic/elementary.h"

#define FUNCTION_CASE(name, value)                                                                                     \
    case TN_FN_##name:                                                                                                 \
        return value;

TN_SPECIALIZED vf function_value(int function, vf x, vf y, float alpha, float beta)
{
    switch (function) {
        TN_FUNCTIONS(TN_SKIP, TN_SKIP, TN_SKIP, FUNCTION_CASE)
    default:
        return vf_all(NAN);
    }
}

TN_SPECIALIZED vf unary_value(int function, vf x, const tn_call *call)
{
    return function_value(function, x, x, call->alpha, call->beta);
}

TN_SPECIALIZED vf binary_value(int function, vf x, vf y, const tn_call *call)
{
    return vf_clamp(function_value(function, x, y, 0, 0), call->alpha, call->beta);
}

TN_SPECIALIZED void map_together(int function, const float *x, float *y)
{
    vf values[MOST_TOGETHER];
    TN_UNROLL
    for (size_t v = 0; v < MOST_TOGETHER; v++)
        values[v] = vf_load(x + v * LANES);
    if (function == TN_FN_GELU)
        vf_gelus(values, MOST_TOGETHER);
    else
        vf_sigmoids(values, MOST_TOGETHER);
    TN_UNROLL
    for (size_t v = 0; v < MOST_TOGETHER; v++)
        vf_store(y + v * LANES, function == TN_FN_SILU ? (vf)(vf_load(x + v * LANES) * values[v]) : values[v]);
}

TN_SPECIALIZED void unary_plane(const tn_plane *plane, int function)
{
    const tn_plane p = *plane; /* a copy cannot alias the output, so it stays in registers */
    const bool is_long = LANES > 1 && (function == TN_FN_GELU || function == TN_FN_SIGMOID || function == TN_FN_SILU);
    size_t tail = p.columns % LANES, whole = p.columns - tail;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const float *x = (const float *)p.a + row * p.a_stride;
        float *y = (float *)p.y + row * p.y_stride;
        size_t i = 0;
        for (const size_t group = (size_t)MOST_TOGETHER * LANES; is_long && i + group <= whole; i += group)
            map_together(function, x + i, y + i);
        for (; i < whole; i += LANES)
            vf_store(y + i, unary_value(function, vf_load(x + i), &p.call));
        if (tail)
            vf_store_part(y + whole, tail, unary_value(function, vf_load_part(x + whole, tail), &p.call));
    }
}

TN_SPECIALIZED void binary_plane(const tn_plane *plane, int function, bool a_repeats, bool b_repeats)
{
    const tn_plane p = *plane;
    size_t tail = p.columns % LANES, whole = p.columns - tail;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const float *a = (const float *)p.a + row * p.a_stride, *b = (const float *)p.b + row * p.b_stride;
        float *y = (float *)p.y + row * p.y_stride;
        vf repeated = vf_all(a_repeats ? *a : *b);
        for (size_t i = 0; i < whole; i += LANES)
            vf_store(y + i, binary_value(function, a_repeats ? repeated : vf_load(a + i),
                                         b_repeats ? repeated : vf_load(b + i), &p.call));
        if (tail)
            vf_store_part(y + whole, tail,
                          binary_value(function, a_repeats ? repeated : vf_load_part(a + whole, tail),
                                       b_repeats ? repeated : vf_load_part(b + whole, tail), &p.call));
    }
}

#define NAME_OPERAND_COUNT(name, operands) OPERANDS_OF_##name = (operands),
enum {
    TN_FUNCTIONS(NAME_OPERAND_COUNT, TN_SKIP, TN_SKIP, TN_SKIP)
};

#define DEFINE_MAP(name, value)                                                                                        \
    static void map_##name(const tn_plane *plane)                                                                      \
    {                                                                                                                  \
        if (OPERANDS_OF_##name == 1)                                                                                   \
            unary_plane(plane, TN_FN_##name);                                                                          \
        else if (plane->a_repeats)                                                                                     \
            binary_plane(plane, TN_FN_##name, true, false);                                                            \
        else if (plane->b_repeats)                                                                                     \
            binary_plane(plane, TN_FN_##name, false, true);                                                            \
        else                                                                                                           \
            binary_plane(plane, TN_FN_##name, false, false);                                                           \
    }
TN_FUNCTIONS(TN_SKIP, TN_SKIP, TN_SKIP, DEFINE_MAP)

#endif
