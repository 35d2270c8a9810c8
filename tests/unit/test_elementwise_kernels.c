/* Compiled elementwise functions and casts, against the evaluator. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/ops/functions.h"
#include "tests/unit/support/operands.h"

#include <float.h>
#include <math.h>

static bool takes(tn_function function, tenon_dtype dtype)
{
    tn_graph graph = {0};
    tn_builder b = {.graph = &graph};
    tn_value *x = tn_add_input(&b, "x", (tn_type){.dtype = dtype}), *result;
    tn_value *inputs[] = {function == TN_FN_SELECT ? tn_cast(&b, x, TENON_BOOL) : x, x, x};
    bool accepted = tn_add_node(&b, TN_OP_ELEMENTWISE, &(tn_attrs){.elementwise.function = function}, inputs,
                                tn_operand_count(function), &result);
    tn_graph_free(&graph);
    return accepted;
}

static float_tolerance tolerance_of(tn_function function, tenon_dtype dtype)
{
    if (dtype != TENON_FLOAT32)
        return (float_tolerance){.relative = dtype == TENON_FLOAT64 ? 1e-12 : 0x1p-10, .absolute = DBL_MIN};
    switch (function) {
    case TN_FN_GELU: /* these end in a difference that nearly cancels somewhere */
    case TN_FN_GELU_TANH:
    case TN_FN_HARD_SIGMOID:
    case TN_FN_HARD_SWISH:
        return (float_tolerance){.relative = 1e-6, .absolute = 5e-7};
    default: /* the runtime gives 0 for subnormal results, and for exp(x) below x = -87 inside other functions */
        return (float_tolerance){.relative = 1e-6, .absolute = 2e-36};
    }
}

static tn_value *apply(compiled_test *t, tn_function function, tn_value *const *inputs)
{
    int parameters = tn_function_parameter_count(function);
    tn_attrs attrs = {.elementwise = {function, parameters > 0 ? 0.3F : 0, parameters > 1 ? 0.6F : 0}};
    tn_value *result;
    tn_add_node(t->b, TN_OP_ELEMENTWISE, &attrs, inputs, tn_operand_count(function), &result);
    return result;
}

static void add_function(compiled_test *t, tn_function function, tenon_dtype dtype, tn_shape shape)
{
    int arity = tn_operand_count(function), computed = pick(t, 0, arity - 1);
    bool divides = tn_function_definition_of(function)->traits & TN_DIVIDES;
    tn_value *inputs[3];
    for (int i = 0; i < arity; i++) {
        tenon_dtype own = function == TN_FN_SELECT && i == 0 ? TENON_BOOL : dtype;
        number_range range = {.extreme = 0.3, .nonzero = i == 1 && divides && !tn_is_float(dtype)};
        range.high = own == TENON_BOOL ? 0 : 6;
        range.low = -range.high;
        tn_shape own_shape = arity > 1 && one_in(t, 2) ? narrower_shape(t, shape) : shape;
        inputs[i] = (i == computed ? strided_input : any_operand)(t, own, own_shape, range);
    }
    placed_output(t, apply(t, function, inputs));
    t->tolerance = tolerance_of(function, dtype);
}

/* A function that is listed but has no row would fail only when a model used it. */
static void every_function_has_a_whole_row(void **state)
{
    (void)state;
    for (int function = 0; function < TN_FN_COUNT; function++) {
        const tn_function_definition *f = tn_function_definition_of((tn_function)function);
        assert_non_null(f->name);
        assert_true(f->onnx.op_type || (tn_has_formula(function) && !f->onnx.opset));
        assert_true(f->onnx.types >> TENON_FLOAT32 & 1);
    }
}

static void the_builder_drops_an_identity(void **state)
{
    (void)state;
    tn_graph graph = {0};
    tn_builder b = {.graph = &graph};
    for (int i = 0; i < DTYPE_COUNT; i++) {
        tn_value *x = tn_add_input(&b, tenon_dtype_name(all_dtypes[i]), (tn_type){.dtype = all_dtypes[i]});
        assert_ptr_equal(tn_unary(&b, TN_FN_IDENTITY, x), x);
    }
    assert_int_equal(tn_builder_finish(&b), TENON_OK);
    tn_graph_free(&graph);
}

static tn_function function_on(compiled_test *t, tenon_dtype dtype)
{
    tn_function function = (tn_function)(t->seed % TN_FN_COUNT);
    while (!takes(function, dtype))
        function = (tn_function)pick(t, 0, TN_FN_COUNT - 1);
    return function;
}

