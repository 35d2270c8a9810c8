/* Trades speed for memory. Each step has several strategies: it can run whole, row by row over its own input, or in a
 * chain with the next few steps. For each of a falling series of budgets, this picks the fastest strategies that stay
 * within the budget, and places the buffers. The best of those plans is kept. */
#include "compiler/backend/plan/chains.h"
#include "compiler/backend/plan/plan.h"
#include "compiler/backend/program/overlap.h"
#include "compiler/backend/program/records.h"
#include "compiler/backend/program/slots.h"

#include <math.h>

/* A step with no more scratch memory than this keeps using its thread's, and so need not become serial. */
#define SMALL_SCRATCH_BYTES 128

/* Each row reads a step's weights again, and costs as much to set up as this many bytes of them. */
#define ROW_SETUP_BYTES 1024

#define SMALL_PASS_TILES 2 /* tiles per pass of Winograd's method, where memory is short */
#define BUDGET_RATIO 0.9

/* One choice of how to run a step, or a few consecutive steps. */
typedef struct strategy {
    size_t count; /* of the steps that it covers */
    bool is_serial, is_chain, has_small_passes;
    uint64_t scratch_bytes;
    double bytes_in_use, delay; /* the memory while it runs, and the time lost */
} strategy;

typedef struct strategy_list {
    strategy items[1 + TN_MAX_CHAIN];
    size_t count;
} strategy_list;

/* All the strategies for one order of a program's steps. */
typedef struct strategy_table {
    const tn_program *program;
    tn_arena *arena;
    tn_lifetime *lifetimes;
    const tn_usage *usage;
    strategy_list *at;               /* by first step */
    double *cost;                    /* by step: of the best choice from there on */
    const strategy **chosen;         /* and the strategy that starts it */
    double least_peak, fastest_peak; /* the lowest peak that any choice has, and that of the fastest */
} strategy_table;

/* ---- Listing the strategies ---- */

/* Finds the most memory that a strategy's result can share with an input that nothing reads afterwards. */
typedef struct saving {
    const strategy_table *table;
    const tn_program_step *step;
    size_t end; /* as lifetimes count */
    uint64_t bytes;
} saving;

static void try_operand(void *user, uint32_t buffer, bool written)
{
    saving *s = user;
    const tn_program *program = s->table->program;
    const tn_lifetime *lifetimes = s->table->lifetimes;
    if (written || lifetimes[buffer].last > s->end)
        return;
    tn_overlap overlap = tn_overlap_of(program, s->step, buffer);
    uint64_t bytes = lifetimes[overlap.result].first == s->end ? tn_overlap_saves(program, overlap, buffer) : 0;
    s->bytes = bytes > s->bytes ? bytes : s->bytes;
}

static uint32_t result_of(const strategy_table *t, size_t index)
{
    return t->program->steps.items[index]->image.y.first.buffer;
}

static double bytes_alive(const strategy_table *t, size_t first, size_t count)
{
    uint64_t alive = t->usage[first + 1].alive;
    if (count > 1) { /* the results in between pass through rings */
        uint32_t result = result_of(t, first + count - 1);
        alive -= tn_shared_room(t->program, result_of(t, first));
        alive += t->lifetimes[result].first == first + count ? tn_shared_room(t->program, result) : 0;
    }
    return (double)alive;
}

/* The step that carries out a strategy, still without a scratch buffer. A chain's members go to `members`. */
static tn_program_step step_of(const tn_program *program, size_t first, const strategy *option,
                               tn_program_step *members)
{
    tn_program_step step =
        option->is_chain ? tn_join(program, first, option->count, members) : *program->steps.items[first];
    step.is_serial = option->is_serial;
    if (option->has_small_passes)
        step.product.band = (uint32_t)tn_min(step.product.band, SMALL_PASS_TILES);
    return step;
}

static void add_strategy(strategy_table *t, size_t first, strategy option)
{
    tn_program_step members[TN_MAX_CHAIN], step = step_of(t->program, first, &option, members), working = step;
    working.is_serial = false;
    option.scratch_bytes =
        option.is_serial ? tn_round_up(tn_step_scratch_bytes(t->program, &working), TN_ALIGNMENT) : 0;
    saving s = {.table = t, .step = &step, .end = first + option.count};
    tn_check_program_step(t->program, &working, try_operand, &s);
    option.bytes_in_use = bytes_alive(t, first, option.count) + (double)option.scratch_bytes - (double)s.bytes;
    t->at[first].items[t->at[first].count++] = option;
}

