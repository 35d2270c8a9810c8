/* Builds the quantised graph, or one stage of it, from the plan. */
#include "compiler/graph/storage.h"
#include "compiler/quantize/quantizer.h"

#include <math.h>

bool tn_is_born_quantized(const tn_tensor *tensor)
{
    return tensor->quantized && tensor->source && tensor->source->integer;
}

/* Signed ports make every activation signed, so that nothing needs converting. */
static tn_type integer_type(const tn_quantizer *q, tn_builder *b, const tn_tensor *tensor)
{
    bool is_signed = q->settings->io_type == TENON_INT8;
    int32_t zero_point = tensor->zero_point - (is_signed ? TN_INT8_OFFSET : 0);
    return (tn_type){is_signed ? TENON_INT8 : TENON_UINT8, tensor->value->type.shape,
                     tn_new_quant(b, 0, 1, &tensor->scale, &zero_point)};
}

static tn_value *rounded(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor)
{
    if (!tensor->rounded) {
        tn_type type = integer_type(q, b, tensor);
        tensor->rounded = tn_dequantize(b, tn_quantize(b, tensor->emitted, type.dtype, type.quant));
    }
    return tensor->rounded;
}

void tn_emit_input(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, bool exact)
{
    bool integers = !exact && tn_is_born_quantized(tensor);
    tn_value *input = tn_add_stored_input(b, tensor, integers ? integer_type(q, b, tensor) : tensor->value->type);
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

/* Whether both bounds round to the ends of the range, or beyond. */
static bool range_enforces(const tn_tensor *tensor, const tn_elementwise_attrs *clamp)
{
    return nearbyintf(clamp->alpha / tensor->scale) <= (float)-tensor->zero_point &&
           nearbyintf(clamp->beta / tensor->scale) >= (float)(TN_STEPS - tensor->zero_point);
}

static void emit_node(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, bool integer, tn_value **results)
{
    const tn_node *node = stage->node;
    tn_value **inputs = tn_value_list(b, node->input_count);
    if (!inputs)
        return;
    bool has_parameters = integer && stage->role == TN_ROLE_PRODUCT;
    for (int i = 0; i < (has_parameters ? 1 : node->input_count); i++) {
        const tn_value *input = node->inputs[i];
        inputs[i] = integer && tn_is_variable(input) ? rounded(q, b, tn_tensor_of(q, input)) : emitted(q, b, input);
    }
    if (has_parameters)
        emit_parameters(q, b, stage, inputs);
    if (tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results) && stage->clamp)
        results[0]->name = node->outputs[0]->name;
}

void tn_emit_stage(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, bool exact)
{
    tn_value *results[TN_MAX_RESULTS] = {0};
    b->layer = (tn_layer *)stage->node->layer;
    emit_node(q, b, stage, stage->integer && !exact, results);
    tn_tensor *first = tn_tensor_of(q, stage->results[0]);
    bool rounds = !exact && tn_is_born_quantized(first);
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

static void emit_input_port(const tn_quantizer *q, tn_builder *b, tn_tensor *tensor, tn_port *port)
{
    tensor->emitted = port->value;
    tensor->rounded = NULL;
    if (!tensor->integer_port)
        return;
    tn_type type = integer_type(q, b, tensor);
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
    if (!tensor->integer_port)
        return emitted(q, b, value);
    const tn_node *dequantize = tn_producer(rounded(q, b, tensor), TN_OP_DEQUANTIZE);
    return dequantize ? dequantize->inputs[0] : NULL;
}

tenon_status tn_emit_graph(const tn_quantizer *q, tn_graph *target)
{
    const tn_graph *graph = q->graph;
    tn_builder b = {.graph = target, .error = q->error};
    target->nodes.count = 0; /* the stages still hold them */
    for (size_t i = 0; i < graph->inputs.count; i++)
        emit_input_port(q, &b, tn_tensor_of(q, graph->inputs.items[i].value), &target->inputs.items[i]);
    for (size_t i = 0; i < graph->states.count; i++) {
        tn_tensor *state = tn_tensor_of(q, graph->states.items[i].current);
        state->emitted = target->states.items[i].current;
        state->rounded = NULL;
    }
    for (size_t s = 0; s < q->stages.count && b.status == TENON_OK; s++)
        tn_emit_stage(q, &b, &q->stages.items[s], false);
    TN_TRY(tn_builder_finish(&b));
    for (size_t i = 0; i < graph->outputs.count; i++)
        target->outputs.items[i].value = output_value(q, &b, graph->outputs.items[i].value);
    for (size_t i = 0; i < graph->states.count; i++)
        target->states.items[i].next = emitted(q, &b, graph->states.items[i].next);
    TN_TRY(tn_builder_finish(&b));
    tn_graph_sweep(target);
    return tn_graph_verify(target, q->error);
}
