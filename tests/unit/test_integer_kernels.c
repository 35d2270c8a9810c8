/* Compiled integer operators, bit for bit against the evaluator. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/graph_checks.h"
#include "tests/unit/support/windows.h"

#include <math.h>

#define BYTES ((number_range){.low = 0, .high = UINT8_MAX})

static int32_t any_zero(compiled_test *t)
{
    static const int32_t common[] = {0, 0, 128, 255};
    return one_in(t, 2) ? pick(t, 0, UINT8_MAX) : common[pick(t, 0, 3)];
}

static tn_rounding any_rounding(compiled_test *t)
{
    bool clamped = one_in(t, 3);
    return (tn_rounding){one_in(t, 3) ? any_zero(t) : pick(t, 100, 150), clamped ? pick(t, 0, 128) : 0,
                         clamped ? pick(t, 128, UINT8_MAX) : UINT8_MAX};
}

/* Near `size`. A power of two makes ties, and a huge one passes the range of int32. */
static float any_multiplier(compiled_test *t, double size)
{
    if (one_in(t, 40))
        return 0x1p40F;
    return (float)(one_in(t, 3) ? exp2(round(log2(size))) : size * random_real(&t->random, 0.5, 2));
}

static tn_value *any_bytes(compiled_test *t, tn_shape shape)
{
    return strided_input(t, TENON_UINT8, shape, one_in(t, 8) ? (number_range){.low = 254, .high = 255} : BYTES);
}

static void exact_output(compiled_test *t, tn_value *value)
{
    placed_output(t, value);
    t->tolerance = EXACT;
}

/* The largest ranges need the widening kernels, the smallest allow the paired ones, and the others lie on the edge. */
static tn_value *any_weights(compiled_test *t, tn_shape shape)
{
    static const int ranges[][2] = {{-128, 127}, {-64, 64}, {-64, 64}, {63, 64},    {64, 65},    {-65, -64},
                                    {126, 127},  {0, 255},  {-255, 0}, {-100, 155}, {-128, -127}};
    const int *range = ranges[pick(t, 0, TN_COUNT(ranges) - 1)];
    void *data;
    tn_value *weights = tn_blank_constant(t->b, TENON_INT16, shape, &data);
    int16_t *numbers = data;
    int count = (int)tn_element_count(&weights->type);
    for (int i = 0; i < count; i++)
        numbers[i] = (int16_t)pick(t, range[0], range[1]);
    /* One weight alone may break the bound on pairs. */
    if (range[1] == 64 && one_in(t, 3))
        numbers[pick(t, 0, count - 1)] = INT8_MAX;
    return weights;
}

static tn_value *with_residual(compiled_test *t, tn_value *y, int32_t zero)
{
    tn_value *other = any_bytes(t, one_in(t, 4) ? narrower_shape(t, y->type.shape) : y->type.shape);
    bool first = one_in(t, 2);
    tn_int_binary_attrs sum = {
        one_in(t, 8), {any_zero(t), any_zero(t)}, {any_multiplier(t, 0.5), any_multiplier(t, 0.5)}, any_rounding(t)};
    sum.zeros[!first] = one_in(t, 8) ? any_zero(t) : zero;
    if (one_in(t, 6))
        plain_output(t, y);
    return tn_int_binary(t->b, first ? y : other, first ? other : y, &sum);
}

/* As in a real network, most lie near the zero point, and a few lie anywhere. */
static tn_value *usual_bytes(compiled_test *t, tn_shape shape, int32_t zero)
{
    static const double outliers[] = {0, 0.001, 0.01, 0.05, 0.2};
    number_range range = {.low = fmax(zero - pick(t, 70, 81), 0),
                          .high = fmin(fmax(zero + 49, 129) - pick(t, 0, 3), UINT8_MAX),
                          .extreme = outliers[pick(t, 0, TN_COUNT(outliers) - 1)]};
    return one_in(t, 3) ? strided_input(t, TENON_UINT8, shape, range) : dense_input(t, TENON_UINT8, shape, range);
}

