/* What quantised tensors stand for, and where TFLite's kernels go by something other than the declared parameters. */
#include "compiler/import/tflite/operators.h"

enum {
    QUANTIZATION_SCALE = 2,
    QUANTIZATION_ZERO_POINT = 3,
    QUANTIZATION_DETAILS_TYPE = 4,
    QUANTIZATION_DETAILS = 5,
    QUANTIZATION_DIMENSION = 6
};

static tn_flat_table parameters_of(const tn_tflite_tensor *tensor)
{
    return tn_flat_child(tensor->table, TN_TFLITE_TENSOR_QUANTIZATION);
}

static tn_flat_vector scales_of(const tn_tflite_tensor *tensor)
{
    return tn_flat_array(parameters_of(tensor), QUANTIZATION_SCALE, sizeof(float));
}

/* Converters also attach empty parameters, or a scale of 0, to plain integers. */
bool tn_tflite_is_quantized(const tn_tflite_tensor *tensor)
{
    tn_flat_vector scales = scales_of(tensor);
    bool scaled = scales.count > 1 || (scales.count == 1 && tn_flat_integer_at(scales, 0) != 0);
    return tn_is_integer(tn_tflite_declared_dtype(tensor)) &&
           (scaled || tn_flat_byte(parameters_of(tensor), QUANTIZATION_DETAILS_TYPE));
}

/* Scales or zero points, shaped to broadcast against the tensor. */
static tn_value *parameter(tn_builder *b, const tn_tflite_tensor *tensor, const tn_shape *shape, int field,
                           tenon_dtype dtype)
{
    tn_flat_vector list = tn_flat_array(parameters_of(tensor), field, tenon_dtype_size(dtype));
    if (list.count == 0)
        return tn_scalar(b, dtype, 0);
    if (list.count == 1)
        return tn_constant(b, dtype, TN_SCALAR, tn_flat_bytes(list));

    /* Some converters gave a bias the dimension number of its weights. */
    int axis = shape->rank == 1 ? 0 : tn_flat_int(parameters_of(tensor), QUANTIZATION_DIMENSION);
    if (axis < 0 || axis >= shape->rank || shape->dims[axis] != (int64_t)list.count)
        return tn_reject(b, "tensor '%s' of shape %s has %zu quantisation parameters for dimension %d",
                         tn_tflite_name(tensor), tn_shape_text(shape).text, list.count, axis);
    return tn_along_axis(b, tn_constant(b, dtype, TN_SHAPE(shape->dims[axis]), tn_flat_bytes(list)), axis, shape->rank);
}

tn_grid tn_tflite_grid(tn_builder *b, const tn_tflite_tensor *tensor, const tn_shape *shape)
{
    if (tn_flat_byte(parameters_of(tensor), QUANTIZATION_DETAILS_TYPE)) {
        tn_refuse(b, "tensor '%s' has multi-axis or custom quantisation, or blocks where only weights may",
                  tn_tflite_name(tensor));
        return (tn_grid){0};
    }
    return (tn_grid){parameter(b, tensor, shape, QUANTIZATION_SCALE, TENON_FLOAT32),
                     parameter(b, tensor, shape, QUANTIZATION_ZERO_POINT, TENON_INT64)};
}

bool tn_tflite_has_blocks(const tn_tflite_tensor *tensor)
{
    enum {
        BLOCKWISE = 2
    };
    return tn_flat_byte(parameters_of(tensor), QUANTIZATION_DETAILS_TYPE) == BLOCKWISE;
}

/* The blocks lie along the rows of a matrix, and their scales are a tensor of their own. */
tn_value *tn_tflite_from_blocks(const tn_tflite_op *op, const tn_tflite_tensor *tensor, tn_value *integers)
{
    enum {
        SCALES,
        ZERO_POINTS,
        BLOCK_SIZE,
        BLOCK_SHAPE
    };
    tn_builder *b = op->b;
    const tn_flat_table details = tn_flat_child(parameters_of(tensor), QUANTIZATION_DETAILS);
    const int64_t block = tn_flat_int(details, BLOCK_SIZE), *dims = integers->type.shape.dims;
    tn_value *scales =
        tn_tflite_stored(op->model, tn_tflite_numbered_tensor(b, op->subgraph, tn_flat_int(details, SCALES)));
    if (!scales)
        return NULL;
    if (!integers->data || integers->type.dtype != TENON_INT8 || integers->type.shape.rank != 2 || block < 1 ||
        dims[1] % block || !scales->data || !tn_is_float(scales->type.dtype) || tn_flat_int(details, ZERO_POINTS) > 0 ||
        tn_flat_array(details, BLOCK_SHAPE, sizeof(int32_t)).count)
        return tn_refuse(
            b,
            "tensor '%s' has blockwise quantisation, which is supported only for a constant matrix of int4 "
            "or int8 with whole blocks along its rows and no zero points",
            tn_tflite_name(tensor));
    scales = tn_reshape(b, tn_cast(b, scales, TENON_FLOAT32), TN_SHAPE(dims[0], dims[1] / block));
    return tn_from_blocks(b, integers, (tn_grid){scales, NULL}, 1, block);
}

