/* RNN, GRU and LSTM. */
#include "compiler/base/text.h"
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

enum {
    X,
    WEIGHTS,
    RECURRENCE,
    BIASES,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES
};

/* The activations of all directions are in one list, and each takes the parameters that it needs from two others. */
typedef struct activation_lists {
    const Tn__Onnx__Attribute *names, *alphas, *betas;
    size_t next_name, next_alpha, next_beta;
} activation_lists;

static float next_parameter(const Tn__Onnx__Attribute *list, size_t *next, float fallback)
{
    return list && *next < list->n_reals ? list->reals[(*next)++] : fallback;
}

static tn_value *affine(tn_builder *b, tn_value *x, float alpha, float beta)
{
    return tn_affine(b, x, alpha, beta);
}

static tn_value *scaled_tanh(tn_builder *b, tn_value *x, float alpha, float beta)
{
    return tn_affine(b, tn_unary(b, TN_FN_TANH, tn_affine(b, x, beta, 0)), alpha, 0);
}

static tn_value *thresholded_relu(tn_builder *b, tn_value *x, float alpha, float beta)
{
    (void)beta;
    return tn_zero_unless(b, tn_above(b, x, alpha), x);
}

/* One direction. An activation that no kernel has is given as a formula, and its function in `attrs` is then only a
 * placeholder. */
typedef struct cell {
    tn_recurrent_attrs attrs;
    tn_formula *formulas[TN_ROLE_COUNT];
    bool coupled; /* the forget gate is 1 - the input gate */
} cell;

static tn_elementwise_attrs next_activation(tn_builder *b, activation_lists *lists, tn_function fallback,
                                            tn_formula **formula)
{
    static const struct {
        const char *name;
        int parameters;
        tn_elementwise_attrs attrs;
        tn_formula *formula;
    } known[] = {{"Relu", 0, {TN_FN_CLAMP, 0, INFINITY}, NULL},
                 {"Tanh", 0, {TN_FN_TANH, 0, 0}, NULL},
                 {"Sigmoid", 0, {TN_FN_SIGMOID, 0, 0}, NULL},
                 {"Softsign", 0, {TN_FN_SOFTSIGN, 0, 0}, NULL},
                 {"Softplus", 0, {TN_FN_SOFTPLUS, 0, 0}, NULL},
                 {"LeakyRelu", 1, {TN_FN_LEAKY_RELU, 0.01F, 0}, NULL},
                 {"Elu", 1, {TN_FN_ELU, 1, 0}, NULL},
                 {"HardSigmoid", 2, {TN_FN_HARD_SIGMOID, 0.2F, 0.5F}, NULL},
                 {"Affine", 2, {TN_FN_HARD_SIGMOID, 1, 0}, affine},
                 {"ScaledTanh", 2, {TN_FN_HARD_SIGMOID, 1, 1}, scaled_tanh},
                 {"ThresholdedRelu", 1, {TN_FN_LEAKY_RELU, 1, 0}, thresholded_relu}};
    tn_elementwise_attrs attrs = {.function = fallback};
    if (!lists->names)
        return attrs;
    if (lists->next_name >= lists->names->n_texts) {
        tn_reject(b, "it lists too few activations");
        return attrs;
    }
    ProtobufCBinaryData name = lists->names->texts[lists->next_name++];
    for (size_t i = 0; i < TN_COUNT(known); i++) {
        if (strlen(known[i].name) != name.len || !tn_same_letters(known[i].name, (const char *)name.data, name.len))
            continue;
        attrs = known[i].attrs;
        *formula = known[i].formula;
        if (known[i].parameters > 0)
            attrs.alpha = next_parameter(lists->alphas, &lists->next_alpha, attrs.alpha);
        if (known[i].parameters > 1)
            attrs.beta = next_parameter(lists->betas, &lists->next_beta, attrs.beta);
        return attrs;
    }
    tn_refuse(b, "the activation '%.*s' is not supported", (int)name.len, name.len ? (const char *)name.data : "");
    return attrs;
}

