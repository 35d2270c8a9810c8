/* The operations between layers that move or retype elements. They are named as in math_operations.c. */
#include "compiler/import/keras/call.h"

static tn_shape integers(const tn_keras_call *call, const char *name)
{
    return tn_keras_integers(call, tn_keras_option(call, name), name);
}

static int axis_or(const tn_keras_call *call, int absent)
{
    return (int)tn_keras_integer(call, "axis", absent);
}

/* NumPy's functions work on the flattened array when they have no axis. TensorFlow's default to the first. */
static tn_value *flattened_without_axis(const tn_keras_call *call, tn_value *x)
{
    bool flatten = call->k->version >= TN_KERAS_3 && !tn_keras_option(call, "axis");

    return flatten ? tn_reshape(call->b, x, TN_SHAPE(-1)) : x;
}

tn_value *tn_keras_cast_to(const tn_keras_call *call, tn_value *x, const char *key, tenon_dtype absent)
{
    json_object *option = tn_keras_option(call, key);
    tenon_dtype dtype = option ? tn_keras_dtype(tn_json_text(option)) : absent;

    if (!dtype || dtype == TENON_FLOAT16 || dtype == TENON_FLOAT64)
        return tn_refuse(call->b, "%s=%.80s is not supported", key, json_object_to_json_string(option));
    return tn_cast(call->b, x, dtype);
}

static tn_value *cast(tn_keras_call *call, tn_value *x)
{
    return tn_keras_cast_to(call, x, "dtype", x->type.dtype);
}

static tn_value *shape_of(tn_keras_call *call, tn_value *x)
{
    return tn_keras_cast_to(call, tn_shape_of(call->b, x, TENON_INT64), "out_type", TENON_INT32);
}

static tn_value *filled_like(tn_keras_call *call, tn_value *x)
{
    tn_value *filled = tn_filled(call->b, x->type.dtype, x->type.shape, call->layer->type->variant);

    return tn_keras_cast_to(call, filled, "dtype", x->type.dtype);
}

static tn_value *one_hot(tn_keras_call *call, tn_value *x)
{
    tn_value *indices = x->type.dtype == TENON_INT64 ? x : tn_cast(call->b, x, TENON_INT32);
    tn_value *hot = tn_one_hot(call->b, indices, tn_keras_size(call, "depth"), axis_or(call, -1));

    return tn_keras_cast_to(call, hot, "dtype", TENON_FLOAT32);
}

static tn_value *reshape(tn_keras_call *call, tn_value *x)
{
    return tn_reshape(call->b, x, integers(call, "shape"));
}

static tn_value *broadcast_to(tn_keras_call *call, tn_value *x)
{
    return tn_broadcast(call->b, x, integers(call, "shape"));
}

static tn_value *expand_dims(tn_keras_call *call, tn_value *x)
{
    return tn_unsqueeze(call->b, x, axis_or(call, 0));
}

static tn_value *squeeze(tn_keras_call *call, tn_value *x)
{
    json_object *listed = tn_keras_option(call, "axis");
    uint32_t axes = listed ? tn_keras_axes(call, listed, x) : 0;
    tn_shape shape = x->type.shape;

    for (int i = shape.rank - 1; i >= 0; i--)
        if (listed ? axes >> i & 1 : shape.dims[i] == 1)
            x = tn_squeeze(call->b, x, i);
    return x;
}

static tn_value *transpose(tn_keras_call *call, tn_value *x)
{
    tn_shape order = integers(call, "axes");
    int rank = tn_keras_rank(x);

    for (int i = 0; i < order.rank; i++)
        order.dims[i] = tn_normalize_axis(call->b, order.dims[i], rank);
    for (; !tn_keras_option(call, "axes") && order.rank < rank; order.rank++)
        order.dims[order.rank] = rank - 1 - order.rank;
    return tn_transpose(call->b, x, order);
}

static tn_value *flip(tn_keras_call *call, tn_value *x)
{
    json_object *listed = tn_keras_option(call, "axis");
    uint32_t axes = listed ? tn_keras_axes(call, listed, x) : ~0u;

    for (int i = tn_keras_rank(x) - 1; i >= 0; i--)
        if (axes >> i & 1)
            x = tn_reverse(call->b, x, i);
    return x;
}

