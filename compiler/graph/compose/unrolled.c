/* Layers written out, for the cases that their core operators do not cover. */
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "runtime/format/image_steps.h"

#include <math.h>

tn_value *tn_filter_windows(tn_builder *b, tn_value *windows, tn_value *weights, tn_value *bias, int64_t groups)
{
    if (!windows || !weights)
        return NULL;
    int64_t batch = windows->type.shape.dims[0], positions = windows->type.shape.dims[3];
    int64_t filters = weights->type.shape.dims[0];
    weights = tn_reshape(b, weights, TN_SHAPE(groups, filters / groups, -1));
    tn_value *y = tn_matmul(b, weights, tn_reshape(b, windows, TN_SHAPE(batch, groups, -1, positions)), NULL);
    y = tn_reshape(b, y, TN_SHAPE(batch, filters, positions));
    return bias ? tn_add(b, y, tn_reshape(b, bias, TN_SHAPE(filters, 1))) : y;
}

tn_value *tn_unroll_normalize(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int axis = node->attrs.normalize.axis, rank = x->type.shape.rank;
    if (node->attrs.normalize.center)
        x = tn_sub(b, x, tn_reduce(b, TN_REDUCE_MEAN, x, 1U << axis, true));
    tn_value *variance = tn_reduce(b, TN_REDUCE_MEAN, tn_mul(b, x, x), 1U << axis, true);
    x = tn_div(b, x, tn_unary(b, TN_FN_SQRT, tn_with_scalar(b, TN_FN_ADD, variance, node->attrs.normalize.epsilon)));
    if (node->inputs[1])
        x = tn_mul(b, x, tn_along_axis(b, node->inputs[1], axis, rank));
    return node->inputs[2] ? tn_add(b, x, tn_along_axis(b, node->inputs[2], axis, rank)) : x;
}

tn_value *tn_unroll_attention(tn_builder *b, const tn_node *node)
{
    tn_value *const *in = node->inputs;
    tn_value *scores = tn_matmul(b, in[TN_ATTENTION_QUERIES], in[TN_ATTENTION_KEYS], NULL);
    if (node->attrs.attention.scale != 1)
        scores = tn_with_scalar(b, TN_FN_MUL, scores, node->attrs.attention.scale);
    if (in[TN_ATTENTION_MASK])
        scores = tn_add(b, scores, in[TN_ATTENTION_MASK]);
    tn_value *weights = tn_softmax(b, scores, -1, false);
    if (node->attrs.attention.zero_nan_weights)
        weights = tn_zero_unless(b, tn_binary(b, TN_FN_EQUAL, weights, weights), weights);
    return tn_matmul(b, weights, in[TN_ATTENTION_VALUES], NULL);
}

/* tn_recognize_dynamic_rounding knows this formula. */
tn_value *tn_unroll_round_blocks(tn_builder *b, const tn_node *node)
{
    const tn_shape *shape = &node->inputs[0]->type.shape;
    const int axis = node->attrs.blocks.axis;
    const int64_t length = shape->dims[axis],
                  size = node->attrs.blocks.size < length ? node->attrs.blocks.size : length;
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    pad.after[axis] = (size - length % size) % size;
    tn_value *x = tn_pad(b, node->inputs[0], &pad, NULL);
    if (!x)
        return NULL;
    const tn_shape padded = x->type.shape;
    tn_shape split = padded;
    if (size < length && split.rank == TN_MAX_RANK)
        return tn_refuse(b, "dynamic quantisation in blocks is not supported for a tensor of %d axes", TN_MAX_RANK);
    if (size < length) {
        memmove(split.dims + axis + 1, split.dims + axis, (size_t)(split.rank++ - axis) * sizeof *split.dims);
        split.dims[axis] /= size;
        split.dims[axis + 1] = size;
    }
    x = tn_reshape(b, x, split);
    tn_value *largest = tn_reduce(b, TN_REDUCE_MAX, tn_unary(b, TN_FN_ABS, x), 1U << (axis + (size < length)), true);
    tn_value *factor =
        tn_div(b, tn_scalar(b, TENON_FLOAT32, INT8_MAX), tn_clamp(b, largest, TN_LEAST_BLOCK_MAGNITUDE, INFINITY));
    x = tn_div(b, tn_unary(b, TN_FN_ROUND, tn_mul(b, x, factor)), factor);
    return tn_narrow(b, tn_reshape(b, x, padded), axis, 0, length);
}

typedef struct unrolling {
    tn_builder *b;
    const tn_recurrent_attrs *attrs;
    int64_t hidden;
    tn_formula *const *formulas;
    tn_value *recurrence[4], *hidden_bias[4], *peepholes[3]; /* by gate; the last two may be NULL */
    tn_value *from_inputs, *mask;                            /* for every step; the mask may be NULL */
    tn_value *from_input;                                    /* this step's, for all gates */
    tn_value *h, *c;
} unrolling;

