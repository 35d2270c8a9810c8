/* Layers that add noise when they are called with training=True, as in Monte Carlo dropout, and random operations. */
#include "compiler/import/keras/call.h"

#include <math.h>

static tn_value *draw(const tn_keras_call *call, tn_shape shape, bool normal)
{
    json_object *seed = tn_keras_option(call, "seed");
    bool has_seed = json_object_is_type(seed, json_type_int);

    return tn_random(call->b, shape, normal,
                     has_seed ? tn_short_seed((uint64_t)json_object_get_int64(seed)) : TN_NO_SEED);
}

static double rate_of(const tn_keras_call *call)
{
    double rate = tn_keras_real(call, "rate", 0);

    if (rate >= 0 && rate < 1)
        return rate;
    tn_refuse(call->b, "with training=True, its rate must be at least 0 and below 1");
    return 0;
}

/* A spatial dropout keeps or drops whole channels. The variant is its number of spatial axes. */
static tn_shape noise_shape(const tn_keras_call *call, const tn_value *x)
{
    int spatial = call->layer->type->variant, rank = tn_keras_rank(x);
    json_object *given = tn_keras_option(call, "noise_shape");
    tn_shape shape = x->type.shape;

    if (spatial) {
        int first = tn_keras_channels_last(call) ? 1 : 2;
        for (int i = 0; i < spatial && tn_keras_expect_rank(call, x, spatial + 2, spatial + 2); i++)
            shape.dims[first + i] = 1;
        return shape;
    }
    if (given && tn_json_count(given) != (size_t)rank)
        tn_refuse(call->b, "with training=True, its noise_shape must have a size for each axis");
    for (int axis = 0; axis < rank; axis++)
        if (json_object_get_int64(tn_json_item(given, (size_t)axis)) == 1)
            shape.dims[axis] = 1;
    return shape;
}

static tn_value *drop(const tn_keras_call *call, tn_value *x, double rate, double replacement)
{
    tn_builder *b = call->b;
    tn_value *dropped = tn_with_scalar(b, TN_FN_LESS, draw(call, noise_shape(call, x), false), rate);

    return tn_select(b, dropped, tn_scalar_like(b, x, replacement), x);
}

static tn_value *dropout(tn_keras_call *call, tn_value *x)
{
    double rate = call->training ? rate_of(call) : 0;

    return rate > 0 ? tn_affine(call->b, drop(call, x, rate, 0), 1 / (1 - rate), 0) : x;
}

/* Dropped elements take SELU's lowest value, and the mean and the variance are then restored. */
static tn_value *alpha_dropout(tn_keras_call *call, tn_value *x)
{
    const double lowest = -1.6732632423543772 * 1.0507009873554805;
    double rate = call->training ? rate_of(call) : 0, scale = 1 / sqrt((1 - rate) * (1 + rate * lowest * lowest));

    return rate > 0 ? tn_affine(call->b, drop(call, x, rate, lowest), scale, -scale * lowest * rate) : x;
}

static tn_value *gaussian_dropout(tn_keras_call *call, tn_value *x)
{
    double rate = call->training ? rate_of(call) : 0;

    if (rate == 0)
        return x;
    return tn_mul(call->b, x, tn_affine(call->b, draw(call, x->type.shape, true), sqrt(rate / (1 - rate)), 1));
}

static tn_value *gaussian_noise(tn_keras_call *call, tn_value *x)
{
    if (!call->training)
        return x;
    return tn_add(call->b, x, tn_affine(call->b, draw(call, x->type.shape, true), tn_keras_real(call, "stddev", 0), 0));
}

/* tf.random.normal and tf.random.uniform, whose shape has come from that of a tensor. */
static tn_value *random_tensor(tn_keras_call *call, tn_value *x)
{
    bool normal = call->layer->type->variant;
    double offset = tn_keras_real(call, normal ? "mean" : "minval", 0);
    double scale = normal ? tn_keras_real(call, "stddev", 1) : tn_keras_real(call, "maxval", 1) - offset;
    tn_shape shape;

    if (!tn_read_shape(call->b, x, "the shape", &shape))
        return NULL;
    tn_value *y =
        tn_keras_cast_to(call, tn_affine(call->b, draw(call, shape, normal), scale, offset), "dtype", TENON_FLOAT32);
    return !y || tn_is_float(y->type.dtype) ? y : tn_refuse(call->b, "random integers are not supported");
}

#define NOISE .flags = TN_KERAS_KEEPS_MASK | TN_KERAS_RANDOM | TN_KERAS_DRAWS, .parameters = "inputs training"

const tn_keras_class tn_keras_random_layers[] = {
    {"Dropout", dropout, 0, NOISE},           {"SpatialDropout1D", dropout, 1, NOISE},
    {"SpatialDropout2D", dropout, 2, NOISE},  {"SpatialDropout3D", dropout, 3, NOISE},
    {"AlphaDropout", alpha_dropout, NOISE},   {"GaussianDropout", gaussian_dropout, NOISE},
    {"GaussianNoise", gaussian_noise, NOISE}, {0},
};

const tn_keras_class tn_keras_random_operations[] = {
    {"random.normal", random_tensor, true, .parameters = "shape mean stddev dtype seed"},
    {"random.uniform", random_tensor, false, .parameters = "shape minval maxval dtype seed"},
    {0},
};
