/* Trades speed for memory. Each step has several ways to run: whole, row by row over its own input, or chained with
 * the next few. For a ladder of budgets, this picks the fastest ways whose needs are within the budget, and plans them.
 */
#include "compiler/backend/plan/chains.h"
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/overlap.h"
#include "compiler/backend/program/records.h"

#include <math.h>

/* A step with less scratch memory than this leaves it with its thread, and so can still use several. */
#define SMALL_SCRATCH_BYTES 128

/* Each row reads a step's weights again, and costs as much to set up as this many bytes of them. */
#define ROW_SETUP_BYTES 1024

#define SMALL_PASS_TILES 2 /* per pass of Winograd's method */
#define BUDGET_RATIO 0.9

typedef struct way {
    size_t count; /* of the steps that it stands for */
    bool is_serial, is_chain, has_lean_passes;
    uint64_t scratch_bytes;
    double need, delay; /* the bytes in use while it runs, and the time lost */
} way;

typedef struct ways {
    way items[1 + TN_MAX_CHAIN];
    size_t count;
} ways;

/* The ways to run a program's steps in one order. */
typedef struct menu {
    const tn_program *program;
    tn_arena *arena;
    tn_lifetime *lifetimes;
    const tn_usage *usage;
    ways *at;            /* by first step */
    double *cost;        /* by step: of the best choice from there on */
    const way **chosen;  /* and the way that starts it */
    double least, whole; /* the lowest peak that any choice has, and that of the fastest */
} menu;

/* ---- The ways ---- */

/* Finds the most that a way's result can share with a buffer that dies in it. */
typedef struct saving {
    const menu *menu;
    const tn_program_step *step;
    size_t end; /* as lifetimes count */
    uint64_t bytes;
} saving;

static void try_operand(void *user, uint32_t buffer, bool written)
{
    saving *s = user;
    const tn_program *program = s->menu->program;
    const tn_lifetime *lifetimes = s->menu->lifetimes;
    if (written || lifetimes[buffer].last > s->end)
        return;
    tn_overlap overlap = tn_overlap_of(program, s->step, buffer);
    uint64_t bytes = lifetimes[overlap.result].first == s->end ? tn_overlap_saves(program, overlap, buffer) : 0;
    s->bytes = bytes > s->bytes ? bytes : s->bytes;
}

static uint32_t result_of(const menu *m, size_t index)
{
    return m->program->steps.items[index]->image.y.first.buffer;
}

static double bytes_alive(const menu *m, size_t first, size_t count)
{
    uint64_t alive = m->usage[first + 1].alive;
    if (count > 1) { /* the results in between pass through rings */
        uint32_t result = result_of(m, first + count - 1);
        alive -= tn_shared_room(m->program, result_of(m, first));
        alive += m->lifetimes[result].first == first + count ? tn_shared_room(m->program, result) : 0;
    }
    return (double)alive;
}

/* The step that runs in this way, still without a scratch buffer. A chain's members go to `members`. */
static tn_program_step step_of(const tn_program *program, size_t first, const way *w, tn_program_step *members)
{
    tn_program_step step = w->is_chain ? tn_join(program, first, w->count, members) : *program->steps.items[first];
    step.is_serial = w->is_serial;
    if (w->has_lean_passes)
        step.product.band = (uint32_t)tn_min(step.product.band, SMALL_PASS_TILES);
    return step;
}

static void add_way(menu *m, size_t first, way w)
{
    tn_program_step members[TN_MAX_CHAIN], step = step_of(m->program, first, &w, members), working = step;
    working.is_serial = false;
    w.scratch_bytes = w.is_serial ? tn_round_up(tn_step_scratch_bytes(m->program, &working), TN_ALIGNMENT) : 0;
    saving s = {.menu = m, .step = &step, .end = first + w.count};
    tn_check_program_step(m->program, &working, try_operand, &s);
    w.need = bytes_alive(m, first, w.count) + (double)w.scratch_bytes - (double)s.bytes;
    m->at[first].items[m->at[first].count++] = w;
}

