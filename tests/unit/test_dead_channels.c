/* Removing dead channels lessens the work and changes no bit. */
#include "compiler/graph/compose.h"
#include "compiler/graph/evaluate.h"
#include "compiler/transform/passes/passes.h"
#include "tests/unit/support/windows.h"

#include <math.h>

#define SAMPLES 4

static uint64_t multiply_adds(const tn_graph *graph)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        sum += tn_node_multiply_adds(graph->nodes.items[i]);
    return sum;
}

static void require_ok(const compiled_test *t, tenon_status status)
{
    if (status != TENON_OK)
        fail_msg("seed %d: %s", t->seed, t->error.message);
}

static void **evaluate(compiled_test *t, const void *input)
{
    void **outputs = (void **)TN_NEW(&t->arena, void *, t->graph.outputs.count);
    for (size_t i = 0; i < t->graph.outputs.count; i++)
        outputs[i] = TN_NEW(&t->arena, char, tn_type_bytes(&t->graph.outputs.items[i].value->type));
    require_ok(t, tn_evaluate_graph(&t->graph, &input, outputs, NULL, &t->error));
    return outputs;
}

/* Runs the pass on a graph of one input, and requires the same bits: for all 0s, all 255s, a mix, and any bytes. */
static void check_removal(compiled_test *t, int multiple)
{
    require_ok(t, tn_builder_finish(t->b));
    size_t size = tn_type_bytes(&t->graph.inputs.items[0].value->type);
    uint8_t *inputs[SAMPLES];
    void **expected[SAMPLES];
    for (int n = 0; n < SAMPLES; n++) {
        inputs[n] = TN_NEW(&t->arena, uint8_t, size);
        for (size_t i = 0; i < size; i++)
            inputs[n][i] = (uint8_t)(n == 3 ? pick(t, 0, UINT8_MAX) : (n == 2 ? pick(t, 0, 1) : n) * UINT8_MAX);
        expected[n] = evaluate(t, inputs[n]);
    }
    require_ok(t, tn_remove_dead_channels(&t->graph, multiple, &t->error));
    require_ok(t, tn_graph_verify(&t->graph, &t->error));
    for (int n = 0; n < SAMPLES; n++) {
        void **actual = evaluate(t, inputs[n]);
        for (size_t i = 0; i < t->graph.outputs.count; i++)
            if (memcmp(expected[n][i], actual[i], tn_type_bytes(&t->graph.outputs.items[i].value->type)) != 0)
                fail_msg("seed %d: output %zu has changed for sample %d", t->seed, i, n);
    }
}

static tn_value *byte_input(compiled_test *t, tn_shape shape)
{
    return dense_input(t, TENON_UINT8, shape, (number_range){.low = 0, .high = UINT8_MAX});
}

/* ---- Random networks ---- */

typedef struct image {
    tn_value *x;
    bool channels_last;
} image;

static int channel_axis(image in)
{
    return in.channels_last ? 3 : 1;
}

static int channels_of(image in)
{
    return (int)in.x->type.shape.dims[channel_axis(in)];
}

static int32_t any_zero(compiled_test *t)
{
    return one_in(t, 2) ? 0 : pick(t, 0, 160);
}

static tn_rounding any_rounding(compiled_test *t)
{
    int32_t zero = any_zero(t);
    return (tn_rounding){zero, one_in(t, 2) ? zero : 0, one_in(t, 4) ? pick(t, 200, UINT8_MAX) : UINT8_MAX};
}

/* Some filters are all zero, some are near or past saturation, and some inputs are read by few filters or by none. */
static tn_value *pruned_conv(compiled_test *t, tn_value *x, tn_int_conv_attrs attrs, int filters)
{
    tn_shape shape = filter_shape(&attrs.conv, &x->type.shape, filters);
    int64_t taps = tn_shape_product(&shape, 2, shape.rank), depth = shape.dims[1] * taps;
    int16_t *weights = TN_NEW(&t->arena, int16_t, filters * depth);
    int32_t *bias = TN_NEW(&t->arena, int32_t, filters);
    float *multipliers = TN_NEW(&t->arena, float, filters);
    bool *unread = TN_NEW(&t->arena, bool, shape.dims[1]);
    for (int64_t i = 0; shape.dims[1] > 1 && i < shape.dims[1]; i++)
        unread[i] = one_in(t, 3);
    attrs.input_zero = any_zero(t);
    attrs.rounding = any_rounding(t);
    for (int filter = 0; filter < filters; filter++) {
        bool zero = one_in(t, 3), saturated = one_in(t, 5);
        for (int64_t i = 0; !zero && i < depth; i++)
            if (!unread[i / taps] || one_in(t, 100))
                weights[filter * depth + i] = (int16_t)pick(t, -127, 127);
        multipliers[filter] = (float)(random_real(&t->random, 0.005, 0.02) / sqrt((double)depth));
        multipliers[filter] *= one_in(t, 10) ? -1.0F : 1.0F;
        bias[filter] = saturated ? pick(t, -20000, 20000) * (int32_t)depth
                                 : (int32_t)(random_real(&t->random, -60, 120) / multipliers[filter]);
        bias[filter] = one_in(t, 50) ? INT32_MAX - pick(t, 0, 1000) : bias[filter];
    }
    return tn_int_conv(t->b, x, tn_constant(t->b, TENON_INT16, shape, weights),
                       tn_constant(t->b, TENON_INT32, TN_SHAPE(filters), bias),
                       tn_constant(t->b, TENON_FLOAT32, TN_SHAPE(filters), multipliers), &attrs);
}

