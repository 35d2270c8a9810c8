/* A recurrent layer that ONNX's RNN, GRU or LSTM cannot express, written out step by step. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/ops/functions.h"

#include <math.h>

const char *tn_cell_activation_name(tn_cell cell, const tn_elementwise_attrs *activation)
{
    if (activation->function == TN_FN_CLAMP)
        return activation->alpha == 0 && activation->beta == INFINITY ? "Relu" : NULL;
    const tn_onnx_function *onnx = &tn_function_definition_of(activation->function)->onnx;
    bool allowed = onnx->cells == TN_IN_ANY_CELL || (onnx->cells == TN_IN_GATED_CELLS && cell != TN_CELL_SIMPLE);
    return allowed ? onnx->op_type : NULL;
}

static bool is_standard(const tn_node *node)
{
    const tn_recurrent_attrs *attrs = &node->attrs.recurrent;
    if (node->inputs[TN_RECURRENT_MASK] || node->inputs[TN_RECURRENT_X]->type.dtype != TENON_FLOAT32)
        return false;
    if (attrs->cell == TN_CELL_LSTM &&
        (attrs->cell_clip > 0 || attrs->h_rounding.scale > 0 || !tn_cell_activation_name(attrs->cell, &attrs->output)))
        return false;
    return tn_cell_activation_name(attrs->cell, &attrs->candidate) &&
           (attrs->cell == TN_CELL_SIMPLE || tn_cell_activation_name(attrs->cell, &attrs->gate));
}

bool tn_expand_recurrent(tn_builder *b, const tn_node *node, tn_value **results)
{
    return !is_standard(node) && tn_unroll_recurrent(b, node->inputs, &node->attrs.recurrent, NULL, results);
}
