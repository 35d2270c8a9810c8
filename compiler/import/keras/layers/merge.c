#include "compiler/import/keras/call.h"

/* From this version a merged step is on if it is on in any input; in Keras 2 it had to be on in all. */
#define MASKS_ARE_UNITED TN_KERAS_VERSION(3, 4)

static bool unites_masks(const tn_keras_call *call)
{
    return call->k->version >= MASKS_ARE_UNITED;
}

static size_t masked_input_count(const tn_keras_call *call)
{
    size_t count = 0;

    for (size_t i = 0; i < call->inputs.count; i++)
        count += call->inputs.items[i].mask != NULL;
    return count;
}

/* All in one type. */
static tn_value **input_values(const tn_keras_call *call)
{
    tn_value **values = tn_keras_array(call->k, call->inputs.count, sizeof *values);

    for (size_t i = 0; values && i < call->inputs.count; i++)
        values[i] = call->inputs.items[i].value;
    return values && tn_keras_promote(call->b, values, call->inputs.count) ? values : NULL;
}

static tn_value *merged_mask(const tn_keras_call *call)
{
    tn_value *merged = NULL;

    if (tn_keras_lists_drop_masks(call->k) || (unites_masks(call) && masked_input_count(call) < call->inputs.count))
        return NULL;
    for (size_t i = 0; i < call->inputs.count; i++) {
        tn_value *mask = call->inputs.items[i].mask;
        if (mask)
            merged = merged ? tn_binary(call->b, unites_masks(call) ? TN_FN_OR : TN_FN_AND, merged, mask) : mask;
    }
    return merged;
}

/* Keras lines up inputs of different ranks by adding axes after the batch. */
static tn_value **aligned_values(const tn_keras_call *call)
{
    tn_value **values = input_values(call);
    int rank = 0;

    for (size_t i = 0; values && i < call->inputs.count; i++)
        rank = tn_keras_rank(values[i]) > rank ? tn_keras_rank(values[i]) : rank;
    for (size_t i = 0; values && i < call->inputs.count; i++)
        while (values[i] && tn_keras_rank(values[i]) < rank)
            values[i] = tn_unsqueeze(call->b, values[i], tn_keras_rank(values[i]) > 0);
    return values;
}

static tn_value *fold(tn_keras_call *call, tn_value *const *values)
{
    tn_value *result = values ? values[0] : NULL;

    for (size_t i = 1; values && i < call->inputs.count; i++)
        result = tn_binary(call->b, (tn_function)call->layer->type->variant, result, values[i]);
    call->mask = merged_mask(call);
    return result;
}

static tn_value *combine(tn_keras_call *call, tn_value *x)
{
    (void)x;
    return fold(call, aligned_values(call));
}

static tn_value *average(tn_keras_call *call, tn_value *x)
{
    tn_value *sum = tn_cast(call->b, combine(call, x), TENON_FLOAT32);

    return tn_with_scalar(call->b, TN_FN_MUL, sum, 1.0 / (double)call->inputs.count);
}

/* The mask of an input, shaped to broadcast against it, where it changes the result; else NULL. An input that gained
 * axes has lost its mask by then. */
static tn_value *acting_mask(const tn_keras_call *call, tn_value *const *values, size_t index)
{
    const tn_keras_tensor *input = &call->inputs.items[index];

    if (!unites_masks(call) || !values[index] || tn_keras_rank(values[index]) != tn_keras_rank(input->value))
        return NULL;
    return tn_unsqueeze(call->b, input->mask, -1);
}

/* A masked factor counts as 1, and a step that is masked in all of them gives 0. */
static tn_value *multiply(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    tn_value **values = aligned_values(call);
    size_t masked = 0;

    (void)x;
    if (call->mask_in_doubt && !tn_keras_require_version(call))
        return NULL;
    for (size_t i = 0; values && i < call->inputs.count; i++) {
        tn_value *mask = acting_mask(call, values, i);
        if (mask)
            values[i] = tn_select(b, mask, values[i], tn_scalar_like(b, values[i], 1));
        masked += mask != NULL;
    }
    tn_value *product = fold(call, values);
    return masked == call->inputs.count ? tn_zero_unless(b, tn_unsqueeze(b, call->mask, -1), product) : product;
}

/* A masked operand gives way to the other one. */
static tn_value *extreme(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    tn_value **values = aligned_values(call);

    if (!values || (call->mask_in_doubt && !tn_keras_require_version(call)))
        return NULL;
    tn_value *result = values[0], *result_mask = acting_mask(call, values, 0);
    for (size_t i = 1; i < call->inputs.count; i++) {
        tn_value *mask = acting_mask(call, values, i);
        x = mask ? tn_select(b, mask, values[i], result) : values[i];
        if (result_mask)
            result = tn_select(b, result_mask, result, x);
        result = tn_binary(b, (tn_function)call->layer->type->variant, result, x);
        result_mask = tn_binary(b, TN_FN_OR, result_mask, mask);
    }
    call->mask = merged_mask(call);
    return result;
}

