#include "compiler/import/keras/layers/recurrent.h"

/* A ConvLSTM is written out step by step, so its length is bounded. */
#define MAX_CONV_STEPS 4096

static int spatial_axes(const tn_keras_call *cell)
{
    return cell->layer->type->variant > TN_KERAS_CONV_LSTM ? cell->layer->type->variant - TN_KERAS_CONV_LSTM : 0;
}

static const char *gate_activation(const tn_keras_call *cell)
{
    return tn_keras_activation_name(cell, "recurrent_activation", "linear");
}

static const char *candidate_activation(const tn_keras_call *cell)
{
    return tn_keras_activation_name(cell, "activation", "linear");
}

/* ---- SimpleRNN, GRU and LSTM ---- */

/* Keras stacks an LSTM's gates as i, f, c, o, and the graph as i, o, f, c. */
static tn_value *reorder_gates(tn_builder *b, tn_cell cell, tn_value *rows, int64_t units)
{
    if (cell != TN_CELL_LSTM)
        return rows;
    tn_value *parts[] = {tn_narrow(b, rows, 0, 0, units), tn_narrow(b, rows, 0, 3 * units, units),
                         tn_narrow(b, rows, 0, units, 2 * units)};
    return tn_concat(b, parts, TN_COUNT(parts), 0);
}

static tn_value *gate_matrix(const tn_keras_call *cell, tn_cell kind, const char *name, int64_t in, int64_t units)
{
    static const int gates[] = {[TN_CELL_SIMPLE] = 1, [TN_CELL_GRU] = 3, [TN_CELL_LSTM] = 4};
    tn_value *stored = tn_keras_weight(cell, name, TN_SHAPE(in, gates[kind] * units));

    return reorder_gates(cell->b, kind, tn_transpose(cell->b, stored, TN_SHAPE(1, 0)), units);
}

static bool run_dense_cell(const tn_keras_call *cell, tn_keras_pass *pass)
{
    tn_builder *b = cell->b;
    int64_t units = tn_keras_size(cell, "units");
    tn_recurrent_attrs attrs = {.cell = (tn_cell)cell->layer->type->variant, .reverse = pass->reverse};
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {
        [TN_RECURRENT_X] = pass->sequence,
        [TN_RECURRENT_WEIGHTS] = gate_matrix(cell, attrs.cell, "kernel", tn_keras_dim(pass->sequence, -1), units),
        [TN_RECURRENT_RECURRENCE] = gate_matrix(cell, attrs.cell, "recurrent_kernel", units, units),
        [TN_RECURRENT_INITIAL_H] = pass->states[0],
        [TN_RECURRENT_INITIAL_C] = pass->states[1],
        [TN_RECURRENT_MASK] = pass->mask,
    };
    tn_value *results[TN_MAX_RESULTS] = {0};

    if (!inputs[TN_RECURRENT_WEIGHTS] || !tn_keras_gate_function(cell, gate_activation(cell), &attrs.gate) ||
        !tn_keras_gate_function(cell, candidate_activation(cell), &attrs.candidate))
        return false;
    attrs.output = attrs.candidate;
    attrs.reset_after = attrs.cell == TN_CELL_GRU && tn_keras_flag(cell, "reset_after", false);

    int64_t rows = tn_keras_dim(inputs[TN_RECURRENT_WEIGHTS], 0);
    if (attrs.reset_after) {
        tn_value *biases = tn_keras_weight(cell, "bias", TN_SHAPE(2, rows));
        inputs[TN_RECURRENT_BIAS] = tn_take(b, biases, 0, 0);
        inputs[TN_RECURRENT_HIDDEN_BIAS] = tn_take(b, biases, 0, 1);
    } else {
        inputs[TN_RECURRENT_BIAS] = reorder_gates(b, attrs.cell, tn_keras_bias(cell, rows), units);
    }
    if (!tn_recurrent(b, inputs, &attrs, results))
        return false;
    pass->sequence = results[0];
    pass->states[0] = results[1];
    pass->states[1] = attrs.cell == TN_CELL_LSTM ? results[2] : NULL;
    return true;
}

/* ---- ConvLSTM ---- */

/* The input's part of the four gates at every step, with time and batch as one axis. */
static tn_value *convolve_inputs(const tn_keras_call *cell, tn_value *sequence, tn_conv_attrs *conv)
{
    int64_t rows = 4 * tn_keras_size(cell, "filters");
    tn_shape shape = TN_SHAPE(tn_keras_dim(sequence, 0) * tn_keras_dim(sequence, 1));

    for (int i = 2; i < tn_keras_rank(sequence); i++)
        shape.dims[shape.rank++] = tn_keras_dim(sequence, i);
    tn_value *x = tn_reshape(cell->b, sequence, shape);
    conv->groups = 1;
    if (!tn_keras_window(cell, x, "kernel_size", spatial_axes(cell), &conv->window))
        return NULL;
    int64_t in = shape.dims[tn_channel_axis(&conv->window)];
    tn_value *kernel = tn_keras_conv_kernel(cell, "kernel", &conv->window, in, rows);
    return tn_conv(cell->b, x, kernel, tn_keras_bias(cell, rows), conv);
}

