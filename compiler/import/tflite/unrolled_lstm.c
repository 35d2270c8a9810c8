/* The LSTMs that are built step by step. */
#include "compiler/import/tflite/recurrent.h"
#include "compiler/import/time_steps.h"

#define NORM_EPSILON 1e-8F

enum {
    INPUT_GATE,
    FORGET_GATE,
    CELL_GATE,
    OUTPUT_GATE,
    GATE_COUNT
};

typedef struct gate {
    tn_value *from_x; /* [time, batch, cells] */
    tn_value *recurrence, *peephole, *norm, *bias;
} gate;

typedef struct cell {
    tn_builder *b;
    const tn_recurrent_attrs *attrs;
    gate gates[GATE_COUNT]; /* with no input gate, it is 1 - forget */
    tn_value *projection, *projection_bias;
    float projection_clip;
    const tn_quant *hidden_quant, *h_quant, *c_quant; /* NULL for a float state */
} cell;

/* A parameter, or NULL; a matrix comes transposed. */
static tn_value *parameter(const tn_tflite_op *op, int input)
{
    tn_value *value = tn_fold_dequantized(op->b, tn_tflite_optional(op, input));
    return value && value->type.shape.rank == 2 ? tn_tflite_arrange(op, value, TN_SHAPE(1, 0)) : value;
}

static bool read_gates(const tn_tflite_op *op, tn_tflite_lstm_inputs at, tn_value *x, gate *gates)
{
    for (int i = 0; i < GATE_COUNT; i++) {
        tn_value *weights = parameter(op, at.parameters + TN_LSTM_WEIGHTS + i);
        if (!weights && i == INPUT_GATE)
            continue;
        gate *g = &gates[i];
        g->recurrence = parameter(op, at.parameters + TN_LSTM_RECURRENCE + i);
        g->bias = parameter(op, at.parameters + TN_LSTM_BIASES + i);
        g->norm = at.norms ? parameter(op, at.norms + i) : NULL;
        if (i != CELL_GATE)
            g->peephole = parameter(op, at.parameters + TN_LSTM_PEEPHOLES + i - (i > CELL_GATE));
        if (!weights || !g->recurrence || !g->bias || (at.norms && !g->norm)) {
            tn_reject(op->b, "a parameter of gate %d is missing", i);
            return false;
        }
        g->from_x = tn_matmul(op->b, x, weights, g->norm ? NULL : g->bias);
        if (!g->from_x)
            return false;
    }
    return true;
}

/* The int8 kernel rounds the hidden value to its last intermediate tensor, and reads those integers as the state. */
static bool find_quantization(const tn_tflite_op *op, tn_tflite_lstm_inputs at, cell *c)
{
    enum {
        OPERATOR_INTERMEDIATES = 8,
        INTERMEDIATE_COUNT = 5
    };
    const tn_tflite_tensor *h = tn_tflite_input(op, at.state), *memory = tn_tflite_input(op, at.state + 1);
    tn_flat_vector intermediates = tn_flat_array(op->table, OPERATOR_INTERMEDIATES, sizeof(int32_t));
    if (c->attrs->candidate.function != TN_FN_TANH || intermediates.count != INTERMEDIATE_COUNT || !memory ||
        tn_tflite_declared_dtype(h) != TENON_INT8 || tn_tflite_declared_dtype(memory) != TENON_INT16)
        return false;
    const tn_tflite_tensor *hidden = tn_tflite_tensor_at(op->b, op->subgraph, intermediates, INTERMEDIATE_COUNT - 1);
    c->hidden_quant = hidden ? tn_tflite_quant(op->b, hidden) : NULL;
    c->h_quant = tn_tflite_quant(op->b, h);
    c->c_quant = tn_tflite_quant(op->b, memory);
    return c->hidden_quant && c->h_quant && c->c_quant;
}

bool tn_tflite_round_states(const tn_tflite_op *op, tn_tflite_lstm_inputs at, tn_recurrent_attrs *attrs)
{
    cell c = {.attrs = attrs};
    if (!tn_tflite_optional(op, at.state + 1) || !find_quantization(op, at, &c) ||
        !tn_same_quant(c.hidden_quant, c.h_quant) || c.c_quant->zero_points[0] ||
        c.h_quant->zero_points[0] != (int8_t)c.h_quant->zero_points[0])
        return false;
    const int32_t zero = c.h_quant->zero_points[0];
    attrs->h_rounding = (tn_state_rounding){c.h_quant->scales[0], INT8_MIN - zero, INT8_MAX - zero};
    attrs->c_rounding = (tn_state_rounding){c.c_quant->scales[0], INT16_MIN, INT16_MAX};
    return true;
}

