#include "compiler/graph/type.h"

#include "compiler/base/limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int64_t tn_shape_product(const tn_shape *shape, int first, int last)
{
    int64_t product = 1;
    for (int axis = first; axis < last; axis++)
        product = tn_size_mul(product, shape->dims[axis]);
    return product;
}

int64_t tn_axes_product(const tn_shape *shape, uint32_t axes)
{
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product = tn_size_mul(product, axes >> axis & 1 ? shape->dims[axis] : 1);
    return product;
}

int64_t tn_element_count(const tn_type *type)
{
    return tn_shape_product(&type->shape, 0, type->shape.rank);
}

size_t tn_type_bytes(const tn_type *type)
{
    return (size_t)tn_size_mul(tn_most(tn_element_count(type)), (int64_t)tenon_dtype_size(type->dtype));
}

uint32_t tn_open_axes_of(const tn_shape *shape)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (uint32_t)tn_is_open(shape->dims[axis]) << axis;
    return axes;
}

tn_shape tn_largest_shape(const tn_shape *shape)
{
    tn_shape largest = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        largest.dims[axis] = tn_most(shape->dims[axis]);
    return largest;
}

tn_shape tn_shape_at(const tn_shape *shape, const int64_t *variables)
{
    tn_shape fixed = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        fixed.dims[axis] = tn_size_at(shape->dims[axis], variables);
    return fixed;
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
        if (tn_is_open(size) && tn_most(size) >= 0)
            size = tn_size_max(tn_least(size), 0);
        if (tn_most(size) < 0)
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

bool tn_shapes_may_agree(const tn_shape *a, const tn_shape *b)
{
    bool agree = a->rank == b->rank;
    for (int axis = 0; agree && axis < a->rank; axis++)
        agree = tn_may_be_equal(a->dims[axis], b->dims[axis]);
    return agree;
}

/* Of two that differ and are not 1. Where they must be equal, the one with the tighter bound stands for both. */
static bool broadcast_sizes(int64_t a, int64_t b, int64_t *result)
{
    if (tn_may_stretch(a, b) || tn_may_stretch(b, a))
        *result = !tn_may_stretch(a, b) ? a : (tn_may_stretch(b, a) ? tn_size_max(a, b) : b);
    else if (tn_may_be_equal(a, b))
        *result = !tn_is_open(b) || (tn_is_open(a) && tn_most(b) < tn_most(a)) ? b : a;
    else if (tn_may_be_equal(a, 1) || tn_may_be_equal(b, 1))
        *result = tn_may_be_equal(a, 1) ? b : a;
    else
        return false;
    return true;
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
        else if (size != 1 && size != *other && !broadcast_sizes(*other, size, other))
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

/* Long formulas are cut short. */
static tn_short_text prefixed_shape_text(const char *prefix, const tn_shape *shape)
{
    tn_short_text result;
    const size_t room = sizeof result.text - sizeof "...]";
    size_t used = (size_t)snprintf(result.text, room, "%s[", prefix);
    for (int axis = 0; axis < shape->rank && axis < TN_MAX_RANK; axis++) {
        tn_short_text size = tn_size_text(shape->dims[axis]);
        bool fits = used + strlen(size.text) + (size_t)(shape->rank - axis) * sizeof "..." < room;
        used += (size_t)snprintf(result.text + used, room - used, "%s%s", axis ? "," : "", fits ? size.text : "...");
    }
    (void)snprintf(result.text + used, sizeof result.text - used, "]");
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
