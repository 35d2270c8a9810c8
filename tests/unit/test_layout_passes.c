/* Transpose sinking, and turning a graph channels-first. */
#include "tests/unit/support/pass_check.h"

#define NHWC TN_SHAPE(2, 5, 6, 3)

static tn_window same_window(int spatial, bool channels_last)
{
    tn_window window = tn_unit_window(spatial, channels_last);
    window.kernel[0] = 3;
    window.pad_before[0] = window.pad_after[0] = 1;
    return window;
}

/* As exporters from channels-last frameworks write it. */
static tn_value *wrapped_conv(pass_test *t, tn_value *x, int64_t channels)
{
    tn_builder *b = &t->builder;
    return tn_move_axis(b, some_conv(t, tn_move_axis(b, x, 3, 1), channels, 1, same_window(2, false)), 1, 3);
}

static void transposes_around_convolutions_cancel(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = float_input(&t, NHWC);
    tn_value *y = tn_relu(b, tn_mul(b, wrapped_conv(&t, x, 4), some_constant(&t, TN_SHAPE(4))));
    EXPECT_NODES(&t, tn_optimize, tn_add(b, wrapped_conv(&t, y, 3), x), TN_OP_CONV, FN(CLAMP), TN_OP_CONV, FN(ADD));
}

static void every_axis_follows_a_sinking_transpose(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = tn_transpose(b, float_input(&t, NHWC), TN_SHAPE(2, 0, 3, 1));
    x = tn_pad(b, x, &(tn_pad_attrs){TN_PAD_EDGE, {1, 0, 2, 0}, {0, 1, 0, 0}}, NULL);
    x = tn_python_slice(b, x, 0, 5, 0, -2);
    x = tn_concat(b, (tn_value *[]){x, tn_softmax(b, x, 3, false)}, 2, 1);
    x = tn_normalize(b, x, 2, true, 0.1f, some_constant(&t, TN_SHAPE(5)), NULL);
    x = tn_resize(b, x, &(tn_resize_attrs){.mode = TN_RESIZE_LINEAR, .size = {4, 6, 9, 5}});
    x = tn_reduce(b, TN_REDUCE_MAX, tn_cumsum(b, x, 1, false, true), 1U << 3, true);
    x = tn_transpose(b, tn_cast(b, x, TENON_FLOAT64), TN_SHAPE(1, 3, 0, 2));
    EXPECT_NODES(&t, tn_sink_transposes, x, TN_OP_PAD, TN_OP_SLICE, TN_OP_SOFTMAX, TN_OP_CONCAT, TN_OP_NORMALIZE,
                 TN_OP_RESIZE, TN_OP_CUMSUM, TN_OP_REDUCE, TN_OP_CAST);
}

static void a_flattened_transpose_reorders_the_weights(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = tn_relu(b, tn_move_axis(b, float_input(&t, NHWC), 3, 1));
    x = tn_matmul(b, tn_reshape(b, x, TN_SHAPE(2, 90)), some_constant(&t, TN_SHAPE(90, 4)), NULL);
    EXPECT_NODES(&t, tn_optimize, x, FN(CLAMP), TN_OP_RESHAPE, TN_OP_MATMUL);

    /* Here the rows cut across the moved axes. */
    begin_pass_test(&t);
    x = tn_reshape(b, tn_move_axis(b, float_input(&t, NHWC), 3, 1), TN_SHAPE(6, 30));
    x = tn_matmul(b, x, some_constant(&t, TN_SHAPE(30, 4)), NULL);
    EXPECT_NODES(&t, tn_optimize, x, TN_OP_TRANSPOSE, TN_OP_RESHAPE, TN_OP_MATMUL);
}

static void transposes_stay_where_moving_them_gains_nothing(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT_NODES(&t, tn_optimize, tn_relu(b, tn_move_axis(b, float_input(&t, NHWC), 3, 1)), TN_OP_TRANSPOSE, FN(CLAMP));

    begin_pass_test(&t);
    tn_value *x = float_input(&t, TN_SHAPE(4, 4));
    x = tn_move_axis(b, tn_add(b, x, tn_move_axis(b, x, 0, 1)), 0, 1);
    EXPECT_NODES(&t, tn_optimize, x, TN_OP_TRANSPOSE, FN(ADD), TN_OP_TRANSPOSE);

    /* Swapping rows and columns is not a change of layout. */
    begin_pass_test(&t);
    x = some_conv(&t, tn_move_axis(b, float_input(&t, NHWC), 1, 2), 4, 1, same_window(2, true));
    EXPECT_NODES(&t, tn_optimize, tn_move_axis(b, x, 1, 2), TN_OP_TRANSPOSE, TN_OP_CONV, TN_OP_TRANSPOSE);
}

