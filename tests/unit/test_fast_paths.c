/* Winograd convolutions, chains and attention, which lowering chooses by itself, against the evaluator. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/layers.h"

#include <math.h>

/* Checks each seed, and returns how many steps of this kind they had between them. */
static int check_and_count(int seeds, void (*build)(compiled_test *), const char *kind)
{
    int count = 0;
    for (int seed = 0; seed < seeds; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        build(&t);
        check_compiled(&t);
        count += count_steps(&t, kind);
        end_compiled_test(&t);
    }
    return count;
}

static void build_float_winograd(compiled_test *t)
{
    /* The transforms magnify rounding: errors reach about 1e-5 of the largest result, wherever that lies. */
    t->tolerance = (float_tolerance){.overall = 2e-5};
    int side = one_in(t, 3) ? 6 : 17;
    tn_value *x = dense_input(t, TENON_FLOAT32,
                              TN_SHAPE(pick(t, 1, 2), pick(t, 4, side), pick(t, 4, side), pick(t, 16, 70)), SMALL);
    tn_value *y = float_conv(t, x, (tn_conv_attrs){square_window(t, 3, 1, 3), 1}, pick(t, 9, 150));
    placed_output(t, random_epilogue(t, y, 3));
}

static void float_winograd(void **state)
{
    (void)state;
    assert_in_range(check_and_count(30, build_float_winograd, "winograd"), 20, 30);
}

/* The last two ranges, on the brightest inputs, take the transforms to the edge of 16 and 32 bits. */
static void build_integer_winograd(compiled_test *t)
{
    static const int ranges[][2] = {{-128, 127}, {-227, 28}, {226, 227}, {-128, -127}};
    t->goal.target = &tn_targets[TN_TARGET_AARCH64]; /* not every CPU's own target uses the method */
    int which = t->seed % 4, darkest = which < 2 ? 0 : 254;
    tn_value *x =
        bytes_from(t, TN_SHAPE(1, pick(t, 21, 23), pick(t, 20, 23), which == 2 ? 128 : pick(t, 110, 128)), darkest);
    tn_conv_attrs conv = {square_window(t, 3, 1, 1), 1};
    conv.window.pad_before[0] = conv.window.pad_before[1] = 1;
    tn_value *y = integer_conv(t, x, conv, pick(t, 100, 128), ranges[which], (darkest + UINT8_MAX) / 2);
    placed_output(t, one_in(t, 2) ? plus_bytes(t, y) : y);
}

static void integer_winograd(void **state)
{
    (void)state;
    assert_in_range(check_and_count(4, build_integer_winograd, "int_winograd"), 3, 4);
}

/* The input lies channels first, so that the first member stages it. */
static void build_chain(compiled_test *t)
{
    bool bytes = t->seed % 3 == 0;
    tn_shape shape =
        TN_SHAPE(1, 3, bytes ? pick(t, 200, 210) : pick(t, 100, 110), bytes ? pick(t, 170, 180) : pick(t, 90, 100));
    tn_value *x =
        tn_move_axis(t->b, bytes ? bytes_from(t, shape, 0) : dense_input(t, TENON_FLOAT32, shape, SMALL), 1, 3);
    static const int range[2] = {-127, 127};
    tn_conv_attrs first = {square_window(t, 3, 1, 1), 1};
    x = bytes ? integer_conv(t, x, first, pick(t, 8, 10), range, 128) : float_conv(t, x, first, pick(t, 8, 10));
    for (int left = pick(t, 1, 3); left--;)
        x = random_layer(t, x, pick(t, 8, 10));
    placed_output(t, bytes ? plus_bytes(t, x) : random_epilogue(t, x, 3));
}

static void chains(void **state)
{
    (void)state;
    assert_in_range(check_and_count(12, build_chain, "chain"), 10, 24);
}

static void build_attention(compiled_test *t)
{
    int heads = pick(t, 1, 3), rows = pick(t, 1, 60), keys = pick(t, 2, 70), depth = pick(t, 1, 20),
        batch = pick(t, 1, 2);
    tn_value *scores = tn_matmul(t->b, strided_floats(t, TN_SHAPE(batch, heads, rows, depth)),
                                 strided_floats(t, TN_SHAPE(batch, one_in(t, 3) ? 1 : heads, depth, keys)), NULL);
    if (!one_in(t, 3))
        scores = tn_with_scalar(t->b, one_in(t, 2) ? TN_FN_MUL : TN_FN_DIV, scores, 0.7);
    /* A mask that a dense layer computes must not take the sum for its residual. */
    if (one_in(t, 5))
        scores = tn_add(t->b, scores,
                        tn_matmul(t->b, strided_floats(t, TN_SHAPE(batch, heads, rows, 2)),
                                  random_constant(t->b, &t->random, TN_SHAPE(2, keys), -1, 1), NULL));
    else if (!one_in(t, 3))
        scores = tn_add(t->b, any_operand(t, TENON_FLOAT32, narrower_shape(t, scores->type.shape), SMALL), scores);
    tn_value *weights = tn_softmax(t->b, scores, -1, false);
    tn_value *y = tn_matmul(t->b, weights, strided_floats(t, TN_SHAPE(batch, heads, keys, pick(t, 1, 40))), NULL);
    placed_output(t, one_in(t, 2) ? tn_reshape(t->b, tn_move_axis(t->b, y, 1, 2), TN_SHAPE(batch, rows, -1)) : y);
}

static void attention(void **state)
{
    (void)state;
    assert_in_range(check_and_count(150, build_attention, "attention"), 140, 150);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float_winograd),
        cmocka_unit_test(integer_winograd),
        cmocka_unit_test(chains),
        cmocka_unit_test(attention),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
