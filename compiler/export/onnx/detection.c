/* Operators whose results are filled as far as a count. In ONNX such a tensor is just as long as its count. */
#include "compiler/export/onnx/operator_writers.h"

static const char *as_list(tn_writer *w, const tn_value *scalar)
{
    if (!scalar)
        return NULL;
    if (scalar->data)
        return tn_write_constant(w, "setting", scalar->type.dtype, TN_SHAPE(1), scalar->data);
    const char *name = tn_tensor_name(w, scalar);
    return tn_write_step(w, "Reshape", TN_NAMES(name, tn_write_list(w, "shape", (int64_t[]){1}, 1)));
}

/* The rows are padded to their capacity, which is what the nodes after them expect. */
void tn_write_suppress(tn_writer *w, const tn_node *node)
{
    if (node->attrs.suppress.sigma > 0) {
        tn_reject_as(&w->b, TENON_UNSUPPORTED, "ONNX has no soft non-maximum suppression");
        return;
    }
    tn_names inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs.items[inputs.count++] = (i < TN_SUPPRESS_MOST ? tn_tensor_name : as_list)(w, node->inputs[i]);
    const char *rows = tn_step_name(w, "selected");
    tn_write_node(w, "NonMaxSuppression", inputs.items, inputs.count, TN_NAMES(rows), true);
    const char *shape = tn_write_step(w, "Shape", TN_NAMES(rows));
    const char *capacity = tn_write_shape(w, node->outputs[0]->type.shape, tn_open_axes(w, node->outputs[0]));
    const char *spare = tn_write_step(w, "Sub", TN_NAMES(capacity, shape));
    const char *pads = tn_write_step(w, "Concat", TN_NAMES(tn_write_list(w, "pads", (int64_t[]){0, 0}, 2), spare));
    tn_attach_int(w, "axis", 0);
    tn_write_node(w, "Pad", (const char *[]){rows, pads}, 2, TN_NAMES(tn_result_name(w, 0)), false);
    const char *first = tn_write_constant(w, "axis", TENON_INT64, TN_SCALAR, &(int64_t){0});
    tn_write_node(w, "Gather", (const char *[]){shape, first}, 2, TN_NAMES(tn_result_name(w, 1)), false);
}