static double delay_by_rows(const tn_program *program, const tn_program_step *step)
{
    const tn_image_step s = tn_estimated_image(program, &step->image, TN_TYPICAL);
    return (double)s.batch * s.rows.output *
           (ROW_SETUP_BYTES + (s.step.kind == TN_STEP_PRODUCT ? (double)tn_weight_bytes(&s) : 0));
}

static void add_chains(strategy_table *t, size_t first)
{
    const tn_program *program = t->program;
    double delay = 1; /* so that one chain beats two, whose overlap offsets would add up */
    for (size_t count = 1, last = first;; count++, last++) {
        delay += delay_by_rows(program, program->steps.items[last]);
        add_strategy(t, first, (strategy){count, true, .is_chain = true, .delay = delay});
        if (count == TN_MAX_CHAIN || last + 1 == program->steps.count || !tn_can_link(program, t->lifetimes, last))
            return;
    }
}

/* The first strategy is the fastest. */
static void add_strategies(strategy_table *t, size_t index)
{
    const tn_program_step *step = t->program->steps.items[index];
    bool plans_scratch = tn_step_scratch_bytes(t->program, step) > SMALL_SCRATCH_BYTES;
    add_strategy(t, index, (strategy){1, plans_scratch, .delay = plans_scratch});
    if (tn_can_chain(&step->image))
        add_chains(t, index);
    else if (step->head.kind == TN_STEP_QUANTIZED_MAP ||
             (step->head.kind == TN_STEP_MAP && step->map.call.function >= TN_BYTES_QUANTIZE))
        add_strategy(t, index, (strategy){1, true, .delay = 1});
    else if (tn_is_image_step(step) && tn_winograd_side(&step->image))
        add_strategy(t, index,
                     (strategy){1, true, .has_small_passes = true, .delay = 2 * delay_by_rows(t->program, step)});
}

static tenon_status list_strategies(strategy_table *t, tenon_error *error)
{
    size_t steps = t->program->steps.count;
    TN_TRY(tn_program_lifetimes(t->program, t->arena, &t->lifetimes, error));
    t->usage = tn_program_usage(t->program, t->lifetimes, t->arena);
    t->at = TN_NEW(t->arena, strategy_list, steps);
    t->cost = TN_NEW(t->arena, double, steps + 1);
    t->chosen = TN_NEW(t->arena, const strategy *, steps);
    if (!t->usage || !t->at || !t->cost || !t->chosen)
        return tn_out_of_memory(error);
    for (size_t i = steps; i--;) {
        add_strategies(t, i);
        t->cost[i] = INFINITY;
        for (const strategy *option = t->at[i].items; option < t->at[i].items + t->at[i].count; option++)
            t->cost[i] = fmin(t->cost[i], fmax(option->bytes_in_use, t->cost[i + option->count]));
        t->fastest_peak = fmax(t->fastest_peak, t->at[i].items->bytes_in_use);
    }
    t->least_peak = t->cost[0];
    return TENON_OK;
}

/* ---- Choosing ---- */

/* A budget below the least peak cannot be met, but coming near it elsewhere leaves the planner more room. Returns the
 * time that the choice loses. */
static double choose_strategies(strategy_table *t, double budget)
{
    size_t steps = t->program->steps.count;
    for (size_t i = steps; i--;) {
        t->cost[i] = INFINITY;
        t->chosen[i] = t->at[i].items;
        for (const strategy *option = t->at[i].items; option < t->at[i].items + t->at[i].count; option++) {
            double excess = fmax(option->bytes_in_use - budget, 0) * (double)option->count;
            double cost = t->cost[i + option->count] + option->delay + excess * 0x1p24;
            if (option->bytes_in_use <= fmax(budget, t->least_peak) && cost < t->cost[i]) {
                t->cost[i] = cost;
                t->chosen[i] = option;
            }
        }
    }
    double delay = 0;
    for (size_t i = 0; i < steps; i += t->chosen[i]->count)
        delay += t->chosen[i]->delay;
    return delay;
}

