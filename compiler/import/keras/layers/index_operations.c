/* The operations between layers that pick parts of a tensor. They are named as in math_operations.c. */
#include "compiler/import/keras/call.h"

static int own_axis(const tn_keras_call *call)
{
    return (int)tn_keras_integer(call, "axis", 0);
}

/* NumPy's functions work on the flattened array when they have no axis. TensorFlow's default to the first. */
static tn_value *flattened_without_axis(const tn_keras_call *call, tn_value *x)
{
    bool flatten = call->k->version >= TN_KERAS_3 && !tn_keras_option(call, "axis");

    return flatten ? tn_reshape(call->b, x, TN_SHAPE(-1)) : x;
}

/* Keras 3 lists where the parts start; TensorFlow lists their sizes, of which one may be -1. */
static int64_t part_end(const tn_keras_call *call, const tn_shape *list, int part, int64_t start, int64_t total)
{
    if (call->k->version >= TN_KERAS_3)
        return part < list->rank ? list->dims[part] : total;
    if (list->dims[part] >= 0)
        return tn_size_add(start, list->dims[part]);
    for (int i = part + 1; i < list->rank; i++)
        total = tn_size_sub(total, list->dims[i]);
    return total;
}

static tn_value *split(tn_keras_call *call, tn_value *x)
{
    int axis = tn_normalize_axis(call->b, own_axis(call), tn_keras_rank(x));
    bool even = tn_json_is_number(call->arguments[1]);
    tn_shape list = tn_keras_shape(call, "indices_or_sections");
    int64_t count = even ? list.dims[0] : list.rank + (call->k->version >= TN_KERAS_3);
    tn_keras_tensors parts = {0};

    if (axis < 0)
        return NULL;
    tn_shape whole = x->type.shape;
    int64_t total = whole.dims[axis], each = even && count > 0 ? tn_size_div(total, count) : 0, start = 0;
    whole.dims[axis] = even ? tn_size_mul(each, count) : total;
    if (count < 1 || (even && (count > tn_most(total) || !tn_may_be_equal(whole.dims[axis], total))))
        return tn_reject(call->b, "axis %d of %s does not divide into its parts", axis,
                         tn_shape_text(&x->type.shape).text);
    x = tn_reshape(call->b, x, whole);
    for (int i = 0; i < count; i++) {
        int64_t end = even ? tn_size_add(start, each) : part_end(call, &list, i, start, total);
        tn_keras_tensor part = {.value = tn_python_slice(call->b, x, axis, start, end, 1)};
        if (!part.value || !TN_KERAS_PUSH(call->k, &parts, part))
            return NULL;
        start = end;
    }
    return tn_keras_return_all(call, parts);
}

static tn_value *take(tn_keras_call *call, tn_value *x)
{
    tn_value *indices = tn_keras_value(call, call->arguments[1], TENON_INT32);
    int batch_dims = (int)tn_keras_integer(call, "batch_dims", 0);

    if (batch_dims != 0)
        return tn_batch_gather(call->b, x, indices, (int)tn_keras_integer(call, "axis", batch_dims), batch_dims);
    return tn_gather(call->b, flattened_without_axis(call, x), indices, own_axis(call));
}

static int64_t slice_bound(const tn_keras_call *call, json_object *value, int64_t absent)
{
    return value ? tn_keras_extents(call, value, "an index").dims[0] : absent;
}

static bool add_index(const tn_keras_call *call, json_object *index, tn_strided_slice_spec *spec)
{
    int i = spec->count++;
    uint32_t bit = 1u << i;

    spec->stride[i] = slice_bound(call, tn_json_member(index, "step"), 1);
    if (!index) {
        spec->new_axis_mask |= bit;
    } else if (tn_json_is_text(tn_json_member(index, "class_name"), "__ellipsis__")) {
        spec->ellipsis_mask |= bit;
    } else if (json_object_is_type(index, json_type_int)) {
        spec->begin[i] = slice_bound(call, index, 0);
        spec->end[i] = spec->begin[i] + 1;
        spec->shrink_mask |= bit;
    } else if (json_object_is_type(index, json_type_object) && json_object_object_get_ex(index, "stop", NULL)) {
        spec->begin[i] = slice_bound(call, tn_json_member(index, "start"), 0);
        spec->end[i] = slice_bound(call, tn_json_member(index, "stop"), 0);
        spec->begin_mask |= tn_json_member(index, "start") ? 0 : bit;
        spec->end_mask |= tn_json_member(index, "stop") ? 0 : bit;
    } else {
        return false;
    }
    return true;
}

