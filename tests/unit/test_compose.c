/* Operations on constants fold, so each result can be read straight away. Listed numbers are NumPy's. */
#include "tests/unit/support/pass_check.h"

#include <math.h>

/* 0, 1, 2 and so on, in row-major order. */
static tn_value *counting(tn_builder *b, tn_shape shape)
{
    return tn_reshape(b, tn_iota(b, TENON_FLOAT32, tn_shape_product(&shape, 0, shape.rank)), shape);
}

#define EXPECT(value, shape, ...)                                                                                      \
    expect(value, shape, (double[]){__VA_ARGS__}, TN_COUNT(((double[]){__VA_ARGS__})), __LINE__)

static void expect(const tn_value *value, const char *shape, const double *numbers, int count, int line)
{
    if (!value || !value->data || strcmp(tn_shape_text(&value->type.shape).text, shape) != 0) {
        fail_msg("line %d: not a constant of shape %s", line, shape);
        return;
    }
    assert_int_equal(tn_element_count(&value->type), count);
    for (int i = 0; i < count; i++) {
        double actual = tn_load_real(value->type.dtype, value->data, i);
        if (!(fabs(actual - numbers[i]) <= 1e-5))
            fail_msg("line %d: element %d is %g, not %g", line, i, actual, numbers[i]);
    }
}

static void arithmetic_matches_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_floor_div(b, tn_constant(b, TENON_INT32, TN_SHAPE(5), (int32_t[]){7, -7, 7, -7, 6}),
                        tn_constant(b, TENON_INT32, TN_SHAPE(5), (int32_t[]){2, 2, -2, -2, -3})),
           "[5]", 3, -4, -4, 3, -2);
    EXPECT(tn_floor_div(b, counting(b, TN_SHAPE(4)), tn_scalar(b, TENON_FLOAT32, -2)), "[4]", 0, -1, -1, -2);
    EXPECT(tn_clamp(b, tn_cast(b, tn_constant(b, TENON_INT32, TN_SHAPE(3), (int32_t[]){0, 100, 200}), TENON_UINT8), -5,
                    150),
           "[3]", 0, 100, 150);
    EXPECT(
        tn_clamp(b, tn_cast(b, tn_constant(b, TENON_INT32, TN_SHAPE(2), (int32_t[]){-100, 100}), TENON_INT8), 0, 300),
        "[2]", 0, 100);
    EXPECT(tn_batch_norm(b, counting(b, TN_SHAPE(2, 3)), 0, tn_constant(b, TENON_INT32, TN_SHAPE(2), (int32_t[]){2, 3}),
                         tn_constant(b, TENON_INT32, TN_SHAPE(2), (int32_t[]){1, -1}),
                         tn_constant(b, TENON_INT32, TN_SHAPE(2), (int32_t[]){1, 2}),
                         tn_constant(b, TENON_INT32, TN_SHAPE(2), (int32_t[]){3, 8}), 1),
           "[2,3]", 0, 1, 2, 0, 1, 2);
    EXPECT(tn_normalize_axes(b, counting(b, TN_SHAPE(2, 2, 3)), 5, true, 0.5f), "[2,2,3]", -1.2545, -0.9408751,
           -0.62725, -1.2545, -0.9408751, -0.62725, 0.62725, 0.9408751, 1.2545, 0.62725, 0.9408751, 1.2545);
    EXPECT(tn_normalize_axes(b, counting(b, TN_SHAPE(2, 2, 3)), 3, true, 0.5f), "[2,2,3]", -1.312785, -1.312785,
           -1.312785, -0.437595, -0.437595, -0.437595, 0.437595, 0.437595, 0.437595, 1.312785, 1.312785, 1.312785);
    tn_graph_free(&t.graph);
}

static void shapes_match_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_move_axis(b, counting(b, TN_SHAPE(2, 2, 3)), -1, 0), "[3,2,2]", 0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11);
    EXPECT(tn_move_axis(b, counting(b, TN_SHAPE(2, 2, 3)), 0, 1), "[2,2,3]", 0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11);
    EXPECT(tn_tile(b, counting(b, TN_SHAPE(2, 1, 2)), TN_SHAPE(1, 2, 2)), "[2,2,4]", 0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3,
           2, 3, 2, 3);
    EXPECT(tn_repeat(b, counting(b, TN_SHAPE(2, 2)), 0, 3), "[6,2]", 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3);
    EXPECT(tn_stack(b,
                    (tn_value *[]){tn_constant(b, TENON_INT32, TN_SHAPE(3), (int32_t[]){1, 2, 3}),
                                   tn_constant(b, TENON_INT32, TN_SHAPE(3), (int32_t[]){4, 5, 6})},
                    2, -1),
           "[3,2]", 1, 4, 2, 5, 3, 6);
    EXPECT(tn_shape_of(b, counting(b, TN_SHAPE(2, 3)), TENON_INT32), "[2]", 2, 3);
    tn_graph_free(&t.graph);
}

