/* Operators that rearrange elements in a way that is fixed at compile time. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>

tn_value *tn_onnx_reshape(tn_onnx_op *op)
{
    const tn_shape *from = &op->inputs[0]->type.shape;
    tn_shape shape;
    if (!tn_require_list(op->b, op->inputs[1], "the shape", &shape))
        return NULL;
    bool zero_copies = !tn_onnx_flag(op, "allowzero", false);
    for (int i = 0; zero_copies && i < shape.rank && i < from->rank; i++)
        if (shape.dims[i] == 0)
            shape.dims[i] = from->dims[i];
    return tn_reshape(op->b, op->inputs[0], shape);
}

tn_value *tn_onnx_flatten(tn_onnx_op *op)
{
    int rank = op->inputs[0]->type.shape.rank;
    int64_t given = tn_onnx_int(op, "axis", 1);
    int axis = given == rank ? rank : tn_normalize_axis(op->b, given, rank);
    return axis < 0 ? NULL : tn_onnx_as_matrix(op->b, op->inputs[0], axis);
}

tn_value *tn_onnx_squeeze(tn_onnx_op *op)
{
    const tn_shape *from = &op->inputs[0]->type.shape;
    tn_onnx_list list;
    tn_shape axes, shape = TN_SCALAR;
    if (!tn_onnx_moved_ints(op, "axes", 1, 13, &list) || !tn_onnx_axes(op, list, from->rank, 0, &axes))
        return NULL;
    for (int i = 0; i < from->rank; i++) {
        bool dropped = axes.rank ? tn_onnx_axis_mask(&axes) >> i & 1 : from->dims[i] == 1;
        if (!dropped)
            shape.dims[shape.rank++] = from->dims[i];
        else if (from->dims[i] != 1)
            return tn_reject(op->b, "axis %d of %s does not have size 1", i, tn_shape_text(from).text);
    }
    return tn_reshape(op->b, op->inputs[0], shape);
}

tn_value *tn_onnx_unsqueeze(tn_onnx_op *op)
{
    const tn_shape *from = &op->inputs[0]->type.shape;
    tn_onnx_list list;
    if (!tn_onnx_moved_ints(op, "axes", 1, 13, &list))
        return NULL;
    if (!op->inputs[1] && !tn_onnx_has(op, "axes"))
        return tn_reject(op->b, "the axes are missing");
    if (from->rank + list.count > TN_MAX_RANK)
        return tn_reject_over(op->b, TN_LIMIT_RANK, "the result has too many dimensions");
    tn_shape axes, shape = {.rank = from->rank + (int)list.count};
    if (!tn_onnx_axes(op, list, shape.rank, 0, &axes))
        return NULL;
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dims[i] = tn_onnx_axis_mask(&axes) >> i & 1 ? 1 : from->dims[next++];
    return tn_reshape(op->b, op->inputs[0], shape);
}

tn_value *tn_onnx_transpose(tn_onnx_op *op)
{
    int rank = op->inputs[0]->type.shape.rank;
    tn_onnx_list list = tn_onnx_ints(op, "perm");
    tn_shape permutation;
    if (!tn_onnx_axes(op, list, rank, rank, &permutation))
        return NULL;
    for (int i = 0; !list.count && i < rank; i++)
        permutation.dims[i] = rank - 1 - i;
    return tn_transpose(op->b, op->inputs[0], permutation);
}

tn_value *tn_onnx_expand(tn_onnx_op *op)
{
    const tn_shape *from = &op->inputs[0]->type.shape;
    tn_shape given, shape;
    if (!tn_require_list(op->b, op->inputs[1], "the shape", &given))
        return NULL;
    if (!tn_broadcast_shapes(from, &given, &shape))
        return tn_reject(op->b, "%s does not broadcast with %s", tn_shape_text(from).text, tn_shape_text(&given).text);
    return tn_broadcast(op->b, op->inputs[0], shape);
}

tn_value *tn_onnx_tile(tn_onnx_op *op)
{
    tn_shape repeats;
    if (!tn_require_list(op->b, op->inputs[1], "the repeats", &repeats) ||
        !tn_onnx_rank(op, 0, repeats.rank, repeats.rank))
        return NULL;
    return tn_tile(op->b, op->inputs[0], repeats);
}

tn_value *tn_onnx_concat(tn_onnx_op *op)
{
    /* Exporters join empty tensors of any shape, and other runtimes let them. */
    int count = 0;
    for (int i = 0; i < op->input_count; i++)
        if (tn_element_count(&op->inputs[i]->type))
            op->inputs[count++] = op->inputs[i];
    if (!tn_onnx_require(op, "axis"))
        return NULL;
    int axis = tn_onnx_axis(op, "axis", 0, op->inputs[0]->type.shape.rank);
    return axis < 0 ? NULL : tn_concat(op->b, op->inputs, count ? count : op->input_count, axis);
}

