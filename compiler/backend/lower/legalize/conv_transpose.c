/* A transposed convolution as an ordinary one.
 *
 * Along an axis with stride s, position q * s + r of the result only takes the taps whose offset is r modulo s. So each
 * phase r is a convolution with stride 1. The phases are computed as extra channels and then interleaved.
 *
 * Phases may differ in their taps. Integers make up the difference with zeros. In floats a zero would pass on a NaN or
 * an infinity from outside the window, so each run of like phases is a convolution of its own. */
#include "compiler/backend/lower/legalize/legalize.h"

static tn_value *pad_axis(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after)
{
    tn_pad_attrs pad = {0};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return tn_pad(b, x, &pad, NULL);
}

/* Weights [out, in, kernel...] become [out, the axes before, taps, stride, the axes after], with zeros in the gaps. */
static tn_value *split_into_phases(tn_builder *b, tn_value *weights, int axis, int64_t stride, int64_t dilation,
                                   int64_t taps)
{
    tn_shape shape = weights->type.shape;
    int64_t outputs = shape.dims[0], kernel = shape.dims[axis];
    int64_t before = tn_shape_product(&shape, 1, axis), after = tn_shape_product(&shape, axis + 1, shape.rank);
    tn_value *spread =
        pad_axis(b, tn_reshape(b, weights, TN_SHAPE(outputs, before, kernel, 1, after)), 3, 0, dilation - 1);
    spread = pad_axis(b, tn_reshape(b, spread, TN_SHAPE(outputs, before, -1, after)), 2, 0,
                      taps * stride - kernel * dilation);
    return tn_reverse(b, tn_reshape(b, spread, TN_SHAPE(outputs, before, taps, stride, after)), 2);
}

/* Evenly spaced places along the axis of taps. */
typedef struct tap_set {
    int64_t first, step, count;
} tap_set;

/* Those that are no gaps. */
static tap_set taps_of_phase(const tn_window *window, int i, int64_t taps, int64_t phase)
{
    tap_set set = {0, 1, 0};
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t offset = (taps - 1 - tap) * window->stride[i] + phase;
        if (offset % window->dilation[i] || offset / window->dilation[i] >= window->kernel[i])
            continue;
        if (set.count == 0)
            set.first = tap;
        else if (set.count == 1)
            set.step = tap - set.first;
        set.count++;
    }
    return set;
}

