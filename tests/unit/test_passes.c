/* Clean-up passes, and all passes together on random graphs. */
#include "compiler/transform/passes/permute.h"
#include "tests/unit/support/pass_check.h"

#include <math.h>

static void duplicates_merge_and_dead_code_goes(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = float_input(&t, TN_SHAPE(2, 3));
    tn_unary(b, TN_FN_EXP, x);
    tn_value *first = tn_relu(b, tn_affine(b, x, 3, 0)), *second = tn_relu(b, tn_affine(b, x, 3, 0));
    EXPECT_NODES(&t, tn_merge_duplicates, tn_add(b, first, second), FN(MUL), FN(CLAMP), FN(ADD));

    begin_pass_test(&t);
    x = float_input(&t, TN_SHAPE(2, 3));
    first = tn_affine(b, x, 3, 0);
    EXPECT_NODES(&t, tn_merge_duplicates, tn_add(b, first, tn_affine(b, x, 4, 0)), FN(MUL), FN(MUL), FN(ADD));

    begin_pass_test(&t);
    x = float_input(&t, TN_SHAPE(3, 3));
    const float numbers[] = {1, 2, 3};
    first = tn_mul(b, x, tn_constant(b, TENON_FLOAT32, TN_SHAPE(3, 1), numbers));
    second = tn_mul(b, x, tn_constant(b, TENON_FLOAT32, TN_SHAPE(1, 3), numbers));
    EXPECT_NODES(&t, tn_merge_duplicates, tn_add(b, first, second), FN(MUL), FN(MUL), FN(ADD));
}

static void chains_of_views_collapse(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = tn_reshape(b, float_input(&t, TN_SHAPE(2, 3, 4)), TN_SHAPE(6, 1, 4));
    x = tn_transpose(b, x, TN_SHAPE(1, 0, 2));
    EXPECT_NODES(&t, tn_simplify_views, tn_reshape(b, x, TN_SHAPE(24)), TN_OP_RESHAPE);

    begin_pass_test(&t);
    x = tn_transpose(b, float_input(&t, TN_SHAPE(2, 3, 4)), TN_SHAPE(1, 2, 0));
    x = tn_transpose(b, x, TN_SHAPE(0, 2, 1));
    EXPECT_NODES(&t, tn_simplify_views, tn_reshape(b, x, TN_SHAPE(24)), TN_OP_TRANSPOSE, TN_OP_RESHAPE);

    begin_pass_test(&t);
    x = tn_python_slice(b, float_input(&t, TN_SHAPE(2, 20)), 1, 17, 0, -2);
    EXPECT_NODES(&t, tn_simplify_views, tn_python_slice(b, x, 1, 7, 1, -3), TN_OP_SLICE);
}

static tn_value *gather_three(pass_test *t, int64_t first, int64_t second, int64_t third)
{
    tn_builder *b = begin_pass_test(t);
    return tn_gather(b, float_input(t, TN_SHAPE(2, 7)), tn_int64_list(b, (int64_t[]){first, second, third}, 3), 1);
}

static void evenly_spaced_gathers_become_slices(void **state)
{
    (void)state;
    pass_test t;
    EXPECT_NODES(&t, tn_simplify_views, gather_three(&t, -1, 4, 2), TN_OP_SLICE);
    EXPECT_NODES(&t, tn_simplify_views, gather_three(&t, 0, 1, 3), TN_OP_GATHER);
    EXPECT_NODES(&t, tn_simplify_views, gather_three(&t, 2, 2, 2), TN_OP_GATHER);
    EXPECT_NODES(&t, tn_simplify_views, gather_three(&t, -1, 0, 1), TN_OP_GATHER);

    tn_builder *b = begin_pass_test(&t);
    tn_value *row = tn_gather(b, float_input(&t, TN_SHAPE(4, 7)), tn_scalar(b, TENON_INT32, -2), 0);
    EXPECT_NODES(&t, tn_simplify_views, row, TN_OP_SLICE, TN_OP_RESHAPE);
}

