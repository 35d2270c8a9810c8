/* The variant of each class is its number of spatial axes. */
#include "compiler/import/keras/call.h"

static tn_value *pool(const tn_keras_call *call, tn_value *x, tn_pool_kind kind)
{
    tn_window window;

    if (!tn_keras_window(call, x, "pool_size", call->layer->type->variant, &window))
        return NULL;
    return tn_pool(call->b, x, kind, &window);
}

static tn_value *max_pool(tn_keras_call *call, tn_value *x)
{
    return pool(call, x, TN_POOL_MAX);
}

static tn_value *average_pool(tn_keras_call *call, tn_value *x)
{
    return pool(call, x, TN_POOL_AVERAGE);
}

static tn_value *reduce_space(const tn_keras_call *call, tn_value *x, tn_reduce_kind kind)
{
    int spatial = call->layer->type->variant;
    uint32_t axes = ((1u << spatial) - 1) << (tn_keras_channels_last(call) ? 1 : 2);

    if (!tn_keras_expect_rank(call, x, spatial + 2, spatial + 2))
        return NULL;
    return tn_reduce(call->b, kind, x, axes, tn_keras_flag(call, "keepdims", false));
}

static tn_value *global_max(tn_keras_call *call, tn_value *x)
{
    return reduce_space(call, x, TN_REDUCE_MAX);
}

static tn_value *global_average(tn_keras_call *call, tn_value *x)
{
    return reduce_space(call, x, TN_REDUCE_MEAN);
}

/* Of the pooling layers, only this one heeds a mask. */
static tn_value *sequence_average(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;

    if (!call->inputs.items[0].mask)
        return global_average(call, x);
    tn_value *mask = tn_unsqueeze(b, call->inputs.items[0].mask, tn_keras_channels_last(call) ? 2 : 1);
    return tn_div(b, reduce_space(call, tn_zero_unless(b, mask, x), TN_REDUCE_SUM),
                  reduce_space(call, tn_cast(b, mask, TENON_FLOAT32), TN_REDUCE_SUM));
}

#define WINDOW .flags = TN_KERAS_FLOAT, .options = "pool_size strides padding data_format"
#define GLOBAL .flags = TN_KERAS_FLOAT, .options = "data_format keepdims"

const tn_keras_class tn_keras_pooling_layers[] = {
    {"MaxPooling1D", max_pool, 1, WINDOW},
    {"MaxPooling2D", max_pool, 2, WINDOW},
    {"MaxPooling3D", max_pool, 3, WINDOW},
    {"AveragePooling1D", average_pool, 1, WINDOW},
    {"AveragePooling2D", average_pool, 2, WINDOW},
    {"AveragePooling3D", average_pool, 3, WINDOW},
    {"GlobalMaxPooling1D", global_max, 1, GLOBAL},
    {"GlobalMaxPooling2D", global_max, 2, GLOBAL},
    {"GlobalMaxPooling3D", global_max, 3, GLOBAL},
    {"GlobalAveragePooling1D", sequence_average, 1, TN_KERAS_FLOAT | TN_KERAS_HEEDS_MASK, "data_format keepdims",
     .parameters = "inputs mask"},
    {"GlobalAveragePooling2D", global_average, 2, GLOBAL},
    {"GlobalAveragePooling3D", global_average, 3, GLOBAL},
    {0},
};
