#include "compiler/graph/compose.h"
#include "compiler/graph/ports.h"
#include "tests/unit/support/pass_check.h"

static const tn_declared_input inputs[] = {
    {"image", TENON_FLOAT32, {4, {TN_OPEN_DIM, TN_OPEN_DIM, TN_OPEN_DIM, 3}}},
    {"size", TENON_INT64, {1, {2}}},
    {"extra", TENON_FLOAT32, {2, {TN_OPEN_DIM, 5}}},
};
static const int64_t sizes[] = {6, 7};
static const tn_binding image = {.name = "image", .shape = {4, {2, 8, 9, 3}}};

static bool declare(pass_test *t, const tn_binding *items, size_t count, tn_value **values)
{
    tn_builder *b = begin_pass_test(t);
    const tn_bindings bindings = {.items = items, .count = count};
    b->bindings = count ? &bindings : NULL;
    bool declared = tn_declare_inputs(b, inputs, TN_COUNT(inputs), values);
    b->bindings = NULL;
    return declared;
}

static void bindings_fix_shapes_and_freeze_inputs(void **state)
{
    (void)state;
    pass_test t;
    tn_value *values[3];
    assert_true(declare(&t, (tn_binding[]){{"size", {1, {2}}, TENON_INT64, sizes}, image}, 2, values));
    assert_int_equal(t.graph.inputs.count, 2);
    assert_string_equal(tn_type_text(&values[0]->type).text, "float32[2,8,9,3]");
    assert_memory_equal(values[1]->data, sizes, sizeof sizes);
    assert_string_equal(tn_type_text(&values[2]->type).text, "float32[1,5]");
    tn_graph_free(&t.graph);
}

static void unnamed_shapes_go_to_the_remaining_inputs_in_order(void **state)
{
    (void)state;
    pass_test t;
    tn_value *values[3];
    const tn_binding bindings[] = {
        {.shape = image.shape}, {.shape = {2, {4, 5}}}, {"size", {1, {2}}, TENON_INT64, sizes}};
    assert_true(declare(&t, bindings, 3, values));
    assert_string_equal(tn_type_text(&values[2]->type).text, "float32[4,5]");
    tn_graph_free(&t.graph);
}

static void bad_bindings_are_explained(void **state)
{
    (void)state;
    const struct {
        size_t count;
        tn_binding bindings[4];
        const char *words;
    } cases[] = {
        {0, {{0}}, "--input-shape 'image=1,?,?,3'"},
        {1, {{.name = "imgae"}}, "'imgae', but the model's inputs are 'image', 'size', 'extra'"},
        {1, {{.name = "image", .shape = {4, {1, 3, 8, 9}}}}, "has shape [?,?,?,3], but --input-shape gives [1,3,8,9]"},
        {1, {{.name = "image", .shape = {3, {8, 9, 3}}}}, "gives [8,9,3]"},
        {2, {image, image}, "names 'image' twice"},
        {2, {image, {"size", {1, {2}}, TENON_INT32, sizes}}, "is int64, but --constant gives int32"},
        {2, {image, {"size", {1, {1}}, TENON_INT64, sizes}}, "has shape [2], but --constant gives [1]"},
        {4, {image}, "too many shapes"},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        pass_test t;
        tn_value *values[3];
        assert_false(declare(&t, cases[i].bindings, cases[i].count, values));
        expect_failure(&t, cases[i].words);
    }
}

static void inputs_need_a_rank_and_their_own_names(void **state)
{
    (void)state;
    pass_test t;
    tn_value *values[2];
    assert_false(
        tn_declare_inputs(begin_pass_test(&t), &(tn_declared_input){"x", TENON_FLOAT32, {.rank = -1}}, 1, values));
    expect_failure(&t, "--input-shape 'x=?,...'");
    assert_false(tn_declare_inputs(begin_pass_test(&t), (tn_declared_input[]){inputs[1], inputs[1]}, 2, values));
    expect_failure(&t, "two inputs are named 'size'");
}

static void a_missing_constant_names_only_its_sources(void **state)
{
    (void)state;
    pass_test t;
    tn_value *values[3];
    assert_true(declare(&t, &image, 1, values));
    tn_relu(&t.builder, values[0]);
    assert_false(tn_require_constant(&t.builder, NULL, "nothing"));
    assert_int_equal(t.builder.status, TENON_OK);
    assert_false(tn_require_constant(&t.builder, tn_affine(&t.builder, values[1], 2, 1), "the shape"));
    expect_failure(&t, "the shape must be known when compiling, but depends on input 'size'; freeze it with --constant "
                       "size=FILE.npy");
}

static void constants_are_read_within_their_limits(void **state)
{
    (void)state;
    pass_test t;
    tn_builder *b = begin_pass_test(&t);
    tn_shape list;
    int64_t integer;
    double real;
    assert_true(tn_require_list(b, tn_iota(b, TENON_INT32, 3), "the axes", &list));
    assert_string_equal(tn_shape_text(&list).text, "[0,1,2]");
    assert_true(tn_require_integer(b, tn_int64_list(b, (int64_t[]){INT64_MAX - 1}, 1), "the end", &integer));
    assert_int_equal(integer, INT64_MAX - 1);
    assert_true(tn_require_real(b, tn_scalar(b, TENON_FLOAT32, 0.25), "the ratio", &real));
    assert_true(real == 0.25);
    assert_false(tn_require_list(b, tn_iota(b, TENON_INT32, 9), "the shape", &list));
    expect_failure(&t, "the shape has 9 entries");

    begin_pass_test(&t);
    assert_false(tn_require_integer(b, tn_iota(b, TENON_INT32, 0), "the depth", &integer));
    expect_failure(&t, "the depth must be one number");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bindings_fix_shapes_and_freeze_inputs),
        cmocka_unit_test(unnamed_shapes_go_to_the_remaining_inputs_in_order),
        cmocka_unit_test(bad_bindings_are_explained),
        cmocka_unit_test(inputs_need_a_rank_and_their_own_names),
        cmocka_unit_test(a_missing_constant_names_only_its_sources),
        cmocka_unit_test(constants_are_read_within_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
