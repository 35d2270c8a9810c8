/* The operators on 8-bit activations. */
#include "compiler/lower/lowering.h"

static tn_byte_range range_of(tn_rounding rounding)
{
    return (tn_byte_range){(uint8_t)rounding.zero, (uint8_t)rounding.low, (uint8_t)rounding.high, 0};
}

static void emit_byte_map(tn_lowering *l, const tn_node *node, tn_byte_function function, tn_ref table)
{
    tn_byte_map_step step = {.function = function, .table = table};
    tn_describe_rows(l, node, function.kind >= TN_BYTES_ADD ? 2 : 1, node->outputs[0], &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_BYTE_MAP, step);
}

/* An int8 is a uint8 with its top bit flipped and its zero point 128 lower. */
static tn_byte_function conversion(uint8_t kind, const tn_type *quantized)
{
    uint8_t flip = quantized->dtype == TENON_INT8 ? TN_INT8_OFFSET : 0,
            zero = (uint8_t)(quantized->quant->zero_points[0] + flip);
    return (tn_byte_function){.kind = kind,
                              .flip = flip,
                              .zeros = {zero},
                              .multipliers = {quantized->quant->scales[0]},
                              .range = {zero, 0, UINT8_MAX}};
}

void tn_lower_quantize(tn_lowering *l, const tn_node *node)
{
    emit_byte_map(l, node, conversion(TN_BYTES_QUANTIZE, &node->outputs[0]->type), (tn_ref){0});
}

void tn_lower_dequantize(tn_lowering *l, const tn_node *node)
{
    emit_byte_map(l, node, conversion(TN_BYTES_DEQUANTIZE, &node->inputs[0]->type), (tn_ref){0});
}

void tn_lower_lookup(tn_lowering *l, const tn_node *node)
{
    const uint8_t *table = node->inputs[1]->data;
    bool flips = true;
    for (int i = 0; i <= UINT8_MAX; i++)
        flips &= table[i] == (i ^ TN_INT8_OFFSET);
    if (flips)
        emit_byte_map(l, node, (tn_byte_function){.kind = TN_BYTES_FLIP, .flip = TN_INT8_OFFSET}, (tn_ref){0});
    else
        emit_byte_map(l, node, (tn_byte_function){.kind = TN_BYTES_LOOKUP}, tn_dense_ref(l, node->inputs[1]));
}

/* Only a sum may have its operands swapped. */
static tn_byte_function binary_function(const tn_int_binary_attrs *binary, bool swapped)
{
    return (tn_byte_function){
        .kind = binary->product ? TN_BYTES_MUL : TN_BYTES_ADD,
        .zeros = {(uint8_t)binary->zeros[swapped], (uint8_t)binary->zeros[!swapped]},
        .multipliers = {binary->multipliers[swapped], binary->multipliers[!swapped]},
        .range = range_of(binary->rounding),
    };
}

void tn_lower_int_binary(tn_lowering *l, const tn_node *node)
{
    emit_byte_map(l, node, binary_function(&node->attrs.int_binary, false), (tn_ref){0});
}

/* Absorbs a following sum and a following table, and places the last result. */
static tn_pixels place_bytes(tn_lowering *l, const tn_value *value, const tn_window *window, tn_int_epilogue *epilogue)
{
    tn_shape order = tn_channels_last_order(window);
    const tn_node *reader = l->slots[value->id].reader;
    if (reader && reader->op == TN_OP_INT_BINARY && !reader->attrs.int_binary.product &&
        tn_find_residual(l, reader, value, order, &epilogue->residual)) {
        epilogue->add = binary_function(&reader->attrs.int_binary, reader->inputs[0] != value);
        value = tn_absorb(l, reader);
        reader = l->slots[value->id].reader;
    }
    if (reader && reader->op == TN_OP_LOOKUP) {
        epilogue->table = tn_dense_ref(l, reader->inputs[1]);
        value = tn_absorb(l, reader);
    }
    tn_view y = tn_place(l, value, order, TN_FIT_PIXELS);
    return tn_view_pixels(&y, order);
}