static void add_conv(compiled_test *t, tn_conv_attrs conv, bool transposed, tn_shape image, int outputs)
{
    tn_shape shape = filter_shape(&conv, &image, outputs);
    tn_int_conv_attrs attrs = {conv, transposed, one_in(t, 4), any_zero(t), any_rounding(t)};
    tn_value *weights = any_weights(t, shape);
    int64_t depth = tn_shape_product(&shape, 1, shape.rank);
    bool usual = one_in(t, 2);
    int mean = usual ? (attrs.input_zero > 80 ? attrs.input_zero - 15 : 64) : 128;
    int32_t *bias = TN_NEW(&t->arena, int32_t, outputs);
    float *multipliers = TN_NEW(&t->arena, float, outputs);
    for (int filter = 0; filter < outputs; filter++) {
        /* Cancels the mean, so that most results lie inside the range. */
        for (int64_t i = 0; i < depth; i++)
            bias[filter] -= ((const int16_t *)weights->data)[filter * depth + i] * (mean - attrs.input_zero);
        bias[filter] += one_in(t, 30) ? 1 << 30 : pick(t, -5000, 5000);
        multipliers[filter] = any_multiplier(t, 0.005 / sqrt((double)depth));
    }
    tn_value *y = tn_int_conv(t->b, usual ? usual_bytes(t, image, attrs.input_zero) : any_bytes(t, image), weights,
                              tn_constant(t->b, TENON_INT32, TN_SHAPE(outputs), bias),
                              tn_constant(t->b, TENON_FLOAT32, TN_SHAPE(outputs), multipliers), &attrs);
    exact_output(t, !attrs.real_result && one_in(t, 3) ? with_residual(t, y, attrs.rounding.zero) : y);
}

SEEDED_TEST(convolutions, 600)
{
    tn_window window = planar_window(t);
    int groups = one_in(t, 3) ? pick(t, 2, 3) : 1, inputs = pick(t, 1, 9), outputs = pick(t, 1, 70 / groups);
    add_conv(t, (tn_conv_attrs){window, groups}, false, small_image(t, &window, groups * inputs), groups * outputs);
}

SEEDED_TEST(convolutions_with_many_channels, 60)
{
    tn_window window = common_window(t);
    int inputs = pick(t, 16, window.kernel[0] > 3 ? 40 : 300), outputs = pick(t, 16, 140);
    add_conv(t, (tn_conv_attrs){window, 1}, false, image_shape(t, &window, inputs, 0, 9), outputs);
}

SEEDED_TEST(convolutions_of_large_images, 20)
{
    tn_window window = one_in(t, 2) ? common_window(t) : random_window(t, 2);
    int groups = pick(t, 1, 2), inputs = one_in(t, 2) ? 3 : pick(t, 16, 40);
    add_conv(t, (tn_conv_attrs){window, groups}, false, image_shape(t, &window, groups * inputs, 45, 70),
             groups * pick(t, 1, 20));
}

SEEDED_TEST(dense_layers, 100)
{
    tn_shape rows = TN_SHAPE(1, one_in(t, 2) ? 1 : pick(t, 2, 30), pick(t, 1, one_in(t, 4) ? 3000 : 100));
    add_conv(t, (tn_conv_attrs){tn_unit_window(1, true), 1}, false, rows, pick(t, 1, 200));
}

/* Enough for x86 to split its inputs, in more than one block of rows and of columns. */
SEEDED_TEST(dense_layers_of_many_rows, 150)
{
    bool deep = one_in(t, 8), wide = !deep && one_in(t, 8);
    tn_shape rows = TN_SHAPE(1, pick(t, 3, deep || wide ? 20 : 260), 4 * pick(t, 1, deep ? 1700 : 40));
    add_conv(t, (tn_conv_attrs){tn_unit_window(1, true), 1}, false, rows, wide ? pick(t, 1000, 1100) : pick(t, 16, 70));
}

