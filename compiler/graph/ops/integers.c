/* The definition of integer arithmetic. docs/int8-arithmetic.md explains it. */
#include "compiler/graph/ops/sliding.h"

#include <inttypes.h>
#include <math.h>

static tenon_status check_bytes(tn_inference *c, int index, int32_t zero)
{
    TN_TRY(tn_check_input(c, index, "an integer operand", TENON_UINT8, *tn_input_shape(c->node, index)));
    return tn_check_range(c, "a zero point", zero, 0, UINT8_MAX);
}

static tenon_status check_constant(tn_inference *c, int index, const char *what, tenon_dtype dtype, tn_shape shape)
{
    if (!c->node->inputs[index]->data)
        return tn_invalid(c, "%s must be constant", what);
    return tn_check_input(c, index, what, dtype, shape);
}

static tenon_status check_rounding(tn_inference *c, const tn_rounding *rounding)
{
    TN_TRY(tn_check_range(c, "the result's zero point", rounding->zero, 0, UINT8_MAX));
    TN_TRY(tn_check_range(c, "the highest result", rounding->high, 0, UINT8_MAX));
    return tn_check_range(c, "the lowest result", rounding->low, 0, rounding->high);
}

static tenon_status check_multipliers(tn_inference *c, const float *multipliers, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(multipliers[i]))
            return tn_invalid(c, "a multiplier is %g", multipliers[i]);
    return TENON_OK;
}

static uint8_t round_result(const tn_rounding *rounding, float real)
{
    float low = (float)(rounding->low - rounding->zero), high = (float)(rounding->high - rounding->zero);
    return (uint8_t)((int32_t)rintf(fminf(fmaxf(real, low), high)) + rounding->zero);
}

static void describe_rounding(const tn_rounding *rounding, tn_buffer *text)
{
    tn_buffer_format(text, " zero=%" PRId32 " range=[%" PRId32 ",%" PRId32 "]", rounding->zero, rounding->low,
                     rounding->high);
}

/* ---- Convolution ---- */

static tenon_status check_weight_spans(tn_inference *c)
{
    const tn_shape *shape = tn_input_shape(c->node, 1);
    const int16_t *weights = c->node->inputs[1]->data;
    int64_t length = tn_shape_product(shape, 1, shape->rank);
    for (int64_t filter = 0; length && filter < shape->dims[0]; filter++, weights += length) {
        int low = weights[0], high = weights[0];
        for (int64_t i = 1; i < length; i++) {
            low = weights[i] < low ? weights[i] : low;
            high = weights[i] > high ? weights[i] : high;
        }
        TN_TRY(tn_check_range(c, "the span of a filter's weights", high - low, 0, UINT8_MAX));
    }
    return TENON_OK;
}

static tenon_status conv_infer(tn_inference *c)
{
    const tn_int_conv_attrs *conv = &c->node->attrs.int_conv;
    TN_TRY(check_bytes(c, 0, conv->input_zero));
    TN_TRY(check_rounding(c, &conv->rounding));
    TN_TRY(tn_infer_conv_shape(c));
    const tn_shape *weights = tn_input_shape(c->node, 1);
    TN_TRY(check_constant(c, 1, "the weights", TENON_INT16, *weights));
    TN_TRY(check_constant(c, 2, "the bias", TENON_INT32, TN_SHAPE(weights->dims[0])));
    TN_TRY(check_constant(c, 3, "the multipliers", TENON_FLOAT32, TN_SHAPE(weights->dims[0])));
    TN_TRY(check_multipliers(c, c->node->inputs[3]->data, weights->dims[0]));
    c->results[0].dtype = conv->real_result ? TENON_FLOAT32 : TENON_UINT8;
    return check_weight_spans(c);
}

/* Fills patch [channels, taps] with the centred cells under a window, and 0 for padding. */
static void gather_patch(const tn_evaluation *e, const tn_placed_window *placed, int64_t channels, int64_t taps,
                         int16_t *patch)
{
    int32_t zero = e->node->attrs.int_conv.input_zero;
    memset(patch, 0, (size_t)(channels * taps) * sizeof *patch);
    for (tn_walk w = placed->walk; channels && !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            const uint8_t *x = (const uint8_t *)e->inputs[0] + placed->cell + w.offsets[0] + i * w.steps[0];
            int16_t *to = patch + placed->tap + w.offsets[1] + i * w.steps[1];
            for (int64_t channel = 0; channel < channels; channel++)
                to[channel * taps] = (int16_t)(x[channel * placed->channel_stride] - zero);
        }
    }
}

