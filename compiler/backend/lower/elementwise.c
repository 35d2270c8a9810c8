#include "compiler/backend/lower/lowering.h"
#include "runtime/steps/step.h"

#include <math.h>

tn_call tn_call_of(const tn_elementwise_attrs *attrs)
{
    bool clamps = tn_operand_count(attrs->function) == 2;
    return (tn_call){(uint16_t)attrs->function, .alpha = clamps ? -INFINITY : attrs->alpha,
                     .beta = clamps ? INFINITY : attrs->beta};
}

tn_byte_range tn_range_of(tn_rounding rounding)
{
    return (tn_byte_range){(uint8_t)rounding.zero, (uint8_t)rounding.low, (uint8_t)rounding.high, 0};
}

tn_call tn_byte_call_of(const tn_int_binary_attrs *binary, bool swapped)
{
    return (tn_call){binary->product ? TN_BYTES_MUL : TN_BYTES_ADD,
                     {(uint8_t)binary->zeros[swapped], (uint8_t)binary->zeros[!swapped]},
                     binary->multipliers[swapped],
                     binary->multipliers[!swapped],
                     tn_range_of(binary->rounding)};
}

bool tn_is_activation(tn_function function)
{
    tn_signature takes = tn_map_signature(function);
    return takes.kernel && takes.inputs == 1;
}

bool tn_absorb_activation(tn_lowering *l, const tn_value **value, tn_call *call)
{
    const tn_node *reader = tn_elementwise_reader(l, *value);
    if (!reader || !tn_is_activation(reader->attrs.elementwise.function))
        return false;
    *value = tn_absorb(l, reader);
    *call = tn_call_of(&reader->attrs.elementwise);
    return call->function != TN_FN_IDENTITY;
}

void tn_absorb_clamp(tn_lowering *l, const tn_value **value, tn_call *call)
{
    const tn_node *reader = tn_elementwise_reader(l, *value);
    if (!reader || reader->attrs.elementwise.function != TN_FN_CLAMP)
        return;
    *value = tn_absorb(l, reader);
    call->alpha = reader->attrs.elementwise.alpha;
    call->beta = reader->attrs.elementwise.beta;
}

