/* Decides what runs in integers: every product, and what lies on a path of 8-bit operators from one to the next.
 * So whatever follows the last products stays in float, and so does everything that has no integer form. */
#include "compiler/graph/grid.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* A part this much narrower than another would be left with eight levels or fewer. */
#define UNLIKE_RATIO 32

#define LARGE_MODEL_WEIGHTS 65536

static bool follows_integers(const tn_quantizer *q, const tn_stage *stage)
{
    if (stage->role == TN_ROLE_FLOAT || stage->role == TN_ROLE_TABLE ||
        tn_tensor_of(q, stage->results[0])->unlike_parts)
        return false;
    bool follows = tn_has_weights(stage);
    for (int i = 0; i < stage->node->input_count; i++) {
        const tn_value *input = stage->node->inputs[i];
        if (!tn_is_operand(stage, i))
            continue;
        if (tn_tensor_of(q, input)->width > TN_WIDTH_16)
            return false;
        /* An input may as well be rounded before it is moved as after. */
        bool is_moved_input = !input->producer && stage->role == TN_ROLE_MOVEMENT && stage->node->op != TN_OP_CONCAT;
        follows |= is_moved_input || tn_tensor_of(q, input)->near_integers;
    }
    return follows;
}

/* A depthwise layer has too few weights for them to be stored in any form but the one that its kernel reads. A small
 * layer of a large model would save nothing, and has few weights whose errors could cancel. */
static bool is_compact(const tn_quantizer *q, const tn_stage *stage)
{
    if (stage->integer || !tn_has_weights(stage))
        return stage->integer && tn_has_weights(stage);
    const tn_node *node = stage->node;
    const tn_conv_attrs *conv = tn_conv_of(node);
    if (conv && conv->groups > 1 && node->inputs[1]->type.shape.dims[1] == 1)
        return false;
    const bool is_small = stage->role == TN_ROLE_PRODUCT && !tn_may_stay_compact(node->inputs[1]);
    if (is_small && q->weight_count > LARGE_MODEL_WEIGHTS && !tn_needs_ranges(q->settings->activations))
        return false;
    return tn_subject_of(q, stage)->width != TN_WIDTH_FLOAT || q->settings->activations == TN_ACTIVATIONS_FLOAT;
}

/* The concatenation that `value` is, in another order at most; otherwise NULL. */
static const tn_node *concat_behind(const tn_value *value)
{
    while (tn_producer(value, TN_OP_RESHAPE) || tn_producer(value, TN_OP_TRANSPOSE))
        value = value->producer->inputs[0];
    return tn_producer(value, TN_OP_CONCAT);
}

static void quantize_port(tn_quantizer *q, const tn_value *value)
{
    tn_tensor *tensor = tn_tensor_of(q, value);
    if (value->type.dtype != TENON_FLOAT32 || !tn_is_variable(value) || !tn_element_count(&value->type) ||
        tensor->whole_numbers || tensor->float_port || tn_must_stay_exact(tensor))
        return;
    /* A range file has no columns to measure, but it does have the parts' ranges. */
    const tn_node *concat = concat_behind(value);
    for (int i = 0; concat && i < concat->input_count; i++)
        tn_tensor_of(q, concat->inputs[i])->observed |=
            tn_is_variable(concat->inputs[i]) && tn_element_count(&concat->inputs[i]->type) > 0;
    tensor->float_port = concat && tn_tensor_of(q, concat->outputs[0])->unlike_parts;
    if (tensor->float_port)
        return;
    tensor->integer_port = true;
    tensor->is_short &= value->producer != NULL;
    tensor->quantized |= value->uses == 1; /* any other reader of an output gets it unrounded */
    tensor->unclipped = value->producer;   /* an output's largest values are the ones that users read */
    if (value->producer && q->settings->output_limit > 0 && value->uses == 1)
        tensor->limits = (tn_range){-q->settings->output_limit, q->settings->output_limit};
}

void tn_place_integers(tn_quantizer *q)
{
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].quantized = q->tensors[i].integer_port = false;
    for (tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        stage->integer = follows_integers(q, stage);
        tn_tensor_of(q, stage->results[0])->near_integers = stage->integer && stage->role != TN_ROLE_RECURRENT;
    }
    for (size_t s = q->stages.count; s-- > 0;) {
        tn_stage *stage = &q->stages.items[s];
        stage->integer &= tn_has_weights(stage) || tn_tensor_of(q, stage->results[0])->quantized;
        stage->compact = is_compact(q, stage);
        for (int i = 0; stage->integer && i < stage->node->input_count; i++)
            if (tn_is_operand(stage, i))
                tn_tensor_of(q, stage->node->inputs[i])->quantized = true;
    }
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->is_short = tensor->quantized && tensor->width == TN_WIDTH_16;
    for (size_t i = 0; q->settings->input_type && i < q->graph->inputs.count; i++)
        quantize_port(q, q->graph->inputs.items[i].value);
    for (size_t i = 0; q->settings->output_type && !q->defers_outputs && i < q->graph->outputs.count; i++)
        quantize_port(q, q->graph->outputs.items[i].value);
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].observed |= q->tensors[i].quantized || q->tensors[i].integer_port;
}

static bool has_unlike_parts(const tn_quantizer *q, const tn_node *concat)
{
    float narrowest = INFINITY, widest = 0;
    for (int i = 0; i < concat->input_count; i++) {
        const tn_tensor *part = tn_tensor_of(q, concat->inputs[i]);
        if (!part->observed)
            return false;
        tn_range range = tn_whole_range(part);
        float width = range.high - range.low;
        narrowest = width > 0 ? fminf(narrowest, width) : narrowest;
        widest = fmaxf(widest, width);
    }
    return widest > narrowest * UNLIKE_RATIO;
}

bool tn_find_unlike_parts(tn_quantizer *q)
{
    bool found = false;
    for (size_t s = 0; s < q->stages.count; s++) {
        const tn_node *node = q->stages.items[s].node;
        if (node->op == TN_OP_CONCAT && has_unlike_parts(q, node))
            found = tn_tensor_of(q, node->outputs[0])->unlike_parts = true;
    }
    return found;
}

tn_tensor *tn_moved_from(const tn_quantizer *q, const tn_tensor *tensor)
{
    const tn_stage *stage = tensor->source;
    bool moves = stage && stage->role == TN_ROLE_MOVEMENT && stage->node->op != TN_OP_CONCAT;
    return moves ? tn_tensor_of(q, stage->node->inputs[0]) : NULL;
}

tn_tensor *tn_find_root(tn_tensor *tensor)
{
    while (tensor->parent != tensor)
        tensor = tensor->parent = tensor->parent->parent;
    return tensor;
}

void tn_separate_tensors(tn_quantizer *q)
{
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].parent = &q->tensors[i];
}

tn_width tn_stage_width(const tn_quantizer *q, const tn_stage *stage)
{
    if (!stage->integer)
        return stage->compact && tn_weight_format_of(q, stage).dynamic ? TN_WIDTH_DYNAMIC : TN_WIDTH_FLOAT;
    for (int i = 0; i < stage->node->input_count; i++)
        if (tn_is_operand(stage, i) && tn_tensor_of(q, stage->node->inputs[i])->is_short)
            return TN_WIDTH_16;
    return TN_WIDTH_8;
}
