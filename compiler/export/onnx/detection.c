/* A suppression's rows are filled as far as a count. In ONNX the tensor is just as long as that count. */
#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/sizes.h"

/* The rows are also padded to their capacity. That is dropped again if their readers take only the real ones. */
void tn_write_suppress(tn_writer *w, const tn_node *node)
{
    if (node->attrs.suppress.sigma > 0) {
        tn_reject_as(&w->b, TENON_UNSUPPORTED, "ONNX has no soft non-maximum suppression");
        return;
    }
    tn_names inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs.items[inputs.count++] = (i < TN_SUPPRESS_MOST ? tn_tensor_name : tn_write_as_list)(w, node->inputs[i]);
    const char *rows = tn_step_name(w, "selected");
    const tn_value *padded = node->outputs[0];
    tn_write_node(w, "NonMaxSuppression", inputs.items, inputs.count, TN_NAMES(rows), true);
    tn_writer_check(w,
                    tn_map_put_bytes(&w->selections, &w->b.graph->arena, &padded->id, sizeof padded->id, (void *)rows));
    const char *shape = tn_write_step(w, "Shape", TN_NAMES(rows));
    const char *spare =
        tn_write_step(w, "Sub", TN_NAMES(tn_write_sizes(w, "shape", padded->type.shape.dims, 2), shape));
    const char *pads = tn_write_step(w, "Concat", TN_NAMES(tn_write_list(w, "pads", (int64_t[]){0, 0}, 2), spare));
    tn_attach_int(w, "axis", 0);
    tn_write_node(w, "Pad", (const char *[]){rows, pads}, 2, TN_NAMES(tn_result_name(w, 0)), false);
    const char *first = tn_write_constant(w, "axis", TENON_INT64, TN_SCALAR, &(int64_t){0});
    tn_write_node(w, "Gather", (const char *[]){shape, first}, 2, TN_NAMES(tn_result_name(w, 1)), false);
}

static bool is_count_of(const tn_value *number, const tn_node *suppress)
{
    while (number != suppress->outputs[1] && tn_element_count(&number->type) == 1 &&
           (tn_is_view(number->producer) || tn_producer(number, TN_OP_GATHER)))
        number = number->producer->inputs[0];
    return number == suppress->outputs[1];
}

const char *tn_selected_rows(const tn_writer *w, const tn_node *slice)
{
    const tn_value *padded = slice->inputs[0];
    const tn_slice_attrs *part = &slice->attrs.slice;
    const char *rows = tn_map_get_bytes(&w->selections, &padded->id, sizeof padded->id);
    const tn_value *number = rows ? tn_map_get_bytes(&w->measured, part->size, sizeof *part->size) : NULL;
    return number && part->start[0] == 0 && part->step[0] == 1 && is_count_of(number, padded->producer) ? rows : NULL;
}
