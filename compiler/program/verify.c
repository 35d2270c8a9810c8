#include "compiler/program/program.h"
#include "runtime/steps/flow.h"

#include <stdlib.h>

typedef struct survey {
    const tn_program *program;
    tn_lifetime *lifetimes;
    size_t now;
    tn_nesting nesting;
    bool reads_unwritten;
} survey;

/* The next trip reads again what was written before the loop, so that lives until the loop ends. */
static size_t needed_until(const survey *s, size_t first)
{
    for (size_t i = 0; i < s->nesting.depth; i++) {
        const tn_stretch *stretch = &s->nesting.open[i];
        if (stretch->loops && first <= stretch->start && s->now <= stretch->end)
            return stretch->end;
    }
    return s->now;
}

static void touch(void *user, uint32_t buffer, bool written)
{
    survey *s = user;
    tn_lifetime *lifetime = &s->lifetimes[buffer];
    if (!lifetime->used) {
        s->reads_unwritten |= !written && s->program->buffers.items[buffer].space == TN_SPACE_SHARED;
        *lifetime = (tn_lifetime){.used = true, .first = s->now};
    }
    lifetime->last = needed_until(s, lifetime->first);
    lifetime->touches++;
}

tenon_status tn_program_lifetimes(const tn_program *program, tn_arena *arena, tn_lifetime **lifetimes,
                                  tenon_error *error)
{
    survey s = {.program = program, .lifetimes = TN_NEW(arena, tn_lifetime, program->buffers.count)};
    if (!s.lifetimes)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < program->inputs.count; i++)
        touch(&s, program->inputs.items[i].data.buffer, true);
    for (size_t i = 0; i < program->states.count; i++) {
        touch(&s, program->states.items[i].data.buffer, true);
        touch(&s, program->states.items[i].initial.buffer, false);
    }
    tn_checker c = {
        .buffers = program->buffers.items, .buffer_count = program->buffers.count, .touched = touch, .user = &s};
    for (s.now = 1; s.now <= program->steps.count; s.now++) {
        const tn_step *step = program->steps.items[s.now - 1];
        if (tn_check_step(step, step->bytes, &c))
            tn_check_nesting(&s.nesting, step, s.now - 1, program->steps.count, &c);
        if (c.fault || s.reads_unwritten)
            return tn_fail(error, TENON_INTERNAL_ERROR, "layer '%s' cannot be compiled: %s",
                           program->strings.data + step->layer,
                           c.fault ? c.fault : "it reads a buffer that nothing has written");
    }
    for (size_t i = 0; i < program->outputs.count; i++) {
        touch(&s, program->outputs.items[i].data.buffer, true);
        if (program->outputs.items[i].bounded_axes)
            touch(&s, program->outputs.items[i].sizes.buffer, true);
    }
    *lifetimes = s.lifetimes;
    return TENON_OK;
}

/* A shared buffer's arrival or departure. */
typedef struct move {
    size_t step;
    int change; /* 1 or -1 */
    uint64_t start, end;
} move;

/* Within a step, arrivals come first. */
static int by_step(const void *left, const void *right)
{
    const move *a = left, *b = right;
    return a->step != b->step ? (a->step > b->step) - (a->step < b->step) : b->change - a->change;
}

static int by_offset(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Counts of offsets, as a Fenwick tree over all those that can occur, sorted. */
typedef struct tally {
    const uint64_t *offsets;
    size_t size;
    int64_t *sums;
} tally;

static size_t rank_of(const tally *t, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = t->size; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (t->offsets[middle] < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void record(tally *t, uint64_t offset, int change)
{
    for (size_t i = rank_of(t, offset); i < t->size; i |= i + 1)
        t->sums[i] += change;
}

static int64_t count_below(const tally *t, uint64_t offset)
{
    int64_t count = 0;
    for (size_t i = rank_of(t, offset); i; i &= i - 1)
        count += t->sums[i - 1];
    return count;
}

static tenon_status check_overlaps(const tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena,
                                   tenon_error *error)
{
    size_t room = 2 * program->buffers.count, count = 0;
    move *moves = TN_NEW(arena, move, room);
    uint64_t *offsets = TN_NEW(arena, uint64_t, room);
    int64_t *sums = TN_NEW(arena, int64_t, 2 * room);
    if (!moves || !offsets || !sums)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < program->buffers.count; i++) {
        const tn_buffer_record *buffer = &program->buffers.items[i];
        if (buffer->space != TN_SPACE_SHARED || !lifetimes[i].used || !buffer->bytes)
            continue;
        uint64_t start = offsets[count] = buffer->offset, end = offsets[count + 1] = start + buffer->bytes;
        moves[count++] = (move){lifetimes[i].first, 1, start, end};
        moves[count++] = (move){lifetimes[i].last, -1, start, end};
    }
    qsort(moves, count, sizeof *moves, by_step);
    qsort(offsets, count, sizeof *offsets, by_offset);
    tally starts = {offsets, count, sums}, ends = {offsets, count, sums + room};
    for (const move *m = moves; m < moves + count; m++) {
        /* Every live buffer that starts before this one's end must have ended by its start. */
        if (m->change > 0 && count_below(&starts, m->end) != count_below(&ends, m->start + 1))
            return tn_fail(error, TENON_INTERNAL_ERROR, "two buffers overlap at step %zu", m->step);
        record(&starts, m->start, m->change);
        record(&ends, m->end, m->change);
    }
    return TENON_OK;
}

tenon_status tn_program_verify(const tn_program *program, tenon_error *error)
{
    tn_arena arena = {0};
    tn_lifetime *lifetimes;
    tenon_status status = tn_program_lifetimes(program, &arena, &lifetimes, error);
    if (status == TENON_OK)
        status = check_overlaps(program, lifetimes, &arena, error);
    tn_arena_free(&arena);
    return status;
}
