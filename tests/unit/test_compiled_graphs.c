/* Whole graphs, compiled: their results, their states, and the copies that lowering should avoid. */
#include "compiler/backend/lower/lower.h"
#include "compiler/graph/compose.h"
#include "tests/unit/support/operands.h"

SEEDED_TEST(random_graphs, 600)
{
    build_random_graph(t->b, &t->random);
    t->optimize = t->seed & 1;
    t->tolerance = (float_tolerance){.absolute = 2e-5, .overall = 2e-5};
}

static tn_value *square_conv(compiled_test *t, tn_value *x, int64_t outputs, int64_t kernel, int64_t groups)
{
    tn_conv_attrs conv = {tn_unit_window(2, true), groups};
    conv.window.kernel[0] = conv.window.kernel[1] = kernel;
    tn_pad_same(t->b, &conv.window, x, false);
    tn_shape filters = TN_SHAPE(outputs, x->type.shape.dims[3] / groups, kernel, kernel);
    return tn_conv(t->b, x, random_constant(t->b, &t->random, filters, -0.2, 0.2), NULL, &conv);
}

/* From two values of one shape [1, n, n, n], a third. */
static tn_value *combine(compiled_test *t, tn_value *x, tn_value *y)
{
    tn_builder *b = t->b;
    int axis = pick(t, 1, 3);
    int64_t size = x->type.shape.dims[1];
    tn_value *parts[] = {x, y, x};
    switch (pick(t, 0, 8)) {
    case 0:
        return tn_add(b, square_conv(t, x, size, 3, one_in(t, 2) ? size : 1), y);
    case 1:
        return tn_unary(b, TN_FN_TANH, tn_sub(b, x, y));
    case 2:
        return tn_move_axis(b, x, axis, pick(t, 1, 3));
    case 3:
        return tn_reverse(b, x, axis);
    case 4:
        return tn_softmax(b, x, axis, false);
    case 5:
        return tn_unary(b, TN_FN_SIN, tn_matmul(b, x, tn_affine(b, y, 0.1, 0), NULL));
    case 6:
        parts[0] = tn_take(b, x, axis, 0);
        parts[1] = tn_narrow(b, tn_take(b, y, 0, 0), 0, 1, size - 1);
        return tn_reshape(b, tn_concat(b, parts, 2, 0), x->type.shape);
    default:
        x = tn_concat(b, parts, pick(t, 2, 3), axis);
        return tn_narrow(b, x, axis, pick(t, 0, (int)size), size);
    }
}

/* Values that are read by several concatenations, outputs and states at once, where sharing memory could go wrong. */
SEEDED_TEST(values_with_many_readers, 600)
{
    enum {
        COUNT = 14
    };
    int size = pick(t, 2, 5), state_count = pick(t, 0, 2), count = 0;
    tn_shape shape = TN_SHAPE(1, size, size, size);
    tn_value *values[COUNT];
    while (count < state_count)
        values[count++] = tn_add_state(t->b, random_constant(t->b, &t->random, shape, -1, 1));
    values[count++] = strided_floats(t, shape);
    for (; count < COUNT; count++) {
        tn_value *recent = values[pick(t, count > 2 ? count - 2 : 0, count - 1)];
        values[count] = combine(t, recent, values[pick(t, 0, count - 1)]);
    }
    for (int i = 0; i < state_count; i++)
        tn_update_state(t->b, values[i], values[pick(t, 0, one_in(t, 3) ? state_count : COUNT - 1)]);
    placed_output(t, values[COUNT - 1]);
    for (int i = pick(t, 0, 3); i--;)
        placed_output(t, values[pick(t, 0, COUNT - 1)]);
    t->optimize = t->seed & 1;
}

