#include "compiler/import/keras/call.h"

static bool scales(json_object *config)
{
    return tn_json_flag(config, "scale", true) || tn_json_flag(config, "rms_scaling", false);
}

static bool centers(json_object *config)
{
    return tn_json_flag(config, "center", true) && !tn_json_flag(config, "rms_scaling", false);
}

static bool renormalizes(json_object *config)
{
    return tn_json_flag(config, "renorm", false);
}

static uint32_t own_axes(const tn_keras_call *call, const tn_value *x)
{
    return tn_keras_axes(call, tn_keras_option(call, "axis"), x);
}

static tn_value *scale_and_shift(const tn_keras_call *call, tn_value *x, uint32_t axes)
{
    if (!x)
        return NULL;
    tn_value *gamma = tn_keras_weight_along(call, "gamma", x, axes),
             *beta = tn_keras_weight_along(call, "beta", x, axes);
    if (gamma)
        x = tn_mul(call->b, x, gamma);
    return beta ? tn_add(call->b, x, beta) : x;
}

static tn_value *inverse_root(tn_builder *b, tn_value *x, double epsilon)
{
    return tn_reciprocal(b, tn_unary(b, TN_FN_SQRT, tn_with_scalar(b, TN_FN_ADD, x, epsilon)));
}

static tn_value *batch_normalization(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    uint32_t axes = own_axes(call, x);
    tn_value *gamma = tn_keras_weight_along(call, "gamma", x, axes),
             *beta = tn_keras_weight_along(call, "beta", x, axes);
    tn_value *variance = tn_keras_weight_along(call, "moving_variance", x, axes);
    tn_value *factor = inverse_root(b, variance, tn_keras_real(call, "epsilon", 1e-3));

    if (gamma)
        factor = tn_mul(b, factor, gamma);
    tn_value *shift = tn_mul(b, tn_keras_weight_along(call, "moving_mean", x, axes), factor);
    return tn_add(b, tn_mul(b, x, factor), beta ? tn_sub(b, beta, shift) : tn_unary(b, TN_FN_NEG, shift));
}

static tn_value *normalize(const tn_keras_call *call, tn_value *x, bool center, double epsilon)
{
    uint32_t axes = own_axes(call, x);

    if (__builtin_popcount(axes) != 1)
        return scale_and_shift(call, tn_normalize_axes(call->b, x, axes, center, (float)epsilon), axes);
    int axis = __builtin_ctz(axes);
    tn_shape shape = TN_SHAPE(tn_keras_dim(x, axis));
    return tn_normalize(call->b, x, axis, center, (float)epsilon, tn_keras_weight(call, "gamma", shape),
                        tn_keras_weight(call, "beta", shape));
}

static tn_value *layer_normalization(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    double epsilon = tn_keras_real(call, "epsilon", 1e-3);

    if (!tn_keras_flag(call, "rms_scaling", false))
        return normalize(call, x, true, epsilon);
    /* Despite its name, this option divides by the standard deviation. */
    uint32_t axes = own_axes(call, x);
    tn_value *variance = tn_variance(b, x, axes, true);
    return scale_and_shift(call, tn_mul(b, x, inverse_root(b, variance, epsilon)), axes);
}

static tn_value *rms_normalization(tn_keras_call *call, tn_value *x)
{
    return normalize(call, x, false, tn_keras_real(call, "epsilon", 1e-6));
}

/* The mean of the elements that the mask keeps, or 0 if it keeps none. */
static tn_value *masked_mean(tn_builder *b, tn_value *x, tn_value *mask, uint32_t axes)
{
    tn_value *sum = tn_reduce(b, TN_REDUCE_SUM, tn_zero_unless(b, mask, x), axes, true);
    tn_value *count = tn_reduce(b, TN_REDUCE_SUM, tn_cast(b, mask, TENON_FLOAT32), axes, true);

    return tn_div(b, sum, tn_with_scalar(b, TN_FN_MAX, count, 1));
}

static tn_value *normalize_masked(tn_builder *b, tn_value *x, tn_value *mask, uint32_t axes, float epsilon)
{
    tn_value *centered = tn_binary(b, TN_FN_SUB, x, masked_mean(b, x, mask, axes));
    tn_value *variance = masked_mean(b, tn_mul(b, centered, centered), mask, axes);

    return tn_div(b, centered, tn_unary(b, TN_FN_SQRT, tn_with_scalar(b, TN_FN_ADD, variance, epsilon)));
}

