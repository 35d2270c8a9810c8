/* The part of a recurrent layer that must go one time step after another. */
#include "runtime/steps/compact_rows.h"

#include <math.h>
#include <string.h>

/* Sequences that advance together, and so share each read of the weights. */
#define GROUP_ROWS TN_MOST_COMPACT_ROWS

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

static tn_compact_weights state_weights(const tn_recurrent_step *s, bool of_candidate)
{
    const tn_compact_recurrence *k = s->compact;
    tn_compact_weights w = {of_candidate ? s->candidate_weights : s->weights, {0, 0}, {0, 0}};
    if (s->step.count) {
        w.scales = of_candidate ? k->candidate_scales : k->scales;
        w.zeros = of_candidate ? k->candidate_zeros : k->zeros;
    }
    return w;
}

static void check_panels(tn_checker *c, const tn_recurrent_step *s, tn_compact_weights w, tn_ref bias, uint64_t columns,
                         uint64_t depth)
{
    uint32_t format = s->step.count ? s->compact->weight_format : TN_FORMAT_FLOAT32;
    tn_check_compact_weights(c, &w, format, tn_round_up(columns, TN_PANEL), tn_compact_row_bytes(format, depth), 1);
    tn_check_dense(c, bias, TN_READ, sizeof(float), tn_round_up(columns, TN_PANEL));
}

static size_t gate_count(uint32_t cell)
{
    static const uint8_t counts[TN_RECUR_END] = {
        [TN_RECUR_SIMPLE] = 1, [TN_RECUR_GRU] = 3, [TN_RECUR_GRU_RESET_AFTER] = 3, [TN_RECUR_LSTM] = 4};
    return counts[cell];
}

/* An LSTM's new states take the places of gates that it has finished with, unless its peepholes need the room. */
static size_t spare_gates(const tn_recurrent_step *s)
{
    return s->cell == TN_RECUR_LSTM ? s->peepholes.buffer != 0 : 2;
}

/* The floats of scratch memory for one sequence: its gates, and with compact weights one row of an operand. */
static uint64_t sequence_floats(const tn_recurrent_step *s)
{
    const tn_compact_recurrence *k = s->compact;
    uint64_t floats = (gate_count(s->cell) + spare_gates(s)) * (uint64_t)s->hidden;
    if (!s->step.count)
        return floats;
    uint64_t row = tn_round_up(k->inputs > s->hidden ? k->inputs : s->hidden, TN_DOT_BYTES);
    return floats + (k->product_format == TN_FORMAT_INT16 ? row / 2 : row);
}

static void check_recurrent(const void *record, tn_checker *c)
{
    const tn_recurrent_step *s = record;
    if (!tn_require(c, s->cell < TN_RECUR_END, "its cell is unknown"))
        return;
    uint64_t gates = gate_count(s->cell), hidden = s->hidden, state = tn_times(s->batch, hidden),
             results = tn_times(s->time, state);
    const tn_compact_recurrence *k = s->step.count ? s->compact : NULL;
    uint64_t inputs = k ? k->inputs : 0;
    tn_check_dense(c, s->sums, TN_READ, k ? tn_format_bytes(k->input_format) : sizeof(float),
                   k ? tn_times(tn_times(s->time, s->batch), inputs) : tn_times(results, gates));
    if (k)
        check_panels(c, s, k->input, k->input_bias, gates * hidden, inputs);
    check_panels(c, s, state_weights(s, false), s->bias, (gates == 3 ? 2 : gates) * hidden, hidden);
    if (gates == 3)
        check_panels(c, s, state_weights(s, true), s->candidate_bias, hidden, hidden);
    if (s->cell == TN_RECUR_LSTM)
        tn_check_dense(c, s->c, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->peepholes, TN_READ_OPTIONAL, sizeof(float), 3 * hidden);
    tn_check_dense(c, s->mask, TN_READ_OPTIONAL, 1, tn_times(s->time, s->batch));
    tn_check_dense(c, s->h, TN_WRITE, sizeof(float), state);
    tn_check_dense(c, s->y, TN_WRITE, k ? tn_format_bytes(k->result_format) : sizeof(float), results);
    tn_use_kernel(c, k ? tn_compact_kernel(k) : TN_KERNEL_FLOAT_PRODUCT);
    tn_require(c, !k || tn_compact_kernel(k), "no kernel has its formats");
    if (k && k->product_format == TN_FORMAT_INT16)
        c->found.name = "int_recurrent";
    tn_use_kernel(c, TN_KERNEL_VECTOR_ADD);
    tn_use_kernel(c, TN_KERNEL_VECTOR_SUB);
    tn_use_kernel(c, TN_KERNEL_VECTOR_MUL);
    tn_use_kernel(c, TN_KERNEL_VECTOR_CLAMP);
    tn_use_activation(c, &s->gate);
    tn_use_activation(c, &s->candidate);
    tn_use_activation(c, &s->output);
    c->found.scratch_bytes = tn_min(s->batch, GROUP_ROWS) * sequence_floats(s) * sizeof(float);
    c->found.multiply_adds = tn_times(results, gates * (hidden + inputs));
    tn_set_work(c, s->batch, 1, c->found.multiply_adds);
    c->found.other_cost += tn_times(results, gates * TN_COST_SCALAR);
}

