/* Cross-layer equalisation. One scale serves a whole tensor, so its narrow channels get few levels. Each channel is
 * therefore multiplied by a gain before it is rounded. A product's weights undo the gains of its input and apply those
 * of its result, at no cost in time. Where the value is a float anyway, as after an activation or a normalisation, the
 * gains go into the multiplication that rounding needs. */
#include "compiler/graph/ops/functions.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* A channel that fills the share s of its tensor's range gains s^-STRENGTH. Less than full strength leaves it room
 * for values that calibration did not see, and spares the precision of the readers' weights. */
#define STRENGTH 0.5F
#define DEPTHWISE_STRENGTH 0.9F /* whose weights have a scale for each channel, and so lose nothing */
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

int tn_channel_axis_of(const tn_tensor *tensor)
{
    for (int axis = 0; axis < tensor->value->type.shape.rank; axis++)
        if (has_channels_on(tensor, axis))
            return axis;
    return -1;
}

/* A clamp passes a gain too: no channel is amplified past the extremes that the clamp let through. */
static bool passes_gain(const tn_node *node)
{
    const tn_elementwise_attrs *f = &node->attrs.elementwise;
    if (node->input_count == 2 && (node->inputs[0]->data || node->inputs[1]->data))
        return f->function == TN_FN_MUL ||
               (!node->inputs[0]->data && (f->function == TN_FN_PRELU || f->function == TN_FN_DIV));
    return tn_has_trait(node, TN_PASSES_GAIN) || (f->function == TN_FN_CLAMP && f->alpha <= 0 && f->beta >= 0);
}

/* A clamp's bounds must be those of the tensor that is rounded. */
bool tn_folds_gains(const tn_stage *product)
{
    for (int i = 0; i < product->tail_length; i++)
        if (!passes_gain(product->tail[i]) ||
            (i + 1 < product->tail_length && product->tail[i]->attrs.elementwise.function == TN_FN_CLAMP))
            return false;
    return !product->shares_weights;
}

static const tn_value *first_operand(const tn_stage *stage)
{
    return stage->node->inputs[!tn_is_operand(stage, 0)];
}

