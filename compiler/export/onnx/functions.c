/* Writes an elementwise function as its row spells it. */
#include "compiler/graph/ops/functions.h"
#include "compiler/export/onnx/operator_writers.h"

#include <math.h>

/* Infinite bounds are written too: one that is left out means the largest finite number. */
static void write_clamp(tn_writer *w, const tn_node *node)
{
    const tn_elementwise_attrs *clamp = &node->attrs.elementwise;
    tn_value *x = node->inputs[0];
    tn_names inputs = TN_NAMES(tn_tensor_name(w, x));
    bool is_relu = clamp->alpha == 0 && clamp->beta == INFINITY;
    if (!is_relu) {
        inputs.items[inputs.count++] = tn_tensor_name(w, tn_scalar_like(&w->b, x, clamp->alpha));
        inputs.items[inputs.count++] = tn_tensor_name(w, tn_scalar_like(&w->b, x, clamp->beta));
    }
    tn_write_final(w, is_relu ? "Relu" : "Clip", inputs);
}

void tn_write_function(tn_writer *w, const tn_node *node)
{
    const tn_elementwise_attrs *attrs = &node->attrs.elementwise;
    const tn_onnx_function *spelling = &tn_function_definition_of(attrs->function)->onnx;
    if (attrs->function == TN_FN_CLAMP) {
        write_clamp(w, node);
        return;
    }
    if (!spelling->op_type) {
        tn_reject_as(&w->b, TENON_INTERNAL_ERROR, "%s has no ONNX form", tn_function_name(attrs->function));
        return;
    }
    tn_names inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs.items[inputs.count++] = tn_tensor_name(w, node->inputs[i]);
    bool bitwise = spelling->bitwise && node->outputs[0]->type.dtype != TENON_BOOL;
    tn_write_final(w, bitwise ? spelling->bitwise : spelling->op_type, inputs);
    if (spelling->parameters[0])
        tn_attach_real(w, spelling->parameters[0], attrs->alpha);
    if (spelling->parameters[1])
        tn_attach_real(w, spelling->parameters[1], attrs->beta);
    if (spelling->text)
        tn_attach_text(w, spelling->attribute, spelling->text);
    else if (spelling->attribute)
        tn_attach_int(w, spelling->attribute, 1);
}
