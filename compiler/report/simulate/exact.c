#include "compiler/report/simulate/exact.h"

#include "compiler/graph/evaluate.h"
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

#include <math.h>

bool tn_same_bits(tenon_dtype dtype, const void *a, const void *b, size_t bytes)
{
    if (memcmp(a, b, bytes) == 0)
        return true;
    size_t size = tenon_dtype_size(dtype);
    for (size_t i = 0; i < bytes / size; i++)
        if (memcmp((const char *)a + i * size, (const char *)b + i * size, size) != 0 &&
            !(tn_is_float(dtype) && isnan(tn_load_number(dtype, a, (int64_t)i).real) &&
              isnan(tn_load_number(dtype, b, (int64_t)i).real)))
            return false;
    return true;
}

static bool can_check(const tn_node *node, const tn_graph *fused, const tn_reach *reaches)
{
    const tn_value *result = node->outputs[0];
    if (node->output_count != 1 || tn_is_marker(node) || tn_is_enclosed(result, fused, reaches) ||
        node->op == TN_OP_RELABEL)
        return false;
    return tn_definition(node->op)->quantized || result->type.dtype == TENON_UINT8 || result->type.dtype == TENON_INT8;
}

tenon_status tn_list_integer_values(const tn_graph *fused, tn_watch_list *values, tn_arena *arena, tenon_error *error)
{
    tn_reach *reaches;
    TN_TRY(tn_find_reaches(fused, arena, &reaches, error));
    bool *listed = TN_NEW(arena, bool, fused->value_count);
    if (!listed)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < fused->nodes.count; i++) {
        const tn_node *node = fused->nodes.items[i];
        for (int j = 0; j <= node->input_count && can_check(node, fused, reaches); j++) {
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
static tenon_status check_node(const tn_node *node, const int64_t *variables, const void *const *computed,
                               tn_arena *scratch, tenon_findings *findings, tenon_error *error)
{
    node = tn_node_at(node, variables, scratch);
    if (!node)
        return tn_out_of_memory(error);
    size_t bytes = tn_type_bytes(&node->outputs[0]->type);
    const void **inputs = TN_NEW(scratch, const void *, node->input_count);
    void *expected = tn_arena_array(scratch, bytes, 1);
    if (!inputs || !expected)
        return tn_out_of_memory(error);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = node->inputs[i]->data ? node->inputs[i]->data : computed[node->inputs[i]->id];
    TN_TRY(tn_evaluate_node(node, inputs, &expected, NULL, error));
    findings->checked_operators++;
    if (findings->inexact ||
        tn_same_bits(node->outputs[0]->type.dtype, expected, computed[node->outputs[0]->id], bytes))
        return TENON_OK;
    findings->inexact = tn_arena_format(findings->arena, "the kernel for %s in layer '%s' differs from the reference",
                                        tn_op_name(node->op), node->layer->name);
    return findings->inexact ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_check_integer_nodes(const tn_graph *fused, const tn_watch_list *values, const tn_watched *shown,
                                    tenon_findings *findings, tenon_error *error)
{
    tn_reach *reaches;
    TN_TRY(tn_find_reaches(fused, findings->arena, &reaches, error));
    const void **computed = TN_NEW(findings->arena, const void *, fused->value_count);
    if (!computed)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < values->count; i++)
        computed[values->items[i]->id] = shown->data[i];
    tenon_status status = TENON_OK;
    for (size_t i = 0; i < fused->nodes.count && status == TENON_OK; i++) {
        tn_arena scratch = {0};
        if (can_check(fused->nodes.items[i], fused, reaches))
            status = check_node(fused->nodes.items[i], shown->variables, computed, &scratch, findings, error);
        tn_arena_free(&scratch);
    }
    return status;
}