static tn_value *tile(tn_keras_call *call, tn_value *x)
{
    tn_shape given = integers(call, "repeats"), repeats = {.rank = tn_keras_rank(x)};

    if (given.rank > repeats.rank)
        return tn_refuse(call->b, "more repeats than dimensions are not supported");
    for (int i = 0; i < repeats.rank; i++)
        repeats.dims[i] = i < repeats.rank - given.rank ? 1 : given.dims[i - (repeats.rank - given.rank)];
    return tn_tile(call->b, x, repeats);
}

static tn_value *repeat(tn_keras_call *call, tn_value *x)
{
    if (tn_json_is_list(tn_keras_option(call, "repeats")))
        return tn_refuse(call->b, "a list of repeats is not supported");
    if (!tn_keras_option(call, "axis"))
        x = tn_reshape(call->b, x, TN_SHAPE(-1));
    return tn_repeat(call->b, x, axis_or(call, 0), tn_keras_size(call, "repeats"));
}

/* The variant asks for a new axis. */
static tn_value *join(tn_keras_call *call, tn_value *x)
{
    size_t count = tn_json_count(call->arguments[0]);
    tn_value **parts = tn_keras_array(call->k, count, sizeof *parts);
    tn_keras_leaves tensors = tn_keras_leaves_of(call->k, call->arguments[0]);

    if (!parts || count == 0)
        return tn_reject(call->b, "it needs a list of tensors");
    for (size_t i = 0; !x && i < tensors.count; i++)
        if (tn_keras_is_reference(tensors.items[i].reference))
            x = tn_keras_resolve(call, tensors.items[i].reference).value;
    for (size_t i = 0; i < count; i++)
        parts[i] = tn_keras_value(call, tn_json_item(call->arguments[0], i), x ? x->type.dtype : 0);
    return (call->layer->type->variant ? tn_stack : tn_concat)(call->b, parts, (int)count, axis_or(call, 0));
}

/* Keras 3 lists where the parts start; TensorFlow lists their sizes, of which one may be -1. */
static int64_t part_end(const tn_keras_call *call, const tn_shape *list, int part, int64_t start, int64_t total)
{
    if (call->k->version >= TN_KERAS_3)
        return part < list->rank ? list->dims[part] : total;
    if (list->dims[part] >= 0)
        return start + list->dims[part];
    for (int i = part + 1; i < list->rank; i++)
        total -= list->dims[i];
    return total;
}

static tn_value *split(tn_keras_call *call, tn_value *x)
{
    int axis = tn_normalize_axis(call->b, axis_or(call, 0), tn_keras_rank(x));
    bool even = tn_json_is_number(call->arguments[1]);
    tn_shape list = integers(call, "indices_or_sections");
    int64_t count = even ? list.dims[0] : list.rank + (call->k->version >= TN_KERAS_3);
    tn_keras_tensors parts = {0};

    if (axis < 0)
        return NULL;
    int64_t total = tn_keras_dim(x, axis), start = 0;
    if (count < 1 || (even && (count > total || total % count != 0)))
        return tn_reject(call->b, "axis %d of %s does not divide into its parts", axis,
                         tn_shape_text(&x->type.shape).text);
    for (int i = 0; i < count; i++) {
        int64_t end = even ? start + total / count : part_end(call, &list, i, start, total);
        tn_keras_tensor part = {.value = tn_python_slice(call->b, x, axis, start, end, 1)};
        if (!part.value || !TN_KERAS_PUSH(call->k, &parts, part))
            return NULL;
        start = end;
    }
    return tn_keras_return_all(call, parts);
}

