#include "runtime/steps/classes.h"

#include "runtime/steps/open.h"

#include <string.h>

#define WORD sizeof(uint64_t)

/* Each piece has a set-up of its own. So the smallest is this part of a thread's share, and takes this many times the
 * work that is worth a thread. */
#define PIECES_PER_THREAD 8
#define PARTS_PER_PIECE 4

#define CLASS_CASE(KIND, number, name) TN_IF_CHECKED(name, case number : return &tn_##name##_class;)

static const tn_step_class *class_of(uint32_t kind)
{
    switch (kind) {
        TN_STEP_KINDS(CLASS_CASE)
    default:
        return NULL;
    }
}

size_t tn_record_bytes(uint32_t kind, size_t count)
{
    const tn_step_class *class = class_of(kind);
    return class ? class->record_bytes - (class->most_items - count) * class->item_bytes : 0;
}

const tn_step_class *tn_check_step(const tn_step *step, size_t available, tn_checker *c)
{
    c->fault = NULL;
    if (!tn_require(c, available >= sizeof *step && step->bytes <= available, "it is damaged or cut short"))
        return NULL;
    const tn_step_class *class = class_of(step->kind);
    if (!tn_require(c, class, "its kind is unknown; a newer release of Tenon may have written it"))
        return NULL;
    size_t bytes = step->count <= class->most_items ? tn_record_bytes(step->kind, step->count) : SIZE_MAX;
    if (!tn_require(c, tn_holds_steps(step) ? step->count && step->bytes > bytes : step->bytes == bytes,
                    "its record has the wrong size"))
        return NULL;
#ifndef TN_STANDALONE
    if (step->kind == TN_STEP_PRODUCT && tn_winograd_side((const void *)step))
        class = &tn_winograd_class;
#endif
    tn_findings *found = &c->found;
    *found = (tn_findings){.name = class->name, .rows = 1, .columns = 1};
    class->check(step, c);
    tn_require(c, found->scratch_bytes <= TN_MAX_BUFFER_BYTES, TN_TOO_LARGE);
    size_t kernels = c->has_bounds ? TN_MAX_STEP_KERNELS : found->kernel_count; /* a smaller size may need more */
    found->prepared_bytes += tn_round_up(kernels * sizeof(tn_kernel), WORD) + tn_round_up(found->plan_bytes, WORD);
    return c->fault ? NULL : class;
}

bool tn_check_held_step(const tn_step *held, size_t available, tn_checker *inner, tn_checker *c)
{
    if (!tn_check_step(held, available, inner))
        return tn_require(c, false, inner->fault);
    c->found.multiply_adds += inner->found.multiply_adds;
    c->found.needs_workspace |= inner->found.needs_workspace;
    c->found.cost += inner->found.cost;
    c->found.other_cost += inner->found.other_cost;
    c->found.prepared_bytes += inner->found.prepared_bytes + tn_round_up(sizeof(tn_scheduled_step), WORD);
    tn_use_kernel(c, TN_NO_KERNEL); /* its place among the holder's */
    return true;
}

/* ---- Preparing ---- */

static void *take(tn_preparer *p, size_t bytes)
{
    p->memory += tn_round_up(bytes, WORD);
    return bytes ? p->memory - tn_round_up(bytes, WORD) : NULL;
}

static tn_kernel find_kernel(const tn_preparer *p, size_t number)
{
    for (size_t i = 0; i < TN_MAX_KERNEL_TABLES; i++)
        if (p->tables[i] && p->tables[i][number].source)
            return p->tables[i][number];
    return (tn_kernel){NULL};
}

/* `worth` is how many threads the work could keep busy. */
static void split_work(const tn_preparation *work, uint64_t worth, tn_scheduled_step *s)
{
    size_t unit = work->splits_columns ? TN_PANEL : 1;
    size_t units = tn_divide_up(work->splits_columns ? work->columns : work->rows, unit);
    uint64_t cuts = worth / PARTS_PER_PIECE, most_cuts = work->parts * PIECES_PER_THREAD - 1;
    size_t pieces = (uint32_t)(cuts < most_cuts ? cuts : most_cuts) + (size_t)1;
    size_t by_cost = tn_divide_up(units, pieces), by_step = tn_divide_up(work->least_piece, unit);
    s->units = (uint32_t)units;
    s->parts = (uint32_t)tn_min(work->parts, units);
    s->least_piece = (uint32_t)(by_cost > by_step ? by_cost : tn_min(by_step, units));
    s->splits_columns = work->splits_columns;
}

