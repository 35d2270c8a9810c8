/* Reads a call's options and literal arguments. */
#include "compiler/graph/ports.h"
#include "compiler/import/keras/call.h"

json_object *tn_keras_option(const tn_keras_call *call, const char *key)
{
    return call->layer->operation ? tn_keras_plain(tn_keras_argument(call, key))
                                  : tn_json_member(call->layer->config, key);
}

bool tn_keras_is_off(json_object *value)
{
    return !value || (json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value));
}

static void reject_value(const tn_keras_call *call, const char *what, json_object *value, const char *expected)
{
    tn_reject(call->b, "%s is %.80s, but must be %s", what, json_object_to_json_string(value), expected);
}

bool tn_keras_flag(const tn_keras_call *call, const char *key, bool absent)
{
    json_object *value = tn_keras_option(call, key);

    if (value && !json_object_is_type(value, json_type_boolean) && !json_object_is_type(value, json_type_int))
        reject_value(call, key, value, "true or false");
    return value ? json_object_get_boolean(value) : absent;
}

double tn_keras_real(const tn_keras_call *call, const char *key, double absent)
{
    json_object *value = tn_keras_option(call, key);

    if (tn_json_is_number(value))
        return json_object_get_double(value);
    if (value)
        reject_value(call, key, value, "a number");
    return absent;
}

/* Keeping integers within 32 bits lets callers multiply two of them without a check. */
static int64_t narrowed(const tn_keras_call *call, json_object *value, const char *what, int64_t number)
{
    if (tn_is_open(number) || (number >= -INT32_MAX && number <= INT32_MAX))
        return number;
    reject_value(call, what, value, "within 32 bits");
    return 1;
}

static int64_t read_integer(const tn_keras_call *call, json_object *value, const char *what, bool may_be_open)
{
    value = tn_keras_plain(value);
    int64_t number = json_object_get_int64(value);

    if (tn_keras_is_reference(value)) {
        tn_value *tensor = tn_keras_resolve(call, value).value;
        if (may_be_open ? !tn_read_size(call->b, tensor, what, &number)
                        : !tn_require_integer(call->b, tensor, what, &number))
            return 1;
    } else if (!tn_json_is_number(value) || json_object_get_double(value) != (double)number) {
        reject_value(call, what, value, "an integer");
        return 1;
    }
    return narrowed(call, value, what, number);
}

int64_t tn_keras_integer(const tn_keras_call *call, const char *key, int64_t absent)
{
    json_object *value = tn_keras_option(call, key);

    return value ? read_integer(call, value, key, false) : absent;
}

int64_t tn_keras_extent(const tn_keras_call *call, const char *key, int64_t absent)
{
    json_object *value = tn_keras_option(call, key);

    return value ? read_integer(call, value, key, true) : absent;
}

int64_t tn_keras_size(const tn_keras_call *call, const char *key)
{
    int64_t size = tn_keras_integer(call, key, 0);

    if (size < 1)
        reject_value(call, key, tn_keras_option(call, key), "at least 1");
    return size < 1 ? 1 : size;
}

int tn_keras_choice(const tn_keras_call *call, const char *key, const char *words)
{
    json_object *value = tn_keras_option(call, key);
    int index = value ? tn_word_index(words, tn_json_text(value)) : 0;

    if (index < 0)
        tn_refuse(call->b, "the option %s=%.80s is not supported", key, json_object_to_json_string(value));
    return index;
}

static tn_shape read_list(const tn_keras_call *call, json_object *value, const char *what, bool may_be_open)
{
    tn_shape list = {0};

    if (tn_keras_is_reference(value)) {
        tn_value *tensor = tn_keras_resolve(call, value).value;
        if (may_be_open ? !tn_read_shape(call->b, tensor, what, &list) : !tn_require_list(call->b, tensor, what, &list))
            return TN_SCALAR;
        for (int i = 0; i < list.rank; i++)
            list.dims[i] = narrowed(call, value, what, list.dims[i]);
        return list;
    }
    if (value && !tn_json_is_list(value))
        return TN_SHAPE(read_integer(call, value, what, may_be_open));
    if (tn_json_count(value) > TN_MAX_RANK) {
        tn_reject_over(call->b, TN_LIMIT_RANK, "%s has too many entries", what);
        return list;
    }
    for (; (size_t)list.rank < tn_json_count(value); list.rank++)
        list.dims[list.rank] = read_integer(call, tn_json_item(value, list.rank), what, may_be_open);
    return list;
}

tn_shape tn_keras_integers(const tn_keras_call *call, json_object *value, const char *what)
{
    return read_list(call, value, what, false);
}

tn_shape tn_keras_extents(const tn_keras_call *call, json_object *value, const char *what)
{
    return read_list(call, value, what, true);
}

