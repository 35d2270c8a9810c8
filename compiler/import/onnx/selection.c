/* Operators that select some elements or boxes, so that the data decide how many. */
#include "compiler/graph/compose.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/scope.h"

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

/* All the selections by one mask have one count, so that the size of one cancels another's, as in padding to a fixed
 * size. `rows` are what the input at `index` selects. */
static tn_value *with_shared_count(tn_onnx_op *op, int index, tn_value *rows)
{
    if (!rows)
        return NULL;
    tn_value **mask = &op->inputs[index];
    const tn_value *first = tn_map_get_bytes(&op->scope->selections, (void *)mask, sizeof(void *));
    if (!first) {
        bool kept =
            tn_map_put_bytes(&op->scope->selections, &op->scope->importer->arena, (void *)mask, sizeof(void *), rows);
        return kept ? rows : tn_reject_for_memory(op->b);
    }
    tn_shape shape = rows->type.shape;
    shape.dims[0] = first->type.shape.dims[0];
    return tn_reshape(op->b, rows, shape);
}

tn_value *tn_onnx_nonzero(tn_onnx_op *op)
{
    return tn_transpose(op->b, with_shared_count(op, 0, tn_nonzero(op->b, op->inputs[0])), TN_SHAPE(1, 0));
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
    return tn_gather(b, x, with_shared_count(op, 1, tn_nonzero_positions(b, op->inputs[1])), axis);
}
