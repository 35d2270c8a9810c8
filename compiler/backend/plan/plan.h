/* Planning makes the choices that depend on the target or on the memory budget. */
#ifndef TN_PLAN_PLAN_H
#define TN_PLAN_PLAN_H

#include "compiler/backend/program/program.h"

/* Zeroed, it asks for speed on this CPU. On one target, every goal gives the same bits. */
typedef struct tn_goal {
    const tn_target *target;
    bool least_memory;
    uint64_t ram_limit; /* on the arena; 0 for none */
} tn_goal;

static inline const tn_target *tn_target_of(tn_goal goal)
{
    return goal.target ? goal.target : tn_native_target();
}

/* Runs the passes below on a lowered program, for the goal, and verifies the result. */
tenon_status tn_plan_program(tn_program *program, tn_goal goal, tenon_error *error);

/* Sets the layout and the band of each product and window, and the size of its weights. With `save_memory`, it prefers
 * less memory to more speed. */
tenon_status tn_choose_methods(tn_program *program, bool save_memory, tenon_error *error);

/* Puts the steps in an order whose peak memory use is lower, if it finds one. */
tenon_status tn_order_steps(tn_program *program, bool *changed, tenon_error *error);

/* Reorders and chains the steps, lets results overwrite inputs, and plans the memory. Takes the fastest plan whose
 * arena is within `limit`, or else the smallest. */
tenon_status tn_shrink_memory(tn_program *program, uint64_t limit, tenon_error *error);

/* Gives each working buffer its offset, reusing the memory of those that are dead, and empties unused buffers. */
tenon_status tn_place_buffers(tn_program *program, tenon_error *error);

/* Moves a program's outputs to memory that a bundle's other models leave alone, and plans it again. */
tenon_status tn_dedicate_outputs(tn_program *program, tenon_error *error);

#endif