static tn_value *with_filled(pass_test *t, tn_function function, tn_shape shape, double number)
{
    tn_builder *b = begin_pass_test(t);
    tn_value *x = tn_unary(b, TN_FN_EXP, float_input(t, TN_SHAPE(3)));
    return tn_binary(b, function, x, tn_filled(b, TENON_FLOAT32, shape, number));
}

static void arithmetic_with_constants_simplifies(void **state)
{
    (void)state;
    pass_test t;
    tn_pass *pass = tn_simplify_arithmetic;
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_MUL, TN_SHAPE(3), 1), FN(EXP));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_SUB, TN_SCALAR, 0), FN(EXP));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_ADD, TN_SHAPE(2, 3), 0), FN(EXP), TN_OP_BROADCAST);
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_MUL, TN_SCALAR, 0), FN(EXP), FN(MUL));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_POW, TN_SCALAR, 2), FN(EXP), FN(MUL));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_POW, TN_SHAPE(1), 3), FN(EXP), FN(MUL), FN(MUL));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_POW, TN_SCALAR, 0.5), FN(EXP), FN(SQRT));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_POW, TN_SCALAR, -1), FN(EXP), FN(DIV));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_POW, TN_SCALAR, 2.5), FN(EXP), FN(POW));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_PRELU, TN_SHAPE(3), 0.2), FN(EXP), FN(LEAKY_RELU));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_MAX, TN_SCALAR, 1), FN(EXP), FN(CLAMP));
    EXPECT_NODES(&t, pass, with_filled(&t, TN_FN_MAX, TN_SCALAR, NAN), FN(EXP), FN(MAX));

    tn_builder *b = begin_pass_test(&t);
    EXPECT_NODES(&t, pass, tn_sub(b, tn_scalar(b, TENON_FLOAT32, 0), float_input(&t, TN_SHAPE(3))), FN(SUB));

    begin_pass_test(&t);
    tn_value *row = tn_broadcast(b, float_input(&t, TN_SHAPE(3)), TN_SHAPE(2, 3));
    EXPECT_NODES(&t, pass, tn_add(b, row, float_input(&t, TN_SHAPE(2, 3))), FN(ADD));
}

static void clamps_merge_whatever_their_bounds(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        pass_test t;
        tn_builder *b = begin_pass_test(&t);
        t.random.state = seed;
        tn_value *x = float_input(&t, TN_SHAPE(50));
        for (int i = 0; i < 2; i++) {
            double low = random_real(&t.random, -1, 0.5), high = random_real(&t.random, -0.5, 1);
            x = tn_clamp(b, x, low, high);
        }
        EXPECT_NODES(&t, tn_simplify_arithmetic, tn_with_scalar(b, TN_FN_MIN, x, 0.25), FN(CLAMP));
    }
}

static tn_value *cast_twice(pass_test *t, tenon_dtype from, tenon_dtype by, tenon_dtype to)
{
    tn_builder *b = begin_pass_test(t);
    return tn_cast(b, tn_cast(b, typed_input(t, from, TN_SHAPE(20)), by), to);
}

static void only_lossless_casts_are_skipped(void **state)
{
    (void)state;
    pass_test t;
    tn_pass *pass = tn_simplify_arithmetic;
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_UINT8, TENON_INT32, TENON_FLOAT32), TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_INT16, TENON_FLOAT32, TENON_UINT8), TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_INT32, TENON_FLOAT32, TENON_INT64), TN_OP_CAST, TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_INT8, TENON_UINT32, TENON_INT64), TN_OP_CAST, TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_UINT8, TENON_INT8, TENON_INT64), TN_OP_CAST, TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_INT8, TENON_FLOAT32, TENON_UINT64), TN_OP_CAST, TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_FLOAT32, TENON_FLOAT16, TENON_FLOAT32), TN_OP_CAST, TN_OP_CAST);
    EXPECT_NODES(&t, pass, cast_twice(&t, TENON_FLOAT32, TENON_INT64, TENON_FLOAT32), TN_OP_CAST, TN_OP_CAST);
}

