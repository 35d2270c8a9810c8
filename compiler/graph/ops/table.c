/* The table of all operators, and what is asked of any node through it. */
#include "compiler/graph/ops/definition.h"

static const tn_op_definition *const definitions[TN_OP_COUNT] = {
#define TN_OPERATOR(op, definition) [op] = &(definition),
#include "compiler/graph/op_list.h"
#undef TN_OPERATOR
};

const tn_op_definition *tn_definition(tn_op op)
{
    return definitions[op];
}

const char *tn_op_name(tn_op op)
{
    return definitions[op]->name;
}

bool tn_input_is_required(const tn_op_definition *definition, int index)
{
    return definition->variadic || index < definition->required_inputs;
}

int tn_result_count(const tn_node *node)
{
    const tn_op_definition *definition = definitions[node->op];
    return definition->result_count ? definition->result_count(node) : 1;
}

int tn_operand_inputs(const tn_node *node)
{
    return definitions[node->op]->variadic ? node->input_count : 1;
}

static tenon_status check_input_list(tn_inference *c, const tn_op_definition *definition)
{
    const tn_node *node = c->node;
    int places = definition->required_inputs + definition->optional_inputs;
    if (node->input_count < places || (node->input_count > places && !definition->variadic))
        return tn_invalid(c, "%s cannot take %d inputs", definition->name, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] && tn_input_is_required(definition, i))
            return tn_invalid(c, "input %d of %s is missing", i, definition->name);
        if (node->inputs[i] && node->inputs[i]->type.quant && !definition->takes_quant)
            return tn_fail(c->error, TENON_UNSUPPORTED, "%s does not take quantised tensors", definition->name);
    }
    return TENON_OK;
}

tenon_status tn_infer(tn_inference *c)
{
    const tn_op_definition *definition = definitions[c->node->op];
    c->name = definition->name;
    TN_TRY(check_input_list(c, definition));
    c->result_count = tn_result_count(c->node);
    for (int i = 0; i < c->result_count; i++)
        c->results[i] = *tn_input_type(c->node, 0);
    TN_TRY(definition->infer(c));
    for (int i = 0; i < c->result_count; i++)
        TN_TRY(tn_check_type(&c->results[i], c->error));
    return TENON_OK;
}