static void slices_match_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_take(b, counting(b, TN_SHAPE(2, 3)), 1, -1), "[2]", 2, 5);
    EXPECT(tn_narrow(b, counting(b, TN_SHAPE(7)), 0, 2, 3), "[3]", 2, 3, 4);
    EXPECT(tn_reverse(b, counting(b, TN_SHAPE(2, 3)), -1), "[2,3]", 2, 1, 0, 5, 4, 3);
    EXPECT(tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, -100, 100, 3), "[3]", 0, 3, 6);
    EXPECT(tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, 5, -100, -2), "[3]", 5, 3, 1);
    EXPECT(tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, -2, 1, -3), "[2]", 5, 2);
    EXPECT(tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, INT64_MAX, INT64_MIN, INT64_MIN), "[1]", 6);
    EXPECT(tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, 1, INT64_MAX, INT64_MAX), "[1]", 1);
    assert_int_equal(tn_element_count(&tn_python_slice(b, counting(b, TN_SHAPE(7)), 0, 4, 4, -2)->type), 0);

    /* x[-1, None, ..., ::-2] and x[1:] */
    tn_strided_slice_spec spec = {.count = 4,
                                  .begin = {-1},
                                  .stride = {1, 1, 1, -2},
                                  .begin_mask = 8,
                                  .end_mask = 8,
                                  .ellipsis_mask = 4,
                                  .new_axis_mask = 2,
                                  .shrink_mask = 1};
    EXPECT(tn_strided_slice(b, counting(b, TN_SHAPE(2, 2, 3)), &spec), "[1,2,2]", 8, 6, 11, 9);
    spec = (tn_strided_slice_spec){.count = 1, .begin = {1}, .stride = {1}, .end_mask = 1};
    EXPECT(tn_strided_slice(b, counting(b, TN_SHAPE(2, 2, 3)), &spec), "[1,2,3]", 6, 7, 8, 9, 10, 11);
    tn_graph_free(&t.graph);
}

static void blocks_match_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_depth_to_space(b, counting(b, TN_SHAPE(1, 8, 1, 2)), 2, false, false), "[1,2,2,4]", 0, 4, 1, 5, 8, 12, 9,
           13, 2, 6, 3, 7, 10, 14, 11, 15);
    EXPECT(tn_depth_to_space(b, counting(b, TN_SHAPE(1, 8, 1, 2)), 2, false, true), "[1,2,2,4]", 0, 2, 1, 3, 4, 6, 5, 7,
           8, 10, 9, 11, 12, 14, 13, 15);
    EXPECT(tn_depth_to_space(b, counting(b, TN_SHAPE(1, 1, 2, 8)), 2, true, false), "[1,2,4,2]", 0, 1, 2, 3, 8, 9, 10,
           11, 4, 5, 6, 7, 12, 13, 14, 15);
    EXPECT(tn_depth_to_space(b, counting(b, TN_SHAPE(1, 1, 2, 8)), 2, true, true), "[1,2,4,2]", 0, 4, 1, 5, 8, 12, 9,
           13, 2, 6, 3, 7, 10, 14, 11, 15);
    tn_value *image = counting(b, TN_SHAPE(2, 6, 9, 12));
    for (int mode = 0; mode < 4; mode++) {
        tn_value *back =
            tn_depth_to_space(b, tn_space_to_depth(b, image, 3, mode & 1, mode & 2), 3, mode & 1, mode & 2);
        assert_true(tn_same_type(&back->type, &image->type));
        assert_memory_equal(back->data, image->data, tn_type_bytes(&image->type));
    }
    tn_graph_free(&t.graph);
}

