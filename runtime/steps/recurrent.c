/* The part of a recurrent layer that must go one time step after another. */
#include "runtime/steps/matrices.h"

#include <math.h>
#include <string.h>

/* Sequences that advance together, and so share each read of the weights. */
#define GROUP_ROWS 12

/* The places of its kernels. */
enum {
    PROJECT,
    ADD,
    SUBTRACT,
    MULTIPLY,
    CLIP,
    GATE,
    CANDIDATE,
    OUTPUT
};

static void check_panels(tn_checker *c, tn_ref weights, tn_ref bias, uint64_t columns, uint64_t depth)
{
    tn_check_dense(c, weights, TN_READ, sizeof(float), tn_times(tn_round_up(columns, TN_PANEL), depth));
    tn_check_dense(c, bias, TN_READ, sizeof(float), tn_round_up(columns, TN_PANEL));
}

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
    check_panels(c, s->weights, s->bias, (gates == 3 ? 2 : gates) * hidden, hidden);
    if (gates == 3)
        check_panels(c, s->candidate_weights, s->candidate_bias, hidden, hidden);
    if (s->cell == TN_RECUR_LSTM)
        tn_check_dense(c, s->c, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->peepholes, TN_READ_OPTIONAL, sizeof(float), 3 * hidden);
    tn_check_dense(c, s->mask, TN_READ_OPTIONAL, 1, tn_times(s->time, s->batch));
    tn_check_dense(c, s->h, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), results);
    tn_use_kernel(c, TN_KERNEL_FLOAT_PRODUCT);
    tn_use_kernel(c, TN_KERNEL_VECTOR_ADD);
    tn_use_kernel(c, TN_KERNEL_VECTOR_SUB);
    tn_use_kernel(c, TN_KERNEL_VECTOR_MUL);
    tn_use_kernel(c, TN_KERNEL_VECTOR_CLAMP);
    tn_use_activation(c, &s->gate);
    tn_use_activation(c, &s->candidate);
    tn_use_activation(c, &s->output);
    c->found.scratch_bytes = tn_min(s->batch, GROUP_ROWS) * (gates + 2) * hidden * sizeof(float);
    c->found.multiply_adds = tn_times(results, gates * hidden);
    tn_set_work(c, s->batch, 1, c->found.multiply_adds);
    c->found.other_cost += tn_times(results, gates * TN_COST_SCALAR);
}

/* One time step of a group of sequences, each a row of every matrix. The new states go to `new_h` and `new_c`. */
typedef struct moment {
    const tn_recurrent_step *s;
    const tn_task *task;
    size_t rows;
    tn_matrix sums, gates, h, c, new_h, new_c;
} moment;

static tn_matrix gate_of(const moment *m, tn_matrix gates, size_t gate)
{
    return (tn_matrix){gates.first + gate * m->s->hidden, gates.row_stride, 1};
}

/* y = x weights + bias + addend, over `gates` gates. */
static void project(const moment *m, tn_matrix y, tn_matrix x, tn_ref weights, tn_ref bias, tn_matrix addend,
                    size_t gates)
{
    tn_multiply_matrix(m->task->kernels[PROJECT].multiply, y, x, tn_at(m->task, weights), tn_at(m->task, bias), addend,
                       m->rows, m->s->hidden, gates * m->s->hidden);
}

static void combine(const moment *m, tn_matrix y, tn_matrix a, size_t kernel, tn_matrix b)
{
    m->task->kernels[kernel].map(&(tn_plane){m->rows,
                                             m->s->hidden,
                                             y.first,
                                             a.first,
                                             b.first,
                                             y.row_stride,
                                             a.row_stride,
                                             b.row_stride,
                                             false,
                                             false,
                                             {0, {0, 0}, -INFINITY, INFINITY, {0, 0, 0, 0}}});
}

/* With CLIP for the kernel, it only clips. */
static void activate(const moment *m, tn_matrix x, size_t gates, float clip, size_t kernel)
{
    const tn_kernel *kernels = m->task->kernels;
    const tn_call *call = kernel == GATE ? &m->s->gate : (kernel == CANDIDATE ? &m->s->candidate : &m->s->output);
    if (clip < INFINITY)
        tn_activate_rows(kernels[CLIP].map, &(tn_call){.alpha = -clip, .beta = clip}, x.first, m->rows,
                         gates * m->s->hidden, x.row_stride);
    if (kernel != CLIP && kernels[kernel].map)
        tn_activate_rows(kernels[kernel].map, call, x.first, m->rows, gates * m->s->hidden, x.row_stride);
}

