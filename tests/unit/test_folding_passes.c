/* Scales, padding and written-out activations and normalisations. */
#include "tests/unit/support/pass_check.h"

#include <math.h>

#define IMAGE TN_SHAPE(2, 4, 5, 6)

static tn_window window_3x2(int64_t pad)
{
    return (tn_window){false, 2, {3, 2}, {1, 1}, {1, 1}, {pad, 0}, {0, pad}};
}

static tn_value *begin_with_conv(pass_test *t)
{
    begin_pass_test(t);
    return some_conv(t, float_input(t, IMAGE), 6, 2, window_3x2(1));
}

static tn_value *batch_norm(pass_test *t, tn_value *x, int axis)
{
    tn_value *vectors[4];
    for (int i = 0; i < 4; i++)
        vectors[i] = some_constant(t, TN_SHAPE(x->type.shape.dims[axis]));
    return tn_batch_norm(&t->builder, x, axis, vectors[0], vectors[1], vectors[2], vectors[3], 1e-3);
}

static void batch_norms_fold_into_what_precedes_them(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, batch_norm(&t, begin_with_conv(&t), 1), 1), TN_OP_CONV);

    tn_value *x = tn_reshape(b, begin_with_conv(&t), TN_SHAPE(2, 6, 24));
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, x, 1), TN_OP_CONV, TN_OP_RESHAPE);

    begin_pass_test(&t);
    x = tn_conv_transpose(b, float_input(&t, IMAGE), some_constant(&t, TN_SHAPE(6, 2, 3, 2)), NULL,
                          &(tn_conv_attrs){window_3x2(1), 2});
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, x, 1), TN_OP_CONV_TRANSPOSE);

    begin_pass_test(&t);
    x = tn_matmul(b, float_input(&t, TN_SHAPE(3, 4)), some_constant(&t, TN_SHAPE(4, 3)), NULL);
    x = tn_with_scalar(b, TN_FN_DIV, tn_with_scalar(b, TN_FN_SUB, batch_norm(&t, x, 1), 2), 3);
    EXPECT_NODES(&t, tn_optimize, x, TN_OP_MATMUL);

    begin_pass_test(&t);
    x = tn_normalize(b, float_input(&t, IMAGE), 3, true, 0.01f, NULL, NULL);
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, x, 3), TN_OP_NORMALIZE);
}

static void scales_stay_where_folding_would_be_wrong_or_wasteful(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    /* The last axis has as many positions as there are channels. */
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, begin_with_conv(&t), 3), TN_OP_CONV, FN(MUL), FN(ADD));

    tn_value *x = tn_reshape(b, begin_with_conv(&t), TN_SHAPE(2, 24, 6));
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, x, 2), TN_OP_CONV, TN_OP_RESHAPE, FN(MUL), FN(ADD));

    x = begin_with_conv(&t);
    tn_add_output(b, "unscaled", x);
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, x, 1), TN_OP_CONV, FN(MUL), FN(ADD));

    EXPECT_NODES(&t, tn_optimize, tn_affine(b, begin_with_conv(&t), INFINITY, 0), TN_OP_CONV, FN(MUL));
}

static void a_folded_convolution_keeps_its_layer(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = float_input(&t, IMAGE);
    tn_begin_layer(b, "stem", "Conv2D");
    x = some_conv(&t, x, 3, 1, window_3x2(0));
    tn_begin_layer(b, "stem_bn", "BatchNormalization");
    tn_add_output(b, "y", batch_norm(&t, x, 1));
    check_pass(&t, tn_optimize);
    assert_string_equal(t.graph.outputs.items[0].value->producer->layer->name, "stem");
    tn_graph_free(&t.graph);
}

static tn_value *conv_of_affine(pass_test *t, double scale, double offset, int64_t pad)
{
    tn_builder *b = begin_pass_test(t);
    return some_conv(t, tn_affine(b, float_input(t, IMAGE), scale, offset), 6, 2, window_3x2(pad));
}

