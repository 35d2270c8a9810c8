/* Decides what runs in integers: every product, and what lies on a path of 8-bit operators from one to the next.
 * So whatever follows the last products stays in float, and so does everything that has no integer form. */
#include "compiler/graph/ops/functions.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* A part this much narrower than another would be left with eight levels or fewer. */
#define UNLIKE_RATIO 32

static bool is_finite_constant(const tn_value *value)
{
    const float *numbers = value->data;
    for (int64_t i = numbers ? tn_element_count(&value->type) : 0; i-- > 0;)
        if (!isfinite(numbers[i]))
            return false;
    return numbers;
}

static bool has_fixed_weights(const tn_node *node)
{
    const tn_value *weights = node->inputs[1], *bias = node->inputs[2];
    return is_finite_constant(weights) && (!bias || is_finite_constant(bias)) &&
           (node->op != TN_OP_MATMUL || weights->type.shape.rank == 2);
}

static bool has_variable_operands(const tn_node *node)
{
    for (int i = 0; i < tn_operand_inputs(node); i++)
        if (!tn_is_variable(node->inputs[i]) || !tn_element_count(&node->inputs[i]->type))
            return false;
    return true;
}

static tn_role role_if(bool condition, tn_role role)
{
    return condition ? role : TN_ROLE_FLOAT;
}

tn_role tn_role_of(const tn_node *node)
{
    const tn_op_definition *definition = tn_definition(node->op);
    if (!definition->role || !has_variable_operands(node) || node->inputs[0]->type.dtype != TENON_FLOAT32)
        return TN_ROLE_FLOAT;
    tn_role role = definition->role(node);
    return role_if(role != TN_ROLE_PRODUCT || has_fixed_weights(node), role);
}

static void describe_tensor(tn_quantizer *q, const tn_value *value, const tn_node *reader)
{
    if (!value)
        return;
    tn_tensor *tensor = tn_tensor_of(q, value);
    *tensor = (tn_tensor){.value = value, .reader = value->uses == 1 ? reader : NULL, .channels = 1};
    tensor->inner = tn_element_count(&value->type);
    tn_interval span;
    bool feeds_table = tensor->reader && tn_table_span(tensor->reader, &span);
    tensor->limits = feeds_table ? (tn_range){span.low, span.high} : (tn_range){-INFINITY, INFINITY};
}

static void describe_tensors(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        describe_tensor(q, graph->inputs.items[i].value, NULL);
    for (size_t i = 0; i < graph->states.count; i++)
        describe_tensor(q, graph->states.items[i].current, NULL);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            describe_tensor(q, node->inputs[i], node);
        for (int i = 0; i < node->output_count; i++)
            describe_tensor(q, node->outputs[i], NULL);
    }
}

/* The integer forms of products and of two-input arithmetic clamp as they round. */
static const tn_node *following_clamp(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *reader = tn_tensor_of(q, stage->node->outputs[0])->reader;
    bool can_clamp =
        stage->role == TN_ROLE_PRODUCT || (stage->role == TN_ROLE_ARITHMETIC && stage->node->input_count == 2);
    return can_clamp && reader && tn_function_producer(reader->outputs[0], TN_FN_CLAMP) ? reader : NULL;
}

static bool reads_whole_numbers(const tn_node *node)
{
    if (node->op == TN_OP_CAST)
        return !tn_is_float(node->attrs.dtype);
    return node->op == TN_OP_ELEMENTWISE && node->attrs.elementwise.function == TN_FN_EQUAL;
}

/* Marks what is cast from integers or moved on from there, and what is moved to a reader of whole numbers. */
static void find_whole_numbers(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        bool moves = tn_role_of(node) == TN_ROLE_MOVEMENT;
        for (int i = 0; i < node->input_count && (moves || node->op == TN_OP_CAST); i++) {
            const tn_value *x = node->inputs[i];
            if (tn_is_variable(x) && x->type.dtype != TENON_BOOL)
                tn_tensor_of(q, node->outputs[0])->whole_numbers |=
                    !tn_is_float(x->type.dtype) || tn_tensor_of(q, x)->whole_numbers;
        }
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool moves = tn_role_of(node) == TN_ROLE_MOVEMENT && tn_tensor_of(q, node->outputs[0])->whole_numbers;
        for (int i = 0; i < node->input_count && (moves || reads_whole_numbers(node)); i++)
            if (tn_is_variable(node->inputs[i]))
                tn_tensor_of(q, node->inputs[i])->whole_numbers = true;
    }
}

static void find_size_tensors(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        bool has_sizes = tn_node_is_open(node), has_data = node->op == TN_OP_RANDOM;
        for (int i = 0; i < node->input_count; i++)
            if (tn_is_variable(node->inputs[i]))
                *(tn_tensor_of(q, node->inputs[i])->only_sizes ? &has_sizes : &has_data) = true;
        for (int i = 0; i < node->output_count; i++)
            tn_tensor_of(q, node->outputs[i])->only_sizes = has_sizes && !has_data;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool decides = node->op == TN_OP_MEASURE;
        for (int i = 0; i < node->output_count; i++)
            decides |= tn_tensor_of(q, node->outputs[i])->decides_size;
        for (int i = 0; i < node->input_count && decides && tn_role_of(node) != TN_ROLE_PRODUCT; i++)
            if (tn_is_variable(node->inputs[i]))
                tn_tensor_of(q, node->inputs[i])->decides_size = true;
    }
}

