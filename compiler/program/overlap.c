#include "compiler/program/overlap.h"

#include "runtime/format/chain.h"
#include "runtime/steps/image.h"

#include <string.h>

/* A kernel loads less than this ahead of what it stores. */
#define WIDEST_LOAD_BYTES 256

/* Each row is followed in turn, and a forged bundle may claim billions. A taller image overlaps nothing. */
#define MAX_FOLLOWED_ROWS 65536

/* What is known so far of how one step reads one buffer. */
typedef struct reading {
    uint32_t input;
    size_t operands; /* those that name it, and that the lead allows for */
    int64_t lead;
} reading;

static void need_lead(reading *r, int64_t written_end, int64_t unread_start)
{
    r->lead = written_end - unread_start > r->lead ? written_end - unread_start : r->lead;
}

/* ---- Elementwise steps ---- */

typedef struct elementwise {
    const tn_extent *extent;
    const tn_operand *operands; /* the result first */
    size_t count;
    int64_t input_bytes, result_bytes; /* of an element */
    bool selects;                      /* the first input is a condition, whose elements have another size */
} elementwise;

/* The count is 0 for any other step. */
static elementwise elementwise_of(const tn_step *step)
{
    if (step->kind == TN_STEP_MAP) {
        const tn_map_step *s = (const void *)step;
        return (elementwise){&s->extent, s->operands, 3, sizeof(float), sizeof(float), false};
    }
    if (step->kind == TN_STEP_BYTE_MAP) {
        const tn_byte_map_step *s = (const void *)step;
        return (elementwise){&s->extent,
                             s->operands,
                             3,
                             s->function.kind == TN_BYTES_QUANTIZE ? sizeof(float) : 1,
                             s->function.kind == TN_BYTES_DEQUANTIZE ? sizeof(float) : 1,
                             false};
    }
    if (step->kind == TN_STEP_SCALAR_MAP) { /* it loads a block of each input before it stores one */
        const tn_scalar_map_step *s = (const void *)step;
        return (elementwise){&s->extent,
                             s->operands,
                             (size_t)tn_operand_count(s->call.function) + 1,
                             (int64_t)tenon_dtype_size(s->input_dtype),
                             (int64_t)tenon_dtype_size(s->result_dtype),
                             s->call.function == TN_F_SELECT};
    }
    return (elementwise){0};
}

/* The number of elements if they are adjacent and in order; otherwise 0. */
static int64_t dense_count(const tn_extent *extent, const tn_operand *operand)
{
    int64_t count = 1;
    for (size_t axis = extent->rank; axis--; count *= extent->dims[axis])
        if (extent->dims[axis] > 1 && operand->strides[axis] != count)
            return 0;
    return count;
}

/* Each result replaces its own input, whichever thread computes it. */
static void read_in_place(const elementwise *e, reading *r)
{
    for (size_t i = 1 + e->selects; i < e->count; i++) {
        const tn_operand *x = &e->operands[i], *y = e->operands;
        r->operands += x->first.buffer == r->input && x->first.offset == y->first.offset &&
                       memcmp(x->strides, y->strides, e->extent->rank * sizeof *x->strides) == 0;
    }
}

/* A conversion, which on one thread goes from the first element to the last. */
static void read_in_order(const elementwise *e, reading *r)
{
    const tn_operand *x = &e->operands[1], *y = e->operands;
    int64_t count = dense_count(e->extent, x), growth = e->result_bytes - e->input_bytes;
    r->operands = x->first.buffer == r->input && count && dense_count(e->extent, y);
    need_lead(r, y->first.offset + (growth > 0 ? growth * count : 0) + WIDEST_LOAD_BYTES, x->first.offset);
}

/* ---- Steps that go down an image ---- */

typedef struct stage {
    tn_member member;
    const tn_pixels *residual;
} stage;

static const tn_pixels *residual_of(const tn_step *step)
{
    static const tn_pixels none;
    if (step->kind == TN_STEP_CONV)
        return &((const tn_conv_step *)step)->epilogue.residual;
    if (step->kind == TN_STEP_INT_CONV)
        return &((const tn_int_conv_step *)step)->epilogue.residual;

    return step->kind == TN_STEP_INT_WINDOW ? &((const tn_int_window_step *)step)->epilogue.residual : &none;
}

/* Where a row of a stage's result or residual starts in its buffer. */
static int64_t row_start(const tn_member *m, const tn_pixels *pixels, int64_t row)
{
    return pixels->first.offset + row * m->columns->output * pixels->stride * (int64_t)m->result_bytes;
}

static int64_t window_top(const tn_window_axis *rows, int64_t row)
{
    return row * rows->stride - rows->pad;
}

