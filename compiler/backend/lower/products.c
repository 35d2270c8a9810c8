/* Matrix products and recurrent layers. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/backend/lower/lowering.h"

#include <math.h>

/* A 1x1 convolution over the rows of x, which fits TN_FIT_PIXELS in `order`. The weights are [columns, depth], and
 * `panels` may hold them already. */
static tn_program_step dense_layer(tn_lowering *l, const tn_view *x, tn_shape order, tn_view weights,
                                   const tn_value *bias, tn_ref panels)
{
    tn_pixels rows = tn_view_pixels(l, x, order);
    tn_program_step step = tn_start_image_step(TN_STEP_PRODUCT, TN_FOLD_SUM, TENON_FLOAT32, TENON_FLOAT32);
    tn_product_step *s = &step.product;
    s->group_inputs = (uint32_t)weights.shape.dims[1];
    s->group_outputs = (uint32_t)weights.shape.dims[0];
    s->rows.input = s->rows.output = tn_field(l, tn_shape_product(&x->shape, 0, x->shape.rank - 1));
    s->x = (tn_image){rows.first, {0, (int32_t)rows.stride, 0, 1}};
    s->weights = panels;
    tn_set_filters(l, &step, weights, bias);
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
    tn_view x = tn_batched_view(l, node->inputs[0], *shape), weights = tn_view_of(l, node->inputs[1]);
    tn_view_reshape(&weights, TN_SHAPE(weights.shape.dims[weights.shape.rank - 2], shape->dims[shape->rank - 1]),
                    &weights);
    tn_shape order = tn_with_axes_last(tn_order_of(&x), 1U << (shape->rank - 1));
    x = tn_arrange(l, x, order, TN_FIT_PIXELS);
    tn_program_step step = dense_layer(l, &x, order, tn_view_transpose(&weights, TN_SHAPE(1, 0)), node->inputs[2],
                                       tn_tied_panels(l, node));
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

/* The input's product for all the time steps at once. */
static tn_ref project_input(tn_lowering *l, const tn_node *node)
{
    tn_shape order = tn_row_major(3);
    tn_view x = tn_arrange(l, tn_view_of(l, node->inputs[TN_RECURRENT_X]), order, TN_FIT_PIXELS);
    tn_program_step step = dense_layer(l, &x, order, tn_view_of(l, node->inputs[TN_RECURRENT_WEIGHTS]),
                                       node->inputs[TN_RECURRENT_BIAS], (tn_ref){0});
    tn_view sums = tn_new_view(l, TN_SPACE_SHARED, TENON_FLOAT32,
                               TN_SHAPE(x.shape.dims[0], x.shape.dims[1], step.product.group_outputs), order);
    step.product.y = tn_view_pixels(l, &sums, order);
    tn_emit(l, &step);
    return step.product.y.first;
}

static tn_ref start_state(tn_lowering *l, const tn_value *state, const tn_value *initial)
{
    tn_view from = initial ? tn_view_of(l, initial) : tn_zeros(l, TENON_FLOAT32, state->type.shape);
    tn_view to = tn_place(l, state, tn_row_major(2), TN_FIT_DENSE);
    tn_copy(l, &to, &from);
    return tn_view_ref(l, &to);
}

static tn_call vector_activation(tn_lowering *l, const tn_elementwise_attrs *attrs)
{
    if (!tn_is_activation(attrs->function))
        tn_lowering_fail(l, TENON_UNSUPPORTED, "%s is not supported inside a recurrent cell",
                         tn_function_name(attrs->function));
    return tn_call_of(attrs);
}

static void pack_recurrence(tn_lowering *l, const tn_node *node, tn_recurrent_step *step)
{
    tn_view weights = tn_view_of(l, node->inputs[TN_RECURRENT_RECURRENCE]);
    int64_t columns = weights.shape.dims[0];
    tn_view bias = tn_bias_view(l, node->inputs[TN_RECURRENT_HIDDEN_BIAS], columns);
    if (node->attrs.recurrent.cell == TN_CELL_GRU) {
        columns -= step->hidden;
        step->candidate_weights = tn_in_panels(l, tn_view_slice(weights, 0, columns, 1, step->hidden), 1);
        step->candidate_bias = tn_in_panels(l, tn_view_slice(bias, 0, columns, 1, step->hidden), 1);
    }
    step->weights = tn_in_panels(l, tn_view_slice(weights, 0, 0, 1, columns), 1);
    step->bias = tn_in_panels(l, tn_view_slice(bias, 0, 0, 1, columns), 1);
}

void tn_lower_recurrent(tn_lowering *l, const tn_node *node)
{
    static const uint32_t cells[] = {
        [TN_CELL_SIMPLE] = TN_RECUR_SIMPLE, [TN_CELL_GRU] = TN_RECUR_GRU, [TN_CELL_LSTM] = TN_RECUR_LSTM};
    const tn_recurrent_attrs *attrs = &node->attrs.recurrent;
    const int64_t *dims = node->outputs[0]->type.shape.dims;
    tn_recurrent_step step = {
        .cell = attrs->cell == TN_CELL_GRU && attrs->reset_after ? TN_RECUR_GRU_RESET_AFTER : cells[attrs->cell],
        .time = tn_field(l, dims[0]),
        .batch = tn_field(l, dims[1]),
        .hidden = (uint32_t)dims[2],
        .reverse = attrs->reverse,
        .gate_clip = attrs->gate_clip > 0 ? attrs->gate_clip : INFINITY,
        .cell_clip = attrs->cell_clip > 0 ? attrs->cell_clip : INFINITY,
        .candidate = vector_activation(l, &attrs->candidate),
    };
    step.sums = project_input(l, node);
    pack_recurrence(l, node, &step);
    step.mask = tn_dense_ref(l, node->inputs[TN_RECURRENT_MASK]);
    step.h = start_state(l, node->outputs[1], node->inputs[TN_RECURRENT_INITIAL_H]);
    if (attrs->cell != TN_CELL_SIMPLE)
        step.gate = vector_activation(l, &attrs->gate);
    if (attrs->cell == TN_CELL_LSTM) {
        step.output = vector_activation(l, &attrs->output);
        step.peepholes = tn_dense_ref(l, node->inputs[TN_RECURRENT_PEEPHOLES]);
        step.c = start_state(l, node->outputs[2], node->inputs[TN_RECURRENT_INITIAL_C]);
    }
    step.y = tn_place_dense(l, node->outputs[0], tn_row_major(3));
    TN_EMIT(l, TN_STEP_RECURRENT, step);
}
