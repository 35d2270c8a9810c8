/* Groups the graph's nodes into stages, and says what each could be in integers. */
#include "compiler/graph/grid.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

/* A factor with this many times fewer elements than the product is a gate, which costs little to leave in float. */
#define GATE_RATIO 4

/* ---- Roles ---- */

static bool is_finite_constant(const tn_value *value)
{
    return value->data && value->type.dtype == TENON_FLOAT32 && tn_element_count(&value->type) &&
           tn_all_finite(value->data, tn_element_count(&value->type));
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

/* The other operand of arithmetic with a constant that does not enlarge it, or NULL. */
static const tn_value *beside_constant(const tn_node *node)
{
    const tn_function function = node->attrs.elementwise.function;
    if (node->op != TN_OP_ELEMENTWISE ||
        !(tn_has_trait(node, TN_HAS_INT_BINARY) || function == TN_FN_DIV || function == TN_FN_PRELU))
        return NULL;
    const int side = node->inputs[0]->data && function != TN_FN_DIV && function != TN_FN_PRELU;
    const tn_value *x = node->inputs[side];
    bool suits = tn_is_variable(x) && tn_element_count(&x->type) && is_finite_constant(node->inputs[!side]) &&
                 tn_same_type(&x->type, &node->outputs[0]->type);
    return suits ? x : NULL;
}

tn_role tn_role_of(const tn_node *node)
{
    const tn_op_definition *definition = tn_definition(node->op);
    tn_value *const *in = node->inputs;
    if (!node->input_count || !in[0] || in[0]->type.dtype != TENON_FLOAT32)
        return TN_ROLE_FLOAT;
    if (node->op == TN_OP_GATHER && in[0]->data)
        return role_if(!node->attrs.axis && in[0]->type.shape.rank == 2 && tn_may_stay_compact(in[0]) &&
                           is_finite_constant(in[0]),
                       TN_ROLE_TABLE);
    if (beside_constant(node))
        return TN_ROLE_ARITHMETIC;
    if (!has_variable_operands(node))
        return TN_ROLE_FLOAT;
    if (node->op == TN_OP_RECURRENT)
        return role_if(is_finite_constant(in[TN_RECURRENT_WEIGHTS]) && is_finite_constant(in[TN_RECURRENT_RECURRENCE]),
                       TN_ROLE_RECURRENT);
    tn_role role = definition->role ? definition->role(node) : TN_ROLE_FLOAT;
    if (node->op == TN_OP_ELEMENTWISE && node->input_count == 2 && !tn_is_variable(in[1]))
        return TN_ROLE_FLOAT;
    return role_if(role != TN_ROLE_PRODUCT || has_fixed_weights(node), role);
}

/* A range file need not cover these, and they stay in float if it does not. */
static bool is_optional(const tn_node *node, tn_role role)
{
    return role == TN_ROLE_RECURRENT || role == TN_ROLE_TABLE ||
           (role == TN_ROLE_ARITHMETIC && (node->op == TN_OP_RESIZE || beside_constant(node)));
}

static bool is_whole(const tn_value *table)
{
    const float *numbers = table->data;
    for (int64_t i = tn_element_count(&table->type); i-- > 0;)
        if (numbers[i] != truncf(numbers[i]))
            return false;
    return true;
}

/* What only the sizes give, such as positions, would leave its range at a size that no sample had. A table of indices
 * or counts is no embedding. */
static tn_role role_in_model(const tn_quantizer *q, const tn_node *node)
{
    const tn_role role = tn_role_of(node);
    bool is_exact = role != TN_ROLE_PRODUCT && tn_tensor_of(q, node->outputs[0])->decides_size;
    is_exact |=
        role == TN_ROLE_TABLE && (tn_tensor_of(q, node->outputs[0])->whole_numbers || is_whole(node->inputs[0]));
    for (int i = 0; i < node->input_count && role != TN_ROLE_TABLE && tn_needs_ranges(q->settings->activations); i++)
        is_exact |= node->inputs[i] && tn_tensor_of(q, node->inputs[i])->only_sizes;
    return role_if(!is_exact && !q->kept_float[node->outputs[0]->id], role);
}

/* ---- Tails and factors ---- */

/* With vectors, a float function of a sum that is still in the cache costs little more than a table, and rounds once.
 * A range file says by its entries which way it was made. */
static bool stays_unrounded(const tn_quantizer *q, const tn_value *value)
{
    return q->settings->ranges ? !tn_file_covers(q, value) : !q->settings->target->scarce_memory;
}

static bool is_pointwise(const tn_quantizer *q, const tn_node *node)
{
    return node->op == TN_OP_ELEMENTWISE && role_in_model(q, node) == TN_ROLE_ARITHMETIC &&
           (node->input_count == 1 || beside_constant(node));
}

static int64_t constants_of(const tn_node *pointwise)
{
    const tn_value *x = beside_constant(pointwise);
    return x ? tn_element_count(&pointwise->inputs[pointwise->inputs[0] == x]->type) : 1;
}

static const tn_node *next_in_tail(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_value *value = stage->results[0];
    const tn_node *reader = tn_tensor_of(q, value)->reader;
    if (!reader || stage->tail_length == TN_MAX_TAIL ||
        (stage->role != TN_ROLE_PRODUCT && stage->role != TN_ROLE_ARITHMETIC))
        return NULL;
    /* The integer forms of products and of two-input arithmetic clamp as they round. */
    const bool is_product = stage->role == TN_ROLE_PRODUCT;
    if (!stage->tail_length && (is_product || stage->node->input_count == 2) &&
        tn_function_producer(reader->outputs[0], TN_FN_CLAMP))
        return reader;
    if (!is_pointwise(q, reader) || !tn_tensor_of(q, reader->outputs[0])->leads_to_product)
        return NULL;
    if (is_product)
        return stays_unrounded(q, value) &&
                       (constants_of(reader) == 1 ||
                        constants_of(reader) == value->type.shape.dims[tn_product_channel_axis(stage->node, value)])
                   ? reader
                   : NULL;
    /* A formula of one tensor is one table. */
    const bool is_formula = is_pointwise(q, stage->node) && constants_of(stage->node) == 1 && constants_of(reader) == 1;
    return is_formula && !(q->settings->ranges && tn_file_covers(q, value)) ? reader : NULL;
}

static const tn_value *find_factor(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    const tn_type *type = &node->outputs[0]->type;
    for (int side = 0;
         stage->role == TN_ROLE_ARITHMETIC && tn_function_producer(node->outputs[0], TN_FN_MUL) && side < 2; side++) {
        const tn_value *x = node->inputs[side], *factor = node->inputs[!side];
        if (tn_is_variable(x) && tn_same_shape(&x->type.shape, &type->shape) && tn_element_count(&factor->type) != 1 &&
            tn_type_bytes(&factor->type) * GATE_RATIO <= tn_type_bytes(type) &&
            (factor->data || stays_unrounded(q, factor)))
            return factor;
    }
    return NULL;
}

/* ---- Tied embeddings ---- */

static bool is_transpose_of(const tn_value *weights, const tn_value *table)
{
    const int64_t rows = table->type.shape.dims[0], width = table->type.shape.dims[1];
    if (!tn_same_shape(&weights->type.shape, &TN_SHAPE(width, rows)))
        return false;
    const float *a = weights->data, *b = table->data;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < width; i++)
            if (a[i * rows + row] != b[row * width + i])
                return false;
    return true;
}

