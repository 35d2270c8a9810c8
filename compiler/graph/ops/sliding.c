#include "compiler/graph/ops/sliding.h"

#include "compiler/base/limits.h"

#include <inttypes.h>

const tn_conv_attrs *tn_conv_of(const tn_node *node)
{
    if (node->op == TN_OP_INT_CONV)
        return &node->attrs.int_conv.conv;
    return node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE ? &node->attrs.conv : NULL;
}

bool tn_is_transposed_conv(const tn_node *node)
{
    return node->op == TN_OP_CONV_TRANSPOSE || (node->op == TN_OP_INT_CONV && node->attrs.int_conv.transposed);
}

const tn_window *tn_window_of(const tn_node *node)
{
    if (node->op == TN_OP_POOL)
        return &node->attrs.pool.window;
    if (node->op == TN_OP_INT_AVERAGE_POOL)
        return &node->attrs.int_average.window;
    return tn_conv_of(node) ? &tn_conv_of(node)->window : NULL;
}

/* With each attribute below 2^31, none of the arithmetic on a window overflows. */
static tenon_status check_window_axis(tn_inference *c, const tn_window *window, int s)
{
    int64_t least_pad = tn_is_transposed_conv(c->node) ? -TN_MAX_TENSOR_BYTES : 0;
    if (tn_is_open(window->kernel[s]) || tn_is_open(window->stride[s]) || tn_is_open(window->dilation[s]))
        return tn_fail(c->error, TENON_UNSUPPORTED, "a window's own size must be fixed, with --input-shape or --size");
    TN_TRY(tn_check_range(c, "the kernel size", window->kernel[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the stride", window->stride[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the dilation", window->dilation[s], 1, TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "the dilated kernel size", (window->kernel[s] - 1) * window->dilation[s] + 1, 1,
                          TN_MAX_TENSOR_BYTES));
    TN_TRY(tn_check_range(c, "a pad", window->pad_before[s], least_pad, TN_MAX_TENSOR_BYTES));
    return tn_check_range(c, "a pad", window->pad_after[s], least_pad, TN_MAX_TENSOR_BYTES);
}

/* Every run must have a cell to read and a position to write. */
static tenon_status infer_open_positions(tn_inference *c, const tn_window *window, int s, int64_t pads, int64_t span)
{
    int axis = tn_first_spatial_axis(window) + s;
    int64_t *size = &c->results[0].shape.dims[axis], stride = window->stride[s];
    int64_t least = tn_is_transposed_conv(c->node) ? 1 : tn_size_max(tn_size_sub(span, pads), 1);
    TN_TRY(tn_check_range(c, "the size of a window's input", *size, least, TN_UNBOUNDED));
    if (!tn_is_transposed_conv(c->node)) {
        *size = tn_size_add(tn_size_div(tn_size_sub(tn_size_add(*size, pads), span), stride), 1);
        return TENON_OK;
    }
    *size = tn_size_sub(tn_size_add(tn_size_mul(*size, stride), span - stride), pads);
    return tn_check_range(c, "the size of the result", *size, 1, TN_UNBOUNDED);
}

static tenon_status infer_positions(tn_inference *c, const tn_window *window, int s)
{
    const tn_shape *input = tn_input_shape(c->node, 0);
    int axis = tn_first_spatial_axis(window) + s;
    int64_t size = input->dims[axis], pads = tn_size_add(window->pad_before[s], window->pad_after[s]);
    int64_t span = (window->kernel[s] - 1) * window->dilation[s] + 1, positions;
    if (tn_is_open(size) || tn_is_open(pads))
        return infer_open_positions(c, window, s, pads, span);
    if (tn_is_transposed_conv(c->node)) {
        positions = (size - 1) * window->stride[s] + span - pads;
        if (positions < 0 && size)
            return tn_invalid(c, "the pads crop %" PRId64 " cells from axis %d of the result, which has %" PRId64, pads,
                              axis, positions + pads);
        if (positions > 0 && positions + pads < 0) /* there would be no uncropped result to pad */
            return tn_invalid(c, "axis %d is empty, so it cannot give %" PRId64 " cells", axis, positions);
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

tenon_status tn_infer_window(tn_inference *c)
{
    const tn_window *window = tn_window_of(c->node);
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

void tn_describe_window(const tn_window *window, tn_buffer *text)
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

tn_placed_window tn_place_window(const tn_node *node, int64_t batch, int64_t position)
{
    const tn_window *window = tn_window_of(node);
    const tn_shape *input = tn_input_shape(node, 0), *result = tn_result_shape(node);
    tn_strides dense = tn_dense_strides(input, input->rank), strides[2] = {0};
    tn_placed_window placed = {.cell = batch * dense.along[0], .channel_stride = dense.along[tn_channel_axis(window)]};
    tn_shape counts = {.rank = window->spatial};
    int64_t kernel_stride = tn_conv_of(node) != NULL; /* a pool has no kernel to index */
    for (int s = window->spatial - 1; s >= 0; s--) {
        int axis = tn_first_spatial_axis(window) + s;
        axis_taps taps = (tn_is_transposed_conv(node) ? transposed_taps : forward_taps)(
            window, s, position % result->dims[axis], input->dims[axis]);
        if (!taps.count)
            return (tn_placed_window){.walk.done = true};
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

tenon_status tn_slide(const tn_evaluation *e, tn_window_function *compute)
{
    const tn_window *window = tn_window_of(e->node);
    const tn_type *result = &e->node->outputs[0]->type;
    tn_rows pixels = tn_rows_along(&result->shape, tn_channel_axis(window));
    int64_t positions = pixels.count / result->shape.dims[0];
    for (int64_t pixel = 0; pixel < pixels.count; pixel++) {
        TN_TRY(tn_check_cancelled(e->limits, e->error));
        tn_placed_window placed = tn_place_window(e->node, pixel / positions, pixel % positions);
        int64_t start = tn_row_start(&pixels, pixel);
        for (int64_t channel = 0; channel < pixels.length; channel++)
            tn_store_number(result->dtype, e->results[0], start + channel * pixels.step, compute(e, &placed, channel));
    }
    return TENON_OK;
}

tenon_status tn_infer_conv_shape(tn_inference *c)
{
    const tn_conv_attrs *conv = tn_conv_of(c->node);
    const tn_shape *input = tn_input_shape(c->node, 0), *weights = tn_input_shape(c->node, 1);
    TN_TRY(tn_infer_window(c));
    if (tn_open_axes_of(weights))
        return tn_fail(c->error, TENON_UNSUPPORTED, "the weights %s must have a fixed shape",
                       tn_shape_text(weights).text);
    if (weights->rank != input->rank)
        return tn_invalid(c, "the weights %s and the input %s must have the same number of dimensions",
                          tn_shape_text(weights).text, tn_shape_text(input).text);
    for (int s = 0; s < conv->window.spatial; s++)
        if (weights->dims[2 + s] != conv->window.kernel[s])
            return tn_invalid(c, "the kernel size is given as %" PRId64 ", but the weights have %" PRId64,
                              conv->window.kernel[s], weights->dims[2 + s]);
    TN_TRY(tn_check_range(c, "the number of groups", conv->groups, 1, TN_MAX_TENSOR_BYTES));
    int64_t channels = input->dims[tn_channel_axis(&conv->window)];
    if (!tn_assume_equal(c, channels, weights->dims[1] * conv->groups))
        return tn_invalid(c, "the input %s has %s channels, but the weights expect %" PRId64, tn_shape_text(input).text,
                          tn_size_text(channels).text, weights->dims[1] * conv->groups);
    if (weights->dims[0] % conv->groups)
        return tn_invalid(c, "%" PRId64 " output channels cannot be split into %" PRId64 " groups", weights->dims[0],
                          conv->groups);
    c->results[0].shape.dims[tn_channel_axis(&conv->window)] = weights->dims[0];
    return TENON_OK;
}

void tn_describe_conv(const tn_node *node, tn_buffer *text)
{
    tn_describe_window(tn_window_of(node), text);
    tn_buffer_format(text, " groups=%" PRId64, tn_conv_of(node)->groups);
}

/* Every weight is used once for each pixel of the result, or of the input if transposed. */
uint64_t tn_conv_work(const tn_node *node, const tn_type *result)
{
    const tn_shape *pixels = tn_is_transposed_conv(node) ? tn_input_shape(node, 0) : &result->shape;
    return (uint64_t)(tn_rows_along(pixels, tn_channel_axis(tn_window_of(node))).count *
                      tn_element_count(tn_input_type(node, 1)));
}

uint64_t tn_pool_work(const tn_node *node, const tn_type *result)
{
    const tn_window *window = tn_window_of(node);
    int64_t work = tn_element_count(result);
    for (int s = 0; s < window->spatial; s++) {
        int64_t size = tn_input_shape(node, 0)->dims[tn_first_spatial_axis(window) + s];
        work *= window->kernel[s] < size ? window->kernel[s] : size;
    }
    return (uint64_t)work;
}