static int32_t wrapping_dot(int32_t bias, const int16_t *x, const int16_t *weights, int64_t count)
{
    uint32_t sum = (uint32_t)bias;
    for (int64_t i = 0; i < count; i++)
        sum += (uint32_t)(x[i] * weights[i]);
    return (int32_t)sum;
}

static tenon_status conv_evaluate(const tn_evaluation *e)
{
    const tn_int_conv_attrs *conv = &e->node->attrs.int_conv;
    const tn_shape *shape = tn_input_shape(e->node, 1), *result = tn_result_shape(e->node);
    const int16_t *weights = e->inputs[1];
    const int32_t *bias = e->inputs[2];
    const float *multipliers = e->inputs[3];
    int64_t taps = tn_shape_product(shape, 2, shape->rank), length = shape->dims[1] * taps, groups = conv->conv.groups;
    int16_t *patch = TN_NEW(e->scratch, int16_t, groups * length);
    if (!patch)
        return tn_out_of_memory(e->error);
    tn_rows pixels = tn_rows_along(result, tn_channel_axis(&conv->conv.window));
    int64_t positions = pixels.count / result->dims[0], group_filters = pixels.length / groups;
    for (int64_t pixel = 0; pixel < pixels.count; pixel++) {
        TN_TRY(tn_check_cancelled(e->limits, e->error));
        tn_placed_window placed = tn_place_window(e->node, pixel / positions, pixel % positions);
        gather_patch(e, &placed, groups * shape->dims[1], taps, patch);
        int64_t at = tn_row_start(&pixels, pixel);
        for (int64_t filter = 0; filter < pixels.length; filter++, at += pixels.step) {
            const int16_t *cells = patch + filter / group_filters * length;
            float real =
                (float)wrapping_dot(bias[filter], cells, weights + filter * length, length) * multipliers[filter];
            if (conv->real_result)
                ((float *)e->results[0])[at] = real;
            else
                ((uint8_t *)e->results[0])[at] = round_result(&conv->rounding, real);
        }
    }
    return TENON_OK;
}

static void conv_describe(const tn_node *node, tn_buffer *text)
{
    const tn_int_conv_attrs *conv = &node->attrs.int_conv;
    tn_describe_flag(text, "transposed", conv->transposed);
    tn_describe_conv(node, text);
    tn_buffer_format(text, " input_zero=%" PRId32, conv->input_zero);
    tn_describe_flag(text, "real_result", conv->real_result);
    if (!conv->real_result)
        describe_rounding(&conv->rounding, text);
}

const tn_op_definition tn_int_conv_op = {
    .name = "int_conv",
    .required_inputs = 4,
    .infer = conv_infer,
    .evaluate = conv_evaluate,
    .describe = conv_describe,
    .work = tn_conv_work,
    .multiplies = true,
    .quantized = true,
    .sizes = {TN_SIZES_IN(int_conv.conv.window.pad_before), TN_SIZES_IN(int_conv.conv.window.pad_after)},
};

/* ---- Sums and products of two tensors ---- */

static tenon_status binary_infer(tn_inference *c)
{
    const tn_int_binary_attrs *binary = &c->node->attrs.int_binary;
    TN_TRY(check_bytes(c, 0, binary->zeros[0]));
    TN_TRY(check_bytes(c, 1, binary->zeros[1]));
    TN_TRY(check_multipliers(c, binary->multipliers, 2));
    const tn_shape *a = tn_input_shape(c->node, 0), *b = tn_input_shape(c->node, 1);
    if (!tn_broadcast_shapes(a, b, &c->results[0].shape))
        return tn_invalid(c, "the shapes %s and %s do not broadcast", tn_shape_text(a).text, tn_shape_text(b).text);
    TN_TRY(tn_check_broadcast(c, 0, &c->results[0].shape));
    TN_TRY(tn_check_broadcast(c, 1, &c->results[0].shape));
    return check_rounding(c, &binary->rounding);
}