static cell read_cell(tn_onnx_op *op, activation_lists *lists, bool reverse)
{
    cell c = {0};
    tn_recurrent_attrs attrs = {
        .cell = (tn_cell)op->variant, .reverse = reverse, .gate_clip = tn_onnx_float(op, "clip", 0)};
    if (attrs.cell != TN_CELL_SIMPLE)
        attrs.gate = next_activation(op->b, lists, TN_FN_SIGMOID, &c.formulas[TN_ROLE_GATE]);
    attrs.candidate = next_activation(op->b, lists, TN_FN_TANH, &c.formulas[TN_ROLE_CANDIDATE]);
    if (attrs.cell == TN_CELL_GRU)
        attrs.reset_after = tn_onnx_flag(op, "linear_before_reset", false);
    if (attrs.cell == TN_CELL_LSTM) {
        attrs.output = next_activation(op->b, lists, TN_FN_TANH, &c.formulas[TN_ROLE_OUTPUT]);
        c.coupled = tn_onnx_flag(op, "input_forget", false);
        if (c.coupled && attrs.gate.function != TN_FN_SIGMOID)
            tn_refuse(op->b, "input_forget is supported only with Sigmoid gates");
    }
    c.attrs = attrs;
    return c;
}

/* Puts time before the batch, and directions first, whatever the layout; then checks what the builder will not. */
static bool arrange_inputs(tn_onnx_op *op, bool batch_first, int directions)
{
    static const int ranks[] = {3, 3, 3, 2, 1, 3, 3, 2};
    for (int i = X; i <= PEEPHOLES; i++) {
        if (!tn_onnx_rank(op, i, ranks[i], ranks[i]))
            return false;
        if (!op->inputs[i])
            continue;
        if (batch_first && (i == X || i == INITIAL_H || i == INITIAL_C))
            op->inputs[i] = tn_move_axis(op->b, op->inputs[i], 1, 0);
        bool is_state = i == INITIAL_H || i == INITIAL_C;
        if (!op->inputs[i])
            return false;
        if (i == X || i == LENGTHS)
            continue;
        if (!is_state && !tn_require_fixed_shape(op->b, op->inputs[i], "the weights"))
            return false;
        tn_shape shape = op->inputs[i]->type.shape;
        if (!tn_may_be_equal(shape.dims[0], directions))
            return tn_reject(op->b, "input %d does not have %d directions", i, directions);
        shape.dims[0] = directions;
        op->inputs[i] = tn_reshape(op->b, op->inputs[i], shape);
        if (!op->inputs[i])
            return false;
    }
    int64_t hidden = op->inputs[RECURRENCE]->type.shape.dims[2];
    if (tn_onnx_int(op, "hidden_size", hidden) == hidden)
        return true;
    tn_reject(op->b, "hidden_size differs from that of the weights, %" PRId64, hidden);
    return false;
}

/* Which steps count, as [time, batch]; NULL if all do. */
static tn_value *step_mask(tn_onnx_op *op)
{
    int64_t steps = op->inputs[X]->type.shape.dims[0];
    tn_value *lengths = op->inputs[LENGTHS];
    double length = 0;
    if (!lengths || (!tn_is_open(steps) && tn_is_uniform(lengths, &length) && length == (double)steps))
        return NULL;
    return tn_binary(op->b, TN_FN_LESS, tn_unsqueeze(op->b, tn_iota(op->b, lengths->type.dtype, steps), 1), lengths);
}

/* 1 - sigmoid(x) is sigmoid(-x), so the forget gate takes the input gate's parameters, negated. */
static void couple_gates(tn_builder *b, tn_value **inputs, int64_t hidden)
{
    static const int parameters[] = {TN_RECURRENT_WEIGHTS, TN_RECURRENT_RECURRENCE, TN_RECURRENT_BIAS,
                                     TN_RECURRENT_HIDDEN_BIAS, TN_RECURRENT_PEEPHOLES};
    for (size_t i = 0; i < TN_COUNT(parameters); i++) {
        tn_value *rows = inputs[parameters[i]], *parts[3];
        parts[0] = tn_narrow(b, rows, 0, 0, 2 * hidden);
        parts[1] = tn_unary(b, TN_FN_NEG, tn_narrow(b, rows, 0, 0, hidden));
        parts[2] = tn_python_slice(b, rows, 0, 3 * hidden, INT64_MAX, 1);
        inputs[parameters[i]] = tn_concat(b, parts, 3, 0);
    }
}

