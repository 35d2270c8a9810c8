/* Fused recurrent layers. Their state is in variable tensors, which last from one run to the next. */
#include "compiler/import/tflite/recurrent.h"

/* The options that all three LSTM operators start with. */
enum {
    LSTM_ACTIVATION,
    LSTM_CELL_CLIP
};

typedef enum sequence_layout {
    ONE_STEP,
    TIME_MAJOR,
    BATCH_MAJOR
} sequence_layout;

typedef struct direction {
    sequence_layout layout;
    bool reverse;
    tn_tflite_lstm_inputs at;
} direction;

static sequence_layout layout_of(bool time_major)
{
    return time_major ? TIME_MAJOR : BATCH_MAJOR;
}

static bool has_any(const tn_tflite_op *op, int first, int end)
{
    for (int i = first; i < end; i++)
        if (tn_tflite_optional(op, i))
            return true;
    return false;
}

static bool has_integer_state(const tn_tflite_op *op, int input)
{
    return tn_tflite_optional(op, input) && tn_is_integer(tn_tflite_declared_dtype(tn_tflite_input(op, input)));
}

/* The value of a variable input as [batch, size]. */
static tn_value *read_state(const tn_tflite_op *op, int input, int64_t batch)
{
    const tn_tflite_tensor *tensor = tn_tflite_optional(op, input) ? tn_tflite_input(op, input) : NULL;
    if (!tensor || !tensor->state)
        return tn_reject(op->b, "input %d must be a variable tensor", input);
    if (!tn_require_fixed(op->b, batch, "the batch of a layer that keeps a state"))
        return NULL;
    return tn_reshape(op->b, op->in[input], TN_SHAPE(batch, -1));
}

static void write_state(const tn_tflite_op *op, int input, tn_value *next)
{
    tn_tflite_write(op, tn_tflite_input(op, input), tn_reshape(op->b, next, op->in[input]->type.shape));
}

/* Adds the sequence and the state to `inputs`, which holds the parameters unless the layer must be unrolled, and runs
 * it. */
static tn_value *run(const tn_tflite_op *op, direction way, tn_value **inputs, tn_recurrent_attrs attrs)
{
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    if (!tn_tflite_require_rank(b, x, way.layout == ONE_STEP ? 2 : 3, "the input"))
        return NULL;
    int64_t batch = x->type.shape.dims[way.layout == TIME_MAJOR];
    int state_count = attrs.cell == TN_CELL_LSTM ? 2 : 1;
    for (int i = 0; i < state_count; i++) {
        inputs[TN_RECURRENT_INITIAL_H + i] = read_state(op, way.at.state + i, batch);
        if (!inputs[TN_RECURRENT_INITIAL_H + i])
            return NULL;
    }
    int batch_axis = way.layout == BATCH_MAJOR ? 0 : 1;
    inputs[TN_RECURRENT_X] = way.layout == ONE_STEP ? tn_unsqueeze(b, x, 0) : tn_move_axis(b, x, batch_axis, 1);
    attrs.reverse = way.reverse;

    tn_value *results[TN_MAX_RESULTS];
    if (inputs[TN_RECURRENT_WEIGHTS] ? !tn_recurrent(b, inputs, &attrs, results)
                                     : !tn_tflite_unroll_lstm(op, way.at, inputs, &attrs, results))
        return NULL;
    if (attrs.h_rounding.scale > 0) { /* the result holds the state's integers, whatever its own scale */
        const tn_quant *quant = tn_tflite_quant(b, tn_tflite_input(op, way.at.state));
        results[0] = tn_relabel(b, tn_quantize(b, results[0], TENON_INT8, quant), NULL);
    }
    bool several_steps = way.layout != ONE_STEP && tn_most(x->type.shape.dims[way.layout == BATCH_MAJOR]) > 1;
    for (int i = 0; i < state_count; i++) {
        write_state(op, way.at.state + i, results[1 + i]);
        tn_tflite_input(op, way.at.state + i)->takes_sequences = several_steps;
    }
    return way.layout == ONE_STEP ? tn_squeeze(b, results[0], 0) : tn_move_axis(b, results[0], 1, batch_axis);
}

/* Stacks the gates as input, output, forget, cell. With no input gate, it is 1 - forget, that is sigmoid(-sum). */
static tn_value *stack_gates(const tn_tflite_op *op, int first, int count)
{
    tn_value *input = tn_tflite_optional(op, first);
    tn_value *forget = tn_tflite_optional(op, first + 1);
    tn_value *cell = tn_tflite_optional(op, first + 2);
    tn_value *output = tn_tflite_optional(op, first + count - 1);
    if (!forget || !cell || !output)
        return tn_reject(op->b, "one of inputs %d to %d is missing", first + 1, first + count - 1);
    tn_value *gates[] = {input ? input : tn_unary(op->b, TN_FN_NEG, forget), output, forget, cell};
    return tn_concat(op->b, gates, count, 0);
}

