#include "compiler/transform/passes/rules.h"

#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/regions.h"
#include "compiler/graph/rewrite.h"

#include <math.h>
#include <stdlib.h>

/* ---- Running a rule ---- */

typedef struct application {
    tn_value_rule *rule;
    const bool *exact; /* by value id; NULL if the rule keeps rounding */
} application;

bool tn_is_plain(const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.quant)
            return false;
    return node->output_count == 1 && !node->outputs[0]->type.quant && tn_element_count(&node->outputs[0]->type) != 0;
}

static bool offer(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const application *applied = context;
    const tn_value *result = node->outputs[0];
    if (!tn_is_plain(node) || (applied->exact && (applied->exact[result->id] || result->type.dtype != TENON_FLOAT32)))
        return false;
    results[0] = applied->rule(b, node);
    return results[0] != NULL;
}

tenon_status tn_apply_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error)
{
    return tn_rewrite(graph, offer, &(application){.rule = rule}, error);
}

/* Whether the last bit of an input can decide the result, given whether that of the result matters. It no longer can
 * behind an operator whose own rounding varies between implementations. */
static bool needs_exact_inputs(const tn_node *node, bool exact_result)
{
    if (tn_has_trait(node, TN_HAS_STEPS) || (node->op == TN_OP_CAST && !tn_is_float(node->attrs.dtype)))
        return true;
    return exact_result && !tn_definition(node->op)->inexact && !tn_has_trait(node, TN_INEXACT);
}

bool *tn_value_flags(tn_graph *graph)
{
    tn_ensure_swept(graph);
    return calloc((size_t)graph->value_count + 1, sizeof(bool));
}

static tenon_status apply_sparing_exact(tn_graph *graph, tn_value_rule *rule, bool spare_quantized, tenon_error *error)
{
    bool *exact = tn_value_flags(graph);
    if (!exact)
        return tn_out_of_memory(error);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool needed = node->op == TN_OP_QUANTIZE || node->layer->quantizes
                          ? spare_quantized
                          : tn_is_marker(node) || needs_exact_inputs(node, exact[node->outputs[0]->id]);
        for (int i = 0; needed && i < node->input_count; i++)
            if (node->inputs[i])
                exact[node->inputs[i]->id] = true;
    }
    tenon_status status = tn_rewrite(graph, offer, &(application){rule, exact}, error);
    free(exact);
    return status;
}

tenon_status tn_apply_inexact_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error)
{
    return apply_sparing_exact(graph, rule, true, error);
}

tenon_status tn_apply_formula_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error)
{
    return apply_sparing_exact(graph, rule, false, error);
}

tn_value *tn_rebuild(tn_builder *b, const tn_node *node, const tn_attrs *attrs, tn_value *const *inputs)
{
    tn_layer *current = b->layer;
    tn_value *results[TN_MAX_RESULTS] = {0};
    b->layer = (tn_layer *)node->layer;
    tn_add_node(b, node->op, attrs, inputs, node->input_count, results);
    b->layer = current;
    return results[0];
}

/* ---- Matching ---- */

static void note_condition(void *user, const tn_condition *condition)
{
    (void)condition;
    *(bool *)user = true;
}

bool tn_checks_sizes(const tn_node *node)
{
    if (!tn_node_is_open(node))
        return false;
    bool checks = false;
    tn_arena arena = {0};
    tn_inference inference = {.node = node, .arena = &arena, .require = note_condition, .user = &checks};
    tenon_status status = tn_infer(&inference);
    tn_arena_free(&arena);
    return checks || status != TENON_OK;
}

int64_t tn_most_elements(const tn_value *value)
{
    return tn_most(tn_element_count(&value->type));
}

const tn_node *tn_private_producer(const tn_value *value)
{
    return value->uses <= 1 && value->producer && tn_is_plain(value->producer) ? value->producer : NULL;
}

bool tn_is_shared_constant(const tn_value *value)
{
    return value && value->data && value->uses > 1 && tn_element_count(&value->type) > TN_SMALL_CONSTANT;
}

bool tn_is_function(const tn_node *node, tn_function function)
{
    return node && node->op == TN_OP_ELEMENTWISE && node->attrs.elementwise.function == function;
}

bool tn_is_scalar(const tn_value *value, double *number)
{
    return tn_element_count(&value->type) == 1 && tn_is_uniform(value, number);
}

bool tn_is_open_scalar(const tn_value *value, int64_t *size)
{
    const tn_node *cast = tn_producer(value, TN_OP_CAST);
    const tn_node *sizes = tn_producer(cast ? cast->inputs[0] : value, TN_OP_SIZES);
    if (!sizes || tn_element_count(&value->type) != 1 || tenon_dtype_size(value->type.dtype) < sizeof(int32_t))
        return false;
    *size = sizes->attrs.sizes[0];
    return true;
}

bool tn_magnitudes_within(const tn_value *constant, double smallest, double largest)
{
    for (int64_t i = 0, count = tn_element_count(&constant->type); i < count; i++) {
        double magnitude = fabs(tn_load_real(constant->type.dtype, constant->data, i));
        if (magnitude != 0 && !(magnitude >= smallest && magnitude <= largest))
            return false;
    }
    return true;
}

bool tn_is_per_channel(const tn_value *constant, const tn_shape *target, const tn_shape *shape, int axis)
{
    const tn_shape *own = &constant->type.shape;
    int64_t count = tn_element_count(&constant->type), inner = tn_shape_product(shape, axis + 1, shape->rank);
    for (int i = 0; i < own->rank && count == shape->dims[axis]; i++)
        if (own->dims[i] == count && tn_shape_product(target, target->rank - own->rank + i + 1, target->rank) == inner)
            return true;
    return count == 1;
}

bool tn_match_constant(const tn_node *node, tn_function function, tn_value **x, tn_value **constant)
{
    if (!tn_is_function(node, function))
        return false;
    int side = tn_has_trait(node, TN_COMMUTES) && !node->inputs[1]->data ? 0 : 1;
    if (!node->inputs[side]->data || !tn_same_shape(&node->inputs[1 - side]->type.shape, &node->outputs[0]->type.shape))
        return false;
    *x = node->inputs[1 - side];
    *constant = node->inputs[side];
    return true;
}

bool tn_match_scalar(const tn_node *node, tn_function function, tn_value **x, double *number)
{
    tn_value *operand, *constant;
    if (!tn_match_constant(node, function, &operand, &constant) || !tn_is_scalar(constant, number))
        return false;
    *x = operand;
    return true;
}