static tn_value *pad(tn_keras_call *call, tn_value *x)
{
    static const tn_pad_mode modes[] = {TN_PAD_CONSTANT, TN_PAD_REFLECT, TN_PAD_SYMMETRIC};
    int mode = tn_keras_choice(call, "mode", "constant|CONSTANT reflect|REFLECT symmetric|SYMMETRIC");
    json_object *widths = tn_keras_option(call, "pad_width"), *fill = tn_keras_option(call, "constant_values");

    if (mode < 0)
        return NULL;
    tn_pad_attrs attrs = {.mode = modes[mode]};
    for (int i = 0; i < tn_keras_rank(x); i++) {
        tn_shape sides = tn_keras_integers(call, tn_json_item(widths, tn_json_count(widths) == 1 ? 0 : i), "pad_width");
        if (sides.rank != 2 || sides.dims[0] < 0 || sides.dims[1] < 0)
            return tn_refuse(call->b, "only a pair of widths for each axis is supported");
        attrs.before[i] = sides.dims[0];
        attrs.after[i] = sides.dims[1];
    }
    return tn_pad(call->b, x, &attrs, fill && mode == 0 ? tn_keras_value(call, fill, x->type.dtype) : NULL);
}

static tn_value *take(tn_keras_call *call, tn_value *x)
{
    tn_value *indices = tn_keras_value(call, call->arguments[1], TENON_INT32);

    if (tn_keras_integer(call, "batch_dims", 0) != 0)
        return tn_refuse(call->b, "batch_dims is not supported");
    return tn_gather(call->b, flattened_without_axis(call, x), indices, axis_or(call, 0));
}

static int64_t slice_bound(const tn_keras_call *call, json_object *value, int64_t absent)
{
    return value ? tn_keras_integers(call, value, "an index").dims[0] : absent;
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

/* The variant asks for depth to space. */
static tn_value *shuffle_blocks(tn_keras_call *call, tn_value *x)
{
    return (call->layer->type->variant ? tn_depth_to_space : tn_space_to_depth)(
        call->b, x, tn_keras_size(call, "block_size"), tn_keras_channels_last(call), false);
}

const tn_keras_class tn_keras_shape_operations[] = {
    {"Cast ConvertToTensor cast convert_to_tensor", cast, .parameters = "x dtype dtype_hint"},
    {"StopGradient Copy identity stop_gradient", tn_keras_identity, .parameters = "x"},
    {"shape compat.v1.shape", shape_of, .parameters = "x out_type"},
    {"ZerosLike zeros_like", filled_like, 0, .parameters = "x dtype"},
    {"OnesLike ones_like", filled_like, 1, .parameters = "x dtype"},
    {"OneHot one_hot", one_hot, .parameters = "x depth|num_classes axis dtype"},
    {"Reshape reshape", reshape, .parameters = "x shape|newshape"},
    {"BroadcastTo broadcast_to", broadcast_to, .parameters = "x shape"},
    {"ExpandDims expand_dims", expand_dims, .parameters = "x axis"},
    {"Squeeze squeeze compat.v1.squeeze", squeeze, .parameters = "x axis"},
    {"Transpose transpose compat.v1.transpose", transpose, .parameters = "x axes|perm"},
    {"Flip reverse", flip, .parameters = "x axis"},
    {"Tile tile", tile, .parameters = "x repeats|multiples"},
    {"Repeat repeat", repeat, .parameters = "x repeats axis"},
    {"Concatenate concat", join, false, TN_KERAS_MANY_INPUTS, .parameters = "xs|x axis"},
    {"Stack stack", join, true, TN_KERAS_MANY_INPUTS, .parameters = "xs|x axis"},
    {"Split split", split, .parameters = "x indices_or_sections|num_or_size_splits axis"},
    {"Pad pad compat.v1.pad", pad, .parameters = "x constant_values pad_width|paddings mode"},
    {"Take gather compat.v1.gather", take, .parameters = "x indices axis batch_dims"},
    {"GetItem __operators__.getitem", get_item, .parameters = "x key|slice_spec"},
    {"nn.depth_to_space", shuffle_blocks, true, .parameters = "x block_size data_format"},
    {"nn.space_to_depth", shuffle_blocks, false, .parameters = "x block_size data_format"},
    {"Resize image.resize", tn_keras_resize_operation,
     .parameters = "images size method|interpolation antialias crop_to_aspect_ratio data_format fill_mode fill_value"},
    {0},
};