static tn_value *lstm(const tn_tflite_op *op, direction way)
{
    int first = way.at.parameters;
    float clip = tn_flat_float(op->options, LSTM_CELL_CLIP);
    tn_recurrent_attrs attrs = {.cell = TN_CELL_LSTM, .cell_clip = clip > 0 ? clip : 0, .gate = {TN_FN_SIGMOID, 0, 0}};
    if (!tn_tflite_activation(op, LSTM_ACTIVATION, &attrs.candidate))
        return NULL;
    attrs.output = attrs.candidate;

    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {0};
    const bool has_peepholes = has_any(op, first + TN_LSTM_PEEPHOLES, first + TN_LSTM_BIASES);
    if (way.at.norms || tn_tflite_optional(op, first + TN_LSTM_PROJECTION) ||
        (has_integer_state(op, way.at.state) && (has_peepholes || !tn_tflite_round_states(op, way.at, &attrs))))
        return run(op, way, inputs, attrs);
    inputs[TN_RECURRENT_WEIGHTS] = stack_gates(op, first + TN_LSTM_WEIGHTS, 4);
    inputs[TN_RECURRENT_RECURRENCE] = stack_gates(op, first + TN_LSTM_RECURRENCE, 4);
    inputs[TN_RECURRENT_BIAS] = stack_gates(op, first + TN_LSTM_BIASES, 4);
    if (has_peepholes)
        inputs[TN_RECURRENT_PEEPHOLES] = stack_gates(op, first + TN_LSTM_PEEPHOLES, 3);
    return inputs[TN_RECURRENT_WEIGHTS] ? run(op, way, inputs, attrs) : NULL;
}

/* The parameters, the two states, and then any layer normalisation weights follow x. */
static tn_value *forward_lstm(const tn_tflite_op *op, sequence_layout layout)
{
    int state = 1 + TN_LSTM_PARAMETER_COUNT;
    int norms = has_any(op, state + 2, op->count) ? state + 2 : 0;
    return lstm(op, (direction){layout, false, {1, state, norms}});
}

tn_value *tn_tflite_lstm(tn_tflite_op *op)
{
    enum {
        BASIC_KERNEL = 3
    };
    if (tn_flat_byte(op->options, BASIC_KERNEL))
        return tn_refuse(op->b, "the BASIC kernel type");
    return forward_lstm(op, op->in[0]->type.shape.rank == 3 ? TIME_MAJOR : ONE_STEP);
}

tn_value *tn_tflite_sequence_lstm(tn_tflite_op *op)
{
    enum {
        IS_TIME_MAJOR = 3,
        DIAGONAL_RECURRENCE = 5
    };
    if (tn_flat_byte(op->options, DIAGONAL_RECURRENCE))
        return tn_refuse(op->b, "diagonal recurrent weights");
    return forward_lstm(op, layout_of(tn_flat_byte(op->options, IS_TIME_MAJOR)));
}

static tn_value *join_directions(const tn_tflite_op *op, int merge_field, tn_value *const results[2])
{
    if (tn_flat_byte(op->options, merge_field))
        return tn_concat(op->b, results, 2, -1);
    if (op->outputs.count != 2)
        return tn_reject(op->b, "it needs an output for each direction");
    op->out[1] = results[1];
    return results[0];
}

/* Converters leave out auxiliary inputs either by omitting them or by giving empty tensors. */
static bool refuses_auxiliary(const tn_tflite_op *op, int first)
{
    for (int i = first; i < op->count; i++) {
        if (op->in[i] && tn_element_count(&op->in[i]->type) != 0) {
            tn_refuse(op->b, "an auxiliary input");
            return true;
        }
    }
    return false;
}

tn_value *tn_tflite_bidirectional_lstm(tn_tflite_op *op)
{
    enum {
        MERGE = 3,
        IS_TIME_MAJOR = 4
    };
    int states = 1 + 2 * TN_LSTM_PARAMETER_COUNT;
    if (refuses_auxiliary(op, states + 4))
        return NULL;
    sequence_layout layout = layout_of(tn_flat_byte_or(op->options, IS_TIME_MAJOR, true));
    tn_value *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = lstm(op, (direction){layout, i == 1, {1 + i * TN_LSTM_PARAMETER_COUNT, states + 2 * i, 0}});
    return join_directions(op, MERGE, results);
}