static void input_scales_fold_only_when_safe(void **state)
{
    (void)state;
    pass_test t;
    EXPECT_NODES(&t, tn_optimize, conv_of_affine(&t, 1 / 127.5, -1, 0), TN_OP_CONV);
    EXPECT_NODES(&t, tn_optimize, conv_of_affine(&t, 0.5, 0, 1), TN_OP_CONV);
    EXPECT_NODES(&t, tn_optimize, conv_of_affine(&t, 0.5, -1, 1), FN(MUL), FN(ADD), TN_OP_CONV);
    EXPECT_NODES(&t, tn_optimize, conv_of_affine(&t, 1, -1000, 0), FN(ADD), TN_OP_CONV);
    EXPECT_NODES(&t, tn_optimize, conv_of_affine(&t, 1e-30, 0, 0), FN(MUL), TN_OP_CONV);

    tn_builder *b = begin_pass_test(&t);
    tn_value *x = batch_norm(&t, float_input(&t, IMAGE), 1);
    EXPECT_NODES(&t, tn_optimize, some_conv(&t, x, 6, 2, window_3x2(0)), TN_OP_CONV);

    begin_pass_test(&t);
    x = batch_norm(&t, float_input(&t, TN_SHAPE(2, 3)), 1);
    EXPECT_NODES(&t, tn_optimize, tn_matmul(b, x, some_constant(&t, TN_SHAPE(3, 5)), NULL), TN_OP_MATMUL);

    begin_pass_test(&t);
    x = tn_mul(b, float_input(&t, TN_SHAPE(2, 2)), tn_constant(b, TENON_FLOAT32, TN_SHAPE(2), (float[]){1, 0.01f}));
    EXPECT_NODES(&t, tn_optimize, tn_matmul(b, x, some_constant(&t, TN_SHAPE(2, 5)), NULL), FN(MUL), TN_OP_MATMUL);
}

static tn_value *begin_with_vector(pass_test *t)
{
    begin_pass_test(t);
    return float_input(t, TN_SHAPE(64));
}

static void chains_merge_unless_rounding_would_show(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x = tn_affine(b, tn_with_scalar(b, TN_FN_DIV, begin_with_vector(&t), 255), 1, -0.45);
    EXPECT_NODES(&t, tn_optimize, tn_affine(b, tn_affine(b, x, 4, 1), 3, 2), FN(MUL), FN(ADD));

    x = tn_affine(b, begin_with_vector(&t), 1, -1e6);
    EXPECT_NODES(&t, tn_optimize, tn_affine(b, x, 1e-6, 0), FN(ADD), FN(MUL));

    /* Adding and removing 1.5 * 2^23 rounds to a whole number. */
    x = tn_affine(b, begin_with_vector(&t), 1, 0x1.8p23);
    EXPECT_NODES(&t, tn_optimize, tn_affine(b, x, 1, -0x1.8p23), FN(ADD), FN(ADD));

    x = tn_relu(b, tn_with_scalar(b, TN_FN_DIV, begin_with_vector(&t), 41));
    EXPECT_NODES(&t, tn_optimize, tn_unary(b, TN_FN_FLOOR, x), FN(DIV), FN(CLAMP), FN(FLOOR));

    x = tn_affine(b, tn_affine(b, begin_with_vector(&t), 0.1, 0), 70, 0);
    EXPECT_NODES(&t, tn_optimize, tn_cast(b, x, TENON_INT32), FN(MUL), FN(MUL), TN_OP_CAST);
}

static tn_value *padded(pass_test *t, double low, tn_pad_attrs pad, double fill)
{
    tn_builder *b = begin_pass_test(t);
    tn_value *x = tn_clamp(b, float_input(t, IMAGE), low, 6);
    return tn_pad(b, x, &pad, tn_scalar_like(b, x, fill));
}

