/* Pads, pools, transposed convolutions and resizes that ONNX lacks, or that its runtimes compute differently. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/number.h"
#include "compiler/graph/sampling.h"

#include <math.h>

/* ---- Pads ---- */

static bool is_standard_pad(const tn_pad_attrs *pad, const tn_shape *shape, int opset)
{
    if (pad->mode == TN_PAD_CONSTANT || pad->mode == TN_PAD_EDGE)
        return true;
    for (int axis = 0; axis < shape->rank; axis++)
        if (pad->before[axis] >= shape->dims[axis] || pad->after[axis] >= shape->dims[axis])
            return false;
    return pad->mode == TN_PAD_REFLECT || (pad->mode == TN_PAD_WRAP && opset >= 19);
}

tn_value *tn_expand_pad(tn_builder *b, const tn_node *node, int opset)
{
    const tn_pad_attrs *pad = &node->attrs.pad;
    tn_value *x = node->inputs[0];
    const tn_shape *from = &x->type.shape, *to = &node->outputs[0]->type.shape;
    if (is_standard_pad(pad, from, opset))
        return NULL;
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->dims[axis] == to->dims[axis])
            continue;
        void *data;
        tn_value *sources = tn_blank_constant(b, TENON_INT64, TN_SHAPE(to->dims[axis]), &data);
        for (int64_t i = 0; sources && i < to->dims[axis]; i++)
            ((int64_t *)data)[i] = tn_pad_source(pad->mode, i - pad->before[axis], from->dims[axis]);
        x = tn_gather(b, x, sources, axis);
    }
    return x;
}

/* ---- Pools ---- */

static tn_value *pad_then_max(tn_builder *b, tn_value *x, tn_window window)
{
    tn_pad_attrs pad = {TN_PAD_CONSTANT};
    for (int i = 0; i < window.spatial; i++) {
        pad.before[2 + i] = window.pad_before[i];
        pad.after[2 + i] = window.pad_after[i];
        window.pad_before[i] = window.pad_after[i] = 0;
    }
    tn_number lowest = tn_lowest_number(x->type.dtype);
    tn_value *fill = tn_scalar_like(b, x, tn_is_float(x->type.dtype) ? lowest.real : (double)lowest.integer);
    return tn_pool(b, tn_pad(b, x, &pad, fill), TN_POOL_MAX, &window);
}

static tn_value *window_sums(tn_builder *b, tn_value *x, const tn_window *window)
{
    if (!x)
        return NULL;
    int64_t channels = x->type.shape.dims[1];
    tn_shape filter = {window->spatial + 2, {channels, 1}};
    memcpy(filter.dims + 2, window->kernel, (size_t)window->spatial * sizeof(int64_t));
    return tn_conv(b, x, tn_filled(b, x->type.dtype, filter, 1), NULL, &(tn_conv_attrs){*window, channels});
}

static tn_value *sum_then_divide(tn_builder *b, tn_value *x, const tn_window *window)
{
    tn_shape map = x->type.shape;
    map.dims[0] = map.dims[1] = 1;
    tn_value *counts = tn_with_scalar(b, TN_FN_MAX, window_sums(b, tn_filled(b, x->type.dtype, map, 1), window), 1);
    return tn_div(b, window_sums(b, x, window), counts);
}

/* ONNX leaves open what a window over padding alone gives. */
tn_value *tn_expand_pool(tn_builder *b, const tn_node *node, int opset)
{
    const tn_window *window = &node->attrs.pool.window;
    bool dilated = false, may_be_empty = false;
    for (int i = 0; i < window->spatial; i++) {
        int64_t pad = window->pad_before[i] > window->pad_after[i] ? window->pad_before[i] : window->pad_after[i];
        dilated |= window->dilation[i] > 1;
        may_be_empty |= pad >= window->kernel[i] || (pad && window->dilation[i] > 1);
    }
    if (node->attrs.pool.kind == TN_POOL_MAX)
        return may_be_empty ? pad_then_max(b, node->inputs[0], *window) : NULL;
    return may_be_empty || (dilated && opset < 19) ? sum_then_divide(b, node->inputs[0], window) : NULL;
}

/* ---- Transposed convolutions. ONNX extends the result only at its end, and by less than a stride ---- */