static tn_value *gate_part(const unrolling *u, tn_value *all, int axis, int gate)
{
    return tn_narrow(u->b, all, axis, gate * u->hidden, u->hidden);
}

static tn_value *apply(const unrolling *u, tn_recurrent_role role, tn_value *x)
{
    const tn_elementwise_attrs *functions[] = {&u->attrs->gate, &u->attrs->candidate, &u->attrs->output};
    const tn_elementwise_attrs *function = functions[role];
    if (u->formulas && u->formulas[role])
        return u->formulas[role](u->b, x, function->alpha, function->beta);
    return tn_activation(u->b, function->function, x, function->alpha, function->beta);
}

static tn_value *clip(tn_builder *b, tn_value *x, float bound)
{
    return bound > 0 ? tn_clamp(b, x, -bound, bound) : x;
}

static tn_value *state_product(const unrolling *u, int gate, tn_value *state)
{
    return tn_matmul(u->b, state, u->recurrence[gate], u->hidden_bias[gate]);
}

static tn_value *activate(const unrolling *u, tn_recurrent_role role, int gate, tn_value *from_state)
{
    tn_value *sum = tn_add(u->b, gate_part(u, u->from_input, 1, gate), from_state);
    return apply(u, role, clip(u->b, sum, u->attrs->gate_clip));
}

static void simple_step(unrolling *u)
{
    u->h = activate(u, TN_ROLE_CANDIDATE, 0, state_product(u, 0, u->h));
}

static void gru_step(unrolling *u)
{
    enum {
        UPDATE,
        RESET,
        CANDIDATE
    };
    tn_builder *b = u->b;
    tn_value *update = activate(u, TN_ROLE_GATE, UPDATE, state_product(u, UPDATE, u->h));
    tn_value *reset = activate(u, TN_ROLE_GATE, RESET, state_product(u, RESET, u->h));
    tn_value *from_state = u->attrs->reset_after ? tn_mul(b, reset, state_product(u, CANDIDATE, u->h))
                                                 : state_product(u, CANDIDATE, tn_mul(b, reset, u->h));
    tn_value *candidate = activate(u, TN_ROLE_CANDIDATE, CANDIDATE, from_state);
    u->h = tn_add(b, candidate, tn_mul(b, update, tn_sub(b, u->h, candidate)));
}

static tn_value *lstm_gate(const unrolling *u, int gate)
{
    tn_value *from_state = state_product(u, gate, u->h);
    if (u->peepholes[gate])
        from_state = tn_add(u->b, from_state, tn_mul(u->b, u->peepholes[gate], u->c));
    return activate(u, TN_ROLE_GATE, gate, from_state);
}

static tn_value *round_state(tn_builder *b, tn_value *state, const tn_state_rounding *rounding)
{
    if (rounding->scale <= 0)
        return state;
    tn_value *steps = tn_unary(b, TN_FN_ROUND, tn_with_scalar(b, TN_FN_DIV, state, rounding->scale));
    return tn_with_scalar(b, TN_FN_MUL, tn_clamp(b, steps, rounding->low, rounding->high), rounding->scale);
}

static void lstm_step(unrolling *u)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    tn_builder *b = u->b;
    tn_value *candidate = activate(u, TN_ROLE_CANDIDATE, CANDIDATE, state_product(u, CANDIDATE, u->h));
    tn_value *kept = tn_mul(b, lstm_gate(u, FORGET), u->c);
    u->c = clip(b, tn_add(b, kept, tn_mul(b, lstm_gate(u, INPUT), candidate)), u->attrs->cell_clip);
    u->c = round_state(b, u->c, &u->attrs->c_rounding);
    tn_value *output = lstm_gate(u, OUTPUT);
    u->h = round_state(b, tn_mul(b, output, apply(u, TN_ROLE_OUTPUT, u->c)), &u->attrs->h_rounding);
}

static const struct {
    int gates;
    void (*step)(unrolling *u);
} cells[] = {[TN_CELL_SIMPLE] = {1, simple_step}, [TN_CELL_GRU] = {3, gru_step}, [TN_CELL_LSTM] = {4, lstm_step}};

static unrolling start_unrolling(tn_builder *b, tn_value *const *inputs, const tn_recurrent_attrs *attrs)
{
    const tn_type *recurrence = &inputs[TN_RECURRENT_RECURRENCE]->type;
    unrolling u = {b, attrs, .hidden = recurrence->shape.dims[1]};
    for (int gate = 0; gate < cells[u.attrs->cell].gates; gate++) {
        u.recurrence[gate] = tn_transpose(b, gate_part(&u, inputs[TN_RECURRENT_RECURRENCE], 0, gate), TN_SHAPE(1, 0));
        u.hidden_bias[gate] = gate_part(&u, inputs[TN_RECURRENT_HIDDEN_BIAS], 0, gate);
    }
    for (int gate = 0; gate < 3; gate++)
        u.peepholes[gate] = gate_part(&u, inputs[TN_RECURRENT_PEEPHOLES], 0, gate);
    tn_value *zeros =
        tn_filled(b, recurrence->dtype, TN_SHAPE(1, u.hidden), 0); /* one row, so that it suits any batch */
    u.h = inputs[TN_RECURRENT_INITIAL_H] ? inputs[TN_RECURRENT_INITIAL_H] : zeros;
    u.c = inputs[TN_RECURRENT_INITIAL_C] ? inputs[TN_RECURRENT_INITIAL_C] : zeros;
    return u;
}