/* Their weights are not padded. Padding around the input, or a second row, leaves a layer to the tiles. */
SEEDED_TEST(narrow_dense_layers_for_microcontrollers, 150)
{
    t->goal.target = &tn_targets[TN_TARGET_CORTEX_M4];
    tn_window window = tn_unit_window(2, one_in(t, 2));
    int64_t height = window.kernel[0] = pick(t, 1, 3), width = window.kernel[1] = pick(t, 1, 3);
    int64_t batch = one_in(t, 8) ? 2 : 1, channels = pick(t, 400, 1500) / (height * width);
    if (one_in(t, 8)) {
        window.pad_before[0] = 1;
        window.stride[0] = 2;
    }
    tn_shape image = tn_channel_axis(&window) == 1 ? TN_SHAPE(batch, channels, height, width)
                                                   : TN_SHAPE(batch, height, width, channels);
    add_conv(t, (tn_conv_attrs){window, 1}, false, image, pick(t, 1, 13));
}

SEEDED_TEST(signals_of_few_channels_for_microcontrollers, 200)
{
    t->goal.target = &tn_targets[TN_TARGET_CORTEX_M4];
    tn_window window = random_window(t, 1);
    if (!one_in(t, 4))
        window.pad_before[0] = window.pad_after[0] = 0;
    add_conv(t, (tn_conv_attrs){window, 1}, false, image_shape(t, &window, pick(t, 1, 4), 0, 40), pick(t, 1, 20));
}

SEEDED_TEST(depthwise_convolutions, 500)
{
    tn_window window = planar_window(t);
    int multiplier = one_in(t, 4) ? pick(t, 2, 17) : 1, channels = pick(t, 2, multiplier > 1 ? 4 : 70);
    add_conv(t, (tn_conv_attrs){window, channels}, false, small_image(t, &window, channels), channels * multiplier);
}

/* NEON has kernels of its own for these. */
SEEDED_TEST(depthwise_convolutions_of_eight_channels_at_a_time, 150)
{
    tn_window window = common_window(t);
    int channels = 8 * pick(t, 1, 4);
    add_conv(t, (tn_conv_attrs){window, channels}, false, image_shape(t, &window, channels, 0, 18), channels);
}

SEEDED_TEST(depthwise_convolutions_with_large_kernels_or_long_rows, 150)
{
    tn_window window = tn_unit_window(2, one_in(t, 2));
    for (int axis = 0; axis < 2; axis++) {
        window.kernel[axis] = one_in(t, 3) ? 4 * pick(t, 0, 2) + 1 : pick(t, 1, axis ? 33 : 13);
        window.stride[axis] = pick(t, 1, 3);
        window.dilation[axis] = one_in(t, 4) ? pick(t, 2, 3) : 1;
        window.pad_before[axis] = window.pad_after[axis] = (window.kernel[axis] * window.dilation[axis]) / 2;
    }
    int64_t channels = pick(t, 2, 70), height = pick(t, 1, 6), width = pick(t, 1, one_in(t, 3) ? 300 : 30);
    tn_shape image =
        tn_channel_axis(&window) == 1 ? TN_SHAPE(1, channels, height, width) : TN_SHAPE(1, height, width, channels);
    add_conv(t, (tn_conv_attrs){window, channels}, false, image, (int)channels);
}

SEEDED_TEST(large_depthwise_convolutions, 20)
{
    tn_window window = common_window(t);
    int channels = pick(t, 8, 100);
    add_conv(t, (tn_conv_attrs){window, channels}, false, image_shape(t, &window, channels, 20, 50), channels);
}