tn_value *tn_onnx_split(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    int axis = tn_onnx_axis(op, "axis", 0, x->type.shape.rank), count = op->output_count;
    tn_onnx_list sizes;
    if (axis < 0 || !tn_onnx_moved_ints(op, "split", 1, 13, &sizes))
        return NULL;
    if (!count || tn_onnx_int(op, "num_outputs", count) != count || (sizes.count && sizes.count != count))
        return tn_reject(op->b, "the number of parts differs from its %d outputs", count);
    int64_t total = x->type.shape.dims[axis], share = (total + count - 1) / count, left = total;
    bool fits = sizes.count || op->version >= 18 || total % count == 0;
    for (int i = 0; fits && i < count; i++) {
        int64_t size = share < left ? share : left;
        if (sizes.count)
            size = sizes.items[i];
        fits = size >= 0 && size <= left;
        if (fits) {
            op->outputs[i] = tn_narrow(op->b, x, axis, total - left, size);
            left -= size;
        }
    }
    if (!fits || left)
        return tn_reject(op->b, "the parts do not add up to %" PRId64 ", the size of axis %d", total, axis);
    return op->outputs[0];
}

tn_value *tn_onnx_slice(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    const tn_shape *shape = &x->type.shape;
    tn_onnx_list starts, ends, list, steps;
    tn_shape axes;
    if (!tn_onnx_moved_ints(op, "starts", 1, 10, &starts) || !tn_onnx_moved_ints(op, "ends", 2, 10, &ends) ||
        !tn_onnx_moved_ints(op, "axes", 3, 10, &list) || !tn_onnx_input_ints(op, 4, "steps", &steps) ||
        !tn_onnx_axes(op, list, shape->rank, starts.count, &axes))
        return NULL;
    if (!op->inputs[1] && !tn_onnx_has(op, "starts"))
        return tn_reject(op->b, "the starts are missing");
    if (starts.count != axes.rank || ends.count != axes.rank || (steps.count && steps.count != axes.rank))
        return tn_reject(op->b, "the starts, ends, axes and steps differ in length");
    for (int i = 0; i < axes.rank; i++) {
        /* Going backwards from before the first element takes that element, where Python takes none. */
        int64_t start = starts.items[i] < -shape->dims[axes.dims[i]] ? 0 : starts.items[i];
        x = tn_python_slice(op->b, x, (int)axes.dims[i], start, ends.items[i], steps.count ? steps.items[i] : 1);
    }
    return x;
}

tn_value *tn_onnx_pad(tn_onnx_op *op)
{
    static const tn_onnx_option modes[] = {
        {"constant", TN_PAD_CONSTANT}, {"edge", TN_PAD_EDGE}, {"reflect", TN_PAD_REFLECT}, {"wrap", TN_PAD_WRAP}, {0}};
    tn_value *x = op->inputs[0], *fill = op->inputs[2];
    tn_pad_attrs pad = {.mode = (tn_pad_mode)tn_onnx_choice(op, "mode", modes)};
    tn_onnx_list pads, list;
    tn_shape axes;
    if (!tn_onnx_moved_ints(op, "pads", 1, 11, &pads) || !tn_onnx_input_ints(op, 3, "axes", &list) ||
        !tn_onnx_axes(op, list, x->type.shape.rank, x->type.shape.rank, &axes))
        return NULL;
    if (pads.count != (int64_t)2 * axes.rank)
        return tn_reject(op->b, "it has %" PRId64 " pads for %d axes", pads.count, axes.rank);
    for (int i = 0; i < axes.rank; i++) {
        pad.before[axes.dims[i]] = pads.items[i];
        pad.after[axes.dims[i]] = pads.items[axes.rank + i];
    }
    if (op->version < 11)
        fill = tn_scalar_like(op->b, x, tn_onnx_float(op, "value", 0));
    bool fills = pad.mode == TN_PAD_CONSTANT && fill && tn_element_count(&fill->type);
    return tn_pad(op->b, x, &pad, fills ? tn_reshape(op->b, fill, TN_SCALAR) : NULL);
}

tn_value *tn_onnx_center_crop_pad(tn_onnx_op *op)
{
    const tn_shape *from = &op->inputs[0]->type.shape;
    tn_shape sizes, axes;
    if (!tn_require_list(op->b, op->inputs[1], "the shape", &sizes) ||
        !tn_onnx_axes(op, tn_onnx_ints(op, "axes"), from->rank, from->rank, &axes))
        return NULL;
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    for (int i = 0; i < axes.rank; i++) {
        if (sizes.rank != axes.rank || sizes.dims[i] < 0)
            return tn_reject(op->b, "%s is not a shape for %d axes", tn_shape_text(&sizes).text, axes.rank);
        int64_t axis = axes.dims[i], growth = sizes.dims[i] - from->dims[axis];
        pad.before[axis] = growth / 2;
        pad.after[axis] = growth - growth / 2;
    }
    return tn_pad(op->b, op->inputs[0], &pad, NULL);
}

static bool block_is_last(tn_onnx_op *op)
{
    static const tn_onnx_option modes[] = {{"DCR", false}, {"CRD", true}, {0}};
    return tn_onnx_choice(op, "mode", modes);
}

tn_value *tn_onnx_depth_to_space(tn_onnx_op *op)
{
    int64_t block = tn_onnx_size(op, "blocksize");
    return block ? tn_depth_to_space(op->b, op->inputs[0], block, false, block_is_last(op)) : NULL;
}

tn_value *tn_onnx_space_to_depth(tn_onnx_op *op)
{
    int64_t block = tn_onnx_size(op, "blocksize");
    return block ? tn_space_to_depth(op->b, op->inputs[0], block, false, block_is_last(op)) : NULL;
}
