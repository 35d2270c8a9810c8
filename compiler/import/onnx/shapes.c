/* Operators that rearrange elements without looking at them. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>

/* Whether `size` is 0 wherever `factor` is. */
static bool has_factor(int64_t size, int64_t factor)
{
    return tn_size_mod(size, factor) == 0;
}

/* Whether copying a size in place of an open entry of 0 would ask for elements of an empty input. No valid run does
 * that, so the entry can keep its formula. */
static bool cannot_copy(const tn_shape *from, const tn_shape *shape, int axis)
{
    bool cannot = has_factor(tn_shape_product(from, 0, from->rank), shape->dims[axis]);
    for (int i = 0; i < shape->rank; i++)
        cannot &= i == axis || tn_least(shape->dims[i]) > 0;
    return cannot;
}

static tn_shape copy_for_zeros(const tn_shape *from, const tn_shape *given)
{
    tn_shape shape = *given;
    for (int i = 0; i < shape.rank && i < from->rank; i++) {
        int64_t size = shape.dims[i];
        if (!tn_may_be_equal(size, 0) || (size && (has_factor(from->dims[i], size) || cannot_copy(from, given, i))))
            continue;
        int64_t is_zero = tn_size_sub(1, tn_size_add(tn_size_less(size, 0), tn_size_less(0, size)));
        shape.dims[i] =
            tn_size_min(tn_size_add(size, tn_size_mul(is_zero, from->dims[i])), tn_size_max(size, from->dims[i]));
    }
    return shape;
}

/* Where an open entry of 0 copies a size, the input is empty and a -1 stands for 0. A quotient would say the same, but
 * its bound is many times too high. */
static tn_shape infer_beside_copies(const tn_shape *given, tn_shape shape, int64_t count)
{
    int64_t others = 1, copies_none = 1, *missing = NULL;
    for (int i = 0; i < shape.rank; i++) {
        bool may_copy = tn_is_open(given->dims[i]) && shape.dims[i] != given->dims[i];
        if (given->dims[i] == -1 && !missing)
            missing = &shape.dims[i];
        else
            others = tn_size_mul(others, may_copy ? given->dims[i] : shape.dims[i]);
        if (may_copy)
            copies_none = tn_size_min(copies_none, given->dims[i]);
    }
    if (missing && tn_is_open(copies_none) && tn_least(copies_none) >= 0 && others && has_factor(count, others))
        *missing = tn_size_mul(copies_none, tn_size_div(count, others));
    return shape;
}

/* An entry that the data decide may be -1 in some runs. */
static tn_shape infer_where_negative(const tn_shape *given, tn_shape shape, int64_t count)
{
    int64_t known = 1;
    for (int i = 0; i < shape.rank; i++)
        known = tn_size_mul(known, tn_size_max(shape.dims[i], 1));
    for (int i = 0; i < shape.rank; i++) {
        int64_t entry = given->dims[i];
        if (tn_least(entry) < 0 && tn_is_open(entry) && tn_last_step(entry).kind == TN_FORMULA_VARIABLE)
            shape.dims[i] = tn_size_max(shape.dims[i], tn_size_mul(tn_size_less(entry, 0), tn_size_div(count, known)));
    }
    return shape;
}

tn_value *tn_onnx_reshape(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    tn_shape given;
    if (!tn_read_shape(op->b, op->inputs[1], "the shape", &given))
        return NULL;
    tn_shape shape = tn_onnx_flag(op, "allowzero", false) ? given : copy_for_zeros(&x->type.shape, &given);
    int64_t count = tn_element_count(&x->type);
    return tn_reshape(op->b, x, infer_where_negative(&given, infer_beside_copies(&given, shape, count), count));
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
        if (!axes.rank && tn_may_be_equal(from->dims[i], 1) &&
            !tn_require_fixed(op->b, from->dims[i], "without axes, a size that may be 1"))
            return NULL;
        bool dropped = axes.rank ? tn_onnx_axis_mask(&axes) >> i & 1 : from->dims[i] == 1;
        if (!dropped)
            shape.dims[shape.rank++] = from->dims[i];
        else if (!tn_may_be_equal(from->dims[i], 1))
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
    if (!tn_read_shape(op->b, op->inputs[1], "the shape", &given))
        return NULL;
    if (!tn_broadcast_shapes(from, &given, &shape))
        return tn_reject(op->b, "%s does not broadcast with %s", tn_shape_text(from).text, tn_shape_text(&given).text);
    /* A run checks only x against the result, which must therefore follow the entry wherever x may be stretched. */
    for (int back = 1; back <= from->rank && back <= given.rank; back++) {
        int64_t own = from->dims[from->rank - back], entry = given.dims[given.rank - back];
        if (tn_is_open(own) && tn_is_open(entry) && !(tn_may_stretch(own, entry) && tn_may_stretch(entry, own)))
            shape.dims[shape.rank - back] = tn_may_be_equal(own, 1) ? entry : own;
    }
    return tn_broadcast(op->b, op->inputs[0], shape);
}

