/* Builds the quantised graph, or one stage of it, from the plan. */
#include "compiler/graph/copy.h"
#include "compiler/graph/storage.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

bool tn_is_only_quantized(const tn_tensor *tensor)
{
    return tensor->quantized && tensor->source && tensor->source->integer && !tensor->decides_size;
}

static tn_type integer_type(tn_builder *b, const tn_tensor *tensor, bool is_signed)
{
    int32_t zero_point = tensor->zero_point - (is_signed ? TN_INT8_OFFSET : 0);
    return (tn_type){is_signed ? TENON_INT8 : TENON_UINT8, tensor->value->type.shape,
                     tn_new_quant(b, 0, 1, &tensor->scale, &zero_point)};
}

static tn_value *rounded(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor)
{
    if (!tensor->rounded) {
        tn_type type = integer_type(b, tensor, tn_has_signed_activations(q));
        tensor->rounded = tn_dequantize(b, tn_quantize(b, tensor->emitted, type.dtype, type.quant));
    }
    return tensor->rounded;
}

void tn_emit_input(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_form form)
{
    bool integers = form == TN_FORM_PLANNED && tn_is_only_quantized(tensor);
    tn_value *input = tn_add_stored_input(
        b, tensor, integers ? integer_type(b, tensor, tn_has_signed_activations(q)) : tensor->value->type);
    tensor->rounded = integers ? tn_dequantize(b, input) : NULL;
    tensor->emitted = integers ? tensor->rounded : input;
}

/* Constants are copied, since the graph being built need not be theirs. */
static tn_value *emitted(const tn_quantizer *q, tn_builder *b, const tn_value *value)
{
    if (value && value->data)
        return tn_constant(b, value->type.dtype, value->type.shape, value->data);
    return value ? tn_tensor_of(q, value)->emitted : NULL;
}

static tn_value *real_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const void *data, int axis,
                               const float *scales)
{
    const tn_quant *quant = tn_new_quant(b, shape.dims[axis] > 1 ? axis : 0, shape.dims[axis], scales, NULL);
    void *copy = NULL;
    tn_value *constant = quant ? tn_new_constant(b, &(tn_type){dtype, shape, quant}, &copy) : NULL;
    if (constant)
        memcpy(copy, data, tn_type_bytes(&constant->type));
    return tn_dequantize(b, constant);
}

static void emit_parameters(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_value **inputs)
{
    const tn_node *node = stage->node;
    tn_shape shape = node->inputs[1]->type.shape;
    int axis = node->op == TN_OP_MATMUL;
    float *bias_scales = tn_builder_array(b, (size_t)shape.dims[axis], sizeof(float));
    if (!bias_scales)
        return;
    for (int64_t i = 0; i < shape.dims[axis]; i++)
        bias_scales[i] = stage->scales[i] * tn_tensor_of(q, node->inputs[0])->scale;
    inputs[1] = real_constant(b, TENON_INT8, shape, stage->weights, axis, stage->scales);
    inputs[2] = real_constant(b, TENON_INT32, TN_SHAPE(shape.dims[axis]), stage->bias, 0, bias_scales);
}

/* A product that stays in float takes its part in equalisation all the same. */
static void emit_scaled_parameters(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_value **inputs)
{
    const tn_node *node = stage->node;
    const tn_tensor *result = tn_tensor_of(q, stage->results[0]);
    tn_shape shape = node->inputs[1]->type.shape;
    bool dense = node->op == TN_OP_MATMUL;
    int64_t filters = shape.dims[dense], channels = shape.dims[!dense], taps = tn_shape_product(&shape, 2, shape.rank);
    int64_t group_filters = filters / (dense ? 1 : node->attrs.conv.groups);
    void *weights, *bias;
    inputs[1] = tn_blank_constant(b, TENON_FLOAT32, shape, &weights);
    inputs[2] = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(filters), &bias);
    for (int64_t filter = 0; inputs[1] && inputs[2] && filter < filters; filter++) {
        float gain = tn_gain(result, filter);
        ((float *)bias)[filter] = node->inputs[2] ? ((const float *)node->inputs[2]->data)[filter] * gain : 0;
        for (int64_t c = 0; c < channels; c++) {
            float factor = gain / tn_input_gain(q, node, filter / group_filters * channels + c);
            int64_t first = dense ? c * filters + filter : (filter * channels + c) * taps;
            for (int64_t i = first; i < first + taps; i++)
                ((float *)weights)[i] = ((const float *)node->inputs[1]->data)[i] * factor;
        }
    }
}