static bool read_quantization(const tn_tflite_op *op, tn_tflite_lstm_inputs at, cell *c)
{
    const tn_tflite_tensor *h = tn_tflite_input(op, at.state), *memory = tn_tflite_input(op, at.state + 1);
    if (!tn_is_integer(tn_tflite_declared_dtype(h)) && !tn_is_integer(tn_tflite_declared_dtype(memory)))
        return true;
    if (!c->projection && !at.norms && !c->gates[OUTPUT_GATE].peephole && find_quantization(op, at, c))
        return true;
    tn_refuse(op->b, "a quantised LSTM must be int8, with tanh and no peepholes, projection or layer normalisation; "
                     "use the float or dynamic-range version of the model");
    return false;
}

static tn_value *activate(tn_builder *b, tn_elementwise_attrs function, tn_value *x)
{
    return tn_activation(b, function.function, x, function.alpha, function.beta);
}

static tn_value *clip(tn_builder *b, tn_value *x, float bound)
{
    return bound > 0 ? tn_clamp(b, x, -bound, bound) : x;
}

static tn_value *open_gate(const cell *c, int index, tn_value *time, tn_value *h, tn_value *memory)
{
    tn_builder *b = c->b;
    const gate *g = &c->gates[index];
    tn_value *sum = tn_add(b, tn_matmul(b, h, g->recurrence, NULL), tn_at_time(b, g->from_x, time));
    if (g->peephole)
        sum = tn_add(b, sum, tn_mul(b, memory, g->peephole));
    if (g->norm)
        sum = tn_normalize(b, sum, -1, true, NORM_EPSILON, g->norm, g->bias);
    return activate(b, index == CELL_GATE ? c->attrs->candidate : c->attrs->gate, sum);
}

/* Updates the state, and gives the step's output, in its stored form. */
static tn_value *step(const void *user, tn_value *time, tn_value **states)
{
    const cell *c = user;
    tn_builder *b = c->b;
    tn_value **h = &states[0], **memory = &states[1];
    tn_value *forget = open_gate(c, FORGET_GATE, time, *h, *memory);
    tn_value *admit =
        c->gates[INPUT_GATE].from_x ? open_gate(c, INPUT_GATE, time, *h, *memory) : tn_affine(b, forget, -1, 1);
    tn_value *news = tn_mul(b, admit, open_gate(c, CELL_GATE, time, *h, *memory));
    *memory = clip(b, tn_add(b, tn_mul(b, forget, *memory), news), c->attrs->cell_clip);
    if (c->c_quant)
        *memory = tn_dequantize(b, tn_quantize(b, *memory, TENON_INT16, c->c_quant));

    tn_value *show = open_gate(c, OUTPUT_GATE, time, *h, *memory);
    tn_value *output = tn_mul(b, show, activate(b, c->attrs->output, *memory));
    if (c->projection)
        output = clip(b, tn_matmul(b, output, c->projection, c->projection_bias), c->projection_clip);
    if (c->h_quant)
        output = tn_relabel(b, tn_quantize(b, output, TENON_INT8, c->hidden_quant), NULL);
    *h = c->h_quant ? tn_dequantize(b, tn_relabel(b, output, c->h_quant)) : output;
    return output;
}

bool tn_tflite_unroll_lstm(const tn_tflite_op *op, tn_tflite_lstm_inputs at, tn_value *const *inputs,
                           const tn_recurrent_attrs *attrs, tn_value *results[TN_MAX_RESULTS])
{
    enum {
        PROJECTION_CLIP = 2
    };
    cell c = {.b = op->b,
              .attrs = attrs,
              .projection = parameter(op, at.parameters + TN_LSTM_PROJECTION),
              .projection_bias = parameter(op, at.parameters + TN_LSTM_PROJECTION + 1),
              .projection_clip = tn_flat_float(op->options, PROJECTION_CLIP)};
    tn_value *x = inputs[TN_RECURRENT_X];
    if (!x || !read_gates(op, at, x, c.gates) || !read_quantization(op, at, &c))
        return false;
    tn_time_steps steps = {step, &c, x->type.shape.dims[0], attrs->reverse, 2};
    results[1] = inputs[TN_RECURRENT_INITIAL_H];
    results[2] = inputs[TN_RECURRENT_INITIAL_C];
    if (!tn_is_open(steps.count) && !tn_tflite_spend(op->model, (size_t)steps.count))
        return false;
    results[0] = tn_build_time_steps(op->b, &steps, results + 1);
    return results[0] != NULL;
}
