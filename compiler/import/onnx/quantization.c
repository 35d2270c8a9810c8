/* Conversions between reals and quantised integers. */
#include "compiler/import/onnx/quantization.h"

#include "compiler/import/onnx/scope.h"

#include <inttypes.h>
#include <math.h>

/* ---- Scales and zero points ---- */

static tn_value *scalar_if_single(tn_builder *b, tn_value *x)
{
    return x && tn_element_count(&x->type) == 1 ? tn_reshape(b, x, TN_SCALAR) : x;
}

tn_grid tn_onnx_grid(tn_onnx_op *op, int first)
{
    tn_builder *b = op->b;
    tn_value *scale = op->inputs[first], *zero = op->inputs[first + 1];
    if (!scale || !tn_is_float(scale->type.dtype) || (zero && !tn_is_integer(zero->type.dtype))) {
        tn_reject(b, "input %d must be a float scale, and the next one an integer zero point", first);
        return (tn_grid){0};
    }
    return (tn_grid){scalar_if_single(b, tn_cast(b, scale, TENON_FLOAT32)),
                     zero ? scalar_if_single(b, tn_relabel(b, zero, NULL)) : tn_scalar(b, TENON_UINT8, 0)};
}

tn_value *tn_onnx_spread(tn_builder *b, tn_value *parameter, const tn_value *x, int64_t axis)
{
    if (!parameter || parameter->type.shape.rank == 0)
        return parameter;
    const tn_shape *shape = &x->type.shape;
    if (parameter->type.shape.rank == 1) {
        int along = tn_normalize_axis(b, axis, shape->rank);
        parameter = along < 0 ? NULL : tn_along_axis(b, parameter, along, shape->rank);
    }
    tn_shape joint;
    if (!parameter ||
        (tn_broadcast_shapes(&parameter->type.shape, shape, &joint) && tn_shapes_may_agree(&joint, shape)))
        return parameter;
    return tn_reject(b, "scales or zero points of shape %s do not suit %s", tn_shape_text(&parameter->type.shape).text,
                     tn_shape_text(shape).text);
}

static tn_shape shape_of_blocks(const tn_value *x, int axis, int64_t block)
{
    tn_shape blocks = x->type.shape;
    blocks.dims[axis] = tn_size_div_up(blocks.dims[axis], block < TN_ANY_SIZE ? block : TN_ANY_SIZE);
    return blocks;
}

bool tn_onnx_check_blocks(tn_builder *b, const tn_value *parameter, const tn_value *x, int axis, int64_t block)
{
    const tn_shape blocks = shape_of_blocks(x, axis, block);
    if (!parameter || tn_shapes_may_agree(&parameter->type.shape, &blocks))
        return parameter;
    return tn_reject(b, "blocks of %" PRId64 " need scales and zero points of shape %s, not %s", block,
                     tn_shape_text(&blocks).text, tn_shape_text(&parameter->type.shape).text);
}

/* One entry for each `block` positions along the axis becomes one for each position. */
static tn_value *spread_blocks(tn_builder *b, tn_value *parameter, const tn_value *x, int64_t axis, int64_t block)
{
    if (!parameter || parameter->type.shape.rank == 0)
        return parameter;
    int along = tn_normalize_axis(b, axis, x->type.shape.rank);
    if (along < 0 || !tn_onnx_check_blocks(b, parameter, x, along, block))
        return NULL;
    const tn_shape blocks = shape_of_blocks(x, along, block);
    const int64_t size = x->type.shape.dims[along];
    parameter = tn_reshape(b, parameter, blocks);
    if (blocks.dims[along] == 1)
        return parameter;
    return tn_gather(b, parameter, tn_with_scalar(b, TN_FN_DIV, tn_iota(b, TENON_INT64, size), (double)block), along);
}