/* Whether both bounds round to the ends of the range, or beyond. */
static bool range_enforces(const tn_tensor *tensor, const tn_elementwise_attrs *clamp)
{
    return nearbyintf(clamp->alpha / tensor->scale) <= (float)-tensor->zero_point &&
           nearbyintf(clamp->beta / tensor->scale) >= (float)(TN_STEPS - tensor->zero_point);
}

static void emit_node(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_form form, tn_value **results)
{
    const tn_node *node = stage->node;
    tn_value **inputs = tn_value_list(b, node->input_count);
    if (!inputs)
        return;
    bool integer = form == TN_FORM_PLANNED ? stage->integer : form == TN_FORM_WEIGHTS && tn_is_integer_product(stage);
    bool has_gains = form != TN_FORM_ORIGINAL && stage->role == TN_ROLE_PRODUCT &&
                     (tn_tensor_of(q, node->inputs[0])->gains || tn_tensor_of(q, stage->results[0])->gains);
    bool has_parameters = stage->role == TN_ROLE_PRODUCT && (integer || has_gains);
    for (int i = 0; i < (has_parameters ? 1 : node->input_count); i++) {
        const tn_value *input = node->inputs[i];
        inputs[i] = integer && tn_is_variable(input) ? rounded(q, b, tn_tensor_of(q, input)) : emitted(q, b, input);
    }
    if (has_parameters)
        (integer ? emit_parameters : emit_scaled_parameters)(q, b, stage, inputs);
    if (tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results) && stage->clamp)
        results[0]->name = node->outputs[0]->name;
}

void tn_emit_stage(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, tn_form form)
{
    tn_value *results[TN_MAX_RESULTS] = {0};
    b->layer = (tn_layer *)stage->node->layer;
    emit_node(q, b, stage, form, results);
    tn_tensor *first = tn_tensor_of(q, stage->results[0]);
    bool rounds = form == TN_FORM_PLANNED && tn_is_only_quantized(first);
    if (stage->clamp && !(rounds && range_enforces(first, &stage->clamp->attrs.elementwise))) {
        b->layer = (tn_layer *)stage->clamp->layer;
        tn_add_node(b, TN_OP_ELEMENTWISE, &stage->clamp->attrs, (tn_value *[]){results[0]}, 1, results);
    }
    for (int i = 0; i < stage->node->output_count && i < TN_MAX_RESULTS; i++) {
        tn_tensor *tensor = tn_tensor_of(q, stage->results[i]);
        tensor->rounded = NULL;
        tensor->emitted = results[i];
        if (rounds)
            tensor->emitted = rounded(q, b, tensor);
        if (tensor->emitted)
            tensor->emitted->name = tensor->value->name;
    }
}

static void emit_input_port(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_port *port, bool takes_float)
{
    tensor->emitted = port->value;
    tensor->rounded = NULL;
    if (!tensor->integer_port || !q->settings->input_type || takes_float)
        return;
    tn_type type = integer_type(b, tensor, tn_has_signed_activations(q));
    tn_value *integers = tn_new_value(b, &type);
    if (!integers)
        return;
    integers->name = port->value->name;
    port->value = integers;
    tensor->emitted = tensor->rounded = tn_dequantize(b, integers);
}

