/* Convolutions, pools and matrix products. Images are channels-last. */
#include "compiler/import/tflite/operators.h"

enum {
    PADDING_SAME,
    PADDING_VALID
};

#define PADDING_FIELD 0
#define NO_FIELD (-1)

/* Where an options table keeps a window, and how the weights become [out, in, kernel...]. */
typedef struct window_format {
    int spatial;
    int stride[TN_MAX_SPATIAL], dilation[TN_MAX_SPATIAL], activation;
    tn_shape weight_axes;
} window_format;

static const window_format conv_2d = {2, {2, 1}, {5, 4}, 3, {4, {0, 3, 1, 2}}};
static const window_format depthwise_2d = {2, {2, 1}, {6, 5}, 4, {4, {3, 0, 1, 2}}};
static const window_format conv_3d = {3, {1, 3, 2}, {5, 7, 6}, 4, {5, {4, 3, 0, 1, 2}}};
static const window_format transpose_2d = {2, {2, 1}, {NO_FIELD, NO_FIELD}, 3, {4, {0, 3, 1, 2}}};
static const window_format transpose_3d = {3, {1, 3, 2}, {5, 7, 6}, 4, {5, {3, 4, 0, 1, 2}}};
static const window_format pool_2d = {2, {2, 1}, {NO_FIELD, NO_FIELD}, 5, {0}};

/* Reads all but the kernel and the pads. */
static bool read_window(const tn_tflite_op *op, const window_format *format, const tn_value *x, tn_window *window)
{
    *window = tn_unit_window(format->spatial, true);
    for (int i = 0; i < format->spatial; i++) {
        window->stride[i] = tn_flat_int(op->options, format->stride[i]);
        if (format->dilation[i] != NO_FIELD)
            window->dilation[i] = tn_flat_int_or(op->options, format->dilation[i], 1);
        if (window->stride[i] < 1 || window->dilation[i] < 1) {
            tn_reject(op->b, "strides and dilations must be at least 1");
            return false;
        }
    }
    if (tn_flat_byte(op->options, PADDING_FIELD) > PADDING_VALID) {
        tn_reject(op->b, "the padding is neither SAME nor VALID");
        return false;
    }
    return tn_tflite_require_rank(op->b, x, format->spatial + 2, "the input");
}

static bool pads_same(const tn_tflite_op *op)
{
    return tn_flat_byte(op->options, PADDING_FIELD) == PADDING_SAME;
}

/* Gives input 1 in the core operators' layout, and sets the window's kernel from it. */
static tn_value *read_weights(const tn_tflite_op *op, const window_format *format, tn_window *window)
{
    if (!tn_tflite_require_rank(op->b, op->in[1], format->spatial + 2, "the weights") ||
        !tn_require_fixed_shape(op->b, op->in[1], "the weights") || !tn_tflite_require_symmetric_filter(op))
        return NULL;
    tn_value *weights = tn_tflite_arrange(op, op->in[1], format->weight_axes);
    for (int i = 0; weights && i < format->spatial; i++)
        window->kernel[i] = weights->type.shape.dims[2 + i];
    return weights;
}

/* Only a bias's element count matters to TFLite. `x` is the number of the data input. */
static tn_value *read_bias(const tn_tflite_op *op, int x, int input)
{
    tn_value *bias = tn_tflite_optional(op, input);
    if (bias && tn_tflite_is_quantized(tn_tflite_input(op, x)) &&
        tn_is_integer(tn_tflite_declared_dtype(tn_tflite_input(op, input))))
        return tn_tflite_integer_bias(op, x, input);
    return bias ? tn_reshape(op->b, bias, TN_SHAPE(tn_element_count(&bias->type))) : NULL;
}

static tn_value *convolve(const tn_tflite_op *op, const window_format *format)
{
    tn_value *x = op->in[0];
    tn_conv_attrs conv = {0};
    tn_value *weights = read_window(op, format, x, &conv.window) ? read_weights(op, format, &conv.window) : NULL;
    if (!weights || (pads_same(op) && !tn_pad_same(op->b, &conv.window, x, false)))
        return NULL;
    int64_t channels = x->type.shape.dims[format->spatial + 1];
    int64_t group_channels = weights->type.shape.dims[1];
    if (!tn_require_fixed(op->b, channels, "the number of channels"))
        return NULL;
    conv.groups = group_channels > 0 && channels > group_channels ? channels / group_channels : 1;
    if (conv.groups == 1 && tn_shape_product(&weights->type.shape, 2, format->spatial + 2) == 1)
        x = tn_tflite_hybrid_input(op, x);
    return tn_tflite_fused_clamp(op, format->activation, tn_conv(op->b, x, weights, read_bias(op, 0, 2), &conv));
}

tn_value *tn_tflite_conv_2d(tn_tflite_op *op)
{
    return convolve(op, &conv_2d);
}

/* The depth multiplier follows from the shapes; TFLite does not read that option either. */
tn_value *tn_tflite_depthwise_conv_2d(tn_tflite_op *op)
{
    return convolve(op, &depthwise_2d);
}

tn_value *tn_tflite_conv_3d(tn_tflite_op *op)
{
    return convolve(op, &conv_3d);
}

/* The inputs are the result's shape, the weights, x and the bias. The result starts where the input of the forward
 * convolution would. */
