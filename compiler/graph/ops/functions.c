#include "compiler/graph/ops/functions.h"

#include <math.h>

typedef struct reals {
    double x, y, alpha, beta;
} reals;

/* Widened to 64 bits, and unsigned so that they wrap. */
typedef struct integers {
    uint64_t x, y;
    bool is_signed, is_bool;
} integers;

/* Unlike fmin and fmax, these keep a NaN. */
static double lesser(double x, double y)
{
    return x < y || isnan(x) ? x : y;
}

static double greater(double x, double y)
{
    return x > y || isnan(x) ? x : y;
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

static bool is_negative(const integers *v, uint64_t number)
{
    return v->is_signed && (int64_t)number < 0;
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

typedef struct function_definition {
    const char *name;
    int arity;
    unsigned dtypes;
    int parameters;
    double (*library)(double); /* in place of `real`, where libm has the function */
    double (*real)(const reals *);
    uint64_t (*integer)(const integers *);
} function_definition;

static const function_definition functions[TN_FN_COUNT] = {
    [TN_FN_NEG] = {"neg", 1, TN_NUMBERS, .real = real_neg, .integer = int_neg},
    [TN_FN_ABS] = {"abs", 1, TN_NUMBERS, .library = fabs, .integer = int_abs},
    [TN_FN_SIGN] = {"sign", 1, TN_NUMBERS, .real = real_sign, .integer = int_sign},
    [TN_FN_FLOOR] = {"floor", 1, TN_FLOATS, .library = floor},
    [TN_FN_CEIL] = {"ceil", 1, TN_FLOATS, .library = ceil},
    [TN_FN_ROUND] = {"round", 1, TN_FLOATS, .library = nearbyint},
    [TN_FN_SQRT] = {"sqrt", 1, TN_FLOATS, .library = sqrt},
    [TN_FN_EXP] = {"exp", 1, TN_FLOATS, .library = exp},
    [TN_FN_LOG] = {"log", 1, TN_FLOATS, .library = log},
    [TN_FN_SIN] = {"sin", 1, TN_FLOATS, .library = sin},
    [TN_FN_COS] = {"cos", 1, TN_FLOATS, .library = cos},
    [TN_FN_TAN] = {"tan", 1, TN_FLOATS, .library = tan},
    [TN_FN_ASIN] = {"asin", 1, TN_FLOATS, .library = asin},
    [TN_FN_ACOS] = {"acos", 1, TN_FLOATS, .library = acos},
    [TN_FN_ATAN] = {"atan", 1, TN_FLOATS, .library = atan},
    [TN_FN_SINH] = {"sinh", 1, TN_FLOATS, .library = sinh},
    [TN_FN_COSH] = {"cosh", 1, TN_FLOATS, .library = cosh},
    [TN_FN_TANH] = {"tanh", 1, TN_FLOATS, .library = tanh},
    [TN_FN_ASINH] = {"asinh", 1, TN_FLOATS, .library = asinh},
    [TN_FN_ACOSH] = {"acosh", 1, TN_FLOATS, .library = acosh},
    [TN_FN_ATANH] = {"atanh", 1, TN_FLOATS, .library = atanh},
    [TN_FN_ERF] = {"erf", 1, TN_FLOATS, .library = erf},
    [TN_FN_SIGMOID] = {"sigmoid", 1, TN_FLOATS, .real = real_sigmoid},
    [TN_FN_SOFTPLUS] = {"softplus", 1, TN_FLOATS, .real = real_softplus},
    [TN_FN_SOFTSIGN] = {"softsign", 1, TN_FLOATS, .real = real_softsign},
    [TN_FN_CLAMP] = {"clamp", 1, TN_FLOATS, .real = real_clamp, .parameters = 2},
    [TN_FN_LEAKY_RELU] = {"leaky_relu", 1, TN_FLOATS, .real = real_leaky_relu, .parameters = 1},
    [TN_FN_ELU] = {"elu", 1, TN_FLOATS, .real = real_elu, .parameters = 1},
    [TN_FN_HARD_SIGMOID] = {"hard_sigmoid", 1, TN_FLOATS, .real = real_hard_sigmoid, .parameters = 2},
    [TN_FN_HARD_SWISH] = {"hard_swish", 1, TN_FLOATS, .real = real_hard_swish},
    [TN_FN_SILU] = {"silu", 1, TN_FLOATS, .real = real_silu},
    [TN_FN_GELU] = {"gelu", 1, TN_FLOATS, .real = real_gelu},
    [TN_FN_GELU_TANH] = {"gelu_tanh", 1, TN_FLOATS, .real = real_gelu_tanh},
    [TN_FN_NOT] = {"not", 1, TN_INTEGERS | TN_BOOLS, .integer = int_not},
    [TN_FN_ADD] = {"add", 2, TN_NUMBERS, .real = real_add, .integer = int_add},
    [TN_FN_SUB] = {"sub", 2, TN_NUMBERS, .real = real_sub, .integer = int_sub},
    [TN_FN_MUL] = {"mul", 2, TN_NUMBERS, .real = real_mul, .integer = int_mul},
    [TN_FN_DIV] = {"div", 2, TN_NUMBERS, .real = real_div, .integer = int_div},
    [TN_FN_POW] = {"pow", 2, TN_NUMBERS, .real = real_pow, .integer = int_pow},
    [TN_FN_MIN] = {"min", 2, TN_ANY_DTYPE, .real = real_min, .integer = int_min},
    [TN_FN_MAX] = {"max", 2, TN_ANY_DTYPE, .real = real_max, .integer = int_max},
    [TN_FN_FLOOR_MOD] = {"floor_mod", 2, TN_NUMBERS, .real = real_floor_mod, .integer = int_floor_mod},
    [TN_FN_TRUNC_MOD] = {"trunc_mod", 2, TN_NUMBERS, .real = real_trunc_mod, .integer = int_trunc_mod},
    [TN_FN_PRELU] = {"prelu", 2, TN_NUMBERS, .real = real_prelu, .integer = int_prelu},
    [TN_FN_AND] = {"and", 2, TN_INTEGERS | TN_BOOLS, .integer = int_and},
    [TN_FN_OR] = {"or", 2, TN_INTEGERS | TN_BOOLS, .integer = int_or},
    [TN_FN_XOR] = {"xor", 2, TN_INTEGERS | TN_BOOLS, .integer = int_xor},
    [TN_FN_SHIFT_LEFT] = {"shift_left", 2, TN_INTEGERS, .integer = int_shift_left},
    [TN_FN_SHIFT_RIGHT] = {"shift_right", 2, TN_INTEGERS, .integer = int_shift_right},
    [TN_FN_EQUAL] = {"equal", 2, TN_ANY_DTYPE, .real = real_equal, .integer = int_equal},
    [TN_FN_LESS] = {"less", 2, TN_ANY_DTYPE, .real = real_less, .integer = int_less},
    [TN_FN_LESS_EQUAL] = {"less_equal", 2, TN_ANY_DTYPE, .real = real_less_equal, .integer = int_less_equal},
    [TN_FN_SELECT] = {"select", 3, TN_ANY_DTYPE, .parameters = 0},
};

const char *tn_function_name(tn_function function)
{
    return functions[function].name;
}

int tn_function_arity(tn_function function)
{
    return functions[function].arity;
}

int tn_function_parameter_count(tn_function function)
{
    return (unsigned)function < TN_FN_COUNT ? functions[function].parameters : 0;
}

tenon_status tn_check_function(tn_inference *c, const tn_elementwise_attrs *attrs, int arity, tenon_dtype dtype)
{
    TN_TRY(tn_check_range(c, "the function", attrs->function, 0, TN_FN_COUNT - 1));
    const function_definition *f = &functions[attrs->function];
    if (arity != f->arity)
        return tn_invalid(c, "%s cannot take %d inputs", f->name, arity);
    const float parameters[] = {attrs->alpha, attrs->beta};
    for (int i = 0; i < 2; i++)
        if (isnan(parameters[i]) || (isinf(parameters[i]) && attrs->function != TN_FN_CLAMP))
            return tn_invalid(c, "%s cannot have a parameter of %g", f->name, parameters[i]);
    return tn_check_dtype(c, f->name, dtype, f->dtypes);
}

void tn_describe_function(const tn_elementwise_attrs *attrs, tn_buffer *text)
{
    const function_definition *f = &functions[attrs->function];
    tn_buffer_format(text, " %s", f->name);
    if (f->parameters > 0)
        tn_buffer_format(text, " alpha=%.9g", attrs->alpha);
    if (f->parameters > 1)
        tn_buffer_format(text, " beta=%.9g", attrs->beta);
}

void tn_apply_function(const tn_elementwise_attrs *attrs, tenon_dtype dtype, tn_number *x, const tn_number *y,
                       const tn_number *z, int64_t count)
{
    const function_definition *f = &functions[attrs->function];
    if (attrs->function == TN_FN_SELECT) {
        for (int64_t i = 0; i < count; i++)
            x[i] = x[i].integer ? y[i] : z[i];
    } else if (!tn_is_float(dtype)) {
        integers v = {.is_signed = tn_is_signed(dtype), .is_bool = dtype == TENON_BOOL};
        for (int64_t i = 0; i < count; i++) {
            v.x = (uint64_t)x[i].integer;
            v.y = (uint64_t)y[i].integer;
            x[i].integer = (int64_t)f->integer(&v);
        }
    } else {
        reals v = {.alpha = attrs->alpha, .beta = attrs->beta};
        for (int64_t i = 0; i < count; i++) {
            v.x = x[i].real;
            v.y = y[i].real;
            x[i].real = f->real ? f->real(&v) : f->library(v.x);
        }
    }
}

double tn_activate(const tn_elementwise_attrs *attrs, double x)
{
    tn_number number = {.real = x};
    tn_apply_function(attrs, TENON_FLOAT64, &number, &number, &number, 1);
    return number.real;
}

tn_number tn_combine(tn_function function, tenon_dtype dtype, tn_number x, tn_number y)
{
    tn_apply_function(&(tn_elementwise_attrs){.function = function}, dtype, &x, &y, &y, 1);
    return x;
}
