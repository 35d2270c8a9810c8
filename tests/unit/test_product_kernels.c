/* Compiled convolutions, pools, matrix products and recurrent layers, against the evaluator. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/windows.h"

#include <math.h>

/* Scaled so that sums stay near 1, where activations still tell them apart. */
static tn_value *sum_weights(compiled_test *t, tn_shape shape, int64_t depth)
{
    double bound = 1.5 / sqrt((double)depth);
    return any_operand(t, TENON_FLOAT32, shape, (number_range){.low = -bound, .high = bound});
}

static void add_conv(compiled_test *t, tn_op op, tn_conv_attrs conv, tn_shape image, int outputs)
{
    int channel_axis = tn_channel_axis(&conv.window);
    tn_shape filters = filter_shape(&conv, &image, outputs);
    tn_value *x = strided_floats(t, image);
    tn_value *weights = sum_weights(t, filters, tn_shape_product(&filters, 1, filters.rank));
    tn_value *bias = optional_floats(t, TN_SHAPE(outputs));
    tn_value *y = (op == TN_OP_CONV ? tn_conv : tn_conv_transpose)(t->b, x, weights, bias, &conv);
    placed_output(t, random_epilogue(t, y, channel_axis));
}

SEEDED_TEST(convolutions, 400)
{
    tn_window window = any_window(t);
    int groups = one_in(t, 3) ? pick(t, 2, 3) : 1, inputs = pick(t, 1, 5), outputs = pick(t, 1, 70 / groups);
    add_conv(t, TN_OP_CONV, (tn_conv_attrs){window, groups}, small_image(t, &window, groups * inputs),
             groups * outputs);
}

SEEDED_TEST(convolutions_with_many_channels, 20)
{
    tn_window window = common_window(t);
    int inputs = pick(t, 16, window.kernel[0] > 3 ? 40 : 200), outputs = pick(t, 16, 140);
    add_conv(t, TN_OP_CONV, (tn_conv_attrs){window, 1}, image_shape(t, &window, inputs, 0, 9), outputs);
}

SEEDED_TEST(convolutions_in_bands, 10)
{
    tn_window window = one_in(t, 2) ? common_window(t) : random_window(t, 2);
    int groups = pick(t, 1, 2), outputs = pick(t, 1, 4);
    add_conv(t, TN_OP_CONV, (tn_conv_attrs){window, groups}, image_shape(t, &window, groups * 17, 45, 60),
             groups * outputs);
}

SEEDED_TEST(depthwise_convolutions, 250)
{
    tn_window window = any_window(t);
    int multiplier = one_in(t, 4) ? pick(t, 2, 17) : 1, channels = pick(t, 2, multiplier > 1 ? 4 : 70);
    add_conv(t, TN_OP_CONV, (tn_conv_attrs){window, channels}, small_image(t, &window, channels),
             channels * multiplier);
}

SEEDED_TEST(large_depthwise_convolutions, 8)
{
    tn_window window = common_window(t);
    int channels = pick(t, 8, 40);
    add_conv(t, TN_OP_CONV, (tn_conv_attrs){window, channels}, image_shape(t, &window, channels, 20, 40), channels);
}

SEEDED_TEST(transposed_convolutions, 300)
{
    tn_window window = random_window(t, pick(t, 1, 3));
    int groups = pick(t, 1, 3), inputs = pick(t, 1, 3), outputs = pick(t, 1, window.spatial == 3 ? 2 : 9);
    tn_shape image = transposed_image(t, &window, groups * inputs);
    add_conv(t, TN_OP_CONV_TRANSPOSE, (tn_conv_attrs){window, groups}, image, groups * outputs);
}

SEEDED_TEST(average_pools, 200)
{
    tn_window window = any_window(t);
    tn_value *x = strided_floats(t, small_image(t, &window, pick(t, 1, 70)));
    placed_output(t, random_epilogue(t, tn_pool(t->b, x, TN_POOL_AVERAGE, &window), tn_channel_axis(&window)));
}

SEEDED_TEST(max_pools, 200)
{
    static const tenon_dtype dtypes[] = {TENON_FLOAT32, TENON_FLOAT16, TENON_INT8, TENON_UINT8, TENON_INT16};
    tn_window window = any_window(t);
    tenon_dtype dtype = dtypes[one_in(t, 2) ? 0 : pick(t, 1, TN_COUNT(dtypes) - 1)];
    tn_value *x = strided_input(t, dtype, small_image(t, &window, pick(t, 1, 70)), (number_range){.extreme = 0.05});
    placed_output(t, tn_pool(t->b, x, TN_POOL_MAX, &window));
    t->tolerance = EXACT;
}

