/* The normalisations. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>

static float read_epsilon(tn_onnx_op *op)
{
    return tn_onnx_float(op, "epsilon", 1e-5F);
}

tn_value *tn_onnx_batch_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_onnx_ignore(op, "momentum");
    tn_onnx_ignore(op, "is_test"); /* before opset 14, asking for more outputs is what selects training */
    if (tn_onnx_flag(op, "training_mode", false))
        return tn_refuse(b, "training mode is not supported; export the model for inference");
    const tn_type *type = &op->inputs[0]->type;
    tn_value *x = tn_onnx_widen(b, op->inputs[0]), *vectors[4];
    if (!x || !tn_onnx_rank(op, 0, 1, TN_MAX_RANK))
        return NULL;
    for (int i = 0; i < 4; i++)
        vectors[i] = tn_reshape(b, tn_cast(b, op->inputs[i + 1], x->type.dtype), TN_SHAPE(-1));
    /* Without `spatial`, every element of a sample has statistics of its own. */
    bool per_element = !tn_onnx_flag(op, "spatial", true) && op->inputs[1]->type.shape.rank > 1;
    if (per_element || type->shape.rank == 1)
        x = tn_onnx_as_matrix(b, x, 1);
    x = tn_batch_norm(b, x, 1, vectors[0], vectors[1], vectors[2], vectors[3], read_epsilon(op));
    return tn_cast(b, tn_reshape(b, x, type->shape), type->dtype);
}

/* Applies inputs 1 and 2, a scale and a bias for each position along axis 1. */
static tn_value *scale_channels(tn_onnx_op *op, tn_value *x)
{
    if (!x)
        return NULL;
    tn_builder *b = op->b;
    int rank = x->type.shape.rank;
    tn_shape channels = TN_SHAPE(x->type.shape.dims[1]);
    x = tn_mul(b, x, tn_along_axis(b, tn_reshape(b, op->inputs[1], channels), 1, rank));
    return tn_add(b, x, tn_along_axis(b, tn_reshape(b, op->inputs[2], channels), 1, rank));
}

tn_value *tn_onnx_instance_norm(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    if (!tn_onnx_rank(op, 0, 3, TN_MAX_RANK))
        return NULL;
    uint32_t spatial = tn_onnx_axes_from(2, x->type.shape.rank);
    return scale_channels(op, tn_normalize_axes(op->b, x, spatial, true, read_epsilon(op)));
}

tn_value *tn_onnx_group_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_shape *shape = &op->inputs[0]->type.shape;
    int64_t groups = tn_onnx_size(op, "num_groups");
    tn_onnx_ignore(op, "stash_type"); /* statistics are always taken in float32 or better */
    if (!groups || !tn_onnx_rank(op, 0, 2, TN_MAX_RANK))
        return NULL;
    int64_t channels = shape->dims[1];
    if (!tn_may_be_equal(tn_size_mod(channels, groups), 0))
        return tn_reject(b, "%s channels do not make %" PRId64 " groups", tn_size_text(channels).text, groups);
    tn_value *x = tn_reshape(b, op->inputs[0], TN_SHAPE(shape->dims[0], groups, -1));
    x = tn_normalize(b, x, 2, true, read_epsilon(op), NULL, NULL);
    /* The scale and bias were per group until opset 21 made them per channel. */
    return op->version < 21 ? tn_reshape(b, scale_channels(op, x), *shape)
                            : scale_channels(op, tn_reshape(b, x, *shape));
}

static void set_statistics(tn_onnx_op *op, uint32_t axes, float epsilon, tenon_dtype dtype)
{
    tn_builder *b = op->b;
    tn_value *x = tn_onnx_widen(b, op->inputs[0]);
    tn_value *mean = tn_reduce(b, TN_REDUCE_MEAN, x, axes, true), *variance = tn_variance(b, x, axes, true);
    tn_value *deviation = tn_unary(b, TN_FN_SQRT, tn_with_scalar(b, TN_FN_ADD, variance, epsilon));
    tn_onnx_set_output(op, 1, tn_cast(b, mean, dtype));
    tn_onnx_set_output(op, 2, tn_cast(b, tn_reciprocal(b, deviation), dtype));
}