/* The step gives real results, and quantising them with a scale of 1 is a convolution's rounding. */
static void lower_narrow_dense(tn_lowering *l, const tn_node *node)
{
    const tn_int_conv_attrs *attrs = &node->attrs.int_conv;
    const tn_value *result = node->outputs[0];
    tn_shape order = tn_channels_last_order(&attrs->conv.window);
    tn_view x = tn_arrange(l, tn_view_of(l, node->inputs[0]), order, TN_FIT_DENSE);
    tn_view y = tn_place(l, result, order, TN_FIT_DENSE);
    tn_view real = attrs->real_result ? y : tn_new_view(l, TN_SPACE_SHARED, TENON_FLOAT32, y.shape, order);
    tn_int_dense_step step = {.x = tn_view_ref(&x), .y = tn_view_ref(&real)};
    tn_pack_int_dense(l, node, &step);
    TN_EMIT(l, TN_STEP_INT_DENSE, step);
    if (attrs->real_result)
        return;
    tn_byte_map_step rounding = {
        .function = {.kind = TN_BYTES_QUANTIZE, .multipliers = {1}, .range = range_of(attrs->rounding)}};
    tn_describe_views((const tn_view[]){y, real}, 2, order, &rounding.extent, rounding.operands);
    TN_EMIT(l, TN_STEP_BYTE_MAP, rounding);
}

void tn_lower_int_conv(tn_lowering *l, const tn_node *node)
{
    if (!l->target->has_caches && tn_is_narrow_dense(node)) {
        lower_narrow_dense(l, node);
        return;
    }
    const tn_int_conv_attrs *attrs = &node->attrs.int_conv;
    const tn_window *window = &attrs->conv.window;
    tn_int_epilogue epilogue = {.flags = attrs->real_result ? TN_REAL_RESULT : 0,
                                .input_zero = (uint32_t)attrs->input_zero,
                                .range = range_of(attrs->rounding)};
    if (tn_is_depthwise(node, &attrs->conv) && !attrs->real_result) {
        tn_int_window_step step = {.window = tn_window_layout_of(l, node, window, TN_WINDOW_DEPTHWISE),
                                   .epilogue = epilogue};
        tn_pack_int_depthwise(l, node, &step);
        step.window.y = place_bytes(l, node->outputs[0], window, &step.epilogue);
        TN_EMIT(l, TN_STEP_INT_WINDOW, step);
        return;
    }
    tn_int_conv_step step = {.conv = tn_conv_layout_of(l, node, &attrs->conv), .epilogue = epilogue};
    tn_int_winograd_step fast = {.epilogue = epilogue};
    if (!attrs->real_result && tn_choose_winograd(l, node, &step.conv, &fast.winograd)) {
        fast.winograd.conv.bias = tn_pack_int_bias(l, node, 1, attrs->input_zero - TN_WINOGRAD_CENTER, &fast.epilogue);
        fast.winograd.conv.y = place_bytes(l, node->outputs[0], window, &fast.epilogue);
        TN_EMIT(l, TN_STEP_INT_WINOGRAD, fast);
        return;
    }
    tn_pack_int_conv(l, node, &step);
    step.conv.y = place_bytes(l, node->outputs[0], window, &step.epilogue);
    TN_EMIT(l, TN_STEP_INT_CONV, step);
}

tn_int_window_step tn_average_step(const tn_int_average_attrs *average)
{
    return (tn_int_window_step){
        .multiplier = average->multiplier,
        .epilogue = {.input_zero = (uint32_t)average->input_zero, .range = range_of(average->rounding)}};
}

void tn_lower_int_pool(tn_lowering *l, const tn_node *node)
{
    bool average = node->op == TN_OP_INT_AVERAGE_POOL;
    const tn_window *window = average ? &node->attrs.int_average.window : &node->attrs.pool.window;
    tn_int_window_step step = average ? tn_average_step(&node->attrs.int_average) : (tn_int_window_step){0};
    step.window = tn_window_layout_of(l, node, window, average ? TN_WINDOW_AVERAGE : TN_WINDOW_MAX);
    step.window.y = place_bytes(l, node->outputs[0], window, &step.epilogue);
    TN_EMIT(l, TN_STEP_INT_WINDOW, step);
}