static double delay_by_rows(const tn_image_step *s)
{
    return (double)s->rows.output *
           (ROW_SETUP_BYTES + (s->step.kind == TN_STEP_PRODUCT ? (double)tn_weight_bytes(s) : 0));
}

static void add_chains(menu *m, size_t first)
{
    const tn_program *program = m->program;
    double delay = 1; /* so that one chain beats two, whose leads would add up */
    for (size_t count = 1, last = first;; count++, last++) {
        delay += delay_by_rows(&program->steps.items[last]->image);
        add_way(m, first, (way){count, true, .is_chain = true, .delay = delay});
        if (count == TN_MAX_CHAIN || last + 1 == program->steps.count || !tn_can_link(program, m->lifetimes, last))
            return;
    }
}

/* The first way is the fastest. */
static void add_ways(menu *m, size_t index)
{
    const tn_program_step *step = m->program->steps.items[index];
    bool plans_scratch = tn_step_scratch_bytes(m->program, step) > SMALL_SCRATCH_BYTES;
    add_way(m, index, (way){1, plans_scratch, .delay = plans_scratch});
    if (tn_can_chain(&step->image))
        add_chains(m, index);
    else if (step->head.kind == TN_STEP_MAP && step->map.call.function >= TN_BYTES_QUANTIZE)
        add_way(m, index, (way){1, true, .delay = 1});
    else if (tn_is_image_step(step) && tn_winograd_side(&step->image))
        add_way(m, index, (way){1, true, .has_lean_passes = true, .delay = 2 * delay_by_rows(&step->image)});
}

static tenon_status list_ways(menu *m, tenon_error *error)
{
    size_t steps = m->program->steps.count;
    TN_TRY(tn_program_lifetimes(m->program, m->arena, &m->lifetimes, error));
    m->usage = tn_program_usage(m->program, m->lifetimes, m->arena);
    m->at = TN_NEW(m->arena, ways, steps);
    m->cost = TN_NEW(m->arena, double, steps + 1);
    m->chosen = TN_NEW(m->arena, const way *, steps);
    if (!m->usage || !m->at || !m->cost || !m->chosen)
        return tn_out_of_memory(error);
    for (size_t i = steps; i--;) {
        add_ways(m, i);
        m->cost[i] = INFINITY;
        for (const way *w = m->at[i].items; w < m->at[i].items + m->at[i].count; w++)
            m->cost[i] = fmin(m->cost[i], fmax(w->need, m->cost[i + w->count]));
        m->whole = fmax(m->whole, m->at[i].items->need);
    }
    m->least = m->cost[0];
    return TENON_OK;
}

/* ---- Choosing ---- */

/* A budget below the least peak cannot be met, but coming near it elsewhere leaves the planner more room. Returns the
 * time that the choice loses. */
static double choose_ways(menu *m, double budget)
{
    size_t steps = m->program->steps.count;
    for (size_t i = steps; i--;) {
        m->cost[i] = INFINITY;
        m->chosen[i] = m->at[i].items;
        for (const way *w = m->at[i].items; w < m->at[i].items + m->at[i].count; w++) {
            double excess = fmax(w->need - budget, 0) * (double)w->count;
            double cost = m->cost[i + w->count] + w->delay + excess * 0x1p24;
            if (w->need <= fmax(budget, m->least) && cost < m->cost[i]) {
                m->cost[i] = cost;
                m->chosen[i] = w;
            }
        }
    }
    double delay = 0;
    for (size_t i = 0; i < steps; i += m->chosen[i]->count)
        delay += m->chosen[i]->delay;
    return delay;
}

static bool append_way(tn_program *plan, const menu *m, size_t first, const way *w)
{
    if (!w->is_serial)
        return TN_PUSH(&plan->arena, &plan->steps, m->program->steps.items[first]);
    tn_program_step *step = TN_NEW(&plan->arena, tn_program_step, 1 + (w->is_chain ? w->count : 0));
    if (!step || !TN_PUSH(&plan->arena, &plan->steps, step))
        return false;
    *step = step_of(m->program, first, w, step + 1);
    if (!w->scratch_bytes)
        return true;
    step->scratch.buffer = (uint32_t)plan->buffers.count;
    tn_buffer_record scratch = {TN_SPACE_SHARED, (uint32_t)w->scratch_bytes, 0};
    return TN_PUSH(&plan->arena, &plan->buffers, scratch);
}

