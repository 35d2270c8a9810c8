/* Quantising and dequantising, which a neighbouring step does on the way where it can. */
#include "compiler/backend/lower/lowering.h"
#include "runtime/steps/step.h"

/* So that the sum of an int16 window fits int32. */
#define MOST_SHORT_CELLS (1 << 16)

/* An int8 is a uint8 with its top bit flipped and its zero point 128 lower. */
tn_call tn_conversion_call(const tn_node *node)
{
    const bool quantizes = node->op == TN_OP_QUANTIZE;
    const tn_type *type = quantizes ? &node->outputs[0]->type : &node->inputs[0]->type;
    if (type->dtype == TENON_INT16)
        return (tn_call){quantizes ? TN_SHORTS_QUANTIZE : TN_SHORTS_DEQUANTIZE, .alpha = type->quant->scales[0]};
    uint8_t flip = type->dtype == TENON_INT8 ? TN_INT8_OFFSET : 0, zero = (uint8_t)(type->quant->zero_points[0] + flip);
    return (tn_call){quantizes ? TN_BYTES_QUANTIZE : TN_BYTES_DEQUANTIZE,
                     {zero},
                     type->quant->scales[0],
                     0,
                     {zero, 0, UINT8_MAX, flip}};
}

static bool pools_shorts(const tn_node *node)
{
    if (node->op == TN_OP_POOL)
        return node->attrs.pool.window.kernel[0] *
                   node->attrs.pool.window.kernel[node->attrs.pool.window.spatial - 1] <=
               MOST_SHORT_CELLS;
    int64_t cells = tn_axes_product(tn_input_shape(node, 0), node->attrs.reduce.axes);
    return node->attrs.reduce.kind == TN_REDUCE_MEAN && tn_least(cells) > 0 && tn_most(cells) <= MOST_SHORT_CELLS;
}

bool tn_reads_integers(const tn_node *node, int input)
{
    const tn_value *x = node->inputs[input];
    if (!tn_producer(x, TN_OP_DEQUANTIZE) || !tn_element_count(&node->outputs[0]->type))
        return false;
    switch (node->op) {
    case TN_OP_ELEMENTWISE:
        return node->outputs[0]->type.dtype == TENON_FLOAT32 &&
               tn_map_signature(node->attrs.elementwise.function).kernel;
    case TN_OP_CONV:
    case TN_OP_MATMUL:
        return !input && tn_takes_shorts(node);
    case TN_OP_POOL:
    case TN_OP_REDUCE:
        return tn_comes_from_shorts(x) && pools_shorts(node);
    case TN_OP_RECURRENT:
        return input == TN_RECURRENT_X && tn_input_type(x->producer, 0)->dtype != TENON_INT8 &&
               tn_fused_producer(node->inputs[TN_RECURRENT_WEIGHTS], TN_OP_DECOMPRESS);
    default:
        return false;
    }
}

const tn_value *tn_stored_input(const tn_node *node, int input)
{
    return tn_reads_integers(node, input) ? node->inputs[input]->producer->inputs[0] : node->inputs[input];
}

const tn_node *tn_quantizing_reader(const tn_lowering *l, const tn_value *value)
{
    const tn_node *reader = l->slots[value->id].reader;
    return reader && reader->op == TN_OP_QUANTIZE ? reader : NULL;
}

const tn_node *tn_rounding_reader(const tn_lowering *l, const tn_value *value)
{
    const tn_node *reader = tn_quantizing_reader(l, value);
    const tn_type *type = reader ? &reader->outputs[0]->type : NULL;
    return type && type->dtype == TENON_UINT8 && type->quant->scales[0] == 1 ? reader : NULL;
}

/* A product that rounds its rows reads them as they are, and one with compact weights reads their constants. */
void tn_lower_fused(tn_lowering *l, const tn_node *node)
{
    if (node->op == TN_OP_ROUND_BLOCKS)
        tn_set_view(l, node->outputs[0], tn_view_of(l, node->inputs[0]));
}
