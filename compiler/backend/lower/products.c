/* Matrix products. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/backend/lower/lowering.h"

tn_program_step tn_dense_layer(tn_lowering *l, const tn_view *x, tn_shape order, int64_t depth, int64_t columns)
{
    tn_pixels rows = tn_view_pixels(l, x, order);
    tn_program_step step = tn_start_image_step(TN_STEP_PRODUCT, TN_FOLD_SUM, x->dtype, TENON_FLOAT32);
    tn_product_step *s = &step.product;
    s->group_inputs = (uint32_t)depth;
    s->group_outputs = (uint32_t)columns;
    s->rows.input = s->rows.output = tn_field(l, tn_shape_product(&x->shape, 0, x->shape.rank - 1));
    s->x = (tn_image){rows.first, {0, (int32_t)rows.stride, 0, 1}};
    return step;
}

tn_view tn_batched_view(tn_lowering *l, const tn_value *operand, tn_shape result)
{
    const tn_shape *own = &operand->type.shape;
    for (int back = 1; back <= 2; back++)
        result.dims[result.rank - back] = own->dims[own->rank - back];
    tn_view view = tn_broadcast_view_of(l, operand, result), stored = tn_view_of(l, operand);
    for (int back = 1; back <= 2; back++) /* in the formulas that its strides are made of */
        view.shape.dims[result.rank - back] = stored.shape.dims[own->rank - back];
    return view;
}

static void lower_constant_product(tn_lowering *l, const tn_node *node)
{
    const tn_shape *shape = &node->outputs[0]->type.shape;
    const tn_shape *own = tn_input_shape(node, 1),
                   matrix = TN_SHAPE(own->dims[own->rank - 2], shape->dims[shape->rank - 1]);
    tn_view x = tn_batched_view(l, tn_stored_input(node, 0), *shape);
    tn_shape order = tn_with_axes_last(tn_order_of(&x), 1U << (shape->rank - 1));
    x = tn_arrange(l, x, order, TN_FIT_PIXELS);
    tn_program_step step = tn_dense_layer(l, &x, order, matrix.dims[0], matrix.dims[1]);
    if (node->inputs[1]->data) {
        tn_view weights = tn_view_of(l, node->inputs[1]);
        tn_view_reshape(&weights, matrix, &weights);
        step.product.weights = tn_tied_panels(l, node);
        tn_set_filters(l, &step, tn_view_transpose(&weights, TN_SHAPE(1, 0)), node->inputs[2]);
    } else {
        tn_set_compact_filters(l, &step, node, TN_SHAPE(1, 0));
    }
    tn_finish_image_step(l, &step, node->outputs[0], order);
}

tn_view tn_place_product(tn_lowering *l, const tn_value *result)
{
    int last = result->type.shape.rank - 1;
    const tn_node *reader = l->slots[result->id].reader;
    bool transposed = reader && reader->op == TN_OP_TRANSPOSE && reader->attrs.permutation.dims[last] == last;
    return tn_place(l, result, transposed ? reader->attrs.permutation : tn_row_major(last + 1), TN_FIT_ROWS);
}

void tn_describe_matrices(tn_lowering *l, const tn_view *views, int count, tn_extent *extent, tn_operand *operands)
{
    int last = views[0].shape.rank - 1;
    count -= !views[count - 1].buffer;
    tn_describe_axes_of(l, views, count, extent, operands);
    for (int i = 0; i < count; i++)
        if (views[i].shape.dims[last] == 1)
            operands[i].strides[last] = 1;
}

void tn_lower_matmul(tn_lowering *l, const tn_node *node)
{
    const tn_value *result = node->outputs[0];
    if (tn_is_dense_layer(node)) {
        lower_constant_product(l, node);
        return;
    }
    int last = result->type.shape.rank - 1;
    const tn_view a =
        tn_arrange(l, tn_batched_view(l, node->inputs[0], result->type.shape), tn_row_major(last + 1), TN_FIT_ROWS);
    const tn_view b = tn_batched_view(l, node->inputs[1], result->type.shape);
    tn_matmul_step step = {.dtype = result->type.dtype, .depth = tn_field(l, a.shape.dims[last])};
    const tn_view y = tn_place_product(l, result);
    tn_fill_if_empty(l, y, a.shape.dims[last], &(int64_t){0});
    tn_describe_matrices(l, (const tn_view[]){y, a, b}, 3, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_MATMUL, step);
}
