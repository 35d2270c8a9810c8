/* Cross-layer equalisation. One scale serves a whole tensor, so its narrow channels get few levels. Where only products
 * write and read a set of tensors, the writers' filters can multiply those channels by a gain and the readers' weights
 * divide by it, at no cost in time. */
#include "compiler/graph/ops/functions.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* A channel that fills the share s of its tensor's range gains s^-STRENGTH. Less than full strength leaves it room
 * for values that calibration did not see, and spares the precision of the readers' weights. */
#define STRENGTH 0.5F
#define LEAST_SHARE (1.0F / 256)

int tn_product_channel_axis(const tn_node *node, const tn_value *value)
{
    return node->op == TN_OP_MATMUL ? value->type.shape.rank - 1 : tn_channel_axis(&node->attrs.conv.window);
}

static int64_t stride_of(const tn_shape *shape, int axis)
{
    return tn_shape_product(shape, axis + 1, shape->rank);
}

static bool has_channels_on(const tn_tensor *tensor, int axis)
{
    const tn_shape *shape = &tensor->value->type.shape;
    return shape->dims[axis] == tensor->channels && stride_of(shape, axis) == tensor->inner;
}

/* A clamp passes a gain too: no channel is amplified past the extremes that the clamp let through. */
static bool passes_gain(const tn_node *node)
{
    const tn_elementwise_attrs *f = &node->attrs.elementwise;
    return tn_has_trait(node, TN_PASSES_GAIN) || (f->function == TN_FN_CLAMP && f->alpha <= 0 && f->beta >= 0);
}

/* Where the channels of the first input, on `axis`, lie in the result; -1 if the node mixes them or bends a gain. */
static int result_axis(const tn_node *node, int axis)
{
    const tn_shape *from = &node->inputs[0]->type.shape, *to = &node->outputs[0]->type.shape;
    switch (node->op) {
    case TN_OP_TRANSPOSE:
        for (int i = 0; i < to->rank; i++)
            if (node->attrs.permutation.dims[i] == axis)
                return i;
        return -1;
    case TN_OP_ELEMENTWISE:
        return passes_gain(node) && tn_shapes_may_agree(from, to) && from->dims[axis] == to->dims[axis] ? axis : -1;
    case TN_OP_POOL:
        return axis == tn_channel_axis(&node->attrs.pool.window) ? axis : -1;
    case TN_OP_REDUCE:
    case TN_OP_PAD:
    case TN_OP_RESIZE:
        return from->dims[axis] == to->dims[axis] ? axis : -1;
    default:
        return -1;
    }
}

static void set_channels(tn_tensor *tensor, int axis)
{
    tensor->channels = tensor->value->type.shape.dims[axis];
    tensor->inner = stride_of(&tensor->value->type.shape, axis);
}

static void trace_stage(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    const tn_tensor *input = tn_tensor_of(q, node->inputs[0]);
    tn_tensor *result = tn_tensor_of(q, stage->results[0]);
    if (stage->role == TN_ROLE_PRODUCT) {
        set_channels(result, tn_product_channel_axis(node, result->value));
    } else if (node->op == TN_OP_RESHAPE) {
        result->channels = input->channels;
        result->inner = input->inner;
    } else {
        for (int axis = 0; input->channels > 1 && axis < input->value->type.shape.rank; axis++)
            if (has_channels_on(input, axis) && result_axis(node, axis) >= 0)
                set_channels(result, result_axis(node, axis));
    }
}

void tn_trace_channels(tn_quantizer *q)
{
    for (size_t s = 0; s < q->stages.count; s++)
        if (q->stages.items[s].role != TN_ROLE_FLOAT)
            trace_stage(q, &q->stages.items[s]);
}

/* Open sizes that are equal in every run may still have different formulas. */
static bool has_same_channels(const tn_tensor *a, const tn_tensor *b)
{
    if (a->channels != b->channels || !tn_shapes_may_agree(&a->value->type.shape, &b->value->type.shape))
        return false;
    for (int axis = 0; axis < a->value->type.shape.rank; axis++)
        if (has_channels_on(a, axis) && has_channels_on(b, axis))
            return true;
    return a->inner == b->inner;
}

