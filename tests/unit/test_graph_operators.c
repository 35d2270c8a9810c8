/* What each operator computes, on cases small enough to work out from its formula. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/graph_checks.h"
#include "tests/unit/support/random.h"

#include <math.h>

static void float16_rounds_to_nearest_even(void **state)
{
    tn_builder *b = *state;
    for (uint16_t bits = 0; bits < 0x7bff; bits++) {
        uint16_t pair[] = {bits, (uint16_t)(bits + 1)}, got[3];
        double middle = (tn_load_real(TENON_FLOAT16, pair, 0) + tn_load_real(TENON_FLOAT16, pair, 1)) / 2;
        tn_store_real(TENON_FLOAT16, got, 0, nextafter(middle, 0));
        tn_store_real(TENON_FLOAT16, got, 1, middle);
        tn_store_real(TENON_FLOAT16, got, 2, nextafter(middle, INFINITY));
        assert_true(got[0] == pair[0] && got[1] == pair[bits & 1] && got[2] == pair[1]);
    }
    assert_elements(VECTOR(b, TENON_FLOAT16, 65519, 65520, -0x1p-24, 0.1, NAN), 65504, INFINITY, -0x1p-24,
                    0.0999755859375, NAN);
}

static int64_t only_integer(const tn_value *value)
{
    return tn_load_integer(value->type.dtype, value->data, 0);
}

static void wide_integers_stay_exact(void **state)
{
    tn_builder *b = *state;
    tn_value *lowest = tn_scalar(b, TENON_INT64, -INFINITY), *top = tn_scalar(b, TENON_UINT64, INFINITY);
    assert_true(only_integer(tn_with_scalar(b, TN_FN_ADD, lowest, 1)) == INT64_MIN + 1);
    assert_true(only_integer(tn_with_scalar(b, TN_FN_DIV, lowest, -1)) == INT64_MIN);
    assert_true(only_integer(tn_with_scalar(b, TN_FN_DIV, top, 2)) == INT64_MAX);
    assert_true(only_integer(tn_with_scalar(b, TN_FN_POW, tn_scalar(b, TENON_INT64, 3), 39)) == 4052555153018976267);
    assert_elements(tn_with_scalar(b, TN_FN_LESS, top, 1), 0);
    assert_elements(tn_cast(b, top, TENON_FLOAT32), 0x1p64);
    assert_elements(tn_cast(b, FLOATS(b, -1.9, 300, NAN), TENON_INT8), -1, 44, 0);
}

static void functions_handle_signs_and_nan(void **state)
{
    tn_builder *b = *state;
    tn_value *x = VECTOR(b, TENON_INT32, -7, 7, -7), *y = VECTOR(b, TENON_INT32, 2, -2, 40);
    assert_elements(tn_binary(b, TN_FN_DIV, x, y), -3, -3, 0);
    assert_elements(tn_binary(b, TN_FN_FLOOR_MOD, x, y), 1, -1, 33);
    assert_elements(tn_binary(b, TN_FN_TRUNC_MOD, x, y), -1, 1, -7);
    assert_elements(tn_binary(b, TN_FN_SHIFT_RIGHT, x, y), -2, 0, -1);
    assert_elements(tn_binary(b, TN_FN_SHIFT_LEFT, x, y), -28, 0, 0);
    assert_elements(tn_binary(b, TN_FN_MAX, FLOATS(b, NAN, 1, 1), FLOATS(b, 1, NAN, 2)), NAN, NAN, 2);
    assert_elements(tn_unary(b, TN_FN_ROUND, FLOATS(b, 0.5, 1.5, -2.5)), 0, 2, -2);
    assert_elements(tn_unary(b, TN_FN_SOFTPLUS, FLOATS(b, 1000, 0)), 1000, M_LN2);
    assert_elements(tn_unary(b, TN_FN_GELU, FLOATS(b, 1)), 0.84134475);
    assert_elements(tn_unary(b, TN_FN_GELU_TANH, FLOATS(b, 1)), 0.84119199);
    assert_elements(tn_activation(b, TN_FN_HARD_SIGMOID, FLOATS(b, 1, 9), 0.2f, 0.5f), 0.7, 1);
    assert_elements(tn_select(b, TENSOR(b, TENON_BOOL, TN_SHAPE(2, 1), 1, 0), FLOATS(b, 1, 2), FLOATS(b, 9)), 1, 2, 9,
                    9);
}

static void pads_follow_numpy(void **state)
{
    tn_builder *b = *state;
    tn_value *x = FLOATS(b, 1, 2, 3);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_REFLECT, {4}, {1}}, NULL), 1, 2, 3, 2, 1, 2, 3, 2);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_SYMMETRIC, {4}, {1}}, NULL), 3, 3, 2, 1, 1, 2, 3, 3);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_WRAP, {1}, {1}}, NULL), 3, 1, 2, 3, 1);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_EDGE, {2}, {-1}}, NULL), 1, 1, 1, 2);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_CONSTANT, {-1}, {2}}, FLOATS(b, 7)), 2, 3, 7, 7);
    assert_elements(tn_pad(b, x, &(tn_pad_attrs){TN_PAD_CONSTANT, {-4}, {2}}, NULL), 0);
}

static void indexing_picks_and_updates(void **state)
{
    tn_builder *b = *state;
    tn_value *x = TENSOR(b, TENON_FLOAT32, TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6),
             *rows = TENSOR(b, TENON_INT64, TN_SHAPE(2, 2), 1, -1, 1, 2);
    assert_elements(tn_gather(b, x, VECTOR(b, TENON_INT32, -1, 0), 1), 3, 1, 6, 4);
    assert_elements(tn_gather_nd(b, x, rows), 6, 6);
    assert_elements(tn_scatter_nd(b, x, rows, FLOATS(b, 10, 20), TN_SCATTER_ADD), 1, 2, 3, 4, 5, 36);
    assert_elements(tn_scatter_nd(b, x, rows, FLOATS(b, 10, 20), TN_SCATTER_REPLACE), 1, 2, 3, 4, 5, 20);
    assert_elements(tn_slice(b, x, &(tn_slice_attrs){{1, 2}, {-1, -2}, {2, 2}}), 6, 4, 3, 1);
    assert_elements(
        tn_concat(b, (tn_value *[]){x, tn_filled(b, TENON_FLOAT32, TN_SHAPE(2, 0), 0), tn_narrow(b, x, 1, 0, 1)}, 3,
                  -1),
        1, 2, 3, 1, 4, 5, 6, 4);
}

static void windows_respect_groups_and_padding(void **state)
{
    tn_builder *b = *state;
    tn_conv_attrs depthwise = {{true, 1, {1}, {1}, {1}, {0}, {0}}, 2};
    assert_elements(tn_conv(b, TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1, 2), 1, 10),
                            TENSOR(b, TENON_FLOAT32, TN_SHAPE(4, 1, 1), 1, 2, 3, 4), FLOATS(b, 0, 0, 0, 5), &depthwise),
                    1, 2, 30, 45);
    tn_value *x = TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1, 4), 1, 2, 3, 4),
             *taps = TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1, 2), 1, 10);
    assert_elements(tn_conv(b, x, taps, NULL, &(tn_conv_attrs){{false, 1, {2}, {2}, {2}, {1}, {2}}, 1}), 20, 42, 4);
    assert_elements(tn_conv_transpose(b, x, taps, NULL, &(tn_conv_attrs){{false, 1, {2}, {2}, {1}, {1}, {-1}}, 1}), 10,
                    2, 20, 3, 30, 4, 40, 0);
    tn_window window = {false, 1, {2}, {2}, {1}, {3}, {1}};
    assert_elements(tn_pool(b, x, TN_POOL_AVERAGE, &window), 0, 1, 2.5, 4);
    assert_elements(tn_pool(b, x, TN_POOL_MAX, &window), -INFINITY, 1, 3, 4);
}

static void products_broadcast(void **state)
{
    tn_builder *b = *state;
    tn_value *x = TENSOR(b, TENON_INT32, TN_SHAPE(2, 1, 2), 1, 2, 3, 4),
             *y = TENSOR(b, TENON_INT32, TN_SHAPE(2, 2), 1, 10, 100, 1000);
    assert_elements(tn_matmul(b, x, y, VECTOR(b, TENON_INT32, 1, 2)), 202, 2012, 404, 4032);
    assert_shape(tn_matmul(b, x, VECTOR(b, TENON_INT32, 1, 1), NULL), 2, 1);
    assert_true(has_shape(tn_matmul(b, FLOATS(b, 1, 2), FLOATS(b, 3, 4), NULL), TN_SCALAR));
    assert_elements(tn_matmul(b, tn_filled(b, TENON_FLOAT32, TN_SHAPE(1, 0), 0),
                              tn_filled(b, TENON_FLOAT32, TN_SHAPE(0, 2), 0), FLOATS(b, 5, 6)),
                    5, 6);
}

static void rows_reduce_and_rank(void **state)
{
    tn_builder *b = *state;
    tn_value *x = TENSOR(b, TENON_FLOAT32, TN_SHAPE(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8),
             *ties = FLOATS(b, 2, -1, NAN, 2, -3), *indices;
    assert_elements(tn_reduce(b, TN_REDUCE_MEAN, x, 5, false), 3.5, 5.5);
    assert_elements(tn_reduce(b, TN_REDUCE_MEAN, tn_filled(b, TENON_FLOAT32, TN_SHAPE(0), 0), 1, false), NAN);
    assert_elements(tn_reduce(b, TN_REDUCE_MAX, tn_filled(b, TENON_INT8, TN_SHAPE(0), 0), 1, false), -128);
    assert_elements(tn_cumsum(b, x, 1, true, true), 3, 4, 0, 0, 7, 8, 0, 0);
    assert_elements(tn_top_k(b, ties, 0, 4, true, &indices), NAN, 2, 2, -1);
    assert_elements(indices, 2, 0, 3, 1);
    assert_elements(tn_arg_reduce(b, ties, 0, false, false, false), 2);
    assert_elements(tn_arg_reduce(b, FLOATS(b, 0, -0.0, -1), 0, true, true, false), 1);
    assert_elements(tn_softmax(b, FLOATS(b, 1000, 1000, -INFINITY), -1, false), 0.5, 0.5, 0);
    assert_elements(tn_normalize(b, FLOATS(b, 1, 7), 0, true, 16, FLOATS(b, 5, 10), FLOATS(b, 1, 1)), -2, 7);
    assert_elements(tn_normalize(b, FLOATS(b, 1, 7), 0, false, 0, NULL, NULL), 0.2, 1.4);
}

static void resizes_follow_their_coordinates(void **state)
{
    tn_builder *b = *state;
    tn_resize_attrs resize = {.mode = TN_RESIZE_LINEAR, .size = {4}};
    assert_elements(tn_resize(b, FLOATS(b, 1, 2), &resize), 1, 1.25, 1.75, 2);
    resize.coordinates = TN_COORDINATES_ASYMMETRIC;
    assert_elements(tn_resize(b, FLOATS(b, 1, 2), &resize), 1, 1.5, 2, 2);
    resize.coordinates = TN_COORDINATES_ALIGN_CORNERS;
    assert_elements(tn_resize(b, FLOATS(b, 1, 4), &resize), 1, 2, 3, 4);
    resize = (tn_resize_attrs){.mode = TN_RESIZE_LINEAR, .antialias = true, .size = {2}};
    assert_elements(tn_resize(b, FLOATS(b, 8, 16, 32, 64), &resize), 14, 46);
    /* In double, 3 / 0.6f falls just short of 5. */
    resize = (tn_resize_attrs){
        .coordinates = TN_COORDINATES_ASYMMETRIC, .rounding = TN_ROUND_FLOOR, .size = {4}, .scale = {0.6f}};
    assert_elements(tn_resize(b, tn_iota(b, TENON_INT32, 7), &resize), 0, 1, 3, 5);
    /* TensorFlow multiplies by 2 / 41 in float32, which leaves the middle just short of 1. */
    resize =
        (tn_resize_attrs){.coordinates = TN_COORDINATES_TF_HALF_PIXEL_FOR_NN, .rounding = TN_ROUND_FLOOR, .size = {41}};
    assert_elements(tn_narrow(b, tn_resize(b, FLOATS(b, 1, 2), &resize), 0, 20, 2), 1, 2);
}