static tenon_status binary_evaluate(const tn_evaluation *e)
{
    const tn_int_binary_attrs *binary = &e->node->attrs.int_binary;
    const tn_shape *shape = tn_result_shape(e->node);
    const uint8_t *a = e->inputs[0], *b = e->inputs[1];
    uint8_t *result = e->results[0];
    tn_strides strides[] = {tn_dense_strides(tn_input_shape(e->node, 0), shape->rank),
                            tn_dense_strides(tn_input_shape(e->node, 1), shape->rank)};
    for (tn_walk w = tn_walk_start(shape, strides, 2); !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            float u = (float)(a[w.offsets[0] + i * w.steps[0]] - binary->zeros[0]);
            float v = (float)(b[w.offsets[1] + i * w.steps[1]] - binary->zeros[1]);
            /* Statements of their own, so that no compiler fuses a product with the sum. */
            float first = (binary->product ? u * v : u) * binary->multipliers[0];
            float second = binary->product ? 0 : v * binary->multipliers[1];
            *result++ = round_result(&binary->rounding, first + second);
        }
    }
    return TENON_OK;
}

static void binary_describe(const tn_node *node, tn_buffer *text)
{
    const tn_int_binary_attrs *binary = &node->attrs.int_binary;
    tn_buffer_format(text, " %s zeros=[%" PRId32 ",%" PRId32 "] multipliers=[%.9g,%.9g]",
                     binary->product ? "product" : "sum", binary->zeros[0], binary->zeros[1], binary->multipliers[0],
                     binary->multipliers[1]);
    describe_rounding(&binary->rounding, text);
}

const tn_op_definition tn_int_binary_op = {
    .name = "int_binary",
    .required_inputs = 2,
    .infer = binary_infer,
    .evaluate = binary_evaluate,
    .describe = binary_describe,
    .quantized = true,
};

/* ---- Averages ---- */

static tenon_status check_average(tn_inference *c, int64_t cells)
{
    const tn_int_average_attrs *average = &c->node->attrs.int_average;
    TN_TRY(check_bytes(c, 0, average->input_zero));
    TN_TRY(check_multipliers(c, &average->multiplier, 1));
    TN_TRY(tn_check_range(c, "the number of cells in an average", cells, 1, TN_MAX_AVERAGED));
    return check_rounding(c, &average->rounding);
}

static uint8_t round_average(const tn_int_average_attrs *average, int32_t sum, int64_t cells)
{
    return round_result(&average->rounding, cells ? (float)sum * (average->multiplier / (float)cells) : 0);
}

static void describe_average(const tn_node *node, tn_buffer *text)
{
    const tn_int_average_attrs *average = &node->attrs.int_average;
    if (node->op == TN_OP_INT_MEAN)
        tn_describe_axes(text, average->axes);
    else
        tn_describe_window(&average->window, text);
    tn_buffer_format(text, " input_zero=%" PRId32 " multiplier=%.9g", average->input_zero, average->multiplier);
    describe_rounding(&average->rounding, text);
}

static tenon_status average_pool_infer(tn_inference *c)
{
    const tn_window *window = tn_window_of(c->node);
    TN_TRY(tn_check_range(c, "the number of spatial axes", window->spatial, 1, 2));
    TN_TRY(tn_infer_window(c));
    return check_average(c, window->kernel[0] * (window->spatial == 2 ? window->kernel[1] : 1));
}

static tn_number average_window(const tn_evaluation *e, const tn_placed_window *placed, int64_t channel)
{
    const tn_int_average_attrs *average = &e->node->attrs.int_average;
    const uint8_t *x = e->inputs[0];
    int64_t first = placed->cell + channel * placed->channel_stride, cells = 0;
    int32_t sum = 0;
    for (tn_walk w = placed->walk; !w.done; tn_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++, cells++)
            sum += x[first + w.offsets[0] + i * w.steps[0]] - average->input_zero;
    return (tn_number){.integer = round_average(average, sum, cells)};
}

static tenon_status average_pool_evaluate(const tn_evaluation *e)
{
    return tn_slide(e, average_window);
}

const tn_op_definition tn_int_average_pool_op = {
    .name = "int_average_pool",
    .required_inputs = 1,
    .infer = average_pool_infer,
    .evaluate = average_pool_evaluate,
    .describe = describe_average,
    .work = tn_pool_work,
    .quantized = true,
    .sizes = {TN_SIZES_IN(int_average.window.pad_before), TN_SIZES_IN(int_average.window.pad_after)},
};

