/* How much of its input a product takes at a time. The planner chooses that, and an open step chooses it again for the
 * sizes of a run. No result depends on it. */
#ifndef TN_STEPS_BANDS_H
#define TN_STEPS_BANDS_H

#include "runtime/format/image_steps.h"
#include "runtime/format/targets.h"

/* The band of a product that stages its input, or that uses Winograd's method. */
uint32_t tn_best_band(const tn_target *target, const tn_product_step *s);

/* The most that tn_best_band gives for Winograd's method, whatever the image's size. */
uint32_t tn_most_pass_tiles(const tn_target *target, const tn_product_step *s);

static inline bool tn_comes_from_memory(const tn_target *target, double weight_bytes)
{
    return weight_bytes > 1.5 * target->l2_bytes;
}

/* Gives a product that has a band the best one that fits the scratch memory. None of its sizes may be 0. */
void tn_refit_band(const tn_target *target, tn_product_step *s, uint64_t scratch_bytes);

#endif
