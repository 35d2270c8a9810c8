/* Steps convert only 8-bit tensors with one scale, and int16 whose zero point is 0. The other conversions are written
 * out. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/graph/number.h"

static bool has_step(const tn_type *type)
{
    return (tn_is_byte(type->dtype) && type->quant->count == 1) || tn_is_symmetric_int16(type);
}

/* One of the lists of parameters, shaped to broadcast over a tensor of this type. */
static tn_value *parameters(tn_builder *b, const tn_type *type, tenon_dtype dtype, const void *list)
{
    if (type->quant->count == 1)
        return tn_constant(b, dtype, TN_SCALAR, list);
    return tn_along_axis(b, tn_constant(b, dtype, TN_SHAPE(type->quant->count), list), type->quant->axis,
                         type->shape.rank);
}

tn_value *tn_legalize_quantize(tn_builder *b, const tn_node *node)
{
    const tn_type *type = &node->outputs[0]->type;
    if (has_step(type))
        return NULL;
    double low = (double)tn_lowest_number(type->dtype).integer, high = (double)tn_highest_number(type->dtype).integer;
    tn_value *x = tn_div(b, node->inputs[0], parameters(b, type, TENON_FLOAT32, type->quant->scales));
    tn_value *is_number = tn_binary(b, TN_FN_EQUAL, x, x); /* first, so that all the rest can work in place */
    tn_value *steps = tn_unary(b, TN_FN_ROUND, x);
    tn_value *zero = tn_cast(b, parameters(b, type, TENON_INT32, type->quant->zero_points), TENON_FLOAT32);
    tn_value *y = tn_select(b, is_number, tn_clamp(b, tn_add(b, steps, zero), low, high), tn_scalar_like(b, x, low));
    return tn_relabel(b, tn_cast(b, y, type->dtype), type->quant);
}

tn_value *tn_legalize_dequantize(tn_builder *b, const tn_node *node)
{
    const tn_type *type = &node->inputs[0]->type;
    if (has_step(type))
        return NULL;
    tenon_dtype exact = tenon_dtype_size(type->dtype) < sizeof(int32_t) ? TENON_FLOAT32 : TENON_INT64;
    tn_value *zero = tn_cast(b, parameters(b, type, TENON_INT32, type->quant->zero_points), exact);
    tn_value *centred = tn_sub(b, tn_cast(b, tn_relabel(b, node->inputs[0], NULL), exact), zero);
    return tn_mul(b, tn_cast(b, centred, TENON_FLOAT32), parameters(b, type, TENON_FLOAT32, type->quant->scales));
}