/* A language model has few tables, and the layer that is tied to one is among its last. */
static void find_tied_layers(tn_quantizer *q)
{
    enum {
        MOST_TABLES = 16
    };
    const tn_value *tables[MOST_TABLES];
    size_t count = 0;
    for (tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        if (stage->role == TN_ROLE_TABLE && count < MOST_TABLES)
            tables[count++] = stage->node->inputs[0];
        for (size_t i = 0;
             i < count && stage->role == TN_ROLE_PRODUCT && stage->node->op == TN_OP_MATMUL && !stage->tied; i++)
            stage->tied = is_transpose_of(stage->node->inputs[1], tables[i]) ? tables[i] : NULL;
    }
}

/* ---- Shared weights ---- */

/* Such as those of an unrolled recurrent layer. With so many readers, a fitted copy for each would be as large as the
 * floats. */
static tenon_status find_shared_weights(tn_quantizer *q)
{
    uint32_t *readers = TN_NEW(&q->arena, uint32_t, q->tensor_count);
    if (!readers)
        return tn_out_of_memory(q->error);
    tn_stage *const end = q->stages.items + q->stages.count;
    for (tn_stage *stage = q->stages.items; stage < end; stage++)
        if (stage->role == TN_ROLE_PRODUCT && tn_may_stay_compact(stage->node->inputs[1]))
            readers[stage->node->inputs[1]->id]++;
    for (tn_stage *stage = q->stages.items; stage < end; stage++)
        stage->shares_weights = stage->role == TN_ROLE_PRODUCT && readers[stage->node->inputs[1]->id] >= sizeof(float);
    return TENON_OK;
}

/* ---- Listing ---- */

static bool file_covers_stage(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_value *x = beside_constant(stage->node);
    return tn_file_covers(q, x ? x : stage->node->inputs[0]) &&
           (tn_has_weights(stage) || tn_file_covers(q, stage->results[0]));
}

static void start_stage(tn_quantizer *q, const tn_node *node, tn_stage *stage)
{
    *stage = (tn_stage){.node = node, .results = node->outputs, .role = role_in_model(q, node)};
    for (const tn_node *next; (next = next_in_tail(q, stage)) != NULL; stage->results = next->outputs)
        stage->tail[stage->tail_length++] = next;
    if (q->settings->ranges && tn_needs_ranges(q->settings->activations) && is_optional(node, stage->role) &&
        !file_covers_stage(q, stage))
        *stage = (tn_stage){.node = node, .results = node->outputs, .role = TN_ROLE_FLOAT};
    if (q->settings->weights == TN_WEIGHTS_FLOAT16 && tn_has_weights(stage) && !tn_suits_float16(stage))
        *stage = (tn_stage){.node = node, .results = node->outputs, .role = TN_ROLE_FLOAT};
    stage->factor = find_factor(q, stage);
    q->weight_count += stage->role == TN_ROLE_PRODUCT ? tn_element_count(&node->inputs[1]->type) : 0;
    for (int i = 0; i < stage->tail_length; i++)
        tn_tensor_of(q, stage->tail[i]->outputs[0])->source = stage;
    for (int i = 0; i < node->output_count; i++)
        tn_tensor_of(q, stage->results[i])->source = stage;
}

tenon_status tn_list_stages(tn_quantizer *q)
{
    TN_TRY(tn_describe_tensors(q));
    TN_TRY(tn_name_tensors(q));
    q->stages.items = TN_NEW(&q->arena, tn_stage, q->graph->nodes.count);
    q->shared_weights = TN_NEW(&q->arena, tn_map, 1);
    if (!q->stages.items || !q->shared_weights)
        return tn_out_of_memory(q->error);
    for (size_t n = 0; n < q->graph->nodes.count; n++)
        if (!tn_tensor_of(q, q->graph->nodes.items[n]->outputs[0])->source) /* or it is in a tail */
            start_stage(q, q->graph->nodes.items[n], &q->stages.items[q->stages.count++]);
    find_tied_layers(q);
    TN_TRY(find_shared_weights(q));
    return tn_list_parts(q);
}
