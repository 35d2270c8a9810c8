/* Finds the work after a product or a window that its step can do on the way. */
#include "compiler/backend/lower/lowering.h"

static const tn_node *reader_with(const tn_lowering *l, const tn_value *value, tn_function function)
{
    const tn_node *reader = tn_elementwise_reader(l, value);
    return reader && reader->attrs.elementwise.function == function ? reader : NULL;
}

static void append(tn_image_step *s, tn_call call, tn_pixels operand)
{
    s->epilogue[s->step.count++] = (tn_operation){call, operand};
}

/* If the other operand of `sum` is ready, and lies as pixels in this order. */
static const tn_value *absorb_sum(tn_lowering *l, tn_image_step *s, const tn_node *sum, tn_call call,
                                  const tn_value *value, tn_shape order)
{
    const tn_value *other = sum->inputs[sum->inputs[0] == value];
    if (!tn_same_shape(&sum->outputs[0]->type.shape, &value->type.shape) ||
        (!other->data && !l->slots[other->id].ready))
        return value;
    tn_view view = tn_broadcast_view_of(l, other, value->type.shape);
    if (!tn_view_fits(&view, order, TN_FIT_PIXELS))
        return value;
    append(s, call, tn_view_pixels(l, &view, order));
    return tn_absorb(l, sum);
}

/* The second operand of `node`, if it is constant and varies only by channel; otherwise it has no buffer. */
static tn_pixels channel_operand(tn_lowering *l, const tn_node *node, const tn_value *value, tn_shape order)
{
    const int channel_axis = (int)order.dims[order.rank - 1];
    if (!node || !node->inputs[1]->data || !tn_same_shape(&node->outputs[0]->type.shape, &value->type.shape) ||
        tn_is_open(value->type.shape.dims[channel_axis]))
        return (tn_pixels){0};
    tn_view operand = tn_broadcast_view_of(l, node->inputs[1], value->type.shape);
    for (int axis = 0; axis < operand.shape.rank; axis++) {
        if (axis != channel_axis && operand.strides[axis])
            return (tn_pixels){0};
        if (axis != channel_axis)
            operand.shape.dims[axis] = 1;
    }
    operand = tn_arrange(l, operand, tn_row_major(operand.shape.rank), TN_FIT_DENSE);
    return (tn_pixels){tn_view_ref(l, &operand), 0};
}

/* Quantising, perhaps after a factor for each channel. */
static const tn_value *absorb_rounding(tn_lowering *l, tn_image_step *s, const tn_value *value, tn_shape order)
{
    const tn_node *product = reader_with(l, value, TN_FN_MUL);
    const tn_node *quantize = tn_quantizing_reader(l, product ? product->outputs[0] : value);
    const bool only_rounds = product && tn_rounding_reader(l, product->outputs[0]);
    if (!quantize || s->step.count + (product && !only_rounds) >= TN_MAX_EPILOGUE)
        return value;
    const tn_pixels factors = channel_operand(l, product, value, order);
    if (product && !factors.first.buffer)
        return value;
    tn_call call = tn_conversion_call(quantize);
    if (only_rounds)
        call = (tn_call){TN_BYTES_SCALE, .range = call.range};
    else if (product)
        append(s, tn_call_of(&product->attrs.elementwise), factors);
    append(s, call, only_rounds ? factors : (tn_pixels){0});
    if (product)
        tn_absorb(l, product);
    s->formats.result = quantize->outputs[0]->type.dtype == TENON_INT16 ? TN_FORMAT_INT16 : TN_FORMAT_UINT8;
    return tn_absorb(l, quantize);
}

/* An activation, or arithmetic with a constant for each channel. */
static const tn_value *absorb_function(tn_lowering *l, tn_image_step *s, const tn_value *value, tn_shape order)
{
    static const tn_function functions[] = {TN_FN_PRELU, TN_FN_MUL, TN_FN_ADD};
    for (size_t i = 0; i < TN_COUNT(functions); i++) {
        const tn_node *node = reader_with(l, value, functions[i]);
        const tn_pixels constants = channel_operand(l, node, value, order);
        if (constants.first.buffer) {
            append(s, tn_call_of(&node->attrs.elementwise), constants);
            return tn_absorb(l, node);
        }
    }
    s->step.count += tn_absorb_activation(l, &value, &s->epilogue[s->step.count].call);
    return value;
}

static const tn_value *absorb_floats(tn_lowering *l, tn_image_step *s, const tn_value *value, tn_shape order)
{
    /* The 8-bit tiles do not add for free, so after them a sum is better left to work in place. */
    const tn_node *sum = reader_with(l, value, TN_FN_ADD);
    if (sum && s->step.kind == TN_STEP_PRODUCT && s->formats.input != TN_FORMAT_UINT8)
        value = absorb_sum(l, s, sum, tn_call_of(&sum->attrs.elementwise), value, order);
    if (!s->step.count && reader_with(l, value, TN_FN_CLAMP))
        append(s, (tn_call){.function = TN_FN_CLAMP}, (tn_pixels){0});
    if (s->step.count)
        tn_absorb_clamp(l, &value, &s->epilogue[0].call);
    for (const tn_value *before = NULL; value != before && value->type.dtype == TENON_FLOAT32;) {
        before = value;
        value = absorb_rounding(l, s, value, order);
        if (value == before && s->step.count + 1 < TN_MAX_EPILOGUE)
            value = absorb_function(l, s, value, order);
    }
    return value;
}

static const tn_value *absorb_bytes(tn_lowering *l, tn_image_step *s, const tn_value *value, tn_shape order)
{
    const tn_node *reader = l->slots[value->id].reader;
    if (reader && reader->op == TN_OP_INT_BINARY && !reader->attrs.int_binary.product)
        value = absorb_sum(l, s, reader, tn_byte_call_of(&reader->attrs.int_binary, reader->inputs[0] != value), value,
                           order);
    reader = l->slots[value->id].reader;
    if (!reader || reader->op != TN_OP_LOOKUP)
        return value;
    append(s, (tn_call){.function = TN_BYTES_LOOKUP}, (tn_pixels){tn_dense_ref(l, reader->inputs[1]), 0});
    return tn_absorb(l, reader);
}

void tn_finish_image_step(tn_lowering *l, tn_program_step *step, const tn_value *value, tn_shape order)
{
    tn_image_step *s = &step->image;
    value = (s->formats.result == TN_FORMAT_FLOAT32 ? absorb_floats : absorb_bytes)(l, s, value, order);
    tn_view y = tn_place(l, value, order, TN_FIT_PIXELS);
    s->y = tn_view_pixels(l, &y, order);
    tn_emit(l, step);
}
