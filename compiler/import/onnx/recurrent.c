/* RNN, GRU and LSTM. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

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

static tn_elementwise_attrs next_activation(tn_builder *b, activation_lists *lists, tn_function fallback)
{
    static const struct {
        const char *name;
        int parameters;
        tn_elementwise_attrs attrs;
    } known[] = {{"Relu", 0, {TN_FN_CLAMP, 0, INFINITY}}, {"Tanh", 0, {TN_FN_TANH, 0, 0}},
                 {"Sigmoid", 0, {TN_FN_SIGMOID, 0, 0}},   {"Softsign", 0, {TN_FN_SOFTSIGN, 0, 0}},
                 {"Softplus", 0, {TN_FN_SOFTPLUS, 0, 0}}, {"LeakyRelu", 1, {TN_FN_LEAKY_RELU, 0.01F, 0}},
                 {"Elu", 1, {TN_FN_ELU, 1, 0}},           {"HardSigmoid", 2, {TN_FN_HARD_SIGMOID, 0.2F, 0.5F}}};
    tn_elementwise_attrs attrs = {.function = fallback};
    if (!lists->names)
        return attrs;
    if (lists->next_name >= lists->names->n_texts) {
        tn_reject(b, "it lists too few activations");
        return attrs;
    }
    ProtobufCBinaryData name = lists->names->texts[lists->next_name++];
    for (size_t i = 0; i < TN_COUNT(known); i++) {
        if (strlen(known[i].name) != name.len || strncasecmp(known[i].name, (const char *)name.data, name.len) != 0)
            continue;
        attrs = known[i].attrs;
        if (known[i].parameters > 0)
            attrs.alpha = next_parameter(lists->alphas, &lists->next_alpha, attrs.alpha);
        if (known[i].parameters > 1)
            attrs.beta = next_parameter(lists->betas, &lists->next_beta, attrs.beta);
        return attrs;
    }
    tn_refuse(b, "the activation '%.*s' is not supported", (int)name.len, name.len ? (const char *)name.data : "");
    return attrs;
}

static tn_recurrent_attrs read_cell(tn_onnx_op *op, activation_lists *lists, bool reverse)
{
    tn_recurrent_attrs attrs = {
        .cell = (tn_cell)op->variant, .reverse = reverse, .gate_clip = tn_onnx_float(op, "clip", 0)};
    if (attrs.cell != TN_CELL_SIMPLE)
        attrs.gate = next_activation(op->b, lists, TN_FN_SIGMOID);
    attrs.candidate = next_activation(op->b, lists, TN_FN_TANH);
    if (attrs.cell == TN_CELL_GRU)
        attrs.reset_after = tn_onnx_flag(op, "linear_before_reset", false);
    if (attrs.cell == TN_CELL_LSTM) {
        attrs.output = next_activation(op->b, lists, TN_FN_TANH);
        if (tn_onnx_flag(op, "input_forget", false))
            tn_refuse(op->b, "input_forget is not supported");
    }
    return attrs;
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
        if (!op->inputs[i])
            return false;
        if (i != X && i != LENGTHS && op->inputs[i]->type.shape.dims[0] != directions) {
            tn_reject(op->b, "input %d does not have %d directions", i, directions);
            return false;
        }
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
    if (!lengths || (tn_is_uniform(lengths, &length) && length == (double)steps))
        return NULL;
    return tn_binary(op->b, TN_FN_LESS, tn_unsqueeze(op->b, tn_iota(op->b, lengths->type.dtype, steps), 1), lengths);
}

static tn_value *zero_unless(tn_builder *b, tn_value *kept, tn_value *x)
{
    return x ? tn_select(b, tn_unsqueeze(b, kept, -1), x, tn_scalar_like(b, x, 0)) : NULL;
}

static bool run_direction(tn_onnx_op *op, int direction, const tn_recurrent_attrs *attrs, tn_value **results)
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
    if (!tn_recurrent(b, inputs, attrs, results))
        return false;
    /* Steps past a sequence's end give zeros, and so do the last states of an empty sequence. */
    for (int i = 0; mask && i < TN_MAX_RESULTS; i++)
        results[i] = zero_unless(b, i ? tn_take(b, mask, 0, 0) : mask, results[i]);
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
        tn_recurrent_attrs attrs = read_cell(op, &lists, way == REVERSE || i == 1);
        if (!run_direction(op, i, &attrs, results[i]))
            return NULL;
    }
    for (int i = 1; i < (op->variant == TN_CELL_LSTM ? 3 : 2); i++)
        tn_onnx_set_output(op, i, tn_stack(b, (tn_value *[]){results[0][i], results[1][i]}, directions, batch_first));
    tn_value *sequence = tn_stack(b, (tn_value *[]){results[0][0], results[1][0]}, directions, 1);
    return batch_first ? tn_move_axis(b, sequence, 2, 0) : sequence;
}