/* One time step of a group of sequences, each a row of every matrix. The new states go to `new_h` and `new_c`. */
typedef struct moment {
    const tn_recurrent_step *s;
    const tn_task *task;
    size_t rows;
    tn_matrix sums, gates, h, c, new_h, new_c;
    void *operand_rows; /* for compact products */
} moment;

static tn_matrix gate_of(const moment *m, tn_matrix gates, size_t gate)
{
    return (tn_matrix){gates.first + gate * m->s->hidden, gates.row_stride, 1};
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

/* y = x weights + bias + addend, over `gates` gates. */
static void project(const moment *m, tn_matrix y, tn_matrix x, bool of_candidate, tn_matrix addend, size_t gates)
{
    const tn_recurrent_step *s = m->s;
    const tn_compact_weights w = state_weights(s, of_candidate);
    const float *bias = tn_at(m->task, of_candidate ? s->candidate_bias : s->bias);
    tn_multiply_kernel *multiply = m->task->kernels[PROJECT].multiply;
    if (!s->step.count) {
        tn_multiply_matrix(multiply, y, x, tn_at(m->task, w.weights), bias, addend, m->rows, s->hidden,
                           gates * s->hidden);
        return;
    }
    const tn_stored_rows rows = {x.first, TN_FORMAT_FLOAT32, &s->compact->h_levels,
                                 m->rows, s->hidden,         (size_t)x.row_stride};
    tn_multiply_compact_rows(&(tn_compact_product){m->task, multiply, s->compact, &w, bias, m->operand_rows}, y, &rows,
                             addend, gates * s->hidden);
}

/* Finds the input's product for the sequences from `line` on. */
static void project_input(const moment *m, size_t line)
{
    const tn_compact_recurrence *k = m->s->compact;
    const uint8_t *first =
        (const uint8_t *)tn_at(m->task, m->s->sums) + line * k->inputs * tn_format_bytes(k->input_format);
    const tn_stored_rows rows = {first, k->input_format, &k->input_levels, m->rows, k->inputs, k->inputs};
    tn_multiply_compact_rows(&(tn_compact_product){m->task, m->task->kernels[PROJECT].multiply, k, &k->input,
                                                   tn_at(m->task, k->input_bias), m->operand_rows},
                             m->sums, &rows, (tn_matrix){0}, gate_count(m->s->cell) * m->s->hidden);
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
    project(m, m->new_h, m->h, false, m->sums, 1);
    activate(m, m->new_h, 1, m->s->gate_clip, CANDIDATE);
}

static void advance_gru(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    tn_matrix update = m->gates, reset = gate_of(m, m->gates, 1), candidate = m->new_c;
    project(m, m->gates, m->h, false, m->sums, 2);
    activate(m, m->gates, 2, s->gate_clip, GATE);
    if (s->cell == TN_RECUR_GRU_RESET_AFTER) {
        project(m, candidate, m->h, true, (tn_matrix){0}, 1);
        combine(m, candidate, candidate, MULTIPLY, reset);
        combine(m, candidate, candidate, ADD, gate_of(m, m->sums, 2));
    } else {
        combine(m, reset, reset, MULTIPLY, m->h);
        project(m, candidate, reset, true, gate_of(m, m->sums, 2), 1);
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

static void round_states(const moment *m, tn_matrix states, const tn_levels *levels)
{
    for (size_t row = 0; m->s->step.count && row < m->rows; row++)
        tn_round_to_levels(states.first + (ptrdiff_t)row * states.row_stride, m->s->hidden, levels);
}

/* The new cell state takes the forget gate's place. */
static void advance_lstm(const moment *m)
{
    const tn_recurrent_step *s = m->s;
    tn_matrix candidate = gate_of(m, m->gates, 3);
    project(m, m->gates, m->h, false, m->sums, 4);
    activate(m, candidate, 1, s->gate_clip, CANDIDATE);
    combine(m, candidate, candidate, MULTIPLY, open_gate(m, 0, m->c));
    combine(m, m->new_c, m->c, MULTIPLY, open_gate(m, 2, m->c));
    combine(m, m->new_c, m->new_c, ADD, candidate);
    activate(m, m->new_c, 1, s->cell_clip, CLIP);
    round_states(m, m->new_c, &s->compact->c_levels);
    tn_matrix output = open_gate(m, 1, m->new_c);
    for (ptrdiff_t at = 0; at < (ptrdiff_t)m->rows * m->gates.row_stride; at += m->gates.row_stride)
        memcpy(m->new_h.first + at, m->new_c.first + at, s->hidden * sizeof(float));
    activate(m, m->new_h, 1, INFINITY, OUTPUT);
    combine(m, m->new_h, m->new_h, MULTIPLY, output);
    round_states(m, m->new_h, &s->compact->h_levels);
}

static void run_group(const tn_recurrent_step *s, const tn_task *task, size_t first, size_t rows)
{
    static void (*const advance[TN_RECUR_END])(const moment *) = {[TN_RECUR_SIMPLE] = advance_simple,
                                                                  [TN_RECUR_GRU] = advance_gru,
                                                                  [TN_RECUR_GRU_RESET_AFTER] = advance_gru,
                                                                  [TN_RECUR_LSTM] = advance_lstm};
    const size_t hidden = s->hidden, gates = gate_count(s->cell), width = (gates + spare_gates(s)) * hidden,
                 bytes = hidden * sizeof(float);
    const tn_compact_recurrence *k = s->step.count ? s->compact : NULL;
    const uint8_t *mask = tn_at(task, s->mask);
    moment m = {
        .s = s,
        .task = task,
        .rows = rows,
        .gates = {task->scratch, (ptrdiff_t)width, 1},
        .h = {(float *)tn_at(task, s->h) + first * hidden, (ptrdiff_t)hidden, 1},
        .c = {s->cell == TN_RECUR_LSTM ? (float *)tn_at(task, s->c) + first * hidden : NULL, (ptrdiff_t)hidden, 1},
        .operand_rows = (float *)task->scratch + rows * width,
    };
    m.new_h = gate_of(&m, m.gates, gates + spare_gates(s) - 1);
    m.new_c = gate_of(&m, m.gates, m.c.first ? 2 : gates);
    for (size_t count = 0; count < s->time; count++) {
        size_t line = (s->reverse ? s->time - 1 - count : count) * s->batch + first;
        m.sums = k ? m.gates
                   : (tn_matrix){(float *)tn_at(task, s->sums) + line * gates * hidden, (ptrdiff_t)(gates * hidden), 1};
        if (k)
            project_input(&m, line);
        advance[s->cell](&m);
        for (size_t row = 0; row < rows; row++) {
            if (mask && !mask[line + row])
                continue;
            memcpy(m.h.first + row * hidden, m.new_h.first + row * width, bytes);
            if (m.c.first)
                memcpy(m.c.first + row * hidden, m.new_c.first + row * width, bytes);
        }
        tn_write_levels(tn_at(task, s->y), line * hidden, m.h.first, rows * hidden,
                        k ? k->result_format : TN_FORMAT_FLOAT32, k ? &k->h_levels : NULL);
    }
}

static const char *run_recurrent(const void *record, const tn_task *task)
{
    const tn_recurrent_step *s = record;
    for (size_t first = task->rows.first; first < task->rows.end; first += GROUP_ROWS)
        run_group(s, task, first, tn_min(GROUP_ROWS, task->rows.end - first));
    return NULL;
}

TN_DEFINE_STEP_CLASS(recurrent, NULL, sizeof(tn_compact_recurrence), 1);