static bool append_strategy(tn_program *plan, const strategy_table *t, size_t first, const strategy *option)
{
    if (!option->is_serial)
        return TN_PUSH(&plan->arena, &plan->steps, t->program->steps.items[first]);
    tn_program_step *step = TN_NEW(&plan->arena, tn_program_step, 1 + (option->is_chain ? option->count : 0));
    if (!step || !TN_PUSH(&plan->arena, &plan->steps, step))
        return false;
    *step = step_of(t->program, first, option, step + 1);
    if (!option->scratch_bytes)
        return true;
    step->scratch.buffer = (uint32_t)plan->buffers.count;
    tn_buffer_record scratch = {TN_SPACE_SHARED, (uint32_t)option->scratch_bytes, 0};
    return TN_PUSH(&plan->arena, &plan->buffers, scratch);
}

/* Gives `plan` lists of its own, in its arena, and places its buffers. Its steps follow the chosen strategies if
 * `use_chosen`, and are otherwise the program's own. */
static tenon_status make_plan(const strategy_table *t, bool use_chosen, tn_program *plan, tenon_error *error)
{
    const tn_program *program = t->program;
    uint32_t *new_index = TN_NEW(&plan->arena, uint32_t, program->steps.count + 1);
    bool ok = new_index && tn_copy_lists(program, plan);
    plan->steps.count = 0;
    for (size_t i = 0; ok && i < program->steps.count;) {
        strategy option = use_chosen ? *t->chosen[i] : (strategy){.count = 1};
        ok = append_strategy(plan, t, i, &option);
        i += option.count;
        new_index[i] = (uint32_t)plan->steps.count;
    }
    if (!ok || !tn_renumber_jumps(plan, new_index))
        return tn_out_of_memory(error);
    return tn_place_buffers(plan, error);
}

typedef struct candidate {
    strategy_table *table;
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
    tn_program plan = *c.table->program;
    plan.arena = (tn_arena){0};
    tenon_status status = make_plan(c.table, isfinite(c.budget), &plan, error);
    if (status == TENON_OK)
        c.bytes = tn_arena_bytes(&plan);
    if (status == TENON_OK && is_better(&c, best, limit))
        *best = c;
    tn_arena_free(&plan.arena);
    return status;
}

static double next_budget(const strategy_table *t, double budget)
{
    if (budget > t->least_peak)
        return fmax(budget * BUDGET_RATIO, t->least_peak);
    return budget > t->least_peak / 2 ? budget * BUDGET_RATIO * BUDGET_RATIO : 0;
}

static tenon_status try_budgets(strategy_table *t, uint64_t limit, candidate *best, tenon_error *error)
{
    TN_TRY(list_strategies(t, error));
    TN_TRY(try_candidate((candidate){.table = t, .budget = INFINITY}, limit, best, error));
    for (candidate c = {.table = t, .budget = t->fastest_peak};;) {
        double delay = choose_strategies(t, c.budget);
        bool differs = delay != c.delay;
        c.delay = delay;
        if (differs)
            TN_TRY(try_candidate(c, limit, best, error));
        if (c.budget < 1)
            return TENON_OK;
        c.budget = next_budget(t, c.budget);
    }
}

static tenon_status shrink(tn_program *program, uint64_t limit, tn_arena *arena, tenon_error *error)
{
    /* The best order for whole steps may separate steps that could form a chain, so the given order is tried too. */
    tn_program given = *program, ordered = *program;
    strategy_table tables[] = {{.program = &given, .arena = arena}, {.program = &ordered, .arena = arena}};
    ordered.steps.items = tn_arena_copy(arena, given.steps.items, given.steps.count * sizeof(tn_program_step *));
    if (!ordered.steps.items)
        return tn_out_of_memory(error);
    bool changed;
    TN_TRY(tn_order_steps(&ordered, &changed, error));
    candidate best = {tables, INFINITY, INFINITY, UINT64_MAX};
    for (size_t i = 0; i <= changed; i++)
        TN_TRY(try_budgets(&tables[i], limit, &best, error));
    if (isfinite(best.budget))
        choose_strategies(best.table, best.budget);
    return make_plan(best.table, isfinite(best.budget), program, error);
}

tenon_status tn_shrink_memory(tn_program *program, uint64_t limit, tenon_error *error)
{
    tn_arena arena = {0};
    tenon_status status = shrink(program, limit, &arena, error);
    tn_arena_free(&arena);
    return status;
}
