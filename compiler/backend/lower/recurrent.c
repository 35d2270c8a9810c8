#include "compiler/backend/lower/lowering.h"

#include <math.h>

/* The input's product for all the time steps at once. */
static tn_ref project_input(tn_lowering *l, const tn_node *node)
{
    tn_shape order = tn_row_major(3);
    tn_view x = tn_arrange(l, tn_view_of(l, node->inputs[TN_RECURRENT_X]), order, TN_FIT_PIXELS);
    const tn_view weights = tn_view_of(l, node->inputs[TN_RECURRENT_WEIGHTS]);
    tn_program_step step = tn_dense_layer(l, &x, order, weights.shape.dims[1], weights.shape.dims[0]);
    tn_set_filters(l, &step, weights, node->inputs[TN_RECURRENT_BIAS]);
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

static tn_compact_weights pack_gates(tn_lowering *l, const tn_value *weights, const tn_compact_recurrence *compact,
                                     int64_t first, int64_t count)
{
    if (!compact->weight_format)
        return (tn_compact_weights){.weights =
                                        tn_in_panels(l, tn_view_slice(tn_view_of(l, weights), 0, first, 1, count), 1)};
    return tn_compact_rows_of(
        l, weights->producer, first, count,
        (tn_formats){compact->product_format, compact->weight_format, TN_FORMAT_FLOAT32, TN_LAYOUT_PANELS});
}

static void pack_recurrence(tn_lowering *l, const tn_node *node, tn_recurrent_step *step)
{
    const tn_value *weights = node->inputs[TN_RECURRENT_RECURRENCE];
    tn_compact_recurrence *compact = step->compact;
    int64_t columns = weights->type.shape.dims[0];
    tn_view bias = tn_bias_view(l, node->inputs[TN_RECURRENT_HIDDEN_BIAS], columns);
    if (node->attrs.recurrent.cell == TN_CELL_GRU) {
        columns -= step->hidden;
        const tn_compact_weights candidate = pack_gates(l, weights, compact, columns, step->hidden);
        step->candidate_weights = candidate.weights;
        compact->candidate_scales = candidate.scales;
        compact->candidate_zeros = candidate.zeros;
        step->candidate_bias = tn_in_panels(l, tn_view_slice(bias, 0, columns, 1, step->hidden), 1);
    }
    const tn_compact_weights gates = pack_gates(l, weights, compact, 0, columns);
    step->weights = gates.weights;
    compact->scales = gates.scales;
    compact->zeros = gates.zeros;
    step->bias = tn_in_panels(l, tn_view_slice(bias, 0, 0, 1, columns), 1);
}

/* ---- With compact weights, the step takes the input's product too ---- */

static tn_levels levels_of_state(tn_state_rounding rounding)
{
    return (tn_levels){rounding.scale, (int16_t)rounding.low, (int16_t)rounding.high};
}

/* Of uint8 or int16, and otherwise none. */
static tn_levels levels_of_type(const tn_type *type)
{
    if (type->dtype == TENON_INT16)
        return (tn_levels){type->quant->scales[0], INT16_MIN, INT16_MAX};
    if (type->dtype != TENON_UINT8)
        return (tn_levels){0};
    const int32_t zero = type->quant->zero_points[0];
    return (tn_levels){type->quant->scales[0], (int16_t)-zero, (int16_t)(UINT8_MAX - zero)};
}

/* Returns the value that the step writes, which is quantised if that rounds nothing. */
static const tn_value *take_compact_input(tn_lowering *l, const tn_node *node, tn_recurrent_step *step)
{
    const tn_recurrent_attrs *attrs = &node->attrs.recurrent;
    const tn_value *x = tn_stored_input(node, TN_RECURRENT_X), *weights = node->inputs[TN_RECURRENT_WEIGHTS];
    const int64_t *dims = weights->type.shape.dims;
    tn_compact_recurrence *compact = step->compact;
    step->step.count = 1;
    step->sums = tn_dense_ref(l, x);
    *compact = (tn_compact_recurrence){.input_format = tn_format_of(x->type.dtype),
                                       .result_format = TN_FORMAT_FLOAT32,
                                       .weight_format = tn_compact_format(weights->producer, false),
                                       .product_format = attrs->may_round_rows ? TN_FORMAT_INT16 : TN_FORMAT_FLOAT32,
                                       .inputs = (uint32_t)dims[1],
                                       .input_levels = levels_of_type(&x->type),
                                       .h_levels = levels_of_state(attrs->h_rounding),
                                       .c_levels = levels_of_state(attrs->c_rounding)};
    compact->input = pack_gates(l, weights, compact, 0, dims[0]);
    compact->input_bias = tn_in_panels(l, tn_bias_view(l, node->inputs[TN_RECURRENT_BIAS], dims[0]), 1);
    const tn_node *quantize = tn_quantizing_reader(l, node->outputs[0]);
    const tn_levels levels = quantize ? levels_of_type(&quantize->outputs[0]->type) : (tn_levels){0};
    if (!quantize || levels.scale <= 0 || levels.scale != compact->h_levels.scale ||
        levels.low != compact->h_levels.low || levels.high != compact->h_levels.high)
        return node->outputs[0];
    compact->result_format = tn_format_of(quantize->outputs[0]->type.dtype);
    return tn_absorb(l, quantize);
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
    const tn_value *result = node->outputs[0];
    if (tn_fused_producer(node->inputs[TN_RECURRENT_WEIGHTS], TN_OP_DECOMPRESS))
        result = take_compact_input(l, node, &step);
    else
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
    step.y = tn_place_dense(l, result, tn_row_major(3));
    TN_EMIT(l, TN_STEP_RECURRENT, step);
}