static void padding_folds_only_when_it_changes_nothing(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_pass *pass = tn_fold_padding;
    const tn_pad_attrs border = {TN_PAD_CONSTANT, {0, 0, 1, 1}, {0, 0, 2, 0}}, wide = {.before = {0, 0, 3}};
    const tn_pad_attrs mirror = {TN_PAD_REFLECT, {0, 0, 1}, {0}}, channels = {.after = {0, 2}};
    const tn_window window = window_3x2(0);

    EXPECT_NODES(&t, pass, some_conv(&t, padded(&t, -1, border, 0), 2, 1, window_3x2(1)), FN(CLAMP), TN_OP_CONV);
    EXPECT_NODES(&t, pass, some_conv(&t, padded(&t, -1, border, 1), 2, 1, window), FN(CLAMP), TN_OP_PAD, TN_OP_CONV);
    EXPECT_NODES(&t, pass, some_conv(&t, padded(&t, -1, mirror, 0), 2, 1, window), FN(CLAMP), TN_OP_PAD, TN_OP_CONV);
    EXPECT_NODES(&t, pass, some_conv(&t, padded(&t, -1, channels, 0), 2, 1, window), FN(CLAMP), TN_OP_PAD, TN_OP_CONV);

    EXPECT_NODES(&t, pass, tn_pool(b, padded(&t, 0, border, 0), TN_POOL_MAX, &window), FN(CLAMP), TN_OP_POOL);
    EXPECT_NODES(&t, pass, tn_pool(b, padded(&t, -1, border, -INFINITY), TN_POOL_MAX, &window), FN(CLAMP), TN_OP_POOL);
    EXPECT_NODES(&t, pass, tn_pool(b, padded(&t, -1, border, 0), TN_POOL_MAX, &window), FN(CLAMP), TN_OP_PAD,
                 TN_OP_POOL);
    EXPECT_NODES(&t, pass, tn_pool(b, padded(&t, 0, wide, 0), TN_POOL_MAX, &window), FN(CLAMP), TN_OP_PAD, TN_OP_POOL);
    EXPECT_NODES(&t, pass, tn_pool(b, padded(&t, 0, border, 0), TN_POOL_AVERAGE, &window), FN(CLAMP), TN_OP_PAD,
                 TN_OP_POOL);
}

/* Spreads the input over [-5, 5], where the activations bend. */
static tn_value *begin_wide(pass_test *t)
{
    tn_value *x = begin_with_vector(t);
    return tn_affine(&t->builder, x, 5, 0);
}

static void sigmoid_gates_are_recognised(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, tn_unary(b, TN_FN_SIGMOID, x), x), FN(MUL), FN(SILU));

    x = begin_wide(&t);
    tn_value *gate = tn_unary(b, TN_FN_SIGMOID, tn_affine(b, x, 1.702, 0));
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, x, gate), FN(MUL), FN(MUL), FN(SIGMOID), FN(MUL));

    x = begin_wide(&t);
    gate = tn_unary(b, TN_FN_SIGMOID, x);
    tn_add_output(b, "gate", gate);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, x, gate), FN(MUL), FN(SIGMOID), FN(MUL));

    x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_binary(b, TN_FN_MAX, tn_affine(b, x, 0.1, 0), x), FN(MUL), FN(LEAKY_RELU));
    x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_binary(b, TN_FN_MAX, tn_affine(b, x, 2, 0), x), FN(MUL), FN(MUL), FN(MAX));
}

static tn_value *relu6_of_sum(tn_builder *b, tn_value *x, double offset)
{
    return tn_with_scalar(b, TN_FN_MIN, tn_relu(b, tn_affine(b, x, 1, offset)), 6);
}

static void hard_gates_are_recognised(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_with_scalar(b, TN_FN_DIV, relu6_of_sum(b, x, 3), 6), FN(HARD_SIGMOID));
    EXPECT_NODES(&t, tn_optimize, tn_clamp(b, tn_affine(b, begin_wide(&t), 0.2, 0.5), 0, 1), FN(HARD_SIGMOID));

    x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, x, tn_affine(b, relu6_of_sum(b, x, 3), 1.0 / 6, 0)), FN(MUL),
                 FN(HARD_SWISH));
    x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_with_scalar(b, TN_FN_DIV, tn_mul(b, x, relu6_of_sum(b, x, 3)), 6), FN(MUL),
                 FN(HARD_SWISH));
    x = begin_wide(&t);
    tn_value *gate = tn_activation(b, TN_FN_HARD_SIGMOID, x, 1.0f / 6, 0.5f);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, gate, x), FN(MUL), FN(HARD_SWISH));

    x = begin_wide(&t);
    gate = tn_activation(b, TN_FN_HARD_SIGMOID, x, 0.2f, 0.5f);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, gate, x), FN(MUL), FN(HARD_SIGMOID), FN(MUL));
    x = begin_wide(&t);
    EXPECT_NODES(&t, tn_optimize, tn_mul(b, x, relu6_of_sum(b, x, 2)), FN(MUL), FN(ADD), FN(CLAMP), FN(MUL));
}