/* With gates that pass their sums through, every step is plain arithmetic. */
static void recurrent_cells_follow_their_equations(void **state)
{
    tn_builder *b = *state;
    const tn_elementwise_attrs linear = {TN_FN_LEAKY_RELU, 1, 0};
    tn_recurrent_attrs attrs = {TN_CELL_SIMPLE, .reverse = true, .gate = linear, .candidate = linear, .output = linear};
    tn_value *results[TN_MAX_RESULTS],
        *inputs[TN_RECURRENT_INPUT_COUNT] = {TENSOR(b, TENON_FLOAT32, TN_SHAPE(3, 1, 1), 1, 2, 3),
                                             TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1), 1),
                                             TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1), 10),
                                             [TN_RECURRENT_MASK] = TENSOR(b, TENON_BOOL, TN_SHAPE(3, 1), 1, 0, 1)};
    assert_true(tn_recurrent(b, inputs, &attrs, results));
    assert_elements(results[0], 31, 3, 3);
    assert_elements(results[1], 31);

    attrs.cell = TN_CELL_GRU;
    tn_value *one = TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1, 1), 1), *two = TENSOR(b, TENON_FLOAT32, TN_SHAPE(1, 1), 2);
    tn_value *gru[TN_RECURRENT_INPUT_COUNT] = {one,
                                               TENSOR(b, TENON_FLOAT32, TN_SHAPE(3, 1), 0.25, 3, 1),
                                               TENSOR(b, TENON_FLOAT32, TN_SHAPE(3, 1), 0, 0, 5),
                                               NULL,
                                               FLOATS(b, 0, 0, 7),
                                               two};
    assert_true(tn_recurrent(b, gru, &attrs, results));
    assert_elements(results[1], 0.75 * (1 + 3 * 2 * 5 + 7) + 0.25 * 2);
    attrs.reset_after = true;
    assert_true(tn_recurrent(b, gru, &attrs, results));
    assert_elements(results[1], 0.75 * (1 + 3 * (2 * 5 + 7)) + 0.25 * 2);

    attrs.cell = TN_CELL_LSTM;
    tn_value *lstm[TN_RECURRENT_INPUT_COUNT] = {
        one, TENSOR(b, TENON_FLOAT32, TN_SHAPE(4, 1), 2, 3, 5, 7), tn_filled(b, TENON_FLOAT32, TN_SHAPE(4, 1), 9),
        [TN_RECURRENT_INITIAL_C] = two, [TN_RECURRENT_PEEPHOLES] = FLOATS(b, 1, 2, 3)};
    assert_true(tn_recurrent(b, lstm, &attrs, results));
    assert_elements(results[2], (5 + 3 * 2) * 2 + (2 + 1 * 2) * 7);
    assert_elements(results[1], (3 + 2 * 50) * 50);
}

