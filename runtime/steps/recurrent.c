/* The part of a recurrent layer that must go one time step after another. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"

#include <math.h>
#include <string.h>

/* Sequences that advance together, and so share each read of the weights. */
#define GROUP_ROWS 12

static size_t gate_count(uint32_t cell)
{
    static const uint8_t counts[TN_RECUR_END] = {
        [TN_RECUR_SIMPLE] = 1, [TN_RECUR_GRU] = 3, [TN_RECUR_GRU_RESET_AFTER] = 3, [TN_RECUR_LSTM] = 4};
    return counts[cell];
}

static void check_recurrent(const void *record, tn_checker *c)
{
    const tn_recurrent_step *s = record;
    if (!tn_require(c, s->cell < TN_RECUR_END, "its cell is unknown"))
        return;
    uint64_t gates = gate_count(s->cell), hidden = s->hidden, state = tn_times(s->batch, hidden),
             results = tn_times(s->time, state);
    tn_check_dense(c, s->sums, TN_READ, sizeof(float), tn_times(results, gates));
    tn_check_packed(c, s->weights, s->bias, 1, (gates == 3 ? 2 : gates) * hidden, hidden);
    if (gates == 3)
        tn_check_packed(c, s->candidate_weights, s->candidate_bias, 1, hidden, hidden);
    if (s->cell == TN_RECUR_LSTM)
        tn_check_dense(c, s->c, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->peepholes, TN_READ_OPTIONAL, sizeof(float), 3 * hidden);
    tn_check_dense(c, s->mask, TN_READ_OPTIONAL, 1, tn_times(s->time, s->batch));
    tn_check_dense(c, s->h, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), results);
    tn_check_activation(c, &s->gate);
    tn_check_activation(c, &s->candidate);
    tn_check_activation(c, &s->output);
    c->scratch_bytes = tn_min(s->batch, GROUP_ROWS) * (gates + 2) * hidden * sizeof(float);
    c->multiply_adds = tn_times(results, gates * hidden);
    tn_set_cost(c, s->batch, c->multiply_adds);
    c->other_cost += tn_times(results, gates * TN_COST_SCALAR);
}

/* Rows of `hidden` floats, one per sequence. */
typedef struct matrix {
    float *first;
    size_t stride;
} matrix;

/* One time step of a group of sequences. The new states go to `new_h` and `new_c`. */
typedef struct moment {
    const tn_recurrent_step *s;
    const tn_task *task;
    size_t rows;
    matrix sums, gates, h, c, new_h, new_c;
} moment;

static matrix gate_of(const moment *m, matrix gates, size_t gate)
{
    return (matrix){gates.first + gate * m->s->hidden, gates.stride};
}

/* y = x weights + bias + addend, over `gates` gates. */
static void project(const moment *m, matrix y, matrix x, tn_ref weights, tn_ref bias, matrix addend, size_t gates)
{
    ptrdiff_t offsets[GROUP_ROWS];
    for (size_t row = 0; row < m->rows; row++)
        offsets[row] = (ptrdiff_t)(row * x.stride * sizeof(float));
    tn_product p = {
        .a = (const uint8_t *)x.first,
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = m->s->hidden,
        .weights = tn_at(m->task, weights),
        .bias = tn_at(m->task, bias),
        .residual = addend.first,
        .residual_stride = addend.stride,
        .y = y.first,
        .y_stride = y.stride,
        .column_end = gates * m->s->hidden,
        .low = -INFINITY,
        .high = INFINITY,
    };
    tn_multiply(m->task->kernels->float_tiles, &p, m->rows, 0);
}

static void combine(const moment *m, matrix y, matrix a, uint32_t function, matrix b)
{
    tn_plane plane = {
        .rows = m->rows,
        .columns = m->s->hidden,
        .y = y.first,
        .a = a.first,
        .b = b.first,
        .y_stride = (ptrdiff_t)y.stride,
        .a_stride = (ptrdiff_t)a.stride,
        .b_stride = (ptrdiff_t)b.stride,
        .alpha = -INFINITY,
        .beta = INFINITY,
    };
    m->task->kernels->binary[function - TN_F_ADD](&plane);
}

static void activate(const moment *m, matrix x, size_t gates, float clip, const tn_call *activation)
{
    tn_rows rows = {x.first, m->rows, gates * m->s->hidden, (ptrdiff_t)x.stride};
    if (clip < INFINITY)
        tn_activate_rows(m->task->kernels, &(tn_call){TN_F_CLAMP, -clip, clip}, &rows);
    if (activation)
        tn_activate_rows(m->task->kernels, activation, &rows);
}

static void advance_simple(const moment *m)
{
    project(m, m->new_h, m->h, m->s->weights, m->s->bias, m->sums, 1);
    activate(m, m->new_h, 1, m->s->gate_clip, &m->s->candidate);
}