static void channels_first_leaves_transposes_only_at_the_boundary(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = float_input(&t, NHWC);
    tn_value *y = some_conv(&t, tn_mul(b, x, some_constant(&t, TN_SHAPE(3))), 3, 1, same_window(2, true));
    tn_value *gate = tn_reduce(b, TN_REDUCE_MEAN, y, 6, false);
    gate = tn_reshape(b, tn_unary(b, TN_FN_SIGMOID, gate), TN_SHAPE(2, 1, 1, 3));
    y = some_conv(&t, tn_add(b, tn_mul(b, y, gate), x), 4, 1, same_window(2, true));
    EXPECT_NODES(&t, tn_make_channels_first, tn_relu(b, y), TN_OP_TRANSPOSE, FN(MUL), TN_OP_CONV, TN_OP_REDUCE,
                 TN_OP_RESHAPE, FN(SIGMOID), TN_OP_RESHAPE, FN(MUL), FN(ADD), TN_OP_CONV, FN(CLAMP), TN_OP_TRANSPOSE);
}

static void channels_first_sees_through_added_and_removed_axes(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = some_conv(&t, float_input(&t, TN_SHAPE(1, 7, 3)), 4, 1, same_window(1, true));
    x = some_conv(&t, tn_unsqueeze(b, x, 1), 5, 1, same_window(2, true));
    x = some_conv(&t, tn_relu(b, tn_squeeze(b, x, 1)), 2, 1, same_window(1, true));
    EXPECT_NODES(&t, tn_make_channels_first, x, TN_OP_TRANSPOSE, TN_OP_CONV, TN_OP_RESHAPE, TN_OP_CONV, TN_OP_RESHAPE,
                 FN(CLAMP), TN_OP_CONV, TN_OP_TRANSPOSE);
}

/* Shapes made of the same few factors, so that many reshapes split and join whole axes. */
static tn_shape random_shape(test_random *random)
{
    static const int factors[] = {2, 2, 3, 3};
    tn_shape shape = {random_int(random, 1, 6), {1, 1, 1, 1, 1, 1}};
    for (size_t i = 0; i < TN_COUNT(factors); i++)
        shape.dims[random_int(random, 0, shape.rank - 1)] *= factors[i];
    return shape;
}

static tn_value *move_random_axis(pass_test *t, tn_value *x)
{
    int last = x->type.shape.rank - 1, from = random_int(&t->random, 0, last), to = random_int(&t->random, 0, last);
    return tn_move_axis(&t->builder, x, from, to);
}

static void random_reshapes_between_transposes_keep_their_meaning(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        pass_test t;
        tn_builder *b = begin_pass_test(&t);
        t.random.state = seed;
        tn_value *x = move_random_axis(&t, move_random_axis(&t, float_input(&t, random_shape(&t.random))));
        x = tn_reshape(b, x, random_shape(&t.random));
        if (seed % 2)
            x = tn_matmul(b, x, some_constant(&t, TN_SHAPE(x->type.shape.dims[x->type.shape.rank - 1], 2)), NULL);
        tn_add_output(b, "y", x->type.shape.rank ? move_random_axis(&t, x) : x);
        check_pass(&t, tn_sink_transposes);
        tn_graph_free(&t.graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_around_convolutions_cancel),
        cmocka_unit_test(every_axis_follows_a_sinking_transpose),
        cmocka_unit_test(a_flattened_transpose_reorders_the_weights),
        cmocka_unit_test(transposes_stay_where_moving_them_gains_nothing),
        cmocka_unit_test(channels_first_leaves_transposes_only_at_the_boundary),
        cmocka_unit_test(channels_first_sees_through_added_and_removed_axes),
        cmocka_unit_test(random_reshapes_between_transposes_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