static void take_step(unrolling *u, tn_value *from_input, tn_value *active)
{
    tn_value *h = u->h, *c = u->c;
    u->from_input = from_input;
    cells[u->attrs->cell].step(u);
    if (active) {
        u->h = tn_select(u->b, active, u->h, h);
        u->c = tn_select(u->b, active, u->c, c);
    }
}

/* Gives the hidden state of every step, as loop_over_steps does where their number is open. */
static tn_value *write_out_steps(unrolling *u, int64_t steps, tn_shape state)
{
    tn_builder *b = u->b;
    tn_value **states = tn_value_list(b, steps);
    for (int64_t step = 0; step < steps && b->status == TENON_OK; step++) {
        int64_t time = u->attrs->reverse ? steps - 1 - step : step;
        take_step(u, tn_take(b, u->from_inputs, 0, time), tn_take(b, u->mask, 0, time));
        states[time] = u->h;
    }
    if (b->status != TENON_OK)
        return NULL;
    return steps ? tn_stack(b, states, (int)steps, 0)
                 : tn_broadcast(b, tn_scalar_like(b, u->h, 0), TN_SHAPE(0, state.dims[0], u->hidden));
}

enum {
    LOOP_STEP,
    LOOP_H,
    LOOP_C,
    LOOP_ROW
};

static tn_value *has_more_steps(void *user, tn_value *const *values)
{
    const unrolling *u = user;
    tn_value *steps = tn_size_scalar(u->b, TENON_INT64, u->from_inputs->type.shape.dims[0]);
    return tn_binary(u->b, TN_FN_LESS, values[LOOP_STEP], steps);
}

static bool take_trip(void *user, tn_value **values)
{
    unrolling *u = user;
    tn_builder *b = u->b;
    tn_value *time = values[LOOP_STEP];
    if (u->attrs->reverse) /* a negative index counts from the end */
        time = tn_sub(b, tn_scalar(b, TENON_INT64, -1), time);
    u->h = values[LOOP_H];
    u->c = values[LOOP_C];
    take_step(u, tn_gather(b, u->from_inputs, time, 0), u->mask ? tn_gather(b, u->mask, time, 0) : NULL);
    values[LOOP_STEP] = tn_with_scalar(b, TN_FN_ADD, values[LOOP_STEP], 1);
    values[LOOP_ROW] = values[LOOP_H] = u->h;
    values[LOOP_C] = u->c;
    return b->status == TENON_OK;
}

static tn_value *loop_over_steps(unrolling *u, int64_t steps, tn_shape state)
{
    tn_builder *b = u->b;
    tn_value *values[LOOP_ROW + 1] = {tn_scalar(b, TENON_INT64, 0), tn_broadcast(b, u->h, state),
                                      tn_broadcast(b, u->c, state)};
    tn_loop loop = {has_more_steps, take_trip, u, .count = LOOP_ROW, .row_count = 1, .trips = steps};
    if (!u->from_inputs || !tn_build_loop(b, &loop, values))
        return NULL;
    u->h = values[LOOP_H];
    u->c = values[LOOP_C];
    return u->attrs->reverse ? tn_reverse(b, values[LOOP_ROW], 0) : values[LOOP_ROW];
}

bool tn_unroll_recurrent(tn_builder *b, tn_value *const inputs[TN_RECURRENT_INPUT_COUNT],
                         const tn_recurrent_attrs *attrs, tn_formula *const *formulas,
                         tn_value *results[TN_MAX_RESULTS])
{
    tn_value *x = inputs[TN_RECURRENT_X], *mask = tn_unsqueeze(b, inputs[TN_RECURRENT_MASK], 2);
    unrolling u = start_unrolling(b, inputs, attrs);
    u.formulas = formulas;
    u.mask = mask;
    tn_value *weights = tn_transpose(b, inputs[TN_RECURRENT_WEIGHTS], TN_SHAPE(1, 0));
    u.from_inputs = tn_matmul(b, x, weights, inputs[TN_RECURRENT_BIAS]);
    int64_t steps = x->type.shape.dims[0];
    tn_shape state = TN_SHAPE(x->type.shape.dims[1], u.hidden);
    results[0] = (tn_is_open(steps) ? loop_over_steps : write_out_steps)(&u, steps, state);
    if (!results[0])
        return false;
    results[1] = tn_broadcast(b, u.h, state);
    results[2] = tn_broadcast(b, u.c, state);
    return true;
}
