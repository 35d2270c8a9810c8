/* MatMulInteger and ConvInteger, whose results are exact int32 sums. */
#include "compiler/import/onnx/quantization.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#define MOST_PARTS 16

/* ---- Any operands, in float32 ---- */

/* Input 0 or 1 as float32, less its zero point, which comes two inputs later. */
static tn_value *centered(tn_onnx_op *op, int input, int axis)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[input], *zero = op->inputs[input + 2];
    if (!tn_is_byte(x->type.dtype))
        return tn_reject(b, "input %d must be int8 or uint8, not %s", input, tenon_dtype_name(x->type.dtype));
    if (!tn_onnx_check_integers(b, x, zero))
        return NULL;
    if (!zero)
        return tn_cast(b, x, TENON_FLOAT32);
    zero = tn_element_count(&zero->type) == 1 ? tn_reshape(b, zero, TN_SCALAR) : tn_onnx_spread(b, zero, x, axis);
    tn_value *wide = tn_cast(b, x, TENON_FLOAT32);
    return tn_sub(b, wide, tn_cast(b, zero, TENON_FLOAT32));
}

/* Convolutions are float32, which holds sums exactly only up to 2^24. So a deep filter is cut into digits that keep its
 * sums below that, and their results are joined as integers. */
static tn_value *convolve_by_digits(tn_onnx_op *op)
{
    const int64_t exact_limit = (1 << FLT_MANT_DIG) / UINT8_MAX;
    tn_builder *b = op->b;
    const tn_shape *filters = &op->inputs[1]->type.shape;
    int64_t depth = tn_shape_product(filters, 1, filters->rank);
    if (!tn_require_fixed(b, depth, "the size of a filter"))
        return NULL;
    int bits = CHAR_BIT;
    while (bits > 0 && depth << bits > exact_limit)
        bits /= 2;
    if (bits == 0)
        return tn_refuse(b, "filters of over %d weights are not supported", (int)(exact_limit / 2));

    tn_value *x = centered(op, 0, 1);
    tn_value *rest = centered(op, 1, 0);
    tn_value *total = NULL;
    for (int place = CHAR_BIT - bits; place >= 0; place -= bits) {
        tn_value *digits = tn_unary(b, TN_FN_FLOOR, tn_with_scalar(b, TN_FN_DIV, rest, 1 << place));
        rest = tn_sub(b, rest, tn_with_scalar(b, TN_FN_MUL, digits, 1 << place));
        tn_value *sums = tn_cast(b, tn_onnx_delegate(op, tn_onnx_conv, (tn_value *[]){x, digits}, 2), TENON_INT32);
        if (!sums)
            return NULL;
        total = total ? tn_add(b, tn_with_scalar(b, TN_FN_MUL, total, 1 << bits), sums) : sums;
    }
    return total;
}

/* ---- Constant weights, on the 8-bit kernels ---- */

typedef struct byte_product {
    tn_value *x, *weights;    /* dequantised with a scale of 1 */
    tn_value *zero, *surplus; /* if x's zero point is not constant: that, and what x has therefore lost too much */
    int input_axis;           /* of the weights */
    int64_t parts;            /* of that axis, whose sums float32 holds exactly; 0 if there are none such */
} byte_product;

/* The most that one part of one filter can sum to. The filters and the inputs are the first two axes, in either order.
 */
static double largest_sum(tn_builder *b, const tn_value *weights, int filter_axis, int64_t parts)
{
    const tn_shape *shape = &weights->type.shape;
    const tn_quant *quant = weights->type.quant;
    const int64_t filters = shape->dims[filter_axis], width = (shape->dims[!filter_axis] + parts - 1) / parts,
                  taps = tn_shape_product(shape, 2, shape->rank);
    const int flip = weights->type.dtype == TENON_INT8 ? TN_INT8_OFFSET : 0;
    const uint8_t *weight = weights->data;
    int64_t *sums = tn_builder_array(b, (size_t)(filters * parts), sizeof *sums), largest = 0;
    for (int64_t row = 0; sums && row < shape->dims[0]; row++) {
        for (int64_t column = 0, part = filter_axis ? row / width : 0; column < shape->dims[1]; column++) {
            part += !filter_axis && column == (part + 1) * width;
            const int64_t filter = filter_axis ? column : row;
            const int zero = quant->zero_points[quant->count > 1 ? filter : 0] + flip;
            for (int64_t tap = 0; tap < taps; tap++)
                sums[part * filters + filter] += abs((*weight++ ^ flip) - zero);
        }
    }
    for (int64_t i = 0; sums && i < filters * parts; i++)
        largest = sums[i] > largest ? sums[i] : largest;
    return (double)largest * UINT8_MAX;
}

