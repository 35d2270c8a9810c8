/* The variant of each class is its number of spatial axes. */
#include "compiler/import/keras/call.h"

enum {
    PADDING_VALID,
    PADDING_SAME,
    PADDING_CAUSAL
};

static int64_t dilated_kernel(const tn_window *window, int axis)
{
    return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

/* Leaves the padding to the caller, and gives its kind, or -1. */
static int read_window(const tn_keras_call *call, const tn_value *x, const char *size_key, int spatial,
                       tn_window *window)
{
    bool is_pool = strcmp(size_key, "pool_size") == 0;
    const char *stride_key = tn_keras_option(call, "strides") || !is_pool ? "strides" : size_key;
    tn_shape kernel = tn_keras_sizes(call, size_key, spatial), stride = tn_keras_sizes(call, stride_key, spatial);
    tn_shape dilation = tn_keras_sizes(call, "dilation_rate", spatial);

    if (call->k->theano) {
        tn_refuse(call->b, "Theano flips kernels and pads in its own way; convert the model to TensorFlow's backend");
        return -1;
    }
    if (!tn_keras_expect_rank(call, x, spatial + 2, spatial + 2))
        return -1;
    *window = tn_unit_window(spatial, tn_keras_channels_last(call));
    if (!is_pool && !tn_require_fixed(call->b, tn_keras_dim(x, tn_channel_axis(window)), "the number of channels"))
        return -1;
    for (int i = 0; i < spatial; i++) {
        window->kernel[i] = kernel.dims[i];
        window->stride[i] = stride.dims[i];
        window->dilation[i] = dilation.dims[i];
    }
    return tn_keras_choice(call, "padding", "valid same causal");
}

bool tn_keras_window(const tn_keras_call *call, const tn_value *x, const char *size_key, int spatial, tn_window *window)
{
    int padding = read_window(call, x, size_key, spatial, window);

    if (padding == PADDING_CAUSAL)
        window->pad_before[0] = dilated_kernel(window, 0) - 1;
    return padding == PADDING_SAME ? tn_pad_same(call->b, window, x, false) : padding >= 0;
}

static tn_value *stored_kernel(const tn_keras_call *call, const char *name, const tn_window *window, int64_t rows,
                               int64_t columns)
{
    tn_shape shape = {.rank = window->spatial + 2};

    for (int i = 0; i < window->spatial; i++)
        shape.dims[i] = window->kernel[i];
    shape.dims[window->spatial] = rows;
    shape.dims[window->spatial + 1] = columns;
    return tn_keras_weight(call, name, shape);
}

/* Puts the kernel's last two axes first, as (out, in). */
static tn_value *channels_to_front(tn_builder *b, tn_value *kernel, int spatial, bool out_is_last)
{
    tn_shape order = {.rank = spatial + 2, .dims = {spatial + out_is_last, spatial + !out_is_last}};

    for (int i = 0; i < spatial; i++)
        order.dims[i + 2] = i;
    return tn_transpose(b, kernel, order);
}

tn_value *tn_keras_conv_kernel(const tn_keras_call *call, const char *name, const tn_window *window, int64_t in,
                               int64_t out)
{
    return channels_to_front(call->b, stored_kernel(call, name, window, in, out), window->spatial, true);
}

static tn_value *convolution(tn_keras_call *call, tn_value *x)
{
    tn_conv_attrs conv = {.groups = tn_keras_sizes(call, "groups", 1).dims[0]};
    int64_t filters = tn_keras_size(call, "filters");

    if (!tn_keras_window(call, x, "kernel_size", call->layer->type->variant, &conv.window))
        return NULL;
    int64_t in = tn_keras_dim(x, tn_channel_axis(&conv.window)) / conv.groups;
    tn_value *kernel = tn_keras_conv_kernel(call, "kernel", &conv.window, in, filters);
    return tn_keras_own_activation(call, tn_conv(call->b, x, kernel, tn_keras_bias(call, filters), &conv));
}

/* Output channel c * multiplier + m comes from input channel c. */
static tn_value *depthwise_part(const tn_keras_call *call, tn_value *x, bool with_bias)
{
    int spatial = call->layer->type->variant;
    int64_t multiplier = tn_keras_sizes(call, "depth_multiplier", 1).dims[0];
    tn_conv_attrs conv = {0};

    if (!tn_keras_window(call, x, "kernel_size", spatial, &conv.window))
        return NULL;
    conv.groups = tn_keras_dim(x, tn_channel_axis(&conv.window));
    tn_value *kernel = stored_kernel(call, "depthwise_kernel", &conv.window, conv.groups, multiplier);
    if (!kernel)
        return NULL;
    tn_shape shape = kernel->type.shape;
    shape.dims[spatial] = 1;
    shape.dims[spatial + 1] = conv.groups * multiplier;
    kernel = channels_to_front(call->b, tn_reshape(call->b, kernel, shape), spatial, true);
    return tn_conv(call->b, x, kernel, with_bias ? tn_keras_bias(call, conv.groups * multiplier) : NULL, &conv);
}

static tn_value *depthwise(tn_keras_call *call, tn_value *x)
{
    return tn_keras_own_activation(call, depthwise_part(call, x, true));
}

static tn_value *separable(tn_keras_call *call, tn_value *x)
{
    tn_conv_attrs conv = {tn_unit_window(call->layer->type->variant, tn_keras_channels_last(call)), 1};
    int64_t filters = tn_keras_size(call, "filters");

    x = depthwise_part(call, x, false);
    if (!x)
        return NULL;
    int64_t in = tn_keras_dim(x, tn_channel_axis(&conv.window));
    tn_value *kernel = tn_keras_conv_kernel(call, "pointwise_kernel", &conv.window, in, filters);
    return tn_keras_own_activation(call, tn_conv(call->b, x, kernel, tn_keras_bias(call, filters), &conv));
}

/* The result has the size that Keras works out, and is placed as TensorFlow places the gradient of a convolution. */
static void crop_transposed(tn_window *window, int axis, bool same, const int64_t *output_padding)
{
    int64_t kernel = dilated_kernel(window, axis), stride = window->stride[axis];
    int64_t excess; /* of the full result over the wanted one */

    if (output_padding)
        excess = (same ? kernel - kernel % 2 : 0) - *output_padding;
    else
        excess = same || kernel < stride ? kernel - stride : 0;
    window->pad_before[axis] = same && excess > 0 ? excess / 2 : 0;
    window->pad_after[axis] = excess - window->pad_before[axis];
}

static tn_value *transposed(tn_keras_call *call, tn_value *x)
{
    int spatial = call->layer->type->variant;
    int64_t filters = tn_keras_size(call, "filters");
    tn_shape extra = tn_keras_list(call, "output_padding");
    tn_conv_attrs conv = {.groups = 1};
    int padding = read_window(call, x, "kernel_size", spatial, &conv.window);

    if (padding < 0)
        return NULL;
    if (padding == PADDING_CAUSAL || (extra.rank > 1 && extra.rank != spatial))
        return tn_reject(call->b, "its padding or output_padding does not suit a transposed convolution");
    for (int i = 0; i < spatial; i++)
        crop_transposed(&conv.window, i, padding == PADDING_SAME,
                        extra.rank ? &extra.dims[extra.rank > 1 ? i : 0] : NULL);

    int64_t in = tn_keras_dim(x, tn_channel_axis(&conv.window));
    tn_value *kernel =
        channels_to_front(call->b, stored_kernel(call, "kernel", &conv.window, filters, in), spatial, false);
    return tn_keras_own_activation(call, tn_conv_transpose(call->b, x, kernel, tn_keras_bias(call, filters), &conv));
}

static const tn_keras_weight_spec depthwise_weights[] = {
    {.name = "depthwise_kernel"}, {"bias", .present = tn_keras_uses_bias}, {0}};
static const tn_keras_weight_spec separable_weights[] = {
    {.name = "depthwise_kernel"}, {.name = "pointwise_kernel"}, {"bias", .present = tn_keras_uses_bias}, {0}};

#define OPTIONS "filters kernel_size strides padding data_format dilation_rate groups activation use_bias rank"
#define PLAIN .flags = TN_KERAS_FLOAT, .options = OPTIONS " " TN_KERAS_LORA_OPTIONS, .weights = tn_keras_kernel_and_bias
#define TRANSPOSED .flags = TN_KERAS_FLOAT, .options = OPTIONS " output_padding", .weights = tn_keras_kernel_and_bias
#define DEPTHWISE .flags = TN_KERAS_FLOAT, .options = OPTIONS " depth_multiplier", .weights = depthwise_weights
#define SEPARABLE .flags = TN_KERAS_FLOAT, .options = OPTIONS " depth_multiplier", .weights = separable_weights

const tn_keras_class tn_keras_convolution_layers[] = {
    {"Conv1D", convolution, 1, PLAIN},
    {"Conv2D", convolution, 2, PLAIN},
    {"Conv3D", convolution, 3, PLAIN},
    {"Conv1DTranspose", transposed, 1, TRANSPOSED},
    {"Conv2DTranspose", transposed, 2, TRANSPOSED},
    {"Conv3DTranspose", transposed, 3, TRANSPOSED},
    {"DepthwiseConv1D", depthwise, 1, DEPTHWISE},
    {"DepthwiseConv2D", depthwise, 2, DEPTHWISE},
    {"SeparableConv1D", separable, 1, SEPARABLE},
    {"SeparableConv2D", separable, 2, SEPARABLE},
    {0},
};
