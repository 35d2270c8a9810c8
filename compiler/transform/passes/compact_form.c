#include "compiler/graph/grid.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/transform/passes/compact_weights.h"

#define MAX_DEPTH 16

static tn_compact from_dequantized(tn_builder *b, tn_value *integers)
{
    const tn_type *type = &integers->type;
    const tn_quant *quant = type->quant;
    if (!tn_is_byte(type->dtype) || !type->shape.rank)
        return (tn_compact){0};
    tn_value *scales = tn_constant(b, TENON_FLOAT32, TN_SHAPE(quant->count), quant->scales);
    tn_value *zeros =
        tn_as_int8(b, tn_cast(b, tn_constant(b, TENON_INT32, TN_SHAPE(quant->count), quant->zero_points), type->dtype));
    tn_shape shape = type->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == quant->axis ? quant->count : 1;
    return (tn_compact){tn_as_int8(b, integers), tn_reshape(b, scales, shape), tn_reshape(b, zeros, shape), {0}};
}

static bool has_blocks_along(const tn_compact *c, int axis)
{
    return c->blocks.size && c->blocks.axis == axis;
}

/* Each axis along which the scales vary must survive. */
static bool reshape_scales(tn_builder *b, tn_compact *c, const tn_shape *from, const tn_shape *to)
{
    const tn_block_attrs blocks = c->blocks;
    tn_shape shape = *to;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    for (int axis = 0, found = 0; axis < from->rank; axis++) {
        if (c->scales->type.shape.dims[axis] == 1)
            continue;
        while (found < to->rank && (to->dims[found] != from->dims[axis] ||
                                    tn_shape_product(to, 0, found) != tn_shape_product(from, 0, axis)))
            found++;
        if (found == to->rank)
            return false;
        shape.dims[found] = c->scales->type.shape.dims[axis];
        c->blocks.axis = axis == blocks.axis ? found : c->blocks.axis;
    }
    c->scales = tn_reshape(b, c->scales, shape);
    c->zeros = tn_reshape(b, c->zeros, shape);
    return true;
}

static bool slice_scales(tn_builder *b, tn_compact *c, const tn_shape *from, tn_slice_attrs slice)
{
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t count = c->scales->type.shape.dims[axis];
        if (has_blocks_along(c, axis) && (slice.size[axis] != from->dims[axis] || slice.step[axis] != 1))
            return false;
        if (count != from->dims[axis]) {
            slice.start[axis] = 0;
            slice.step[axis] = 1;
            slice.size[axis] = count;
        }
    }
    c->scales = tn_slice(b, c->scales, &slice);
    c->zeros = tn_slice(b, c->zeros, &slice);
    return true;
}

static bool view_scales(tn_builder *b, tn_compact *c, const tn_node *view)
{
    if (view->op == TN_OP_RESHAPE)
        return reshape_scales(b, c, tn_input_shape(view, 0), tn_result_shape(view));
    if (view->op == TN_OP_SLICE)
        return slice_scales(b, c, tn_input_shape(view, 0), view->attrs.slice);
    const tn_shape order = view->attrs.permutation;
    const int old_axis = c->blocks.axis;
    for (int axis = 0; axis < order.rank; axis++)
        c->blocks.axis = order.dims[axis] == old_axis ? axis : c->blocks.axis;
    c->scales = tn_transpose(b, c->scales, order);
    c->zeros = tn_transpose(b, c->zeros, order);
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH and the budget bound it */
static tn_compact form_of(tn_builder *b, const tn_value *weights, int depth, int *budget);

/* The parts' scales must vary along no other axis. */
static tn_compact concatenate(tn_builder *b, const tn_node *concat, int depth, int *budget)
{
    const int count = concat->input_count, axis = concat->attrs.axis;
    tn_value **stored = tn_value_list(b, (int64_t)3 * count);
    if (!stored)
        return (tn_compact){0};
    tn_value **scales = stored + count, **zeros = scales + count;
    for (int i = 0; i < count; i++) {
        tn_compact part = form_of(b, concat->inputs[i], depth, budget);
        if (!part.stored || part.blocks.size || (i && part.stored->type.dtype != stored[0]->type.dtype))
            return (tn_compact){0};
        stored[i] = part.stored;
        if (!part.scales)
            continue;
        tn_shape shape = part.scales->type.shape;
        if (tn_element_count(&part.scales->type) != shape.dims[axis])
            return (tn_compact){0};
        shape.dims[axis] = part.stored->type.shape.dims[axis];
        scales[i] = tn_broadcast(b, part.scales, shape);
        zeros[i] = tn_broadcast(b, part.zeros ? part.zeros : tn_scalar(b, TENON_INT8, 0), shape);
    }
    return (tn_compact){
        tn_concat(b, stored, count, axis), tn_concat(b, scales, count, axis), tn_concat(b, zeros, count, axis), {0}};
}

static tn_compact form_of(tn_builder *b, const tn_value *weights, int depth, int *budget)
{
    const tn_node *node = weights->producer;
    tn_compact c = {0};
    if (!weights->from_constants || depth > MAX_DEPTH || --*budget < 0)
        return c;
    if (node->op == TN_OP_DECOMPRESS) {
        c = (tn_compact){node->inputs[0], node->inputs[1], node->inputs[2], node->attrs.blocks};
        if (c.blocks.size && c.scales->type.shape.dims[c.blocks.axis] == 1)
            c.blocks = (tn_block_attrs){0};
    } else if (node->op == TN_OP_DEQUANTIZE && node->inputs[0]->data) {
        c = from_dequantized(b, node->inputs[0]);
    } else if (node->op == TN_OP_CONCAT) {
        c = concatenate(b, node, depth + 1, budget);
    } else if (tn_is_view(node)) {
        c = form_of(b, node->inputs[0], depth + 1, budget);
        c.stored =
            c.stored && (!c.scales || view_scales(b, &c, node)) ? tn_rebuild(b, node, &node->attrs, &c.stored) : NULL;
    }
    bool is_constant = c.stored && c.stored->data && (!c.scales || c.scales->data) && (!c.zeros || c.zeros->data);
    return is_constant && b->status == TENON_OK ? c : (tn_compact){0};
}
/* NOLINTEND(misc-no-recursion) */

tn_compact tn_compact_form(tn_builder *b, const tn_value *weights)
{
    int budget = 4 * MAX_DEPTH;
    tn_compact c = form_of(b, weights, 0, &budget);
    double zero;
    if (tn_is_uniform(c.zeros, &zero) && zero == 0)
        c.zeros = NULL;
    return c;
}