static bool prepare(tn_preparer *p, const tn_step *record, bool held, tn_scheduled_step *s);

static bool prepare_checked(tn_preparer *p, const tn_step *record, const tn_step_class *class, const tn_findings *found,
                            bool held, tn_scheduled_step *s)
{
    tn_kernel *kernels = take(p, found->kernel_count * sizeof *kernels);
    for (size_t i = 0; i < found->kernel_count; i++) {
        kernels[i] = find_kernel(p, found->kernels[i]);
        if (found->kernels[i] != TN_NO_KERNEL && !kernels[i].source)
            return false;
    }
    const tn_step *member = tn_first_held(record);
    for (size_t i = 0; tn_holds_steps(record) && i < found->kernel_count; i++, member = tn_next_step(member)) {
        tn_scheduled_step *inner = take(p, sizeof *inner);
        if (!prepare(p, member, true, inner))
            return false;
        kernels[i].step = &inner->step;
    }
    uint64_t worth = held ? 0 : found->cost / p->least_part_cost;
    size_t parts = worth < p->threads ? (size_t)worth + !worth : p->threads;
    bool rows_are_uneven = found->rows < 4 * parts && found->rows % parts;
    tn_preparation work = {p->target,   p->addresses,   parts,
                           found->rows, found->columns, .plan = take(p, found->plan_bytes)};
    work.splits_columns = rows_are_uneven && found->columns > TN_PANEL;
    work.again = p->again;
    if (p->again && work.plan && !class->keeps_plan)
        memset(work.plan, 0, found->plan_bytes);
    if (class->prepare)
        class->prepare(record, &work);
    *s = (tn_scheduled_step){
        .step = {record, &s->routine},
        .routine = {class->run, work.plan, kernels, found->rows, found->columns},
        .class = class,
        .name = found->name,
        .multiply_adds = found->multiply_adds,
        .work = tn_step_work(found),
        .kernel_count = found->kernel_count,
        .plan_bytes = found->plan_bytes,
    };
    split_work(&work, worth, s);
#ifndef TN_STANDALONE
    if (record->kind == TN_STEP_OPEN)
        tn_reserve_open_step(p, (const void *)record, found, s);
#endif
    return true;
}

static bool prepare(tn_preparer *p, const tn_step *record, bool held, tn_scheduled_step *s)
{
    tn_checker c = {.buffers = p->buffers, .buffer_count = p->buffer_count, .in_chain = held};
    const tn_step_class *class = tn_check_step(record, record->bytes, &c);
    return class && prepare_checked(p, record, class, &c.found, held, s);
}

const char *tn_prepare_within(tn_preparer *p, const tn_step *record, size_t bytes, tn_scheduled_step *scheduled)
{
    tn_checker c = {.buffers = p->buffers, .buffer_count = p->buffer_count};
    const tn_step_class *class = tn_check_step(record, record->bytes, &c);
    if (!class)
        return c.fault;
    bool fits = c.found.prepared_bytes <= bytes && c.found.scratch_bytes <= p->scratch_bytes &&
                (!c.found.needs_workspace || p->has_workspace);
    if (!fits)
        return "it needs more memory than was set aside for it";
    return prepare_checked(p, record, class, &c.found, false, scheduled) ? NULL : "a kernel that it needs is missing";
}

bool tn_prepare_step(tn_preparer *p, const tn_step *record, tn_scheduled_step *scheduled)
{
    /* Without scratch memory, all that a serial step asks is one thread, which every held step gets. */
    bool unwrapped = record->kind == TN_STEP_SERIAL && !((const tn_serial_step *)record)->scratch.buffer;
    bool prepared = prepare(p, unwrapped ? tn_first_held(record) : record, unwrapped, scheduled);
    scheduled->layer = record->layer;
    return prepared;
}
