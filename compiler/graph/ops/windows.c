/* Operators that slide a window over spatial axes: convolution, its transpose, and pooling. */
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/sliding.h"

static tenon_status conv_infer(tn_inference *c)
{
    tn_type *result = &c->results[0];
    TN_TRY(tn_check_dtype(c, "convolution", result->dtype, TN_FLOATS));
    TN_TRY(tn_check_same_dtype(c, 0, 1));
    TN_TRY(tn_infer_conv_shape(c));
    int64_t filters = tn_input_shape(c->node, 1)->dims[0];
    return tn_check_input(c, 2, "the bias", result->dtype, TN_SHAPE(filters));
}

static tn_number convolve(const tn_evaluation *e, const tn_placed_window *placed, int64_t filter)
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
    return tn_slide(e, convolve);
}

/* Only a change from one of the two layouts to the other will do. */
static bool window_permute(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    tn_window *window = node->op == TN_OP_POOL ? &attrs->pool.window : &attrs->conv.window;
    int old_first = tn_first_spatial_axis(window), old_channels = tn_channel_axis(window);
    window->channels_last = !window->channels_last;
    bool flips = to->dims[old_channels] == tn_channel_axis(window);
    for (int i = 0; i < window->spatial; i++)
        flips &= to->dims[old_first + i] == tn_first_spatial_axis(window) + i;
    return flips;
}

const tn_op_definition tn_conv_op = {
    .name = "conv",
    .required_inputs = 2,
    .optional_inputs = 1,
    .infer = conv_infer,
    .evaluate = conv_evaluate,
    .describe = tn_describe_conv,
    .work = tn_conv_work,
    .multiplies = true,
    .inexact = true,
    .permute = window_permute,
    .role = tn_as_product,
    .onnx_types = TN_ONNX_SINGLE,
    .sizes = {TN_SIZES_IN(conv.window.pad_before), TN_SIZES_IN(conv.window.pad_after)},
};

const tn_op_definition tn_conv_transpose_op = {
    .name = "conv_transpose",
    .required_inputs = 2,
    .optional_inputs = 1,
    .infer = conv_infer,
    .evaluate = conv_evaluate,
    .describe = tn_describe_conv,
    .work = tn_conv_work,
    .multiplies = true,
    .inexact = true,
    .permute = window_permute,
    .role = tn_as_product,
    .onnx_types = TN_ONNX_SINGLE,
    .sizes = {TN_SIZES_IN(conv.window.pad_before), TN_SIZES_IN(conv.window.pad_after)},
};

static tenon_status pool_infer(tn_inference *c)
{
    tn_pool_kind kind = c->node->attrs.pool.kind;
    TN_TRY(tn_check_range(c, "the kind of pooling", kind, 0, TN_POOL_AVERAGE));
    if (kind == TN_POOL_AVERAGE)
        TN_TRY(tn_check_dtype(c, "average pooling", c->results[0].dtype, TN_FLOATS));
    return tn_infer_window(c);
}

static tn_number pool(const tn_evaluation *e, const tn_placed_window *placed, int64_t channel)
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
    return tn_slide(e, pool);
}

static void pool_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, node->attrs.pool.kind == TN_POOL_MAX ? " max" : " average");
    tn_describe_window(&node->attrs.pool.window, text);
}

static tn_role pool_role(const tn_node *node)
{
    return node->attrs.pool.kind == TN_POOL_MAX ? TN_ROLE_MOVEMENT : TN_ROLE_ARITHMETIC;
}

static unsigned pool_onnx_types(const tn_node *node)
{
    return node->attrs.pool.kind == TN_POOL_MAX ? TN_ONNX_REALS | TN_ONNX_BYTES : TN_ONNX_SINGLE;
}

const tn_op_definition tn_pool_op = {
    .name = "pool",
    .required_inputs = 1,
    .infer = pool_infer,
    .evaluate = pool_evaluate,
    .describe = pool_describe,
    .work = tn_pool_work,
    .permute = window_permute,
    .role = pool_role,
    .onnx_types_for = pool_onnx_types,
    .sizes = {TN_SIZES_IN(pool.window.pad_before), TN_SIZES_IN(pool.window.pad_after)},
};