static byte_product match_bytes(tn_onnx_op *op, int filter_axis, int input_axis, bool may_split)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *weights = op->inputs[1], *zero = op->inputs[2], *one = tn_scalar(b, TENON_FLOAT32, 1);
    byte_product p = {.input_axis = input_axis};
    if (!tn_is_byte(x->type.dtype) || !tn_is_byte(weights->type.dtype) || x->data || !weights->data ||
        !tn_element_count(&weights->type) || (zero && tn_element_count(&zero->type) != 1) ||
        !tn_onnx_check_integers(b, x, zero) || !tn_onnx_check_integers(b, weights, op->inputs[3]))
        return p;
    tn_value *own = op->inputs[3] ? op->inputs[3] : tn_scalar(b, weights->type.dtype, 0);
    own = own && tn_element_count(&own->type) == 1 ? tn_reshape(b, own, TN_SCALAR)
                                                   : tn_onnx_spread(b, own, weights, filter_axis);
    const tn_quant *quant = tn_grid_quant(b, (tn_grid){one, own}, weights->type.shape.rank);
    weights = quant && (quant->count == 1 || quant->axis == filter_axis) ? tn_relabel(b, weights, quant) : NULL;
    if (!weights)
        return p;
    for (p.parts = 1; largest_sum(b, weights, filter_axis, p.parts) > 1 << FLT_MANT_DIG; p.parts *= 2)
        if (!may_split || p.parts == MOST_PARTS)
            return (byte_product){0};
    zero = zero ? tn_reshape(b, zero, TN_SCALAR) : tn_scalar(b, x->type.dtype, 0);
    if (zero && !zero->data) {
        p.zero = zero;
        zero = tn_scalar(b, x->type.dtype, x->type.dtype == TENON_UINT8 ? TN_INT8_OFFSET : 0);
        p.surplus = tn_sub(b, tn_cast(b, zero, TENON_FLOAT32), tn_cast(b, p.zero, TENON_FLOAT32));
    }
    p.x = tn_from_grid(b, x, (tn_grid){one, zero});
    p.weights = tn_dequantize(b, weights);
    return p.x && p.weights ? p : (byte_product){0};
}

/* The sum of each filter's weights. */
static tn_value *filter_sums(tn_builder *b, tn_value *weights, int filter_axis)
{
    const uint32_t others = weights ? ((1U << weights->type.shape.rank) - 1) ^ 1U << filter_axis : 0;
    return tn_reduce(b, TN_REDUCE_SUM, tn_fold_dequantized(b, weights), others, false);
}

/* A convolution if `conv` is set, and otherwise a matrix product. */
static tn_value *sum_parts(tn_builder *b, const byte_product *p, const tn_conv_attrs *conv)
{
    const int64_t inputs = p->weights->type.shape.dims[p->input_axis], width = (inputs + p->parts - 1) / p->parts;
    tn_value *total = NULL;
    for (int64_t first = 0; first < inputs; first += width) {
        const int64_t count = inputs - first < width ? inputs - first : width;
        tn_value *x = p->parts > 1 ? tn_narrow(b, p->x, conv ? 1 : -1, first, count) : p->x;
        tn_value *weights = tn_narrow(b, p->weights, p->input_axis, first, count);
        tn_value *sums = conv ? tn_conv(b, x, weights, NULL, conv) : tn_matmul(b, x, weights, NULL);
        if (p->surplus && sums) {
            tn_value *missing = tn_mul(b, filter_sums(b, weights, 1 - p->input_axis), p->surplus);
            sums = tn_add(b, sums, conv ? tn_along_axis(b, missing, 1, sums->type.shape.rank) : missing);
        }
        sums = tn_cast(b, sums, TENON_INT32);
        total = first ? tn_add(b, total, sums) : sums;
    }
    return total;
}

/* A window pads with the zero point that it knows, so the real one must be padded with first. */
static bool pad_with_zero_point(tn_builder *b, byte_product *p, tn_window *window)
{
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    for (int i = 0; i < window->spatial; i++) {
        pad.before[2 + i] = window->pad_before[i];
        pad.after[2 + i] = window->pad_after[i];
        window->pad_before[i] = window->pad_after[i] = 0;
    }
    tn_value *bytes = p->x->producer->inputs[0];
    p->x = tn_dequantize(b, tn_relabel(b, tn_pad(b, tn_relabel(b, bytes, NULL), &pad, p->zero), bytes->type.quant));
    return p->x;
}

tn_value *tn_onnx_conv_integer(tn_onnx_op *op)
{
    const int rank = op->inputs[1]->type.shape.rank;
    byte_product p =
        rank == 3 || rank == 4 ? match_bytes(op, 0, 1, tn_onnx_int(op, "group", 1) == 1) : (byte_product){0};
    if (!p.parts)
        return convolve_by_digits(op);
    const tn_value *whole = tn_onnx_delegate(op, tn_onnx_conv, (tn_value *[]){p.x, p.weights}, 2);
    if (!tn_producer(whole, TN_OP_CONV) || whole->producer->inputs[0] != p.x)
        return whole ? convolve_by_digits(op) : NULL;
    tn_conv_attrs conv = whole->producer->attrs.conv;
    return !p.zero || pad_with_zero_point(op->b, &p, &conv.window) ? sum_parts(op->b, &p, &conv) : NULL;
}

tn_value *tn_onnx_matmul_integer(tn_onnx_op *op)
{
    const byte_product p = op->inputs[1]->type.shape.rank == 2 ? match_bytes(op, 1, 0, true) : (byte_product){0};
    if (p.parts && tn_matmul(op->b, p.x, p.weights, NULL)) /* which checks the shapes */
        return sum_parts(op->b, &p, NULL);
    tn_value *x = centered(op, 0, -2), *y = centered(op, 1, -1);
    return tn_cast(op->b, tn_exact_product(op->b, x, y, NULL, NULL), TENON_INT32);
}

tn_value *tn_onnx_real_sums(tn_builder *b, tn_value *sums)
{
    const tn_node *cast = tn_producer(sums, TN_OP_CAST);
    return tn_cast(b, cast ? cast->inputs[0] : sums, TENON_FLOAT32);
}