/* The grid of QuantizeLinear or DequantizeLinear. An open axis of input 0 takes the size of its scales. */
static tn_grid linear_grid(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_value *x = op->inputs[0];
    int64_t axis = tn_onnx_int(op, "axis", 1), block = tn_onnx_int(op, "block_size", 0);
    if (block < 0)
        tn_reject(b, "attribute 'block_size' cannot be %" PRId64, block);
    tn_grid grid = tn_onnx_grid(op, 1);
    if (block > 0)
        return (tn_grid){spread_blocks(b, grid.scale, x, axis, block), spread_blocks(b, grid.zero, x, axis, block)};
    grid = (tn_grid){tn_onnx_spread(b, grid.scale, x, axis), tn_onnx_spread(b, grid.zero, x, axis)};
    tn_shape joint;
    if (grid.scale && tn_broadcast_shapes(&grid.scale->type.shape, &x->type.shape, &joint))
        op->inputs[0] = tn_reshape(b, op->inputs[0], joint);
    return grid;
}

bool tn_onnx_check_integers(tn_builder *b, const tn_value *x, const tn_value *zero)
{
    if (!tn_is_integer(x->type.dtype) || tenon_dtype_size(x->type.dtype) > sizeof(int32_t))
        tn_reject(b, "a quantised tensor cannot be %s", tenon_dtype_name(x->type.dtype));
    else if (zero && zero->type.dtype != x->type.dtype)
        tn_reject(b, "a tensor is %s, but its zero point is %s", tenon_dtype_name(x->type.dtype),
                  tenon_dtype_name(zero->type.dtype));
    else
        return true;
    return false;
}

tn_value *tn_onnx_to_grid(tn_builder *b, tn_value *x, tenon_dtype dtype, tn_grid grid)
{
    if (!tn_is_integer(dtype) || tenon_dtype_size(dtype) > sizeof(int16_t))
        return tn_refuse(b, "quantising to %s is not supported", tenon_dtype_name(dtype));
    return tn_to_grid(b, x, dtype, grid);
}

/* ---- Operators ---- */

/* An attribute that names a type, or holds 0 to leave the choice to the inputs. */
static tenon_dtype chosen_dtype(tn_onnx_op *op, const char *name, tenon_dtype fallback)
{
    return tn_onnx_int(op, name, 0) ? tn_onnx_dtype(op, name, fallback) : fallback;
}

/* Saturates to a type of under 8 bits, which stays in the 8-bit one. */
static tn_value *narrow_to(tn_onnx_op *op, tn_value *integers, const tn_onnx_packing *packing)
{
    double lowest = tn_is_signed(packing->dtype) ? -ldexp(1, packing->bits - 1) : 0;
    tn_value *result = tn_clamp(op->b, tn_relabel(op->b, integers, NULL), lowest, lowest + ldexp(1, packing->bits) - 1);
    return tn_onnx_mark_packed(op->b, &op->scope->importer->files, result, packing);
}

/* A float16 is widened again, because only a cast that another cast reads is sure to round. */
static tn_value *rounded_to(tn_builder *b, tn_value *x, tenon_dtype precision)
{
    if (precision != TENON_FLOAT16)
        return tn_cast(b, x, precision);
    return tn_onnx_widen(b, tn_cast(b, tn_onnx_widen(b, x), precision));
}

tn_value *tn_onnx_quantize_linear(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_value *zero = op->inputs[2];
    const tn_onnx_packing *packing = zero ? tn_onnx_packing_of(&op->scope->importer->files, zero) : NULL;
    if (!packing)
        packing = tn_onnx_packed_type(tn_onnx_int(op, "output_dtype", 0));
    tn_onnx_ignore(op, "output_dtype");
    tn_onnx_ignore(op, "saturate"); /* only for 8-bit floats */
    tenon_dtype dtype = zero ? zero->type.dtype : TENON_UINT8;
    dtype = packing ? packing->dtype : chosen_dtype(op, "output_dtype", dtype);
    if (zero && zero->type.dtype != dtype)
        return tn_reject(b, "output_dtype differs from the zero point's type");

    tn_grid grid = linear_grid(op);
    tn_value *x = tn_relabel(b, op->inputs[0], NULL);
    tenon_dtype precision = chosen_dtype(op, "precision", op->version < 23 ? TENON_FLOAT32 : op->inputs[1]->type.dtype);
    if (precision != TENON_FLOAT32) {
        x = tn_div(b, rounded_to(b, x, precision), rounded_to(b, grid.scale, precision));
        x = tn_unary(b, TN_FN_ROUND, rounded_to(b, x, precision));
        x = tn_mul(b, tn_cast(b, x, TENON_FLOAT32), grid.scale);
    }
    tn_value *integers = tn_onnx_to_grid(b, tn_cast(b, x, TENON_FLOAT32), dtype, grid);
    return packing ? narrow_to(op, integers, packing) : integers;
}

