/* Chooses the tensors that stay in float: those that remove the most harm for the time that they add. */
#include "compiler/transform/quantize/check.h"

#define MOST_SUSPECTS 256 /* beyond that, neighbours are taken together */
#define LEAST_COST 1e-4   /* of the whole run's, for a change that the cost model takes to be free */

static bool enlist(tn_quantizer *q, tn_tensor *tensor, size_t stage, size_t group_size, size_t *set_count,
                   tn_suspects *suspects)
{
    tn_tensor *leader = tn_leader(tensor);
    if (!leader->suspect) {
        if ((*set_count)++ % group_size == 0 && !TN_PUSH(&q->arena, suspects, (tn_suspect){.first_stage = stage}))
            return false;
        leader->suspect = suspects->count;
    }
    tensor->suspect = leader->suspect;
    return true;
}

bool tn_list_suspects(tn_quantizer *q, tn_suspects *suspects)
{
    size_t leaders = 0, set_count = 0;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        leaders += tensor->quantized && tn_leader(tensor) == tensor;
        tensor->suspect = 0;
    }
    *suspects = (tn_suspects){0};
    bool ok = true;
    for (size_t s = 0; s < q->stages.count; s++) {
        const tn_stage *stage = &q->stages.items[s];
        for (int i = 0; stage->integer && i <= stage->node->input_count; i++) {
            const tn_value *value = i < stage->node->input_count ? stage->node->inputs[i] : stage->results[0];
            if (tn_is_variable(value) && tn_tensor_of(q, value)->quantized)
                ok &= enlist(q, tn_tensor_of(q, value), s, leaders / MOST_SUSPECTS + 1, &set_count, suspects);
        }
    }
    return ok;
}

static void set_wide(tn_quantizer *q, const tn_suspects *suspects, size_t index, bool wide)
{
    suspects->items[index].wide = wide;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        if (tn_leader(tensor)->suspect == index + 1)
            tensor->wide = wide;
    tn_place_integers(q);
}

/* Widening a tensor can take its neighbours out of 8 bits too, so this asks which are still read that way. */
static double harm_left(const tn_quantizer *q, const tn_suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++)
        suspects->items[i].rounded = false;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        for (int i = 0; stage->integer && i < stage->node->input_count; i++)
            if (tn_is_variable(stage->node->inputs[i]) && tn_tensor_of(q, stage->node->inputs[i])->suspect)
                suspects->items[tn_tensor_of(q, stage->node->inputs[i])->suspect - 1].rounded = true;
    double harm = 0;
    for (size_t i = 0; i < suspects->count; i++)
        harm += suspects->items[i].rounded ? suspects->items[i].harm : 0;
    return harm;
}

/* No credit is given for more than is needed, or one costly tensor would always beat a cheap one that is enough. */
static size_t best_bargain(tn_quantizer *q, const tn_suspects *suspects, double goal)
{
    double harm = harm_left(q, suspects), cost = tn_run_cost(q), best_value = 0;
    size_t best = suspects->count;
    for (size_t i = 0; i < suspects->count; i++) {
        if (suspects->items[i].wide)
            continue;
        set_wide(q, suspects, i, true);
        double value = (harm - fmax(harm_left(q, suspects), goal)) / fmax(tn_run_cost(q) - cost, LEAST_COST * cost);
        set_wide(q, suspects, i, false);
        if (value > best_value) {
            best_value = value;
            best = i;
        }
    }
    return best;
}

bool tn_widen_suspects(tn_quantizer *q, const tn_suspects *suspects, double share)
{
    size_t order[MOST_SUSPECTS * 2], count = 0;
    double goal = harm_left(q, suspects) * share;
    while (count < TN_COUNT(order) && (order[count] = best_bargain(q, suspects, goal)) < suspects->count)
        set_wide(q, suspects, order[count++], true);
    /* A later choice can make an earlier one needless. */
    for (size_t i = count; i-- > 0;) {
        double cost = tn_run_cost(q);
        set_wide(q, suspects, order[i], false);
        if (harm_left(q, suspects) > goal || tn_run_cost(q) > cost)
            set_wide(q, suspects, order[i], true);
    }
    return count > 0;
}

void tn_widen_everything(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->wide |= tensor->watched;
}
