/* Operators that select some elements or boxes, so that the data decide how many. */
#include "compiler/graph/compose.h"
#include "compiler/import/onnx/operators.h"

/* [batch, boxes, 4] from a centre and a size to two corners. */
static tn_value *corners_of(tn_builder *b, tn_value *boxes)
{
    tn_value *centers = tn_narrow(b, boxes, 2, 0, 2);
    tn_value *halves = tn_with_scalar(b, TN_FN_MUL, tn_relu(b, tn_python_slice(b, boxes, 2, 2, INT64_MAX, 1)), 0.5);
    return tn_concat(b, (tn_value *[]){tn_sub(b, centers, halves), tn_add(b, centers, halves)}, 2, 2);
}

tn_value *tn_onnx_non_max_suppression(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value **in = op->inputs;
    double overlap = 0;
    if (tn_is_uniform(in[3], &overlap) && !(overlap >= 0 && overlap <= 1))
        return tn_reject(b, "iou_threshold is %g, but must be from 0 to 1", overlap);
    tn_value *inputs[] = {tn_onnx_flag(op, "center_point_box", false) ? corners_of(b, in[0]) : in[0], in[1],
                          in[2] ? in[2] : tn_scalar(b, TENON_INT64, 0), in[3] ? in[3] : tn_scalar(b, TENON_FLOAT32, 0),
                          in[4]};
    tn_selected_boxes found = tn_suppress(b, inputs, 0);
    return tn_first_rows(b, found.rows, found.count);
}

tn_value *tn_onnx_nonzero(tn_onnx_op *op)
{
    return tn_transpose(op->b, tn_nonzero(op->b, op->inputs[0]), TN_SHAPE(1, 0));
}

tn_value *tn_onnx_compress(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    int axis = tn_onnx_has(op, "axis") ? tn_onnx_axis(op, "axis", 0, x->type.shape.rank) : 0;
    if (axis < 0 || !tn_onnx_rank(op, 1, 1, 1))
        return NULL;
    if (!tn_onnx_has(op, "axis"))
        x = tn_reshape(b, x, TN_SHAPE(-1));
    return tn_gather(b, x, tn_nonzero_positions(b, op->inputs[1]), axis);
}