static tn_value *concatenated_mask(const tn_keras_call *call, int axis)
{
    tn_builder *b = call->b;
    tn_value **masks = tn_keras_array(call->k, call->inputs.count, sizeof *masks);
    int last = tn_keras_rank(call->inputs.items[0].value) - 1;

    for (size_t i = 0; masks && i < call->inputs.count; i++) {
        const tn_keras_tensor *input = &call->inputs.items[i];
        tn_shape shape = input->value->type.shape;
        bool per_element = input->mask && tn_keras_rank(input->mask) == shape.rank;
        shape.dims[last] = 1;
        if (per_element)
            masks[i] = tn_reduce(b, unites_masks(call) ? TN_REDUCE_MAX : TN_REDUCE_MIN, input->mask, 1u << last, true);
        else
            masks[i] =
                input->mask ? tn_unsqueeze(b, input->mask, -1) : tn_broadcast(b, tn_scalar(b, TENON_BOOL, 1), shape);
    }
    tn_value *joined = masks ? tn_concat(b, masks, (int)call->inputs.count, axis) : NULL;
    return tn_reduce(b, unites_masks(call) ? TN_REDUCE_MAX : TN_REDUCE_MIN, joined, 1u << last, false);
}

static tn_value *concatenate(tn_keras_call *call, tn_value *x)
{
    int axis = tn_normalize_axis(call->b, tn_keras_integer(call, "axis", -1), tn_keras_rank(x));
    tn_value **values = input_values(call);
    tn_value *result = values && axis >= 0 ? tn_concat(call->b, values, (int)call->inputs.count, axis) : NULL;

    if (result && masked_input_count(call) > 0 && !tn_keras_lists_drop_masks(call->k))
        call->mask = concatenated_mask(call, axis);
    return result;
}

/* The result has the batch, then the other axes of the first input, then those of the second. */
static tn_value *dot(tn_keras_call *call, tn_value *x)
{
    tn_shape axes = tn_keras_list(call, "axes");
    char terms[2][TN_MAX_RANK + 1] = {"z", "z"}, kept[2 * TN_MAX_RANK] = "z";
    size_t kept_count = 1;
    tn_value *operands[2];

    if (call->inputs.count != 2 || axes.rank < 1 || axes.rank > 2)
        return tn_reject(call->b, "it needs two inputs, and one or two axes");
    for (int i = 0; i < 2; i++) {
        x = tn_cast(call->b, call->inputs.items[i].value, TENON_FLOAT32);
        int axis = x ? tn_normalize_axis(call->b, axes.dims[axes.rank == 2 ? i : 0], tn_keras_rank(x)) : -1;
        if (axis <= 0)
            return tn_reject(call->b, "it cannot sum over the batch");
        for (int d = 1; d < tn_keras_rank(x); d++) {
            terms[i][d] = (char)(d == axis ? 'y' : 'a' + i * TN_MAX_RANK + d);
            if (d != axis)
                kept[kept_count++] = terms[i][d];
        }
        double floor = call->k->version >= TN_KERAS_3 ? 1e-14 : 1e-12;
        operands[i] =
            tn_keras_flag(call, "normalize", false) ? tn_keras_l2_normalize(call->b, x, 1u << axis, floor) : x;
    }
    x = tn_einsum(call->b, tn_keras_format(call->k, "%s,%s->%s", terms[0], terms[1], kept), operands, 2);
    return kept_count == 1 ? tn_unsqueeze(call->b, x, 1) : x;
}

#define MERGE .flags = (TN_KERAS_MANY_INPUTS | TN_KERAS_MASK_VARIES)

const tn_keras_class tn_keras_merge_layers[] = {
    {"Add", combine, TN_FN_ADD, MERGE},
    {"Subtract", combine, TN_FN_SUB, MERGE},
    {"Multiply", multiply, TN_FN_MUL, MERGE},
    {"Average", average, TN_FN_ADD, MERGE},
    {"Maximum", extreme, TN_FN_MAX, MERGE},
    {"Minimum", extreme, TN_FN_MIN, MERGE},
    {"Concatenate", concatenate, MERGE, .options = "axis"},
    {"Dot", dot, .flags = TN_KERAS_MANY_INPUTS, .options = "axes normalize"},
    {0},
};