static tn_value *tanh_gelu(tn_builder *b, tn_value *x, double cubic)
{
    tn_value *inner = tn_add(b, x, tn_affine(b, tn_with_scalar(b, TN_FN_POW, x, 3), cubic, 0));
    tn_value *gate = tn_affine(b, tn_unary(b, TN_FN_TANH, tn_affine(b, inner, sqrt(2 / M_PI), 0)), 1, 1);
    return tn_mul(b, tn_affine(b, x, 0.5, 0), gate);
}

static void gelu_is_recognised(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x = begin_wide(&t);
    tn_value *gate = tn_affine(b, tn_unary(b, TN_FN_ERF, tn_with_scalar(b, TN_FN_DIV, x, M_SQRT2)), 1, 1);
    EXPECT_NODES(&t, tn_optimize, tn_affine(b, tn_mul(b, x, gate), 0.5, 0), FN(MUL), FN(GELU));
    EXPECT_NODES(&t, tn_optimize, tanh_gelu(b, begin_wide(&t), 0.044715), FN(MUL), FN(GELU_TANH));

    x = begin_with_vector(&t);
    EXPECT_NODES(&t, tn_optimize, tanh_gelu(b, x, 0.0447), FN(MUL), FN(MUL), FN(MUL), FN(ADD), FN(MUL), FN(TANH),
                 FN(ADD), FN(MUL), FN(MUL));
}

static tn_value *begin_with_deviation(pass_test *t, uint32_t axes)
{
    tn_builder *b = begin_pass_test(t);
    tn_value *x = float_input(t, IMAGE);
    return tn_sub(b, x, tn_reduce(b, TN_REDUCE_MEAN, x, axes, true));
}

static tn_value *root_mean_square(tn_builder *b, tn_value *x, uint32_t axes)
{
    tn_value *mean = tn_reduce(b, TN_REDUCE_MEAN, tn_with_scalar(b, TN_FN_POW, x, 2), axes, true);
    return tn_unary(b, TN_FN_SQRT, tn_affine(b, mean, 1, 0.01));
}

static void normalisations_are_recognised(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x = begin_with_deviation(&t, 8);
    EXPECT_NODES(&t, tn_optimize, batch_norm(&t, tn_div(b, x, root_mean_square(b, x, 8)), 3), TN_OP_NORMALIZE);

    /* The mean is over another axis, so it is not part of the normalisation. */
    x = begin_with_deviation(&t, 4);
    x = tn_mul(b, tn_reciprocal(b, root_mean_square(b, x, 8)), x);
    EXPECT_NODES(&t, tn_optimize, x, TN_OP_REDUCE, FN(SUB), TN_OP_NORMALIZE);

    x = begin_with_deviation(&t, 8);
    x = tn_div(b, t.graph.inputs.items[0].value, root_mean_square(b, x, 8));
    EXPECT_NODES(&t, tn_optimize, x, TN_OP_REDUCE, FN(SUB), FN(MUL), TN_OP_REDUCE, FN(ADD), FN(SQRT), FN(DIV));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batch_norms_fold_into_what_precedes_them),
        cmocka_unit_test(scales_stay_where_folding_would_be_wrong_or_wasteful),
        cmocka_unit_test(a_folded_convolution_keeps_its_layer),
        cmocka_unit_test(input_scales_fold_only_when_safe),
        cmocka_unit_test(chains_merge_unless_rounding_would_show),
        cmocka_unit_test(padding_folds_only_when_it_changes_nothing),
        cmocka_unit_test(sigmoid_gates_are_recognised),
        cmocka_unit_test(hard_gates_are_recognised),
        cmocka_unit_test(gelu_is_recognised),
        cmocka_unit_test(normalisations_are_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
