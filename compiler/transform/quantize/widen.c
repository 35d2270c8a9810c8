/* Chooses the tensors to widen, and how far: those that remove the most noise for the time that they add. */
#include "compiler/transform/quantize/check.h"

#define MOST_CANDIDATES 256 /* beyond that, neighbours are taken together */
#define LEAST_COST 1e-4     /* of the whole run's, for a change that the cost model takes to be free */

#define USUAL_WEIGHTS_SHARE 0.25
#define USUAL_BLOCK 32

static bool add_to_candidate(tn_quantizer *q, tn_tensor *tensor, size_t stage, size_t group_size, size_t *set_count,
                             tn_float_candidates *candidates)
{
    tn_tensor *root = tn_find_root(tensor);
    if (!root->candidate) {
        if ((*set_count)++ % group_size == 0 &&
            !TN_PUSH(&q->arena, candidates, ((tn_float_candidate){.first_stage = stage, .width = tensor->width})))
            return false;
        root->candidate = candidates->count;
    }
    tensor->candidate = root->candidate;
    return true;
}

static bool is_rounded(const tn_stage *stage, int input)
{
    return (stage->integer && tn_is_operand(stage, input)) || (stage->compact && !input);
}

bool tn_list_candidates(tn_quantizer *q, tn_float_candidates *candidates)
{
    size_t roots = 0, set_count = 0;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        roots += tensor->quantized && tn_find_root(tensor) == tensor;
        tensor->candidate = 0;
    }
    for (size_t s = 0; s < q->stages.count; s++)
        roots += q->stages.items[s].compact && !q->stages.items[s].integer;
    *candidates = (tn_float_candidates){0};
    bool ok = true;
    for (size_t s = 0; s < q->stages.count; s++) {
        const tn_stage *stage = &q->stages.items[s];
        const int count = stage->node->input_count;
        for (int i = 0; i <= count; i++) {
            const tn_value *value = i < count ? stage->node->inputs[i] : stage->results[0];
            if (i < count ? is_rounded(stage, i) : tn_is_only_quantized(tn_tensor_of(q, value)))
                ok &=
                    add_to_candidate(q, tn_tensor_of(q, value), s, roots / MOST_CANDIDATES + 1, &set_count, candidates);
        }
    }
    return ok;
}

/* ---- What each width would leave ---- */

/* Of the noise that a product gets from its 8-bit input and from its weights, the part that is the weights'. Each is a
 * rounding error of the same size in steps, times the other operand in steps. */
static double weights_share(const tn_stage *stage, const tn_tensor *input)
{
    if (!stage->weights || !input->histogram)
        return USUAL_WEIGHTS_SHARE;
    const int64_t count = tn_element_count(tn_input_type(stage->node, 1));
    double squares = 0, variance = tn_histogram_variance(input->histogram) / ((double)input->scale * input->scale);
    for (int64_t i = 0; i < count; i++)
        squares += stage->weights[i] * stage->weights[i];
    return variance > 0 ? variance / (variance + squares / (double)count) : 0;
}

/* The noise of dynamic rounding, as a part of that of the tensor's own 8 bits. */
static double dynamic_share(const tn_tensor *input)
{
    const double step = input->scale * INT8_MAX;
    return input->histogram ? fmin(tn_mean_squared_largest(input->histogram, USUAL_BLOCK) / (step * step), 1) : 1;
}

void tn_estimate_widths(const tn_quantizer *q, const tn_float_candidates *candidates)
{
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const tn_tensor *input = stage->compact ? tn_subject_of(q, stage) : NULL;
        if (!input || !input->candidate)
            continue;
        double *left = candidates->items[input->candidate - 1].left;
        const double weights = input->width == TN_WIDTH_8 && stage->integer ? weights_share(stage, input) : 1;
        left[TN_WIDTH_16] = fmax(left[TN_WIDTH_16], weights);
        left[TN_WIDTH_DYNAMIC] = fmax(left[TN_WIDTH_DYNAMIC], weights + (1 - weights) * dynamic_share(input));
    }
    for (tn_float_candidate *c = candidates->items; c < candidates->items + candidates->count; c++) {
        c->left[TN_WIDTH_DYNAMIC] =
            c->left[TN_WIDTH_DYNAMIC] > 0 ? c->left[TN_WIDTH_DYNAMIC] : 1; /* without a product, it is float */
        for (tn_width width = TN_WIDTH_8; width <= c->width; width++)
            c->left[width] = 1;
    }
}

/* ---- Choosing ---- */

typedef struct choice {
    size_t index;
    tn_width width;
} choice;

/* Returns the choice that undoes it. */
static choice apply(tn_quantizer *q, const tn_float_candidates *candidates, choice c)
{
    const choice before = {c.index, candidates->items[c.index].width};
    candidates->items[c.index].width = c.width;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        if (tn_find_root(tensor)->candidate == c.index + 1)
            tensor->width = c.width > tensor->least_width ? c.width : tensor->least_width;
    tn_place_integers(q);
    return before;
}

/* Widening a tensor can take its neighbours out of integers too, so this asks which are still rounded. */
static double noise_left(const tn_quantizer *q, const tn_float_candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        candidates->items[i].rounded = false;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        for (int i = 0; i < stage->node->input_count; i++)
            if (is_rounded(stage, i) && tn_tensor_of(q, stage->node->inputs[i])->candidate)
                candidates->items[tn_tensor_of(q, stage->node->inputs[i])->candidate - 1].rounded = true;
    double noise = 0;
    for (const tn_float_candidate *c = candidates->items; c < candidates->items + candidates->count; c++)
        noise += c->rounded ? c->sensitivity * c->left[c->width] : 0;
    return noise;
}

/* No credit is given for more than is needed, or one costly tensor would always beat a cheap one that is enough. */
static choice best_choice(tn_quantizer *q, const tn_float_candidates *candidates, double goal)
{
    double noise = noise_left(q, candidates), cost = tn_run_cost(q), best_value = 0;
    choice best = {candidates->count, TN_WIDTH_8};
    for (size_t i = 0; i < candidates->count && noise > goal; i++) {
        const tn_float_candidate *c = &candidates->items[i];
        for (tn_width width = TN_WIDTH_FLOAT; width > c->width; width--) {
            if (width != TN_WIDTH_FLOAT && c->left[width] >= c->left[c->width])
                continue;
            const choice undo = apply(q, candidates, (choice){i, width});
            double value =
                (noise - fmax(noise_left(q, candidates), goal)) / fmax(tn_run_cost(q) - cost, LEAST_COST * cost);
            apply(q, candidates, undo);
            if (value > best_value) {
                best_value = value;
                best = (choice){i, width};
            }
        }
    }
    return best;
}

bool tn_widen_candidates(tn_quantizer *q, const tn_float_candidates *candidates, double share)
{
    choice undoings[MOST_CANDIDATES * 3];
    size_t count = 0;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->least_width = tensor->width;
    const double goal = noise_left(q, candidates) * share;
    for (choice c; count < TN_COUNT(undoings) && (c = best_choice(q, candidates, goal)).index < candidates->count;)
        undoings[count++] = apply(q, candidates, c);
    /* A later choice can make an earlier one needless. */
    for (size_t i = count; i-- > 0;) {
        const double cost = tn_run_cost(q);
        const choice redo = apply(q, candidates, undoings[i]);
        if (noise_left(q, candidates) > goal || tn_run_cost(q) > cost)
            apply(q, candidates, redo);
    }
    return count > 0;
}

void tn_widen_everything(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->width = tensor->observed || (tensor->value && tensor->value->data) ? TN_WIDTH_FLOAT : tensor->width;
}