static tenon_status find_counted_outputs(tn_quantizer *q)
{
    const tn_graph *graph = q->graph;
    size_t count = tn_variable_count(graph->sizes);
    bool *measured = TN_NEW(&q->arena, bool, count), *used = TN_NEW(&q->arena, bool, count);
    if (!measured || !used)
        return tn_out_of_memory(q->error);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == TN_OP_MEASURE)
            tn_mark_variables(graph->nodes.items[n]->attrs.measure.variable, measured);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const tn_value *output = graph->outputs.items[i].value;
        memset(used, 0, count * sizeof *used);
        for (int axis = 0; axis < output->type.shape.rank; axis++)
            tn_mark_variables(output->type.shape.dims[axis], used);
        for (size_t v = 0; v < count; v++)
            tn_tensor_of(q, output)->has_count |= used[v] && measured[v];
    }
    return TENON_OK;
}

/* What only the sizes give, such as positions, would leave its range at a size that no sample had. */
static tn_role role_in_model(const tn_quantizer *q, const tn_node *node)
{
    tn_role role = tn_role_of(node);
    bool is_exact = role != TN_ROLE_PRODUCT && tn_tensor_of(q, node->outputs[0])->decides_size;
    for (int i = 0; i < node->input_count; i++)
        is_exact |= node->inputs[i] && tn_tensor_of(q, node->inputs[i])->only_sizes;
    return role_if(!is_exact && !q->kept_float[node->outputs[0]->id], role);
}

static bool gives_probabilities(const tn_quantizer *q, const tn_node *node)
{
    if (node->op == TN_OP_SOFTMAX)
        return !node->attrs.softmax.log;
    if (tn_function_producer(node->outputs[0], TN_FN_SIGMOID))
        return true;
    bool picks = node->op == TN_OP_GATHER || node->op == TN_OP_GATHER_ND || node->op == TN_OP_TOP_K ||
                 node->op == TN_OP_RESIZE || node->op == TN_OP_POOL ||
                 (node->op == TN_OP_REDUCE && node->attrs.reduce.kind != TN_REDUCE_SUM);
    bool keeps = picks || tn_role_of(node) == TN_ROLE_MOVEMENT || tn_function_producer(node->outputs[0], TN_FN_MUL);
    for (int i = 0; keeps && i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype == TENON_FLOAT32)
            keeps = tn_tensor_of(q, node->inputs[i])->probabilities;
    return keeps && node->outputs[0]->type.dtype == TENON_FLOAT32;
}

tenon_status tn_list_stages(tn_quantizer *q)
{
    q->tensor_count = q->graph->value_count;
    q->tensors = TN_NEW(&q->arena, tn_tensor, q->tensor_count);
    q->stages.items = TN_NEW(&q->arena, tn_stage, q->graph->nodes.count);
    if (!q->tensors || !q->stages.items)
        return tn_out_of_memory(q->error);
    describe_tensors(q);
    find_whole_numbers(q);
    find_size_tensors(q);
    TN_TRY(find_counted_outputs(q));
    for (size_t n = 0; n < q->graph->nodes.count; n++) {
        const tn_node *node = q->graph->nodes.items[n];
        tn_tensor_of(q, node->outputs[0])->probabilities = gives_probabilities(q, node);
        if (tn_tensor_of(q, node->outputs[0])->source)
            continue; /* a clamp that an earlier stage took */
        tn_stage *stage = &q->stages.items[q->stages.count++];
        *stage = (tn_stage){.node = node, .role = role_in_model(q, node)};
        stage->clamp = following_clamp(q, stage);
        stage->results = stage->clamp ? stage->clamp->outputs : node->outputs;
        for (int i = 0; i < node->output_count; i++)
            tn_tensor_of(q, stage->results[i])->source = stage;
    }
    return TENON_OK;
}

static bool follows_integers(const tn_quantizer *q, const tn_stage *stage)
{
    if (stage->role == TN_ROLE_FLOAT || tn_tensor_of(q, stage->results[0])->unlike_parts)
        return false;
    bool follows = stage->role == TN_ROLE_PRODUCT;
    for (int i = 0; i < stage->node->input_count; i++) {
        const tn_value *input = stage->node->inputs[i];
        if (!tn_is_variable(input))
            continue;
        if (tn_tensor_of(q, input)->wide)
            return false;
        /* An input may as well be rounded before it is moved as after. */
        bool is_moved_input = !input->producer && stage->role == TN_ROLE_MOVEMENT && stage->node->op != TN_OP_CONCAT;
        follows |= is_moved_input || tn_tensor_of(q, input)->near_integers;
    }
    return follows;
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
    tensor->quantized |= value->uses == 1; /* any other reader of an output gets it unrounded */
    tensor->unclipped = value->producer;   /* an output's largest values are the ones that users read */
    if (value->producer && q->settings->output_limit > 0 && value->uses == 1)
        tensor->limits = (tn_range){-q->settings->output_limit, q->settings->output_limit};
}

void tn_place_integers(tn_quantizer *q)
{
    for (size_t i = 0; i < q->tensor_count; i++)
        q->tensors[i].quantized = q->tensors[i].integer_port = false;
    for (size_t s = 0; s < q->stages.count; s++)
        tn_tensor_of(q, q->stages.items[s].results[0])->near_integers = follows_integers(q, &q->stages.items[s]);
    for (size_t s = q->stages.count; s-- > 0;) {
        tn_stage *stage = &q->stages.items[s];
        const tn_tensor *result = tn_tensor_of(q, stage->results[0]);
        stage->integer = result->near_integers && (stage->role == TN_ROLE_PRODUCT || result->quantized);
        for (int i = 0; stage->integer && i < stage->node->input_count; i++)
            if (tn_is_variable(stage->node->inputs[i]))
                tn_tensor_of(q, stage->node->inputs[i])->quantized = true;
    }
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
