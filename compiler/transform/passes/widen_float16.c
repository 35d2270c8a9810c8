/* Computes a float16 model in float32, as ONNX Runtime does on a CPU. Each float16 result gets a float32 twin, which
 * is what later layers read. So numbers are rounded only where they have to be float16: in an output, a state or a
 * value that a loop or a branch carries, and between two of the model's own casts. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/rules.h"

#include <stdlib.h>

typedef struct widening {
    uint32_t source_count; /* values with higher ids are made by this pass */
    tn_value **twins;      /* by id, for the source's values that also stay as they are */
} widening;

static bool is_half(const tn_value *value)
{
    return value && value->type.dtype == TENON_FLOAT16;
}

/* Whether it is the result of a layer that now computes in float32. */
static bool is_narrowed(const widening *w, const tn_value *value)
{
    return is_half(value) && value->id >= w->source_count && tn_producer(value, TN_OP_CAST);
}

static tn_value *twin_of(tn_builder *b, widening *w, tn_value *value)
{
    if (is_narrowed(w, value))
        return value->producer->inputs[0];
    if (value->id >= w->source_count)
        return tn_cast(b, value, TENON_FLOAT32);
    tn_value *twin = w->twins[value->id] ? w->twins[value->id] : tn_cast(b, value, TENON_FLOAT32);
    if (twin && twin->data) /* any other cast belongs to the region that it is made in */
        w->twins[value->id] = twin;
    return twin;
}

/* Reports and the quantiser's options know a tensor by its name. */
static tn_value *named_after(tn_value *twin, const tn_value *value)
{
    if (twin && !twin->name)
        twin->name = value->name;
    return twin;
}

static bool widen_cast(tn_builder *b, widening *w, const tn_node *node, tn_value **results)
{
    tn_value *x = node->inputs[0], *result = node->outputs[0];
    if (is_narrowed(w, x))
        results[0] = tn_cast(b, twin_of(b, w, x), result->type.dtype);
    else if (is_half(result))
        w->twins[result->id] = tn_cast(b, x, TENON_FLOAT32);
    return results[0];
}

static bool widen(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    widening *w = context;
    if (node->op == TN_OP_CAST)
        return widen_cast(b, w, node, results);
    bool reads_halves = false, reads_narrowed = false, reads_twins = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *x = node->inputs[i];
        reads_halves |= is_half(x);
        reads_narrowed |= is_narrowed(w, x);
        reads_twins |= is_half(x) && !x->data && x->id < w->source_count && w->twins[x->id];
    }
    /* A copy of numbers that really are float16 stays, so a table of embeddings keeps its size. */
    const tn_op_definition *definition = tn_definition(node->op);
    bool stays = definition->only_copies && definition->only_copies(node) && !reads_narrowed;
    if (!reads_halves || (stays && !reads_twins) || node->op == TN_OP_TRIM)
        return false;

    tn_value **inputs = tn_value_list(b, node->input_count);
    for (int i = 0; inputs && i < node->input_count; i++)
        inputs[i] = is_half(node->inputs[i]) ? twin_of(b, w, node->inputs[i]) : node->inputs[i];
    if (!inputs || !tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results))
        return false;
    if (stays) {
        w->twins[node->outputs[0]->id] = named_after(results[0], node->outputs[0]);
        return false;
    }
    for (int i = 0; i < node->output_count; i++)
        results[i] = tn_cast(b, named_after(results[i], node->outputs[i]), node->outputs[i]->type.dtype);
    return true;
}

tenon_status tn_widen_float16(tn_graph *graph, tenon_error *error)
{
    widening w = {graph->value_count, calloc((size_t)graph->value_count + 1, sizeof(tn_value *))};
    tenon_status status = w.twins ? tn_rewrite(graph, widen, &w, error) : tn_out_of_memory(error);
    free(w.twins);
    return status;
}
