#include "compiler/transform/passes/integers.h"

#include <math.h>

#define MAX_MULTIPLIER 0x1p64

bool tn_coding_of(const tn_type *type, tn_coding *coding)
{
    const tn_quant *quant = type->quant;
    if (!quant || quant->count != 1 || !tn_is_byte(type->dtype))
        return false;
    *coding = (tn_coding){quant->scales[0], quant->zero_points[0] + (type->dtype == TENON_INT8 ? TN_INT8_OFFSET : 0)};
    return true;
}

bool tn_source_coding(const tn_value *real, tn_coding *coding)
{
    const tn_node *node = tn_producer(real, TN_OP_DEQUANTIZE);
    return node && tn_element_count(&real->type) != 0 && tn_coding_of(&node->inputs[0]->type, coding);
}

bool tn_match_coded(tn_builder *b, const tn_value *real, tn_coded *coded)
{
    coded->bytes = tn_source_coding(real, &coded->coding) ? tn_to_bytes(b, real->producer->inputs[0]) : NULL;
    return coded->bytes != NULL;
}

tn_value *tn_map_bytes(tn_builder *b, tn_value *x, const uint8_t table[TN_BYTE_VALUES], tenon_dtype dtype)
{
    if (!x)
        return NULL;
    const tn_node *earlier = tn_producer(x, TN_OP_LOOKUP);
    tn_value *source = earlier ? earlier->inputs[0] : x;
    uint8_t joined[TN_BYTE_VALUES];
    bool changes_x = x->type.dtype != dtype, changes_source = source->type.dtype != dtype;
    for (int i = 0; i < TN_BYTE_VALUES; i++) {
        joined[i] = table[earlier ? ((const uint8_t *)earlier->inputs[1]->data)[i] : i];
        changes_x |= table[i] != i;
        changes_source |= joined[i] != i;
    }
    if (!changes_x)
        return x;
    return changes_source ? tn_lookup(b, source, tn_constant(b, dtype, TN_SHAPE(TN_BYTE_VALUES), joined)) : source;
}

static tn_value *with_dtype(tn_builder *b, tn_value *x, tenon_dtype dtype)
{
    if (!x || x->type.dtype == dtype)
        return x;
    uint8_t table[TN_BYTE_VALUES];
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        table[i] = (uint8_t)(i ^ TN_INT8_OFFSET);
    return tn_map_bytes(b, x, table, dtype);
}

tn_value *tn_to_bytes(tn_builder *b, tn_value *integers)
{
    return with_dtype(b, tn_relabel(b, integers, NULL), TENON_UINT8);
}

tn_value *tn_from_bytes(tn_builder *b, tn_value *bytes, const tn_type *type)
{
    return tn_relabel(b, with_dtype(b, bytes, type->dtype), type->quant);
}

tn_value *tn_decode(tn_builder *b, tn_value *bytes, tn_coding coding)
{
    return tn_dequantize(b, tn_relabel(b, bytes, tn_new_quant(b, 0, 1, &coding.scale, &coding.zero)));
}

static uint8_t within(float number, const tn_rounding *rounding)
{
    return (uint8_t)fminf(fmaxf(number, (float)rounding->low), (float)rounding->high);
}

tn_value *tn_encode(tn_builder *b, tn_value *real, const tn_byte_target *target)
{
    uint8_t table[TN_BYTE_VALUES];
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        table[i] = within((float)i, &target->rounding);
    const tn_quant *quant = tn_new_quant(b, 0, 1, &target->scale, &target->rounding.zero);
    return tn_map_bytes(b, tn_relabel(b, tn_quantize(b, real, TENON_UINT8, quant), NULL), table, TENON_UINT8);
}

uint8_t tn_encode_number(float real, const tn_byte_target *target)
{
    return within(rintf(real / target->scale) + (float)target->rounding.zero, &target->rounding);
}

tn_byte_target tn_full_target(tn_coding coding)
{
    return (tn_byte_target){coding.scale, {coding.zero, 0, UINT8_MAX}};
}

bool tn_to_multiplier(double ratio, float *multiplier)
{
    if (!(fabs(ratio) <= MAX_MULTIPLIER))
        return false;
    *multiplier = (float)ratio;
    return isnormal(*multiplier);
}
