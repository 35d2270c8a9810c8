/* Each graph is fused, compared with its unfused self, and then compiled and compared with the evaluator. */
#include "compiler/graph/compose.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/passes.h"
#include "tests/unit/support/graph_checks.h"
#include "tests/unit/support/quantized.h"

#include <math.h>

static void expect_integers(compiled_test *t, int steps)
{
    check_fusion(t, steps);
    t->tolerance = EXACT;
    if (count_float_nodes(t)) {
        tn_buffer text = {0};
        tn_graph_dump(&t->graph, &text);
        fail_msg("%sseed %d: something runs in float", text.data, t->seed);
    }
}

/* What may lie between an operator and its QUANTIZE. */
static void finish_layer(compiled_test *t, tn_value *y)
{
    if (one_in(t, 4))
        y = tn_move_axis(t->b, y, -1, 0);
    if (one_in(t, 2))
        y = tn_clamp(t->b, y, one_in(t, 2) ? 0 : -0.3, one_in(t, 2) ? INFINITY : 2);
    if (one_in(t, 4))
        y = tn_reshape(t->b, y, TN_SHAPE(-1));
    quantized_output(t, calibrated(t, y));
}

/* In units of the sum, as importers give it; or NULL. */
static tn_value *whole_bias(compiled_test *t, const tn_value *x, const tn_value *weights, int64_t filters)
{
    const tn_quant *quant = weights->producer->inputs[0]->type.quant;
    float *scales = TN_NEW(&t->arena, float, quant->count);
    for (int64_t i = 0; i < quant->count; i++)
        scales[i] = quant->scales[i] * x->producer->inputs[0]->type.quant->scales[0];
    tn_type type = {.dtype = TENON_INT32, .shape = TN_SHAPE(filters)};
    void *data = random_elements(t, &type, (number_range){.low = -20000, .high = 20000});
    tn_value *integers = tn_constant(t->b, type.dtype, type.shape, data);
    tn_value *bias = tn_dequantize(t->b, tn_relabel(t->b, integers, tn_new_quant(t->b, 0, quant->count, scales, NULL)));
    return one_in(t, 4) ? NULL : one_in(t, 3) ? tn_fold_dequantized(t->b, bias) : bias;
}

SEEDED_TEST(convolutions, 300)
{
    bool transposed = one_in(t, 4), filters_last = one_in(t, 2), bias_after = one_in(t, 3), real = one_in(t, 4);
    tn_conv_attrs conv = {planar_window(t), one_in(t, 2) ? 1 : pick(t, 2, 5)};
    int inputs = (int)conv.groups * pick(t, 1, 3), outputs = (int)conv.groups * pick(t, 1, 4);
    tn_shape image = transposed ? transposed_image(t, &conv.window, inputs) : small_image(t, &conv.window, inputs);
    tn_shape shape = filter_shape(&conv, &image, outputs), stored = shape;
    for (int i = 0; filters_last && i < shape.rank; i++)
        stored.dims[i] = shape.dims[(i + 1) % shape.rank];
    tn_value *x = quantized_input(t, image), *weights = quantized_weights(t, stored, filters_last ? shape.rank - 1 : 0);
    tn_value *bias = whole_bias(t, x, weights, outputs);
    weights = filters_last ? tn_move_axis(t->b, weights, -1, 0) : weights;
    bias_after &= bias && !real;
    tn_value *y = (transposed ? tn_conv_transpose : tn_conv)(t->b, x, weights, bias_after ? NULL : bias, &conv);
    if (bias_after)
        y = tn_add(t->b, y, tn_along_axis(t->b, bias, tn_channel_axis(&conv.window), image.rank));
    (real ? plain_output : finish_layer)(t, y);
    expect_integers(t, 1);
    assert_int_equal(count_nodes(t, TN_OP_INT_CONV), 1);
}

SEEDED_TEST(padding_joins_the_window, 40)
{
    tn_conv_attrs conv = {common_window(t), 1};
    tn_shape image = small_image(t, &conv.window, 3);
    tn_pad_attrs pad = {.before[2] = 1, .after[2] = 2};
    tn_value *x = quantized_input(t, image), *padded = quantized_like(t, tn_pad(t->b, x, &pad, NULL), x);
    finish_layer(t, tn_conv(t->b, padded, quantized_weights(t, filter_shape(&conv, &image, 4), 0), NULL, &conv));
    expect_integers(t, 1);
    assert_int_equal(count_nodes(t, TN_OP_PAD), 0);
}

