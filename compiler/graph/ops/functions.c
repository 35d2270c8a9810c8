/* One row for each elementwise function, after the references that the rows name. */
#include "compiler/graph/ops/functions.h"

#include <math.h>

typedef tn_real_operands reals;
typedef tn_integer_operands integers;

/* ---- The reference on floats ---- */

/* Unlike fmin and fmax, these keep a NaN. */
static double lesser(double x, double y)
{
    return x < y || isnan(x) ? x : y;
}

static double greater(double x, double y)
{
    return x > y || isnan(x) ? x : y;
}

static double real_identity(const reals *v)
{
    return v->x;
}

static double real_neg(const reals *v)
{
    return -v->x;
}

static double real_sign(const reals *v)
{
    if (isnan(v->x))
        return v->x;
    return (v->x > 0) - (v->x < 0);
}

static double real_sigmoid(const reals *v)
{
    return 1 / (1 + exp(-v->x));
}

static double real_softplus(const reals *v)
{
    return greater(v->x, 0) + log1p(exp(-fabs(v->x)));
}

static double real_softsign(const reals *v)
{
    return v->x / (1 + fabs(v->x));
}

static double real_clamp(const reals *v)
{
    return lesser(greater(v->x, v->alpha), v->beta);
}

static double real_leaky_relu(const reals *v)
{
    return v->x < 0 ? v->alpha * v->x : v->x;
}

static double real_elu(const reals *v)
{
    return v->x < 0 ? v->alpha * expm1(v->x) : v->x;
}

static double real_hard_sigmoid(const reals *v)
{
    return lesser(greater(v->alpha * v->x + v->beta, 0), 1);
}

static double real_hard_swish(const reals *v)
{
    return v->x * lesser(greater(v->x / 6 + 0.5, 0), 1);
}

static double real_silu(const reals *v)
{
    return v->x * real_sigmoid(v);
}

static double real_gelu(const reals *v)
{
    return v->x / 2 * erfc(-v->x * M_SQRT1_2);
}

static double real_gelu_tanh(const reals *v)
{
    /* x / 2 * (1 + tanh(u)), in a form that does not cancel for negative x. */
    double u = sqrt(M_2_PI) * (v->x + 0.044715 * v->x * v->x * v->x);
    return v->x / (1 + exp(-2 * u));
}

static double real_add(const reals *v)
{
    return v->x + v->y;
}

static double real_sub(const reals *v)
{
    return v->x - v->y;
}

static double real_mul(const reals *v)
{
    return v->x * v->y;
}

static double real_div(const reals *v)
{
    return v->x / v->y;
}

static double real_pow(const reals *v)
{
    return pow(v->x, v->y);
}

static double real_min(const reals *v)
{
    return lesser(v->x, v->y);
}

static double real_max(const reals *v)
{
    return greater(v->x, v->y);
}

static double real_trunc_mod(const reals *v)
{
    return fmod(v->x, v->y);
}

static double real_floor_mod(const reals *v)
{
    double rest = fmod(v->x, v->y);
    if (rest == 0)
        return copysign(0, v->y);
    return (rest < 0) != (v->y < 0) ? rest + v->y : rest;
}

static double real_prelu(const reals *v)
{
    return v->x < 0 ? v->x * v->y : v->x;
}

static double real_equal(const reals *v)
{
    return v->x == v->y;
}

static double real_less(const reals *v)
{
    return v->x < v->y;
}

static double real_less_equal(const reals *v)
{
    return v->x <= v->y;
}

/* ---- The reference on integers ---- */

static bool is_negative(const integers *v, uint64_t number)
{
    return v->is_signed && (int64_t)number < 0;
}

static uint64_t int_identity(const integers *v)
{
    return v->x;
}

static uint64_t int_neg(const integers *v)
{
    return 0 - v->x;
}

static uint64_t int_abs(const integers *v)
{
    return is_negative(v, v->x) ? 0 - v->x : v->x;
}

static uint64_t int_sign(const integers *v)
{
    return is_negative(v, v->x) ? UINT64_MAX : v->x != 0;
}

static uint64_t int_not(const integers *v)
{
    return v->is_bool ? !v->x : ~v->x;
}

static uint64_t int_add(const integers *v)
{
    return v->x + v->y;
}

static uint64_t int_sub(const integers *v)
{
    return v->x - v->y;
}

static uint64_t int_mul(const integers *v)
{
    return v->x * v->y;
}

static uint64_t int_div(const integers *v)
{
    if (!v->is_signed)
        return v->x / v->y;
    /* The lowest number over -1 overflows. */
    return v->y == UINT64_MAX ? 0 - v->x : (uint64_t)((int64_t)v->x / (int64_t)v->y);
}

static uint64_t int_trunc_mod(const integers *v)
{
    return v->x - int_div(v) * v->y;
}

