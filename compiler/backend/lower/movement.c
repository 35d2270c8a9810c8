/* Operators that only move elements. Where strides can say it, nothing moves. */
#include "compiler/backend/lower/lowering.h"

void tn_lower_reshape(tn_lowering *l, const tn_node *node)
{
    const tn_value *result = node->outputs[0];
    tn_view x = tn_view_of(l, node->inputs[0]), y;
    if (tn_view_reshape(&x, result->type.shape, &y)) {
        tn_set_view(l, result, y);
        return;
    }
    tn_shape order = tn_reshaped_order(&x, result->type.shape);
    tn_view placed = tn_place(l, result, order, TN_FIT_ANY);
    placed.shape = result->type.shape; /* a concatenation may have other formulas for the same sizes */
    if (!tn_view_reshape(&placed, x.shape, &y)) {
        placed = tn_new_view(l, TN_SPACE_SHARED, x.dtype, result->type.shape, order);
        tn_set_view(l, result, placed);
        if (!tn_view_reshape(&placed, x.shape, &y)) { /* formulas hide how the axes pair up, so both are row-major */
            tn_set_view(l, result, tn_dense_view(placed.buffer, x.dtype, placed.shape, tn_row_major(order.rank)));
            y = tn_dense_view(placed.buffer, x.dtype, x.shape, tn_row_major(x.shape.rank));
        }
    }
    tn_copy(l, &y, &x);
}

void tn_lower_transpose(tn_lowering *l, const tn_node *node)
{
    tn_view x = tn_view_of(l, node->inputs[0]);
    tn_set_view(l, node->outputs[0], tn_view_transpose(&x, node->attrs.permutation));
}

void tn_lower_slice(tn_lowering *l, const tn_node *node)
{
    const tn_slice_attrs *slice = &node->attrs.slice;
    tn_view view = tn_view_of(l, node->inputs[0]);
    for (int axis = 0; axis < view.shape.rank; axis++)
        view = tn_view_slice(view, axis, slice->start[axis], slice->step[axis], slice->size[axis]);
    tn_set_view(l, node->outputs[0], view);
}

void tn_lower_broadcast(tn_lowering *l, const tn_node *node)
{
    tn_set_view(l, node->outputs[0], tn_broadcast_view_of(l, node->inputs[0], node->outputs[0]->type.shape));
}

/* That of the largest part that is not a constant. */
static tn_shape concat_order(tn_lowering *l, const tn_node *node)
{
    const tn_value *largest = node->inputs[0];
    for (int i = 1; i < node->input_count; i++) {
        const tn_value *part = node->inputs[i];
        if (!part->data && (largest->data || tn_type_bytes(&part->type) > tn_type_bytes(&largest->type)))
            largest = part;
    }
    tn_view view = tn_view_of(l, largest);
    view.shape = node->outputs[0]->type.shape;
    return tn_order_of(&view);
}

void tn_lower_concat(tn_lowering *l, const tn_node *node)
{
    int axis = node->attrs.axis;
    tn_view whole = tn_place(l, node->outputs[0], concat_order(l, node), TN_FIT_ANY);
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        tn_view part = tn_view_of(l, node->inputs[i]);
        tn_view place = tn_view_slice(whole, axis, start, 1, node->inputs[i]->type.shape.dims[axis]);
        tn_copy(l, &place, &part);
        start = tn_size_add(start, node->inputs[i]->type.shape.dims[axis]);
    }
}

static tn_indices describe_indices(tn_lowering *l, const tn_value *indices, const int64_t *sizes, int64_t depth)
{
    tn_indices result = {
        .first = tn_dense_ref(l, indices),
        .dtype = indices->type.dtype,
        .count = tn_field(l, tn_size_div(tn_element_count(&indices->type), depth)),
        .depth = (uint32_t)depth,
    };
    for (int64_t i = 0; i < depth; i++)
        result.sizes[i] = tn_field(l, sizes[i]);
    return result;
}

static tn_indices describe_index_rows(tn_lowering *l, const tn_node *node)
{
    const tn_shape *rows = &node->inputs[1]->type.shape;
    return describe_indices(l, node->inputs[1], node->inputs[0]->type.shape.dims, rows->dims[rows->rank - 1]);
}

/* The elements under one row of indices. */
static int64_t block_of(const tn_node *node, const tn_indices *indices)
{
    const tn_shape *shape = &node->inputs[0]->type.shape;
    return tn_shape_product(shape, (int)indices->depth, shape->rank);
}

/* From a table [rows, width] that lies in panels. */
static void gather_from_panels(tn_lowering *l, const tn_node *node, tn_compact_weights table, uint8_t format,
                               int64_t block)
{
    const int64_t *dims = node->inputs[0]->type.shape.dims;
    tn_gather_step step = {.outer = 1,
                           .block_bytes = (uint32_t)(dims[1] * (int64_t)sizeof(float)),
                           .indices = describe_indices(l, node->inputs[1], dims, 1),
                           .x = table.weights,
                           .panel_format = format,
                           .scale_block = (uint32_t)block,
                           .scales = table.scales,
                           .zeros = table.zeros};
    step.y = tn_place_dense(l, node->outputs[0], tn_row_major(tn_result_shape(node)->rank));
    TN_EMIT(l, TN_STEP_GATHER, step);
}