/* Allows for all that a stage reads from `row` on. */
static void leave_unread(const stage *own, int64_t row, int64_t written_end, reading *r)
{
    const tn_member *m = &own->member;
    if (row >= m->rows->output)
        return;
    int64_t top = window_top(m->rows, row);
    if (m->x->first.buffer == r->input && top < m->rows->input)
        need_lead(r, written_end,
                  m->x->first.offset + (top > 0 ? top : 0) * m->x->strides[1] * (int64_t)m->input_bytes);
    if (own->residual->first.buffer == r->input)
        need_lead(r, written_end, row_start(m, own->residual, row));
}

/* The last stage writes `band` rows at a time, in order. By then, each stage before it has computed every row that the
 * next one's window covers, and will not go back. */
static void read_by_rows(const stage *stages, size_t count, int64_t band, reading *r)
{
    const tn_member *last = &stages[count - 1].member;
    const int32_t *strides = stages[0].member.x->strides;
    if (last->batch > 1 || last->rows->output > MAX_FOLLOWED_ROWS || strides[1] < 0 || strides[2] < 0 || strides[3] < 0)
        return;
    for (size_t i = 0; i < count; i++)
        r->operands += (stages[i].member.x->first.buffer == r->input) + (stages[i].residual->first.buffer == r->input);
    for (int64_t row = 0; r->operands && row < last->rows->output; row += band) {
        int64_t written_end = row_start(last, last->y, row + band), newest = row;
        leave_unread(&stages[count - 1], row, written_end, r);
        for (size_t i = count - 1; i; i--) {
            const tn_window_axis *rows = stages[i].member.rows;
            int64_t bottom = window_top(rows, newest) + (int64_t)tn_window_span(rows, 1) - 1;
            newest = newest < 0 || bottom < 0 ? -1 : (bottom < rows->input ? bottom : rows->input - 1);
            leave_unread(&stages[i - 1], newest + 1, written_end, r);
        }
    }
}

/* Each returns the result's buffer. */
static uint32_t read_chain(const tn_chain_step *chain, reading *r)
{
    stage stages[TN_MAX_CHAIN];
    const tn_step *step = tn_first_member(chain);
    size_t count = 0;
    do {
        stages[count] = (stage){tn_member_of(step), residual_of(step)};
        step = tn_next_member(step);
    } while (++count < chain->members);
    read_by_rows(stages, count, 1, r);
    return stages[count - 1].member.y->first.buffer;
}

static uint32_t read_squares(const tn_winograd_step *s, reading *r)
{
    const tn_conv_layout *c = &s->winograd.conv;
    const stage only = {{&c->rows, &c->columns, &c->x, &c->y, c->batch, c->group_inputs, sizeof(float), sizeof(float)},
                        &s->epilogue.residual};
    /* A pass writes its squares once for each block of channels, so it may return to rows above. */
    int64_t across = (only.member.columns->output + s->winograd.side - 1) / s->winograd.side;
    int64_t pass_rows = (s->winograd.squares + across - 1) / across * s->winograd.side;
    read_by_rows(&only, 1, s->winograd.side, r);
    if (only.residual->first.buffer == r->input)
        r->lead += row_start(&only.member, only.residual, pass_rows) - only.residual->first.offset;
    return only.member.y->first.buffer;
}

/* ---- Any step ---- */

static void discount_operand(void *user, uint32_t buffer, bool written)
{
    reading *r = user;
    (void)written;
    r->operands -= buffer == r->input;
}

tn_overlap tn_overlap_of(const tn_program *program, const tn_step *step, uint32_t input)
{
    const tn_step *working = tn_working_step(step);
    const elementwise e = elementwise_of(working);
    bool serial = working != step, in_place = e.count && e.input_bytes == e.result_bytes;
    reading r = {.input = input, .lead = !in_place};
    uint32_t result = e.count ? e.operands->first.buffer : 0;
    if (!tn_shared_room(program, input))
        return (tn_overlap){0};
    if (in_place && tn_shared_room(program, input) == tn_shared_room(program, result))
        read_in_place(&e, &r);
    else if (serial && e.count && !in_place && !e.selects)
        read_in_order(&e, &r);
    else if (serial && working->kind == TN_STEP_CHAIN)
        result = read_chain((const void *)working, &r);
    else if (serial && working->kind == TN_STEP_WINOGRAD)
        result = read_squares((const void *)working, &r);
    if (!r.operands || result == input || !tn_shared_room(program, result))
        return (tn_overlap){0};
    /* The step must not read the buffer in some other way too, as its weights for instance. */
    tn_visit_operands(program, working, discount_operand, &r);
    return r.operands ? (tn_overlap){0} : (tn_overlap){result, tn_round_up((uint64_t)r.lead, TN_ALIGNMENT)};
}

uint64_t tn_overlap_saves(const tn_program *program, tn_overlap overlap, uint32_t input)
{
    uint64_t result_bytes = tn_shared_room(program, overlap.result), input_bytes = tn_shared_room(program, input);
    uint64_t shared = result_bytes > overlap.lead ? result_bytes - overlap.lead : 0;
    return shared < input_bytes ? shared : input_bytes;
}
