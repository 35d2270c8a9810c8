/* Each long stage of a build stops once the caller cancels, and nothing turns that into another outcome. */
#include "compiler/export/onnx/export.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/rewrite.h"
#include "tests/unit/support/graph_checks.h"

static void cancel(tn_builder *b)
{
    static _Atomic bool cancelled = true;
    b->graph->limits.cancelled = &cancelled;
}

static void nothing_more_is_added(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(2));
    cancel(b);
    assert_rejected(b, tn_relu(b, x), TENON_CANCELLED, "cancelled");
    assert_rejected(b, tn_scalar(b, TENON_FLOAT32, 1), TENON_CANCELLED, "cancelled");
}

static void earlier_faults_do_not_hide_it(void **state)
{
    tn_builder *b = *state;
    tn_begin_layer(b, "odd", "Odd");
    tn_refuse(b, "not implemented");
    tn_reject(b, "malformed");
    cancel(b);
    assert_null(tn_scalar(b, TENON_FLOAT32, 1));
    assert_int_equal(tn_builder_finish(b), TENON_CANCELLED);
    assert_string_equal(b->error->message, "the call was cancelled");
}

static void a_roll_back_keeps_it(void **state)
{
    tn_builder *b = *state;
    tn_checkpoint before = tn_take_checkpoint(b);
    cancel(b);
    assert_null(tn_scalar(b, TENON_FLOAT32, 1));
    tn_roll_back(b, &before);
    assert_int_equal(tn_builder_finish(b), TENON_CANCELLED);
}

static void a_long_evaluation_stops(void **state)
{
    tn_builder *b = *state;
    tn_value *x = input_of(b, TENON_FLOAT32, TN_SHAPE(1, 1, 1));
    tn_conv_attrs conv = {.window = tn_unit_window(1, false), .groups = 1};
    const tn_value *products[] = {tn_matmul(b, x, x, NULL), tn_conv(b, x, x, NULL, &conv),
                                  tn_attention(b, x, x, x, NULL, (tn_attention_attrs){1, false})};
    cancel(b);
    for (size_t i = 0; i < TN_COUNT(products); i++) {
        float one = 1, result = 0;
        const void *inputs[] = {&one, &one, &one, NULL};
        assert_int_equal(tn_evaluate_node(products[i]->producer, inputs, (void *[]){&result}, &b->graph->limits, NULL),
                         TENON_CANCELLED);
    }
}

static bool replace_nothing(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)b, (void)node, (void)results, (void)context;
    return false;
}

static void rewriting_and_writing_stop(void **state)
{
    tn_builder *b = *state;
    tn_add_output(b, "y", tn_unary(b, TN_FN_NEG, input_of(b, TENON_FLOAT32, TN_SHAPE(2))));
    cancel(b);
    assert_int_equal(tn_rewrite(b->graph, replace_nothing, NULL, b->error), TENON_CANCELLED);
    tn_buffer file = {0};
    assert_int_equal(tn_write_onnx(b->graph, TN_USUAL_EXPORT_OPSET, &file, b->error), TENON_CANCELLED);
    tn_buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(nothing_more_is_added),      GRAPH_TEST(earlier_faults_do_not_hide_it),
        GRAPH_TEST(a_roll_back_keeps_it),       GRAPH_TEST(a_long_evaluation_stops),
        GRAPH_TEST(rewriting_and_writing_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
