/* Resizes that ONNX lacks, or that its runtimes compute differently. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/sampling.h"

/* A length at which to try a resize whose sizes are open. */
#define TRIAL_SIZE 1024

static int64_t input_size(const tn_node *node, int axis)
{
    return node->inputs[0]->type.shape.dims[axis];
}

static uint32_t resized_axes(const tn_node *node)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < node->inputs[0]->type.shape.rank; axis++)
        axes |= (uint32_t)!tn_resize_keeps_axis(&node->attrs.resize, axis, input_size(node, axis)) << axis;
    return axes;
}

static bool is_open_along(const tn_node *node, int axis)
{
    return tn_is_open(input_size(node, axis)) || tn_is_open(node->attrs.resize.size[axis]);
}

/* 0 unless the result is a fixed whole number of times as long. */
static int64_t whole_ratio(const tn_node *node, int axis)
{
    int64_t from = input_size(node, axis), to = node->attrs.resize.size[axis], ratio = tn_size_div(to, from);
    return !tn_is_open(ratio) && tn_size_mul(ratio, from) == to ? ratio : 0;
}

float tn_resize_scale(const tn_node *node, int axis)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    int64_t from = input_size(node, axis), to = resize->size[axis];
    if (tn_resize_keeps_axis(resize, axis, from))
        return 1;
    if (is_open_along(node, axis))
        return resize->scale[axis] != 0 ? resize->scale[axis] : (float)whole_ratio(node, axis);
    float scale = (float)to / (float)from;
    return (double)scale * (double)from == (double)to ? scale : 0;
}

static bool repeats_along(const tn_node *node, int axis)
{
    tn_resize_attrs trial = node->attrs.resize;
    if (!is_open_along(node, axis))
        return tn_resize_repeats(&trial, axis, input_size(node, axis)) != 0;
    trial.size[axis] = tn_size_mul(whole_ratio(node, axis), TRIAL_SIZE);
    return trial.size[axis] && trial.coordinates != TN_COORDINATES_ALIGN_CORNERS &&
           trial.coordinates != TN_COORDINATES_CROP && tn_resize_repeats(&trial, axis, TRIAL_SIZE);
}

bool tn_repeats_cells(const tn_node *node)
{
    bool repeats = node->attrs.resize.mode == TN_RESIZE_NEAREST;
    for (uint32_t axes = resized_axes(node), axis = 0; repeats && axes >> axis; axis++)
        repeats = !(axes >> axis & 1) || repeats_along(node, (int)axis);
    return repeats;
}

static bool has_scales(const tn_node *node)
{
    for (int axis = 0; axis < node->inputs[0]->type.shape.rank; axis++)
        if (tn_resize_scale(node, axis) == 0)
            return false;
    return true;
}

/* Runtimes disagree about which cell is nearest, so where the sizes are fixed the file lists the cells. */
static bool samples_alike(const tn_node *node, int axis)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    int64_t from = input_size(node, axis), to = resize->size[axis];
    bool is_open = is_open_along(node, axis);
    bool known = resize->coordinates == TN_COORDINATES_HALF_PIXEL || resize->coordinates == TN_COORDINATES_ASYMMETRIC ||
                 resize->coordinates == TN_COORDINATES_ALIGN_CORNERS ||
                 (resize->coordinates == TN_COORDINATES_PYTORCH_HALF_PIXEL && tn_most(to) > 1);
    bool same_scale =
        resize->scale[axis] == 0 || (is_open ? has_scales(node) : resize->scale[axis] * (float)from == (float)to);
    return known && same_scale && !(resize->antialias && !tn_always_at_most(from, to)) && !resize->coarse_weights &&
           (is_open || resize->mode != TN_RESIZE_NEAREST || repeats_along(node, axis));
}

static bool is_standard_resize(const tn_node *node)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    const tn_type *x = &node->inputs[0]->type;
    uint32_t axes = resized_axes(node), to_check = tn_repeats_cells(node) ? 0 : axes;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (to_check >> axis & 1 && !samples_alike(node, axis))
            return false;
    if (resize->mode == TN_RESIZE_NEAREST)
        return x->dtype == TENON_FLOAT32 || x->dtype == TENON_UINT8 || x->dtype == TENON_INT8;
    bool linear = resize->mode == TN_RESIZE_LINEAR, channels_first = !(axes & 3), channels_last = !(axes & 9);
    if (x->dtype != TENON_FLOAT32)
        return false;
    return x->shape.rank == 4 ? channels_first || (linear && channels_last)
                              : x->shape.rank == 5 && linear && channels_first;
}

/* The sum, over the taps, of the cells that each reads times their weights. */
static tn_value *resample(tn_builder *b, tn_value *x, const tn_resize_attrs *resize, int axis)
{
    const tn_type type = x->type;
    tn_tap_tables tables = tn_resize_tables(b, resize, axis, type.shape.dims[axis]);
    if (!tables.positions || resize->mode == TN_RESIZE_NEAREST)
        return tn_gather(b, x, tn_squeeze(b, tables.positions, 1), axis);
    int64_t taps = tables.positions->type.shape.dims[1];
    tn_value *weights = tn_cast(b, tables.weights, type.dtype), *sum = NULL;
    if (tn_is_open(taps)) {
        tn_value *cells = tn_gather(b, tn_move_axis(b, x, axis, -1), tables.positions, -1);
        sum = tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, cells, weights), 1U << type.shape.rank, false);
        return tn_move_axis(b, sum, -1, axis);
    }
    for (int64_t t = 0; t < taps && b->status == TENON_OK; t++) {
        tn_value *cells = tn_gather(b, x, tn_take(b, tables.positions, 1, t), axis);
        tn_value *term = tn_mul(b, cells, tn_along_axis(b, tn_take(b, weights, 1, t), axis, type.shape.rank));
        sum = t ? tn_add(b, sum, term) : term;
    }
    return sum;
}

tn_value *tn_expand_resize(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    if (is_standard_resize(node))
        return NULL;
    tn_value *x = node->inputs[0];
    for (uint32_t axes = resized_axes(node), axis = 0; x && axes >> axis; axis++)
        if (axes >> axis & 1)
            x = resample(b, x, &node->attrs.resize, (int)axis);
    return x;
}