static bool runs_along_last_axis(const tn_value *vector, const tn_value *x)
{
    tn_type expected = {x->type.dtype, TN_SHAPE(x->type.shape.dims[x->type.shape.rank - 1]), NULL};
    return !vector || tn_same_type(&vector->type, &expected);
}

tn_value *tn_onnx_layer_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *scale = op->inputs[1], *bias = op->inputs[2];
    int rank = x->type.shape.rank, axis = tn_onnx_axis(op, "axis", -1, rank);
    if (axis < 0)
        return NULL;
    bool center = op->variant == TN_ONNX_CENTERED;
    float epsilon = read_epsilon(op);
    uint32_t axes = tn_onnx_axes_from(axis, rank);
    tenon_dtype stash = tn_onnx_dtype(op, "stash_type", TENON_FLOAT32);
    if (center && op->output_count > 1)
        set_statistics(op, axes, epsilon, stash);
    if (axis == rank - 1 && runs_along_last_axis(scale, x) && runs_along_last_axis(bias, x))
        return tn_normalize(b, x, axis, center, epsilon, scale, bias);
    x = tn_mul(b, tn_cast(b, tn_normalize_axes(b, x, axes, center, epsilon), scale->type.dtype), scale);
    return bias ? tn_add(b, x, bias) : x;
}

tn_value *tn_onnx_mean_variance_norm(tn_onnx_op *op)
{
    static const int64_t all_but_channels[] = {0, 2, 3};
    tn_builder *b = op->b;
    tn_value *x = tn_onnx_widen(b, op->inputs[0]);
    tn_onnx_list list = tn_onnx_has(op, "axes") ? tn_onnx_ints(op, "axes") : (tn_onnx_list){3, all_but_channels};
    tn_shape axes;
    if (!x || !tn_onnx_axes(op, list, x->type.shape.rank, x->type.shape.rank, &axes))
        return NULL;
    uint32_t mask = tn_onnx_axis_mask(&axes);
    x = tn_sub(b, x, tn_reduce(b, TN_REDUCE_MEAN, x, mask, true));
    tn_value *deviation = tn_unary(b, TN_FN_SQRT, tn_reduce(b, TN_REDUCE_MEAN, tn_mul(b, x, x), mask, true));
    deviation = tn_with_scalar(b, TN_FN_ADD, deviation, tn_onnx_float(op, "epsilon", 1e-9F));
    return tn_cast(b, tn_div(b, x, deviation), op->inputs[0]->type.dtype);
}

tn_value *tn_onnx_lp_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    int axis = tn_onnx_axis(op, "axis", -1, x->type.shape.rank);
    int64_t p = tn_onnx_int(op, "p", 2);
    if (axis < 0)
        return NULL;
    if (p != 1 && p != 2)
        return tn_reject(b, "p must be 1 or 2");
    tn_value *norm = tn_onnx_sum_of(b, p == 1 ? TN_ONNX_L1 : TN_ONNX_L2, x, 1U << axis, true);
    /* A vector of zeros stays as it is. */
    return tn_div(b, x, tn_select(b, tn_with_scalar(b, TN_FN_EQUAL, norm, 0), tn_scalar_like(b, x, 1), norm));
}

tn_value *tn_onnx_lrn(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    const tn_shape *shape = &x->type.shape;
    int64_t size = tn_onnx_size(op, "size");
    if (!size || !tn_onnx_rank(op, 0, 2, TN_MAX_RANK))
        return NULL;
    /* A pool that slides along the channels, with the positions in their place. */
    tn_window window = tn_unit_window(1, true);
    window.kernel[0] = size;
    tn_pad_attrs pad = {.before[1] = (size - 1) / 2, .after[1] = size / 2};
    tn_value *squares = tn_reshape(b, tn_mul(b, x, x), TN_SHAPE(shape->dims[0], shape->dims[1], -1));
    tn_value *mean = tn_reshape(b, tn_pool(b, tn_pad(b, squares, &pad, NULL), TN_POOL_AVERAGE, &window), *shape);
    tn_value *base = tn_affine(b, mean, tn_onnx_float(op, "alpha", 1e-4F), tn_onnx_float(op, "bias", 1));
    return tn_div(b, x, tn_with_scalar(b, TN_FN_POW, base, tn_onnx_float(op, "beta", 0.75F)));
}