/* The order of the input that has the most elements in working memory, so that the others adapt to it. */
static tn_shape dominant_order(tn_lowering *l, const tn_node *node, int input_count)
{
    tn_shape shape = node->outputs[0]->type.shape, order = {0};
    int64_t most = -1;
    for (int i = 0; i < input_count; i++) {
        tn_view view = tn_view_of(l, tn_stored_input(node, i));
        int64_t weight = tn_space_of(l, &view) == TN_SPACE_WEIGHTS ? 1 : 2;
        for (int axis = 0; axis < view.shape.rank; axis++)
            weight = tn_size_mul(weight, view.strides[axis] ? tn_most(view.shape.dims[axis]) : 1);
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
    tn_view view = tn_broadcast_view_of(l, value, shape);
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

/* Places the result of a step that computes `node`, and perhaps some of the nodes after it. */
static void describe_map(tn_lowering *l, const tn_node *node, int inputs, const tn_value *result, tn_extent *extent,
                         tn_operand *operands)
{
    tn_shape shape = result->type.shape, order = dominant_order(l, node, inputs);
    tn_view views[3];
    views[1] = row_operand(l, tn_stored_input(node, 0), shape, order, inputs == 2);
    if (inputs == 2)
        views[2] = row_operand(l, tn_stored_input(node, 1), shape, order, tn_view_fits(&views[1], order, TN_FIT_ROWS));
    views[0] = tn_place(l, result, order, TN_FIT_ROWS);
    tn_describe_views(l, views, inputs + 1, order, extent, operands);
}

static void lower_map(tn_lowering *l, const tn_node *node, tn_call call)
{
    const tn_value *result = node->outputs[0];
    const int inputs = tn_map_signature(call.function).inputs;
    tn_map_step step = {.call = call};
    if (inputs == 2 && call.function < TN_FN_COUNT) {
        tn_absorb_clamp(l, &result, &step.call);
        step.step.count = tn_absorb_activation(l, &result, step.epilogue);
    }
    if (call.function == TN_BYTES_LOOKUP)
        step.operands[2].first = tn_dense_ref(l, node->inputs[1]);
    describe_map(l, node, inputs, result, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_MAP, step);
}

/* A product with a float32 factor that is then only rounded has kernels of its own. */
static void emit_quantized_map(tn_lowering *l, const tn_quantized_map_step *s)
{
    const tn_call *y = &s->conversions[0], *a = &s->conversions[1];
    const bool scales = s->call.function == TN_FN_MUL && s->call.alpha == -INFINITY && s->call.beta == INFINITY &&
                        y->function == TN_BYTES_QUANTIZE && y->alpha == 1 && !y->range.flip &&
                        !s->conversions[2].function && s->operands[1].strides[s->extent.rank - 1] == 1;
    if (!scales || (a->function && (a->function != TN_BYTES_DEQUANTIZE || a->alpha != 1 || a->range.flip))) {
        TN_EMIT(l, TN_STEP_QUANTIZED_MAP, *s);
        return;
    }
    tn_map_step step = {.call = {a->function ? TN_BYTES_GATE : TN_BYTES_SCALE, {a->zeros[0]}, .range = y->range},
                        .extent = s->extent};
    memcpy(step.operands, s->operands, sizeof step.operands);
    TN_EMIT(l, TN_STEP_MAP, step);
}

static void lower_quantized_map(tn_lowering *l, const tn_node *node, tn_call call)
{
    const tn_value *result = node->outputs[0];
    tn_quantized_map_step step = {.call = call};
    if (node->input_count == 2)
        tn_absorb_clamp(l, &result, &step.call);
    for (int i = 0; i < node->input_count; i++)
        if (tn_reads_integers(node, i))
            step.conversions[i + 1] = tn_conversion_call(node->inputs[i]->producer);
    const tn_node *quantize = tn_quantizing_reader(l, result);
    if (quantize) {
        step.conversions[0] = tn_conversion_call(quantize);
        result = tn_absorb(l, quantize);
    }
    describe_map(l, node, node->input_count, result, &step.extent, step.operands);
    emit_quantized_map(l, &step);
}

static void lower_scalar_map(tn_lowering *l, const tn_node *node, tn_call call)
{
    const tn_value *result = node->outputs[0];
    tn_shape order = dominant_order(l, node, node->input_count);
    tn_scalar_map_step step = {.call = call,
                               .input_dtype = node->inputs[node->input_count - 1]->type.dtype,
                               .result_dtype = result->type.dtype};
    tn_view views[4] = {tn_place(l, result, order, TN_FIT_ANY)};
    for (int i = 0; i < node->input_count; i++)
        views[i + 1] = tn_broadcast_view_of(l, node->inputs[i], result->type.shape);
    tn_describe_views(l, views, node->input_count + 1, order, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_SCALAR_MAP, step);
}

void tn_lower_elementwise(tn_lowering *l, const tn_node *node)
{
    tn_call call = tn_call_of(&node->attrs.elementwise);
    if (node->outputs[0]->type.dtype != TENON_FLOAT32 || !tn_map_signature(call.function).kernel)
        lower_scalar_map(l, node, call);
    else if (tn_reads_integers(node, 0) || tn_reads_integers(node, node->input_count - 1) ||
             tn_quantizing_reader(l, node->outputs[0]))
        lower_quantized_map(l, node, call);
    else
        lower_map(l, node, call);
}

void tn_lower_cast(tn_lowering *l, const tn_node *node)
{
    lower_scalar_map(l, node, (tn_call){.function = TN_FN_IDENTITY});
}

/* Either way. */
void tn_lower_quantize(tn_lowering *l, const tn_node *node)
{
    if (l->slots[node->outputs[0]->id].integer_reads < node->outputs[0]->uses)
        lower_map(l, node, tn_conversion_call(node));
}

void tn_lower_lookup(tn_lowering *l, const tn_node *node)
{
    const uint8_t *table = node->inputs[1]->data;
    bool flips = true;
    for (int i = 0; i <= UINT8_MAX; i++)
        flips &= table[i] == (i ^ TN_INT8_OFFSET);
    lower_map(l, node, (tn_call){flips ? TN_BYTES_FLIP : TN_BYTES_LOOKUP, .range.flip = flips ? TN_INT8_OFFSET : 0});
}

void tn_lower_int_binary(tn_lowering *l, const tn_node *node)
{
    lower_map(l, node, tn_byte_call_of(&node->attrs.int_binary, false));
}