SEEDED_TEST(every_function_on_every_type, 3 * TN_FN_COUNT * DTYPE_COUNT)
{
    tenon_dtype dtype = all_dtypes[t->seed / TN_FN_COUNT % DTYPE_COUNT];
    tn_function function = function_on(t, dtype);
    add_function(t, function, dtype, TN_SHAPE(7, pick(t, 30, 90)));
}

SEEDED_TEST(functions_over_every_rank, 1500)
{
    tenon_dtype dtype = any_dtype(t);
    tn_function function = function_on(t, dtype);
    add_function(t, function, dtype, random_shape(t, pick(t, 0, TN_MAX_RANK), 70));
}

SEEDED_TEST(functions_on_large_tensors, TN_FN_COUNT)
{
    tn_function function = function_on(t, TENON_FLOAT32);
    int rows = pick(t, 1, 150);
    add_function(t, function, TENON_FLOAT32, TN_SHAPE(rows, 30000 / rows));
}

/* Evenly over the range where the functions bend, and then over every binary order of magnitude. */
SEEDED_TEST(one_input_functions_are_accurate_everywhere, TN_FN_COUNT)
{
    enum {
        COUNT = 20000
    };
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(3, COUNT), (number_range){.low = -8, .high = 8});
    float *data = t->inputs[0];
    for (int i = 0; i < COUNT; i++) {
        data[i] = (float)random_real(&t->random, -110, 110);
        data[COUNT + i] = (float)(exp2(random_real(&t->random, -126, 127.9)) * (i % 2 ? 1 : -1));
    }
    tn_function function = (tn_function)t->seed;
    if (tn_operand_count(function) != 1 || !takes(function, TENON_FLOAT32))
        function = TN_FN_IDENTITY;
    plain_output(t, apply(t, function, &x));
    t->tolerance = tolerance_of(function, TENON_FLOAT32);
}

/* Where a sine or a cosine all but vanishes, on both sides of the size that the C library takes over at. */
SEEDED_TEST(circular_functions_are_accurate_at_their_zeros, 3)
{
    enum {
        COUNT = 100000
    };
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    for (int i = 0; i < COUNT; i++)
        ((float *)t->inputs[0])[i] = (float)(i * M_PI_2);
    plain_output(t, tn_unary(t->b, (tn_function[]){TN_FN_SIN, TN_FN_COS, TN_FN_TAN}[t->seed], x));
    t->tolerance = (float_tolerance){.relative = 4 * FLT_EPSILON};
}

/* Results span the whole range, and many bases are near 1, where the exponent is largest. */
SEEDED_TEST(powers_are_accurate_everywhere, 1)
{
    enum {
        COUNT = 50000
    };
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    tn_value *y = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    float *bases = t->inputs[0], *exponents = t->inputs[1];
    for (int i = 0; i < COUNT; i++) {
        bases[i] = (float)exp2(random_real(&t->random, -1, 1) * (i % 2 ? 126 : exp2(-pick(t, 0, 6))));
        exponents[i] = (float)(random_real(&t->random, -125, 127.9) / log2((double)bases[i]));
    }
    plain_output(t, tn_binary(t->b, TN_FN_POW, x, y));
    t->tolerance = (float_tolerance){.relative = 4 * FLT_EPSILON};
}

/* A model may go on to floor or cast such a power. */
SEEDED_TEST(powers_that_float32_holds_are_exact, 1)
{
    enum {
        COUNT = 8000
    };
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    tn_value *y = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    float *bases = t->inputs[0], *exponents = t->inputs[1];
    for (int i = 0; i < COUNT; i++) {
        int base = i % 2 ? pick(t, 3, 1 << pick(t, 2, 12)) : 2;
        bases[i] = (float)(one_in(t, 2) ? base : -base);
        exponents[i] = (float)(base == 2 ? pick(t, -126, 127) : pick(t, 0, (int)(24 / log2(base))));
    }
    plain_output(t, tn_binary(t->b, TN_FN_POW, x, y));
    t->tolerance = EXACT;
}

/* A reciprocal shows the sign of a zero. */
SEEDED_TEST(every_pair_of_corners, 3)
{
    static const float corners[] = {0,     0.5F,    1,           1.5F,     2,        3,  1e-35F,
                                    1e-9F, 0x1p23F, 0x1p24F - 1, 1.37e30F, INFINITY, NAN};
    const int count = 2 * TN_COUNT(corners);
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(count), SMALL);
    for (int i = 0; i < count; i++)
        ((float *)t->inputs[0])[i] = i % 2 ? corners[i / 2] : -corners[i / 2];
    tn_function function = (tn_function[]){TN_FN_POW, TN_FN_TRUNC_MOD, TN_FN_FLOOR_MOD}[t->seed];
    tn_value *y = tn_binary(t->b, function, x, tn_unsqueeze(t->b, x, 1));
    plain_output(t, y);
    plain_output(t, tn_unary(t->b, TN_FN_SIGN, tn_reciprocal(t->b, tn_clamp(t->b, y, -1, 1))));
    t->tolerance = function == TN_FN_POW ? tolerance_of(function, TENON_FLOAT32) : EXACT;
}