SEEDED_TEST(states_that_swap, DTYPE_COUNT)
{
    tn_type type = {.dtype = all_dtypes[t->seed], .shape = TN_SHAPE(6, 6)};
    tn_value *first = tn_add_state(t->b, tn_constant(t->b, type.dtype, type.shape, random_elements(t, &type, SMALL)));
    tn_value *second = tn_add_state(t->b, tn_filled(t->b, type.dtype, type.shape, 1));
    tn_update_state(t->b, first, second);
    tn_update_state(t->b, second, tn_transpose(t->b, first, TN_SHAPE(1, 0)));
    plain_output(t, first);
    t->tolerance = EXACT;
}

SEEDED_TEST(outputs_that_nothing_computes, DTYPE_COUNT)
{
    tn_value *x = dense_input(t, all_dtypes[t->seed], random_shape(t, t->seed % 3, 9), SMALL);
    dense_input(t, TENON_FLOAT32, TN_SHAPE(3), SMALL); /* never read */
    plain_output(t, x);
    plain_output(t, x);
    plain_output(t, tn_iota(t->b, TENON_INT32, 5));
    plain_output(t, tn_filled(t->b, x->type.dtype, TN_SHAPE(2, 3), 1));
    t->tolerance = EXACT;
}

SEEDED_TEST(empty_tensors, 10)
{
    tn_builder *b = t->b;
    tn_value *empty = dense_input(t, TENON_FLOAT32, TN_SHAPE(3, 0), SMALL), *x = strided_floats(t, TN_SHAPE(3, 4));
    tn_value *no_rows = tn_transpose(b, dense_input(t, TENON_FLOAT32, TN_SHAPE(4, 0), SMALL), TN_SHAPE(1, 0));
    tn_value *no_indices = dense_input(t, TENON_INT32, TN_SHAPE(0, 1), SMALL);
    plain_output(t, empty);
    plain_output(t, tn_relu(b, empty));
    plain_output(t, tn_concat(b, (tn_value *[]){empty, tn_relu(b, x), empty}, 3, 1));
    plain_output(t, tn_pad(b, empty, &(tn_pad_attrs){.before[1] = 2}, tn_scalar_like(b, x, 7)));
    plain_output(t, tn_reduce(b, (tn_reduce_kind)(t->seed % (TN_REDUCE_MAX + 1)), empty, 2, false));
    plain_output(t, tn_matmul(b, empty, no_rows, optional_floats(t, TN_SHAPE(4))));
    plain_output(t, tn_gather_nd(b, x, no_indices));
    plain_output(t, tn_scatter_nd(b, x, no_indices, no_rows, TN_SCATTER_ADD));
    tn_value *state = tn_add_state(b, tn_filled(b, TENON_FLOAT32, TN_SHAPE(3, 0), 0));
    tn_update_state(b, state, empty);
    t->optimize = t->seed & 1;
    t->tolerance = EXACT;
}

/* Checks the results too, and ends the test. */
#define EXPECT_STEPS(t, result, ...) expect_steps(t, result, (const int[]){__VA_ARGS__, 0})
static void expect_steps(compiled_test *t, tn_value *result, const int *kinds)
{
    plain_output(t, result);
    check_compiled(t);
    size_t count = 0;
    for (; kinds[count]; count++)
        assert_int_equal(count < t->program.steps.count ? t->program.steps.items[count]->head.kind : 0, kinds[count]);
    assert_int_equal(t->program.steps.count, count);
    end_compiled_test(t);
}

static tn_value *begin_with_image(compiled_test *t)
{
    begin_compiled_test(t, 0);
    return dense_input(t, TENON_FLOAT32, TN_SHAPE(1, 6, 7, 8), SMALL);
}

static void parts_of_nested_concatenations_are_computed_in_place(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t);
    tn_value *inner[] = {square_conv(&t, x, 5, 1, 1), NULL};
    inner[1] = square_conv(&t, x, 8, 3, 8);
    tn_value *outer[] = {tn_relu(t.b, x), tn_concat(t.b, inner, 2, 3)};
    EXPECT_STEPS(&t, tn_concat(t.b, outer, 2, 3), TN_STEP_PRODUCT, TN_STEP_WINDOW, TN_STEP_MAP);
}