static void indexing_matches_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_one_hot(b, tn_constant(b, TENON_INT32, TN_SHAPE(4), (int32_t[]){2, -1, 0, 3}), 3, 0), "[3,4]", 0, 0, 1, 0,
           0, 0, 0, 0, 1, 0, 0, 0);
    EXPECT(tn_batch_gather(b, counting(b, TN_SHAPE(2, 2, 3)),
                           tn_constant(b, TENON_INT32, TN_SHAPE(2, 2), (int32_t[]){2, 0, -1, 1}), 2, 1),
           "[2,2,2]", 2, 0, 5, 3, 8, 7, 11, 10);
    EXPECT(tn_batch_gather(b, counting(b, TN_SHAPE(1, 3, 2)),
                           tn_constant(b, TENON_INT32, TN_SHAPE(1, 2), (int32_t[]){2, 0}), 1, -1),
           "[1,2,2]", 4, 5, 0, 1);
    EXPECT(tn_batch_gather_nd(b, counting(b, TN_SHAPE(2, 2, 3)),
                              tn_constant(b, TENON_INT32, TN_SHAPE(2, 1), (int32_t[]){1, 0}), 1),
           "[2,3]", 3, 4, 5, 6, 7, 8);
    EXPECT(tn_gather_elements(b, counting(b, TN_SHAPE(2, 3)),
                              tn_constant(b, TENON_INT32, TN_SHAPE(2, 2), (int32_t[]){2, 0, -1, 1}), -1),
           "[2,2]", 2, 0, 5, 4);
    EXPECT(tn_scatter_elements(b, counting(b, TN_SHAPE(2, 3)),
                               tn_constant(b, TENON_INT32, TN_SHAPE(2, 2), (int32_t[]){2, 2, 0, 1}),
                               counting(b, TN_SHAPE(2, 2)), 1, TN_SCATTER_ADD),
           "[2,3]", 0, 1, 3, 5, 7, 5);
    tn_graph_free(&t.graph);
}

static void einsum_matches_numpy(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    EXPECT(tn_einsum(b, "ij,jk", (tn_value *[]){counting(b, TN_SHAPE(2, 3)), counting(b, TN_SHAPE(3, 2))}, 2), "[2,2]",
           10, 13, 28, 40);
    EXPECT(tn_einsum(b, "ba", (tn_value *[]){counting(b, TN_SHAPE(2, 3))}, 1), "[3,2]", 0, 3, 1, 4, 2, 5);
    EXPECT(tn_einsum(b, "ii", (tn_value *[]){counting(b, TN_SHAPE(3, 3))}, 1), "[]", 12);
    EXPECT(tn_einsum(b, "iji->ji", (tn_value *[]){counting(b, TN_SHAPE(2, 3, 2))}, 1), "[3,2]", 0, 7, 2, 9, 4, 11);
    EXPECT(tn_einsum(b, "iii->i", (tn_value *[]){counting(b, TN_SHAPE(2, 2, 2))}, 1), "[2]", 0, 7);
    EXPECT(tn_einsum(b, "i,j->ji", (tn_value *[]){counting(b, TN_SHAPE(2)), counting(b, TN_SHAPE(3))}, 2), "[3,2]", 0,
           0, 0, 1, 0, 2);
    EXPECT(tn_einsum(b, " b i j , b k j -> k b ",
                     (tn_value *[]){counting(b, TN_SHAPE(2, 2, 3)), counting(b, TN_SHAPE(2, 3, 3))}, 2),
           "[3,2]", 19, 514, 64, 667, 109, 820);
    EXPECT(tn_einsum(b, "...ij,...j->...i",
                     (tn_value *[]){counting(b, TN_SHAPE(2, 1, 2, 3)), counting(b, TN_SHAPE(2, 3))}, 2),
           "[2,2,2]", 5, 14, 14, 50, 23, 32, 86, 122);
    EXPECT(
        tn_einsum(b, "ij,jk,kl->li",
                  (tn_value *[]){counting(b, TN_SHAPE(2, 3)), counting(b, TN_SHAPE(3, 2)), counting(b, TN_SHAPE(2, 3))},
                  3),
        "[3,2]", 39, 120, 62, 188, 85, 256);
    EXPECT(tn_einsum(b, "abc,cb->a", (tn_value *[]){counting(b, TN_SHAPE(2, 3, 2)), counting(b, TN_SHAPE(2, 3))}, 2),
           "[2]", 50, 140);
    EXPECT(
        tn_einsum(b, "ij,ij,ij->j",
                  (tn_value *[]){counting(b, TN_SHAPE(2, 3)), counting(b, TN_SHAPE(1, 3)), counting(b, TN_SHAPE(2, 3))},
                  3),
        "[3]", 0, 17, 58);
    EXPECT(tn_einsum(b, "aB,Bc", (tn_value *[]){counting(b, TN_SHAPE(1, 2)), counting(b, TN_SHAPE(2, 3))}, 2), "[1,3]",
           3, 4, 5);
    tn_graph_free(&t.graph);
}