/* It fits the image, and may lie wholly in the padding. */
static tn_window window_for(compiled_test *t, image in)
{
    tn_window window = tn_unit_window(2, in.channels_last);
    bool padded = one_in(t, 2);
    for (int s = 0; s < 2; s++) {
        int size = (int)in.x->type.shape.dims[tn_first_spatial_axis(&window) + s];
        window.pad_before[s] = padded ? pick(t, 0, 2) : 0;
        window.pad_after[s] = padded ? pick(t, 0, 1) : 0;
        window.kernel[s] = pick(t, 1, size < 3 ? size : 3);
        window.stride[s] = size > 4 ? pick(t, 1, 2) : 1;
    }
    return window;
}

static tn_value *pointwise(compiled_test *t, image in, int filters)
{
    return pruned_conv(t, in.x, (tn_int_conv_attrs){.conv = {tn_unit_window(2, in.channels_last), 1}}, filters);
}

static tn_int_average_attrs any_average(compiled_test *t, image in)
{
    return (tn_int_average_attrs){window_for(t, in), in.channels_last ? 6 : 12, any_zero(t),
                                  (float)random_real(&t->random, 0.5, 2), any_rounding(t)};
}

static tn_value *mean(compiled_test *t, image in, bool of_channels)
{
    tn_int_average_attrs average = any_average(t, in);
    average.axes = of_channels ? 1U << channel_axis(in) : average.axes;
    return tn_int_mean(t->b, in.x, &average);
}

static tn_value *combine(compiled_test *t, tn_value *x, tn_value *y, bool product)
{
    float first = (float)random_real(&t->random, 0.3, 1), second = (float)random_real(&t->random, -0.5, 1);
    tn_int_binary_attrs binary = {
        product, {any_zero(t), any_zero(t)}, {product ? first / 64 : first, second}, any_rounding(t)};
    return one_in(t, 2) ? tn_int_binary(t->b, x, y, &binary) : tn_int_binary(t->b, y, x, &binary);
}

static tn_value *lookup(compiled_test *t, tn_value *x)
{
    uint8_t table[TN_BYTE_VALUES];
    for (int i = 0, flat = pick(t, 0, 100); i < TN_BYTE_VALUES; i++)
        table[i] = (uint8_t)(i < flat ? flat : pick(t, 0, UINT8_MAX));
    return tn_lookup(t->b, x, tn_constant(t->b, TENON_UINT8, TN_SHAPE(TN_BYTE_VALUES), table));
}

/* Layers that channels cannot be followed through, or only sometimes. */
static tn_value *obstacle(compiled_test *t, image in)
{
    tn_shape shape = in.x->type.shape;
    int channels = channels_of(in), groups = channels % 2 ? channels : 2;
    switch (pick(t, 0, 5)) {
    case 0:
        return tn_concat(t->b, (tn_value *[]){in.x, pointwise(t, in, 3)}, 2, channel_axis(in));
    case 1:
        return pruned_conv(t, in.x, (tn_int_conv_attrs){.conv = {window_for(t, in), groups}}, 2 * groups);
    case 2:
        return combine(t, in.x, one_in(t, 2) ? mean(t, in, true) : pointwise(t, in, 1), true);
    case 3:
        return tn_reshape(t->b, in.x, TN_SHAPE(shape.dims[0], shape.dims[2], shape.dims[1], shape.dims[3]));
    case 4:
        return tn_transpose(t->b, in.x, TN_SHAPE(0, 3, 2, 1));
    default:
        plain_output(t, in.x);
        return in.x;
    }
}