SEEDED_TEST(transposed_convolutions, 300)
{
    tn_window window = random_window(t, pick(t, 1, 2));
    int groups = pick(t, 1, 3), inputs = pick(t, 1, 5), outputs = pick(t, 1, 9);
    tn_shape image = transposed_image(t, &window, groups * inputs);
    add_conv(t, (tn_conv_attrs){window, groups}, true, image, groups * outputs);
}

static tn_shape any_shape(compiled_test *t, int least_rank)
{
    return random_shape(t, pick(t, least_rank, 4), one_in(t, 20) ? 20000 : 150);
}

SEEDED_TEST(sums_and_products, 400)
{
    tn_shape shape = any_shape(t, 0);
    bool product = one_in(t, 2);
    tn_int_binary_attrs attrs = {product,
                                 {any_zero(t), any_zero(t)},
                                 {any_multiplier(t, product ? 0.01 : 0.5), any_multiplier(t, 0.5)},
                                 any_rounding(t)};
    attrs.multipliers[1] *= one_in(t, 3) ? -1 : 1;
    tn_value *a = any_operand(t, TENON_UINT8, narrower_shape(t, shape), BYTES);
    tn_value *b = any_bytes(t, narrower_shape(t, shape));
    bool swapped = one_in(t, 2);
    exact_output(t, tn_int_binary(t->b, swapped ? b : a, swapped ? a : b, &attrs));
}

static tn_int_average_attrs any_average(compiled_test *t)
{
    return (tn_int_average_attrs){
        .input_zero = any_zero(t), .multiplier = any_multiplier(t, 1), .rounding = any_rounding(t)};
}

SEEDED_TEST(pools, 400)
{
    tn_int_average_attrs attrs = any_average(t);
    bool average = one_in(t, 2);
    attrs.window = average ? planar_window(t) : any_window(t);
    tn_value *x = any_bytes(t, small_image(t, &attrs.window, pick(t, 1, 70)));
    exact_output(t, average ? tn_int_average_pool(t->b, x, &attrs) : tn_pool(t->b, x, TN_POOL_MAX, &attrs.window));
}

SEEDED_TEST(means, 300)
{
    tn_shape shape = any_shape(t, 1);
    tn_int_average_attrs attrs = any_average(t);
    attrs.axes = (uint32_t)pick(t, 0, (1 << shape.rank) - 1);
    exact_output(t, tn_int_mean(t->b, any_bytes(t, shape), &attrs));
}

SEEDED_TEST(softmaxes, 200)
{
    tn_shape shape = any_shape(t, 1);
    uint32_t powers[TN_BYTE_VALUES];
    double scale = random_real(&t->random, 0.001, 0.3), largest = one_in(t, 2) ? 0x1p30 : UINT32_MAX;
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        powers[i] = (uint32_t)(exp(-i * scale) * largest);
    tn_value *table = tn_constant(t->b, TENON_UINT32, TN_SHAPE(TN_BYTE_VALUES), powers);
    exact_output(t, tn_int_softmax(t->b, any_bytes(t, shape), table, pick(t, 0, shape.rank - 1)));
}

SEEDED_TEST(lookups, 200)
{
    tn_type type = {.dtype = one_in(t, 2) ? TENON_UINT8 : TENON_INT8, .shape = TN_SHAPE(TN_BYTE_VALUES)};
    uint8_t *table = random_elements(t, &type, BYTES);
    for (int i = one_in(t, 3) ? 0 : TN_BYTE_VALUES; i < TN_BYTE_VALUES; i++)
        table[i] = (uint8_t)(i ^ 0x80);
    tn_value *x = strided_input(t, one_in(t, 2) ? TENON_UINT8 : TENON_INT8, any_shape(t, 0), BYTES);
    exact_output(t, tn_lookup(t->b, x, tn_constant(t->b, type.dtype, type.shape, table)));
}

