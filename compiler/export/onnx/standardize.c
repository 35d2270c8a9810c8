#include "compiler/export/onnx/export.h"
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/rewrite.h"

/* ---- States ---- */

static void expose_state(tn_builder *b, const tn_state *state, size_t index)
{
    tn_graph *graph = b->graph;
    tn_port input = {.name = state->input_name, .value = state->current};
    const char *next = state->output_name;
    if (!input.name) {
        input.name = tn_arena_format(&graph->arena, "state_%zu", index);
        next = tn_arena_format(&graph->arena, "next_state_%zu", index);
    }
    if (!input.name || !next || !TN_PUSH(&graph->arena, &graph->inputs, input)) {
        tn_reject_for_memory(b);
        return;
    }
    tn_add_output(b, next, state->next);
}

static void freeze_state(tn_builder *b, const tn_state *state)
{
    if (!tn_open_axes_of(&state->current->type.shape)) {
        state->current->data = state->initial->data;
        state->current->block = state->initial->block;
        return;
    }
    tn_value *zeros = tn_broadcast(b, state->initial, state->current->type.shape);
    if (!zeros)
        return;
    tn_node **nodes = b->graph->nodes.items;
    memmove(nodes + 1, nodes, (b->graph->nodes.count - 1) * sizeof(tn_node *));
    nodes[0] = state->current->producer = zeros->producer;
    nodes[0]->outputs[0] = state->current;
}

/* States that become ports also stay listed, for their initial values. */
static tenon_status remove_states(tn_graph *graph, bool state_ports, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    size_t count = graph->states.count, own_count = 0;
    for (size_t i = 0; i < count; i++) {
        own_count += !graph->states.items[i].input_name;
        if (state_ports)
            expose_state(&b, &graph->states.items[i], i);
        else
            freeze_state(&b, &graph->states.items[i]);
    }
    if (own_count && state_ports)
        tn_note(&b,
                "ONNX has no state, so the model's %zu became inputs state_N and outputs next_state_N: feed each "
                "run's outputs to the next, starting from zeros or the input's default",
                own_count);
    if (count > own_count && state_ports)
        tn_note(&b,
                "ONNX has no state, so the inputs and outputs that --feed joins stay in the file, after the others");
    if (count && !state_ports)
        tn_note(&b, "ONNX has no state, so every run starts from the model's initial one; --states ports makes it "
                    "inputs and outputs");
    if (!state_ports)
        graph->states.count = 0;
    tn_graph_sweep(graph);
    return b.status;
}

/* ---- What older opsets cannot say ---- */

static bool is_16_bit(const tn_value *value)
{
    return tenon_dtype_size(value->type.dtype) == 2;
}

typedef struct requirement {
    int opset;
    const char *feature;
} requirement;

static requirement requirement_of(const tn_node *node)
{
    if (node->op == TN_OP_ELEMENTWISE) {
        const tn_onnx_function *onnx = &tn_function_definition_of(node->attrs.elementwise.function)->onnx;
        if (onnx->bitwise && node->outputs[0]->type.dtype != TENON_BOOL)
            return (requirement){18, "a bitwise operation"};
        if (onnx->opset && !tn_has_formula(node->attrs.elementwise.function))
            return (requirement){onnx->opset, onnx->op_type};
    }
    if (node->op == TN_OP_RESHAPE && tn_needs_allow_zero(node))
        return (requirement){14, "this reshape of a tensor that may be empty"};
    if (node->op == TN_OP_SCATTER_ND && node->attrs.scatter != TN_SCATTER_REPLACE)
        return (requirement){node->attrs.scatter >= TN_SCATTER_MIN ? 18 : 16, "a scatter that combines values"};
    if ((node->op == TN_OP_QUANTIZE && is_16_bit(node->outputs[0])) ||
        (node->op == TN_OP_DEQUANTIZE && is_16_bit(node->inputs[0])))
        return (requirement){TN_BLOCKS_OPSET, "16-bit quantisation"};
    if (node->op == TN_OP_DECOMPRESS && node->inputs[1])
        return (requirement){TN_BLOCKS_OPSET, "weights that are quantised in blocks"};
    return (requirement){TN_OLDEST_EXPORT_OPSET, ""};
}

