/* Finds the first and the last step that use each buffer. */
#include "compiler/backend/program/overlap.h"
#include "compiler/backend/program/records.h"
#include "runtime/steps/flow.h"

#include <string.h>

typedef struct survey {
    const tn_program *program;
    tn_lifetime *lifetimes;
    size_t now;
    tn_nesting nesting;
    bool reads_unwritten;
} survey;

/* A buffer that was written before a loop is read again in every iteration, so it lives until the loop ends. */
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

static void touch_port(survey *s, const tn_port_record *port)
{
    touch(s, port->data.buffer, true);
    if (port->bounded_axes)
        touch(s, port->sizes.buffer, true);
}

static void find_overlaps(const tn_program *program, tn_lifetime *lifetimes)
{
    for (uint32_t i = 1; i < program->buffers.count; i++) {
        tn_lifetime *own = &lifetimes[i];
        if (!own->used || own->first == own->last || own->last > program->steps.count)
            continue;
        tn_overlap overlap = tn_overlap_of(program, program->steps.items[own->last - 1], i);
        if (overlap.result && lifetimes[overlap.result].first == own->last) {
            own->overwritten_by = overlap.result;
            own->overlap_offset = overlap.offset;
        }
    }
}

tenon_status tn_program_lifetimes(const tn_program *program, tn_arena *arena, tn_lifetime **lifetimes,
                                  tenon_error *error)
{
    survey s = {.program = program, .lifetimes = TN_NEW(arena, tn_lifetime, program->buffers.count)};
    if (!s.lifetimes)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < program->inputs.count; i++)
        touch_port(&s, &program->inputs.items[i]);
    for (size_t i = 0; i < program->states.count; i++) {
        touch(&s, program->states.items[i].data.buffer, true);
        if (program->states.items[i].initial.buffer)
            touch(&s, program->states.items[i].initial.buffer, false);
    }
    for (s.now = 1; s.now <= program->steps.count; s.now++) {
        const tn_program_step *step = program->steps.items[s.now - 1];
        tn_checker c = tn_check_program_step(program, step, touch, &s);
        if (!c.fault)
            tn_check_nesting(&s.nesting, &step->head, s.now - 1, program->steps.count, &c);
        bool too_large = c.fault && strcmp(c.fault, TN_TOO_LARGE) == 0;
        if (c.fault || s.reads_unwritten)
            return tn_fail(error, too_large ? TENON_OVER_LIMIT : TENON_INTERNAL_ERROR,
                           "layer '%s' cannot be compiled: %s", program->strings.data + step->head.layer,
                           c.fault ? c.fault : "it reads a buffer that nothing has written");
    }
    for (size_t i = 0; i < program->outputs.count; i++)
        touch_port(&s, &program->outputs.items[i]);
    find_overlaps(program, s.lifetimes);
    *lifetimes = s.lifetimes;
    return TENON_OK;
}

tn_usage *tn_program_usage(const tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena)
{
    size_t times = program->steps.count + 2;
    tn_usage *usage = TN_NEW(arena, tn_usage, times + 1);
    for (uint32_t i = 1; usage && i < program->buffers.count; i++) {
        const tn_lifetime *own = &lifetimes[i];
        if (!own->used)
            continue;
        usage[own->first].alive += tn_shared_room(program, i);
        usage[own->last + 1].alive -= tn_shared_room(program, i);
        uint64_t saved = tn_overlap_saves(program, (tn_overlap){own->overwritten_by, own->overlap_offset}, i);
        if (saved > usage[own->last].saved)
            usage[own->last].saved = saved;
    }
    for (size_t time = 1; usage && time < times; time++)
        usage[time].alive += usage[time - 1].alive;
    return usage;
}