tn_value *tn_expand_conv_transpose(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    tn_conv_attrs whole = node->attrs.conv;
    tn_window *window = &whole.window;
    tn_pad_attrs pad = {TN_PAD_CONSTANT};
    bool standard = true;
    for (int i = 0; i < window->spatial; i++) {
        standard &= window->pad_before[i] >= 0 && -window->pad_after[i] < window->stride[i];
        pad.before[2 + i] = -window->pad_before[i];
        pad.after[2 + i] = -window->pad_after[i];
        window->pad_before[i] = window->pad_after[i] = 0;
    }
    if (standard)
        return NULL;
    tn_value *y = tn_pad(b, tn_conv_transpose(b, node->inputs[0], node->inputs[1], NULL, &whole), &pad, NULL);
    return node->inputs[2] ? tn_add(b, y, tn_along_axis(b, node->inputs[2], 1, window->spatial + 2)) : y;
}

/* ---- Resizes ---- */

static uint32_t resized_axes(const tn_node *node)
{
    const tn_shape *shape = &node->inputs[0]->type.shape;
    uint32_t axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (uint32_t)!tn_resize_keeps_axis(&node->attrs.resize, axis, shape->dims[axis]) << axis;
    return axes;
}

/* Runtimes disagree about which cell is nearest, except where each is simply repeated. */
static bool repeats_cells(const tn_taps *taps, int64_t input_size, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        if (size % input_size != 0 || taps->positions[i] != i / (size / input_size))
            return false;
    return true;
}

static bool interpolates_alike(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    int64_t size = resize->size[axis];
    bool known = resize->coordinates == TN_COORDINATES_HALF_PIXEL || resize->coordinates == TN_COORDINATES_ASYMMETRIC ||
                 resize->coordinates == TN_COORDINATES_ALIGN_CORNERS ||
                 (resize->coordinates == TN_COORDINATES_PYTORCH_HALF_PIXEL && size > 1);
    bool whole = resize->scale[axis] == 0 || resize->scale[axis] * (float)input_size == (float)size;
    return known && whole && !(resize->antialias && size < input_size) && !resize->coarse_weights;
}

static bool is_standard_resize(const tn_node *node, const tn_taps *taps)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    const tn_type *x = &node->inputs[0]->type;
    bool nearest = resize->mode == TN_RESIZE_NEAREST;
    uint32_t axes = resized_axes(node);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t size = x->shape.dims[axis];
        if (taps[axis].positions &&
            !(nearest ? repeats_cells(&taps[axis], size, resize->size[axis]) : interpolates_alike(resize, axis, size)))
            return false;
    }
    if (nearest)
        return x->dtype == TENON_FLOAT32 || x->dtype == TENON_UINT8 || x->dtype == TENON_INT8;
    bool linear = resize->mode == TN_RESIZE_LINEAR, channels_first = !(axes & 3), channels_last = !(axes & 9);
    if (x->dtype != TENON_FLOAT32)
        return false;
    return x->shape.rank == 4 ? channels_first || (linear && channels_last)
                              : x->shape.rank == 5 && linear && channels_first;
}

/* The input's cells that tap `t` reads, times their weights. */
static tn_value *weighted_tap(tn_builder *b, tn_value *x, int axis, int64_t size, const tn_taps *taps, int64_t t)
{
    void *position_data, *weight_data;
    tn_value *positions = tn_blank_constant(b, TENON_INT64, TN_SHAPE(size), &position_data);
    tn_value *weights = tn_blank_constant(b, TENON_FLOAT64, TN_SHAPE(size), &weight_data);
    if (!x || !positions || !weights)
        return NULL;
    for (int64_t i = 0; i < size; i++) {
        ((int64_t *)position_data)[i] = taps->positions[i * taps->count + t];
        ((double *)weight_data)[i] = taps->weights[i * taps->count + t];
    }
    tn_value *cells = tn_gather(b, x, positions, axis);
    if (taps->count == 1)
        return cells;
    return tn_mul(b, cells, tn_along_axis(b, tn_cast(b, weights, x->type.dtype), axis, x->type.shape.rank));
}

tn_value *tn_expand_resize(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    const tn_resize_attrs *resize = &node->attrs.resize;
    tn_value *x = node->inputs[0];
    const tn_shape *shape = &x->type.shape;
    uint32_t axes = resized_axes(node);
    tn_taps taps[TN_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1 && !tn_resize_taps(&b->graph->arena, resize, axis, shape->dims[axis], &taps[axis]))
            return tn_reject_for_memory(b);
    if (is_standard_resize(node, taps))
        return NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        tn_value *source = x;
        for (int64_t t = 0; t < taps[axis].count; t++) {
            tn_value *term = weighted_tap(b, source, axis, resize->size[axis], &taps[axis], t);
            x = t ? tn_add(b, x, term) : term;
        }
    }
    return x;
}