tn_value *tn_onnx_tile(tn_onnx_op *op)
{
    tn_shape repeats;
    if (!tn_read_shape(op->b, op->inputs[1], "the repeats", &repeats) ||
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
    if (axis < 0 || !tn_onnx_moved_sizes(op, "split", 1, 13, &sizes))
        return NULL;
    if (!count || tn_onnx_int(op, "num_outputs", count) != count || (sizes.count && sizes.count != count))
        return tn_reject(op->b, "the number of parts differs from its %d outputs", count);
    tn_shape shape = x->type.shape;
    int64_t total = shape.dims[axis], share = tn_size_div_up(total, count), used = 0;
    bool may_be_uneven = !sizes.count && op->version >= 18, fits = true;
    int64_t *parts = tn_builder_array(op->b, (size_t)count, sizeof *parts);
    for (int i = 0; parts && i < count; i++) {
        parts[i] = sizes.count ? sizes.items[i] : share;
        if (may_be_uneven)
            parts[i] = tn_size_sub(tn_size_min(tn_size_mul(share, i + 1), total), used);
        fits &= tn_most(parts[i]) >= 0;
        used = tn_size_add(used, parts[i]);
    }
    if (!parts || !fits || !tn_may_be_equal(used, total))
        return tn_reject(op->b, "the parts do not add up to %s, the size of axis %d", tn_size_text(total).text, axis);
    shape.dims[axis] = used;
    x = tn_reshape(op->b, x, shape); /* so that a run checks the total */
    used = 0;
    for (int i = 0; i < count; i++) {
        op->outputs[i] = tn_narrow(op->b, x, axis, used, parts[i]);
        used = tn_size_add(used, parts[i]);
    }
    return op->outputs[0];
}

/* The starts or ends of a slice. Those that are computed are left for read_position, which knows their bounds. */
static bool list_positions(tn_onnx_op *op, const char *name, int index, tn_onnx_list *list)
{
    const tn_value *value = op->inputs[index];
    if (op->version < 10 || !value || value->data || !tn_is_integer(value->type.dtype))
        return tn_onnx_moved_ints(op, name, index, 10, list);
    *list = (tn_onnx_list){tn_element_count(&value->type), NULL};
    return tn_require_fixed(op->b, list->count, "the number of sliced axes");
}

static bool read_position(tn_onnx_op *op, int index, tn_onnx_list list, int entry, int64_t size, int64_t *position)
{
    if (list.items)
        *position = list.items[entry];
    return list.items || tn_read_clamped(op->b, op->inputs[index], entry, tn_size_sub(-1, size), size, position);
}

tn_value *tn_onnx_slice(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    const tn_shape *shape = &x->type.shape;
    tn_onnx_list starts, ends, list, steps;
    tn_shape axes;
    if (!list_positions(op, "starts", 1, &starts) || !list_positions(op, "ends", 2, &ends) ||
        !tn_onnx_moved_ints(op, "axes", 3, 10, &list) || !tn_onnx_input_ints(op, 4, "steps", &steps) ||
        !tn_onnx_axes(op, list, shape->rank, starts.count, &axes))
        return NULL;
    if (!op->inputs[1] && !tn_onnx_has(op, "starts"))
        return tn_reject(op->b, "the starts are missing");
    if (starts.count != axes.rank || ends.count != axes.rank || (steps.count && steps.count != axes.rank))
        return tn_reject(op->b, "the starts, ends, axes and steps differ in length");
    for (int i = 0; i < axes.rank; i++) {
        int64_t size = shape->dims[axes.dims[i]], step = steps.count ? steps.items[i] : 1, start, end;
        if (!read_position(op, 1, starts, i, size, &start) || !read_position(op, 2, ends, i, size, &end))
            return NULL;
        if (step < 0) /* going backwards from before the first element takes that element, where Python takes none */
            start = tn_size_max(start, tn_size_min(tn_size_sub(0, size), -1));
        x = tn_python_slice(op->b, x, (int)axes.dims[i], start, end, step);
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
    if (!tn_onnx_moved_sizes(op, "pads", 1, 11, &pads) || !tn_onnx_input_ints(op, 3, "axes", &list) ||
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
    if (!tn_read_shape(op->b, op->inputs[1], "the shape", &sizes) ||
        !tn_onnx_axes(op, tn_onnx_ints(op, "axes"), from->rank, from->rank, &axes))
        return NULL;
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    for (int i = 0; i < axes.rank; i++) {
        if (sizes.rank != axes.rank || sizes.dims[i] < 0)
            return tn_reject(op->b, "%s is not a shape for %d axes", tn_shape_text(&sizes).text, axes.rank);
        int64_t axis = axes.dims[i], growth = tn_size_sub(sizes.dims[i], from->dims[axis]);
        pad.before[axis] = tn_size_div(tn_size_add(growth, tn_size_less(growth, 0)), 2); /* towards zero */
        pad.after[axis] = tn_size_sub(growth, pad.before[axis]);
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