/* Where the channels of the first operand, on `axis`, lie in the result; -1 if the node mixes them or bends a gain. */
static int result_axis(const tn_stage *stage, int axis)
{
    const tn_node *node = stage->node;
    const tn_shape *from = &first_operand(stage)->type.shape, *to = &node->outputs[0]->type.shape;
    switch (node->op) {
    case TN_OP_TRANSPOSE:
        for (int i = 0; i < to->rank; i++)
            if (node->attrs.permutation.dims[i] == axis)
                return i;
        return -1;
    case TN_OP_ELEMENTWISE:
        return (stage->factor || passes_gain(node)) && tn_shapes_may_agree(from, to) &&
                       from->dims[axis] == to->dims[axis]
                   ? axis
                   : -1;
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

/* The channels of such a concatenation keep the gains of its parts. */
static bool joins_channels(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    bool joins = node->op == TN_OP_CONCAT && stage->integer;
    for (int i = 0; joins && i < node->input_count; i++) {
        const tn_tensor *part = tn_tensor_of(q, node->inputs[i]);
        joins = part->channels > 1 && has_channels_on(part, node->attrs.axis);
    }
    return joins;
}

static void trace_stage(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    tn_tensor *input = tn_tensor_of(q, first_operand(stage)), *result = tn_tensor_of(q, stage->results[0]);
    if (stage->role == TN_ROLE_PRODUCT) {
        const int axis = tn_product_channel_axis(node, input->value);
        if (input->channels == 1 && input->source && !input->source->integer &&
            !tn_is_open(input->value->type.shape.dims[axis]))
            set_channels(input, axis);
        set_channels(result, tn_product_channel_axis(node, result->value));
    } else if (joins_channels(q, stage)) {
        set_channels(result, node->attrs.axis);
    } else if (node->op == TN_OP_RESHAPE) {
        result->channels = input->channels;
        result->inner = input->inner;
    } else {
        for (int axis = 0; input->channels > 1 && axis < input->value->type.shape.rank; axis++)
            if (has_channels_on(input, axis) && result_axis(stage, axis) >= 0)
                set_channels(result, result_axis(stage, axis));
    }
}

void tn_trace_channels(tn_quantizer *q)
{
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        if (stage->role == TN_ROLE_PRODUCT || (stage->integer && !tn_has_weights(stage)))
            trace_stage(q, stage);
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

/* The ratios of two tensors' gains can join a factor that has one entry for each channel. */
static bool factor_takes_gains(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_tensor *result = tn_tensor_of(q, stage->results[0]);
    const tn_shape *own = &stage->factor->type.shape;
    const int axis = tn_channel_axis_of(result) - (result->value->type.shape.rank - own->rank);
    return result->channels > 1 && tn_channel_axis_of(result) >= 0 && axis >= 0 &&
           own->dims[axis] == result->channels && has_same_channels(tn_tensor_of(q, first_operand(stage)), result);
}

/* For an integer stage: joins the tensors that must share their gains, and marks those that can have none. */
static void link_stage(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    tn_tensor *first = tn_tensor_of(q, first_operand(stage)), *result = tn_tensor_of(q, stage->results[0]);
    if (stage->role == TN_ROLE_PRODUCT) {
        /* A dense layer may read the channels of a flattened map. */
        int axis = tn_product_channel_axis(node, first->value);
        int64_t width = first->value->type.shape.dims[axis];
        bool flattened = node->op == TN_OP_MATMUL && !tn_is_open(width) && !tn_is_open(first->inner) &&
                         width % (first->channels * first->inner) == 0;
        first->forbids_gains |= stage->shares_weights || (!flattened && !has_channels_on(first, axis));
        return;
    }
    if ((stage->factor && factor_takes_gains(q, stage)) || joins_channels(q, stage))
        return;
    bool links = result->channels > 1 && !stage->factor && stage->role != TN_ROLE_RECURRENT && tn_folds_gains(stage) &&
                 first->channels == result->channels;
    for (int i = 0; i < node->input_count; i++)
        links &= !tn_is_operand(stage, i) || has_same_channels(tn_tensor_of(q, node->inputs[i]), first);
    result->forbids_gains |= !links && stage->role != TN_ROLE_RECURRENT;
    for (int i = 0; i < node->input_count; i++) {
        if (!tn_is_operand(stage, i))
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
        if (q->stages.items[s].integer)
            link_stage(q, &q->stages.items[s]);
    for (size_t i = 0; i < q->graph->outputs.count; i++)
        tn_tensor_of(q, q->graph->outputs.items[i].value)->forbids_gains = true;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tn_find_root(tensor)->forbids_gains |= tensor->forbids_gains || !tensor->quantized || !tensor->source ||
                                               tensor->channels == 1 ||
                                               (tn_is_open(tensor->inner) && tn_channel_axis_of(tensor) < 0);
}

/* What is known of the tensors that share their gains. */
typedef struct gain_set {
    float *shares;         /* by channel; each becomes a gain in place */
    bool mixes_channels;   /* some product that is not depthwise reads one of them */
    bool has_bound;        /* a clamp gives one of them, with a bound other than 0 */
    const tn_stage *first; /* that makes one of them */
} gain_set;

/* How wide a range must be to hold a channel's, if this part of it lies below zero. */
static float needed_width(tn_range range, float below)
{
    return fmaxf(range.low < 0 ? -range.low / below : 0, range.high > 0 ? range.high / (1 - below) : 0);
}

/* All channels share a zero point. After SiLU they reach equally far below it however far they rise, so it must be
 * placed where the narrow ones can use it. A range file has placed it, and so has a clamp with two bounds. */
static float part_below_zero(const tn_quantizer *q, const tn_tensor *tensor)
{
    enum {
        PLACES = 32
    };
    const tn_range whole = tn_whole_range(tensor);
    float best = whole.low / (whole.low - whole.high);
    if (q->settings->ranges || whole.low >= 0 || whole.high <= 0 || isfinite(tn_clamp_bounds(q, tensor).low) ||
        isfinite(tn_clamp_bounds(q, tensor).high))
        return best;
    double least = INFINITY;
    for (int place = 1; place < PLACES; place++) {
        double total = 0;
        for (int64_t c = 0; c < tensor->channels; c++)
            total += sqrtf(needed_width(tn_channel_range(tensor, c), (float)place / PLACES));
        best = total < least ? (float)place / PLACES : best;
        least = fmin(least, total);
    }
    return best;
}

/* Raises each channel's share to what it needs of this tensor's range. */
static void measure_shares(const tn_quantizer *q, const tn_tensor *tensor, float *shares)
{
    const float below = part_below_zero(q, tensor), whole = needed_width(tn_whole_range(tensor), below);
    for (int64_t c = 0; whole > 0 && c < tensor->channels; c++)
        shares[c] = fmaxf(shares[c], needed_width(tn_channel_range(tensor, c), below) / whole);
}

/* A range file's shares have had the strength applied already. A channel that never fired may be as wide as any. */
static float gain_for(const tn_quantizer *q, float share, float strength)
{
    if (share <= 0)
        return 1;
    if (q->settings->ranges)
        return fminf(1 / share, powf(LEAST_SHARE, -strength));
    return powf(fmaxf(share, LEAST_SHARE), -strength);
}

static gain_set *set_of(const tn_quantizer *q, gain_set *sets, const tn_value *value)
{
    return &sets[tn_find_root(tn_tensor_of(q, value)) - q->tensors];
}

static void describe_sets(const tn_quantizer *q, gain_set *sets)
{
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const tn_conv_attrs *conv = tn_conv_of(stage->node);
        if (stage->role == TN_ROLE_PRODUCT && (!conv || stage->node->inputs[1]->type.shape.dims[1] > 1))
            set_of(q, sets, stage->node->inputs[0])->mixes_channels = true;
        gain_set *set = set_of(q, sets, stage->results[0]);
        const tn_range bounds = tn_clamp_bounds(q, tn_tensor_of(q, stage->results[0]));
        set->has_bound |= (isfinite(bounds.low) && bounds.low < 0) || isfinite(bounds.high);
        set->first = set->first ? set->first : stage;
    }
}

/* What holds for a concatenation holds for its parts. It can pass their gains on only to tensors that are made after
 * it, and not through a bound, which they know nothing of. */
static void constrain_parts(const tn_quantizer *q, gain_set *sets)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t s = q->stages.count; s-- > 0;) {
            const tn_stage *stage = &q->stages.items[s];
            if (!joins_channels(q, stage))
                continue;
            const gain_set *whole = set_of(q, sets, stage->results[0]);
            tn_tensor *root = tn_find_root(tn_tensor_of(q, stage->results[0]));
            const bool takes_gains = whole->first == stage && !whole->has_bound;
            changed |= !takes_gains && !root->forbids_gains;
            root->forbids_gains |= !takes_gains;
            for (int i = 0; i < stage->node->input_count; i++) {
                tn_tensor *part = tn_find_root(tn_tensor_of(q, stage->node->inputs[i]));
                changed |= root->forbids_gains && !part->forbids_gains;
                part->forbids_gains |= root->forbids_gains;
                set_of(q, sets, stage->node->inputs[i])->mixes_channels |= whole->mixes_channels;
            }
        }
    }
}

