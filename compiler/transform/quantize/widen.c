/* Chooses the tensors that stay in float: those that remove the most noise for the time that they add. */
#include "compiler/transform/quantize/check.h"

#define MOST_CANDIDATES 256 /* beyond that, neighbours are taken together */
#define LEAST_COST 1e-4     /* of the whole run's, for a change that the cost model takes to be free */

static bool add_to_candidate(tn_quantizer *q, tn_tensor *tensor, size_t stage, size_t group_size, size_t *set_count,
                             tn_float_candidates *candidates)
{
    tn_tensor *root = tn_find_root(tensor);
    if (!root->candidate) {
        if ((*set_count)++ % group_size == 0 &&
            !TN_PUSH(&q->arena, candidates, (tn_float_candidate){.first_stage = stage}))
            return false;
        root->candidate = candidates->count;
    }
    tensor->candidate = root->candidate;
    return true;
}

bool tn_list_candidates(tn_quantizer *q, tn_float_candidates *candidates)
{
    size_t roots = 0, set_count = 0;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        roots += tensor->quantized && tn_find_root(tensor) == tensor;
        tensor->candidate = 0;
    }
    *candidates = (tn_float_candidates){0};
    bool ok = true;
    for (size_t s = 0; s < q->stages.count; s++) {
        const tn_stage *stage = &q->stages.items[s];
        for (int i = 0; stage->integer && i <= stage->node->input_count; i++) {
            const tn_value *value = i < stage->node->input_count ? stage->node->inputs[i] : stage->results[0];
            if (tn_is_variable(value) && tn_tensor_of(q, value)->quantized)
                ok &=
                    add_to_candidate(q, tn_tensor_of(q, value), s, roots / MOST_CANDIDATES + 1, &set_count, candidates);
        }
    }
    return ok;
}

static void set_wide(tn_quantizer *q, const tn_float_candidates *candidates, size_t index, bool wide)
{
    candidates->items[index].wide = wide;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        if (tn_find_root(tensor)->candidate == index + 1)
            tensor->wide = wide;
    tn_place_integers(q);
}

/* Widening a tensor can take its neighbours out of 8 bits too, so this asks which are still read that way. */
static double noise_left(const tn_quantizer *q, const tn_float_candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        candidates->items[i].rounded = false;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        for (int i = 0; stage->integer && i < stage->node->input_count; i++)
            if (tn_is_variable(stage->node->inputs[i]) && tn_tensor_of(q, stage->node->inputs[i])->candidate)
                candidates->items[tn_tensor_of(q, stage->node->inputs[i])->candidate - 1].rounded = true;
    double noise = 0;
    for (size_t i = 0; i < candidates->count; i++)
        noise += candidates->items[i].rounded ? candidates->items[i].sensitivity : 0;
    return noise;
}

/* No credit is given for more than is needed, or one costly tensor would always beat a cheap one that is enough. */
static size_t best_candidate(tn_quantizer *q, const tn_float_candidates *candidates, double goal)
{
    double noise = noise_left(q, candidates), cost = tn_run_cost(q), best_value = 0;
    size_t best = candidates->count;
    for (size_t i = 0; i < candidates->count; i++) {
        if (candidates->items[i].wide)
            continue;
        set_wide(q, candidates, i, true);
        double value = (noise - fmax(noise_left(q, candidates), goal)) / fmax(tn_run_cost(q) - cost, LEAST_COST * cost);
        set_wide(q, candidates, i, false);
        if (value > best_value) {
            best_value = value;
            best = i;
        }
    }
    return best;
}

bool tn_widen_candidates(tn_quantizer *q, const tn_float_candidates *candidates, double share)
{
    size_t order[MOST_CANDIDATES * 2], count = 0;
    double goal = noise_left(q, candidates) * share;
    while (count < TN_COUNT(order) && (order[count] = best_candidate(q, candidates, goal)) < candidates->count)
        set_wide(q, candidates, order[count++], true);
    /* A later choice can make an earlier one needless. */
    for (size_t i = count; i-- > 0;) {
        double cost = tn_run_cost(q);
        set_wide(q, candidates, order[i], false);
        if (noise_left(q, candidates) > goal || tn_run_cost(q) > cost)
            set_wide(q, candidates, order[i], true);
    }
    return count > 0;
}

void tn_widen_everything(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->wide |= tensor->observed;
}