static tn_value *group_normalization(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    int axis = tn_normalize_axis(b, tn_keras_integer(call, "axis", -1), tn_keras_rank(x));
    int64_t groups = tn_keras_integer(call, "groups", 32);
    tn_value *mask = call->k->version < TN_KERAS_3 ? call->inputs.items[0].mask : NULL;

    if (mask && (call->k->version < TN_KERAS_VERSION(2, 16) || tn_keras_rank(mask) != tn_keras_rank(x)))
        return tn_refuse(b, "statistics over a masked input are not supported");
    if (axis < 0 || !tn_require_fixed(b, tn_keras_dim(x, axis), "the number of channels"))
        return NULL;
    const tn_shape *shape = &x->type.shape;
    int64_t channels = shape->dims[axis];
    groups = groups == -1 ? channels : groups;
    if (axis == 0 || groups < 1 || channels % groups != 0)
        return tn_reject(b, "axis %d of %s does not divide into its groups", axis, tn_shape_text(shape).text);

    tn_shape split = TN_SHAPE(shape->dims[0], tn_shape_product(shape, 1, axis), groups,
                              tn_size_mul(channels / groups, tn_shape_product(shape, axis + 1, shape->rank)));
    float epsilon = (float)tn_keras_real(call, "epsilon", 1e-3);
    uint32_t axes = 1u << 1 | 1u << 3;
    tn_value *grouped = tn_reshape(b, x, split);
    tn_value *normalized =
        mask ? normalize_masked(b, grouped, tn_reshape(b, tn_broadcast(b, mask, *shape), split), axes, epsilon)
             : tn_normalize_axes(b, grouped, axes, true, epsilon);
    return scale_and_shift(call, tn_reshape(b, normalized, *shape), 1u << axis);
}

tn_value *tn_keras_l2_normalize(tn_builder *b, tn_value *x, uint32_t axes, double floor)
{
    tn_value *sum = tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, x, x), axes, true);

    return tn_div(b, x, tn_unary(b, TN_FN_SQRT, tn_with_scalar(b, TN_FN_MAX, sum, floor)));
}

static tn_value *unit_normalization(tn_keras_call *call, tn_value *x)
{
    return tn_keras_l2_normalize(call->b, x, own_axes(call, x), call->k->version >= TN_KERAS_3 ? 1e-24 : 1e-12);
}

static const tn_keras_weight_spec batch_weights[] = {
    {"gamma", .present = scales},
    {"beta", .present = centers},
    {"moving_mean", .fixed = true},
    {"moving_variance", .fixed = true},
    {"moving_stddev", renormalizes, .fixed = true}, /* these serve only training */
    {"renorm_mean", renormalizes, .fixed = true},
    {"renorm_stddev", renormalizes, .fixed = true},
    {0}};
static const tn_keras_weight_spec affine_weights[] = {{"gamma", .present = scales}, {"beta", .present = centers}, {0}};
static const tn_keras_weight_spec rms_weights[] = {{.name = "gamma"}, {0}};

#define FLAGS (TN_KERAS_FLOAT | TN_KERAS_KEEPS_MASK)

const tn_keras_class tn_keras_normalization_layers[] = {
    {"BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization", batch_normalization,
     .flags = FLAGS | TN_KERAS_USES_TRAINING,
     .options = "axis epsilon center scale momentum synchronized fused renorm renorm_clipping renorm_momentum "
                "virtual_batch_size",
     .parameters = "inputs training mask", .weights = batch_weights},
    {"LayerNormalization", layer_normalization, .flags = FLAGS, .options = "axis epsilon center scale rms_scaling",
     .weights = affine_weights},
    {"RMSNormalization", rms_normalization, .flags = TN_KERAS_FLOAT, .options = "axis epsilon", .weights = rms_weights},
    {"GroupNormalization", group_normalization, .flags = FLAGS, .options = "groups axis epsilon center scale",
     .parameters = "inputs mask", .weights = affine_weights},
    {"UnitNormalization", unit_normalization, .flags = FLAGS, .options = "axis"},
    {0},
};
