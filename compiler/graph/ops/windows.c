/* Operators that slide a window over spatial axes: convolution, its transpose, and pooling. */
#include "compiler/base/limits.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/walk.h"

#include <inttypes.h>

static const tn_window *window_of(const tn_node *node)
{
    return node->op == TN_OP_POOL ? &node->attrs.pool.window : &node->attrs.conv.window;
}

/* With each attribute below 2^31, none of the arithmetic on a window overflows. */
static tenon_status check_window_axis(tn_inference *c, const tn_window *window, int s)
{
    int64_t least_pad = c->node->op == TN_OP_CONV_TRANSPOSE ? -TN_MAX_TENSOR_BYTES : 0;
    TN_TRY(tn_check_range(c, "the kernel size", window->kernel[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the stride", window->stride[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the dilation", window->dilation[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the dilated kernel size", (window->kernel[s] - 1) * window->dilation[s] + 1, 1,
                          TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "a pad", window->pad_before[s], least_pad, TN_MAX_TENSOR_BYTES));
    return tn_check_range(c, "a pad", window->pad_after[s], least_pad, TN_MAX_TENSOR_BYTES);
}

static tenon_status infer_positions(tn_inference *c, const tn_window *window, int s)
{
    const tn_shape *input = tn_input_shape(c->node, 0);
    int axis = tn_first_spatial_axis(window) + s;
    int64_t size = input->dims[axis], pads = window->pad_before[s] + window->pad_after[s];
    int64_t span = (window->kernel[s] - 1) * window->dilation[s] + 1, positions;
    if (c->node->op == TN_OP_CONV_TRANSPOSE) {
        positions = (size - 1) * window->stride[s] + span - pads;
        if (positions < 0 && size)
            return tn_invalid(c, "the pads crop %" PRId64 " cells from axis %d of the result, which has %" PRId64, pads,
                              axis, positions + pads);
    } else {
        positions = size + pads < span ? 0 : (size + pads - span) / window->stride[s] + 1;
        if (!positions && size)
            return tn_invalid(c,
                              "the input %s is too small: the window spans %" PRId64
                              " cells along axis %d, which has %" PRId64 " with its padding",
                              tn_shape_text(input).text, span, axis, size + pads);
    }
    c->results[0].shape.dims[axis] = positions < 0 ? 0 : positions;
    return TENON_OK;
}

static tenon_status infer_window(tn_inference *c)
{
    const tn_window *window = window_of(c->node);
    const tn_shape *input = tn_input_shape(c->node, 0);
    TN_TRY(tn_check_range(c, "the number of spatial axes", window->spatial, 1, TN_MAX_SPATIAL));
    if (input->rank != window->spatial + 2)
        return tn_invalid(c, "a %d-D window needs an input with %d dimensions, not %s", window->spatial,
                          window->spatial + 2, tn_shape_text(input).text);
    for (int s = 0; s < window->spatial; s++) {
        TN_TRY(check_window_axis(c, window, s));
        TN_TRY(infer_positions(c, window, s));
    }
    return TENON_OK;
}

static void describe_window(const tn_window *window, tn_buffer *text)
{
    tn_describe_flag(text, "channels_last", window->channels_last);
    tn_describe_list(text, "kernel", window->kernel, window->spatial);
    tn_describe_list(text, "stride", window->stride, window->spatial);
    tn_describe_list(text, "dilation", window->dilation, window->spatial);
    tn_describe_list(text, "before", window->pad_before, window->spatial);
    tn_describe_list(text, "after", window->pad_after, window->spatial);
}

/* The taps that meet real cells along one axis, at one result position: `count` of them, evenly spaced. */
typedef struct axis_taps {
    int64_t count, tap, tap_step, cell, cell_step;
} axis_taps;

static axis_taps forward_taps(const tn_window *window, int s, int64_t position, int64_t size)
{
    int64_t origin = position * window->stride[s] - window->pad_before[s], dilation = window->dilation[s];
    int64_t first = origin < 0 ? (dilation - 1 - origin) / dilation : 0;
    int64_t end = origin < size ? (size - 1 - origin) / dilation + 1 : 0;
    end = end < window->kernel[s] ? end : window->kernel[s];
    return (axis_taps){end > first ? end - first : 0, first, 1, origin + first * dilation, dilation};
}

static axis_taps transposed_taps(const tn_window *window, int s, int64_t position, int64_t size)
{
    axis_taps taps = {0};
    for (int64_t tap = 0; tap < window->kernel[s]; tap++) {
        int64_t offset = position + window->pad_before[s] - tap * window->dilation[s];
        int64_t cell = offset / window->stride[s];
        if (offset < 0 || offset % window->stride[s] || cell >= size)
            continue;
        if (taps.count == 0)
            taps = (axis_taps){.tap = tap, .cell = cell};
        else if (taps.count == 1)
            taps = (axis_taps){1, taps.tap, tap - taps.tap, taps.cell, cell - taps.cell};
        taps.count++;
    }
    return taps;
}

/* The window at one position. Operand 0 of the walk is x, from `cell`, and operand 1 is the kernel, from `tap`. */
typedef struct placed_window {
    tn_walk walk;
    int64_t cell, tap;
    int64_t channel_stride; /* in x */
} placed_window;

static placed_window place_window(const tn_node *node, int64_t batch, int64_t position)
{
    const tn_window *window = window_of(node);
    const tn_shape *input = tn_input_shape(node, 0), *result = tn_result_shape(node);
    tn_strides dense = tn_dense_strides(input, input->rank), strides[2] = {0};
    placed_window placed = {.cell = batch * dense.along[0], .channel_stride = dense.along[tn_channel_axis(window)]};
    tn_shape counts = {.rank = window->spatial};
    int64_t kernel_stride = node->op != TN_OP_POOL; /* a pool has no kernel to index */
    for (int s = window->spatial - 1; s >= 0; s--) {
        int axis = tn_first_spatial_axis(window) + s;
        axis_taps taps = (node->op == TN_OP_CONV_TRANSPOSE ? transposed_taps : forward_taps)(
            window, s, position % result->dims[axis], input->dims[axis]);
        if (!taps.count)
            return (placed_window){.walk.done = true};
        counts.dims[s] = taps.count;
        placed.cell += taps.cell * dense.along[axis];
        placed.tap += taps.tap * kernel_stride;
        strides[0].along[s] = taps.cell_step * dense.along[axis];
        strides[1].along[s] = taps.tap_step * kernel_stride;
        position /= result->dims[axis];
        kernel_stride *= window->kernel[s];
    }
    placed.walk = tn_walk_start(&counts, strides, 2);
    return placed;
}

typedef tn_number window_function(const tn_evaluation *e, const placed_window *placed, int64_t channel);

static tenon_status slide(const tn_evaluation *e, window_function *compute)
{
    const tn_window *window = window_of(e->node);
    const tn_type *result = &e->node->outputs[0]->type;
    tn_rows pixels = tn_rows_along(&result->shape, tn_channel_axis(window));
    int64_t positions = pixels.count / result->shape.dims[0];
    for (int64_t pixel = 0; pixel < pixels.count; pixel++) {
        placed_window placed = place_window(e->node, pixel / positions, pixel % positions);
        int64_t start = tn_row_start(&pixels, pixel);
        for (int64_t channel = 0; channel < pixels.length; channel++)
            tn_store_number(result->dtype, e->results[0], start + channel * pixels.step, compute(e, &placed, channel));
    }
    return TENON_OK;
}

static tenon_status check_conv_weights(tn_inference *c)
{
    const tn_conv_attrs *conv = &c->node->attrs.conv;
    const tn_shape *input = tn_input_shape(c->node, 0), *weights = tn_input_shape(c->node, 1);
    if (weights->rank != input->rank)
        return tn_invalid(c, "the weights %s and the input %s must have the same number of dimensions",
                          tn_shape_text(weights).text, tn_shape_text(input).text);
    for (int s = 0; s < conv->window.spatial; s++)
        if (weights->dims[2 + s] != conv->window.kernel[s])
            return tn_invalid(c, "the kernel size is given as %" PRId64 ", but the weights have %" PRId64,
                              conv->window.kernel[s], weights->dims[2 + s]);
    TN_TRY(tn_check_range(c, "the number of groups", conv->groups, 1, TN_MAX_TENSOR_BYTES));
    int64_t channels = input->dims[tn_channel_axis(&conv->window)];
    if (channels != weights->dims[1] * conv->groups)
        return tn_invalid(c, "the input %s has %" PRId64 " channels, but the weights expect %" PRId64,
                          tn_shape_text(input).text, channels, weights->dims[1] * conv->groups);
    if (weights->dims[0] % conv->groups)
        return tn_invalid(c, "%" PRId64 " output channels cannot be split into %" PRId64 " groups", weights->dims[0],
                          conv->groups);
    return TENON_OK;
}

static tenon_status conv_infer(tn_inference *c)
{
    tn_type *result = &c->results[0];
    TN_TRY(tn_check_dtype(c, "convolution", result->dtype, TN_FLOATS));
    TN_TRY(tn_check_same_dtype(c, 0, 1));
    TN_TRY(infer_window(c));
    TN_TRY(check_conv_weights(c));
    int64_t filters = tn_input_shape(c->node, 1)->dims[0];
    result->shape.dims[tn_channel_axis(window_of(c->node))] = filters;
    return tn_check_input(c, 2, "the bias", result->dtype, TN_SHAPE(filters));
}

static tn_number convolve(const tn_evaluation *e, const placed_window *placed, int64_t filter)
{
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    const tn_shape *weights = tn_input_shape(e->node, 1);
    int64_t depth = weights->dims[1], taps = tn_shape_product(weights, 2, weights->rank);
    int64_t group = filter / (weights->dims[0] / e->node->attrs.conv.groups);
    int64_t cell = placed->cell + group * depth * placed->channel_stride, tap = placed->tap + filter * depth * taps;
    double sum = e->node->inputs[2] ? tn_load_real(dtype, e->inputs[2], filter) : 0;
    for (tn_walk w = placed->walk; depth && !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            tn_vector x = {e->inputs[0], cell + w.offsets[0] + i * w.steps[0], placed->channel_stride};
            tn_vector kernel = {e->inputs[1], tap + w.offsets[1] + i * w.steps[1], taps};
            sum += tn_dot(dtype, x, kernel, depth);
        }
    }
    return (tn_number){.real = sum};
}

static tenon_status conv_evaluate(const tn_evaluation *e)
{
    return slide(e, convolve);
}

static void conv_describe(const tn_node *node, tn_buffer *text)
{
    describe_window(&node->attrs.conv.window, text);
    tn_buffer_format(text, " groups=%" PRId64, node->attrs.conv.groups);
}

/* Every weight is used once for each pixel of the result, or of the input if transposed. */
static uint64_t conv_work(const tn_node *node, const tn_type *result)
{
    const tn_shape *pixels = node->op == TN_OP_CONV ? &result->shape : tn_input_shape(node, 0);
    return (uint64_t)(tn_rows_along(pixels, tn_channel_axis(window_of(node))).count *
                      tn_element_count(tn_input_type(node, 1)));
}

const tn_op_definition tn_conv_op = {
    .name = "conv",
    .required_inputs = 2,
    .optional_inputs = 1,
    .infer = conv_infer,
    .evaluate = conv_evaluate,
    .describe = conv_describe,
    .work = conv_work,
};

const tn_op_definition tn_conv_transpose_op = {
    .name = "conv_transpose",
    .required_inputs = 2,
    .optional_inputs = 1,
    .infer = conv_infer,
    .evaluate = conv_evaluate,
    .describe = conv_describe,
    .work = conv_work,
};

static tenon_status pool_infer(tn_inference *c)
{
    tn_pool_kind kind = c->node->attrs.pool.kind;
    TN_TRY(tn_check_range(c, "the kind of pooling", kind, 0, TN_POOL_AVERAGE));
    if (kind == TN_POOL_AVERAGE)
        TN_TRY(tn_check_dtype(c, "average pooling", c->results[0].dtype, TN_FLOATS));
    return infer_window(c);
}

static tn_number pool(const tn_evaluation *e, const placed_window *placed, int64_t channel)
{
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    bool average = e->node->attrs.pool.kind == TN_POOL_AVERAGE;
    tn_number total = average ? (tn_number){.real = 0} : tn_lowest_number(dtype);
    int64_t first = placed->cell + channel * placed->channel_stride, cells = 0;
    for (tn_walk w = placed->walk; !w.done; tn_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++, cells++)
            total = tn_combine(average ? TN_FN_ADD : TN_FN_MAX, dtype, total,
                               tn_load_number(dtype, e->inputs[0], first + w.offsets[0] + i * w.steps[0]));
    if (average && cells)
        total.real /= (double)cells;
    return total;
}

static tenon_status pool_evaluate(const tn_evaluation *e)
{
    return slide(e, pool);
}

static void pool_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, node->attrs.pool.kind == TN_POOL_MAX ? " max" : " average");
    describe_window(&node->attrs.pool.window, text);
}

static uint64_t pool_work(const tn_node *node, const tn_type *result)
{
    const tn_window *window = window_of(node);
    int64_t work = tn_element_count(result);
    for (int s = 0; s < window->spatial; s++) {
        int64_t size = tn_input_shape(node, 0)->dims[tn_first_spatial_axis(window) + s];
        work *= window->kernel[s] < size ? window->kernel[s] : size;
    }
    return (uint64_t)work;
}

const tn_op_definition tn_pool_op = {
    .name = "pool",
    .required_inputs = 1,
    .infer = pool_infer,
    .evaluate = pool_evaluate,
    .describe = pool_describe,
    .work = pool_work,
};