static bool has_constant_blocks(tn_onnx_op *op)
{
    tn_value *const *in = op->inputs;
    return tn_onnx_int(op, "block_size", 0) > 0 && tn_onnx_int(op, "block_size", 0) <= INT32_MAX && in[0]->data &&
           tn_is_byte(in[0]->type.dtype) && tn_element_count(&in[0]->type) && in[1]->data &&
           tn_is_float(in[1]->type.dtype) && tn_element_count(&in[1]->type) > 1 && (!in[2] || in[2]->data);
}

static tn_value *decompress_blocks(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const int64_t block = tn_onnx_int(op, "block_size", 0);
    const int axis = tn_onnx_axis(op, "axis", 1, op->inputs[0]->type.shape.rank);
    const tn_grid grid = {tn_cast(b, op->inputs[1], TENON_FLOAT32), tn_relabel(b, op->inputs[2], NULL)};
    if (axis < 0 || !tn_onnx_check_blocks(b, grid.scale, op->inputs[0], axis, block) ||
        (grid.zero && !tn_onnx_check_blocks(b, grid.zero, op->inputs[0], axis, block)))
        return NULL;
    return tn_from_blocks(b, op->inputs[0], grid, axis, block);
}

tn_value *tn_onnx_dequantize_linear(tn_onnx_op *op)
{
    tenon_dtype dtype = chosen_dtype(op, "output_dtype", op->inputs[1]->type.dtype);
    if (!tn_onnx_check_integers(op->b, op->inputs[0], op->inputs[2]))
        return NULL;
    if (has_constant_blocks(op))
        return tn_cast(op->b, decompress_blocks(op), dtype);
    tn_grid grid = linear_grid(op);
    return tn_cast(op->b, tn_from_grid(op->b, op->inputs[0], grid), dtype);
}

/* The range includes 0. An input of zeros gets the scale 1, as in ONNX Runtime. */
tn_value *tn_onnx_dynamic_quantize(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    if (x->type.dtype != TENON_FLOAT32)
        return tn_reject(b, "its input must be float32, not %s", tenon_dtype_name(x->type.dtype));
    if (b->layer)
        b->layer->quantizes = true;
    uint32_t axes = tn_onnx_axes_from(0, x->type.shape.rank);
    tn_value *low = tn_clamp(b, tn_reduce(b, TN_REDUCE_MIN, x, axes, false), -INFINITY, 0);
    tn_value *span = tn_sub(b, tn_relu(b, tn_reduce(b, TN_REDUCE_MAX, x, axes, false)), low);
    tn_value *scale = tn_select(b, tn_with_scalar(b, TN_FN_EQUAL, span, 0), tn_scalar(b, TENON_FLOAT32, 1),
                                tn_with_scalar(b, TN_FN_DIV, span, UINT8_MAX));
    tn_value *zero =
        tn_to_grid(b, tn_unary(b, TN_FN_NEG, low), TENON_UINT8, (tn_grid){scale, tn_scalar(b, TENON_UINT8, 0)});
    zero = tn_relabel(b, zero, NULL);
    tn_onnx_set_output(op, 1, scale);
    tn_onnx_set_output(op, 2, zero);
    return tn_to_grid(b, x, TENON_UINT8, (tn_grid){scale, zero});
}