static const tn_quant *any_quant(compiled_test *t, tenon_dtype dtype, const tn_shape *shape)
{
    int axis = shape->rank && one_in(t, 3) ? pick(t, 0, shape->rank - 1) : -1;
    int64_t count = axis < 0 ? 1 : shape->dims[axis];
    float *scales = TN_NEW(&t->arena, float, count);
    int32_t *zeros = TN_NEW(&t->arena, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        scales[i] = (float)(one_in(t, 3) ? pick(t, 1, 3) * 2 : random_real(&t->random, 0.5, 3));
        zeros[i] = any_zero(t) - (tn_is_signed(dtype) ? 128 : 0);
    }
    return tn_new_quant(t->b, axis, count, scales, zeros);
}

static const tenon_dtype stored_dtypes[] = {TENON_UINT8, TENON_INT8, TENON_UINT16, TENON_INT16, TENON_INT32};

SEEDED_TEST(quantization, 300)
{
    tn_shape shape = any_shape(t, 0);
    tenon_dtype dtype = stored_dtypes[pick(t, 0, one_in(t, 2) ? 1 : 3)];
    number_range range = {.low = -400, .high = 400, .whole = one_in(t, 2), .extreme = 0.05};
    tn_value *y = tn_quantize(t->b, strided_input(t, TENON_FLOAT32, shape, range), dtype, any_quant(t, dtype, &shape));
    if (one_in(t, 2))
        plain_output(t, y);
    exact_output(t, tn_relabel(t->b, y, NULL));
}

SEEDED_TEST(dequantization, 300)
{
    tn_shape shape = any_shape(t, 0);
    tenon_dtype dtype = stored_dtypes[pick(t, 0, one_in(t, 2) ? 1 : 4)];
    tn_value *x = strided_input(t, dtype, shape, (number_range){.low = 0, .high = UINT8_MAX, .extreme = 0.2});
    exact_output(t, tn_dequantize(t->b, tn_relabel(t->b, x, any_quant(t, dtype, &shape))));
}

/* Summed in 16 bits, the pair would stop at 32767. */
static void a_pair_of_products_does_not_saturate(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_int_conv_attrs attrs = {.conv = {tn_unit_window(1, true), 1}, .real_result = true};
    tn_value *weights = TENSOR(t.b, TENON_INT16, TN_SHAPE(1, 2, 1), 127, 127);
    tn_value *bias = VECTOR(t.b, TENON_INT32, 0), *multipliers = FLOATS(t.b, 1);
    tn_value *known = TENSOR(t.b, TENON_UINT8, TN_SHAPE(1, 1, 2), 255, 255);
    assert_elements(tn_int_conv(t.b, known, weights, bias, multipliers, &attrs), 64770);
    tn_value *x = dense_input(&t, TENON_UINT8, known->type.shape, (number_range){.low = 255, .high = 255});
    exact_output(&t, tn_int_conv(t.b, x, weights, bias, multipliers, &attrs));
    check_compiled(&t);
    end_compiled_test(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions),
        cmocka_unit_test(convolutions_with_many_channels),
        cmocka_unit_test(convolutions_of_large_images),
        cmocka_unit_test(dense_layers),
        cmocka_unit_test(dense_layers_of_many_rows),
        cmocka_unit_test(narrow_dense_layers_for_microcontrollers),
        cmocka_unit_test(signals_of_few_channels_for_microcontrollers),
        cmocka_unit_test(depthwise_convolutions),
        cmocka_unit_test(depthwise_convolutions_of_eight_channels_at_a_time),
        cmocka_unit_test(depthwise_convolutions_with_large_kernels_or_long_rows),
        cmocka_unit_test(large_depthwise_convolutions),
        cmocka_unit_test(transposed_convolutions),
        cmocka_unit_test(sums_and_products),
        cmocka_unit_test(pools),
        cmocka_unit_test(means),
        cmocka_unit_test(softmaxes),
        cmocka_unit_test(lookups),
        cmocka_unit_test(quantization),
        cmocka_unit_test(dequantization),
        cmocka_unit_test(a_pair_of_products_does_not_saturate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
