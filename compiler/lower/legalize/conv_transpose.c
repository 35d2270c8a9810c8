/* A transposed convolution as an ordinary one.
 *
 * Along an axis with stride s, position q * s + r of the result only takes the taps whose offset is r modulo s. So each
 * phase r is a convolution with stride 1. The phases are computed as extra channels and then interleaved. */
#include "compiler/lower/legalize/legalize.h"

static int64_t floor_divide(int64_t number, int64_t divisor)
{
    return (number - (number < 0 ? divisor - 1 : 0)) / divisor;
}

static tn_value *pad_axis(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after)
{
    tn_pad_attrs pad = {0};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return tn_pad(b, x, &pad, NULL);
}

/* Weights [out, in, kernel...] become [out * stride, in, kernel...], where `taps` is the new size along `axis`. */
static tn_value *split_into_phases(tn_builder *b, tn_value *weights, int axis, int64_t stride, int64_t dilation,
                                   int64_t taps)
{
    if (!weights)
        return NULL;
    tn_shape shape = weights->type.shape;
    int64_t outputs = shape.dims[0], kernel = shape.dims[axis];
    int64_t before = tn_shape_product(&shape, 1, axis), after = tn_shape_product(&shape, axis + 1, shape.rank);
    tn_value *spread =
        pad_axis(b, tn_reshape(b, weights, TN_SHAPE(outputs, before, kernel, 1, after)), 3, 0, dilation - 1);
    spread = pad_axis(b, tn_reshape(b, spread, TN_SHAPE(outputs, before, -1, after)), 2, 0,
                      taps * stride - kernel * dilation);
    tn_value *phases = tn_reverse(b, tn_reshape(b, spread, TN_SHAPE(outputs, before, taps, stride, after)), 2);
    shape.dims[0] *= stride;
    shape.dims[axis] = taps;
    return tn_reshape(b, tn_move_axis(b, phases, 3, 1), shape);
}

/* Rows ordered [group, out, phase] become [group, phase, out], which keeps a pixel's channels adjacent. */
static tn_value *phases_first(tn_builder *b, tn_value *rows, int64_t groups, int64_t outputs)
{
    if (!rows)
        return NULL;
    tn_shape shape = rows->type.shape;
    rows = tn_reshape(b, rows, TN_SHAPE(groups, outputs / groups, shape.dims[0] / outputs, -1));
    return tn_reshape(b, tn_move_axis(b, rows, 2, 1), shape);
}

/* [batch, spatial..., group, phase..., out] becomes [batch, spatial * phase..., group * out]. */
static tn_value *interleave(tn_builder *b, tn_value *y, const tn_conv_attrs *conv, int64_t outputs)
{
    if (!y)
        return NULL;
    int spatial = conv->window.spatial;
    tn_shape result = y->type.shape, split = {0}, permutation = {0};
    split.dims[split.rank++] = result.dims[0] * result.dims[1]; /* as one axis, which keeps the rank within bounds */
    for (int i = 1; i < spatial; i++)
        split.dims[split.rank++] = result.dims[1 + i];
    split.dims[split.rank++] = conv->groups;
    for (int i = 0; i < spatial; i++) {
        split.dims[split.rank++] = conv->window.stride[i];
        result.dims[1 + i] *= conv->window.stride[i];
        permutation.dims[permutation.rank++] = i;
        permutation.dims[permutation.rank++] = spatial + 1 + i;
    }
    permutation.dims[permutation.rank++] = spatial;
    permutation.dims[permutation.rank++] = split.rank;
    split.dims[split.rank++] = outputs / conv->groups;
    result.dims[spatial + 1] = outputs;
    return tn_reshape(b, tn_transpose(b, tn_reshape(b, y, split), permutation), result);
}

tn_value *tn_legalize_conv_transpose(tn_builder *b, const tn_node *node)
{
    const tn_conv_attrs *conv = tn_conv_of(node);
    const tn_window *window = &conv->window;
    const int64_t *in = node->inputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    const int64_t *out = node->outputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    tn_conv_attrs plain = {tn_unit_window(window->spatial, true), conv->groups};
    tn_value *weights = node->inputs[1], *per_filter[2] = {node->inputs[2]};
    if (node->op == TN_OP_INT_CONV)
        per_filter[1] = node->inputs[3];
    int64_t outputs = weights->type.shape.dims[0], phases = 1, crop[TN_MAX_SPATIAL];

    for (int i = 0; i < window->spatial; i++) {
        int64_t stride = window->stride[i], taps = (window->kernel[i] - 1) * window->dilation[i] / stride + 1;
        /* Only the positions q that the crop keeps are computed, as far as padding can say so. */
        int64_t first = floor_divide(window->pad_before[i], stride),
                last = floor_divide(window->pad_before[i] + out[i] - 1, stride);
        first = first < taps - 1 ? first : taps - 1;
        plain.window.kernel[i] = taps;
        plain.window.pad_before[i] = taps - 1 - first;
        plain.window.pad_after[i] = last >= in[i] ? last - in[i] + 1 : 0;
        crop[i] = window->pad_before[i] - first * stride;
        weights = split_into_phases(b, weights, 2 + i, stride, window->dilation[i], taps);
        phases *= weights ? stride : 1; /* the size of the weights bounds it */
    }
    for (size_t i = 0; i < TN_COUNT(per_filter); i++)
        per_filter[i] = phases_first(b, tn_repeat(b, per_filter[i], 0, phases), conv->groups, outputs);
    tn_value *x = tn_move_axis(b, node->inputs[0], tn_channel_axis(window), -1);
    weights = phases_first(b, weights, conv->groups, outputs);
    tn_value *y = interleave(b, tn_conv_like(b, node, x, weights, per_filter, &plain), conv, outputs);
    for (int i = 0; i < window->spatial; i++)
        y = tn_narrow(b, y, 1 + i, crop[i], out[i]);
    return tn_move_axis(b, y, -1, tn_channel_axis(window));
}
