#include "compiler/graph/ops/functions.h"

#include <math.h>

/* One sequence of the batch on its way through the layer. */
typedef struct sequence {
    const tn_evaluation *e;
    const tn_recurrent_attrs *attrs;
    tenon_dtype dtype;
    int64_t features, hidden;
    tn_number *x, *h, *c;
    tn_number *reset_h;              /* a GRU's state after its reset gate */
    double *from_input, *from_state; /* each gate's two products, with their biases */
} sequence;

/* An element of an optional input, which is 0 if the input is absent. */
static double element(const sequence *s, int input, int64_t index)
{
    return s->e->node->inputs[input] ? tn_load_real(s->dtype, s->e->inputs[input], index) : 0;
}

static double row_product(const sequence *s, int matrix, int bias, int64_t row, const tn_number *vector, int64_t length)
{
    double sum = element(s, bias, row);
    for (int64_t i = 0; i < length; i++)
        sum += tn_load_real(s->dtype, s->e->inputs[matrix], row * length + i) * vector[i].real;
    return sum;
}

static double state_product(const sequence *s, int64_t row, const tn_number *state)
{
    return row_product(s, TN_RECURRENT_RECURRENCE, TN_RECURRENT_HIDDEN_BIAS, row, state, s->hidden);
}

static double clip(double x, float bound)
{
    return bound > 0 && fabs(x) > bound ? copysign(bound, x) : x;
}

static double activate(const sequence *s, const tn_elementwise_attrs *function, double sum)
{
    return tn_activate(function, clip(sum, s->attrs->gate_clip));
}

static double gate_sum(const sequence *s, int gate, int64_t unit)
{
    return s->from_input[gate * s->hidden + unit] + s->from_state[gate * s->hidden + unit];
}

static void simple_step(sequence *s)
{
    for (int64_t j = 0; j < s->hidden; j++)
        s->h[j].real = activate(s, &s->attrs->candidate, gate_sum(s, 0, j));
}

static void gru_step(sequence *s)
{
    enum {
        UPDATE,
        RESET,
        CANDIDATE
    };
    for (int64_t j = 0; j < s->hidden; j++) {
        double reset = activate(s, &s->attrs->gate, gate_sum(s, RESET, j));
        s->reset_h[j].real = reset * s->h[j].real;
        s->from_state[CANDIDATE * s->hidden + j] *= reset;
    }
    for (int64_t j = 0; j < s->hidden; j++) {
        if (!s->attrs->reset_after)
            s->from_state[CANDIDATE * s->hidden + j] = state_product(s, CANDIDATE * s->hidden + j, s->reset_h);
        double update = activate(s, &s->attrs->gate, gate_sum(s, UPDATE, j));
        double candidate = activate(s, &s->attrs->candidate, gate_sum(s, CANDIDATE, j));
        s->h[j].real = (1 - update) * candidate + update * s->h[j].real;
    }
}

static double lstm_gate(const sequence *s, int gate, int64_t unit)
{
    double sum = gate_sum(s, gate, unit);
    if (s->e->node->inputs[TN_RECURRENT_PEEPHOLES])
        sum += element(s, TN_RECURRENT_PEEPHOLES, gate * s->hidden + unit) * s->c[unit].real;
    return activate(s, &s->attrs->gate, sum);
}

static double round_state(double state, const tn_state_rounding *rounding)
{
    if (rounding->scale <= 0)
        return state;
    return fmin(fmax(rint(state / rounding->scale), rounding->low), rounding->high) * rounding->scale;
}

static void lstm_step(sequence *s)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    for (int64_t j = 0; j < s->hidden; j++) {
        double candidate = activate(s, &s->attrs->candidate, gate_sum(s, CANDIDATE, j));
        double cell = lstm_gate(s, FORGET, j) * s->c[j].real + lstm_gate(s, INPUT, j) * candidate;
        s->c[j].real = round_state(clip(cell, s->attrs->cell_clip), &s->attrs->c_rounding);
        s->h[j].real =
            round_state(lstm_gate(s, OUTPUT, j) * tn_activate(&s->attrs->output, s->c[j].real), &s->attrs->h_rounding);
    }
}

static const struct {
    const char *name;
    int64_t gates;
    void (*step)(sequence *s);
} cells[] = {
    [TN_CELL_SIMPLE] = {"simple", 1, simple_step},
    [TN_CELL_GRU] = {"gru", 3, gru_step},
    [TN_CELL_LSTM] = {"lstm", 4, lstm_step},
};