static void advance_simple(const moment *m)
{
    project(m, m->new_h, m->h, m->s->weights, m->s->bias, m->sums, 1);
    activate(m, m->new_h, 1, m->s->gate_clip, CANDIDATE);
}

static void advance_gru(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    tn_matrix update = m->gates, reset = gate_of(m, m->gates, 1), candidate = gate_of(m, m->gates, 2);
    project(m, m->gates, m->h, s->weights, s->bias, m->sums, 2);
    activate(m, m->gates, 2, s->gate_clip, GATE);
    if (s->cell == TN_RECUR_GRU_RESET_AFTER) {
        project(m, candidate, m->h, s->candidate_weights, s->candidate_bias, (tn_matrix){0}, 1);
        combine(m, candidate, candidate, MULTIPLY, reset);
        combine(m, candidate, candidate, ADD, gate_of(m, m->sums, 2));
    } else {
        combine(m, reset, reset, MULTIPLY, m->h);
        project(m, candidate, reset, s->candidate_weights, s->candidate_bias, gate_of(m, m->sums, 2), 1);
    }
    activate(m, candidate, 1, s->gate_clip, CANDIDATE);
    combine(m, m->new_h, m->h, SUBTRACT, candidate);
    combine(m, m->new_h, m->new_h, MULTIPLY, update);
    combine(m, m->new_h, m->new_h, ADD, candidate);
}

/* Adds the gate's peephole on `cell`, if there are any, and applies its activation. */
static tn_matrix open_gate(const moment *m, size_t index, tn_matrix cell)
{
    tn_matrix gate = gate_of(m, m->gates, index), peepholes = {tn_at(m->task, m->s->peepholes), 0, 1};
    if (peepholes.first) {
        combine(m, m->new_h, cell, MULTIPLY, gate_of(m, peepholes, index));
        combine(m, gate, gate, ADD, m->new_h);
    }
    activate(m, gate, 1, m->s->gate_clip, GATE);
    return gate;
}

static void advance_lstm(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    tn_matrix candidate = gate_of(m, m->gates, 3);
    project(m, m->gates, m->h, s->weights, s->bias, m->sums, 4);
    activate(m, candidate, 1, s->gate_clip, CANDIDATE);
    combine(m, candidate, candidate, MULTIPLY, open_gate(m, 0, m->c));
    combine(m, m->new_c, m->c, MULTIPLY, open_gate(m, 2, m->c));
    combine(m, m->new_c, m->new_c, ADD, candidate);
    activate(m, m->new_c, 1, s->cell_clip, CLIP);
    tn_matrix output = open_gate(m, 1, m->new_c);
    memcpy(m->new_h.first, m->new_c.first, m->rows * s->hidden * sizeof(float));
    activate(m, m->new_h, 1, INFINITY, OUTPUT);
    combine(m, m->new_h, m->new_h, MULTIPLY, output);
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
        .gates = {scratch, (ptrdiff_t)width, 1},
        .h = {(float *)tn_at(task, s->h) + first * hidden, (ptrdiff_t)hidden, 1},
        .c = {s->cell == TN_RECUR_LSTM ? (float *)tn_at(task, s->c) + first * hidden : NULL, (ptrdiff_t)hidden, 1},
        .new_h = {scratch + rows * width, (ptrdiff_t)hidden, 1},
        .new_c = {scratch + rows * (width + hidden), (ptrdiff_t)hidden, 1},
    };
    for (size_t count = 0; count < s->time; count++) {
        size_t line = (s->reverse ? s->time - 1 - count : count) * s->batch + first;
        m.sums = (tn_matrix){(float *)tn_at(task, s->sums) + line * width, (ptrdiff_t)width, 1};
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
    for (size_t first = task->rows.first; first < task->rows.end; first += GROUP_ROWS)
        run_group(s, task, first, tn_min(GROUP_ROWS, task->rows.end - first));
    return NULL;
}

TN_DEFINE_STEP_CLASS(recurrent);