tn_shape tn_keras_shape(const tn_keras_call *call, const char *key)
{
    return tn_keras_extents(call, tn_keras_option(call, key), key);
}

tn_shape tn_keras_list(const tn_keras_call *call, const char *key)
{
    return tn_keras_integers(call, tn_keras_option(call, key), key);
}

tn_shape tn_keras_sizes(const tn_keras_call *call, const char *key, int count)
{
    json_object *value = tn_keras_option(call, key);
    tn_shape given = tn_keras_integers(call, value, key), sizes = {.rank = count};

    for (int i = 0; i < count; i++) {
        sizes.dims[i] = value ? given.dims[given.rank == 1 ? 0 : i] : 1;
        if (sizes.dims[i] < 1 || given.rank > count) {
            reject_value(call, key, value, "one positive size for each axis");
            sizes.dims[i] = 1;
        }
    }
    return sizes;
}

uint32_t tn_keras_axes(const tn_keras_call *call, json_object *value, const tn_value *x)
{
    tn_shape list = value ? tn_keras_integers(call, value, "axis") : TN_SHAPE(-1);
    uint32_t axes = 0;

    for (int i = 0; i < list.rank; i++) {
        int axis = tn_normalize_axis(call->b, list.dims[i], tn_keras_rank(x));
        if (axis >= 0)
            axes |= 1u << axis;
    }
    return axes;
}

bool tn_keras_channels_last(const tn_keras_call *call)
{
    return tn_keras_choice(call, "data_format", "channels_last|NHWC channels_first|NCHW") == 0;
}

bool tn_keras_expect_rank(const tn_keras_call *call, const tn_value *x, int least, int most)
{
    if (!x)
        return false;
    if (tn_keras_rank(x) >= least && tn_keras_rank(x) <= most)
        return true;
    tn_reject(call->b, "its input has shape %s, but needs %s%d dimensions", tn_shape_text(&x->type.shape).text,
              least == most              ? ""
              : tn_keras_rank(x) < least ? "at least "
                                         : "at most ",
              tn_keras_rank(x) < least ? least : most);
    return false;
}

/* ---- Literal values ---- */

/* The type that holds all of a literal: that of any tensor in it, else float if any number has a point. */
static tenon_dtype literal_dtype(const tn_keras_call *call, json_object *value, tenon_dtype dtype)
{
    value = tn_keras_plain(value);
    if (tn_keras_is_reference(value)) {
        const tn_value *tensor = tn_keras_resolve(call, value).value;
        return tensor ? tensor->type.dtype : dtype;
    }
    if (json_object_is_type(value, json_type_double))
        return TENON_FLOAT32;
    if (json_object_is_type(value, json_type_int) && (!dtype || dtype == TENON_BOOL))
        return TENON_INT32;
    if (json_object_is_type(value, json_type_boolean) && !dtype)
        return TENON_BOOL;
    for (size_t i = 0; i < tn_json_count(value); i++)
        dtype = literal_dtype(call, tn_json_item(value, i), dtype);
    return dtype;
}

static bool is_scalar(json_object *value)
{
    return tn_json_is_number(value) || json_object_is_type(value, json_type_boolean);
}

static tn_value *literal_vector(const tn_keras_call *call, json_object *list, tenon_dtype dtype)
{
    void *data = NULL;
    tn_value *vector = tn_blank_constant(call->b, dtype, TN_SHAPE((int64_t)tn_json_count(list)), &data);

    for (size_t i = 0; vector && i < tn_json_count(list); i++)
        tn_store_real(dtype, data, (int64_t)i, json_object_get_double(tn_json_item(list, i)));
    return vector;
}

static tn_value *literal(const tn_keras_call *call, json_object *value, tenon_dtype dtype)
{
    value = tn_keras_plain(value);
    size_t count = tn_json_count(value), scalars = 0;

    if (tn_keras_is_reference(value))
        return tn_cast(call->b, tn_keras_resolve(call, value).value, dtype);
    if (is_scalar(value))
        return tn_scalar(call->b, dtype, json_object_get_double(value));
    if (!tn_json_is_list(value)) {
        reject_value(call, "an argument", value, "a tensor or numbers");
        return NULL;
    }
    while (scalars < count && is_scalar(tn_json_item(value, scalars)))
        scalars++;
    if (scalars == count)
        return literal_vector(call, value, dtype);

    tn_value **parts = tn_keras_array(call->k, count, sizeof *parts);
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = literal(call, tn_json_item(value, i), dtype);
    return parts ? tn_stack(call->b, parts, (int)count, 0) : NULL;
}

tn_value *tn_keras_value(const tn_keras_call *call, json_object *value, tenon_dtype hint)
{
    tenon_dtype dtype = literal_dtype(call, value, hint);

    return literal(call, value, dtype ? dtype : TENON_INT32);
}