static tenon_status mean_infer(tn_inference *c)
{
    uint32_t axes = c->node->attrs.int_average.axes;
    TN_TRY(tn_infer_reduced(c, axes));
    return check_average(c, tn_axes_product(tn_input_shape(c->node, 0), axes));
}

static tenon_status mean_evaluate(const tn_evaluation *e)
{
    const tn_int_average_attrs *average = &e->node->attrs.int_average;
    const tn_shape *input = tn_input_shape(e->node, 0);
    const uint8_t *x = e->inputs[0];
    int64_t count = tn_element_count(&e->node->outputs[0]->type), cells = tn_axes_product(input, average->axes);
    int32_t *sums = TN_NEW(e->scratch, int32_t, count);
    if (!sums)
        return tn_out_of_memory(e->error);
    tn_strides strides = tn_dense_strides(tn_result_shape(e->node), input->rank);
    for (tn_walk w = tn_walk_start(input, &strides, 1); !w.done; tn_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++)
            sums[w.offsets[0] + i * w.steps[0]] += *x++ - average->input_zero;
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)e->results[0])[i] = round_average(average, sums[i], cells);
    return TENON_OK;
}

const tn_op_definition tn_int_mean_op = {
    .name = "int_mean",
    .required_inputs = 1,
    .infer = mean_infer,
    .evaluate = mean_evaluate,
    .describe = describe_average,
    .quantized = true,
};

/* ---- Tables ---- */

static tenon_status softmax_infer(tn_inference *c)
{
    TN_TRY(check_bytes(c, 0, 0));
    TN_TRY(check_constant(c, 1, "the powers", TENON_UINT32, TN_SHAPE(TN_BYTE_VALUES)));
    c->results[0].dtype = TENON_FLOAT32;
    return tn_check_axis(c, c->node->attrs.axis);
}

static tenon_status softmax_evaluate(const tn_evaluation *e)
{
    const uint32_t *powers = e->inputs[1];
    tn_rows rows = tn_rows_along(tn_result_shape(e->node), e->node->attrs.axis);
    for (int64_t row = 0; row < rows.count; row++) {
        const uint8_t *x = (const uint8_t *)e->inputs[0] + tn_row_start(&rows, row);
        float *result = (float *)e->results[0] + tn_row_start(&rows, row);
        uint8_t largest = 0;
        uint64_t sum = 0;
        for (int64_t i = 0; i < rows.length; i++)
            largest = x[i * rows.step] > largest ? x[i * rows.step] : largest;
        for (int64_t i = 0; i < rows.length; i++)
            sum += powers[largest - x[i * rows.step]];
        for (int64_t i = 0; i < rows.length; i++)
            result[i * rows.step] = (float)powers[largest - x[i * rows.step]] * (1 / (float)sum);
    }
    return TENON_OK;
}

const tn_op_definition tn_int_softmax_op = {
    .name = "int_softmax",
    .required_inputs = 2,
    .infer = softmax_infer,
    .evaluate = softmax_evaluate,
    .describe = tn_describe_axis,
    .quantized = true,
};

static tenon_status lookup_infer(tn_inference *c)
{
    tenon_dtype dtype = tn_input_type(c->node, 1)->dtype;
    if (!tn_is_byte(c->results[0].dtype) || !tn_is_byte(dtype))
        return tn_invalid(c, "a lookup needs 8-bit integers");
    c->results[0].dtype = dtype;
    return check_constant(c, 1, "the table", dtype, TN_SHAPE(TN_BYTE_VALUES));
}

static tenon_status lookup_evaluate(const tn_evaluation *e)
{
    const uint8_t *x = e->inputs[0], *table = e->inputs[1];
    int64_t count = tn_element_count(tn_input_type(e->node, 0));
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)e->results[0])[i] = table[x[i]];
    return TENON_OK;
}

const tn_op_definition tn_lookup_op = {
    .name = "lookup",
    .required_inputs = 2,
    .infer = lookup_infer,
    .evaluate = lookup_evaluate,
    .describe = tn_describe_nothing,
    .quantized = true,
};
