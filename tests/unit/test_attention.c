/* The attention operator: its reference against its formula, its step against its reference, and where it is found. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/export/onnx/export.h"
#include "tests/unit/support/operands.h"
#include "tests/unit/support/pass_check.h"

#include <math.h>

static tn_shape with_matrix(tn_shape batch, int64_t rows, int64_t columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

/* A shape that broadcasts to `shape`. */
static tn_shape thinned(test_random *random, tn_shape shape)
{
    int shortened = (int)random_int(random, 0, shape.rank);
    tn_shape thin = TN_SCALAR;
    for (int axis = shortened; axis < shape.rank; axis++)
        thin.dims[thin.rank++] = random_chance(random, 0.3) ? 1 : shape.dims[axis];
    return thin;
}

/* Any operand may be the only one with some leading axis. Returns the multiply-adds. */
static uint64_t add_attention(pass_test *t, int smallest)
{
    test_random *random = &t->random;
    tn_shape batch = {.rank = (int)random_int(random, 0, 3)};
    for (int axis = 0; axis < batch.rank; axis++)
        batch.dims[axis] = random_int(random, 1, 3);
    int64_t rows = random_int(random, 1, 4), depth = random_int(random, smallest, 4);
    int64_t keys = random_int(random, smallest, 5), width = random_int(random, 1, 4), whole = random_int(random, 0, 2);
    const int64_t sizes[][2] = {{rows, depth}, {depth, keys}, {keys, width}};
    tn_value *in[3];
    for (int i = 0; i < 3; i++)
        in[i] = float_input(t, with_matrix(i == whole ? batch : thinned(random, batch), sizes[i][0], sizes[i][1]));
    tn_shape scores = with_matrix(batch, rows, keys);
    tn_value *mask = random_chance(random, 0.7) ? float_input(t, thinned(random, scores)) : NULL;
    float scale = random_chance(random, 0.3) ? 1 : (float)random_real(random, -3, 3);
    tn_add_output(
        &t->builder, "y",
        tn_attention(&t->builder, in[0], in[1], in[2], mask, (tn_attention_attrs){scale, random_chance(random, 0.3)}));
    return (uint64_t)(tn_shape_product(&scores, 0, scores.rank) * (depth + width));
}

static tenon_status standardize(tn_graph *graph, tenon_error *error)
{
    int opset = 0;
    return tn_standardize(graph, &opset, false, error);
}

static void the_reference_is_the_exported_formula(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        pass_test t;
        begin_pass_test(&t);
        t.random.state = seed;
        uint64_t multiply_adds = add_attention(&t, seed % 5 != 0);
        assert_int_equal(tn_node_multiply_adds(t.graph.nodes.items[0]), multiply_adds);
        check_pass(&t, standardize);
        assert_false(tn_graph_has(&t.graph, TN_OP_ATTENTION));
        tn_graph_free(&t.graph);
    }
}

static void operands_must_fit(void **state)
{
    (void)state;
    const struct {
        tn_shape keys, values, mask;
        float scale;
        const char *words;
    } cases[] = {
        {TN_SHAPE(4), TN_SHAPE(5, 6), TN_SHAPE(5), 1, "must be matrices"},
        {TN_SHAPE(3, 5), TN_SHAPE(5, 6), TN_SHAPE(5), 1, "inner sizes"},
        {TN_SHAPE(4, 5), TN_SHAPE(4, 6), TN_SHAPE(5), 1, "inner sizes"},
        {TN_SHAPE(4, 5), TN_SHAPE(3, 5, 6), TN_SHAPE(5), 1, "leading axes"},
        {TN_SHAPE(4, 5), TN_SHAPE(5, 6), TN_SHAPE(6), 1, "the mask"},
        {TN_SHAPE(4, 5), TN_SHAPE(5, 6), TN_SHAPE(7, 2, 3, 5), 1, "the mask"},
        {TN_SHAPE(4, 5), TN_SHAPE(5, 6), TN_SHAPE(5), NAN, "must be finite"},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        pass_test t;
        tn_builder *b = begin_pass_test(&t);
        assert_null(tn_attention(b, float_input(&t, TN_SHAPE(2, 3, 4)), float_input(&t, cases[i].keys),
                                 float_input(&t, cases[i].values), float_input(&t, cases[i].mask),
                                 (tn_attention_attrs){cases[i].scale, false}));
        expect_failure(&t, cases[i].words);
    }
}