static tn_value *random_tensor(tn_builder *b, test_random *random, tn_shape shape)
{
    void *data;
    tn_value *value = tn_blank_constant(b, TENON_FLOAT64, shape, &data);
    for (int64_t i = 0; i < tn_element_count(&value->type); i++)
        tn_store_integer(TENON_FLOAT64, data, i, random_int(random, -99, 99));
    return value;
}

static void transposes_move_every_element(void **state)
{
    tn_builder *b = *state;
    test_random random = {1};
    for (int round = 0; round < 200; round++) {
        tn_shape shape = {.rank = random_int(&random, 0, 4)}, order = shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.dims[axis] = random_int(&random, 0, shape.rank < 3 ? 80 : 6);
            int other = random_int(&random, 0, axis);
            order.dims[axis] = order.dims[other];
            order.dims[other] = axis;
        }
        int64_t count = tn_shape_product(&shape, 0, shape.rank), position[TN_MAX_RANK] = {0};
        tn_value *moved = tn_transpose(b, tn_reshape(b, tn_iota(b, TENON_INT32, count), shape), order);
        for (int64_t i = 0; i < count; i++) {
            int64_t source = 0;
            for (int axis = 0; axis < shape.rank; axis++)
                source += position[axis] * tn_shape_product(&shape, (int)order.dims[axis] + 1, shape.rank);
            for (int axis = shape.rank - 1; axis >= 0 && ++position[axis] == shape.dims[order.dims[axis]]; axis--)
                position[axis] = 0;
            assert_int_equal(tn_load_integer(TENON_INT32, moved->data, i), source);
        }
    }
}

