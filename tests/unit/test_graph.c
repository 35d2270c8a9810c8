/* Building, checking, sweeping, rewriting and running whole graphs. */
#include "compiler/graph/compose.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/storage.h"
#include "tests/unit/support/graph_checks.h"

#include <math.h>
#include <stdio.h>

static void bad_shapes_are_rejected(void **state)
{
    tn_builder *b = *state;
    tn_begin_layer(b, "first", "Dense");
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(2, 3));
    assert_rejected(b, tn_add(b, x, FLOATS(b, 1, 2)), TENON_BAD_MODEL, "Dense 'first': shapes [2,3] and [2] cannot");
    assert_rejected(b, tn_add(b, x, VECTOR(b, TENON_INT32, 1)), TENON_BAD_MODEL, "same element type");
    assert_rejected(b, tn_unary(b, TN_FN_NOT, x), TENON_UNSUPPORTED, "does not take float32");
    assert_rejected(b, input_of(b, TENON_FLOAT32, TN_SHAPE(0, 1 << 20, 1 << 20)), TENON_OVER_LIMIT, "too large");
    assert_rejected(b, input_of(b, TENON_FLOAT32, TN_SHAPE(-2)), TENON_BAD_MODEL, "negative");
    assert_rejected(b, tn_reshape(b, x, TN_SHAPE(-1, -1)), TENON_BAD_MODEL, "cannot reshape");
    assert_rejected(b, tn_reshape(b, x, TN_SHAPE(-1, INT64_MAX, INT64_MAX)), TENON_BAD_MODEL, "cannot reshape");
    assert_rejected(b, tn_reshape(b, x, TN_SHAPE(7)), TENON_BAD_MODEL, "6 elements");
    assert_rejected(b, tn_transpose(b, x, TN_SHAPE(1, 1)), TENON_BAD_MODEL, "not a permutation");
    assert_rejected(b, tn_broadcast(b, x, TN_SHAPE(3)), TENON_BAD_MODEL, "cannot broadcast");
    assert_rejected(b, tn_matmul(b, x, x, NULL), TENON_BAD_MODEL, "inner sizes");
    assert_rejected(b, tn_concat(b, (tn_value *[]){x, FLOATS(b, 1)}, 2, 1), TENON_BAD_MODEL, "cannot be concatenated");
    assert_int_equal(b->graph->nodes.count, 0);
}

static void bad_attributes_are_rejected(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(1, 2, 3)),
             *weights = tn_filled(b, TENON_FLOAT32, TN_SHAPE(1, 3, 1), 1);
    assert_rejected(b, tn_slice(b, x, &(tn_slice_attrs){{0}, {1, 1, INT64_MAX}, {1, 2, 3}}), TENON_BAD_MODEL,
                    "does not fit axis 2");
    assert_rejected(b, tn_pad(b, x, &(tn_pad_attrs){.before = {INT64_MAX}, .after = {INT64_MAX}}, NULL),
                    TENON_BAD_MODEL, "a pad is");
    assert_rejected(b, tn_pad(b, x, &(tn_pad_attrs){.before = {INT64_MIN}, .after = {INT64_MIN}}, NULL),
                    TENON_BAD_MODEL, "crop more");
    assert_rejected(b, tn_softmax(b, x, 3, false), TENON_BAD_MODEL, "axis 3");
    assert_rejected(b, tn_reduce(b, TN_REDUCE_SUM, x, 1U << 31, true), TENON_BAD_MODEL, "axis 31");
    assert_rejected(b, tn_top_k(b, x, 2, 4, true, NULL), TENON_BAD_MODEL, "k is 4");
    assert_rejected(b, tn_gather(b, x, VECTOR(b, TENON_INT64, -3), 1), TENON_BAD_MODEL, "index -3");
    assert_rejected(b, tn_normalize(b, x, 1, true, NAN, NULL, NULL), TENON_BAD_MODEL, "epsilon");
    assert_rejected(b, tn_pool(b, x, TN_POOL_MAX, &(tn_window){false, 1, {4}, {1}, {1}, {0}, {0}}), TENON_BAD_MODEL,
                    "too small");
    assert_rejected(b, tn_pool(b, x, TN_POOL_MAX, &(tn_window){false, 1, {1}, {0}, {1}, {0}, {0}}), TENON_BAD_MODEL,
                    "the stride is 0");
    assert_rejected(b, tn_conv(b, x, weights, NULL, &(tn_conv_attrs){tn_unit_window(1, false), 1}), TENON_BAD_MODEL,
                    "has 2 channels");
    assert_rejected(b, tn_resize(b, x, &(tn_resize_attrs){.size = {1, 2, 1}, .scale = {1, 1, 1e-30f}}), TENON_BAD_MODEL,
                    "a scale of");
    assert_rejected(b, tn_div(b, VECTOR(b, TENON_INT32, 1), VECTOR(b, TENON_INT32, 0)), TENON_BAD_MODEL,
                    "division by zero");
    tn_add_output(b, "y", NULL);
    assert_rejected(b, NULL, TENON_BAD_MODEL, "nothing computes the output 'y'");
}