static tn_value *some_scores(pass_test *t)
{
    tn_value *queries = float_input(t, TN_SHAPE(2, 3, 4));
    return tn_matmul(&t->builder, queries, float_input(t, TN_SHAPE(2, 4, 5)), NULL);
}

static tn_value *attend(pass_test *t, tn_value *scores, int axis, tn_value *values)
{
    return tn_matmul(&t->builder, tn_softmax(&t->builder, scores, axis, false), values, NULL);
}

static void legalising_finds_it(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    const tn_shape values = TN_SHAPE(2, 5, 6);
    tn_value *x = tn_add(b, float_input(&t, TN_SHAPE(5)), tn_with_scalar(b, TN_FN_DIV, some_scores(&t), 3));
    EXPECT_NODES(&t, tn_legalize, attend(&t, x, -1, float_input(&t, values)), TN_OP_ATTENTION);

    b = begin_pass_test(&t);
    x = tn_add(b, some_scores(&t), tn_with_scalar(b, TN_FN_MUL, some_scores(&t), 3));
    EXPECT_NODES(&t, tn_legalize, attend(&t, x, -1, float_input(&t, values)), TN_OP_MATMUL, TN_OP_ATTENTION);

    b = begin_pass_test(&t);
    x = tn_matmul(b, tn_softmax(b, some_scores(&t), -1, false), float_input(&t, values),
                  some_constant(&t, TN_SHAPE(6)));
    EXPECT_NODES(&t, tn_legalize, x, TN_OP_ATTENTION, FN(ADD));
}

static void legalising_leaves_what_the_step_would_not_help(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    const tn_shape values = TN_SHAPE(2, 5, 6);
    tn_value *x = tn_with_scalar(b, TN_FN_MUL, some_scores(&t), 1e-9);
    EXPECT_NODES(&t, tn_legalize, attend(&t, x, -1, float_input(&t, values)), TN_OP_MATMUL, FN(MUL), TN_OP_SOFTMAX,
                 TN_OP_MATMUL);

    for (int way = 0; way < 4; way++) {
        b = begin_pass_test(&t);
        x = some_scores(&t);
        if (way == 0)
            tn_add_output(b, "scores", x);
        tn_value *v =
            way == 1 ? some_constant(&t, TN_SHAPE(5, 6)) : float_input(&t, way == 2 ? TN_SHAPE(3, 2, 5, 6) : values);
        EXPECT_NODES(&t, tn_legalize, attend(&t, x, way == 3 ? 1 : -1, v), TN_OP_MATMUL, TN_OP_SOFTMAX, TN_OP_MATMUL);
    }
}

/* With the types, scales and empty operands that legalising writes out. */
SEEDED_TEST(compiled_attention, 300)
{
    tenon_dtype dtype = all_dtypes[one_in(t, 4) ? pick(t, 0, 2) : 0];
    tn_shape batch = random_shape(t, pick(t, 0, 3), 3);
    int rows = pick(t, 1, one_in(t, 2) ? 4 : 50), depth = one_in(t, 30) ? 0 : pick(t, 1, 20),
        keys = one_in(t, 30) ? 0 : pick(t, 1, 50);
    int whole = pick(t, 0, 2);
    const int sizes[][2] = {{rows, depth}, {depth, keys}, {keys, pick(t, 1, 40)}};
    tn_value *in[3], *mask = NULL;
    for (int i = 0; i < 3; i++) {
        tn_shape shape = with_matrix(i == whole ? batch : narrower_shape(t, batch), sizes[i][0], sizes[i][1]);
        in[i] = (!depth || !keys ? dense_input : i == whole ? strided_input : any_operand)(t, dtype, shape, SMALL);
    }
    if (keys && !one_in(t, 3))
        mask = any_operand(t, dtype, narrower_shape(t, with_matrix(batch, rows, keys)), SMALL);
    placed_output(t, tn_attention(t->b, in[0], in[1], in[2], mask,
                                  (tn_attention_attrs){one_in(t, 10) ? 0x1p-20F : 0.4F, one_in(t, 3)}));
    if (dtype == TENON_FLOAT16)
        t->tolerance.relative = 0x1p-10;
}