static uint64_t int_floor_mod(const integers *v)
{
    uint64_t rest = int_trunc_mod(v);
    return rest && is_negative(v, rest) != is_negative(v, v->y) ? rest + v->y : rest;
}

static uint64_t int_pow(const integers *v)
{
    if (is_negative(v, v->y) && int_abs(v) != 1)
        return 0;
    uint64_t power = 1;
    for (uint64_t base = v->x, exponent = v->y; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static uint64_t int_equal(const integers *v)
{
    return v->x == v->y;
}

static uint64_t int_less(const integers *v)
{
    return v->is_signed ? (int64_t)v->x < (int64_t)v->y : v->x < v->y;
}

static uint64_t int_less_equal(const integers *v)
{
    return int_less(v) || v->x == v->y;
}

static uint64_t int_min(const integers *v)
{
    return int_less(v) ? v->x : v->y;
}

static uint64_t int_max(const integers *v)
{
    return int_less(v) ? v->y : v->x;
}

static uint64_t int_prelu(const integers *v)
{
    return is_negative(v, v->x) ? v->x * v->y : v->x;
}

static uint64_t int_and(const integers *v)
{
    return v->x & v->y;
}

static uint64_t int_or(const integers *v)
{
    return v->x | v->y;
}

static uint64_t int_xor(const integers *v)
{
    return v->x ^ v->y;
}

static uint64_t int_shift_left(const integers *v)
{
    return v->y < 64 ? v->x << v->y : 0;
}

static uint64_t int_shift_right(const integers *v)
{
    uint64_t sign = is_negative(v, v->x) ? UINT64_MAX : 0;
    return v->y < 64 ? ((v->x ^ sign) >> v->y) ^ sign : sign;
}

/* ---- The spans of tables ---- */

static tn_interval clamp_span(const tn_elementwise_attrs *f)
{
    return (tn_interval){f->alpha, f->beta};
}

static tn_interval hard_sigmoid_span(const tn_elementwise_attrs *f)
{
    return f->alpha > 0 ? (tn_interval){-f->beta / f->alpha, (1 - f->beta) / f->alpha}
                        : (tn_interval){-INFINITY, INFINITY};
}

static const tn_function_definition functions[TN_FN_COUNT] = {
    [TN_FN_IDENTITY] = {"identity", TN_ANY_DTYPE, .real = real_identity, .integer = int_identity,
                        .onnx = {"Identity", TN_ONNX_ANY}},
    [TN_FN_NEG] = {"neg", TN_NUMBERS, .real = real_neg, .integer = int_neg, .onnx = {"Neg", TN_ONNX_COMMON}},
    [TN_FN_ABS] = {"abs", TN_NUMBERS, .library = fabs, .integer = int_abs, .onnx = {"Abs", TN_ONNX_WIDE}},
    [TN_FN_SIGN] = {"sign", TN_NUMBERS, .real = real_sign, .integer = int_sign, .traits = TN_HAS_STEPS,
                    .onnx = {"Sign", TN_ONNX_WIDE}},
    [TN_FN_FLOOR] = {"floor", TN_FLOATS, .library = floor, .traits = TN_HAS_STEPS, .onnx = {"Floor", TN_ONNX_REALS}},
    [TN_FN_CEIL] = {"ceil", TN_FLOATS, .library = ceil, .traits = TN_HAS_STEPS, .onnx = {"Ceil", TN_ONNX_REALS}},
    [TN_FN_ROUND] = {"round", TN_FLOATS, .library = nearbyint, .traits = TN_HAS_STEPS,
                     .onnx = {"Round", TN_ONNX_REALS}},
    [TN_FN_SQRT] = {"sqrt", TN_FLOATS, .library = sqrt, .onnx = {"Sqrt", TN_ONNX_REALS}},
    [TN_FN_EXP] = {"exp", TN_FLOATS, .library = exp, .traits = TN_INEXACT, .onnx = {"Exp", TN_ONNX_REALS}},
    [TN_FN_LOG] = {"log", TN_FLOATS, .library = log, .onnx = {"Log", TN_ONNX_REALS}},
    [TN_FN_SIN] = {"sin", TN_FLOATS, .library = sin, .onnx = {"Sin", TN_ONNX_REALS}},
    [TN_FN_COS] = {"cos", TN_FLOATS, .library = cos, .onnx = {"Cos", TN_ONNX_REALS}},
    [TN_FN_TAN] = {"tan", TN_FLOATS, .library = tan, .onnx = {"Tan", TN_ONNX_SINGLE}},
    [TN_FN_ASIN] = {"asin", TN_FLOATS, .library = asin, .onnx = {"Asin", TN_ONNX_SINGLE}},
    [TN_FN_ACOS] = {"acos", TN_FLOATS, .library = acos, .onnx = {"Acos", TN_ONNX_SINGLE}},
    [TN_FN_ATAN] = {"atan", TN_FLOATS, .library = atan, .onnx = {"Atan", TN_ONNX_SINGLE}},
    [TN_FN_SINH] = {"sinh", TN_FLOATS, .library = sinh, .onnx = {"Sinh", TN_ONNX_SINGLE}},
    [TN_FN_COSH] = {"cosh", TN_FLOATS, .library = cosh, .onnx = {"Cosh", TN_ONNX_SINGLE}},
    [TN_FN_TANH] = {"tanh", TN_FLOATS, .library = tanh, .traits = TN_INEXACT, .table = {-4, 4},
                    .onnx = {"Tanh", TN_ONNX_REALS, .cells = TN_IN_ANY_CELL}},
    [TN_FN_ASINH] = {"asinh", TN_FLOATS, .library = asinh, .onnx = {"Asinh", TN_ONNX_SINGLE}},
    [TN_FN_ACOSH] = {"acosh", TN_FLOATS, .library = acosh, .onnx = {"Acosh", TN_ONNX_SINGLE}},
    [TN_FN_ATANH] = {"atanh", TN_FLOATS, .library = atanh, .onnx = {"Atanh", TN_ONNX_SINGLE}},
    [TN_FN_ERF] = {"erf", TN_FLOATS, .library = erf, .onnx = {"Erf", TN_ONNX_SINGLE}},
    [TN_FN_SIGMOID] = {"sigmoid", TN_FLOATS, .real = real_sigmoid, .traits = TN_INEXACT, .table = {-8, 8},
                       .onnx = {"Sigmoid", TN_ONNX_REALS, .cells = TN_IN_ANY_CELL}},
    [TN_FN_SOFTPLUS] = {"softplus", TN_FLOATS, .real = real_softplus, .table = {-8, INFINITY},
                        .onnx = {"Softplus", TN_ONNX_SINGLE}},
    [TN_FN_SOFTSIGN] = {"softsign", TN_FLOATS, .real = real_softsign, .table = {-INFINITY, INFINITY},
                        .onnx = {"Softsign", TN_ONNX_SINGLE, .cells = TN_IN_GATED_CELLS}},
    [TN_FN_CLAMP] = {"clamp", TN_FLOATS, .real = real_clamp, .parameters = 2, .traits = TN_CLAMPS,
                     .table_for = clamp_span, .onnx = {"Clip", TN_ONNX_REALS}},
    [TN_FN_LEAKY_RELU] = {"leaky_relu", TN_FLOATS, .real = real_leaky_relu, .parameters = 1, .traits = TN_PASSES_GAIN,
                          .table = {-INFINITY, INFINITY},
                          .onnx = {"LeakyRelu", TN_ONNX_SINGLE, .parameters = {"alpha"}, .cells = TN_IN_GATED_CELLS}},
    [TN_FN_ELU] = {"elu", TN_FLOATS, .real = real_elu, .parameters = 1, .table = {-8, INFINITY},
                   .onnx = {"Elu", TN_ONNX_SINGLE, .parameters = {"alpha"}, .cells = TN_IN_GATED_CELLS}},
    [TN_FN_HARD_SIGMOID] = {"hard_sigmoid", TN_FLOATS, .real = real_hard_sigmoid, .parameters = 2,
                            .table_for = hard_sigmoid_span,
                            .onnx = {"HardSigmoid", TN_ONNX_SINGLE, .parameters = {"alpha", "beta"},
                                     .cells = TN_IN_GATED_CELLS}},
    [TN_FN_HARD_SWISH] = {"hard_swish", TN_FLOATS, .real = real_hard_swish, .table = {-3, INFINITY},
                          .onnx = {"HardSwish", TN_ONNX_SINGLE, .opset = 14}},
    [TN_FN_SILU] = {"silu", TN_FLOATS, .real = real_silu, .table = {-8, INFINITY}, .onnx = {NULL, TN_ONNX_REALS}},
    [TN_FN_GELU] = {"gelu", TN_FLOATS, .real = real_gelu, .table = {-4, INFINITY},
                    .onnx = {"Gelu", TN_ONNX_SINGLE, .opset = 20}},
    [TN_FN_GELU_TANH] = {"gelu_tanh", TN_FLOATS, .real = real_gelu_tanh, .table = {-4, INFINITY},
                         .onnx = {"Gelu", TN_ONNX_SINGLE, .attribute = "approximate", .text = "tanh", .opset = 20}},
    [TN_FN_NOT] = {"not", TN_INTEGERS | TN_BOOLS, .integer = int_not,
                   .onnx = {"Not", TN_ONNX_ANY, .bitwise = "BitwiseNot"}},
    [TN_FN_ADD] = {"add", TN_NUMBERS, .real = real_add, .integer = int_add,
                   .traits = TN_COMMUTES | TN_PASSES_GAIN | TN_HAS_INT_BINARY | TN_SCALES_OR_SHIFTS,
                   .onnx = {"Add", TN_ONNX_WIDE}},
    [TN_FN_SUB] = {"sub", TN_NUMBERS, .real = real_sub, .integer = int_sub,
                   .traits = TN_PASSES_GAIN | TN_HAS_INT_BINARY | TN_SCALES_OR_SHIFTS, .onnx = {"Sub", TN_ONNX_WIDE}},
    [TN_FN_MUL] = {"mul", TN_NUMBERS, .real = real_mul, .integer = int_mul,
                   .traits = TN_COMMUTES | TN_HAS_INT_BINARY | TN_SCALES_OR_SHIFTS, .onnx = {"Mul", TN_ONNX_WIDE}},
    [TN_FN_DIV] = {"div", TN_NUMBERS, .real = real_div, .integer = int_div, .traits = TN_DIVIDES | TN_SCALES_OR_SHIFTS,
                   .onnx = {"Div", TN_ONNX_WIDE}},
    [TN_FN_POW] = {"pow", TN_NUMBERS, .real = real_pow, .integer = int_pow, .onnx = {"Pow", TN_ONNX_COMMON}},
    [TN_FN_MIN] = {"min", TN_ANY_DTYPE, .real = real_min, .integer = int_min, .traits = TN_COMMUTES | TN_CLAMPS,
                   .onnx = {"Min", TN_ONNX_WIDE | TN_ONNX_BYTES}},
    [TN_FN_MAX] = {"max", TN_ANY_DTYPE, .real = real_max, .integer = int_max, .traits = TN_COMMUTES | TN_CLAMPS,
                   .onnx = {"Max", TN_ONNX_WIDE | TN_ONNX_BYTES}},
    [TN_FN_FLOOR_MOD] = {"floor_mod", TN_NUMBERS, .real = real_floor_mod, .integer = int_floor_mod,
                         .traits = TN_DIVIDES | TN_HAS_STEPS, .onnx = {"Mod", TN_ONNX_WIDE}},
    [TN_FN_TRUNC_MOD] = {"trunc_mod", TN_NUMBERS, .real = real_trunc_mod, .integer = int_trunc_mod,
                         .traits = TN_DIVIDES | TN_HAS_STEPS, .onnx = {"Mod", TN_ONNX_WIDE, .attribute = "fmod"}},
    [TN_FN_PRELU] = {"prelu", TN_NUMBERS, .real = real_prelu, .integer = int_prelu, .onnx = {"PRelu", TN_ONNX_WIDE}},
    [TN_FN_AND] = {"and", TN_INTEGERS | TN_BOOLS, .integer = int_and,
                   .onnx = {"And", TN_ONNX_ANY, .bitwise = "BitwiseAnd"}},
    [TN_FN_OR] = {"or", TN_INTEGERS | TN_BOOLS, .integer = int_or, .onnx = {"Or", TN_ONNX_ANY, .bitwise = "BitwiseOr"}},
    [TN_FN_XOR] = {"xor", TN_INTEGERS | TN_BOOLS, .integer = int_xor,
                   .onnx = {"Xor", TN_ONNX_ANY, .bitwise = "BitwiseXor"}},
    [TN_FN_SHIFT_LEFT] = {"shift_left", TN_INTEGERS, .integer = int_shift_left,
                          .onnx = {"BitShift", TN_ONNX_ANY, .attribute = "direction", .text = "LEFT"}},
    [TN_FN_SHIFT_RIGHT] = {"shift_right", TN_INTEGERS, .integer = int_shift_right,
                           .onnx = {"BitShift", TN_ONNX_ANY, .attribute = "direction", .text = "RIGHT"}},
    [TN_FN_EQUAL] = {"equal", TN_ANY_DTYPE, .real = real_equal, .integer = int_equal,
                     .traits = TN_COMPARES | TN_HAS_STEPS, .onnx = {"Equal", TN_ONNX_COMMON | TN_DTYPE(BOOL)}},
    [TN_FN_LESS] = {"less", TN_ANY_DTYPE, .real = real_less, .integer = int_less, .traits = TN_COMPARES | TN_HAS_STEPS,
                    .onnx = {"Less", TN_ONNX_WIDE}},
    [TN_FN_LESS_EQUAL] = {"less_equal", TN_ANY_DTYPE, .real = real_less_equal, .integer = int_less_equal,
                          .traits = TN_COMPARES | TN_HAS_STEPS, .onnx = {"LessOrEqual", TN_ONNX_WIDE}},
    [TN_FN_SELECT] = {"select", TN_ANY_DTYPE, .onnx = {"Where", TN_ONNX_COMMON | TN_DTYPE(UINT8)}},
};

const tn_function_definition *tn_function_definition_of(tn_function function)
{
    return &functions[function];
}