static tn_value *any_layer(compiled_test *t, image *in)
{
    tn_int_average_attrs average = any_average(t, *in);
    int channels = channels_of(*in);
    switch (pick(t, 0, 11)) {
    case 0:
        return pruned_conv(t, in->x, (tn_int_conv_attrs){.conv = {average.window, 1}}, pick(t, 1, 24));
    case 1:
    case 2:
        return pruned_conv(t, in->x, (tn_int_conv_attrs){.conv = {average.window, channels}}, channels);
    case 3: {
        tn_int_conv_attrs attrs = {.conv = {tn_unit_window(2, in->channels_last), one_in(t, 2) ? 1 : channels}, true};
        attrs.conv.window.kernel[0] = pick(t, 1, 2);
        attrs.conv.window.stride[0] = pick(t, 1, 2);
        return pruned_conv(t, in->x, attrs, channels);
    }
    case 4:
        return tn_pool(t->b, in->x, TN_POOL_MAX, &average.window);
    case 5:
        return tn_int_average_pool(t->b, in->x, &average);
    case 6:
        return lookup(t, in->x);
    case 7: /* a residual block */
        return combine(t, in->x, pointwise(t, (image){pointwise(t, *in, 16), in->channels_last}, channels), false);
    case 8: /* squeeze and excite */
        return combine(t, in->x, pointwise(t, (image){mean(t, *in, false), in->channels_last}, channels), true);
    case 9:
        in->channels_last = !in->channels_last;
        return tn_transpose(t->b, in->x, in->channels_last ? TN_SHAPE(0, 2, 3, 1) : TN_SHAPE(0, 3, 1, 2));
    case 10:
        return obstacle(t, *in);
    default:
        return pointwise(t, *in, pick(t, 8, 32));
    }
}

static void build_network(compiled_test *t)
{
    image in = {byte_input(t, TN_SHAPE(pick(t, 1, 2), pick(t, 3, 6), pick(t, 3, 6), pick(t, 3, 6))), one_in(t, 2)};
    in.x = pointwise(t, in, pick(t, 8, 32));
    for (int layers = pick(t, 1, 6); layers > 0; layers--)
        in.x = any_layer(t, &in);
    if (one_in(t, 4))
        in.x = tn_reduce(t->b, one_in(t, 2) ? TN_REDUCE_MAX : TN_REDUCE_MIN, in.x, 1U << pick(t, 1, 3), true);
    /* A real result shows any change in a sum, which rounding might hide. */
    bool dense = one_in(t, 2);
    tn_value *x = dense ? tn_reshape(t->b, in.x, TN_SHAPE(1, in.x->type.shape.dims[0], -1)) : in.x;
    tn_window window = dense ? tn_unit_window(1, true) : window_for(t, in);
    plain_output(t, pruned_conv(t, x, (tn_int_conv_attrs){.conv = {window, 1}, .real_result = !one_in(t, 4)}, 6));
}

static void random_networks_keep_their_bits(void **state)
{
    (void)state;
    uint64_t before = 0, after = 0;
    for (int seed = 0; seed < 2000; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        build_network(&t);
        before += multiply_adds(&t.graph);
        check_removal(&t, 1);
        after += multiply_adds(&t.graph);
        end_compiled_test(&t);
    }
    assert_true(after < before / 2);
}

SEEDED_TEST(kernels_run_what_is_left, 150)
{
    build_network(t);
    check_removal(t, one_in(t, 2) ? 4 : 8);
    t->tolerance = EXACT;
}

/* ---- What goes and what stays ---- */

enum {
    WIDTH = 32,
    ZERO = 10
};

/* The first `rows` filters have weights of 1 for their first `columns` inputs, and all other weights are 0. */
typedef struct layer {
    int rows, columns;
    int32_t bias;
    bool depthwise, padded;
} layer;

static tn_value *add_layer(compiled_test *t, tn_value *x, layer l)
{
    tn_int_conv_attrs attrs = {
        {tn_unit_window(1, true), l.depthwise ? WIDTH : 1}, .input_zero = ZERO, .rounding = {ZERO, ZERO, UINT8_MAX}};
    attrs.conv.window.pad_before[0] = l.padded;
    tn_shape shape = filter_shape(&attrs.conv, &x->type.shape, WIDTH);
    int16_t weights[WIDTH * WIDTH];
    for (int i = 0; i < WIDTH * shape.dims[1]; i++)
        weights[i] = (int16_t)(i / shape.dims[1] < l.rows && i % shape.dims[1] < l.columns);
    return tn_int_conv(t->b, x, tn_constant(t->b, TENON_INT16, shape, weights),
                       tn_filled(t->b, TENON_INT32, TN_SHAPE(WIDTH), l.bias),
                       tn_filled(t->b, TENON_FLOAT32, TN_SHAPE(WIDTH), 0.125), &attrs);
}

/* How many filters the first layer of a chain is left with. */
#define FILTERS_LEFT(multiple, ...) filters_left(multiple, (layer[]){__VA_ARGS__}, TN_COUNT(((layer[]){__VA_ARGS__})))
static int64_t filters_left(int multiple, const layer *layers, size_t count)
{
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_value *x = byte_input(&t, TN_SHAPE(1, 3, WIDTH));
    for (size_t i = 0; i < count; i++)
        x = add_layer(&t, x, layers[i]);
    plain_output(&t, x);
    check_removal(&t, multiple);
    int64_t left = t.graph.nodes.items[0]->inputs[1]->type.shape.dims[0];
    end_compiled_test(&t);
    return left;
}