void tn_lower_gather(tn_lowering *l, const tn_node *node)
{
    const int64_t rows = node->inputs[0]->type.shape.dims[0];
    const tn_node *compact = tn_fused_producer(node->inputs[0], TN_OP_DECOMPRESS);
    if (compact) {
        const tn_formats formats = {TN_FORMAT_FLOAT32, tn_compact_format(compact, true), TN_FORMAT_FLOAT32,
                                    TN_LAYOUT_PANELS};
        gather_from_panels(l, node, tn_compact_rows_of(l, compact, 0, rows, formats), formats.weights,
                           compact->attrs.blocks.size);
        return;
    }
    const tn_ref panels = tn_tied_panels(l, node);
    if (panels.buffer) {
        gather_from_panels(l, node, (tn_compact_weights){.weights = panels}, TN_FORMAT_FLOAT32, 0);
        return;
    }
    int axis = node->attrs.axis, index_rank = node->inputs[1]->type.shape.rank;
    tn_view x = tn_view_of(l, node->inputs[0]);
    tn_shape order = tn_order_of(&x), result_order = {0};
    x = tn_arrange(l, x, order, TN_FIT_DENSE);
    /* The result keeps the input's order, with the indices' axes in place of the gathered one. */
    for (int i = 0; i < order.rank; i++)
        for (int part = 0; part < (order.dims[i] == axis ? index_rank : 1); part++)
            result_order.dims[result_order.rank++] = order.dims[i] + (order.dims[i] > axis ? index_rank - 1 : part);
    tn_shape lines = tn_lines_along(&x.shape, order, 1U << axis);
    tn_view y = tn_place(l, node->outputs[0], result_order, TN_FIT_DENSE);
    tn_gather_step step = {
        .outer = tn_field(l, lines.dims[0]),
        .block_bytes = tn_field(l, tn_size_mul(lines.dims[2], (int64_t)tenon_dtype_size(x.dtype))),
        .indices = describe_indices(l, node->inputs[1], &x.shape.dims[axis], 1),
        .x = tn_view_ref(l, &x),
        .y = tn_view_ref(l, &y),
    };
    TN_EMIT(l, TN_STEP_GATHER, step);
}

static tn_view place_row_major(tn_lowering *l, const tn_value *value)
{
    return tn_place(l, value, tn_row_major(value->type.shape.rank), TN_FIT_DENSE);
}

void tn_lower_gather_nd(tn_lowering *l, const tn_node *node)
{
    tn_view y = place_row_major(l, node->outputs[0]);
    tn_gather_step step = {.outer = 1, .indices = describe_index_rows(l, node), .y = tn_view_ref(l, &y)};
    step.x = tn_dense_ref(l, node->inputs[0]);
    step.block_bytes = tn_field(l, tn_size_mul(block_of(node, &step.indices), (int64_t)tenon_dtype_size(y.dtype)));
    TN_EMIT(l, TN_STEP_GATHER, step);
}

void tn_lower_scatter_nd(tn_lowering *l, const tn_node *node)
{
    static const uint32_t functions[] = {[TN_SCATTER_REPLACE] = TN_FN_IDENTITY,
                                         [TN_SCATTER_ADD] = TN_FN_ADD,
                                         [TN_SCATTER_MUL] = TN_FN_MUL,
                                         [TN_SCATTER_MIN] = TN_FN_MIN,
                                         [TN_SCATTER_MAX] = TN_FN_MAX};
    tn_view x = tn_view_of(l, node->inputs[0]), y = place_row_major(l, node->outputs[0]);
    tn_copy(l, &y, &x);
    tn_scatter_step step = {.function = functions[node->attrs.scatter],
                            .dtype = y.dtype,
                            .indices = describe_index_rows(l, node),
                            .y = tn_view_ref(l, &y)};
    const tn_shape *capacity = l->slots[node->outputs[0]->id].capacity;
    for (uint32_t axis = 0; capacity && axis < step.indices.depth; axis++)
        step.indices.sizes[axis] = (uint32_t)capacity->dims[axis];
    step.updates = tn_dense_ref(l, node->inputs[2]);
    step.block = tn_field(l, block_of(node, &step.indices));
    TN_EMIT(l, TN_STEP_SCATTER, step);
}

/* Dense and row-major, with the value's own axes last. */
void tn_lower_watch(tn_lowering *l, const tn_node *node)
{
    const tn_shape *shape = tn_input_shape(node, 0);
    tn_view view = tn_arrange(l, tn_view_of(l, node->inputs[0]), tn_row_major(shape->rank), TN_FIT_DENSE);
    tn_watch_step step = {.index = (uint32_t)node->attrs.length};
    if (shape->rank < 2)
        tn_view_reshape(&view, TN_SHAPE(1, tn_shape_product(shape, 0, shape->rank)), &view);
    tn_describe_axes_of(l, &view, 1, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_WATCH, step);
}
