/* Operators that work along axes: reductions, rankings and normalisations. */
#include "compiler/import/tflite/operators.h"

#include <math.h>

/* An axis may be listed more than once. */
#define MAX_LISTED_AXES 1024

bool tn_tflite_axes(tn_builder *b, const tn_value *list, int rank, uint32_t *axes)
{
    *axes = 0;
    if (!tn_require_constant(b, list, "the list of axes"))
        return false;
    if (tn_element_count(&list->type) > MAX_LISTED_AXES)
        return tn_reject(b, "it lists over %d axes", MAX_LISTED_AXES);
    for (int64_t i = 0; i < tn_element_count(&list->type) && rank > 0; i++) {
        int axis = tn_normalize_axis(b, tn_load_integer(list->type.dtype, list->data, i), rank);
        if (axis < 0)
            return false;
        *axes |= 1U << axis;
    }
    return true;
}

tn_value *tn_tflite_reduce(tn_tflite_op *op)
{
    enum {
        KEEP_DIMS
    };
    uint32_t axes;
    if (!tn_tflite_axes(op->b, op->in[1], op->in[0]->type.shape.rank, &axes))
        return NULL;
    return tn_reduce(op->b, (tn_reduce_kind)op->variant, op->in[0], axes, tn_flat_byte(op->options, KEEP_DIMS));
}

tn_value *tn_tflite_arg_reduce(tn_tflite_op *op)
{
    tenon_dtype dtype;
    int axis = tn_tflite_axis(op->b, op->in[1], op->in[0]->type.shape.rank);
    if (axis < 0 || !tn_tflite_output_dtype(op, 0, &dtype))
        return NULL;
    return tn_cast(op->b, tn_arg_reduce(op->b, op->in[0], axis, op->variant, false, false), dtype);
}

tn_value *tn_tflite_cumsum(tn_tflite_op *op)
{
    enum {
        EXCLUSIVE,
        REVERSE
    };
    int axis = tn_tflite_axis(op->b, op->in[1], op->in[0]->type.shape.rank);
    if (axis < 0)
        return NULL;
    return tn_cumsum(op->b, op->in[0], axis, tn_flat_byte(op->options, EXCLUSIVE), tn_flat_byte(op->options, REVERSE));
}

tn_value *tn_tflite_top_k(tn_tflite_op *op)
{
    int64_t k;
    tenon_dtype index_dtype;
    int axis = tn_axis_of(op->b, op->in[0], -1);
    if (axis < 0 ||
        !tn_tflite_read_along(op->b, tn_reshape(op->b, op->in[1], TN_SCALAR), 0, 0, op->in[0]->type.shape.dims[axis],
                              &k) ||
        !tn_tflite_output_dtype(op, 1, &index_dtype))
        return NULL;
    tn_value *indices = NULL;
    tn_value *values = tn_top_k(op->b, op->in[0], -1, k, true, &indices);
    op->out[1] = tn_cast(op->b, indices, index_dtype);
    return values;
}

tn_value *tn_tflite_softmax(tn_tflite_op *op)
{
    enum {
        BETA
    };
    float beta = tn_flat_float(op->options, BETA);
    return tn_softmax(op->b, beta == 1 ? op->in[0] : tn_with_scalar(op->b, TN_FN_MUL, op->in[0], beta), -1, false);
}

tn_value *tn_tflite_log_softmax(tn_tflite_op *op)
{
    return tn_softmax(op->b, op->in[0], -1, true);
}

tn_value *tn_tflite_l2_normalization(tn_tflite_op *op)
{
    enum {
        ACTIVATION
    };
    const double least_norm = 1e-6;
    tn_builder *b = op->b;
    int axis = tn_normalize_axis(b, -1, op->in[0]->type.shape.rank);
    if (axis < 0)
        return NULL;
    tn_value *norm = tn_unary(b, TN_FN_SQRT, tn_reduce(b, TN_REDUCE_SUM, tn_tflite_square(op), 1U << axis, true));
    return tn_tflite_fused_clamp(op, ACTIVATION, tn_div(b, op->in[0], tn_clamp(b, norm, least_norm, INFINITY)));
}

/* The sum over neighbouring channels is a convolution with ones. */
tn_value *tn_tflite_local_response_normalization(tn_tflite_op *op)
{
    enum {
        RADIUS,
        BIAS,
        ALPHA,
        BETA
    };
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    if (!tn_tflite_require_rank(b, x, 4, "the input"))
        return NULL;
    int64_t channels = x->type.shape.dims[3];
    int64_t radius = tn_flat_int(op->options, RADIUS);
    radius = tn_size_min(radius, tn_most(channels));

    tn_conv_attrs conv = {tn_unit_window(1, true), 1};
    conv.window.kernel[0] = 2 * radius + 1;
    conv.window.pad_before[0] = conv.window.pad_after[0] = radius;
    tn_value *ones = tn_filled(b, x->type.dtype, TN_SHAPE(1, 1, 2 * radius + 1), 1);
    tn_value *squares = tn_reshape(b, tn_tflite_square(op), TN_SHAPE(-1, channels, 1));
    tn_value *sums = tn_reshape(b, tn_conv(b, squares, ones, NULL, &conv), x->type.shape);
    tn_value *base = tn_affine(b, sums, tn_flat_float(op->options, ALPHA), tn_flat_float(op->options, BIAS));
    return tn_mul(b, x, tn_with_scalar(b, TN_FN_POW, base, -tn_flat_float(op->options, BETA)));
}
