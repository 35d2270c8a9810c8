#include "compiler/simulate/exact.h"

#include "compiler/graph/evaluate.h"

static bool is_integer_node(const tn_node *node)
{
    tenon_dtype dtype = node->outputs[0]->type.dtype;
    return node->op != TN_OP_RELABEL && node->output_count == 1 &&
           (node->op >= TN_OP_QUANTIZE || dtype == TENON_UINT8 || dtype == TENON_INT8);
}

tenon_status tn_list_integer_values(const tn_graph *fused, tn_watch_list *values, tn_arena *arena, tenon_error *error)
{
    bool *listed = TN_NEW(arena, bool, fused->value_count);
    if (!listed)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < fused->nodes.count; i++) {
        const tn_node *node = fused->nodes.items[i];
        for (int j = 0; j <= node->input_count && is_integer_node(node); j++) {
            tn_value *value = j < node->input_count ? node->inputs[j] : node->outputs[0];
            if (!value || value->data || listed[value->id])
                continue;
            listed[value->id] = true;
            if (!TN_PUSH(arena, values, value))
                return tn_out_of_memory(error);
        }
    }
    return TENON_OK;
}

/* `computed` is by value id. */
static tenon_status check_node(const tn_node *node, const void *const *computed, tn_arena *scratch,
                               tn_findings *findings, tenon_error *error)
{
    size_t bytes = tn_type_bytes(&node->outputs[0]->type);
    const void **inputs = TN_NEW(scratch, const void *, node->input_count);
    void *expected = tn_arena_array(scratch, bytes, 1);
    if (!inputs || !expected)
        return tn_out_of_memory(error);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = node->inputs[i]->data ? node->inputs[i]->data : computed[node->inputs[i]->id];
    TN_TRY(tn_evaluate_node(node, inputs, &expected, error));
    findings->checked_operators++;
    if (findings->inexact || memcmp(expected, computed[node->outputs[0]->id], bytes) == 0)
        return TENON_OK;
    findings->inexact = tn_arena_format(&findings->arena, "the kernel for %s in layer '%s' differs from the reference",
                                        tn_op_name(node->op), node->layer->name);
    return findings->inexact ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_check_integer_nodes(const tn_graph *fused, const tn_watch_list *values, const void *const *data,
                                    tn_findings *findings, tenon_error *error)
{
    const void **computed = TN_NEW(&findings->arena, const void *, fused->value_count);
    if (!computed)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < values->count; i++)
        computed[values->items[i]->id] = data[i];
    tenon_status status = TENON_OK;
    for (size_t i = 0; i < fused->nodes.count && status == TENON_OK; i++) {
        tn_arena scratch = {0};
        if (is_integer_node(fused->nodes.items[i]))
            status = check_node(fused->nodes.items[i], computed, &scratch, findings, error);
        tn_arena_free(&scratch);
    }
    return status;
}