static tn_value *output_value(const tn_quantizer *q, tn_builder *b, const tn_value *value)
{
    tn_tensor *tensor = tn_tensor_of(q, value);
    if (!tensor->integer_port || !q->settings->output_type)
        return emitted(q, b, value);
    const tn_node *dequantize = tn_producer(rounded(q, b, tensor), TN_OP_DEQUANTIZE);
    if (!dequantize || dequantize->inputs[0]->type.dtype == q->settings->output_type)
        return dequantize ? dequantize->inputs[0] : NULL;
    tn_type type = integer_type(b, tensor, q->settings->output_type == TENON_INT8);
    return tn_quantize(b, tensor->rounded, type.dtype, type.quant);
}

/* Empties the builder's graph, which is the float one or a copy of it, down to its inputs and states. */
static void emit_sources(const tn_quantizer *q, tn_builder *b, bool takes_float)
{
    const tn_graph *graph = q->graph;
    b->graph->nodes.count = 0; /* the stages still hold them */
    for (size_t i = 0; i < graph->inputs.count; i++)
        emit_input_port(q, b, tn_tensor_of(q, graph->inputs.items[i].value), &b->graph->inputs.items[i], takes_float);
    for (size_t i = 0; i < graph->states.count; i++) {
        tn_tensor *state = tn_tensor_of(q, graph->states.items[i].current);
        state->emitted = b->graph->states.items[i].current;
        state->rounded = NULL;
    }
}

static tenon_status finish_graph(const tn_quantizer *q, tn_builder *b)
{
    for (size_t i = 0; i < q->graph->states.count; i++)
        b->graph->states.items[i].next = emitted(q, b, q->graph->states.items[i].next);
    TN_TRY(tn_builder_finish(b));
    tn_graph_sweep(b->graph);
    return tn_graph_verify(b->graph, q->error);
}

tenon_status tn_emit_graph(const tn_quantizer *q, tn_graph *target)
{
    tn_builder b = {.graph = target, .error = q->error};
    emit_sources(q, &b, false);
    for (size_t s = 0; s < q->stages.count && b.status == TENON_OK; s++)
        tn_emit_stage(q, &b, &q->stages.items[s], TN_FORM_PLANNED);
    TN_TRY(tn_builder_finish(&b));
    for (size_t i = 0; i < target->outputs.count; i++)
        target->outputs.items[i].value = output_value(q, &b, target->outputs.items[i].value);
    return finish_graph(q, &b);
}

static tenon_status emit_shown(const tn_quantizer *q, tn_graph *copy, tn_form form, const tn_value *const *values,
                               size_t given, size_t count)
{
    tn_builder b = {.graph = copy, .error = q->error};
    emit_sources(q, &b, true);
    size_t next = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        if (stage->node->op != TN_OP_MEASURE)
            tn_emit_stage(q, &b, stage, form);
        for (; next < given && tn_tensor_of(q, values[next])->source == stage; next++)
            tn_tensor_of(q, values[next])->emitted = tn_add_input(&b, "", values[next]->type);
    }
    TN_TRY(tn_builder_finish(&b));
    copy->outputs.count = 0;
    for (; next < count; next++) {
        const tn_tensor *tensor = tn_tensor_of(q, values[next]);
        tn_add_output(&b, "", tn_to_stored(&b, tensor, tensor->emitted));
    }
    return finish_graph(q, &b);
}

tenon_status tn_open_whole_probe(const tn_quantizer *q, tn_form form, const tn_value *const *values, size_t given,
                                 size_t count, tn_probe **probe)
{
    tn_graph copy = {0};
    tenon_status status = tn_graph_copy(q->graph, NULL, 0, &copy, q->error);
    if (status == TENON_OK)
        status = emit_shown(q, &copy, form, values, given, count);
    if (status == TENON_OK)
        status = q->host->open(&copy, NULL, 0, q->spans, probe, q->error);
    tn_graph_free(&copy);
    return status;
}