SEEDED_TEST(dense_layers, 150)
{
    tn_shape shape = random_shape(t, pick(t, 1, 4), 40);
    int64_t depth = shape.dims[shape.rank - 1], outputs = pick(t, 1, 20);
    tn_value *x = quantized_input(t, shape), *weights = quantized_weights(t, TN_SHAPE(outputs, depth), 0);
    tn_value *bias = whole_bias(t, x, weights, outputs);
    bool bias_after = bias && one_in(t, 2);
    tn_value *y = tn_matmul(t->b, x, tn_transpose(t->b, weights, TN_SHAPE(1, 0)), bias_after ? NULL : bias);
    finish_layer(t, bias_after ? tn_add(t->b, bias, y) : y);
    expect_integers(t, 1);
    assert_int_equal(count_nodes(t, TN_OP_INT_CONV), 1);
}

SEEDED_TEST(products_of_activations, 40)
{
    int64_t depth = pick(t, 1, one_in(t, 2) ? 20 : 800);
    tn_value *x = quantized_input(t, TN_SHAPE(2, 3, depth));
    finish_layer(t, tn_matmul(t->b, x, quantized_input(t, TN_SHAPE(pick(t, 1, 2), depth, 5)), NULL));
    expect_integers(t, 1);
}

SEEDED_TEST(sums_and_products, 150)
{
    static const tn_function functions[] = {TN_FN_ADD, TN_FN_SUB, TN_FN_MUL};
    tn_shape shape = random_shape(t, pick(t, 1, 4), 40), other = narrower_shape(t, shape);
    tn_value *x = quantized_input(t, shape);
    tn_value *y = one_in(t, 3) ? quantized_weights(t, other, -1) : quantized_input(t, other);
    bool swapped = one_in(t, 2);
    finish_layer(t, tn_binary(t->b, functions[pick(t, 0, 2)], swapped ? y : x, swapped ? x : y));
    expect_integers(t, 1);
}

SEEDED_TEST(averages, 150)
{
    tn_window window = planar_window(t);
    tn_value *x = quantized_input(t, small_image(t, &window, pick(t, 1, 9)));
    tn_reduce_kind kind = one_in(t, 3) ? TN_REDUCE_SUM : TN_REDUCE_MEAN;
    finish_layer(t, one_in(t, 2) ? tn_pool(t->b, x, TN_POOL_AVERAGE, &window)
                                 : tn_reduce(t->b, kind, x, (uint32_t)pick(t, 1, 6), one_in(t, 2)));
    expect_integers(t, 1);
}

SEEDED_TEST(softmaxes, 60)
{
    tn_value *x = quantized_input(t, random_shape(t, 3, 60));
    tn_value *y = tn_softmax(t->b, one_in(t, 2) ? x : tn_with_scalar(t->b, TN_FN_MUL, x, 2.5), pick(t, 0, 2), false);
    if (one_in(t, 2))
        plain_output(t, y);
    else
        quantized_output(t, calibrated(t, y));
    expect_integers(t, 1);
    assert_int_equal(count_nodes(t, TN_OP_INT_SOFTMAX), 1);
}

static tn_value *resized(compiled_test *t, tn_value *x, tn_resize_mode mode)
{
    tn_resize_attrs resize = {.mode = mode,
                              .coordinates = (tn_resize_coordinates)pick(t, 0, TN_COORDINATES_ASYMMETRIC)};
    memcpy(resize.size, x->type.shape.dims, sizeof resize.size);
    resize.size[1] = pick(t, 1, 11);
    resize.size[2] = pick(t, 1, 11);
    return tn_resize(t->b, x, &resize);
}

SEEDED_TEST(linear_resizes, 80)
{
    tn_value *x = quantized_input(t, TN_SHAPE(1, pick(t, 1, 6), pick(t, 1, 6), pick(t, 1, 20)));
    quantized_output(t, quantized_like(t, resized(t, x, TN_RESIZE_LINEAR), x));
    expect_integers(t, 1);
}

