/* A call for each core operator. These put their arguments into normal form; inference does the checking. */
#include "compiler/graph/builder.h"

#include "compiler/base/limits.h"
#include "compiler/graph/ops/functions.h"

#include <inttypes.h>
#include <math.h>

static tn_value *add(tn_builder *b, tn_op op, const tn_attrs *attrs, tn_value *const *inputs, int count)
{
    tn_value *results[TN_MAX_RESULTS];
    return tn_add_node(b, op, attrs, inputs, count, results) ? results[0] : NULL;
}

static tn_value *drop_axes(tn_builder *b, tn_value *x, uint32_t axes)
{
    if (!x)
        return NULL;
    tn_shape shape = TN_SCALAR;
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape.dims[shape.rank++] = x->type.shape.dims[axis];
    return tn_reshape(b, x, shape);
}

tn_value *tn_activation(tn_builder *b, tn_function function, tn_value *x, float alpha, float beta)
{
    int parameters = tn_function_parameter_count(function);
    tn_attrs attrs = {.elementwise = {function, parameters > 0 ? alpha : 0, parameters > 1 ? beta : 0}};
    return add(b, TN_OP_ELEMENTWISE, &attrs, &x, 1);
}

tn_value *tn_unary(tn_builder *b, tn_function function, tn_value *x)
{
    return tn_activation(b, function, x, 0, 0);
}

tn_value *tn_binary(tn_builder *b, tn_function function, tn_value *x, tn_value *y)
{
    return add(b, TN_OP_ELEMENTWISE, &(tn_attrs){.elementwise.function = function}, (tn_value *[]){x, y}, 2);
}

tn_value *tn_select(tn_builder *b, tn_value *condition, tn_value *if_true, tn_value *if_false)
{
    tn_value *inputs[] = {condition, if_true, if_false};
    return add(b, TN_OP_ELEMENTWISE, &(tn_attrs){.elementwise.function = TN_FN_SELECT}, inputs, 3);
}

tn_value *tn_cast(tn_builder *b, tn_value *x, tenon_dtype dtype)
{
    return add(b, TN_OP_CAST, &(tn_attrs){.dtype = dtype}, &x, 1);
}

/* The size that a -1 at `missing` stands for, or -1 if none fits. Sizes that both shapes have cancel first. */
static int64_t missing_size(tn_shape from, const tn_shape *to, int missing)
{
    int64_t others = 1;
    for (int axis = 0; axis < to->rank; axis++) {
        if (axis != missing && tn_most(to->dims[axis]) <= 0)
            return -1;
        int same = 0;
        while (same < from.rank && from.dims[same] != to->dims[axis])
            same++;
        if (same < from.rank)
            from.dims[same] = 1;
        else if (axis != missing)
            others = tn_size_mul(others, to->dims[axis]);
    }
    int64_t count = tn_shape_product(&from, 0, from.rank), size = tn_size_div(count, others);
    return tn_may_be_equal(tn_size_mul(size, others), count) ? size : -1;
}

tn_value *tn_reshape(tn_builder *b, tn_value *x, tn_shape shape)
{
    for (int axis = 0; x && shape.rank <= TN_MAX_RANK && axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        shape.dims[axis] = missing_size(x->type.shape, &shape, axis);
        if (shape.dims[axis] < 0)
            return tn_reject(b, "cannot reshape %s to %s", tn_shape_text(&x->type.shape).text,
                             tn_shape_text(&shape).text);
    }
    return add(b, TN_OP_RESHAPE, &(tn_attrs){.shape = shape}, &x, 1);
}

tn_value *tn_transpose(tn_builder *b, tn_value *x, tn_shape permutation)
{
    return add(b, TN_OP_TRANSPOSE, &(tn_attrs){.permutation = permutation}, &x, 1);
}

tn_value *tn_slice(tn_builder *b, tn_value *x, const tn_slice_attrs *slice)
{
    tn_attrs attrs = {.slice = {.start = {0}}};
    for (int axis = 0; x && axis < x->type.shape.rank; axis++) {
        int64_t size = attrs.slice.size[axis] = slice->size[axis];
        attrs.slice.start[axis] = size ? slice->start[axis] : 0;
        attrs.slice.step[axis] = tn_is_open(size) || size > 1 ? slice->step[axis] : 1;
    }
    return add(b, TN_OP_SLICE, &attrs, &x, 1);
}

tn_value *tn_broadcast(tn_builder *b, tn_value *x, tn_shape shape)
{
    return add(b, TN_OP_BROADCAST, &(tn_attrs){.shape = shape}, &x, 1);
}

