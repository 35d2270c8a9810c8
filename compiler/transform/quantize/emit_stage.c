/* Builds one stage, in any form, from the plan. */
#include "compiler/graph/compose.h"
#include "compiler/graph/grid.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* ---- Tensors ---- */

bool tn_is_only_quantized(const tn_tensor *tensor)
{
    return tensor->quantized && tensor->source && tensor->source->integer &&
           tensor->source->role != TN_ROLE_RECURRENT && !tensor->decides_size;
}

tenon_dtype tn_rounded_dtype(const tn_quantizer *q, const tn_tensor *tensor)
{
    if (tensor->is_short)
        return TENON_INT16;
    return tn_has_signed_activations(q) ? TENON_INT8 : TENON_UINT8;
}

tn_type tn_integer_type(tn_builder *b, const tn_tensor *tensor, tenon_dtype dtype)
{
    const bool is_short = dtype == TENON_INT16;
    const int32_t zero_point = is_short ? 0 : tensor->zero_point - (dtype == TENON_INT8 ? TN_INT8_OFFSET : 0);
    return (tn_type){dtype, tensor->value->type.shape,
                     tn_new_quant(b, 0, 1, is_short ? &tensor->short_scale : &tensor->scale, &zero_point)};
}

static bool has_gains(const tn_tensor *tensor)
{
    return tensor && tensor->gains && tensor->quantized;
}

/* For each channel, what takes a value from the gains of one tensor to those of another. NULL stands for none. */
static tn_value *gain_ratios(tn_builder *b, const tn_tensor *from, const tn_tensor *to)
{
    const int64_t channels = (has_gains(from) ? from : to)->channels;
    void *data;
    tn_value *ratios = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(channels), &data);
    for (int64_t c = 0; ratios && c < channels; c++)
        ((float *)data)[c] = (to ? tn_gain(to, c) : 1) / (from ? tn_gain(from, c) : 1);
    return ratios;
}

/* x has the shape of those tensors, or broadcasts to it. */
static tn_value *change_gains(tn_builder *b, tn_value *x, const tn_tensor *from, const tn_tensor *to)
{
    if (!has_gains(from) && !has_gains(to))
        return x;
    const tn_tensor *tensor = has_gains(from) ? from : to;
    const tn_shape *shape = &tensor->value->type.shape;
    const int axis = tn_channel_axis_of(tensor);
    if (axis >= 0)
        return tn_mul(b, x, tn_along_axis(b, gain_ratios(b, from, to), axis, shape->rank));
    x = tn_reshape(b, x, TN_SHAPE(-1, tensor->channels, tensor->inner));
    return tn_reshape(b, tn_mul(b, x, tn_along_axis(b, gain_ratios(b, from, to), 1, 3)), *shape);
}

static bool is_rounded(const tn_quantizer *q, const tn_tensor *tensor, tn_form form)
{
    return tensor->quantized && (form == TN_FORM_PLANNED || (form == TN_FORM_TRIAL && tensor->candidate == q->trial));
}

void tn_take_integers(tn_builder *b, tn_tensor *tensor, tn_value *integers)
{
    tensor->rounded = tn_dequantize(b, integers);
    tensor->emitted = change_gains(b, tensor->rounded, tensor, NULL);
}

/* It is rounded at once, since its first reader may lie in a branch that others are outside. */
void tn_settle_tensor(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_value *value, bool gained,
                      tn_form form)
{
    tensor->rounded = NULL;
    if (is_rounded(q, tensor, form)) {
        const tn_type type = tn_integer_type(b, tensor, tn_rounded_dtype(q, tensor));
        tn_take_integers(b, tensor,
                         tn_quantize(b, gained ? value : change_gains(b, value, NULL, tensor), type.dtype, type.quant));
    }
    if (!tensor->rounded || !tn_is_only_quantized(tensor))
        tensor->emitted = gained ? change_gains(b, value, tensor, NULL) : value;
    if (form == TN_FORM_WATCHED && tensor->observed) {
        tn_value *stored = tn_to_stored(b, tensor, tensor->emitted);
        tn_add_node(b, TN_OP_WATCH, &(tn_attrs){.length = tensor->value->id}, &stored, 1, &stored);
    }
}

