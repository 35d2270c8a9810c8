/* Compiled non-maximum suppression and bounded outputs, against the evaluator. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/operands.h"

static tn_value *setting(compiled_test *t, tenon_dtype dtype, double low, double high)
{
    return any_operand(t, dtype, TN_SCALAR, (number_range){.low = low, .high = high});
}

/* Whole numbers make ties, empty boxes and overlaps that equal the threshold. */
SEEDED_TEST(suppression, 400)
{
    bool soft = one_in(t, 3), whole = one_in(t, 2);
    int batch = pick(t, 1, 2), boxes = pick(t, 1, 60);
    double extreme = !soft && one_in(t, 4) ? 0.1 : 0;
    tn_value *inputs[TN_SUPPRESS_INPUT_COUNT];
    inputs[TN_SUPPRESS_BOXES] =
        any_operand(t, TENON_FLOAT32, TN_SHAPE(batch, boxes, 4), (number_range){.high = 4, .whole = whole});
    inputs[TN_SUPPRESS_SCORES] = strided_input(t, TENON_FLOAT32, TN_SHAPE(batch, pick(t, 1, 3), boxes),
                                               (number_range){.high = 5, .whole = whole, .extreme = extreme});
    inputs[TN_SUPPRESS_MOST] = setting(t, TENON_INT64, -2, 70);
    inputs[TN_SUPPRESS_OVERLAP] = whole ? tn_scalar(t->b, TENON_FLOAT32, 0.5) : setting(t, TENON_FLOAT32, 0, 1);
    inputs[TN_SUPPRESS_FLOOR] = one_in(t, 3) ? NULL : setting(t, TENON_FLOAT32, 0, 6);
    tn_selected_boxes found = tn_suppress(t->b, inputs, soft ? 0.5F : 0);
    placed_output(t, found.rows);
    plain_output(t, found.count);
    plain_output(t, tn_first_rows(t->b, found.scores, found.count));
    t->tolerance = EXACT;
}

SEEDED_TEST(bounded_outputs, 200)
{
    tn_shape shape = random_shape(t, pick(t, 1, 4), 30);
    int axis = pick(t, 0, shape.rank - 1);
    int64_t size = 0;
    tn_value *x = any_operand(t, any_dtype(t), shape, SMALL);
    tn_value *count = dense_input(t, TENON_INT64, TN_SCALAR, (number_range){.high = (double)shape.dims[axis]});
    tn_measure_size(t->b, count, 0, shape.dims[axis], &size);
    plain_output(t, tn_narrow(t->b, x, axis, 0, size));
    plain_output(t, tn_nonzero(t->b, strided_input(t, TENON_INT32, shape, (number_range){.high = 2})));
    t->tolerance = EXACT;
    t->optimize = one_in(t, 2);
}

SEEDED_TEST(a_count_past_the_capacity_fails_the_run, 2)
{
    double wrong = t->seed ? -1 : 6;
    tn_value *count = dense_input(t, TENON_INT64, TN_SCALAR, (number_range){.low = wrong, .high = wrong});
    int64_t size = 0;
    tn_measure_size(t->b, count, 0, 5, &size);
    plain_output(t, tn_narrow(t->b, strided_floats(t, TN_SHAPE(2, 5)), 1, 0, size));
    t->run_failure = "a size";
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(suppression),
        cmocka_unit_test(bounded_outputs),
        cmocka_unit_test(a_count_past_the_capacity_fails_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