static tn_shape with_matrix(tn_shape batch, int64_t rows, int64_t columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static void add_float_product(compiled_test *t, tn_shape batch, int most_rows, int most_depth, int most_columns)
{
    int rows = one_in(t, 4) ? 1 : pick(t, 1, most_rows), depth = pick(t, 1, most_depth);
    int columns = one_in(t, 8) ? 1 : pick(t, 1, most_columns);
    tn_value *a = strided_floats(t, with_matrix(narrower_shape(t, batch), rows, depth));
    tn_value *b = sum_weights(t, with_matrix(narrower_shape(t, batch), depth, columns), depth);
    tn_value *y = tn_matmul(t->b, a, b, optional_floats(t, TN_SHAPE(columns)));
    placed_output(t, random_epilogue(t, y, y->type.shape.rank - 1));
}

SEEDED_TEST(matrix_products, 400)
{
    add_float_product(t, random_shape(t, pick(t, 0, 3), 3), 30, 20, 80);
}

SEEDED_TEST(large_matrix_products, 24)
{
    add_float_product(t, random_shape(t, pick(t, 0, 1), 2), 70, 1100, 150);
}

/* Small whole numbers, whose sums every float type holds exactly. */
SEEDED_TEST(matrix_products_of_every_type, 110)
{
    tenon_dtype dtype = all_dtypes[t->seed % (DTYPE_COUNT - 1)];
    number_range range = {.low = -5, .high = 5, .whole = true, .extreme = tn_is_float(dtype) ? 0 : 0.2};
    tn_shape batch = random_shape(t, pick(t, 0, 2), 3);
    int rows = pick(t, 1, 5), depth = pick(t, 1, 40), columns = pick(t, 1, 70);
    tn_value *a = strided_input(t, dtype, with_matrix(batch, rows, depth), range);
    tn_value *b = any_operand(t, dtype, with_matrix(narrower_shape(t, batch), depth, columns), range);
    placed_output(t, tn_matmul(t->b, a, b, one_in(t, 2) ? any_operand(t, dtype, TN_SHAPE(columns), range) : NULL));
    t->tolerance = EXACT;
}

static tn_recurrent_attrs random_cell(compiled_test *t)
{
    tn_recurrent_attrs attrs = {.cell = (tn_cell)(t->seed % 3),
                                .gate.function = TN_FN_SIGMOID,
                                .candidate.function = TN_FN_TANH,
                                .output.function = TN_FN_TANH};
    attrs.reverse = one_in(t, 2);
    attrs.reset_after = attrs.cell == TN_CELL_GRU && one_in(t, 2);
    attrs.gate_clip = one_in(t, 3) ? 0.6F : 0;
    attrs.cell_clip = attrs.cell == TN_CELL_LSTM && one_in(t, 3) ? 0.3F : 0;
    if (one_in(t, 2)) {
        attrs.gate = (tn_elementwise_attrs){TN_FN_HARD_SIGMOID, 0.2F, 0.5F};
        attrs.candidate = random_activation(t);
        attrs.output = random_activation(t);
    }
    return attrs;
}

SEEDED_TEST(recurrent_layers, 240)
{
    static const int gates[] = {[TN_CELL_SIMPLE] = 1, [TN_CELL_GRU] = 3, [TN_CELL_LSTM] = 4};
    tn_recurrent_attrs attrs = random_cell(t);
    bool large = one_in(t, 20), lstm = attrs.cell == TN_CELL_LSTM;
    int time = pick(t, 1, 5), batch = pick(t, 1, one_in(t, 4) ? 19 : 3), width = pick(t, 1, 9);
    int hidden = pick(t, 1, large ? 130 : 35), sums = gates[attrs.cell] * hidden;
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {0}, *results[TN_MAX_RESULTS] = {0};
    inputs[TN_RECURRENT_X] = strided_floats(t, TN_SHAPE(time, batch, width));
    inputs[TN_RECURRENT_WEIGHTS] = sum_weights(t, TN_SHAPE(sums, width), width);
    inputs[TN_RECURRENT_RECURRENCE] = sum_weights(t, TN_SHAPE(sums, hidden), hidden * 9);
    inputs[TN_RECURRENT_BIAS] = optional_floats(t, TN_SHAPE(sums));
    inputs[TN_RECURRENT_HIDDEN_BIAS] = optional_floats(t, TN_SHAPE(sums));
    inputs[TN_RECURRENT_INITIAL_H] = optional_floats(t, TN_SHAPE(batch, hidden));
    inputs[TN_RECURRENT_INITIAL_C] = lstm ? optional_floats(t, TN_SHAPE(batch, hidden)) : NULL;
    inputs[TN_RECURRENT_PEEPHOLES] = lstm ? optional_floats(t, TN_SHAPE(3 * hidden)) : NULL;
    inputs[TN_RECURRENT_MASK] = one_in(t, 2) ? any_operand(t, TENON_BOOL, TN_SHAPE(time, batch), SMALL) : NULL;
    tn_recurrent(t->b, inputs, &attrs, results);
    int wanted = pick(t, 1, lstm ? 7 : 3);
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        if (wanted >> i & 1)
            placed_output(t, results[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions),
        cmocka_unit_test(convolutions_with_many_channels),
        cmocka_unit_test(convolutions_in_bands),
        cmocka_unit_test(depthwise_convolutions),
        cmocka_unit_test(large_depthwise_convolutions),
        cmocka_unit_test(transposed_convolutions),
        cmocka_unit_test(average_pools),
        cmocka_unit_test(max_pools),
        cmocka_unit_test(matrix_products),
        cmocka_unit_test(large_matrix_products),
        cmocka_unit_test(matrix_products_of_every_type),
        cmocka_unit_test(recurrent_layers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
