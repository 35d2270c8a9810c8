/* A no-data mark in a convolution's input must reach only the outputs whose windows hold it. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/layers.h"

#include <math.h>

static const float marks[] = {-9999, 1e9F, -3.4e38F, NAN, INFINITY, -INFINITY};

/* One element, one pixel, or a rectangle of pixels in one channel or in all. */
static void add_marks(compiled_test *t, const tn_shape *shape, float *x)
{
    const int64_t *dims = shape->dims;
    int reach = one_in(t, 2) ? 0 : 7, top = pick(t, 0, (int)dims[1] - 1), left = pick(t, 0, (int)dims[2] - 1);
    int bottom = top + pick(t, 0, reach), right = left + pick(t, 0, reach);
    int channel = one_in(t, 2) ? pick(t, 0, (int)dims[3] - 1) : -1;
    for (int64_t i = 0; i < dims[1] * dims[2] * dims[3]; i++) {
        int64_t row = i / dims[3] / dims[2], column = i / dims[3] % dims[2];
        if (row >= top && row <= bottom && column >= left && column <= right && (channel < 0 || i % dims[3] == channel))
            x[i] = marks[t->seed % TN_COUNT(marks)];
    }
}

static tn_value *marked_input(compiled_test *t, tn_shape shape)
{
    tn_value *x = dense_input(t, TENON_FLOAT32, shape, SMALL);
    add_marks(t, &shape, t->inputs[t->graph.inputs.count - 1]);
    t->tolerance = (float_tolerance){.relative = 1e-4, .absolute = 2e-5};
    return x;
}

/* Nothing cancels or overflows under these weights, so each output can be held to its own size. Some are 0. */
static tn_value *positive_weights(compiled_test *t, tn_shape shape)
{
    double most = 1 / (double)tn_shape_product(&shape, 1, shape.rank);
    tn_type type = {.dtype = TENON_FLOAT32, .shape = shape};
    float *weights = random_elements(t, &type, (number_range){.low = most / 4, .high = most});
    for (int64_t i = 0; i < tn_element_count(&type); i++)
        weights[i] = one_in(t, 8) ? 0 : weights[i];
    return tn_constant(t->b, TENON_FLOAT32, shape, weights);
}

static tn_value *convolved(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs)
{
    return tn_conv(t->b, x, positive_weights(t, filter_shape(&conv, &x->type.shape, outputs)),
                   random_constant(t->b, &t->random, TN_SHAPE(outputs), -1, 1), &conv);
}

static void count_sides(const compiled_test *t, int *counts)
{
    for (size_t i = 0; i < t->program.steps.count; i++) {
        const tn_program_step *step = t->program.steps.items[i];
        if (tn_is_image_step(step) && tn_winograd_side(&step->image))
            counts[tn_winograd_side(&step->image)]++;
    }
}

static void winograd_tiles_of_both_sizes(void **state)
{
    (void)state;
    int counts[5] = {0};
    for (int seed = 0; seed < 24; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        tn_conv_attrs conv = {square_window(&t, 3, 1, 3), 1};
        tn_shape shape = TN_SHAPE(1, 0, 0, pick(&t, 24, 40));
        for (int i = 0; i < 2; i++) { /* up to six outputs along each axis suit the smaller tiles */
            int64_t outputs = seed / TN_COUNT(marks) % 2 ? pick(&t, 5, 6) : pick(&t, 10, 12);
            shape.dims[1 + i] = outputs + 2 - conv.window.pad_before[i] - conv.window.pad_after[i];
        }
        tn_value *x = marked_input(&t, shape);
        x = convolved(&t, x, conv, one_in(&t, 4) ? 135 : pick(&t, 20, 40));
        placed_output(&t, x);
        check_compiled(&t);
        count_sides(&t, counts);
        end_compiled_test(&t);
    }
    assert_in_range(counts[2], 8, 16);
    assert_in_range(counts[4], 8, 16);
}

SEEDED_TEST(transposed_convolutions, 60)
{
    tn_conv_attrs conv = {tn_unit_window(2, true), pick(t, 1, 2)};
    for (int i = 0; i < 2; i++) {
        conv.window.kernel[i] = pick(t, 1, 5);
        conv.window.stride[i] = pick(t, 1, 3);
        conv.window.dilation[i] = pick(t, 1, 2);
        conv.window.pad_before[i] = pick(t, 0, 2);
        conv.window.pad_after[i] = pick(t, -1, 1);
    }
    tn_value *x = marked_input(t, TN_SHAPE(1, pick(t, 4, 7), pick(t, 4, 7), 4));
    plain_output(t, tn_conv_transpose(t->b, x, positive_weights(t, filter_shape(&conv, &x->type.shape, 6)),
                                      optional_floats(t, TN_SHAPE(6)), &conv));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winograd_tiles_of_both_sizes),
        cmocka_unit_test(transposed_convolutions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