static void advance_gru(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    matrix update = m->gates, reset = gate_of(m, m->gates, 1), candidate = gate_of(m, m->gates, 2);
    project(m, m->gates, m->h, s->weights, s->bias, m->sums, 2);
    activate(m, m->gates, 2, s->gate_clip, &s->gate);
    if (s->cell == TN_RECUR_GRU_RESET_AFTER) {
        project(m, candidate, m->h, s->candidate_weights, s->candidate_bias, (matrix){0}, 1);
        combine(m, candidate, candidate, TN_F_MUL, reset);
        combine(m, candidate, candidate, TN_F_ADD, gate_of(m, m->sums, 2));
    } else {
        combine(m, reset, reset, TN_F_MUL, m->h);
        project(m, candidate, reset, s->candidate_weights, s->candidate_bias, gate_of(m, m->sums, 2), 1);
    }
    activate(m, candidate, 1, s->gate_clip, &s->candidate);
    combine(m, m->new_h, m->h, TN_F_SUB, candidate);
    combine(m, m->new_h, m->new_h, TN_F_MUL, update);
    combine(m, m->new_h, m->new_h, TN_F_ADD, candidate);
}

/* Adds the gate's peephole on `cell`, if there are any, and applies its activation. */
static matrix open_gate(const moment *m, size_t index, matrix cell)
{
    matrix gate = gate_of(m, m->gates, index), peepholes = {tn_at(m->task, m->s->peepholes), 0};
    if (peepholes.first) {
        combine(m, m->new_h, cell, TN_F_MUL, gate_of(m, peepholes, index));
        combine(m, gate, gate, TN_F_ADD, m->new_h);
    }
    activate(m, gate, 1, m->s->gate_clip, &m->s->gate);
    return gate;
}

static void advance_lstm(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    matrix candidate = gate_of(m, m->gates, 3);
    project(m, m->gates, m->h, s->weights, s->bias, m->sums, 4);
    activate(m, candidate, 1, s->gate_clip, &s->candidate);
    combine(m, candidate, candidate, TN_F_MUL, open_gate(m, 0, m->c));
    combine(m, m->new_c, m->c, TN_F_MUL, open_gate(m, 2, m->c));
    combine(m, m->new_c, m->new_c, TN_F_ADD, candidate);
    activate(m, m->new_c, 1, s->cell_clip, NULL);
    matrix output = open_gate(m, 1, m->new_c);
    memcpy(m->new_h.first, m->new_c.first, m->rows * s->hidden * sizeof(float));
    activate(m, m->new_h, 1, INFINITY, &s->output);
    combine(m, m->new_h, m->new_h, TN_F_MUL, output);
}

static void run_group(const tn_recurrent_step *s, const tn_task *task, size_t first, size_t rows)
{
    static void (*const advance[TN_RECUR_END])(const moment *) = {[TN_RECUR_SIMPLE] = advance_simple,
                                                                  [TN_RECUR_GRU] = advance_gru,
                                                                  [TN_RECUR_GRU_RESET_AFTER] = advance_gru,
                                                                  [TN_RECUR_LSTM] = advance_lstm};
    size_t hidden = s->hidden, width = gate_count(s->cell) * hidden, bytes = hidden * sizeof(float);
    float *scratch = task->scratch, *y = tn_at(task, s->y);
    const uint8_t *mask = tn_at(task, s->mask);
    moment m = {
        .s = s,
        .task = task,
        .rows = rows,
        .gates = {scratch, width},
        .h = {(float *)tn_at(task, s->h) + first * hidden, hidden},
        .c = {s->cell == TN_RECUR_LSTM ? (float *)tn_at(task, s->c) + first * hidden : NULL, hidden},
        .new_h = {scratch + rows * width, hidden},
        .new_c = {scratch + rows * (width + hidden), hidden},
    };
    for (size_t count = 0; count < s->time; count++) {
        size_t line = (s->reverse ? s->time - 1 - count : count) * s->batch + first;
        m.sums = (matrix){(float *)tn_at(task, s->sums) + line * width, width};
        advance[s->cell](&m);
        for (size_t row = 0, at = 0; row < rows; row++, at += hidden) {
            if (mask && !mask[line + row])
                continue;
            memcpy(m.h.first + at, m.new_h.first + at, bytes);
            if (m.c.first)
                memcpy(m.c.first + at, m.new_c.first + at, bytes);
        }
        memmove(y + line * hidden, m.h.first, rows * bytes);
    }
}

static const char *run_recurrent(const void *record, const tn_task *task)
{
    const tn_recurrent_step *s = record;
    tn_range share = tn_share(task, s->batch, 1);
    for (size_t first = share.first; first < share.end; first += GROUP_ROWS)
        run_group(s, task, first, tn_min(GROUP_ROWS, share.end - first));
    return NULL;
}

TN_DEFINE_STEP_CLASS(recurrent);
