/* Casts around a node whose element type ONNX, in some opset, or ONNX Runtime lacks. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

static unsigned supported_types(const tn_node *node)
{
    const tn_op_definition *definition = tn_definition(node->op);
    if (definition->onnx_types_for)
        return definition->onnx_types_for(node);
    return definition->onnx_types ? definition->onnx_types : TN_ONNX_ANY;
}

static bool is_select(const tn_node *node)
{
    return node->op == TN_OP_ELEMENTWISE && node->attrs.elementwise.function == TN_FN_SELECT;
}

/* As opposed to a condition, a mask or indices. */
static bool is_operand(const tn_node *node, int input)
{
    return node->inputs[input] && !(is_select(node) && input == 0) && !(node->op == TN_OP_SCATTER_ND && input == 1) &&
           !(node->op == TN_OP_RECURRENT && input == TN_RECURRENT_MASK);
}

static bool is_ranking(const tn_node *node)
{
    return node->op == TN_OP_ARG_REDUCE || node->op == TN_OP_TOP_K ||
           (node->op == TN_OP_REDUCE && node->attrs.reduce.kind >= TN_REDUCE_MIN);
}

/* Integers wrap, so a wider result has the right low bits. A uint64 keeps its bits as an int64. */
static tenon_dtype working_dtype(const tn_node *node, tenon_dtype dtype)
{
    if (tn_is_float(dtype))
        return TENON_FLOAT32;
    if (node->op == TN_OP_POOL)
        return tenon_dtype_size(dtype) < 4 ? TENON_FLOAT32 : TENON_FLOAT64;
    return tenon_dtype_size(dtype) < 4 && node->op != TN_OP_REDUCE ? TENON_INT32 : TENON_INT64;
}

/* Turns the order of uint64 into that of int64, and back. */
static tn_value *flip_top_bit(tn_builder *b, tn_value *x)
{
    return tn_with_scalar(b, TN_FN_ADD, x, 0x1p63);
}

static tn_value *restore(tn_builder *b, tn_value *result, const tn_type *type, bool flipped)
{
    /* A pool over padding alone gives minus infinity. */
    if (result && tn_is_float(result->type.dtype) && tn_is_integer(type->dtype))
        result = tn_with_scalar(b, TN_FN_MAX, result, (double)tn_lowest_number(type->dtype).integer);
    result = tn_cast(b, result, type->dtype);
    if (flipped && type->dtype == TENON_UINT64)
        return flip_top_bit(b, result);
    return type->quant ? tn_relabel(b, result, type->quant) : result;
}

bool tn_change_type(tn_builder *b, const tn_node *node, tn_value **results)
{
    tenon_dtype dtype = node->inputs[is_select(node)]->type.dtype;
    if (supported_types(node) >> dtype & 1)
        return false;
    bool is_mean = node->op == TN_OP_REDUCE && node->attrs.reduce.kind == TN_REDUCE_MEAN;
    if ((node->op == TN_OP_POOL && tn_is_integer(dtype) && tenon_dtype_size(dtype) == 8) ||
        (is_mean && dtype == TENON_UINT64)) {
        tn_reject_as(b, TENON_UNSUPPORTED, "ONNX cannot express this on %s", tenon_dtype_name(dtype));
        return false;
    }
    if (dtype == TENON_FLOAT64)
        tn_note(b, "'%s' is computed in float32, since ONNX Runtime lacks it in float64", node->layer->name);

    bool flipped = dtype == TENON_UINT64 && is_ranking(node);
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT];
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
        if (is_operand(node, i))
            inputs[i] = tn_cast(b, flipped ? flip_top_bit(b, inputs[i]) : inputs[i], working_dtype(node, dtype));
    }
    if (!tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results))
        return false;
    for (int i = 0; i < node->output_count; i++)
        results[i] = restore(b, results[i], &node->outputs[i]->type, flipped);
    return true;
}