static tn_value *random_formula(compiled_test *t, tn_value *x)
{
    tn_elementwise_attrs f = random_activation(t);
    tn_value *y = tn_activation(t->b, f.function, x, f.alpha, f.beta);
    if (one_in(t, 3))
        y = tn_mul(t->b, y, x);
    return one_in(t, 3) ? tn_add(t->b, y, quantized_weights(t, TN_SHAPE(1), -1)) : y;
}

SEEDED_TEST(formulas_become_one_table, 100)
{
    tn_value *x = quantized_input(t, TN_SHAPE(600));
    for (int layers = pick(t, 1, 3); layers--;)
        x = calibrated(t, one_in(t, 4) ? x : random_formula(t, x));
    quantized_output(t, x);
    expect_integers(t, 0);
    assert_in_range(count_nodes(t, TN_OP_LOOKUP), 0, 1);
}

static tn_value *random_copy(compiled_test *t, tn_value *x)
{
    tn_builder *b = t->b;
    tn_window window = tn_unit_window(2, one_in(t, 2));
    window.kernel[0] = 2;
    window.pad_after[0] = 1;
    tn_pad_attrs pad = {.mode = (tn_pad_mode)pick(t, 0, TN_PAD_WRAP), .before[1] = 1, .after[3] = 2};
    switch (pick(t, 0, 7)) {
    case 0:
        return tn_move_axis(b, x, pick(t, 0, 3), pick(t, 0, 3));
    case 1:
        return tn_reverse(b, x, pick(t, 0, 3));
    case 2:
        return tn_pad(b, x, &pad, NULL);
    case 3:
        return tn_pool(b, x, TN_POOL_MAX, &window);
    case 4:
        return tn_reduce(b, one_in(t, 2) ? TN_REDUCE_MAX : TN_REDUCE_MIN, x, 1U << pick(t, 0, 3), true);
    case 5:
        return resized(t, x, TN_RESIZE_NEAREST);
    case 6:
        return tn_gather(b, x, VECTOR(b, TENON_INT32, 0, -1, 0), pick(t, 0, 3));
    default:
        return tn_concat(b, (tn_value *[]){x, x}, 2, pick(t, 0, 3));
    }
}

/* Some copies are written on the int8 tensor itself, plain or not, as in ONNX's QOperator models. */
SEEDED_TEST(copies_stay_in_bytes, 300)
{
    tn_value *x = calibrated(t, dense_input(t, TENON_FLOAT32, TN_SHAPE(2, 3, 4, 5), SMALL));
    for (int layers = pick(t, 1, 4); layers--;) {
        tn_value *integers = x->producer->inputs[0];
        if (one_in(t, 3))
            x = tn_dequantize(t->b,
                              tn_relabel(t->b, random_copy(t, tn_relabel(t->b, integers, NULL)), integers->type.quant));
        else
            x = quantized_like(t, random_copy(t, x), x);
    }
    plain_output(t, one_in(t, 2) ? x : random_copy(t, x));
    expect_integers(t, 0);
    assert_int_equal(count_nodes(t, TN_OP_QUANTIZE), 1);
    assert_int_equal(count_nodes(t, TN_OP_LOOKUP), 0);
    assert_non_null(tn_producer(t->graph.outputs.items[0].value, TN_OP_DEQUANTIZE));
}

SEEDED_TEST(joins_requantize_their_parts, 60)
{
    tn_value *parts[] = {quantized_input(t, TN_SHAPE(3, 4)), quantized_input(t, TN_SHAPE(3, 7)),
                         dense_input(t, TENON_FLOAT32, TN_SHAPE(3, 2), SMALL)};
    tn_value *y = tn_concat(t->b, parts, pick(t, 2, 3), 1);
    finish_layer(t, tn_pad(t->b, y, &(tn_pad_attrs){.before[0] = pick(t, 0, 1)}, tn_scalar_like(t->b, y, 0.777)));
    expect_integers(t, 0);
    assert_int_equal(count_nodes(t, TN_OP_DEQUANTIZE), t->graph.outputs.items[0].value->type.dtype == TENON_FLOAT32);
}

