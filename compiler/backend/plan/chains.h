/* Joins products and windows into chains. The members of a chain run row by row, and pass their results on through ring
 * buffers of a few rows. */
#ifndef TN_PLAN_CHAINS_H
#define TN_PLAN_CHAINS_H

#include "compiler/backend/program/program.h"

/* Whether step `index` + 1 can take step `index`'s result through a ring. */
bool tn_can_link(const tn_program *program, const tn_lifetime *lifetimes, size_t index);

/* Makes a chain of `count` steps that tn_can_link accepts, and copies them to `members`. */
tn_program_step tn_join(const tn_program *program, size_t first, size_t count, tn_program_step *members);

/* After steps were joined, points the jumps at their new places, in copies of them. No jump lands inside a
 * chain, since a result never passes straight across the edge of a loop or a branch. False when memory runs out. */
bool tn_renumber_jumps(tn_program *program, const uint32_t *new_index);

/* Makes chains where that is faster: where the results between their members would not fit in the cache. */
tenon_status tn_form_chains(tn_program *program, tenon_error *error);

#endif