static void same_padding_puts_the_odd_cell_where_asked(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_value *x = counting(b, TN_SHAPE(1, 6, 7, 2));
    tn_window window = {.channels_last = true, .spatial = 2, .kernel = {3, 3}, .stride = {2, 1}, .dilation = {1, 2}};
    assert_true(tn_pad_same(b, &window, x, false));
    assert_memory_equal(window.pad_before, ((int64_t[]){0, 2}), 2 * sizeof(int64_t));
    assert_memory_equal(window.pad_after, ((int64_t[]){1, 2}), 2 * sizeof(int64_t));
    assert_true(tn_pad_same(b, &window, x, true));
    assert_int_equal(window.pad_before[0], 1);
    assert_int_equal(window.pad_after[0], 0);
    tn_graph_free(&t.graph);
}

/* The call may use b, and x of shape [2,3,4,4]. */
#define EXPECT_REFUSAL(call, words)                                                                                    \
    (begin_pass_test(&t), x = float_input(&t, TN_SHAPE(2, 3, 4, 4)), assert_false(call), expect_failure(&t, words))

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = &t.builder;
    tn_value *x;
    EXPECT_REFUSAL(tn_squeeze(b, x, 1), "size is not 1");
    EXPECT_REFUSAL(tn_move_axis(b, x, 0, INT32_MIN), "axis");
    EXPECT_REFUSAL(tn_unsqueeze(b, tn_reshape(b, x, TN_SHAPE(1, 1, 1, 1, 2, 3, 4, 4)), 0), "more than 8");
    EXPECT_REFUSAL(tn_narrow(b, x, 1, INT64_MAX, INT64_MAX), "do not fit");
    EXPECT_REFUSAL(tn_take(b, x, 1, INT64_MIN), "outside axis 1");
    EXPECT_REFUSAL(tn_python_slice(b, x, 1, 0, 2, 0), "is 0");
    EXPECT_REFUSAL(tn_strided_slice(b, x, &(tn_strided_slice_spec){.count = 5}), "indexes 5 axes");
    EXPECT_REFUSAL(tn_strided_slice(b, x, &(tn_strided_slice_spec){.count = 2, .ellipsis_mask = 3}), "ellipsis");
    EXPECT_REFUSAL(tn_strided_slice(b, x, &(tn_strided_slice_spec){.count = 16, .new_axis_mask = 0xffff}),
                   "more than 8");
    EXPECT_REFUSAL(tn_tile(b, x, TN_SHAPE(2)), "repeat counts");
    EXPECT_REFUSAL(tn_repeat(b, x, 0, -1), "cannot repeat");
    EXPECT_REFUSAL(tn_repeat(b, x, 0, INT64_MAX), "9223372036854775807");
    EXPECT_REFUSAL(tn_depth_to_space(b, x, 2, false, false), "do not divide");
    EXPECT_REFUSAL(tn_space_to_depth(b, x, 3, false, false), "does not divide");
    EXPECT_REFUSAL(tn_space_to_depth(b, x, INT64_MAX, false, false), "do not suit");
    EXPECT_REFUSAL(tn_batch_norm(b, x, 1, NULL, NULL, x, x, 0), "3 channels");
    EXPECT_REFUSAL(tn_normalize_axes(b, x, 16, true, 0), "outside");
    EXPECT_REFUSAL(tn_batch_gather(b, x, tn_constant(b, TENON_INT32, TN_SHAPE(3), (int32_t[]){0, 0, 0}), 1, 1),
                   "do not share");
    EXPECT_REFUSAL(tn_gather_elements(b, x, tn_constant(b, TENON_INT32, TN_SHAPE(1), (int32_t[]){0}), 1),
                   "do not suit");
    EXPECT_REFUSAL(tn_pad_same(b, &(tn_window){.spatial = 2}, x, false), "out of range");
    EXPECT_REFUSAL(tn_einsum(b, "abc", &x, 1), "operand 0");
    EXPECT_REFUSAL(tn_einsum(b, "aabc", &x, 1), "operand 0");
    EXPECT_REFUSAL(tn_einsum(b, "...a...", &x, 1), "operand 0");
    EXPECT_REFUSAL(tn_einsum(b, "abcd->e", &x, 1), "valid result");
    EXPECT_REFUSAL(tn_einsum(b, "abcd->aa", &x, 1), "valid result");
    EXPECT_REFUSAL(tn_einsum(b, "abcd,a", &x, 1), "valid result");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_matches_numpy),
        cmocka_unit_test(shapes_match_numpy),
        cmocka_unit_test(slices_match_numpy),
        cmocka_unit_test(blocks_match_numpy),
        cmocka_unit_test(indexing_matches_numpy),
        cmocka_unit_test(einsum_matches_numpy),
        cmocka_unit_test(same_padding_puts_the_odd_cell_where_asked),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
