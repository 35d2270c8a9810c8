#include "compiler/graph/compose.h"

#include <float.h>
#include <limits.h>
#include <math.h>

tn_value *tn_add(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, TN_FN_ADD, x, y);
}

tn_value *tn_sub(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, TN_FN_SUB, x, y);
}

tn_value *tn_mul(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, TN_FN_MUL, x, y);
}

tn_value *tn_div(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, TN_FN_DIV, x, y);
}

tn_value *tn_with_scalar(tn_builder *b, tn_function function, tn_value *x, double y)
{
    return tn_binary(b, function, x, tn_scalar_like(b, x, y));
}

tn_value *tn_affine(tn_builder *b, tn_value *x, double scale, double offset)
{
    if (scale != 1)
        x = tn_with_scalar(b, TN_FN_MUL, x, scale);
    return offset != 0 ? tn_with_scalar(b, TN_FN_ADD, x, offset) : x;
}

tn_value *tn_reciprocal(tn_builder *b, tn_value *x)
{
    return tn_div(b, tn_scalar_like(b, x, 1), x);
}

tn_value *tn_floor_div(tn_builder *b, tn_value *x, tn_value *y)
{
    tn_value *quotient = tn_div(b, x, y);
    if (!quotient)
        return NULL;
    if (tn_is_float(quotient->type.dtype))
        return tn_unary(b, TN_FN_FLOOR, quotient);
    if (!tn_is_signed(quotient->type.dtype))
        return quotient;

    /* The two remainders differ exactly where truncation has rounded up. */
    tn_value *floored = tn_binary(b, TN_FN_FLOOR_MOD, x, y);
    tn_value *agree = tn_binary(b, TN_FN_EQUAL, floored, tn_binary(b, TN_FN_TRUNC_MOD, x, y));
    return tn_select(b, agree, quotient, tn_with_scalar(b, TN_FN_SUB, quotient, 1));
}

static void range_of(tenon_dtype dtype, double *lowest, double *highest)
{
    if (!tn_is_integer(dtype)) {
        *lowest = -INFINITY;
        *highest = INFINITY;
        return;
    }
    double span = ldexp(1, (int)tenon_dtype_size(dtype) * CHAR_BIT);
    *lowest = tn_is_signed(dtype) ? -span / 2 : 0;
    *highest = *lowest + span - 1;
}

/* Whether a float attribute can hold the bound as precisely as an element would. */
static bool fits_attribute(tenon_dtype dtype, double bound)
{
    if (isinf(bound))
        return true;
    return fabs(bound) <= FLT_MAX && (dtype != TENON_FLOAT64 || (float)bound == bound);
}

tn_value *tn_clamp(tn_builder *b, tn_value *x, double low, double high)
{
    if (!x)
        return NULL;
    tenon_dtype dtype = x->type.dtype;
    double lowest, highest;
    range_of(dtype, &lowest, &highest);
    if (low <= lowest && high >= highest)
        return x;
    if (tn_is_float(dtype) && fits_attribute(dtype, low) && fits_attribute(dtype, high))
        return tn_activation(b, TN_FN_CLAMP, x, (float)low, (float)high);

    if (low > lowest || isnan(low))
        x = tn_with_scalar(b, TN_FN_MAX, x, low > highest ? highest : low);
    if (high < highest || isnan(high))
        x = tn_with_scalar(b, TN_FN_MIN, x, high < lowest ? lowest : high);
    return x;
}

tn_value *tn_relu(tn_builder *b, tn_value *x)
{
    return tn_clamp(b, x, 0, INFINITY);
}