static const layer whole = {WIDTH, WIDTH, .bias = 0}, padded = {WIDTH, WIDTH, .padded = true};

static void constant_channels_go(void **state)
{
    (void)state;
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = 80}, whole), 5);
    assert_int_equal(FILTERS_LEFT(1, whole, {5, 1, .bias = 80, .depthwise = true}, whole), 5);
    /* The largest sum is 245, and 4 * 0.125 still rounds to 0. */
    assert_int_equal(FILTERS_LEFT(1, {WIDTH, 1, .bias = -241}, whole), 1);
    assert_int_equal(FILTERS_LEFT(1, {WIDTH, 1, .bias = -240}, whole), WIDTH);
}

static void a_constant_stays_if_padding_differs_from_it(void **state)
{
    (void)state;
    layer depthwise = {WIDTH, 1, .depthwise = true, .padded = true};
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = 80}, padded), WIDTH);
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = -80}, padded), 5);
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = 80}, depthwise, whole), WIDTH);
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = -80}, depthwise, whole), 5);
}

static void unread_channels_go(void **state)
{
    (void)state;
    assert_int_equal(FILTERS_LEFT(1, whole, {WIDTH, 5, .padded = true}), 5);
    assert_int_equal(FILTERS_LEFT(1, whole, whole, {WIDTH, 0, .bias = 80}), 1);
    assert_int_equal(FILTERS_LEFT(1, {5, WIDTH, .bias = 0}), WIDTH); /* an output stays whole */
}

static void counts_are_rounded_up(void **state)
{
    (void)state;
    assert_int_equal(FILTERS_LEFT(4, {9, WIDTH, .bias = 80}, whole), 12);
    assert_int_equal(FILTERS_LEFT(8, {9, WIDTH, .bias = 80}, whole), 16);
    assert_int_equal(FILTERS_LEFT(8, {0, WIDTH, .bias = 80}, whole), 8);
    assert_int_equal(FILTERS_LEFT(24, {25, WIDTH, .bias = 80}, whole), WIDTH);
}

static void a_sum_keeps_what_either_side_needs_and_flattens(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    tn_value *x = byte_input(&t, TN_SHAPE(1, 3, WIDTH));
    tn_value *sum = tn_int_binary(t.b, add_layer(&t, x, (layer){3, WIDTH, .bias = 80}),
                                  add_layer(&t, x, (layer){5, WIDTH, .bias = 40}),
                                  &(tn_int_binary_attrs){false, {ZERO, ZERO}, {0.5F, 0.5F}, {ZERO, 0, UINT8_MAX}});
    tn_int_conv_attrs dense = {{tn_unit_window(1, true), 1}, .real_result = true};
    plain_output(&t, tn_int_conv(t.b, tn_reshape(t.b, sum, TN_SHAPE(1, 1, -1)),
                                 tn_filled(t.b, TENON_INT16, TN_SHAPE(1, 3 * (int64_t)WIDTH, 1), 1),
                                 tn_filled(t.b, TENON_INT32, TN_SHAPE(1), 0),
                                 tn_filled(t.b, TENON_FLOAT32, TN_SHAPE(1), 1), &dense));
    check_removal(&t, 1);
    assert_int_equal(multiply_adds(&t.graph), 3 * 5 * (2 * WIDTH + 1));
    end_compiled_test(&t);
}

static void shared_weights_are_not_copied(void **state)
{
    (void)state;
    compiled_test t;
    begin_compiled_test(&t, 0);
    const tn_node *first = add_layer(&t, byte_input(&t, TN_SHAPE(1, 3, WIDTH)), (layer){5, 5, .bias = 80})->producer;
    plain_output(&t, tn_int_conv(t.b, first->outputs[0], first->inputs[1], first->inputs[2], first->inputs[3],
                                 &first->attrs.int_conv));
    check_removal(&t, 1);
    assert_ptr_equal(t.graph.nodes.items[0]->inputs[1], t.graph.nodes.items[1]->inputs[1]);
    end_compiled_test(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_channels_go),
        cmocka_unit_test(a_constant_stays_if_padding_differs_from_it),
        cmocka_unit_test(unread_channels_go),
        cmocka_unit_test(counts_are_rounded_up),
        cmocka_unit_test(a_sum_keeps_what_either_side_needs_and_flattens),
        cmocka_unit_test(shared_weights_are_not_copied),
        cmocka_unit_test(random_networks_keep_their_bits),
        cmocka_unit_test(kernels_run_what_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