static void needless_nodes_are_not_built(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(2, 1)), *weights = FLOATS(b, 1, 2);
    assert_ptr_equal(tn_reshape(b, x, TN_SHAPE(-1, 1)), x);
    assert_ptr_equal(tn_reduce(b, TN_REDUCE_SUM, x, 2, true), x);
    assert_ptr_equal(tn_reshape(b, weights, TN_SHAPE(2, 1))->data, weights->data);
    assert_non_null(tn_narrow(b, x, 0, 0, 0)->data);
    assert_null(tn_add(b, x, NULL));
    assert_int_equal(b->graph->nodes.count, 0);
    assert_null(tn_broadcast(b, weights, TN_SHAPE(1 << 24, 2))->data);
    assert_int_equal(tn_builder_finish(b), TENON_OK);
}

static void quantisation_follows_its_axis(void **state)
{
    tn_builder *b = *state;
    const tn_quant quant = {1, 3, (const float[]){1, 2, 4}, (const int32_t[]){0, 0, 0}};
    tn_value *x = tn_add_input(b, "x", (tn_type){TENON_INT8, TN_SHAPE(4, 3), &quant});
    assert_int_equal(tn_transpose(b, x, TN_SHAPE(1, 0))->type.quant->axis, 0);
    assert_int_equal(tn_reshape(b, x, TN_SHAPE(2, 2, 3))->type.quant->axis, 2);
    assert_true(tn_narrow(b, x, 1, 2, 1)->type.quant->scales[0] == 4);
    assert_rejected(b, tn_reshape(b, x, TN_SHAPE(12)), TENON_UNSUPPORTED, "axis 1");
    assert_rejected(b, tn_add(b, x, x), TENON_UNSUPPORTED, "quantised");
}

static void refusals_are_grouped_and_fit(void **state)
{
    tn_builder *b = *state;
    for (int i = 0; i < 6; i++) {
        tn_begin_layer(b, (char[]){(char)('a' + i), 0}, i == 1 ? "Odd" : "Rare");
        tn_refuse(b, "not implemented");
    }
    assert_int_equal(tn_builder_finish(b), TENON_UNSUPPORTED);
    assert_string_equal(
        b->error->message,
        "6 unsupported layers:\n  Rare 'a', 'c', 'd' and 2 more: not implemented\n  Odd 'b': not implemented");
    b->hint = "the hint";
    for (int i = 0; i < 2000; i++) {
        char kind[32];
        snprintf(kind, sizeof kind, "Kind%d", i);
        tn_begin_layer(b, "layer", kind);
        tn_refuse(b, "not implemented");
        if (i == 200) {
            tn_builder_finish(b);
            assert_non_null(strstr(b->error->message, "Kind200"));
        }
    }
    tn_builder_finish(b);
    assert_non_null(strstr(b->error->message, "more kinds\nthe hint"));
}

static void sweeping_frees_what_is_unused(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(2, 1)), *row = tn_reshape(b, FLOATS(b, 1, 2), TN_SHAPE(1, 2));
    tn_add(b, x, FLOATS(b, 3));
    tn_add_output(b, "y", tn_matmul(b, x, row, NULL));
    tn_graph_sweep(b->graph);
    assert_int_equal(b->graph->nodes.count, 1);
    assert_int_equal(x->uses, 1);
    assert_ptr_equal(b->graph->blocks, row->block);
    assert_null(row->block->next);
    assert_int_equal(tn_node_multiply_adds(b->graph->nodes.items[0]), 4);
}

static void borrowed_data_outlives_its_graph(void **state)
{
    tn_builder *b = *state;
    tn_graph lender = {0};
    tn_builder other = {.graph = &lender};
    tn_value *source = FLOATS(&other, 1, 2);
    tn_value *kept = tn_borrow_constant(b, source);
    assert_ptr_equal(tn_borrow_constant(b, source)->data, source->data);
    assert_int_equal(b->graph->constant_bytes, 4 * sizeof(float));
    tn_graph_free(&lender);
    tn_add_output(b, "y", kept);
    tn_graph_sweep(b->graph);
    assert_int_equal(b->graph->constant_bytes, 2 * sizeof(float));
    assert_memory_equal(kept->data, ((const float[]){1, 2}), 2 * sizeof(float));
}

