/* Runs one step on one thread, with its scratch memory in a buffer that the planner placed. */
#include "runtime/steps/classes.h"

static const char *run_serial(const void *record, const tn_task *task)
{
    const tn_serial_step *s = record;
    tn_task alone = *task;
    if (s->scratch.buffer)
        alone.scratch = tn_at(task, s->scratch);
    return tn_run_whole(task->kernels->step, &alone);
}

/* Scratch memory holds pointers, so nothing else that the step touches may overlap it. */
typedef struct guard {
    tn_checker *outer;
    const tn_buffer_record *scratch; /* NULL if there is none to guard */
} guard;

static void guard_scratch(void *user, uint32_t buffer, bool written)
{
    const guard *g = user;
    const tn_buffer_record *a = g->scratch, *b = &g->outer->buffers[buffer];
    tn_require(g->outer,
               !a || a->space != b->space || a->offset >= b->offset + b->bytes || b->offset >= a->offset + a->bytes,
               "its scratch memory overlaps an operand");
    if (g->outer->touched)
        g->outer->touched(g->outer->user, buffer, written);
}

static void check_serial(const void *record, tn_checker *c)
{
    const tn_serial_step *s = record;
    const tn_step *held = tn_first_held(&s->step);
    size_t available = s->step.bytes - sizeof *s;
    if (!tn_require(c, available >= sizeof *held && held->bytes == available, "its record has the wrong size") ||
        !tn_require(c, held->kind != TN_STEP_SERIAL && tn_can_be_held(held), "it holds a step that it cannot"))
        return;
    bool guarded = c->placed && s->scratch.buffer && s->scratch.buffer < c->buffer_count;
    guard g = {c, guarded ? &c->buffers[s->scratch.buffer] : NULL};
    tn_checker inner = *c;
    inner.touched = guard_scratch;
    inner.user = &g;
    if (!tn_check_held_step(held, available, &inner, c))
        return;
    uint64_t words = tn_round_up(inner.found.scratch_bytes, sizeof(uint64_t)) / sizeof(uint64_t);
    /* An open step may need none at some sizes. */
    tn_check_dense(c, s->scratch, words ? TN_WRITE : TN_WRITE_OPTIONAL, sizeof(uint64_t), words + !words);
    c->found.name = inner.found.name;
    c->found.other_cost += c->found.cost;
    c->found.cost = 0; /* so that it is never shared among threads */
}

TN_DEFINE_STEP_CLASS(serial, .most_items = 1);