static bool same_taps(tap_set a, tap_set b)
{
    return a.first == b.first && a.step == b.step && a.count == b.count;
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

/* A run of phases along each axis, and the plain convolution that computes them. */
typedef struct phase_block {
    const tn_node *node;
    tn_value *x, *weights;
    tn_conv_attrs plain;
    tn_shape positions; /* [batch, spatial...] */
    int64_t phases[TN_MAX_SPATIAL], skipped[TN_MAX_SPATIAL];
    bool has_no_taps;
} phase_block;

/* Gives [position, group, phase..., out]. */
static tn_value *convolve_block(tn_builder *b, const phase_block *block)
{
    const tn_node *node = block->node;
    int spatial = block->plain.window.spatial;
    int64_t outputs = node->inputs[1]->type.shape.dims[0], groups = block->plain.groups;
    tn_shape shape = TN_SHAPE(tn_shape_product(&block->positions, 0, 1 + spatial), groups);
    for (int i = 0; i < spatial; i++)
        shape.dims[shape.rank++] = block->phases[i];
    shape.dims[shape.rank++] = outputs / groups;
    int64_t phases = tn_shape_product(&shape, 2, 2 + spatial);
    const tn_node *compact = tn_fused_producer(node->inputs[1], TN_OP_DECOMPRESS);
    tn_value *per_filter[2] = {node->inputs[2], compact ? compact->inputs[1] : NULL};
    per_filter[1] = node->op == TN_OP_INT_CONV ? node->inputs[3] : per_filter[1];
    for (size_t i = 0; i < TN_COUNT(per_filter); i++)
        per_filter[i] = phases_first(b, tn_repeat(b, per_filter[i], 0, phases), groups, outputs);
    if (block->has_no_taps) {
        tn_value *bias = node->inputs[2] ? per_filter[0] : tn_scalar_like(b, block->x, 0);
        return tn_reshape(b, tn_broadcast(b, bias, TN_SHAPE(shape.dims[0], outputs * phases)), shape);
    }
    tn_value *weights = phases_first(b, block->weights, groups, outputs);
    if (compact)
        weights = tn_decompress_weights(b, weights, per_filter[1], NULL, compact->attrs.blocks);
    tn_value *y = tn_conv_like(b, node, block->x, weights, per_filter, &block->plain);
    for (int i = 0; i < spatial; i++)
        y = tn_narrow(b, y, 1 + i, block->skipped[i], block->positions.dims[1 + i]);
    return tn_reshape(b, y, shape);
}

/* The part of a block that has these phases along axis i, and only these taps. `split` is from split_into_phases. */
static phase_block narrow_block(tn_builder *b, phase_block block, int i, tn_value *split, int64_t first_phase,
                                int64_t phases, tap_set taps)
{
    block.has_no_taps |= !taps.count;
    taps.count += !taps.count;
    tn_slice_attrs slice = tn_whole_slice(&split->type.shape);
    slice.start[2] = taps.first, slice.step[2] = taps.step, slice.size[2] = taps.count;
    slice.start[3] = first_phase, slice.size[3] = block.phases[i] = phases;
    tn_shape shape = block.weights->type.shape;
    shape.dims[0] *= phases;
    shape.dims[2 + i] = taps.count;
    block.weights = tn_reshape(b, tn_move_axis(b, tn_slice(b, split, &slice), 3, 1), shape);

    tn_window *window = &block.plain.window;
    int64_t before = tn_size_sub(window->pad_before[i], taps.first);
    int64_t after =
        tn_size_sub(window->pad_after[i], window->kernel[i] - 1 - taps.first - (taps.count - 1) * taps.step);
    window->pad_before[i] = tn_size_max(before, 0);
    window->pad_after[i] = tn_size_max(after, 0);
    block.skipped[i] = tn_size_sub(window->pad_before[i], before);
    window->kernel[i] = taps.count;
    window->dilation[i] = taps.step;
    return block;
}

/* All the phases along the axes from i on. */
static tn_value *convolve_phases(tn_builder *b, const phase_block *block, int i)
{
    const tn_window *window = &tn_conv_of(block->node)->window;
    if (!block->weights)
        return NULL;
    if (i == window->spatial)
        return convolve_block(b, block);
    int64_t stride = window->stride[i], taps = block->plain.window.kernel[i];
    tn_value *split = split_into_phases(b, block->weights, 2 + i, stride, window->dilation[i], taps);
    bool integer = block->node->op == TN_OP_INT_CONV;
    /* Each tap starts at most one run, and ends at most one. */
    tn_value **parts = split ? tn_value_list(b, 2 * window->kernel[i] + 1) : NULL;
    int count = 0;
    for (int64_t first = 0, end; parts && first < stride; first = end) {
        tap_set set = integer ? (tap_set){0, 1, taps} : taps_of_phase(window, i, taps, first);
        for (end = first + 1; end < stride && (integer || same_taps(set, taps_of_phase(window, i, taps, end)));)
            end++;
        phase_block part = narrow_block(b, *block, i, split, first, end - first, set);
        parts[count++] = convolve_phases(b, &part, i + 1);
    }
    return parts ? tn_concat(b, parts, count, 2 + i) : NULL;
}

/* [position, group, phase..., out] becomes [batch, spatial * phase..., group * out]. */
static tn_value *interleave(tn_builder *b, tn_value *y, tn_shape positions, const tn_conv_attrs *conv, int64_t outputs)
{
    int spatial = conv->window.spatial;
    tn_shape result = positions, split = {0}, permutation = {0};
    split.dims[split.rank++] = tn_shape_product(&result, 0, 2); /* as one axis, which keeps the rank within bounds */
    for (int i = 1; i < spatial; i++)
        split.dims[split.rank++] = result.dims[1 + i];
    split.dims[split.rank++] = conv->groups;
    for (int i = 0; i < spatial; i++) {
        split.dims[split.rank++] = conv->window.stride[i];
        result.dims[1 + i] = tn_size_mul(result.dims[1 + i], conv->window.stride[i]);
        permutation.dims[permutation.rank++] = i;
        permutation.dims[permutation.rank++] = spatial + 1 + i;
    }
    permutation.dims[permutation.rank++] = spatial;
    permutation.dims[permutation.rank++] = split.rank;
    split.dims[split.rank++] = outputs / conv->groups;
    result.dims[result.rank++] = outputs;
    return tn_reshape(b, tn_transpose(b, tn_reshape(b, y, split), permutation), result);
}

tn_value *tn_legalize_conv_transpose(tn_builder *b, const tn_node *node)
{
    if (!tn_require_fixed_shape(b, node->inputs[1], "the weights"))
        return NULL;
    const tn_conv_attrs *conv = tn_conv_of(node);
    const tn_window *window = &conv->window;
    const int64_t *in = node->inputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    const int64_t *out = node->outputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    const tn_node *compact = tn_fused_producer(node->inputs[1], TN_OP_DECOMPRESS);
    const bool takes_shorts = tn_takes_shorts(node);
    tn_value *x =
        tn_move_axis(b, (takes_shorts ? node->inputs[0]->producer : node)->inputs[0], tn_channel_axis(window), -1);
    phase_block all = {.node = node,
                       .x = takes_shorts ? tn_dequantize(b, x) : x,
                       .weights = compact ? compact->inputs[0] : node->inputs[1],
                       .plain = {tn_unit_window(window->spatial, true), conv->groups},
                       .positions = TN_SHAPE(node->inputs[0]->type.shape.dims[0])};
    tn_window *plain = &all.plain.window;
    int64_t crop[TN_MAX_SPATIAL];
    for (int i = 0; i < window->spatial; i++) {
        int64_t stride = window->stride[i], taps = (window->kernel[i] - 1) * window->dilation[i] / stride + 1;
        /* Only the positions q that the crop keeps are computed, as far as padding can say so. */
        int64_t first = tn_size_min(tn_size_div(window->pad_before[i], stride), taps - 1);
        int64_t end = tn_size_div_up(tn_size_add(window->pad_before[i], out[i]), stride);
        plain->kernel[i] = taps;
        plain->pad_before[i] = tn_size_sub(taps - 1, first);
        plain->pad_after[i] = tn_size_max(tn_size_sub(end, in[i]), 0);
        crop[i] = tn_size_sub(window->pad_before[i], tn_size_mul(first, stride));
        all.positions.dims[all.positions.rank++] = tn_size_add(tn_size_sub(in[i], first), plain->pad_after[i]);
    }
    tn_value *y = convolve_phases(b, &all, 0);
    if (!y)
        return NULL;
    y = interleave(b, y, all.positions, conv, node->inputs[1]->type.shape.dims[0]);
    for (int i = 0; i < window->spatial; i++)
        y = tn_narrow(b, y, 1 + i, crop[i], out[i]);
    return tn_move_axis(b, y, -1, tn_channel_axis(window));
}