const tn_quant *tn_tflite_quant(tn_builder *b, const tn_tflite_tensor *tensor)
{
    size_t zero_points = tn_flat_array(parameters_of(tensor), QUANTIZATION_ZERO_POINT, sizeof(int64_t)).count;
    if (!tn_tflite_is_quantized(tensor) || scales_of(tensor).count != 1 || zero_points > 1 ||
        tenon_dtype_size(tn_tflite_declared_dtype(tensor)) > sizeof(int32_t))
        return NULL;
    return tn_grid_quant(b, tn_tflite_grid(b, tensor, &TN_SCALAR), 0);
}

tn_value *tn_tflite_quantize(tn_builder *b, const tn_tflite_tensor *tensor, tn_value *x)
{
    tenon_dtype dtype = tn_tflite_declared_dtype(tensor);
    if (tenon_dtype_size(dtype) > sizeof(int16_t) || tn_tflite_is_packed(tensor))
        return tn_refuse(b, "its result is quantised to a type that has neither 8 nor 16 bits");
    tn_grid grid = tn_tflite_grid(b, tensor, &x->type.shape);
    const tn_quant *quant = tn_grid_quant(b, grid, x->type.shape.rank);
    if (!quant && grid.scale && grid.zero)
        return tn_refuse(b, "tensor '%s' has a scale that is not a positive normal number", tn_tflite_name(tensor));
    return quant ? tn_quantize(b, x, dtype, quant) : NULL;
}

/* ---- Operators that ignore their inputs' parameters ---- */

/* Whether it moves, picks or averages stored integers, and pads with its result's zero point. */
static bool keeps_grid(const tn_tflite_operator *known)
{
    static tn_tflite_handler *const handlers[] = {tn_tflite_reshape,
                                                  tn_tflite_squeeze,
                                                  tn_tflite_expand_dims,
                                                  tn_tflite_transpose,
                                                  tn_tflite_pack,
                                                  tn_tflite_unpack,
                                                  tn_tflite_split,
                                                  tn_tflite_split_v,
                                                  tn_tflite_tile,
                                                  tn_tflite_broadcast_to,
                                                  tn_tflite_fill,
                                                  tn_tflite_pad,
                                                  tn_tflite_mirror_pad,
                                                  tn_tflite_resize_bilinear,
                                                  tn_tflite_resize_nearest,
                                                  tn_tflite_depth_to_space,
                                                  tn_tflite_space_to_depth,
                                                  tn_tflite_space_to_batch,
                                                  tn_tflite_batch_to_space,
                                                  tn_tflite_slice,
                                                  tn_tflite_strided_slice,
                                                  tn_tflite_reverse,
                                                  tn_tflite_reverse_sequence,
                                                  tn_tflite_select,
                                                  tn_tflite_select_v2,
                                                  tn_tflite_pool,
                                                  tn_tflite_top_k,
                                                  tn_tflite_dynamic_update_slice};
    if (known->handler == tn_tflite_binary)
        return known->variant == TN_FN_MIN || known->variant == TN_FN_MAX;
    if (known->handler == tn_tflite_reduce)
        return known->variant == TN_REDUCE_MIN || known->variant == TN_REDUCE_MAX;
    return TN_IS_AMONG(known->handler, handlers);
}

/* Whether it takes quantised tensors for plain integers. */
static bool is_integer_only(const tn_tflite_operator *known)
{
    static tn_tflite_handler *const handlers[] = {
        tn_tflite_zeros_like, tn_tflite_floor_div,   tn_tflite_scatter_nd,      tn_tflite_sparse_to_dense,
        tn_tflite_one_hot,    tn_tflite_matrix_diag, tn_tflite_matrix_set_diag, tn_tflite_embedding_lookup};
    if (known->handler == tn_tflite_unary || known->handler == tn_tflite_binary)
        return known->variant == TN_FN_NEG || known->variant == TN_FN_FLOOR_MOD;
    return TN_IS_AMONG(known->handler, handlers);
}

