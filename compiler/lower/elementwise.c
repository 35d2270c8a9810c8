#include "compiler/lower/lowering.h"

#define SAME(name) [TN_FN_##name] = TN_F_##name
static const uint8_t step_functions[TN_FN_COUNT] = {
    SAME(NEG),         SAME(ABS),   SAME(SIGN),       SAME(FLOOR),      SAME(CEIL),         SAME(ROUND),
    SAME(SQRT),        SAME(EXP),   SAME(LOG),        SAME(SIN),        SAME(COS),          SAME(TAN),
    SAME(ASIN),        SAME(ACOS),  SAME(ATAN),       SAME(SINH),       SAME(COSH),         SAME(TANH),
    SAME(ASINH),       SAME(ACOSH), SAME(ATANH),      SAME(ERF),        SAME(SIGMOID),      SAME(SOFTPLUS),
    SAME(SOFTSIGN),    SAME(CLAMP), SAME(LEAKY_RELU), SAME(ELU),        SAME(HARD_SIGMOID), SAME(HARD_SWISH),
    SAME(SILU),        SAME(GELU),  SAME(GELU_TANH),  SAME(NOT),        SAME(ADD),          SAME(SUB),
    SAME(MUL),         SAME(DIV),   SAME(POW),        SAME(MIN),        SAME(MAX),          SAME(FLOOR_MOD),
    SAME(TRUNC_MOD),   SAME(PRELU), SAME(AND),        SAME(OR),         SAME(XOR),          SAME(SHIFT_LEFT),
    SAME(SHIFT_RIGHT), SAME(EQUAL), SAME(LESS),       SAME(LESS_EQUAL), SAME(SELECT),
};

tn_call tn_call_of(const tn_elementwise_attrs *attrs)
{
    return (tn_call){step_functions[attrs->function], attrs->alpha, attrs->beta};
}

tn_call tn_absorb_activation(tn_lowering *l, const tn_value **value)
{
    const tn_node *reader = tn_elementwise_reader(l, *value);
    if (!reader || tn_call_of(&reader->attrs.elementwise).function >= TN_F_VECTOR_UNARY_END)
        return (tn_call){.function = TN_F_IDENTITY};
    *value = tn_absorb(l, reader);
    return tn_call_of(&reader->attrs.elementwise);
}

/* The order of the input that has the most elements in working memory, so that the others adapt to it. */
static tn_shape dominant_order(tn_lowering *l, const tn_node *node, int input_count)
{
    tn_shape shape = node->outputs[0]->type.shape, order = {0};
    int64_t most = -1;
    for (int i = 0; i < input_count; i++) {
        tn_view view = tn_view_of(l, node->inputs[i]);
        int64_t weight = tn_space_of(l, &view) == TN_SPACE_WEIGHTS ? 1 : 2;
        for (int axis = 0; axis < view.shape.rank; axis++)
            weight *= view.strides[axis] ? view.shape.dims[axis] : 1;
        if (weight > most) {
            most = weight;
            view = tn_view_broadcast(&view, shape);
            order = tn_order_of(&view);
        }
    }
    return order;
}

/* An input whose elements along the fastest axis are adjacent, or all one if `may_repeat`. */
static tn_view row_operand(tn_lowering *l, const tn_value *value, tn_shape shape, tn_shape order, bool may_repeat)
{
    tn_view view = tn_view_of(l, value);
    view = tn_view_broadcast(&view, shape);
    if (tn_view_fits(&view, order, TN_FIT_ROWS))
        return view;
    int fastest = (int)order.dims[order.rank - 1];
    if (may_repeat && !view.strides[fastest])
        return view;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != fastest && !view.strides[axis])
            view.shape.dims[axis] = 1;
    view = tn_arrange(l, view, order, TN_FIT_ROWS);
    return tn_view_broadcast(&view, shape);
}

void tn_describe_rows(tn_lowering *l, const tn_node *node, int input_count, const tn_value *result, tn_extent *extent,
                      tn_operand *operands)
{
    tn_shape shape = result->type.shape, order = dominant_order(l, node, input_count);
    tn_view views[3];
    views[1] = row_operand(l, node->inputs[0], shape, order, input_count == 2);
    if (input_count == 2)
        views[2] = row_operand(l, node->inputs[1], shape, order, tn_view_fits(&views[1], order, TN_FIT_ROWS));
    views[0] = tn_place(l, result, order, TN_FIT_ROWS);
    tn_describe_views(views, input_count + 1, order, extent, operands);
}

static void lower_vector_map(tn_lowering *l, const tn_node *node, tn_call call)
{
    const tn_value *result = node->outputs[0];
    bool binary = node->input_count == 2;
    tn_map_step step = {.function = binary ? call.function : 0,
                        .activation = binary ? tn_absorb_activation(l, &result) : call};
    tn_describe_rows(l, node, node->input_count, result, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_MAP, step);
}

static void lower_scalar_map(tn_lowering *l, const tn_node *node, tn_call call)
{
    const tn_value *result = node->outputs[0];
    tn_shape order = dominant_order(l, node, node->input_count);
    tn_scalar_map_step step = {.call = call,
                               .input_dtype = node->inputs[node->input_count - 1]->type.dtype,
                               .result_dtype = result->type.dtype};
    tn_view views[4] = {tn_place(l, result, order, TN_FIT_ANY)};
    for (int i = 0; i < node->input_count; i++) {
        tn_view input = tn_view_of(l, node->inputs[i]);
        views[i + 1] = tn_view_broadcast(&input, result->type.shape);
    }
    tn_describe_views(views, node->input_count + 1, order, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_SCALAR_MAP, step);
}

void tn_lower_elementwise(tn_lowering *l, const tn_node *node)
{
    tn_call call = tn_call_of(&node->attrs.elementwise);
    if (node->outputs[0]->type.dtype == TENON_FLOAT32 && call.function < TN_F_VECTOR_BINARY_END)
        lower_vector_map(l, node, call);
    else
        lower_scalar_map(l, node, call);
}

void tn_lower_cast(tn_lowering *l, const tn_node *node)
{
    lower_scalar_map(l, node, (tn_call){.function = TN_F_IDENTITY});
}
