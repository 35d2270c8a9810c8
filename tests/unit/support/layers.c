#include "tests/unit/support/layers.h"

#include "compiler/backend/program/records.h"

#include "compiler/graph/compose.h"

#include <math.h>

int count_steps(const compiled_test *t, const char *name)
{
    int count = 0;
    for (size_t i = 0; i < t->program.steps.count; i++)
        count +=
            strcmp(tn_check_program_step(&t->program, t->program.steps.items[i], NULL, NULL).found.name, name) == 0;
    return count;
}

tn_window square_window(compiled_test *t, int kernel, int stride, int most_pad)
{
    tn_window window = tn_unit_window(2, true);
    for (int i = 0; i < 2; i++) {
        window.kernel[i] = kernel;
        window.stride[i] = stride;
        window.pad_before[i] = pick(t, 0, most_pad);
        window.pad_after[i] = pick(t, 0, most_pad);
    }
    return window;
}

tn_value *float_conv(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs)
{
    tn_shape shape = filter_shape(&conv, &x->type.shape, outputs);
    double size = 1 / sqrt((double)tn_shape_product(&shape, 1, 4));
    return tn_conv(t->b, x, random_constant(t->b, &t->random, shape, -size, size),
                   random_constant(t->b, &t->random, TN_SHAPE(outputs), -1, 1), &conv);
}

tn_value *integer_conv(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs, const int range[2], int mean)
{
    tn_shape shape = filter_shape(&conv, &x->type.shape, outputs);
    int64_t depth = tn_shape_product(&shape, 1, 4);
    tn_int_conv_attrs attrs = {
        .conv = conv, .input_zero = pick(t, mean / 2, mean), .rounding = {128, pick(t, 0, 40), 255}};
    int16_t *weights = TN_NEW(&t->arena, int16_t, outputs * depth);
    int32_t *bias = TN_NEW(&t->arena, int32_t, outputs);
    for (int64_t i = 0; i < outputs * depth; i++) {
        weights[i] = (int16_t)pick(t, range[0], range[1]);
        bias[i / depth] -= weights[i] * (mean - attrs.input_zero);
    }
    return tn_int_conv(t->b, x, tn_constant(t->b, TENON_INT16, shape, weights),
                       tn_constant(t->b, TENON_INT32, TN_SHAPE(outputs), bias),
                       tn_filled(t->b, TENON_FLOAT32, TN_SHAPE(outputs), 0.01 / sqrt((double)depth)), &attrs);
}

tn_value *bytes_from(compiled_test *t, tn_shape shape, int low)
{
    t->tolerance = EXACT;
    return dense_input(t, TENON_UINT8, shape, (number_range){.low = low, .high = UINT8_MAX});
}

tn_value *plus_bytes(compiled_test *t, tn_value *x)
{
    const tn_int_binary_attrs sum = {false, {128, 120}, {0.6F, 0.4F}, {130, 0, 255}};
    return tn_int_binary(t->b, x, bytes_from(t, x->type.shape, 0), &sum);
}

tn_value *random_layer(compiled_test *t, tn_value *x, int channels)
{
    static const int range[2] = {-127, 127};
    int kind = pick(t, 0, 3), inputs = (int)x->type.shape.dims[3];
    tn_conv_attrs conv = {square_window(t, kind ? pick(t, 2, 3) : 1, one_in(t, 5) ? 2 : 1, kind ? 2 : 0),
                          kind == 1 ? inputs : 1};
    conv.window.dilation[0] = one_in(t, 5) ? 2 : 1;
    if (kind == 2)
        return tn_pool(t->b, x, TN_POOL_MAX, &(tn_window){true, 2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 0}});
    conv.window.kernel[1] = kind == 3 ? 1 : conv.window.kernel[1];
    if (x->type.dtype == TENON_FLOAT32)
        return tn_relu(t->b, float_conv(t, x, conv, kind == 1 ? inputs : channels));
    return integer_conv(t, x, conv, kind == 1 ? inputs : channels, range, 128);
}