static tn_value *convolve_transposed(const tn_tflite_op *op, const window_format *format)
{
    tn_builder *b = op->b;
    tn_value *x = op->in[2];
    tn_conv_attrs conv = {.groups = 1};
    tn_window *window = &conv.window;
    tn_shape shape;
    tn_value *weights = read_window(op, format, x, window) ? read_weights(op, format, window) : NULL;
    if (!weights || !tn_read_shape(b, op->in[0], "the output shape", &shape))
        return NULL;
    if (shape.rank != x->type.shape.rank)
        return tn_reject(b, "the output shape %s has the wrong rank", tn_shape_text(&shape).text);

    for (int i = 0; i < format->spatial; i++) {
        int64_t size = shape.dims[1 + i];
        if (tn_most(size) < 1 || tn_least(size) > INT32_MAX)
            return tn_reject(b, "the output shape %s is not valid", tn_shape_text(&shape).text);
        int64_t span = (window->kernel[i] - 1) * window->dilation[i] + 1;
        int64_t overhang = tn_size_sub(span - 1, tn_size_mod(tn_size_sub(size, 1), window->stride[i]));
        int64_t full = tn_size_add(tn_size_mul(tn_size_sub(x->type.shape.dims[1 + i], 1), window->stride[i]), span);
        window->pad_before[i] = pads_same(op) ? tn_size_div(tn_size_max(overhang, 0), 2) : 0;
        window->pad_after[i] = tn_size_sub(full, tn_size_add(window->pad_before[i], size));
    }
    return tn_tflite_fused_clamp(op, format->activation, tn_conv_transpose(b, x, weights, read_bias(op, 2, 3), &conv));
}

tn_value *tn_tflite_transpose_conv(tn_tflite_op *op)
{
    return convolve_transposed(op, &transpose_2d);
}

tn_value *tn_tflite_conv_3d_transpose(tn_tflite_op *op)
{
    return convolve_transposed(op, &transpose_3d);
}

/* Its options are the bytes of a C struct of 32-bit integers. */
tn_value *tn_tflite_mediapipe_transpose_conv(tn_tflite_op *op)
{
    enum {
        SAME = 1,
        VALID = 2
    };
    struct {
        int32_t padding, stride_width, stride_height, activation;
    } options = {0};
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    tn_flat_vector bytes = tn_flat_array(op->table, TN_TFLITE_CUSTOM_OPTIONS, 1);
    memcpy(&options, tn_flat_bytes(bytes), bytes.count < sizeof options ? bytes.count : sizeof options);
    if ((options.padding != SAME && options.padding != VALID) || options.stride_width < 1 || options.stride_height < 1)
        return tn_reject(b, "its padding or strides are not valid");
    if (options.activation)
        return tn_refuse(b, "a fused activation");

    tn_conv_attrs conv = {tn_unit_window(2, true), 1};
    tn_window *window = &conv.window;
    window->stride[0] = options.stride_height;
    window->stride[1] = options.stride_width;
    tn_value *weights = read_weights(op, &transpose_2d, window);
    /* It crops by what SAME padding would add to its input, not to its result. */
    if (!weights || (options.padding == SAME && !tn_pad_same(b, window, x, false)))
        return NULL;
    return tn_conv_transpose(b, x, weights, read_bias(op, 0, 2), &conv);
}

static tn_value *pool(const tn_tflite_op *op, tn_value *x, tn_pool_kind kind)
{
    enum {
        FILTER_WIDTH = 3,
        FILTER_HEIGHT = 4
    };
    tn_window window;
    if (!read_window(op, &pool_2d, x, &window))
        return NULL;
    window.kernel[0] = tn_flat_int(op->options, FILTER_HEIGHT);
    window.kernel[1] = tn_flat_int(op->options, FILTER_WIDTH);
    if (pads_same(op) && !tn_pad_same(op->b, &window, x, false))
        return NULL;
    return tn_pool(op->b, x, kind, &window);
}

tn_value *tn_tflite_pool(tn_tflite_op *op)
{
    return tn_tflite_fused_clamp(op, pool_2d.activation, pool(op, op->in[0], (tn_pool_kind)op->variant));
}

tn_value *tn_tflite_l2_pool(tn_tflite_op *op)
{
    tn_value *mean_square = pool(op, tn_tflite_square(op), TN_POOL_AVERAGE);
    return tn_tflite_fused_clamp(op, pool_2d.activation, tn_unary(op->b, TN_FN_SQRT, mean_square));
}

tn_value *tn_tflite_fully_connected(tn_tflite_op *op)
{
    enum {
        ACTIVATION = 0,
        WEIGHTS_FORMAT = 1,
        KEEP_DIMS = 2,
        QUANT_SPEC = 5
    };
    tn_builder *b = op->b;
    if (tn_flat_byte(op->options, WEIGHTS_FORMAT))
        return tn_refuse(b, "shuffled weights");
    if (tn_flat_array(op->options, QUANT_SPEC, 1).count)
        return tn_refuse(b, "the option quant_spec");
    if (!tn_tflite_require_rank(b, op->in[1], 2, "the weights"))
        return NULL;
    tn_value *x = op->in[0];
    if (!tn_flat_byte(op->options, KEEP_DIMS))
        x = tn_reshape(b, x, TN_SHAPE(-1, op->in[1]->type.shape.dims[1]));
    tn_value *weights = tn_tflite_arrange(op, op->in[1], TN_SHAPE(1, 0));
    return tn_tflite_fused_clamp(op, ACTIVATION,
                                 tn_matmul(b, tn_tflite_hybrid_input(op, x), weights, read_bias(op, 0, 2)));
}

tn_value *tn_tflite_batch_matmul(tn_tflite_op *op)
{
    tn_value *factors[2];
    for (int i = 0; i < 2; i++) /* field i says whether input i is transposed */
        factors[i] = tn_flat_byte(op->options, i) ? tn_move_axis(op->b, op->in[i], -1, -2) : op->in[i];
    return tn_matmul(op->b, factors[0], factors[1], NULL);
}