tn_value *tn_emitted(const tn_quantizer *q, tn_builder *b, const tn_value *value)
{
    if (value && value->data)
        return tn_constant(b, value->type.dtype, value->type.shape, value->data);
    return value ? tn_tensor_of(q, value)->emitted : NULL;
}

/* ---- Stages with weights ---- */

bool tn_rounds_weights(const tn_quantizer *q, const tn_stage *stage, tn_form form)
{
    return stage->compact &&
           (form == TN_FORM_PLANNED || (form == TN_FORM_TRIAL && tn_subject_of(q, stage)->candidate == q->trial));
}

static tn_value *emit_own(tn_builder *b, const tn_stage *stage, int64_t block)
{
    tn_value *integers = tn_constant(b, TENON_INT8, *tn_input_shape(stage->node, 1), stage->weights);
    return tn_emit_integers(b, integers, stage->scales, stage->node->op == TN_OP_MATMUL, block);
}

/* The stages that share weights have rounded them alike, unless their widths or their biases differ. */
static tn_value *emit_once(const tn_quantizer *q, tn_builder *b, const tn_stage *stage)
{
    const tn_value *weights = stage->node->inputs[1];
    const int64_t kind[] = {weights->id, stage->node->op, tn_subject_of(q, stage)->is_short};
    const size_t scale_bytes = (size_t)weights->type.shape.dims[stage->node->op == TN_OP_MATMUL] * sizeof(float);
    char *key = tn_builder_array(b, sizeof kind + scale_bytes, 1);
    if (!key)
        return NULL;
    memcpy(key, kind, sizeof kind);
    memcpy(key + sizeof kind, stage->scales, scale_bytes);
    tn_value *rounded = tn_map_get_bytes(q->shared_weights, key, sizeof kind + scale_bytes);
    rounded = rounded ? rounded : emit_own(b, stage, 0);
    return tn_map_put_bytes(q->shared_weights, &b->graph->arena, key, sizeof kind + scale_bytes, rounded)
               ? rounded
               : tn_reject_for_memory(b);
}

static void emit_fitted(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, int64_t block, tn_value **inputs)
{
    const tn_shape filters = TN_SHAPE(tn_input_shape(stage->node, 1)->dims[stage->node->op == TN_OP_MATMUL]);
    const tn_tensor *input = tn_subject_of(q, stage);
    inputs[1] = stage->shares_weights && !stage->in_region ? emit_once(q, b, stage) : emit_own(b, stage, block);
    if (!stage->integer || input->is_short) {
        inputs[2] = tn_constant(b, TENON_FLOAT32, filters, stage->real_bias);
        return;
    }
    float *units = tn_builder_array(b, (size_t)filters.dims[0], sizeof *units);
    for (int64_t i = 0; units && i < filters.dims[0]; i++)
        units[i] = stage->scales[i] * input->scale;
    inputs[2] = units ? tn_emit_integers(b, tn_constant(b, TENON_INT32, filters, stage->bias), units, false, 0) : NULL;
}

static void emit_weighted_inputs(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_value **inputs)
{
    const tn_node *node = stage->node;
    const tn_weight_format format = tn_weight_format_of(q, stage);
    const int first = stage->role != TN_ROLE_TABLE, end = first + 1 + (stage->role == TN_ROLE_RECURRENT);
    for (int i = 0; i < node->input_count; i++) {
        if (i < first || i >= end)
            inputs[i] = tn_emitted(q, b, node->inputs[i]);
        else if (!tn_is_fitted(q, stage))
            inputs[i] = tn_emit_rounded_weights(q, b, stage, i);
    }
    if (tn_is_fitted(q, stage))
        emit_fitted(q, b, stage, format.block, inputs);
    if (stage->integer)
        inputs[0] = tn_subject_of(q, stage)->rounded;
    if (!format.dynamic)
        return;
    const int axis = stage->role == TN_ROLE_PRODUCT ? tn_product_channel_axis(node, node->inputs[0]) : 2;
    const int64_t length = tn_input_shape(node, 0)->dims[axis];
    inputs[0] = tn_round_blocks(
        b, inputs[0], (tn_block_attrs){.axis = axis, .size = format.block ? format.block : tn_dynamic_block(length)});
}