/* Joins the tensors that must share their gains, and marks those that can have none. */
static void link_stage(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    tn_tensor *first = tn_tensor_of(q, node->inputs[0]), *result = tn_tensor_of(q, stage->results[0]);
    result->forbids_gains |= stage->clamp && !passes_gain(stage->clamp);
    if (stage->role == TN_ROLE_PRODUCT) {
        /* A dense layer may read the channels of a flattened map. */
        int axis = tn_product_channel_axis(node, first->value);
        int64_t width = first->value->type.shape.dims[axis];
        bool flattened = node->op == TN_OP_MATMUL && !tn_is_open(width) && !tn_is_open(first->inner) &&
                         width % (first->channels * first->inner) == 0;
        first->forbids_gains |= !flattened && !has_channels_on(first, axis);
        return;
    }
    bool links = stage->integer && result->channels > 1;
    for (int i = 1; i < node->input_count; i++) {
        const tn_tensor *other = tn_is_variable(node->inputs[i]) ? tn_tensor_of(q, node->inputs[i]) : first;
        links &= has_same_channels(other, first);
    }
    result->forbids_gains |= !links;
    for (int i = 0; i < node->input_count; i++) {
        if (!tn_is_variable(node->inputs[i]))
            continue;
        tn_tensor *input = tn_tensor_of(q, node->inputs[i]);
        input->forbids_gains |= !links;
        if (links)
            tn_find_root(input)->parent = tn_find_root(result);
    }
}

static void find_sets(tn_quantizer *q)
{
    tn_separate_tensors(q);
    for (size_t s = 0; s < q->stages.count; s++)
        link_stage(q, &q->stages.items[s]);
    for (size_t i = 0; i < q->graph->outputs.count; i++)
        tn_tensor_of(q, q->graph->outputs.items[i].value)->forbids_gains = true;
    for (size_t i = 0; i < q->graph->states.count; i++)
        tn_tensor_of(q, q->graph->states.items[i].next)->forbids_gains = true;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tn_find_root(tensor)->forbids_gains |= tensor->forbids_gains || !tn_is_only_quantized(tensor);
}

/* Raises each channel's share to what it fills of this tensor's range. */
static void measure_shares(const tn_tensor *tensor, float *shares)
{
    tn_range whole = tn_whole_range(tensor);
    for (int64_t c = 0; c < tensor->channels; c++) {
        tn_range range = tn_channel_range(tensor, c);
        shares[c] = fmaxf(shares[c], range.low < 0 ? range.low / whole.low : 0);
        shares[c] = fmaxf(shares[c], range.high > 0 ? range.high / whole.high : 0);
    }
}

/* A range file's shares have had the strength applied already. A channel that never fired may be as wide as any. */
static float gain_for(const tn_quantizer *q, float share)
{
    if (share <= 0)
        return 1;
    if (q->settings->ranges)
        return fminf(1 / share, powf(LEAST_SHARE, -STRENGTH));
    return powf(fmaxf(share, LEAST_SHARE), -STRENGTH);
}

tenon_status tn_equalize(tn_quantizer *q)
{
    find_sets(q);
    float **shares = TN_NEW(&q->arena, float *, q->tensor_count); /* by root */
    if (!shares)
        return tn_out_of_memory(q->error);
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        if (tn_find_root(tensor)->forbids_gains)
            continue;
        float **set = &shares[tn_find_root(tensor) - q->tensors];
        *set = *set ? *set : TN_NEW(&q->arena, float, tensor->channels);
        if (!*set)
            return tn_out_of_memory(q->error);
        measure_shares(tensor, *set);
    }
    /* Each share becomes a gain in place. */
    for (size_t i = 0; i < q->tensor_count; i++) {
        for (int64_t c = 0; shares[i] && c < q->tensors[i].channels; c++)
            shares[i][c] = gain_for(q, shares[i][c]);
        q->tensors[i].gain_owner = tn_find_root(&q->tensors[i]);
        q->tensors[i].gains = q->tensors[i].found_gains = shares[q->tensors[i].gain_owner - q->tensors];
    }
    return TENON_OK;
}

float tn_input_gain(const tn_quantizer *q, const tn_node *product, int64_t channel)
{
    const tn_tensor *input = tn_tensor_of(q, product->inputs[0]);
    if (!input->gains)
        return 1;
    bool is_flattened = !has_channels_on(input, tn_product_channel_axis(product, input->value));
    return input->gains[is_flattened ? channel / input->inner % input->channels : channel];
}

void tn_drop_idle_gains(tn_quantizer *q)
{
    tn_tensor *const end = q->tensors + q->tensor_count;
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++)
        tensor->forbids_gains = true;
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++)
        tensor->gain_owner->forbids_gains &= !tensor->quantized;
    for (tn_tensor *tensor = q->tensors; tensor < end; tensor++)
        tensor->gains = tensor->gain_owner->forbids_gains ? NULL : tensor->found_gains;
}
