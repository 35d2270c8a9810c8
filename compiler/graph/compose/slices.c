#include "compiler/graph/compose.h"

#include <inttypes.h>

tn_slice_attrs tn_whole_slice(const tn_shape *shape)
{
    tn_slice_attrs slice = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        slice.step[axis] = 1;
        slice.size[axis] = shape->dims[axis];
    }
    return slice;
}

static int64_t python_bound(int64_t bound, int64_t size, int64_t step)
{
    int64_t lowest = step < 0 ? -1 : 0, highest = tn_size_add(size, lowest);
    int64_t from_start = tn_size_min(bound, highest);
    if (tn_least(bound) >= 0 || bound <= -TN_UNBOUNDED)
        return tn_least(bound) >= 0 ? from_start : lowest;
    int64_t from_end = tn_size_max(tn_size_add(bound, size), lowest);
    /* The clamps change nothing, but give a choice between the two its bounds. */
    return tn_size_min(tn_size_max(tn_size_select(tn_size_less(bound, 0), from_end, from_start), lowest), highest);
}

/* This and pick_index narrow an axis that `slice` still takes whole. */
static bool pick_range(tn_builder *b, tn_slice_attrs *slice, int axis, int64_t start, int64_t stop, int64_t step)
{
    if (step == 0)
        return tn_reject(b, "the step along axis %d is 0", axis);
    if (!tn_require_fixed(b, step, "the step of a slice"))
        return false;
    step = tn_size_max(tn_size_min(step, TN_ANY_SIZE), -TN_ANY_SIZE);
    start = python_bound(start, slice->size[axis], step);
    stop = python_bound(stop, slice->size[axis], step);
    int64_t span = tn_size_max(step > 0 ? tn_size_sub(stop, start) : tn_size_sub(start, stop), 0);
    slice->size[axis] = tn_size_div_up(span, step > 0 ? step : -step);
    slice->start[axis] = span ? start : 0;
    slice->step[axis] = tn_most(slice->size[axis]) > 1 ? step : (step > 0 || !tn_is_open(span) ? 1 : -1);
    return true;
}

static bool pick_index(tn_builder *b, tn_slice_attrs *slice, int axis, int64_t index)
{
    int64_t size = slice->size[axis];
    if (tn_most(index) < -tn_most(size) || tn_least(index) >= tn_most(size))
        return tn_reject(b, "index %s is outside axis %d, whose size is %s", tn_size_text(index).text, axis,
                         tn_size_text(size).text);
    slice->start[axis] = tn_size_select(tn_size_less(index, 0), tn_size_add(index, size), index);
    slice->size[axis] = 1;
    return true;
}

tn_value *tn_narrow(tn_builder *b, tn_value *x, int axis, int64_t start, int64_t size)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0)
        return NULL;
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    if (start < 0 || size < 0 || tn_size_less(slice.size[axis], tn_size_add(start, size)) == 1)
        return tn_reject(b, "%s elements from position %s do not fit in axis %d of %s", tn_size_text(size).text,
                         tn_size_text(start).text, axis, tn_shape_text(&x->type.shape).text);
    slice.start[axis] = size ? start : 0;
    slice.size[axis] = size;
    return tn_slice(b, x, &slice);
}

tn_value *tn_take(tn_builder *b, tn_value *x, int axis, int64_t index)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0)
        return NULL;
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    return pick_index(b, &slice, axis, index) ? tn_squeeze(b, tn_slice(b, x, &slice), axis) : NULL;
}

tn_value *tn_python_slice(tn_builder *b, tn_value *x, int axis, int64_t start, int64_t stop, int64_t step)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0)
        return NULL;
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    return pick_range(b, &slice, axis, start, stop, step) ? tn_slice(b, x, &slice) : NULL;
}

tn_value *tn_reverse(tn_builder *b, tn_value *x, int axis)
{
    return tn_python_slice(b, x, axis, INT64_MAX, INT64_MIN, -1);
}

static bool pick_entry(tn_builder *b, tn_slice_attrs *slice, int axis, const tn_strided_slice_spec *spec, int entry)
{
    if (spec->shrink_mask >> entry & 1)
        return pick_index(b, slice, axis, spec->begin[entry]);
    int64_t step = spec->stride[entry];
    int64_t open_start = step > 0 ? INT64_MIN : INT64_MAX, open_stop = step > 0 ? INT64_MAX : INT64_MIN;
    return pick_range(b, slice, axis, spec->begin_mask >> entry & 1 ? open_start : spec->begin[entry],
                      spec->end_mask >> entry & 1 ? open_stop : spec->end[entry], step);
}

/* Counts past TN_MAX_RANK, so that the caller checks once. */
static void append_dim(tn_shape *shape, int64_t size)
{
    if (shape->rank < TN_MAX_RANK)
        shape->dims[shape->rank] = size;
    shape->rank++;
}

tn_value *tn_strided_slice(tn_builder *b, tn_value *x, const tn_strided_slice_spec *spec)
{
    if (!x)
        return NULL;
    if (spec->count < 0 || spec->count > (int)TN_COUNT(spec->begin))
        return tn_reject(b, "the slice has %d entries", spec->count);
    uint32_t entries = (1U << spec->count) - 1, ellipsis = spec->ellipsis_mask & entries;
    if (ellipsis & (ellipsis - 1))
        return tn_reject(b, "the slice has more than one ellipsis");
    int rank = x->type.shape.rank, indexed = __builtin_popcount(entries & ~ellipsis & ~spec->new_axis_mask);
    if (indexed > rank)
        return tn_reject(b, "the slice indexes %d axes, but the input has %d", indexed, rank);
    if (!ellipsis)
        ellipsis = 1U << spec->count;

    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    tn_shape shape = {0};
    for (int entry = 0, axis = 0; (entries | ellipsis) >> entry; entry++) {
        if (ellipsis >> entry & 1) {
            for (int i = indexed; i < rank; i++)
                append_dim(&shape, slice.size[axis++]);
        } else if (spec->new_axis_mask >> entry & 1) {
            append_dim(&shape, 1);
        } else {
            if (!pick_entry(b, &slice, axis, spec, entry))
                return NULL;
            if (!(spec->shrink_mask >> entry & 1))
                append_dim(&shape, slice.size[axis]);
            axis++;
        }
    }
    if (shape.rank > TN_MAX_RANK)
        return tn_refuse(b, "the result has more than %d dimensions", TN_MAX_RANK);
    return tn_reshape(b, tn_slice(b, x, &slice), shape);
}