tn_value *tn_concat(tn_builder *b, tn_value *const *parts, int count, int axis)
{
    if (count < 1)
        return tn_reject(b, "there is nothing to concatenate");
    axis = tn_axis_of(b, parts[0], axis);
    return axis < 0 ? NULL : add(b, TN_OP_CONCAT, &(tn_attrs){.axis = axis}, parts, count);
}

/* Moves a negative pad into the count of cropped cells. */
static int64_t take_crop(int64_t *pad)
{
    int64_t crop = tn_size_min(tn_size_max(tn_size_mul(*pad, -1), 0), TN_MAX_TENSOR_BYTES + 1);
    *pad = tn_size_max(*pad, 0);
    return crop;
}

tn_value *tn_pad(tn_builder *b, tn_value *x, const tn_pad_attrs *pad, tn_value *fill)
{
    if (!x)
        return NULL;
    tn_attrs attrs = {.pad = *pad};
    tn_slice_attrs kept = {0};
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        int64_t size = x->type.shape.dims[axis];
        kept.start[axis] = take_crop(&attrs.pad.before[axis]);
        kept.size[axis] = tn_size_sub(size, tn_size_add(kept.start[axis], take_crop(&attrs.pad.after[axis])));
        kept.step[axis] = 1;
        /* A crop past the far edge goes on into the fill there. */
        int64_t *far_pad = pad->before[axis] < 0 ? &attrs.pad.after[axis] : &attrs.pad.before[axis];
        if (kept.size[axis] < 0 && pad->mode == TN_PAD_CONSTANT && tn_least(*far_pad) >= -kept.size[axis]) {
            *far_pad = tn_size_add(*far_pad, kept.size[axis]);
            kept.size[axis] = 0;
        }
        if (kept.size[axis] < 0)
            return tn_reject(b, "pads of %s and %s crop more than all of axis %d of %s",
                             tn_size_text(pad->before[axis]).text, tn_size_text(pad->after[axis]).text, axis,
                             tn_shape_text(&x->type.shape).text);
    }
    if (pad->mode != TN_PAD_CONSTANT)
        fill = NULL;
    else if (fill && tn_element_count(&fill->type) == 1)
        fill = tn_reshape(b, fill, TN_SCALAR);
    return add(b, TN_OP_PAD, &attrs, (tn_value *[]){tn_slice(b, x, &kept), fill}, 2);
}

tn_value *tn_gather(tn_builder *b, tn_value *x, tn_value *indices, int axis)
{
    axis = tn_axis_of(b, x, axis);
    return axis < 0 ? NULL : add(b, TN_OP_GATHER, &(tn_attrs){.axis = axis}, (tn_value *[]){x, indices}, 2);
}

tn_value *tn_gather_nd(tn_builder *b, tn_value *x, tn_value *indices)
{
    return add(b, TN_OP_GATHER_ND, NULL, (tn_value *[]){x, indices}, 2);
}

tn_value *tn_scatter_nd(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates, tn_scatter_kind kind)
{
    return add(b, TN_OP_SCATTER_ND, &(tn_attrs){.scattering = {kind, false}}, (tn_value *[]){x, indices, updates}, 3);
}

tn_value *tn_write_cache(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates)
{
    tn_value *inputs[] = {x, indices, updates};
    return add(b, TN_OP_SCATTER_ND, &(tn_attrs){.scattering = {TN_SCATTER_REPLACE, true}}, inputs, 3);
}

tn_value *tn_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv)
{
    return add(b, TN_OP_CONV, &(tn_attrs){.conv = *conv}, (tn_value *[]){x, weights, bias}, 3);
}

tn_value *tn_conv_transpose(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv)
{
    return add(b, TN_OP_CONV_TRANSPOSE, &(tn_attrs){.conv = *conv}, (tn_value *[]){x, weights, bias}, 3);
}

tn_value *tn_pool(tn_builder *b, tn_value *x, tn_pool_kind kind, const tn_window *window)
{
    return add(b, TN_OP_POOL, &(tn_attrs){.pool = {*window, kind}}, &x, 1);
}

tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y, tn_value *bias)
{
    if (!x || !y)
        return NULL;
    bool row = x->type.shape.rank == 1, column = y->type.shape.rank == 1;
    tn_value *inputs[] = {row ? tn_reshape(b, x, TN_SHAPE(1, x->type.shape.dims[0])) : x,
                          column ? tn_reshape(b, y, TN_SHAPE(y->type.shape.dims[0], 1)) : y, bias};
    tn_value *product = add(b, TN_OP_MATMUL, NULL, inputs, 3);
    if (!product)
        return NULL;
    return drop_axes(b, product, ((row ? 1U : 0) | (column ? 2U : 0)) << (product->type.shape.rank - 2));
}

tn_value *tn_attention(tn_builder *b, tn_value *queries, tn_value *keys, tn_value *values, tn_value *mask,
                       tn_attention_attrs attention)
{
    tn_value *inputs[] = {queries, keys, values, mask};
    return add(b, TN_OP_ATTENTION, &(tn_attrs){.attention = attention}, inputs, TN_ATTENTION_INPUT_COUNT);
}

tn_value *tn_reduce(tn_builder *b, tn_reduce_kind kind, tn_value *x, uint32_t axes, bool keep_dims)
{
    tn_value *reduced = add(b, TN_OP_REDUCE, &(tn_attrs){.reduce = {kind, axes}}, &x, 1);
    return keep_dims ? reduced : drop_axes(b, reduced, axes);
}

tn_value *tn_arg_reduce(tn_builder *b, tn_value *x, int axis, bool largest, bool last, bool keep_dims)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0)
        return NULL;
    tn_value *positions = add(b, TN_OP_ARG_REDUCE, &(tn_attrs){.arg_reduce = {axis, largest, last}}, &x, 1);
    return keep_dims ? positions : drop_axes(b, positions, 1U << axis);
}

tn_value *tn_cumsum(tn_builder *b, tn_value *x, int axis, bool exclusive, bool reverse)
{
    axis = tn_axis_of(b, x, axis);
    return axis < 0 ? NULL : add(b, TN_OP_CUMSUM, &(tn_attrs){.cumsum = {axis, exclusive, reverse}}, &x, 1);
}

tn_value *tn_top_k(tn_builder *b, tn_value *x, int axis, int64_t k, bool largest, tn_value **indices)
{
    tn_value *results[TN_MAX_RESULTS] = {0};
    axis = tn_axis_of(b, x, axis);
    if (axis >= 0)
        tn_add_node(b, TN_OP_TOP_K, &(tn_attrs){.top_k = {axis, largest, k}}, &x, 1, results);
    if (indices)
        *indices = results[1];
    return results[0];
}

tn_value *tn_softmax(tn_builder *b, tn_value *x, int axis, bool log)
{
    axis = tn_axis_of(b, x, axis);
    return axis < 0 ? NULL : add(b, TN_OP_SOFTMAX, &(tn_attrs){.softmax = {axis, log}}, &x, 1);
}

tn_value *tn_normalize(tn_builder *b, tn_value *x, int axis, bool center, float epsilon, tn_value *scale,
                       tn_value *bias)
{
    axis = tn_axis_of(b, x, axis);
    tn_attrs attrs = {.normalize = {axis, center, epsilon}};
    return axis < 0 ? NULL : add(b, TN_OP_NORMALIZE, &attrs, (tn_value *[]){x, scale, bias}, 3);
}

tn_value *tn_resize(tn_builder *b, tn_value *x, const tn_resize_attrs *resize)
{
    return add(b, TN_OP_RESIZE, &(tn_attrs){.resize = *resize}, &x, 1);
}

bool tn_recurrent(tn_builder *b, tn_value *const inputs[TN_RECURRENT_INPUT_COUNT], const tn_recurrent_attrs *recurrent,
                  tn_value *results[TN_MAX_RESULTS])
{
    results[TN_MAX_RESULTS - 1] = NULL;
    return tn_add_node(b, TN_OP_RECURRENT, &(tn_attrs){.recurrent = *recurrent}, inputs, TN_RECURRENT_INPUT_COUNT,
                       results);
}

tn_value *tn_size_list(tn_builder *b, const int64_t *sizes, int count)
{
    return tn_size_tensor(b, sizes, TN_SHAPE(count));
}

tn_value *tn_size_scalar(tn_builder *b, tenon_dtype dtype, int64_t size)
{
    return tn_cast(b, tn_size_tensor(b, &size, TN_SCALAR), dtype);
}

