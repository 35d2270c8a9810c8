/* Depth-first execution. Each thread pulls its share of the last member's rows, and every member computes an input row
 * when the next first needs it, so nothing is computed twice but at the borders between threads. */
#include "runtime/format/chain.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/image.h"

/* A member, with the ring that it reads. */
typedef struct stage {
    tn_member member;
    uint64_t ring_at, ring_rows, ring_row_bytes; /* in the scratch memory */
    size_t next_row;
} stage;

/* Returns where the members' own scratch memory starts. */
static uint64_t lay_out(const tn_chain_step *s, stage *stages)
{
    const tn_step *step = (const void *)(s + 1);
    uint64_t used = 0;
    for (size_t i = 0; i < s->members; i++, step = (const void *)((const uint8_t *)step + step->bytes)) {
        tn_member m = tn_member_of(step);
        uint64_t row_bytes =
            tn_round_up(tn_times(tn_times(m.columns->input, m.input_channels), m.input_bytes), TN_ALIGNMENT);
        stages[i] = (stage){m, used, i ? tn_window_span(m.rows, 1) : 0, row_bytes, 0};
        used += tn_times(stages[i].ring_rows, row_bytes);
    }
    return used;
}

static void check_chain(const void *record, tn_checker *c)
{
    const tn_chain_step *s = record;
    if (!tn_require(c, s->members >= 2 && s->members <= TN_MAX_CHAIN, "its number of members is out of range"))
        return;
    for (size_t i = 0, at = sizeof *s; i < s->members; i++) {
        const tn_step *step = (const void *)((const uint8_t *)s + at);
        tn_checker member = *c;
        member.x_in_ring = i > 0;
        member.y_in_ring = i + 1 < s->members;
        if (!tn_require(c, s->step.bytes - at >= sizeof *step && tn_can_chain(step),
                        "a member cannot be part of a chain"))
            return;
        if (!tn_check_step(step, s->step.bytes - at, &member)) {
            c->fault = member.fault;
            return;
        }
        if (!i)
            tn_require(c, member.scratch_bytes <= s->first_scratch_bytes && s->first_scratch_bytes % TN_ALIGNMENT == 0,
                       "its first member has too little scratch memory");
        else if (member.scratch_bytes > c->scratch_bytes)
            c->scratch_bytes = member.scratch_bytes;
        c->multiply_adds += member.multiply_adds;
        c->cost += member.cost;
        c->quantized |= member.quantized;
        at += step->bytes;
    }
    stage stages[TN_MAX_CHAIN];
    c->scratch_bytes += lay_out(s, stages) + s->first_scratch_bytes;
    tn_require(c, s->step.bytes % sizeof(uint32_t) == 0, "its record has the wrong size");
    for (size_t i = 1; i < s->members; i++)
        tn_require(c, tn_members_fit(&stages[i - 1].member, &stages[i].member), "its members do not fit each other");
}

typedef struct chain {
    stage stages[TN_MAX_CHAIN];
    size_t count;
    uint8_t *rings, *first_scratch;
    ptrdiff_t last_first_row;
    tn_task task; /* the members' */
} chain;

static void compute_row(chain *h, size_t index, size_t row)
{
    stage *own = &h->stages[index];
    tn_link link = {.row = row, .follows = !index && h->last_first_row + 1 == (ptrdiff_t)row};
    if (index) {
        const tn_window_axis *rows = own->member.rows;
        stage *before = own - 1;
        ptrdiff_t top = (ptrdiff_t)(row * rows->stride) - (ptrdiff_t)rows->pad, end = top + (ptrdiff_t)own->ring_rows;
        if (top > (ptrdiff_t)before->next_row)
            before->next_row = (size_t)top;
        for (; (ptrdiff_t)before->next_row < end && before->next_row < rows->input; before->next_row++)
            compute_row(h, index - 1, before->next_row);
        link =
            (tn_link){row, h->rings + own->ring_at, (size_t)own->ring_rows, (size_t)own->ring_row_bytes, NULL, false};
    }
    if (index + 1 < h->count)
        link.y = h->rings + own[1].ring_at + row % own[1].ring_rows * own[1].ring_row_bytes;
    tn_task task = h->task;
    task.link = &link;
    if (!index) {
        task.scratch = h->first_scratch;
        h->last_first_row = (ptrdiff_t)row;
    }
    tn_class_of(own->member.step)->run(own->member.step, &task);
}

static const char *run_chain(const void *record, const tn_task *task)
{
    const tn_chain_step *s = record;
    chain h = {.count = s->members, .rings = task->scratch, .last_first_row = -2, .task = *task};
    h.first_scratch = h.rings + lay_out(s, h.stages);
    h.task.scratch = h.first_scratch + s->first_scratch_bytes;
    h.task.part = 0;
    h.task.parts = 1;
    const tn_window_axis *last = h.stages[h.count - 1].member.rows;
    tn_range rows = tn_share(task, last ? last->output : 0, 1);
    for (size_t row = rows.first; row < rows.end; row++)
        compute_row(&h, h.count - 1, row);
    return NULL;
}

TN_DEFINE_STEP_CLASS(chain);
