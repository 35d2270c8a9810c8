/* Depth-first execution. Each thread pulls its share of the last member's rows, and every member computes an input row
 * when the next first needs it, so nothing is computed twice but at the borders between threads. */
#include "runtime/format/chain.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/image.h"

/* A member, with the ring that it reads. It is small, since a microcontroller's stack holds one for each. */
typedef struct stage {
    const tn_step *step;
    const tn_window_axis *rows;
    uint8_t *ring; /* NULL for the first */
    size_t ring_rows, ring_row_bytes;
    size_t next_row;
} stage;

static uint64_t ring_row_bytes(const tn_member *m)
{
    return tn_round_up(tn_times(tn_times(m->columns->input, m->input_channels), m->input_bytes), TN_ALIGNMENT);
}

static void check_chain(const void *record, tn_checker *c)
{
    const tn_chain_step *s = record;
    if (!tn_require(c, s->members >= 1 && s->members <= TN_MAX_CHAIN, "its number of members is out of range"))
        return;
    tn_member before = {0};
    uint64_t ring_bytes = 0;
    for (size_t i = 0, at = sizeof *s; i < s->members; i++) {
        const tn_step *step = (const void *)((const uint8_t *)s + at);
        tn_checker member = *c;
        member.x_in_ring = i > 0;
        member.y_in_ring = i + 1 < s->members;
        if (!tn_require(c, s->step.bytes - at >= sizeof *step && tn_can_chain(step),
                        "a member cannot be part of a chain") ||
            !tn_check_held_step(step, s->step.bytes - at, &member, c))
            return;
        tn_member own = tn_member_of(step);
        if (i) {
            tn_require(c, tn_members_fit(&before, &own), "its members do not fit each other");
            ring_bytes += tn_times(tn_window_span(own.rows, 1), ring_row_bytes(&own));
            c->scratch_bytes = member.scratch_bytes > c->scratch_bytes ? member.scratch_bytes : c->scratch_bytes;
        } else {
            tn_require(c, own.batch == 1, "it has more than one image");
            tn_require(c, member.scratch_bytes <= s->first_scratch_bytes && s->first_scratch_bytes % TN_ALIGNMENT == 0,
                       "its first member has too little scratch memory");
        }
        before = own;
        at += step->bytes;
    }
    c->scratch_bytes += ring_bytes + s->first_scratch_bytes;
    tn_require(c, s->step.bytes % sizeof(uint32_t) == 0, "its record has the wrong size");
}

/* Puts the rings at `free`, and returns where they end. */
static uint8_t *lay_out(const tn_chain_step *s, uint8_t *free, stage *stages)
{
    const tn_step *step = tn_first_member(s);
    size_t i = 0;
    do {
        tn_member m = tn_member_of(step);
        size_t ring_rows = i ? (size_t)tn_window_span(m.rows, 1) : 0;
        stages[i] = (stage){step, m.rows, i ? free : NULL, ring_rows, (size_t)ring_row_bytes(&m), 0};
        free += ring_rows * stages[i].ring_row_bytes;
        step = tn_next_member(step);
    } while (++i < s->members);
    return free;
}

/* Whether the stage before `own` must compute a row first. Passes over rows that no window reads. */
static bool waits_for_input(const stage *own, stage *before)
{
    ptrdiff_t top = (ptrdiff_t)(own->next_row * own->rows->stride) - (ptrdiff_t)own->rows->pad;
    if (top > (ptrdiff_t)before->next_row)
        before->next_row = (size_t)top;
    return (ptrdiff_t)before->next_row < top + (ptrdiff_t)own->ring_rows && before->next_row < own->rows->input;
}

static const char *run_chain(const void *record, const tn_task *task)
{
    const tn_chain_step *s = record;
    stage stages[TN_MAX_CHAIN], *last = &stages[s->members - 1];
    uint8_t *first_scratch = lay_out(s, task->scratch, stages);
    tn_range rows = tn_share(task, last->rows->output, 1);
    tn_link link;
    tn_task member = {task->buffers, task->kernels, task->integers, NULL, 0, 1, &link};
    size_t following_row = SIZE_MAX; /* of the first member */
    last->next_row = rows.first;
    for (stage *own = last; last->next_row < rows.end;) {
        if (own > stages && waits_for_input(own, own - 1)) {
            own--;
            continue;
        }
        size_t row = own->next_row++;
        link =
            (tn_link){row, own->ring, own->ring_rows, own->ring_row_bytes, NULL, own == stages && row == following_row};
        if (own < last)
            link.y = own[1].ring + row % own[1].ring_rows * own[1].ring_row_bytes;
        if (own == stages)
            following_row = row + 1;
        member.scratch = first_scratch + (own == stages ? 0 : s->first_scratch_bytes);
        tn_class_of(own->step)->run(own->step, &member);
        own += own < last;
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(chain);
