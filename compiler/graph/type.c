#include "compiler/graph/type.h"

#include "compiler/base/limits.h"

#include <inttypes.h>
#include <stdio.h>

int64_t tn_shape_product(const tn_shape *shape, int first, int last)
{
    int64_t product = 1;
    for (int axis = first; axis < last; axis++)
        product *= shape->dims[axis];
    return product;
}

int64_t tn_axes_product(const tn_shape *shape, uint32_t axes)
{
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product *= axes >> axis & 1 ? shape->dims[axis] : 1;
    return product;
}

int64_t tn_element_count(const tn_type *type)
{
    return tn_shape_product(&type->shape, 0, type->shape.rank);
}

size_t tn_type_bytes(const tn_type *type)
{
    return (size_t)tn_element_count(type) * tenon_dtype_size(type->dtype);
}

static bool quant_suits(const tn_type *type)
{
    const tn_quant *quant = type->quant;
    if (!tn_is_integer(type->dtype) || !quant->scales || !quant->zero_points)
        return false;
    if (quant->count == 1)
        return quant->axis == 0;
    return quant->axis >= 0 && quant->axis < type->shape.rank && quant->count == type->shape.dims[quant->axis];
}

tenon_status tn_check_type(const tn_type *type, tenon_error *error)
{
    return tn_check_type_within(type, NULL, error);
}

tenon_status tn_check_type_within(const tn_type *type, const tenon_limits *limits, tenon_error *error)
{
    const tn_shape *shape = &type->shape;
    int64_t bytes = (int64_t)tenon_dtype_size(type->dtype);
    if (!bytes)
        return tn_fail(error, TENON_UNSUPPORTED, "element type %d is not supported", (int)type->dtype);
    if (shape->rank < 0 || shape->rank > tn_limit(limits, TN_LIMIT_RANK))
        return tn_over_limit(error, limits, TN_LIMIT_RANK, "a tensor has %d dimensions", shape->rank);
    int64_t most = tn_limit(limits, TN_LIMIT_TENSOR_BYTES);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size < 0)
            return tn_fail(error, TENON_BAD_MODEL, "shape %s has a negative dimension", tn_shape_text(shape).text);
        if (size > most / bytes)
            return tn_over_limit(error, limits, TN_LIMIT_TENSOR_BYTES, "a tensor of %s is too large",
                                 tn_type_text(type).text);
        bytes *= size ? size : 1;
    }
    if (type->quant && !quant_suits(type))
        return tn_fail(error, TENON_BAD_MODEL, "%" PRId64 " quantisation scales along axis %d do not suit %s",
                       type->quant->count, type->quant->axis, tn_type_text(type).text);
    return TENON_OK;
}

bool tn_same_shape(const tn_shape *a, const tn_shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

bool tn_same_quant(const tn_quant *a, const tn_quant *b)
{
    if (a == b)
        return true;
    if (!a || !b || a->axis != b->axis || a->count != b->count)
        return false;
    for (int64_t i = 0; i < a->count; i++)
        if (a->scales[i] != b->scales[i] || a->zero_points[i] != b->zero_points[i])
            return false;
    return true;
}

bool tn_same_type(const tn_type *a, const tn_type *b)
{
    return a->dtype == b->dtype && tn_same_shape(&a->shape, &b->shape) && tn_same_quant(a->quant, b->quant);
}

bool tn_broadcast_shapes(const tn_shape *a, const tn_shape *b, tn_shape *result)
{
    const tn_shape *shorter = a->rank < b->rank ? a : b;
    tn_shape joined = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t size = shorter->dims[axis];
        int64_t *other = &joined.dims[axis + joined.rank - shorter->rank];
        if (*other == 1)
            *other = size;
        else if (size != 1 && size != *other)
            return false;
    }
    *result = joined;
    return true;
}

bool tn_is_float(tenon_dtype dtype)
{
    return dtype == TENON_FLOAT32 || dtype == TENON_FLOAT16 || dtype == TENON_FLOAT64;
}

bool tn_is_signed(tenon_dtype dtype)
{
    return dtype == TENON_INT8 || dtype == TENON_INT16 || dtype == TENON_INT32 || dtype == TENON_INT64;
}

bool tn_is_integer(tenon_dtype dtype)
{
    return tenon_dtype_size(dtype) && !tn_is_float(dtype) && dtype != TENON_BOOL;
}

bool tn_is_byte(tenon_dtype dtype)
{
    return dtype == TENON_INT8 || dtype == TENON_UINT8;
}

/* The longest prefix and eight 20-digit dimensions come to well under the size of the text. */
static tn_short_text prefixed_shape_text(const char *prefix, const tn_shape *shape)
{
    tn_short_text result;
    char *text = result.text;
    size_t used = (size_t)snprintf(text, sizeof result.text, "%s[", prefix);
    for (int axis = 0; axis < shape->rank && axis < TN_MAX_RANK; axis++)
        used +=
            (size_t)snprintf(text + used, sizeof result.text - used, "%s%" PRId64, axis ? "," : "", shape->dims[axis]);
    (void)snprintf(text + used, sizeof result.text - used, "]");
    return result;
}

tn_short_text tn_shape_text(const tn_shape *shape)
{
    return prefixed_shape_text("", shape);
}

tn_short_text tn_type_text(const tn_type *type)
{
    return prefixed_shape_text(tenon_dtype_name(type->dtype), &type->shape);
}