static void slices_and_transposes_are_read_in_place(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t);
    x = tn_transpose(t.b, x, TN_SHAPE(0, 2, 1, 3));
    tn_value *y = square_conv(&t, tn_narrow(t.b, x, 3, 4, 4), 4, 3, 1);
    EXPECT_STEPS(&t, tn_mul(t.b, y, tn_reverse(t.b, tn_narrow(t.b, x, 3, 0, 4), 1)), TN_STEP_PRODUCT, TN_STEP_MAP);
}

static void a_convolution_does_its_whole_epilogue(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t), *y = tn_relu(t.b, tn_add(t.b, x, square_conv(&t, x, 8, 3, 1)));
    y = square_conv(&t, tn_unary(t.b, TN_FN_SILU, y), 8, 3, 8);
    y = tn_binary(t.b, TN_FN_PRELU, y, random_constant(t.b, &t.random, TN_SHAPE(8), -1, 1));
    EXPECT_STEPS(&t, y, TN_STEP_PRODUCT, TN_STEP_WINDOW);
}

static void a_chain_reuses_its_memory(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t);
    for (int i = 0; i < 20; i++)
        x = tn_unary(t.b, TN_FN_SIN, x);
    plain_output(&t, x);
    check_compiled(&t);
    assert_in_range(t.program.shared_bytes, 1, 2 * tn_round_up(tn_type_bytes(&x->type), TN_ALIGNMENT));
    end_compiled_test(&t);
}

static void what_cannot_be_compiled_is_refused_by_name(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t);
    tn_begin_layer(t.b, "culprit", "MaxPool");
    const tn_window window = {true, 2, {2, 2}, {1, 1}, {1, 1}, {0}, {0}};
    plain_output(&t, tn_pool(t.b, tn_cast(t.b, x, TENON_INT64), TN_POOL_MAX, &window));
    assert_int_equal(tn_builder_finish(t.b), TENON_OK);
    assert_int_equal(make_program(&t.graph, t.goal, &t.program, &t.error), TENON_UNSUPPORTED);
    assert_non_null(strstr(t.error.message, "int64"));
    assert_non_null(strstr(t.error.message, "culprit"));
    end_compiled_test(&t);
}

static void a_long_name_leaves_room_for_the_cause(void **state)
{
    (void)state;
    compiled_test t;
    tn_value *x = begin_with_image(&t), *results[TN_MAX_RESULTS];
    char name[2 * sizeof t.error.message] = "";
    memset(name, 'n', sizeof name - 1);
    tn_begin_layer(t.b, name, "SimpleRNN");
    tn_value *weights = random_constant(t.b, &t.random, TN_SHAPE(8, 8), -1, 1);
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {tn_reshape(t.b, x, TN_SHAPE(-1, 1, 8)), weights, weights};
    tn_recurrent(t.b, inputs, &(tn_recurrent_attrs){.candidate.function = TN_FN_SINH}, results);
    plain_output(&t, results[0]);
    assert_int_equal(make_program(&t.graph, t.goal, &t.program, &t.error), TENON_UNSUPPORTED);
    assert_non_null(strstr(t.error.message, "SimpleRNN 'nnn"));
    assert_non_null(strstr(t.error.message, "sinh is not supported"));
    end_compiled_test(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs),
        cmocka_unit_test(values_with_many_readers),
        cmocka_unit_test(states_that_swap),
        cmocka_unit_test(outputs_that_nothing_computes),
        cmocka_unit_test(empty_tensors),
        cmocka_unit_test(parts_of_nested_concatenations_are_computed_in_place),
        cmocka_unit_test(slices_and_transposes_are_read_in_place),
        cmocka_unit_test(a_convolution_does_its_whole_epilogue),
        cmocka_unit_test(a_chain_reuses_its_memory),
        cmocka_unit_test(what_cannot_be_compiled_is_refused_by_name),
        cmocka_unit_test(a_long_name_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