SEEDED_TEST(activations_after_arithmetic, 300)
{
    static const tn_function functions[] = {TN_FN_ADD, TN_FN_SUB, TN_FN_MUL, TN_FN_MIN, TN_FN_MAX, TN_FN_PRELU};
    tn_shape shape = random_shape(t, pick(t, 0, 4), one_in(t, 10) ? 3000 : 70);
    tn_value *x = strided_floats(t, narrower_shape(t, shape));
    tn_value *y = any_operand(t, TENON_FLOAT32, narrower_shape(t, shape), SMALL);
    tn_elementwise_attrs f = random_activation(t);
    tn_value *result = tn_binary(t->b, functions[t->seed % TN_COUNT(functions)], x, y);
    placed_output(t, tn_activation(t->b, f.function, result, f.alpha, f.beta));
}

SEEDED_TEST(every_cast, 3 * DTYPE_COUNT * DTYPE_COUNT)
{
    tn_value *x = strided_input(t, all_dtypes[t->seed % DTYPE_COUNT], TN_SHAPE(5, pick(t, 40, 90)),
                                (number_range){.low = -300, .high = 300, .extreme = 0.5});
    placed_output(t, tn_cast(t->b, x, all_dtypes[t->seed / DTYPE_COUNT % DTYPE_COUNT]));
    t->tolerance = EXACT;
}

/* Floats of every size, to both sides of what each integer type holds. */
SEEDED_TEST(casts_from_every_magnitude, DTYPE_COUNT)
{
    enum {
        COUNT = 3000
    };
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(COUNT), SMALL);
    for (int i = 0; i < COUNT; i++)
        ((float *)t->inputs[0])[i] =
            ldexpf(i % 3 ? (float)random_real(&t->random, 1, 2) : 1, i / 30 - 30) * (i % 2 ? 1.0F : -1.0F);
    plain_output(t, tn_cast(t->b, x, all_dtypes[t->seed]));
    t->tolerance = EXACT;
}

/* Each float16 widens exactly, and the numbers between neighbours round to the right one. */
SEEDED_TEST(every_float16, 1)
{
    tn_value *x = tn_cast(t->b, dense_input(t, TENON_FLOAT16, TN_SHAPE(65536), SMALL), TENON_FLOAT32);
    for (int i = 0; i < 65536; i++)
        ((uint16_t *)t->inputs[0])[i] = (uint16_t)i;
    tn_value *sums = tn_add(t->b, tn_narrow(t->b, x, 0, 0, 65535), tn_narrow(t->b, x, 0, 1, 65535));
    plain_output(t, x);
    plain_output(t, tn_cast(t->b, tn_binary(t->b, TN_FN_MUL, sums, tn_scalar_like(t->b, x, 0.5)), TENON_FLOAT16));
    t->tolerance = EXACT;
}

SEEDED_TEST(integer_division_by_zero_is_an_error, 24)
{
    static const tn_function functions[] = {TN_FN_DIV, TN_FN_FLOOR_MOD, TN_FN_TRUNC_MOD};
    tenon_dtype dtype = all_dtypes[3 + t->seed / 3];
    tn_value *x = dense_input(t, dtype, TN_SHAPE(5000), (number_range){.nonzero = true});
    tn_store_integer(dtype, t->inputs[0], pick(t, 0, 4999), 0);
    plain_output(t, tn_binary(t->b, functions[t->seed % 3], x, x));
    t->run_failure = "divided by zero";
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_has_a_whole_row),
        cmocka_unit_test(the_builder_drops_an_identity),
        cmocka_unit_test(every_function_on_every_type),
        cmocka_unit_test(functions_over_every_rank),
        cmocka_unit_test(functions_on_large_tensors),
        cmocka_unit_test(one_input_functions_are_accurate_everywhere),
        cmocka_unit_test(circular_functions_are_accurate_at_their_zeros),
        cmocka_unit_test(powers_are_accurate_everywhere),
        cmocka_unit_test(powers_that_float32_holds_are_exact),
        cmocka_unit_test(every_pair_of_corners),
        cmocka_unit_test(activations_after_arithmetic),
        cmocka_unit_test(every_cast),
        cmocka_unit_test(casts_from_every_magnitude),
        cmocka_unit_test(every_float16),
        cmocka_unit_test(integer_division_by_zero_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