/* ---- Any stage ---- */

static tn_value *plain_input(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, int input, tn_form form)
{
    const tn_value *value = stage->node->inputs[input];
    const tn_tensor *tensor = stage->integer && tn_is_operand(stage, input) ? tn_tensor_of(q, value) : NULL;
    if (!tensor || !tensor->rounded)
        return tn_emitted(q, b, value);
    return form == TN_FORM_PLANNED ? tensor->rounded : change_gains(b, tensor->rounded, tensor, NULL);
}

/* Fills the node's inputs, and returns whether its result will have the gains of the stage's. */
static bool emit_inputs(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_form form, tn_value **inputs)
{
    const tn_node *node = stage->node;
    if (tn_rounds_weights(q, stage, form)) {
        emit_weighted_inputs(q, b, stage, inputs);
        return tn_is_fitted(q, stage) && tn_folds_gains(stage);
    }
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = plain_input(q, b, stage, i, form);
    if (form != TN_FORM_PLANNED || !stage->integer || !stage->factor)
        return form == TN_FORM_PLANNED && stage->integer;
    const int side = node->inputs[1] == stage->factor;
    inputs[side] = change_gains(b, inputs[side], tn_tensor_of(q, node->inputs[!side]),
                                stage->tail_length ? NULL : tn_tensor_of(q, stage->results[0]));
    return !stage->tail_length;
}

/* Whether a clamp's bounds both round to the ends of the tensor's 8 bits, or beyond. */
static bool range_enforces(const tn_tensor *tensor, const tn_node *node)
{
    const tn_elementwise_attrs *clamp = &node->attrs.elementwise;
    return clamp->function == TN_FN_CLAMP && tn_is_only_quantized(tensor) && !tensor->is_short &&
           nearbyintf(clamp->alpha / tensor->scale) <= (float)-tensor->zero_point &&
           nearbyintf(clamp->beta / tensor->scale) >= (float)(TN_STEPS - tensor->zero_point);
}

static tn_value *emit_tail(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, bool may_drop_clamp,
                           tn_value *value)
{
    const tn_value *source = stage->node->outputs[0];
    for (int t = 0; value && t < stage->tail_length; source = stage->tail[t++]->outputs[0]) {
        const tn_node *node = stage->tail[t];
        value->name = source->name;
        if (may_drop_clamp && t + 1 == stage->tail_length && range_enforces(tn_tensor_of(q, node->outputs[0]), node))
            break;
        tn_value *inputs[2] = {0};
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = node->inputs[i] == source ? value : tn_emitted(q, b, node->inputs[i]);
        b->layer = (tn_layer *)node->layer;
        tn_add_node(b, TN_OP_ELEMENTWISE, &node->attrs, inputs, node->input_count, &value);
    }
    return value;
}

void tn_emit_stage(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_form form)
{
    const tn_node *node = stage->node;
    tn_value *results[TN_MAX_RESULTS] = {0}, **inputs = tn_value_list(b, node->input_count);
    if (!inputs)
        return;
    b->layer = (tn_layer *)node->layer;
    const bool gained = emit_inputs(q, b, stage, form, inputs);
    if (b->status == TENON_OK)
        tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results);
    const bool is_exact = gained || !has_gains(tn_tensor_of(q, stage->results[0]));
    results[0] = emit_tail(q, b, stage, form == TN_FORM_PLANNED && is_exact, results[0]);
    for (int i = 0; i < node->output_count && i < TN_MAX_RESULTS; i++) {
        tn_tensor *tensor = tn_tensor_of(q, stage->results[i]);
        tn_settle_tensor(q, b, tensor, results[i], gained, form);
        tn_value *named = tensor->rounded && tn_is_only_quantized(tensor) ? tensor->rounded : tensor->emitted;
        if (named)
            named->name = tensor->value->name;
    }
}