tn_value *tn_iota(tn_builder *b, tenon_dtype dtype, int64_t count)
{
    if (tn_is_open(count)) {
        tn_value *first = tn_scalar(b, dtype == TENON_INT64 ? dtype : TENON_INT32, 0);
        return tn_cast(b, add(b, TN_OP_IOTA, &(tn_attrs){.length = count}, &first, 1), dtype);
    }
    void *data;
    tn_value *value = tn_blank_constant(b, dtype, TN_SHAPE(count), &data);
    for (int64_t i = 0; data && i < count; i++)
        tn_store_integer(dtype, data, i, i);
    return value;
}

const tn_quant *tn_new_quant(tn_builder *b, int axis, int64_t count, const float *scales, const int32_t *zero_points)
{
    if (count < 1) {
        tn_reject(b, "a quantised tensor has no scale");
        return NULL;
    }
    tn_quant *quant = tn_builder_array(b, 1, sizeof *quant);
    float *own_scales = tn_builder_array(b, (size_t)count, sizeof *own_scales);
    int32_t *own_zero_points = tn_builder_array(b, (size_t)count, sizeof *own_zero_points);
    if (!quant || !own_scales || !own_zero_points)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        if (!isnormal(scales[i]) || scales[i] < 0) {
            tn_reject(b, "a quantisation scale is %g, but must be a positive normal number", scales[i]);
            return NULL;
        }
        own_scales[i] = scales[i];
        own_zero_points[i] = zero_points ? zero_points[i] : 0;
    }
    *quant = (tn_quant){count == 1 ? 0 : axis, count, own_scales, own_zero_points};
    return quant;
}

tn_value *tn_quantize(tn_builder *b, tn_value *x, tenon_dtype dtype, const tn_quant *quant)
{
    return quant ? add(b, TN_OP_QUANTIZE, &(tn_attrs){.quantize = {dtype, quant}}, &x, 1) : NULL;
}

tn_value *tn_dequantize(tn_builder *b, tn_value *x)
{
    return add(b, TN_OP_DEQUANTIZE, NULL, &x, 1);
}

tn_value *tn_relabel(tn_builder *b, tn_value *x, const tn_quant *quant)
{
    /* After a failure, NULL may be what tn_new_quant gave. */
    if (!quant && b->status != TENON_OK)
        return NULL;
    const tn_node *earlier = tn_producer(x, TN_OP_RELABEL);
    return add(b, TN_OP_RELABEL, &(tn_attrs){.quantize.quant = quant}, earlier ? earlier->inputs : &x, 1);
}

tn_value *tn_decompress_weights(tn_builder *b, tn_value *weights, tn_value *scales, tn_value *zeros,
                                tn_block_attrs blocks)
{
    if (b->status != TENON_OK)
        return NULL;
    return add(b, TN_OP_DECOMPRESS, &(tn_attrs){.blocks = blocks}, (tn_value *[]){weights, scales, zeros}, 3);
}

tn_value *tn_round_blocks(tn_builder *b, tn_value *x, tn_block_attrs blocks)
{
    return add(b, TN_OP_ROUND_BLOCKS, &(tn_attrs){.blocks = blocks}, &x, 1);
}

tn_value *tn_int_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, tn_value *multipliers,
                      const tn_int_conv_attrs *conv)
{
    return add(b, TN_OP_INT_CONV, &(tn_attrs){.int_conv = *conv}, (tn_value *[]){x, weights, bias, multipliers}, 4);
}

tn_value *tn_int_binary(tn_builder *b, tn_value *x, tn_value *y, const tn_int_binary_attrs *binary)
{
    return add(b, TN_OP_INT_BINARY, &(tn_attrs){.int_binary = *binary}, (tn_value *[]){x, y}, 2);
}

tn_value *tn_int_average_pool(tn_builder *b, tn_value *x, const tn_int_average_attrs *average)
{
    return add(b, TN_OP_INT_AVERAGE_POOL, &(tn_attrs){.int_average = *average}, &x, 1);
}

tn_value *tn_int_mean(tn_builder *b, tn_value *x, const tn_int_average_attrs *average)
{
    return add(b, TN_OP_INT_MEAN, &(tn_attrs){.int_average = *average}, &x, 1);
}

tn_value *tn_int_softmax(tn_builder *b, tn_value *x, tn_value *powers, int axis)
{
    axis = tn_axis_of(b, x, axis);
    return axis < 0 ? NULL : add(b, TN_OP_INT_SOFTMAX, &(tn_attrs){.axis = axis}, (tn_value *[]){x, powers}, 2);
}

tn_value *tn_lookup(tn_builder *b, tn_value *x, tn_value *table)
{
    return add(b, TN_OP_LOOKUP, NULL, (tn_value *[]){x, table}, 2);
}