static tenon_status join_gains(tn_quantizer *q, const tn_stage *concat, gain_set *sets)
{
    float *gains = TN_NEW(&q->arena, float, tn_tensor_of(q, concat->results[0])->channels), *next = gains;
    if (!gains)
        return tn_out_of_memory(q->error);
    bool changes = false;
    for (int i = 0; i < concat->node->input_count; i++) {
        const float *own = set_of(q, sets, concat->node->inputs[i])->shares;
        for (int64_t c = 0; c < tn_tensor_of(q, concat->node->inputs[i])->channels; c++)
            *next++ = own ? own[c] : 1;
        changes |= own != NULL;
    }
    set_of(q, sets, concat->results[0])->shares = changes ? gains : NULL;
    return TENON_OK;
}

/* NULL if none of them would change anything. */
static float *turn_into_gains(const tn_quantizer *q, const gain_set *set, int64_t channels)
{
    bool changes = false;
    for (int64_t c = 0; set->shares && c < channels; c++) {
        set->shares[c] = gain_for(q, set->shares[c], set->mixes_channels ? STRENGTH : DEPTHWISE_STRENGTH);
        changes |= set->shares[c] != 1;
    }
    return changes ? set->shares : NULL;
}

tenon_status tn_equalize(tn_quantizer *q)
{
    find_sets(q);
    gain_set *sets = TN_NEW(&q->arena, gain_set, q->tensor_count); /* by root */
    if (!sets)
        return tn_out_of_memory(q->error);
    describe_sets(q, sets);
    constrain_parts(q, sets);
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        if (tn_find_root(tensor)->forbids_gains)
            continue;
        float **shares = &sets[tn_find_root(tensor) - q->tensors].shares;
        *shares = *shares ? *shares : TN_NEW(&q->arena, float, tensor->channels);
        if (!*shares)
            return tn_out_of_memory(q->error);
        measure_shares(q, tensor, *shares);
    }
    for (size_t i = 0; i < q->tensor_count; i++)
        sets[i].shares = turn_into_gains(q, &sets[i], q->tensors[i].channels);
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++)
        if (joins_channels(q, stage))
            TN_TRY(join_gains(q, stage, sets));
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].gains = sets[tn_find_root(&q->tensors[i]) - q->tensors].shares;
    return TENON_OK;
}

float tn_input_gain(const tn_quantizer *q, const tn_stage *product, int64_t channel)
{
    const tn_tensor *input = tn_subject_of(q, product);
    if (!input->gains || !product->integer)
        return 1;
    bool is_flattened = !has_channels_on(input, tn_product_channel_axis(product->node, input->value));
    return input->gains[is_flattened ? channel / input->inner % input->channels : channel];
}
