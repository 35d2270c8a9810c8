/* Windows over three axes, and depth multipliers. */
#include "compiler/backend/lower/legalize/legalize.h"

/* The axes [first, first + count) of a window, for channels-last data. */
static tn_window window_part(const tn_window *window, int first, int count)
{
    tn_window part = tn_unit_window(count, true);
    for (int i = 0; i < count; i++) {
        part.kernel[i] = window->kernel[first + i];
        part.stride[i] = window->stride[first + i];
        part.dilation[i] = window->dilation[first + i];
        part.pad_before[i] = window->pad_before[first + i];
        part.pad_after[i] = window->pad_after[first + i];
    }
    return part;
}

static tn_shape channels_last_shape(const tn_value *value, const tn_window *window)
{
    const int64_t *dims = value->type.shape.dims;
    return window->channels_last ? value->type.shape : TN_SHAPE(dims[0], dims[2], dims[3], dims[4], dims[1]);
}

/* A sum of two-axis convolutions, one for each tap in depth, with the depth as part of the batch. */
static tn_value *conv_by_planes(tn_builder *b, const tn_node *node)
{
    const tn_window *window = &node->attrs.conv.window;
    tn_shape in = channels_last_shape(node->inputs[0], window), out = channels_last_shape(node->outputs[0], window);
    tn_pad_attrs pad = {.before[1] = window->pad_before[0], .after[1] = window->pad_after[0]};
    tn_value *x = tn_pad(b, tn_move_axis(b, node->inputs[0], tn_channel_axis(window), 4), &pad, NULL), *sum = NULL;
    tn_conv_attrs plane = {window_part(window, 1, 2), node->attrs.conv.groups};
    if (!x)
        return NULL;
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    slice.step[1] = window->stride[0];
    slice.size[1] = out.dims[1];
    for (int64_t tap = 0; tap < window->kernel[0] && b->status == TENON_OK; tap++) {
        slice.start[1] = tap * window->dilation[0];
        tn_value *planes = tn_slice(b, x, &slice);
        tn_value *term = tn_conv(b, tn_reshape(b, planes, TN_SHAPE(-1, in.dims[2], in.dims[3], in.dims[4])),
                                 tn_take(b, node->inputs[1], 2, tap), tap ? NULL : node->inputs[2], &plane);
        sum = tap ? tn_add(b, sum, term) : term;
    }
    return tn_move_axis(b, tn_reshape(b, sum, out), 4, tn_channel_axis(window));
}

tn_value *tn_conv_like(tn_builder *b, const tn_node *node, tn_value *x, tn_value *weights, tn_value *const *per_filter,
                       const tn_conv_attrs *conv)
{
    if (node->op != TN_OP_INT_CONV)
        return tn_conv(b, x, weights, per_filter[0], conv);
    tn_int_conv_attrs attrs = node->attrs.int_conv;
    attrs.conv = *conv;
    attrs.transposed = false;
    return tn_int_conv(b, x, weights, per_filter[0], per_filter[1], &attrs);
}

tn_value *tn_legalize_conv(tn_builder *b, const tn_node *node)
{
    tn_conv_attrs conv = *tn_conv_of(node);
    if (conv.window.spatial == 3 && node->op == TN_OP_INT_CONV)
        return tn_refuse(b, "an integer convolution cannot have three spatial axes");
    if (tn_is_transposed_conv(node))
        return tn_legalize_conv_transpose(b, node);
    if (conv.window.spatial == 3)
        return conv_by_planes(b, node);
    /* With a small multiplier, groups would leave most of each vector idle. */
    const int64_t *filter_dims = node->inputs[1]->type.shape.dims;
    int64_t multiplier = tn_size_div(filter_dims[0], conv.groups);
    if (conv.groups == 1 || filter_dims[1] != 1 || tn_is_open(multiplier) || multiplier == 1 || multiplier >= 16)
        return NULL;
    conv.groups = filter_dims[0];
    return tn_conv_like(b, node, tn_repeat(b, node->inputs[0], tn_channel_axis(&conv.window), multiplier),
                        node->inputs[1], node->inputs + 2, &conv);
}

/* Both kinds of pooling can be done one axis after another. */
tn_value *tn_legalize_pool(tn_builder *b, const tn_node *node)
{
    const tn_window *window = &node->attrs.pool.window;
    if (window->spatial < 3)
        return NULL;
    tn_shape in = channels_last_shape(node->inputs[0], window), out = channels_last_shape(node->outputs[0], window);
    tn_window plane = window_part(window, 1, 2), depth = window_part(window, 0, 1);
    tn_value *x = tn_move_axis(b, node->inputs[0], tn_channel_axis(window), 4);
    x = tn_pool(b, tn_reshape(b, x, TN_SHAPE(-1, in.dims[2], in.dims[3], in.dims[4])), node->attrs.pool.kind, &plane);
    x = tn_pool(b, tn_reshape(b, x, TN_SHAPE(in.dims[0], in.dims[1], -1)), node->attrs.pool.kind, &depth);
    return tn_move_axis(b, tn_reshape(b, x, out), 4, tn_channel_axis(window));
}