static double inner_product(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_load_real(TENON_FLOAT64,
                        tn_matmul(b, tn_reshape(b, x, TN_SHAPE(-1)), tn_reshape(b, y, TN_SHAPE(-1)), NULL)->data, 0);
}

/* conv(x) . y = x . conv_transpose(y), exactly, since the numbers are whole. */
static void transposed_convolution_is_the_adjoint(void **state)
{
    tn_builder *b = *state;
    test_random random = {2};
    for (int round = 0; round < 200; round++) {
        tn_conv_attrs conv = {tn_unit_window(random_int(&random, 1, 3), random_chance(&random, 0.5)), 1};
        tn_window *w = &conv.window;
        tn_shape shape = {w->spatial + 2, {2}}, kernel = {w->spatial + 2, {3, 2}};
        shape.dims[tn_channel_axis(w)] = 2;
        for (int s = 0; s < w->spatial; s++) {
            kernel.dims[2 + s] = w->kernel[s] = random_int(&random, 1, 3);
            w->stride[s] = random_int(&random, 1, 3);
            w->dilation[s] = random_int(&random, 1, 2);
            w->pad_before[s] = random_int(&random, 0, 3);
            w->pad_after[s] = random_int(&random, 0, 3);
            shape.dims[tn_first_spatial_axis(w) + s] = random_int(&random, 5, 7);
        }
        tn_value *x = random_tensor(b, &random, shape), *weights = random_tensor(b, &random, kernel);
        tn_value *forward = tn_conv(b, x, weights, NULL, &conv), *y = random_tensor(b, &random, forward->type.shape);
        for (int s = 0; s < w->spatial; s++) {
            int64_t padded = shape.dims[tn_first_spatial_axis(w) + s] + w->pad_before[s] + w->pad_after[s];
            w->pad_after[s] -= (padded - (w->kernel[s] - 1) * w->dilation[s] - 1) % w->stride[s];
        }
        tn_value *backward = tn_conv_transpose(b, y, tn_move_axis(b, weights, 0, 1), NULL, &conv);
        assert_true(has_shape(backward, shape));
        assert_true(inner_product(b, forward, y) == inner_product(b, x, backward));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(float16_rounds_to_nearest_even),
        GRAPH_TEST(wide_integers_stay_exact),
        GRAPH_TEST(functions_handle_signs_and_nan),
        GRAPH_TEST(pads_follow_numpy),
        GRAPH_TEST(indexing_picks_and_updates),
        GRAPH_TEST(windows_respect_groups_and_padding),
        GRAPH_TEST(products_broadcast),
        GRAPH_TEST(rows_reduce_and_rank),
        GRAPH_TEST(resizes_follow_their_coordinates),
        GRAPH_TEST(recurrent_cells_follow_their_equations),
        GRAPH_TEST(transposes_move_every_element),
        GRAPH_TEST(transposed_convolution_is_the_adjoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