SEEDED_TEST(transposes_cancel_across_quantization, 30)
{
    tn_conv_attrs conv = {tn_unit_window(2, false), 1};
    tn_value *x = quantized_input(t, TN_SHAPE(1, 5, 6, 3));
    for (int layer = 0; layer < 2; layer++) {
        x = quantized_like(t, tn_move_axis(t->b, x, 3, 1), x);
        x = calibrated(t, tn_conv(t->b, x, quantized_weights(t, TN_SHAPE(3, 3, 1, 1), 0), NULL, &conv));
        x = quantized_like(t, tn_move_axis(t->b, x, 1, 3), x);
    }
    quantized_output(t, x);
    assert_int_equal(tn_optimize(&t->graph, &t->error), TENON_OK);
    assert_int_equal(count_nodes(t, TN_OP_TRANSPOSE), 0);
    assert_int_equal(tn_fuse_integers(&t->graph, &t->error), TENON_OK);
    assert_int_equal(count_nodes(t, TN_OP_INT_CONV), 2);
    t->tolerance = EXACT;
}

/* The bias of a filter with tiny weights passes int32, and its multiplier may be subnormal. */
SEEDED_TEST(dead_channels_keep_their_bias, 20)
{
    const tn_quant *quant = tn_new_quant(t->b, 1, 3, (const float[]){0.01F, 1e-12F, 2e-38F}, NULL);
    tn_value *weights = TENSOR(t->b, TENON_INT8, TN_SHAPE(2, 3), 50, 127, -127, -20, 127, 127);
    tn_value *y =
        tn_matmul(t->b, quantized_input(t, TN_SHAPE(9, 2)), tn_dequantize(t->b, tn_relabel(t->b, weights, quant)),
                  FLOATS(t->b, 0, 5, one_in(t, 2) ? -3 : 0));
    quantized_output(t, calibrated(t, y));
    expect_integers(t, 1);
}

static tn_value *on_grid(tn_builder *b, tn_value *x, float scale)
{
    return tn_dequantize(b, tn_quantize(b, x, TENON_INT8, tn_new_quant(b, 0, 1, &scale, &(int32_t){-3})));
}

#define COARSE_SCALE 0.0613F

static bool quantize_some(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    compiled_test *t = context;
    tn_value **inputs = (tn_value **)TN_NEW(&t->arena, tn_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        tn_value *x = node->inputs[i];
        bool chosen = x && x->type.dtype == TENON_FLOAT32 && !one_in(t, 5);
        inputs[i] = chosen ? on_grid(b, x, x->data ? 0.0117F : COARSE_SCALE) : x;
    }
    return tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results);
}

/* Quantised here and there, so that patterns overlap, share their parts and break off. */
static void random_graphs_keep_their_meaning(void **state)
{
    (void)state;
    int integer_convolutions = 0;
    for (int seed = 0; seed < 300; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        build_random_graph(t.b, &t.random);
        for (size_t i = 0; i < t.graph.inputs.count; i++)
            t.inputs[i] = random_elements(&t, &t.graph.inputs.items[i].value->type, SMALL);
        assert_int_equal(tn_rewrite(&t.graph, quantize_some, &t, &t.error), TENON_OK);
        for (size_t i = 0; i < t.graph.outputs.count; i++)
            t.graph.outputs.items[i].value = on_grid(t.b, t.graph.outputs.items[i].value, COARSE_SCALE);
        check_fusion(&t, 2);
        integer_convolutions += count_nodes(&t, TN_OP_INT_CONV);
        lower_test_graph(&t);
        end_compiled_test(&t);
    }
    assert_true(integer_convolutions > 100);
}

/* ---- What stays in float ---- */

SEEDED_TEST(weights_alone_are_folded, 20)
{
    tn_value *weights = tn_transpose(t->b, quantized_weights(t, TN_SHAPE(5, 8), 0), TN_SHAPE(1, 0));
    plain_output(t, tn_matmul(t->b, dense_input(t, TENON_FLOAT32, TN_SHAPE(3, 8), SMALL), weights, NULL));
    check_fusion(t, 0);
    assert_int_equal(t->graph.nodes.count, 1);
    assert_int_equal(count_float_nodes(t), 1);
}

