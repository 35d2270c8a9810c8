#include "compiler/backend/plan/plan.h"

#include "compiler/backend/plan/chains.h"

#include <inttypes.h>

/* Gives the program lists of its own, so that `lowered` can be planned again. */
static tenon_status plan_from(const tn_program *lowered, tn_goal goal, bool save_memory, tn_program *program,
                              tenon_error *error)
{
    if (!tn_copy_lists(lowered, program))
        return tn_out_of_memory(error);
    TN_TRY(tn_choose_methods(program, save_memory, error));
    if (save_memory)
        return tn_shrink_memory(program, goal.least_memory ? 0 : goal.ram_limit, error);
    TN_TRY(tn_form_chains(program, error));
    return tn_place_buffers(program, error);
}

static bool fits(const tn_program *program, tn_goal goal)
{
    return !goal.ram_limit || tn_arena_bytes(program) <= goal.ram_limit;
}

tenon_status tn_plan_program(tn_program *program, tn_goal goal, tenon_error *error)
{
    const tn_program lowered = *program;
    TN_TRY(plan_from(&lowered, goal, false, program, error));
    if (goal.least_memory || !fits(program, goal)) {
        tn_program fast = *program;
        TN_TRY(plan_from(&lowered, goal, true, program, error));
        fast.arena = program->arena;
        if (tn_arena_bytes(&fast) <= tn_arena_bytes(program))
            *program = fast;
    }
    if (!fits(program, goal))
        return tn_fail(error, TENON_OVER_LIMIT, "no plan fits --ram-limit %" PRIu64 ": the least is %" PRIu64 " bytes",
                       goal.ram_limit, tn_arena_bytes(program));
    return tn_program_verify(program, error);
}
