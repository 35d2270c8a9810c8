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

typedef struct tenancy {
    size_t first, last;
    uint64_t start, end;
} tenancy;

static int by_first_step(const void *left, const void *right)
{
    const tenancy *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static tenon_status check_overlaps(const tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena,
                                   tenon_error *error)
{
    tenancy *all = TN_NEW(arena, tenancy, program->buffers.count);
    if (!all)
        return tn_out_of_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < program->buffers.count; i++) {
        const tn_buffer_record *buffer = &program->buffers.items[i];
        if (buffer->space == TN_SPACE_SHARED && lifetimes[i].used)
            all[count++] =
                (tenancy){lifetimes[i].first, lifetimes[i].last, buffer->offset, buffer->offset + buffer->bytes};
    }
    qsort(all, count, sizeof *all, by_first_step);
    for (size_t i = 0; i < count; i++)
        for (size_t j = i + 1; j < count && all[j].first <= all[i].last; j++)
            if (all[i].start < all[j].end && all[j].start < all[i].end)
                return tn_fail(error, TENON_INTERNAL_ERROR, "two buffers overlap at step %zu", all[j].first);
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