static void advance(sequence *s, int64_t frame)
{
    tn_load_numbers(s->dtype, s->e->inputs[TN_RECURRENT_X], frame * s->features, 1, s->features, s->x);
    for (int64_t row = 0; row < cells[s->attrs->cell].gates * s->hidden; row++) {
        s->from_input[row] = row_product(s, TN_RECURRENT_WEIGHTS, TN_RECURRENT_BIAS, row, s->x, s->features);
        s->from_state[row] = state_product(s, row, s->h);
    }
    cells[s->attrs->cell].step(s);
}

static tenon_status run_sequence(sequence *s, int64_t item)
{
    const tn_evaluation *e = s->e;
    int64_t steps = tn_result_shape(e->node)->dims[0], batch = tn_result_shape(e->node)->dims[1];
    for (int64_t j = 0; j < s->hidden; j++) {
        s->h[j].real = element(s, TN_RECURRENT_INITIAL_H, item * s->hidden + j);
        s->c[j].real = element(s, TN_RECURRENT_INITIAL_C, item * s->hidden + j);
    }
    for (int64_t step = 0; step < steps; step++) {
        TN_TRY(tn_check_cancelled(e->limits, e->error));
        int64_t frame = (s->attrs->reverse ? steps - 1 - step : step) * batch + item;
        if (!e->node->inputs[TN_RECURRENT_MASK] || tn_load_integer(TENON_BOOL, e->inputs[TN_RECURRENT_MASK], frame))
            advance(s, frame);
        tn_store_numbers(s->dtype, e->results[0], frame * s->hidden, s->hidden, s->dtype, s->h);
    }
    tn_store_numbers(s->dtype, e->results[1], item * s->hidden, s->hidden, s->dtype, s->h);
    if (s->attrs->cell == TN_CELL_LSTM)
        tn_store_numbers(s->dtype, e->results[2], item * s->hidden, s->hidden, s->dtype, s->c);
    return TENON_OK;
}

static tenon_status recurrent_evaluate(const tn_evaluation *e)
{
    const tn_type *x = tn_input_type(e->node, TN_RECURRENT_X);
    sequence s = {e, &e->node->attrs.recurrent, x->dtype, x->shape.dims[2],
                  .hidden = tn_result_shape(e->node)->dims[2]};
    int64_t rows = cells[s.attrs->cell].gates * s.hidden;
    s.x = TN_NEW(e->scratch, tn_number, s.features);
    s.h = TN_NEW(e->scratch, tn_number, s.hidden);
    s.c = TN_NEW(e->scratch, tn_number, s.hidden);
    s.reset_h = TN_NEW(e->scratch, tn_number, s.hidden);
    s.from_input = TN_NEW(e->scratch, double, rows);
    s.from_state = TN_NEW(e->scratch, double, rows);
    if (!s.x || !s.h || !s.c || !s.reset_h || !s.from_input || !s.from_state)
        return tn_out_of_memory(e->error);
    for (int64_t item = 0; item < x->shape.dims[1]; item++)
        TN_TRY(run_sequence(&s, item));
    return TENON_OK;
}

static tenon_status check_cell(tn_inference *c, tenon_dtype dtype)
{
    const tn_recurrent_attrs *attrs = &c->node->attrs.recurrent;
    TN_TRY(tn_check_dtype(c, "a recurrent layer", dtype, TN_FLOATS));
    TN_TRY(tn_check_range(c, "the kind of cell", attrs->cell, 0, TN_CELL_LSTM));
    if (isnan(attrs->gate_clip) || isnan(attrs->cell_clip))
        return tn_invalid(c, "the clipping threshold is not a number");
    TN_TRY(tn_check_function(c, &attrs->candidate, 1, dtype));
    if (attrs->cell != TN_CELL_SIMPLE)
        TN_TRY(tn_check_function(c, &attrs->gate, 1, dtype));
    if (attrs->cell == TN_CELL_LSTM)
        return tn_check_function(c, &attrs->output, 1, dtype);
    if (c->node->inputs[TN_RECURRENT_INITIAL_C] || c->node->inputs[TN_RECURRENT_PEEPHOLES])
        return tn_invalid(c, "only an LSTM has a cell state and peepholes");
    return TENON_OK;
}

