/* Checks that no two live buffers overlap, except as overlap.h allows. It uses the same lifetimes and overlap offsets
 * as the planner, so it tests the placement and not those. */
#include "compiler/backend/program/program.h"

#include <stdlib.h>

/* The order of events within one step. An input that is safely overwritten ends before the result that overwrites it
 * starts, so the two are never counted as live together. */
typedef enum phase {
    STARTS,
    IS_OVERWRITTEN,
    OVERWRITES,
    ENDS
} phase;

/* The start or the end of a shared buffer's lifetime. */
typedef struct event {
    size_t step;
    phase phase;
    uint64_t start, end;
} event;

static int by_step(const void *left, const void *right)
{
    const event *a = left, *b = right;
    return a->step != b->step ? (a->step > b->step) - (a->step < b->step) : (int)a->phase - (int)b->phase;
}

static bool is_safely_overwritten(const tn_program *program, const tn_lifetime *own, uint64_t start)
{
    uint64_t result_start = program->buffers.items[own->overwritten_by].offset;
    return own->overwritten_by &&
           (own->overlap_offset ? result_start + own->overlap_offset <= start : result_start == start);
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
    event *events = TN_NEW(arena, event, room);
    uint64_t *offsets = TN_NEW(arena, uint64_t, room);
    int64_t *sums = TN_NEW(arena, int64_t, 2 * room);
    bool *overwrites = TN_NEW(arena, bool, program->buffers.count);
    if (!events || !offsets || !sums || !overwrites)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < program->buffers.count; i++)
        overwrites[lifetimes[i].overwritten_by] = true;
    for (size_t i = 0; i < program->buffers.count; i++) {
        const tn_buffer_record *buffer = &program->buffers.items[i];
        if (buffer->space != TN_SPACE_SHARED || !lifetimes[i].used || !buffer->bytes)
            continue;
        uint64_t start = offsets[count] = buffer->offset, end = offsets[count + 1] = start + buffer->bytes;
        events[count++] = (event){lifetimes[i].first, overwrites[i] ? OVERWRITES : STARTS, start, end};
        events[count++] =
            (event){lifetimes[i].last, is_safely_overwritten(program, &lifetimes[i], start) ? IS_OVERWRITTEN : ENDS,
                    start, end};
    }
    qsort(events, count, sizeof *events, by_step);
    qsort(offsets, count, sizeof *offsets, by_offset);
    tally starts = {offsets, count, sums}, ends = {offsets, count, sums + room};
    for (const event *m = events; m < events + count; m++) {
        int change = m->phase == STARTS || m->phase == OVERWRITES ? 1 : -1;
        /* Every live buffer that starts before this one's end must have ended by its start. */
        if (change > 0 && count_below(&starts, m->end) != count_below(&ends, m->start + 1))
            return tn_fail(error, TENON_INTERNAL_ERROR, "two buffers overlap at step %zu", m->step);
        record(&starts, m->start, change);
        record(&ends, m->end, change);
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