/* Raises the opset to what the nodes need, unless the user chose it. */
static tenon_status choose_opset(const tn_graph *graph, bool is_chosen, int *opset, tenon_error *error)
{
    requirement highest = {0};
    const tn_layer *layer = NULL;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        requirement needed = requirement_of(graph->nodes.items[n]);
        if (needed.opset > highest.opset) {
            highest = needed;
            layer = graph->nodes.items[n]->layer;
        }
    }
    if (highest.opset > TN_NEWEST_EXPORT_OPSET)
        return tn_fail(error, TENON_UNSUPPORTED, "%s needs opset %d, and Tenon writes up to %d", highest.feature,
                       highest.opset, TN_NEWEST_EXPORT_OPSET);
    if (!is_chosen && highest.opset > *opset)
        *opset = highest.opset;
    if (highest.opset <= *opset)
        return TENON_OK;
    tn_set_error(error, TENON_UNSUPPORTED, "opset %d cannot express %s; use --opset %d or later", *opset,
                 highest.feature, highest.opset);
    tn_blame_layer(error, layer);
    return TENON_UNSUPPORTED;
}

/* ---- Nodes ---- */

typedef tn_value *expansion(tn_builder *b, const tn_node *node, int opset);

static tn_value *expand_normalize(tn_builder *b, const tn_node *node, int opset)
{
    bool along_last = node->attrs.normalize.axis == node->inputs[0]->type.shape.rank - 1;
    return opset >= 17 && node->attrs.normalize.center && along_last ? NULL : tn_unroll_normalize(b, node);
}

/* ONNX's own Attention needs opset 23. */
static tn_value *expand_attention(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    return tn_unroll_attention(b, node);
}

static tn_value *expand_rounding(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    return tn_unroll_round_blocks(b, node);
}

static tn_value *widen_indices(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    if (node->inputs[1]->type.dtype == TENON_INT64)
        return NULL;
    tn_value *indices = tn_cast(b, node->inputs[1], TENON_INT64);
    return node->op == TN_OP_GATHER_ND
               ? tn_gather_nd(b, node->inputs[0], indices)
               : tn_scatter_nd(b, node->inputs[0], indices, node->inputs[2], node->attrs.scatter);
}

static expansion *const expansions[TN_OP_COUNT] = {
    [TN_OP_ELEMENTWISE] = tn_expand_function,
    [TN_OP_NORMALIZE] = expand_normalize,
    [TN_OP_ATTENTION] = expand_attention,
    [TN_OP_ROUND_BLOCKS] = expand_rounding,
    [TN_OP_PAD] = tn_expand_pad,
    [TN_OP_CONV] = tn_expand_conv,
    [TN_OP_POOL] = tn_expand_pool,
    [TN_OP_RESIZE] = tn_expand_resize,
    [TN_OP_CONV_TRANSPOSE] = tn_expand_conv_transpose,
    [TN_OP_GATHER_ND] = widen_indices,
    [TN_OP_SCATTER_ND] = widen_indices,
};

static bool replace(tn_builder *b, const tn_node *node, tn_value **results, void *opset)
{
    /* Types come first, so that a float16 formula is rounded once. */
    if (tn_change_type(b, node, results))
        return true;
    if (node->op == TN_OP_RECURRENT)
        return tn_expand_recurrent(b, node, results);
    results[0] = expansions[node->op] ? expansions[node->op](b, node, *(const int *)opset) : NULL;
    return results[0] != NULL;
}

tenon_status tn_standardize(tn_graph *graph, int *opset, bool state_ports, tenon_error *error)
{
    TN_TRY(remove_states(graph, state_ports, error));
    bool is_chosen = *opset != 0;
    if (!is_chosen)
        *opset = TN_USUAL_EXPORT_OPSET;
    TN_TRY(choose_opset(graph, is_chosen, opset, error));
    TN_TRY(tn_rewrite_fully(graph, replace, opset, error));
    TN_TRY(choose_opset(graph, is_chosen, opset, error)); /* for the new nodes */
    return tn_arrange_dequantization(graph, *opset, error);
}