static tenon_status recurrent_infer(tn_inference *c)
{
    const tn_shape *x = tn_input_shape(c->node, TN_RECURRENT_X);
    const tn_shape *recurrence = tn_input_shape(c->node, TN_RECURRENT_RECURRENCE);
    tenon_dtype dtype = c->results[0].dtype;
    TN_TRY(check_cell(c, dtype));
    if (x->rank != 3)
        return tn_invalid(c, "the input must have axes for time, batch and features, not shape %s",
                          tn_shape_text(x).text);
    if (recurrence->rank != 2 || tn_open_axes_of(recurrence) ||
        tn_open_axes_of(tn_input_shape(c->node, TN_RECURRENT_WEIGHTS)))
        return tn_invalid(c, "the recurrent weights must be a matrix of a fixed size, not %s",
                          tn_shape_text(recurrence).text);
    int64_t hidden = recurrence->dims[1], rows = cells[c->node->attrs.recurrent.cell].gates * hidden;
    tn_shape state = TN_SHAPE(x->dims[1], hidden);
    const struct {
        const char *name;
        tn_shape shape;
    } expected[TN_RECURRENT_INPUT_COUNT] = {
        [TN_RECURRENT_X] = {"the input", *x},
        [TN_RECURRENT_WEIGHTS] = {"the input weights", TN_SHAPE(rows, x->dims[2])},
        [TN_RECURRENT_RECURRENCE] = {"the recurrent weights", TN_SHAPE(rows, hidden)},
        [TN_RECURRENT_BIAS] = {"the bias", TN_SHAPE(rows)},
        [TN_RECURRENT_HIDDEN_BIAS] = {"the recurrent bias", TN_SHAPE(rows)},
        [TN_RECURRENT_INITIAL_H] = {"the initial state", state},
        [TN_RECURRENT_INITIAL_C] = {"the initial cell state", state},
        [TN_RECURRENT_MASK] = {"the mask", TN_SHAPE(x->dims[0], x->dims[1])},
        [TN_RECURRENT_PEEPHOLES] = {"the peepholes", TN_SHAPE(3 * hidden)},
    };
    for (int i = 0; i < TN_RECURRENT_INPUT_COUNT; i++)
        TN_TRY(tn_check_input(c, i, expected[i].name, i == TN_RECURRENT_MASK ? TENON_BOOL : dtype, expected[i].shape));
    c->results[0].shape.dims[2] = hidden;
    c->results[1].shape = c->results[2].shape = state;
    return TENON_OK;
}

static void recurrent_describe(const tn_node *node, tn_buffer *text)
{
    const tn_recurrent_attrs *attrs = &node->attrs.recurrent;
    tn_buffer_format(text, " %s", cells[attrs->cell].name);
    tn_describe_flag(text, "reverse", attrs->reverse);
    tn_describe_flag(text, "reset_after", attrs->cell == TN_CELL_GRU && attrs->reset_after);
    if (attrs->gate_clip > 0)
        tn_buffer_format(text, " gate_clip=%.9g", attrs->gate_clip);
    if (attrs->cell == TN_CELL_LSTM && attrs->cell_clip > 0)
        tn_buffer_format(text, " cell_clip=%.9g", attrs->cell_clip);
    if (attrs->cell != TN_CELL_SIMPLE)
        tn_describe_function(&attrs->gate, text);
    tn_describe_function(&attrs->candidate, text);
    if (attrs->cell == TN_CELL_LSTM)
        tn_describe_function(&attrs->output, text);
    const tn_state_rounding *roundings[] = {&attrs->h_rounding, &attrs->c_rounding};
    for (int i = 0; i < 2; i++)
        if (roundings[i]->scale > 0)
            tn_buffer_format(text, " %c_scale=%.9g range=[%d,%d]", "hc"[i], roundings[i] -> scale,
                             (int)roundings[i] -> low, (int)roundings[i] -> high);
    tn_describe_flag(text, "may_round_rows", attrs->may_round_rows);
}

static uint64_t recurrent_work(const tn_node *node, const tn_type *result)
{
    int64_t weights = tn_element_count(tn_input_type(node, TN_RECURRENT_WEIGHTS)) +
                      tn_element_count(tn_input_type(node, TN_RECURRENT_RECURRENCE));
    return (uint64_t)(tn_shape_product(&result->shape, 0, 2) * weights);
}

static int recurrent_result_count(const tn_node *node)
{
    return node->attrs.recurrent.cell == TN_CELL_LSTM ? 3 : 2;
}

const tn_op_definition tn_recurrent_op = {
    .name = "recurrent",
    .required_inputs = TN_RECURRENT_BIAS,
    .optional_inputs = TN_RECURRENT_INPUT_COUNT - TN_RECURRENT_BIAS,
    .infer = recurrent_infer,
    .evaluate = recurrent_evaluate,
    .describe = recurrent_describe,
    .work = recurrent_work,
    .result_count = recurrent_result_count,
    .multiplies = true,
    .inexact = true,
    .onnx_types = TN_ONNX_REALS,
};