static tn_value *get_item(tn_keras_call *call, tn_value *x)
{
    json_object *key = call->arguments[1];
    bool several = tn_json_is_list(key) && !tn_keras_is_reference(key);
    tn_strided_slice_spec spec = {0};

    for (size_t i = 0; i < (several ? tn_json_count(key) : 1); i++)
        if (i == TN_COUNT(spec.begin) || !add_index(call, several ? tn_json_item(key, i) : key, &spec))
            return tn_refuse(call->b, "only integers, slices, None and ... are supported as indices");
    return tn_strided_slice(call->b, x, &spec);
}

static tn_value *strided_slice(tn_keras_call *call, tn_value *x)
{
    tn_shape begin = tn_keras_shape(call, "begin"), end = tn_keras_shape(call, "end");
    tn_shape strides = tn_keras_list(call, "strides");
    tn_strided_slice_spec spec = {
        .count = begin.rank,
        .begin_mask = (uint32_t)tn_keras_integer(call, "begin_mask", 0),
        .end_mask = (uint32_t)tn_keras_integer(call, "end_mask", 0),
        .ellipsis_mask = (uint32_t)tn_keras_integer(call, "ellipsis_mask", 0),
        .new_axis_mask = (uint32_t)tn_keras_integer(call, "new_axis_mask", 0),
        .shrink_mask = (uint32_t)tn_keras_integer(call, "shrink_axis_mask", 0),
    };

    if (end.rank != begin.rank || (strides.rank && strides.rank != begin.rank))
        return tn_reject(call->b, "begin, end and strides must have one length");
    for (int i = 0; i < spec.count; i++) {
        spec.begin[i] = begin.dims[i];
        spec.end[i] = end.dims[i];
        spec.stride[i] = strides.rank ? strides.dims[i] : 1;
    }
    return tn_strided_slice(call->b, x, &spec);
}

/* A size of -1 takes the rest. */
static tn_value *slice(tn_keras_call *call, tn_value *x)
{
    tn_shape begin = tn_keras_shape(call, "begin"), size = tn_keras_shape(call, "size");

    if (begin.rank != tn_keras_rank(x) || size.rank != begin.rank)
        return tn_reject(call->b, "it needs a start and a size for each axis");
    for (int i = 0; x && i < begin.rank; i++)
        x = tn_narrow(call->b, x, i, begin.dims[i],
                      size.dims[i] == -1 ? tn_size_sub(tn_keras_dim(x, i), begin.dims[i]) : size.dims[i]);
    return x;
}

static tn_value *unstack(tn_keras_call *call, tn_value *x)
{
    int axis = tn_axis_of(call->b, x, own_axis(call));
    tn_keras_tensors parts = {0};

    if (axis < 0)
        return NULL;
    tn_shape shape = x->type.shape;
    shape.dims[axis] = tn_keras_integer(call, "num", shape.dims[axis]);
    if (!tn_require_fixed(call->b, shape.dims[axis], "the number of parts"))
        return NULL;
    x = tn_reshape(call->b, x, shape);
    for (int64_t i = 0; i < shape.dims[axis]; i++) {
        tn_keras_tensor part = {.value = tn_take(call->b, x, axis, i)};
        if (!part.value || !TN_KERAS_PUSH(call->k, &parts, part))
            return NULL;
    }
    return tn_keras_return_all(call, parts);
}

static tn_value *roll(tn_keras_call *call, tn_value *x)
{
    tn_shape shifts = tn_keras_shape(call, "shift"), axes = tn_keras_list(call, "axis");

    if (axes.rank == 0 || (shifts.rank != axes.rank && shifts.rank != 1))
        return tn_refuse(call->b, "only a shift for each of some listed axes is supported");
    for (int i = 0; i < axes.rank; i++) {
        int axis = tn_axis_of(call->b, x, axes.dims[i]);
        int64_t size = axis < 0 ? 0 : tn_keras_dim(x, axis);
        int64_t shift = tn_size_mod(shifts.dims[shifts.rank > 1 ? i : 0], tn_size_max(size, 1));
        /* This changes nothing, but bounds both parts. */
        shift = tn_size_max(tn_size_min(shift, size), 0);
        if (shift) {
            int64_t rest = tn_size_sub(size, shift);
            tn_value *parts[] = {tn_narrow(call->b, x, axis, rest, shift), tn_narrow(call->b, x, axis, 0, rest)};
            x = tn_concat(call->b, parts, 2, axis);
        }
    }
    return x;
}

const tn_keras_class tn_keras_index_operations[] = {
    {"Split split", split, .parameters = "x indices_or_sections|num_or_size_splits axis"},
    {"Take gather compat.v1.gather", take, .parameters = "x indices axis batch_dims"},
    {"GetItem __operators__.getitem", get_item, .parameters = "x key|slice_spec"},
    {"strided_slice", strided_slice,
     .parameters = "x begin end strides begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"},
    {"Slice slice", slice, .parameters = "x begin|start_indices size|shape"},
    {"Unstack unstack", unstack, .parameters = "x num axis"},
    {"Roll roll", roll, .parameters = "x shift axis"},
    {0},
};