static tn_value *pool_of_five(pass_test *t, int64_t kernel, int64_t pad_before, int64_t dilation)
{
    tn_builder *b = begin_pass_test(t);
    tn_window window = {true, 1, {kernel}, {5}, {dilation}, {pad_before}, {0}};
    return tn_pool(b, float_input(t, TN_SHAPE(2, 5, 3)), TN_POOL_AVERAGE, &window);
}

static void only_pools_over_every_cell_become_reductions(void **state)
{
    (void)state;
    pass_test t;
    EXPECT_NODES(&t, tn_reduce_global_pools, pool_of_five(&t, 5, 0, 1), TN_OP_REDUCE);
    EXPECT_NODES(&t, tn_reduce_global_pools, pool_of_five(&t, 6, 1, 1), TN_OP_REDUCE);
    EXPECT_NODES(&t, tn_reduce_global_pools, pool_of_five(&t, 5, 1, 1), TN_OP_POOL);
    EXPECT_NODES(&t, tn_reduce_global_pools, pool_of_five(&t, 4, 0, 1), TN_OP_POOL);
    EXPECT_NODES(&t, tn_reduce_global_pools, pool_of_five(&t, 3, 0, 2), TN_OP_POOL);
}

static void begin_random_graph(pass_test *t, uint64_t seed)
{
    tn_builder *b = begin_pass_test(t);
    t->random.state = seed;
    build_random_graph(b, &t->random);
}

static uint64_t multiply_adds(tn_graph *graph)
{
    tn_graph_sweep(graph);
    uint64_t total = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        total += tn_node_multiply_adds(graph->nodes.items[i]);
    return total;
}

static void random_graphs_survive_the_pipeline(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 600; seed++) {
        pass_test t;
        begin_random_graph(&t, seed);
        uint64_t work = multiply_adds(&t.graph);
        check_pass(&t, tn_optimize);
        check_pass(&t, tn_make_channels_first);
        assert_true(multiply_adds(&t.graph) <= work);
        for (size_t i = 0; i < t.graph.nodes.count; i++) {
            const tn_window *window = tn_window_of(t.graph.nodes.items[i]);
            assert_false(window && window->channels_last);
        }
        tn_graph_free(&t.graph);
    }
}

static void random_graphs_survive_passes_in_any_order(void **state)
{
    (void)state;
    static tn_pass *const passes[] = {
        tn_merge_duplicates,    tn_simplify_views,       tn_simplify_arithmetic,   tn_reduce_global_pools,
        tn_sink_transposes,     tn_fold_padding,         tn_recognize_activations, tn_merge_scales,
        tn_fold_output_scales,  tn_fold_input_scales,    tn_make_channels_first,   tn_recognize_normalizations,
        tn_recognize_attention, tn_recognize_embeddings,
    };
    for (uint64_t seed = 1000; seed < 1200; seed++) {
        pass_test t;
        begin_random_graph(&t, seed);
        for (int i = 0; i < 12; i++)
            check_pass(&t, passes[random_int(&t.random, 0, TN_COUNT(passes) - 1)]);
        tn_graph_free(&t.graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(duplicates_merge_and_dead_code_goes),
        cmocka_unit_test(chains_of_views_collapse),
        cmocka_unit_test(evenly_spaced_gathers_become_slices),
        cmocka_unit_test(arithmetic_with_constants_simplifies),
        cmocka_unit_test(clamps_merge_whatever_their_bounds),
        cmocka_unit_test(only_lossless_casts_are_skipped),
        cmocka_unit_test(only_pools_over_every_cell_become_reductions),
        cmocka_unit_test(random_graphs_survive_the_pipeline),
        cmocka_unit_test(random_graphs_survive_passes_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