SEEDED_TEST(a_query_that_sees_no_key_gives_nan_or_zeros, 12)
{
    static const float mask[] = {0, -INFINITY, -INFINITY, -INFINITY, INFINITY, 0, NAN, 0, 1, 2, 0, 0};
    int rows = one_in(t, 2) ? 4 : 6; /* read in place, or packed */
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(3, 2, 2), SMALL);
    tn_value *queries = strided_floats(t, TN_SHAPE(3, rows, 2));
    tn_value *bias = tn_constant(t->b, TENON_FLOAT32, TN_SHAPE(rows, 2), mask);
    plain_output(t, tn_attention(t->b, queries, x, x, bias, (tn_attention_attrs){1, one_in(t, 2)}));
}

/* Heads are repeated before or after they are moved to the front, or in a way that is no repeat of heads at all. */
static tn_value *repeated_heads(compiled_test *t, tn_shape shape, int64_t repeats)
{
    shape.dims[1] /= repeats;
    tn_value *x = strided_floats(t, shape);
    switch (pick(t, 0, 4)) {
    case 0:
        return tn_move_axis(t->b, tn_repeat(t->b, tn_move_axis(t->b, x, 1, 2), 2, repeats), 2, 1);
    case 1:
        return tn_tile(t->b, x, TN_SHAPE(1, repeats, 1, 1));
    case 2:
        shape.dims[1] *= repeats;
        return tn_reshape(t->b, tn_repeat(t->b, x, pick(t, 0, 3), repeats), shape);
    default:
        return tn_repeat(t->b, x, 1, repeats);
    }
}

SEEDED_TEST(compiled_groups_of_heads, 200)
{
    int batch = pick(t, 1, 2), heads = 6, rows = pick(t, 1, 7), depth = pick(t, 1, 9), count = pick(t, 1, 9);
    int repeats = pick(t, 2, 3);
    tn_value *queries = strided_floats(t, TN_SHAPE(batch, one_in(t, 8) ? 1 : heads, rows, depth));
    tn_value *keys = tn_move_axis(t->b, repeated_heads(t, TN_SHAPE(batch, heads, count, depth), repeats), 3, 2);
    tn_value *values = repeated_heads(t, TN_SHAPE(batch, heads, count, 5), one_in(t, 8) ? 6 : repeats);
    tn_value *mask = any_operand(t, TENON_FLOAT32, narrower_shape(t, TN_SHAPE(batch, heads, rows, count)), SMALL);
    tn_value *y = one_in(t, 4) ? tn_matmul(t->b, queries, keys, NULL)
                               : tn_attention(t->b, queries, keys, values, mask, (tn_attention_attrs){0.4F, false});
    placed_output(t, one_in(t, 2) ? tn_move_axis(t->b, y, 1, 2) : y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_is_the_exported_formula),
        cmocka_unit_test(operands_must_fit),
        cmocka_unit_test(legalising_finds_it),
        cmocka_unit_test(legalising_leaves_what_the_step_would_not_help),
        cmocka_unit_test(compiled_attention),
        cmocka_unit_test(a_query_that_sees_no_key_gives_nan_or_zeros),
        cmocka_unit_test(compiled_groups_of_heads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