SEEDED_TEST(scales_along_the_depth_stay_in_float, 20)
{
    tn_value *weights = quantized_weights(t, TN_SHAPE(8, 5), 0);
    bool one_scale = weights->producer->inputs[0]->type.quant->count == 1;
    plain_output(t, tn_matmul(t->b, quantized_input(t, TN_SHAPE(3, 8)), weights, NULL));
    check_fusion(t, 0);
    assert_int_equal(count_nodes(t, TN_OP_INT_CONV), one_scale);
}

SEEDED_TEST(a_bias_beyond_the_sum_is_added_in_float, 20)
{
    tn_value *x = quantized_input(t, TN_SHAPE(3, 8)), *weights = quantized_weights(t, TN_SHAPE(8, 2), 1);
    plain_output(t, tn_matmul(t->b, x, weights, FLOATS(t->b, 1e7, -1e7)));
    check_fusion(t, 0);
    assert_int_equal(count_nodes(t, TN_OP_INT_CONV), 1);
    assert_int_equal(count_float_nodes(t), 1);
}

/* ---- Known answers ---- */

/* Fuses a dense layer of int8 weights [2, 1] on the input (10, -10), with an int8 result of scale 1 and zero point 0.
 */
static void check_dense(tn_builder *b, const float scales[2], bool relu, const int8_t expected[4])
{
    const tn_quant *unit = tn_new_quant(b, 0, 1, &(float){1}, NULL);
    tn_value *x = tn_dequantize(b, tn_add_input(b, "x", (tn_type){TENON_INT8, TN_SHAPE(2, 1), unit}));
    tn_value *weights = tn_relabel(b, TENSOR(b, TENON_INT8, TN_SHAPE(2, 1), 5, 7), tn_new_quant(b, 0, 2, scales, NULL));
    tn_value *y = tn_matmul(b, x, tn_transpose(b, tn_dequantize(b, weights), TN_SHAPE(1, 0)), NULL);
    tn_add_output(b, "y", tn_quantize(b, relu ? tn_relu(b, y) : y, TENON_INT8, unit));
    assert_int_equal(tn_fuse_integers(b->graph, NULL), TENON_OK);
    for (size_t i = 0; i < b->graph->nodes.count; i++)
        assert_false(tn_runs_in_float(b->graph->nodes.items[i]));
    int8_t actual[4];
    const void *inputs[] = {(const int8_t[]){10, -10}};
    assert_int_equal(tn_evaluate_graph(b->graph, inputs, (void *[]){actual}, NULL, NULL), TENON_OK);
    assert_memory_equal(actual, expected, sizeof actual);
}

static void a_relu_survives_symmetric_quantization(void **state)
{
    check_dense(*state, (const float[]){1, 1}, true, (const int8_t[]){50, 70, 0, 0});
}

static void every_row_of_a_dense_layer_keeps_its_scale(void **state)
{
    check_dense(*state, (const float[]){2, 0.02F}, false, (const int8_t[]){100, 1, -100, -1});
}

static void ties_go_to_even(void **state)
{
    check_dense(*state, (const float[]){0.25F, 0.25F}, false, (const int8_t[]){12, 18, -12, -18});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions),
        cmocka_unit_test(padding_joins_the_window),
        cmocka_unit_test(dense_layers),
        cmocka_unit_test(products_of_activations),
        cmocka_unit_test(sums_and_products),
        cmocka_unit_test(averages),
        cmocka_unit_test(softmaxes),
        cmocka_unit_test(linear_resizes),
        cmocka_unit_test(formulas_become_one_table),
        cmocka_unit_test(copies_stay_in_bytes),
        cmocka_unit_test(joins_requantize_their_parts),
        cmocka_unit_test(transposes_cancel_across_quantization),
        cmocka_unit_test(dead_channels_keep_their_bias),
        cmocka_unit_test(random_graphs_keep_their_meaning),
        cmocka_unit_test(weights_alone_are_folded),
        cmocka_unit_test(scales_along_the_depth_stay_in_float),
        cmocka_unit_test(a_bias_beyond_the_sum_is_added_in_float),
        GRAPH_TEST(a_relu_survives_symmetric_quantization),
        GRAPH_TEST(every_row_of_a_dense_layer_keeps_its_scale),
        GRAPH_TEST(ties_go_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