/* Gives `plan` lists of its own, in its arena, and plans it. Its steps are the chosen ones or, if not `lean`, the
 * program's. */
static tenon_status make_plan(const menu *m, bool lean, tn_program *plan, tenon_error *error)
{
    const tn_program *program = m->program;
    uint32_t *new_index = TN_NEW(&plan->arena, uint32_t, program->steps.count + 1);
    bool ok = new_index && tn_copy_lists(program, plan);
    plan->steps.count = 0;
    for (size_t i = 0; ok && i < program->steps.count;) {
        way w = lean ? *m->chosen[i] : (way){.count = 1};
        ok = append_way(plan, m, i, &w);
        i += w.count;
        new_index[i] = (uint32_t)plan->steps.count;
    }
    if (!ok || !tn_renumber_jumps(plan, new_index))
        return tn_out_of_memory(error);
    return tn_place_buffers(plan, error);
}

typedef struct candidate {
    menu *menu;
    double budget; /* infinite for the steps as they are */
    double delay;
    uint64_t bytes;
} candidate;

static bool is_better(const candidate *a, const candidate *b, uint64_t limit)
{
    bool by_speed = a->bytes == b->bytes || (a->bytes <= limit && b->bytes <= limit);
    return by_speed && a->delay != b->delay ? a->delay < b->delay : a->bytes < b->bytes;
}

static tenon_status try_candidate(candidate c, uint64_t limit, candidate *best, tenon_error *error)
{
    tn_program plan = *c.menu->program;
    plan.arena = (tn_arena){0};
    tenon_status status = make_plan(c.menu, isfinite(c.budget), &plan, error);
    if (status == TENON_OK)
        c.bytes = tn_arena_bytes(&plan);
    if (status == TENON_OK && is_better(&c, best, limit))
        *best = c;
    tn_arena_free(&plan.arena);
    return status;
}

static double next_budget(const menu *m, double budget)
{
    if (budget > m->least)
        return fmax(budget * BUDGET_RATIO, m->least);
    return budget > m->least / 2 ? budget * BUDGET_RATIO * BUDGET_RATIO : 0;
}

static tenon_status try_budgets(menu *m, uint64_t limit, candidate *best, tenon_error *error)
{
    TN_TRY(list_ways(m, error));
    TN_TRY(try_candidate((candidate){.menu = m, .budget = INFINITY}, limit, best, error));
    for (candidate c = {.menu = m, .budget = m->whole};;) {
        double delay = choose_ways(m, c.budget);
        bool differs = delay != c.delay;
        c.delay = delay;
        if (differs)
            TN_TRY(try_candidate(c, limit, best, error));
        if (c.budget < 1)
            return TENON_OK;
        c.budget = next_budget(m, c.budget);
    }
}

static tenon_status shrink(tn_program *program, uint64_t limit, tn_arena *arena, tenon_error *error)
{
    /* An order that suits whole steps may part those that would chain, so both are tried. */
    tn_program given = *program, ordered = *program;
    menu menus[] = {{.program = &given, .arena = arena}, {.program = &ordered, .arena = arena}};
    ordered.steps.items = tn_arena_copy(arena, given.steps.items, given.steps.count * sizeof(tn_program_step *));
    if (!ordered.steps.items)
        return tn_out_of_memory(error);
    bool changed;
    TN_TRY(tn_order_steps(&ordered, &changed, error));
    candidate best = {menus, INFINITY, INFINITY, UINT64_MAX};
    for (size_t i = 0; i <= changed; i++)
        TN_TRY(try_budgets(&menus[i], limit, &best, error));
    if (isfinite(best.budget))
        choose_ways(best.menu, best.budget);
    return make_plan(best.menu, isfinite(best.budget), program, error);
}

tenon_status tn_shrink_memory(tn_program *program, uint64_t limit, tenon_error *error)
{
    tn_arena arena = {0};
    tenon_status status = shrink(program, limit, &arena, error);
    tn_arena_free(&arena);
    return status;
}
