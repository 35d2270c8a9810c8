/* The operators whose kernels are float32 only, as formulas over steps that also take float64. */
#include "compiler/backend/lower/legalize/legalize.h"

#include <math.h>

/* The input cell that a tap reads at a position, all three counted flat; -1 in the padding. */
static int64_t cell_at(const tn_node *node, const tn_window *window, int64_t tap, int64_t position)
{
    const int64_t *in = node->inputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    const int64_t *out = node->outputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    int64_t cell = 0, stride = 1;
    for (int i = window->spatial; i--;) {
        int64_t along = position % out[i] * window->stride[i] + tap % window->kernel[i] * window->dilation[i] -
                        window->pad_before[i];
        if (along < 0 || along >= in[i])
            return -1;
        cell += along * stride;
        stride *= in[i];
        position /= out[i];
        tap /= window->kernel[i];
    }
    return cell;
}

/* Those cells as [taps, positions]. */
static tn_value *window_cells(tn_builder *b, const tn_node *node, const tn_window *window)
{
    int first = tn_first_spatial_axis(window);
    for (int i = 0; i < window->spatial; i++)
        if (!tn_require_fixed(b, node->inputs[0]->type.shape.dims[first + i], "the map that a float64 window reads") ||
            !tn_require_fixed(b, window->pad_before[i], "the padding of a float64 window") ||
            !tn_require_fixed(b, window->pad_after[i], "the padding of a float64 window"))
            return NULL;
    int64_t positions = tn_shape_product(&node->outputs[0]->type.shape, first, first + window->spatial);
    double tap_count = 1;
    for (int i = 0; i < window->spatial; i++)
        tap_count *= (double)window->kernel[i];
    int64_t taps = (int64_t)fmin(tap_count, INT32_MAX); /* which is already too many for a constant */
    void *data;
    tn_value *cells = tn_blank_constant(b, TENON_INT32, TN_SHAPE(taps, positions), &data);
    for (int64_t i = 0; cells && i < taps * positions; i++)
        ((int32_t *)data)[i] = (int32_t)cell_at(node, window, i / positions, i % positions);
    return cells;
}

/* The input's windows as [batch, channels, taps, positions]. An extra last cell stands for the padding. */
static tn_value *unfold(tn_builder *b, const tn_node *node, const tn_window *window, tn_value *cells, double fill)
{
    tn_value *x = node->inputs[0];
    tn_shape flat = TN_SHAPE(x->type.shape.dims[0], x->type.shape.dims[tn_channel_axis(window)], -1);
    x = tn_reshape(b, tn_move_axis(b, x, tn_channel_axis(window), 1), flat);
    return tn_gather(b, tn_pad(b, x, &(tn_pad_attrs){.after[2] = 1}, tn_scalar(b, TENON_FLOAT64, fill)), cells, 2);
}

/* [batch, channels, positions] in the shape of the node's result. */
static tn_value *as_result(tn_builder *b, const tn_node *node, const tn_window *window, tn_value *y)
{
    return tn_reshape(b, window->channels_last ? tn_move_axis(b, y, 1, 2) : y, node->outputs[0]->type.shape);
}

tn_value *tn_double_conv(tn_builder *b, const tn_node *node)
{
    const tn_conv_attrs *conv = &node->attrs.conv;
    tn_value *windows = unfold(b, node, &conv->window, window_cells(b, node, &conv->window), 0);
    tn_value *y = tn_filter_windows(b, windows, node->inputs[1], node->inputs[2], conv->groups);
    return as_result(b, node, &conv->window, y);
}

tn_value *tn_double_pool(tn_builder *b, const tn_node *node)
{
    const tn_window *window = &node->attrs.pool.window;
    tn_value *cells = window_cells(b, node, window);
    if (node->attrs.pool.kind == TN_POOL_MAX)
        return as_result(b, node, window,
                         tn_reduce(b, TN_REDUCE_MAX, unfold(b, node, window, cells, -INFINITY), 1U << 2, false));
    tn_value *real = tn_cast(b, tn_binary(b, TN_FN_LESS, tn_scalar(b, TENON_INT32, -1), cells), TENON_FLOAT64);
    tn_value *counts = tn_with_scalar(b, TN_FN_MAX, tn_reduce(b, TN_REDUCE_SUM, real, 1U << 0, false), 1);
    tn_value *sums = tn_reduce(b, TN_REDUCE_SUM, unfold(b, node, window, cells, 0), 1U << 2, false);
    return as_result(b, node, window, tn_div(b, sums, counts));
}

tn_value *tn_double_softmax(tn_builder *b, const tn_node *node)
{
    uint32_t axes = 1U << node->attrs.softmax.axis;
    tn_value *x = tn_sub(b, node->inputs[0], tn_reduce(b, TN_REDUCE_MAX, node->inputs[0], axes, true));
    tn_value *powers = tn_unary(b, TN_FN_EXP, x), *sum = tn_reduce(b, TN_REDUCE_SUM, powers, axes, true);
    return node->attrs.softmax.log ? tn_sub(b, x, tn_unary(b, TN_FN_LOG, sum)) : tn_div(b, powers, sum);
}

tn_value *tn_double_resample(tn_builder *b, const tn_node *node)
{
    const tn_shape *shape = &node->inputs[0]->type.shape;
    int axis = node->attrs.axis;
    tn_shape lines =
        TN_SHAPE(tn_shape_product(shape, 0, axis), shape->dims[axis], tn_shape_product(shape, axis + 1, shape->rank));
    tn_value *taps = tn_gather(b, tn_reshape(b, node->inputs[0], lines), node->inputs[1], 1);
    tn_value *terms = tn_mul(b, taps, tn_unsqueeze(b, node->inputs[2], 2));
    return tn_reshape(b, tn_reduce(b, TN_REDUCE_SUM, terms, 1U << 2, false), node->outputs[0]->type.shape);
}
