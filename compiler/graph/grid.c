#include "compiler/graph/grid.h"

#include "compiler/graph/compose.h"

#include <float.h>
#include <math.h>

static bool is_constant(tn_grid grid)
{
    return grid.scale && grid.zero && grid.scale->data && grid.zero->data;
}

const tn_quant *tn_grid_quant(tn_builder *b, tn_grid grid, int rank)
{
    tn_shape shape;
    if (!is_constant(grid) || !tn_broadcast_shapes(&grid.scale->type.shape, &grid.zero->type.shape, &shape))
        return NULL;
    int64_t count = tn_shape_product(&shape, 0, shape.rank);
    int axis = 0;
    while (axis < shape.rank && shape.dims[axis] != count)
        axis++;
    if (count == 0 || shape.rank > rank || (count > 1 && axis == shape.rank))
        return NULL;

    const tn_value *scales = tn_broadcast(b, grid.scale, shape);
    const tn_value *zeros = tn_broadcast(b, tn_cast(b, grid.zero, TENON_INT32), shape);
    if (!scales || !zeros || !scales->data || !zeros->data)
        return NULL;
    const float *numbers = scales->data;
    for (int64_t i = 0; i < count; i++)
        if (!isnormal(numbers[i]) || numbers[i] < 0)
            return NULL;
    return tn_new_quant(b, count > 1 ? axis + rank - shape.rank : 0, count, numbers, zeros->data);
}

tn_value *tn_to_grid(tn_builder *b, tn_value *x, tenon_dtype dtype, tn_grid grid)
{
    const tn_quant *quant = x ? tn_grid_quant(b, grid, x->type.shape.rank) : NULL;
    if (quant)
        return tn_quantize(b, x, dtype, quant);
    double half = ldexp(1, 8 * (int)tenon_dtype_size(dtype) - 1);
    double lowest = tn_is_signed(dtype) ? -half : 0;
    tn_value *steps = tn_unary(b, TN_FN_ROUND, tn_div(b, x, grid.scale));
    steps = tn_add(b, steps, tn_cast(b, grid.zero, TENON_FLOAT32));
    if (tn_is_byte(dtype)) /* one step clamps and converts */
        return tn_relabel(b, tn_quantize(b, steps, dtype, tn_new_quant(b, 0, 1, &(float){1}, NULL)), NULL);
    return tn_cast(b, tn_clamp(b, steps, lowest, lowest + 2 * half - 1), dtype);
}

tn_value *tn_expand_from_grid(tn_builder *b, tn_value *integers, tn_grid grid)
{
    tn_value *steps = tn_cast(b, integers, TENON_FLOAT32);
    double shared = 0;
    if (!grid.zero || !tn_is_uniform(grid.zero, &shared) || shared != 0)
        steps = tn_sub(b, steps, tn_cast(b, grid.zero, TENON_FLOAT32));
    return tn_mul(b, steps, grid.scale);
}

/* Quantisers give a channel of zeros a scale that is zero or subnormal. It gets zeros on the finest other scale. */
static tn_value *revive_dead_channels(tn_builder *b, tn_value *weights, tn_grid *grid)
{
    const float *scales = grid->scale->data;
    float finest = INFINITY;
    bool any_dead = false;
    for (int64_t i = 0; i < tn_element_count(&grid->scale->type); i++) {
        any_dead |= fabsf(scales[i]) < FLT_MIN;
        if (scales[i] >= FLT_MIN)
            finest = fminf(finest, scales[i]);
    }
    if (!any_dead || isinf(finest))
        return weights;
    tn_value *dead = tn_with_scalar(b, TN_FN_LESS, tn_unary(b, TN_FN_ABS, grid->scale), FLT_MIN);
    grid->scale = tn_select(b, dead, tn_scalar(b, TENON_FLOAT32, finest), grid->scale);
    return tn_select(b, dead, tn_cast(b, grid->zero, weights->type.dtype), tn_relabel(b, weights, NULL));
}

tn_value *tn_from_grid(tn_builder *b, tn_value *integers, tn_grid grid)
{
    if (integers && integers->data && is_constant(grid))
        integers = revive_dead_channels(b, integers, &grid);
    if (!integers)
        return NULL;
    bool narrow = tenon_dtype_size(integers->type.dtype) <= sizeof(int32_t);
    const tn_quant *quant = narrow ? tn_grid_quant(b, grid, integers->type.shape.rank) : NULL;
    return quant ? tn_dequantize(b, tn_relabel(b, integers, quant)) : tn_expand_from_grid(b, integers, grid);
}

static bool is_below_16(const tn_value *bytes)
{
    uint8_t bits = 0;
    for (int64_t i = tn_element_count(&bytes->type); i-- > 0;)
        bits |= ((const uint8_t *)bytes->data)[i];
    return bits < 16;
}

static tn_value *lowered_bytes(tn_builder *b, const tn_value *bytes, int offset)
{
    void *data;
    tn_value *lowered = tn_blank_constant(b, TENON_INT8, bytes->type.shape, &data);
    for (int64_t i = lowered ? tn_element_count(&bytes->type) : 0; i-- > 0;)
        ((int8_t *)data)[i] = (int8_t)(((const uint8_t *)bytes->data)[i] - offset);
    return lowered;
}

tn_value *tn_as_int8(tn_builder *b, tn_value *bytes)
{
    bytes = tn_relabel(b, bytes, NULL);
    return bytes && bytes->type.dtype == TENON_UINT8 ? lowered_bytes(b, bytes, TN_INT8_OFFSET) : bytes;
}

/* A broadcast of one number might be too large to be folded. */
static tn_value *spread_zeros(tn_builder *b, tn_value *zeros, tn_shape shape)
{
    if (!zeros || tn_element_count(&zeros->type) != 1)
        return tn_broadcast(b, zeros, shape);
    void *data;
    tn_value *spread = tn_blank_constant(b, TENON_INT8, shape, &data);
    if (spread)
        memset(data, *(const uint8_t *)zeros->data, tn_type_bytes(&spread->type));
    return spread;
}

tn_value *tn_from_blocks(tn_builder *b, tn_value *weights, tn_grid grid, int axis, int64_t block)
{
    weights = tn_relabel(b, weights, NULL);
    if (!weights || !grid.scale)
        return NULL;
    /* Numbers with a common offset stand for the same, and this one keeps unsigned int4 within the signed range. */
    tn_value *zeros = grid.zero ? grid.zero : tn_scalar(b, weights->type.dtype, 0);
    if (zeros && weights->type.dtype == TENON_UINT8) {
        const int offset = is_below_16(weights) && is_below_16(zeros) ? 8 : TN_INT8_OFFSET;
        weights = lowered_bytes(b, weights, offset);
        zeros = lowered_bytes(b, zeros, offset);
    }
    double zero;
    const bool has_zeros = !tn_is_uniform(zeros, &zero) || zero != 0;
    zeros = has_zeros ? spread_zeros(b, zeros, grid.scale->type.shape) : NULL;
    return tn_decompress_weights(b, weights, grid.scale, zeros, (tn_block_attrs){.axis = axis, .size = block});
}

tn_value *tn_from_float16_weights(tn_builder *b, tn_value *halves)
{
    if (!halves || !tn_may_stay_compact(halves))
        return tn_cast(b, halves, TENON_FLOAT32);
    return tn_decompress_weights(b, halves, NULL, NULL, (tn_block_attrs){0});
}
