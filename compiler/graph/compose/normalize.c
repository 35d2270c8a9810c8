#include "compiler/graph/compose.h"

#include <inttypes.h>

static tn_value *channel_vector(tn_builder *b, tn_value *vector, const char *what, int64_t channels, tenon_dtype dtype)
{
    if (!tn_may_be_equal(tn_element_count(&vector->type), channels))
        return tn_reject(b, "the %s has shape %s, but the input has %s channels", what,
                         tn_shape_text(&vector->type.shape).text, tn_size_text(channels).text);
    return tn_cast(b, tn_reshape(b, vector, TN_SHAPE(-1)), dtype);
}

tn_value *tn_batch_norm(tn_builder *b, tn_value *x, int axis, tn_value *scale, tn_value *bias, tn_value *mean,
                        tn_value *variance, double epsilon)
{
    if (!x || !mean || !variance)
        return NULL;
    int rank = x->type.shape.rank;
    axis = tn_normalize_axis(b, axis, rank);
    if (axis < 0)
        return NULL;

    /* Constants are combined in double, so that the two vectors are rounded only once. */
    bool constant = mean->data && variance->data && (!scale || scale->data) && (!bias || bias->data);
    tenon_dtype dtype = x->type.dtype, working = constant ? TENON_FLOAT64 : dtype;
    int64_t channels = x->type.shape.dims[axis];
    mean = channel_vector(b, mean, "mean", channels, working);
    variance = channel_vector(b, variance, "variance", channels, working);
    scale = scale ? channel_vector(b, scale, "scale", channels, working) : tn_scalar(b, working, 1);
    bias = bias ? channel_vector(b, bias, "bias", channels, working) : tn_scalar(b, working, 0);

    tn_value *factor = tn_div(b, scale, tn_unary(b, TN_FN_SQRT, tn_affine(b, variance, 1, epsilon)));
    tn_value *shift = tn_sub(b, bias, tn_mul(b, mean, factor));
    tn_value *scaled = tn_mul(b, x, tn_along_axis(b, tn_cast(b, factor, dtype), axis, rank));
    return tn_add(b, scaled, tn_along_axis(b, tn_cast(b, shift, dtype), axis, rank));
}

/* Over the axes from `first` up to but not including `last`. */
static tn_value *normalize_run(tn_builder *b, tn_value *x, int first, int last, bool center, float epsilon)
{
    if (!x)
        return NULL;
    if (last - first == 1)
        return tn_normalize(b, x, first, center, epsilon, NULL, NULL);

    const tn_shape *shape = &x->type.shape;
    tn_shape merged = TN_SHAPE(tn_shape_product(shape, 0, first), tn_shape_product(shape, first, last),
                               tn_shape_product(shape, last, shape->rank));
    if (last == shape->rank)
        merged.rank = 2;
    return tn_reshape(b, tn_normalize(b, tn_reshape(b, x, merged), 1, center, epsilon, NULL, NULL), *shape);
}

tn_value *tn_normalize_axes(tn_builder *b, tn_value *x, uint32_t axes, bool center, float epsilon)
{
    if (!x)
        return NULL;
    int rank = x->type.shape.rank;
    if (axes >> rank)
        return tn_reject(b, "an axis to normalise is outside the input's %d dimensions", rank);

    int count = __builtin_popcount(axes), first = axes ? __builtin_ctz(axes) : rank;
    if (axes >> (first + count) == 0)
        return normalize_run(b, x, first, first + count, center, epsilon);

    tn_shape there = {.rank = rank}, back = {.rank = rank};
    int next_kept = 0, next_normalized = rank - count;
    for (int axis = 0; axis < rank; axis++) {
        int position = axes >> axis & 1 ? next_normalized++ : next_kept++;
        there.dims[position] = axis;
        back.dims[axis] = position;
    }
    return tn_transpose(b, normalize_run(b, tn_transpose(b, x, there), rank - count, rank, center, epsilon), back);
}
