/* Operators that rescale each row along an axis by its own statistics: softmax and normalize. */
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

#include <math.h>

typedef void row_function(const tn_evaluation *e, tn_number *row, int64_t length);

static tenon_status map_rows(const tn_evaluation *e, int axis, row_function *transform)
{
    const tn_type *type = tn_input_type(e->node, 0);
    tn_rows rows = tn_rows_along(&type->shape, axis);
    tn_number *numbers = TN_NEW(e->scratch, tn_number, rows.length);
    if (!numbers)
        return tn_out_of_memory(e->error);
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t start = tn_row_start(&rows, row);
        tn_load_numbers(type->dtype, e->inputs[0], start, rows.step, rows.length, numbers);
        transform(e, numbers, rows.length);
        for (int64_t i = 0; i < rows.length; i++)
            tn_store_real(type->dtype, e->results[0], start + i * rows.step, numbers[i].real);
    }
    return TENON_OK;
}

static tenon_status softmax_infer(tn_inference *c)
{
    TN_TRY(tn_check_dtype(c, "softmax", c->results[0].dtype, TN_FLOATS));
    return tn_check_axis(c, c->node->attrs.softmax.axis);
}

static void softmax_row(const tn_evaluation *e, tn_number *row, int64_t length)
{
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < length; i++)
        largest = fmax(largest, row[i].real);
    for (int64_t i = 0; i < length; i++) {
        row[i].real -= largest;
        sum += exp(row[i].real);
    }
    for (int64_t i = 0; i < length; i++)
        row[i].real = e->node->attrs.softmax.log ? row[i].real - log(sum) : exp(row[i].real) / sum;
}

static tenon_status softmax_evaluate(const tn_evaluation *e)
{
    return map_rows(e, e->node->attrs.softmax.axis, softmax_row);
}

static void softmax_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " axis=%d", node->attrs.softmax.axis);
    tn_describe_flag(text, "log", node->attrs.softmax.log);
}

const tn_op_definition tn_softmax_op = {
    .name = "softmax",
    .required_inputs = 1,
    .infer = softmax_infer,
    .evaluate = softmax_evaluate,
    .describe = softmax_describe,
    .inexact = true,
    .permute = tn_permute_axis,
    .onnx_types = TN_ONNX_REALS,
};

static tenon_status normalize_infer(tn_inference *c)
{
    const tn_type *input = tn_input_type(c->node, 0);
    int axis = c->node->attrs.normalize.axis;
    float epsilon = c->node->attrs.normalize.epsilon;
    TN_TRY(tn_check_dtype(c, "normalisation", input->dtype, TN_FLOATS));
    TN_TRY(tn_check_axis(c, axis));
    if (!isfinite(epsilon) || epsilon < 0)
        return tn_invalid(c, "epsilon is %g, but must be finite and not negative", epsilon);
    TN_TRY(tn_check_input(c, 1, "the scale", input->dtype, TN_SHAPE(input->shape.dims[axis])));
    return tn_check_input(c, 2, "the bias", input->dtype, TN_SHAPE(input->shape.dims[axis]));
}

static void normalize_row(const tn_evaluation *e, tn_number *row, int64_t length)
{
    const tn_node *node = e->node;
    tenon_dtype dtype = tn_input_type(node, 0)->dtype;
    double sum = 0, squares = 0;
    for (int64_t i = 0; node->attrs.normalize.center && i < length; i++)
        sum += row[i].real;
    for (int64_t i = 0; i < length; i++) {
        row[i].real -= sum / (double)length;
        squares += row[i].real * row[i].real;
    }
    double deviation = sqrt(squares / (double)length + node->attrs.normalize.epsilon);
    for (int64_t i = 0; i < length; i++) {
        double scale = node->inputs[1] ? tn_load_real(dtype, e->inputs[1], i) : 1;
        double bias = node->inputs[2] ? tn_load_real(dtype, e->inputs[2], i) : 0;
        row[i].real = row[i].real / deviation * scale + bias;
    }
}

static tenon_status normalize_evaluate(const tn_evaluation *e)
{
    return map_rows(e, e->node->attrs.normalize.axis, normalize_row);
}

static void normalize_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " axis=%d epsilon=%.9g", node->attrs.normalize.axis, node->attrs.normalize.epsilon);
    tn_describe_flag(text, "center", node->attrs.normalize.center);
}

const tn_op_definition tn_normalize_op = {
    .name = "normalize",
    .required_inputs = 1,
    .optional_inputs = 2,
    .infer = normalize_infer,
    .evaluate = normalize_evaluate,
    .describe = normalize_describe,
    .inexact = true,
    .permute = tn_permute_axis,
    .onnx_types = TN_ONNX_REALS,
};