static bool holds_data(const tn_tflite_op *op, int input, tenon_dtype dtype)
{
    return op->in[input] && tn_tflite_declared_dtype(tn_tflite_input(op, input)) == dtype;
}

/* Constants that are only moved go through as integers, which folds them. */
static bool needs_reals(const tn_tflite_op *op, tn_tflite_handler *handler, tenon_dtype dtype)
{
    static tn_tflite_handler *const making_numbers[] = {tn_tflite_pad, tn_tflite_space_to_batch, tn_tflite_pool,
                                                        tn_tflite_resize_bilinear};
    for (int i = 0; i < op->count; i++)
        if (holds_data(op, i, dtype) && !tn_tflite_input(op, i)->value->data)
            return true;
    return TN_IS_AMONG(handler, making_numbers);
}

/* An operator that keeps the grid gets its data as if quantised like its result, so quantising that restores the same
 * integers. */
void tn_tflite_reread_inputs(tn_tflite_op *op, const tn_tflite_operator *known)
{
    tn_builder *b = op->b;
    const tn_tflite_tensor *result = op->outputs.count ? tn_tflite_tensor_at(b, op->subgraph, op->outputs, 0) : NULL;
    if (!result)
        return;
    tenon_dtype dtype = tn_tflite_declared_dtype(result);
    if (!tn_is_integer(dtype) || !(keeps_grid(known) || is_integer_only(known)))
        return;
    if (keeps_grid(known) && tenon_dtype_size(dtype) <= sizeof(int16_t) && needs_reals(op, known->handler, dtype))
        op->shared_quant = tn_tflite_quant(b, result);

    for (int i = 0; i < op->count; i++) {
        if (!holds_data(op, i, dtype))
            continue;
        tn_value *stored = tn_tflite_input(op, i)->value;
        if (!op->shared_quant)
            op->in[i] = tn_relabel(b, stored, NULL);
        else if (!tn_same_quant(stored->type.quant, op->shared_quant))
            op->in[i] = tn_dequantize(b, tn_relabel(b, stored, op->shared_quant));
    }
}

/* ---- Convolutions and dense layers ---- */

/* Kernels add a bias's integers to the sum of products, so its own scale, which may differ a little, has no effect. */
tn_value *tn_tflite_integer_bias(const tn_tflite_op *op, int x, int bias)
{
    tn_builder *b = op->b;
    const tn_tflite_tensor *weights = tn_tflite_input(op, 1);
    tn_value *x_scale = tn_tflite_grid(b, tn_tflite_input(op, x), &TN_SCALAR).scale;
    tn_value *weight_scales = tn_reshape(b, tn_tflite_grid(b, weights, &op->in[1]->type.shape).scale, TN_SHAPE(-1));
    tn_value *integers = tn_reshape(b, tn_relabel(b, tn_tflite_input(op, bias)->value, NULL), TN_SHAPE(-1));
    return tn_from_grid(b, integers, (tn_grid){tn_mul(b, x_scale, weight_scales), tn_scalar(b, TENON_INT32, 0)});
}

tn_value *tn_tflite_hybrid_input(const tn_tflite_op *op, tn_value *x)
{
    const tn_tflite_tensor *weights = tn_tflite_input(op, 1);
    const int last = x ? x->type.shape.rank - 1 : -1;
    if (last < 0 || tn_tflite_is_quantized(tn_tflite_input(op, 0)) || !tn_tflite_is_quantized(weights) ||
        !op->in[1]->from_constants || x->type.dtype != TENON_FLOAT32 || tn_is_open(x->type.shape.dims[last]))
        return x;
    const tn_node *blocks = tn_producer(op->in[1], TN_OP_DECOMPRESS);
    const int64_t size = blocks ? blocks->attrs.blocks.size : tn_dynamic_block(x->type.shape.dims[last]);
    return tn_round_blocks(op->b, x, (tn_block_attrs){.axis = last, .size = size});
}

bool tn_tflite_require_symmetric_filter(const tn_tflite_op *op)
{
    const tn_tflite_tensor *weights = tn_tflite_input(op, 1);
    tn_flat_vector zero_points = tn_flat_array(parameters_of(weights), QUANTIZATION_ZERO_POINT, sizeof(int64_t));
    for (size_t i = 0; tn_tflite_declared_dtype(weights) == TENON_INT8 && i < zero_points.count; i++) {
        if (tn_flat_integer_at(zero_points, i) != 0) {
            tn_refuse(op->b, "int8 filters with a zero point, which TFLite's own kernels ignore");
            return false;
        }
    }
    return true;
}