static void keys_ignore_unused_attributes(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(2));
    tn_pad_attrs pads[] = {{.before = {1}}, {.before = {1, 9}}, {.after = {1}}};
    tn_buffer keys[TN_COUNT(pads)] = {0};
    for (size_t i = 0; i < TN_COUNT(pads); i++)
        tn_node_key(tn_pad(b, x, &pads[i], NULL)->producer, &keys[i]);
    assert_string_equal(keys[0].data, keys[1].data);
    assert_string_not_equal(keys[0].data, keys[2].data);
    for (size_t i = 0; i < TN_COUNT(pads); i++)
        tn_buffer_free(&keys[i]);
}

static bool negate_by_product(tn_builder *b, const tn_node *node, tn_value **results, void *factor)
{
    results[0] = tn_mul(b, node->inputs[0], tn_filled(b, TENON_FLOAT32, *(tn_shape *)factor, -1));
    return tn_function_producer(node->outputs[0], TN_FN_NEG) != NULL;
}

static void rewrites_keep_names_and_types(void **state)
{
    tn_builder *b = *state;
    tn_begin_layer(b, "flip", "Neg");
    tn_value *negated = tn_name_result(b, tn_unary(b, TN_FN_NEG, input_of(b, TENON_FLOAT32, TN_SHAPE(2))), "n");
    tn_add_output(b, "y", tn_unary(b, TN_FN_EXP, negated));
    assert_int_equal(tn_rewrite(b->graph, negate_by_product, &TN_SHAPE(3, 2), b->error), TENON_INTERNAL_ERROR);
    assert_int_equal(tn_rewrite(b->graph, negate_by_product, &TN_SCALAR, b->error), TENON_OK);
    assert_int_equal(tn_graph_verify(b->graph, b->error), TENON_OK);
    tn_node **nodes = b->graph->nodes.items, *product = nodes[0];
    assert_string_equal(product->outputs[0]->name, "n");
    tn_buffer text = {0};
    tn_graph_dump(b->graph, &text);
    assert_non_null(strstr(text.data, "float32[]{-1})  # Neg 'flip'\n%2:float32[2] = elementwise exp"));
    tn_buffer_free(&text);
    nodes[0] = nodes[1];
    nodes[1] = product;
    assert_int_equal(tn_graph_verify(b->graph, b->error), TENON_INTERNAL_ERROR);
}

static void states_update_together(void **state)
{
    tn_builder *b = *state;
    tn_value *older = tn_add_state(b, FLOATS(b, 0)), *newer = tn_add_state(b, FLOATS(b, 1));
    tn_update_state(b, newer, tn_add(b, older, newer));
    tn_update_state(b, older, newer);
    tn_add_output(b, "fibonacci", newer);
    float values[] = {0, 1}, output = 0;
    for (int run = 0; run < 6; run++)
        assert_int_equal(tn_evaluate_graph(b->graph, NULL, (void *[]){&output}, (void *[]){values, values + 1}, NULL),
                         TENON_OK);
    assert_true(output == 8);
}

static void a_bad_index_names_its_layer(void **state)
{
    tn_builder *b = *state;
    tn_begin_layer(b, "words", "Embedding");
    tn_add_output(b, "y", tn_gather(b, FLOATS(b, 1, 2), input_of(b, TENON_INT32, TN_SCALAR), 0));
    int32_t index = 2;
    float output;
    assert_int_equal(tn_evaluate_graph(b->graph, (const void *[]){&index}, (void *[]){&output}, NULL, b->error),
                     TENON_BAD_DATA);
    assert_non_null(strstr(b->error->message, "Embedding 'words': index 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(bad_shapes_are_rejected),          GRAPH_TEST(bad_attributes_are_rejected),
        GRAPH_TEST(needless_nodes_are_not_built),     GRAPH_TEST(quantisation_follows_its_axis),
        GRAPH_TEST(refusals_are_grouped_and_fit),     GRAPH_TEST(sweeping_frees_what_is_unused),
        GRAPH_TEST(borrowed_data_outlives_its_graph), GRAPH_TEST(keys_ignore_unused_attributes),
        GRAPH_TEST(rewrites_keep_names_and_types),    GRAPH_TEST(states_update_together),
        GRAPH_TEST(a_bad_index_names_its_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
