/* Finds an order of steps whose peak memory use is lower. The list is cut into segments at points where little memory
 * is live. Each segment is then ordered by a beam search, whose states are the sets of steps that have run. */
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/overlap.h"
#include "compiler/backend/program/records.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SEGMENT 64 /* a bit for each step */

/* The beam narrows as the program grows, so the work stays in proportion and the result reproducible. */
#define MAX_BEAM 64
#define BEAM_TIMES_STEPS 65536

typedef uint64_t step_set;

/* How one segment uses a working buffer. */
typedef struct use {
    step_set users, writers;
    int64_t gained, freed; /* bytes: when its first user starts, and when its last ends */
} use;

typedef struct schedule {
    step_set done;
    int64_t alive, peak; /* above what is alive before the segment */
    uint8_t order[MAX_SEGMENT];
} schedule;

typedef struct segment {
    const tn_program *program;
    const tn_lifetime *lifetimes;
    tn_arena *arena;
    use *uses; /* by buffer; zero outside the segment */
    size_t first, count, current;
    step_set after[MAX_SEGMENT];
    TN_LIST(uint32_t) buffers[MAX_SEGMENT];
    bool failed;
} segment;

static void note_operand(void *user, uint32_t buffer, bool written)
{
    segment *s = user;
    use *u = &s->uses[buffer];
    step_set bit = (step_set)1 << s->current;
    if (s->program->buffers.items[buffer].space == TN_SPACE_WEIGHTS)
        return;
    if (!(u->users & bit))
        s->failed |= !TN_PUSH(s->arena, &s->buffers[s->current], buffer);
    s->after[s->current] |= (written ? u->users : u->writers) & ~bit;
    u->users |= bit;
    u->writers |= written ? bit : 0;
    int64_t bytes = (int64_t)tn_shared_room(s->program, buffer);
    u->gained = s->lifetimes[buffer].first > s->first ? bytes : 0;
    u->freed = s->lifetimes[buffer].last <= s->first + s->count ? bytes : 0;
}

static schedule extended(const segment *s, schedule next, size_t turn, size_t step)
{
    step_set before = next.done;
    int64_t freed = 0;
    next.done |= (step_set)1 << step;
    next.order[turn] = (uint8_t)step;
    for (size_t i = 0; i < s->buffers[step].count; i++) {
        const use *u = &s->uses[s->buffers[step].items[i]];
        next.alive += u->users & before ? 0 : u->gained;
        freed += u->users & ~next.done ? 0 : u->freed;
    }
    next.peak = next.alive > next.peak ? next.alive : next.peak;
    next.alive -= freed;
    return next;
}

/* Ties go to the order nearest the given one. */
static int best_first(const void *left, const void *right)
{
    const schedule *a = left, *b = right;
    if (a->peak != b->peak || a->alive != b->alive)
        return (a->peak != b->peak ? a->peak > b->peak : a->alive > b->alive) ? 1 : -1;
    return memcmp(a->order, b->order, sizeof a->order);
}

/* `beam` has room for `width` schedules, and `longer` for MAX_SEGMENT times that. */
static schedule search(const segment *s, size_t width, schedule *beam, schedule *longer)
{
    size_t kept = 1;
    beam[0] = (schedule){0};
    for (size_t turn = 0; turn < s->count; turn++) {
        size_t count = 0;
        for (const schedule *from = beam; from < beam + kept; from++)
            for (size_t step = 0; step < s->count; step++)
                if (!(from->done >> step & 1) && !(s->after[step] & ~from->done))
                    longer[count++] = extended(s, *from, turn, step);
        qsort(longer, count, sizeof *longer, best_first);
        kept = 0;
        for (const schedule *next = longer; next < longer + count && kept < width; next++) {
            size_t same = 0;
            while (same < kept && beam[same].done != next->done)
                same++;
            if (same == kept)
                beam[kept++] = *next;
        }
    }
    return beam[0];
}

/* Returns whether the order changed. */
static bool order_segment(segment *s, tn_program_step **steps, size_t width, schedule *room)
{
    schedule given = {0};
    for (s->current = 0; s->current < s->count; s->current++) {
        s->after[s->current] = 0;
        s->buffers[s->current].count = 0;
        tn_check_program_step(s->program, steps[s->current], note_operand, s);
    }
    for (size_t i = 0; i < s->count; i++)
        given = extended(s, given, i, i);
    schedule best = search(s, width, room, room + width);
    tn_program_step *old[MAX_SEGMENT];
    memcpy(old, steps, s->count * sizeof(tn_program_step *));
    for (size_t i = 0; i < s->count; i++) {
        steps[i] = old[best.peak < given.peak ? best.order[i] : i];
        for (size_t n = 0; n < s->buffers[i].count; n++)
            s->uses[s->buffers[i].items[n]] = (use){0};
    }
    return best.peak < given.peak;
}

/* A segment ends at the next of the `boundaries`, which are the jumps, their targets and the sizes steps. If that is
 * too far, it ends at the step in its second half where the least memory is live. */
static size_t segment_length(const tn_program *program, const tn_usage *usage, const bool *boundaries, size_t first)
{
    size_t cut = MAX_SEGMENT / 2;
    for (size_t count = 1; count <= MAX_SEGMENT; count++) {
        if (first + count == program->steps.count || boundaries[first + count])
            return count;
        cut = count > cut && usage[first + count].alive <= usage[first + cut].alive ? count : cut;
    }
    return cut;
}

static tenon_status order_steps(tn_program *program, tn_arena *arena, bool *changed, tenon_error *error)
{
    size_t steps = program->steps.count, width = BEAM_TIMES_STEPS / (steps + 1) + 1;
    width = width < MAX_BEAM ? width : MAX_BEAM;
    tn_lifetime *lifetimes;
    TN_TRY(tn_program_lifetimes(program, arena, &lifetimes, error));
    const tn_usage *usage = tn_program_usage(program, lifetimes, arena);
    segment s = {program, lifetimes, arena, .uses = TN_NEW(arena, use, program->buffers.count)};
    schedule *room = TN_NEW(arena, schedule, width * (MAX_SEGMENT + 1));
    bool *boundaries = TN_NEW(arena, bool, steps + 1);
    if (!usage || !s.uses || !room || !boundaries)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < steps; i++) {
        const uint32_t *target = tn_jump_target(program->steps.items[i]);
        if (target)
            boundaries[i] = boundaries[i + 1] = boundaries[*target] = true;
        if (program->steps.items[i]->head.kind == TN_STEP_SIZES) /* it must fail before a later step changes a state */
            boundaries[i] = boundaries[i + 1] = true;
    }
    for (; s.first < steps && !s.failed; s.first += s.count) {
        s.count = segment_length(program, usage, boundaries, s.first);
        *changed |= order_segment(&s, program->steps.items + s.first, width, room);
    }
    return s.failed ? tn_out_of_memory(error) : TENON_OK;
}

tenon_status tn_order_steps(tn_program *program, bool *changed, tenon_error *error)
{
    tn_arena arena = {0};
    *changed = false;
    tenon_status status = order_steps(program, &arena, changed, error);
    tn_arena_free(&arena);
    return status;
}