static void conv_lstm_step(const tn_keras_call *cell, tn_value *sums, int channel_axis, tn_value *on,
                           tn_value *states[2])
{
    tn_builder *b = cell->b;
    int64_t filters = tn_keras_size(cell, "filters");
    tn_value *gates[4]; /* i, f, c, o */

    for (int i = 0; i < 4; i++)
        gates[i] = tn_keras_activate(cell, i == 2 ? candidate_activation(cell) : gate_activation(cell),
                                     tn_narrow(b, sums, channel_axis, i * filters, filters));
    tn_value *memory = tn_add(b, tn_mul(b, gates[1], states[1]), tn_mul(b, gates[0], gates[2]));
    tn_value *hidden = tn_mul(b, gates[3], tn_keras_activate(cell, candidate_activation(cell), memory));
    states[0] = on ? tn_select(b, on, hidden, states[0]) : hidden;
    states[1] = on ? tn_select(b, on, memory, states[1]) : memory;
}

static bool run_conv_lstm(const tn_keras_call *cell, tn_keras_pass *pass)
{
    tn_builder *b = cell->b;
    int64_t steps = tn_keras_dim(pass->sequence, 0), batch = tn_keras_dim(pass->sequence, 1);
    tn_conv_attrs conv;
    tn_value *sums = convolve_inputs(cell, pass->sequence, &conv);

    if (steps > MAX_CONV_STEPS)
        tn_reject_as(b, TENON_OVER_LIMIT, "a ConvLSTM may have at most %d steps", MAX_CONV_STEPS);
    if (!sums || steps > MAX_CONV_STEPS)
        return false;
    int channel_axis = tn_channel_axis(&conv.window);
    tn_shape shape = sums->type.shape;
    shape.dims[0] = batch;
    shape.dims[channel_axis] /= 4;
    for (int i = 0; i < 2; i++)
        if (!pass->states[i])
            pass->states[i] = tn_filled(b, TENON_FLOAT32, shape, 0);

    /* The state's convolution keeps its size, and is neither strided nor dilated. */
    for (int i = 0; i < conv.window.spatial; i++)
        conv.window.stride[i] = conv.window.dilation[i] = 1;
    int64_t filters = shape.dims[channel_axis];
    tn_value *kernel = tn_keras_conv_kernel(cell, "recurrent_kernel", &conv.window, filters, 4 * filters);
    tn_value **hidden = tn_keras_array(cell->k, steps, sizeof *hidden);
    if (!hidden || !tn_pad_same(b, &conv.window, pass->states[0], false))
        return false;
    for (int64_t i = 0; i < steps; i++) {
        int64_t t = pass->reverse ? steps - 1 - i : i;
        tn_value *on = tn_along_axis(b, tn_take(b, pass->mask, 0, t), 0, shape.rank);
        tn_value *sum =
            tn_add(b, tn_narrow(b, sums, 0, t * batch, batch), tn_conv(b, pass->states[0], kernel, NULL, &conv));
        conv_lstm_step(cell, sum, channel_axis, on, pass->states);
        hidden[t] = pass->states[0];
    }
    pass->sequence = tn_stack(b, hidden, (int)steps, 0);
    return pass->sequence != NULL;
}

bool tn_keras_state_shape(const tn_keras_call *cell, tn_value *sequence, tn_shape *shape)
{
    tn_conv_attrs conv;

    if (!spatial_axes(cell)) {
        *shape = TN_SHAPE(tn_keras_dim(sequence, 1), tn_keras_size(cell, "units"));
        return true;
    }
    const tn_value *sums = convolve_inputs(cell, sequence, &conv);
    if (!sums)
        return false;
    *shape = sums->type.shape;
    shape->dims[0] = tn_keras_dim(sequence, 1);
    shape->dims[tn_channel_axis(&conv.window)] /= 4;
    return true;
}

bool tn_keras_run_cell(const tn_keras_call *cell, tn_keras_pass *pass)
{
    int rank = 3 + spatial_axes(cell);

    if (!tn_keras_expect_rank(cell, pass->sequence, rank, rank))
        return false;
    return spatial_axes(cell) ? run_conv_lstm(cell, pass) : run_dense_cell(cell, pass);
}