/* From input `first` on come the weights, the recurrent weights, the bias and the state. */
static tn_value *rnn(const tn_tflite_op *op, int activation_field, sequence_layout layout, bool reverse, int first)
{
    tn_recurrent_attrs attrs = {.cell = TN_CELL_SIMPLE};
    if (has_integer_state(op, first + 3))
        return tn_refuse(op->b, "a quantised state, which TFLite's own kernels lack");
    if (!tn_tflite_activation(op, activation_field, &attrs.candidate))
        return NULL;
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {[TN_RECURRENT_WEIGHTS] = op->in[first],
                                                  [TN_RECURRENT_RECURRENCE] = op->in[first + 1],
                                                  [TN_RECURRENT_BIAS] = op->in[first + 2]};
    return run(op, (direction){layout, reverse, {first, first + 3, 0}}, inputs, attrs);
}

tn_value *tn_tflite_rnn(tn_tflite_op *op)
{
    enum {
        ACTIVATION
    };
    return rnn(op, ACTIVATION, ONE_STEP, false, 1);
}

tn_value *tn_tflite_sequence_rnn(tn_tflite_op *op)
{
    enum {
        IS_TIME_MAJOR,
        ACTIVATION
    };
    return rnn(op, ACTIVATION, layout_of(tn_flat_byte(op->options, IS_TIME_MAJOR)), false, 1);
}

tn_value *tn_tflite_bidirectional_rnn(tn_tflite_op *op)
{
    enum {
        IS_TIME_MAJOR,
        ACTIVATION,
        MERGE
    };
    enum {
        INPUTS_PER_DIRECTION = 4
    };
    if (refuses_auxiliary(op, 1 + 2 * INPUTS_PER_DIRECTION))
        return NULL;
    sequence_layout layout = layout_of(tn_flat_byte(op->options, IS_TIME_MAJOR));
    tn_value *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = rnn(op, ACTIVATION, layout, i == 1, 1 + i * INPUTS_PER_DIRECTION);
    return join_directions(op, MERGE, results);
}

/* Each filter keeps its latest responses to x and weighs them over time; a unit sums `rank` filters. */
tn_value *tn_tflite_svdf(tn_tflite_op *op)
{
    enum {
        RANK,
        ACTIVATION
    };
    enum {
        X,
        FEATURE_WEIGHTS,
        TIME_WEIGHTS,
        BIAS,
        STATE
    };
    tn_builder *b = op->b;
    tn_elementwise_attrs activation;
    if (!tn_tflite_activation(op, ACTIVATION, &activation) || !tn_tflite_require_rank(b, op->in[X], 2, "the input") ||
        !tn_tflite_require_rank(b, op->in[TIME_WEIGHTS], 2, "the time weights") ||
        !tn_require_fixed_shape(b, op->in[TIME_WEIGHTS], "the time weights"))
        return NULL;
    int64_t batch = op->in[X]->type.shape.dims[0];
    int64_t memory = op->in[TIME_WEIGHTS]->type.shape.dims[1];
    tn_value *past = tn_reshape(b, read_state(op, STATE, batch), TN_SHAPE(batch, -1, memory));
    if (!past)
        return NULL;
    tn_value *response = tn_matmul(
        b, op->in[X], tn_tflite_arrange(op, tn_fold_dequantized(b, op->in[FEATURE_WEIGHTS]), TN_SHAPE(1, 0)), NULL);
    tn_value *parts[] = {tn_narrow(b, past, 2, 1, memory - 1), tn_unsqueeze(b, response, 2)};
    tn_value *history = tn_concat(b, parts, 2, 2);
    write_state(op, STATE, history);
    if (history) /* as it was rounded */
        history = tn_reshape(b, tn_tflite_read(op, tn_tflite_input(op, STATE)), history->type.shape);

    tn_shape by_unit = TN_SHAPE(batch, -1, tn_flat_int(op->options, RANK) * memory);
    tn_value *weighted = tn_reshape(b, tn_mul(b, history, tn_fold_dequantized(b, op->in[TIME_WEIGHTS])), by_unit);
    tn_value *sum = tn_reduce(b, TN_REDUCE_SUM, weighted, 1U << 2, false);
    if (op->in[BIAS])
        sum = tn_add(b, sum, tn_fold_dequantized(b, op->in[BIAS]));
    if (has_integer_state(op, STATE))
        return sum; /* the integer kernel asks for RELU, but never applies it */
    return tn_activation(b, activation.function, sum, activation.alpha, activation.beta);
}