static bool run_direction(tn_onnx_op *op, int direction, const cell *c, tn_value **results)
{
    tn_builder *b = op->b;
    tn_value *biases = tn_reshape(b, tn_take(b, op->inputs[BIASES], 0, direction), TN_SHAPE(2, -1));
    tn_value *mask = step_mask(op);
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {
        [TN_RECURRENT_X] = op->inputs[X],
        [TN_RECURRENT_WEIGHTS] = tn_take(b, op->inputs[WEIGHTS], 0, direction),
        [TN_RECURRENT_RECURRENCE] = tn_take(b, op->inputs[RECURRENCE], 0, direction),
        [TN_RECURRENT_BIAS] = tn_take(b, biases, 0, 0),
        [TN_RECURRENT_HIDDEN_BIAS] = tn_take(b, biases, 0, 1),
        [TN_RECURRENT_INITIAL_H] = tn_take(b, op->inputs[INITIAL_H], 0, direction),
        [TN_RECURRENT_INITIAL_C] = tn_take(b, op->inputs[INITIAL_C], 0, direction),
        [TN_RECURRENT_MASK] = mask,
        [TN_RECURRENT_PEEPHOLES] = tn_take(b, op->inputs[PEEPHOLES], 0, direction)};
    if (c->coupled)
        couple_gates(b, inputs, op->inputs[RECURRENCE]->type.shape.dims[2]);
    if (!tn_recurrent(b, inputs, &c->attrs, results))
        return false;
    /* With formulas, that node only served to check the inputs. */
    bool has_formulas = c->formulas[TN_ROLE_GATE] || c->formulas[TN_ROLE_CANDIDATE] || c->formulas[TN_ROLE_OUTPUT];
    if (has_formulas && !tn_unroll_recurrent(b, inputs, &c->attrs, c->formulas, results))
        return false;
    /* Steps past a sequence's end give zeros, and so do the last states of an empty sequence. */
    for (int i = 0; mask && i < TN_MAX_RESULTS && results[i]; i++)
        results[i] = tn_zero_unless(b, tn_unsqueeze(b, i ? tn_above(b, op->inputs[LENGTHS], 0) : mask, -1), results[i]);
    return true;
}

tn_value *tn_onnx_recurrent(tn_onnx_op *op)
{
    enum {
        FORWARD,
        REVERSE,
        BOTH
    };
    static const tn_onnx_option ways[] = {{"forward", FORWARD}, {"reverse", REVERSE}, {"bidirectional", BOTH}, {0}};
    tn_builder *b = op->b;
    int way = tn_onnx_choice(op, "direction", ways), directions = way == BOTH ? 2 : 1;
    bool batch_first = tn_onnx_flag(op, "layout", false);
    activation_lists lists = {.names = tn_onnx_find(op, "activations", TN__ONNX__ATTRIBUTE__KIND__TEXTS),
                              .alphas = tn_onnx_find(op, "activation_alpha", TN__ONNX__ATTRIBUTE__KIND__REALS),
                              .betas = tn_onnx_find(op, "activation_beta", TN__ONNX__ATTRIBUTE__KIND__REALS)};
    tn_onnx_ignore(op, "output_sequence"); /* opset 6 said with it whether the first output is wanted */
    if (!arrange_inputs(op, batch_first, directions))
        return NULL;
    tn_value *results[2][TN_MAX_RESULTS] = {{NULL}};
    for (int i = 0; i < directions; i++) {
        cell c = read_cell(op, &lists, way == REVERSE || i == 1);
        if (!run_direction(op, i, &c, results[i]))
            return NULL;
    }
    for (int i = 1; i < (op->variant == TN_CELL_LSTM ? 3 : 2); i++)
        tn_onnx_set_output(op, i, tn_stack(b, (tn_value *[]){results[0][i], results[1][i]}, directions, batch_first));
    tn_value *sequence = tn_stack(b, (tn_value *[]){results[0][0], results[1][0]}, directions, 1);
    return batch_first ? tn_move_axis(b, sequence, 2, 0) : sequence;
}
