#include "compiler/graph/regions.h"
#include "compiler/quantize/quantizer.h"

#include <stdlib.h>

bool tn_is_quantized_graph(const tn_graph *graph)
{
    return tn_graph_has(graph, TN_OP_QUANTIZE) || tn_graph_has(graph, TN_OP_DEQUANTIZE) ||
           tn_graph_has(graph, TN_OP_RELABEL);
}

tenon_status tn_require_float_graph(const tn_graph *graph, tenon_error *error)
{
    if (tn_is_quantized_graph(graph))
        return tn_fail(error, TENON_BAD_MODEL,
                       "the model is already quantised; compile it without --calibration, or quantise the float "
                       "model that it came from");
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        if (tn_is_marker(node))
            return tn_fail(error, TENON_UNSUPPORTED,
                           "%.200s '%.1000s': a loop or a branch that is decided at run time cannot be quantised",
                           node->layer->kind, node->layer->name);
    }
    return TENON_OK;
}

static tenon_status keep_named_layer(tn_builder *b, const char *name, bool *kept_float)
{
    const tn_graph *graph = b->graph;
    bool listed = false, found = false;
    for (size_t i = 0; i < graph->layers.count; i++)
        listed |= strcmp(graph->layers.items[i]->name, name) == 0;
    if (!listed)
        return tn_fail(b->error, TENON_BAD_MODEL,
                       "--keep-float '%.200s': the model has no such layer; 'tenon inspect' lists them", name);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        if (strcmp(node->layer->name, name) == 0)
            found = kept_float[node->outputs[0]->id] = true;
    }
    if (!found)
        return tn_fail(b->error, TENON_BAD_MODEL,
                       "--keep-float '%.200s': this layer was removed, or merged into a neighbour; name the "
                       "convolution or dense layer beside it",
                       name);
    return TENON_OK;
}

/* Some detectors turn centres and sizes into corners with a 4 x 4 product, and 8 bits are too few for a position. */
static void keep_corners_float(const tn_node *suppress, bool *kept_float)
{
    const tn_node *node = suppress->inputs[TN_SUPPRESS_BOXES]->producer;
    while (node && tn_role_of(node) == TN_ROLE_MOVEMENT)
        node = node->inputs[0]->producer;
    if (node && node->op == TN_OP_MATMUL && tn_same_shape(&node->inputs[1]->type.shape, &TN_SHAPE(4, 4)))
        kept_float[node->outputs[0]->id] = true;
}

static void note_decisions(tn_builder *b, const tn_quantizer *q, const bool *named)
{
    bool any_product = false;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        uint32_t id = stage->node->outputs[0]->id;
        const tn_layer *layer = stage->node->layer;
        any_product |= stage->role == TN_ROLE_PRODUCT;
        if (q->kept_float[id] && !named[id])
            tn_note(b, "%s '%s' stays in float, to reach %g dB", layer->kind, layer->name, q->settings->min_sqnr);
        if (q->tensors[id].unlike_parts)
            tn_note(b, "%s '%s' joins values of unlike ranges, %s", layer->kind, layer->name,
                    q->tensors[id].quantized ? "and the layer that reads them rounds all to one scale; name "
                                               "that layer with --keep-float if the small ones matter"
                                             : "which one scale cannot serve, so it stays in float32");
    }
    if (!any_product)
        tn_note(b, "no convolution or dense layer was quantised");
}

static void note_float_port(tn_builder *b, const tn_quantizer *q, const char *kind, const tn_port *port)
{
    const tn_value *value = port->value;
    if (q->settings->io_type && value->type.dtype == TENON_FLOAT32 && tn_tensor_of(q, value)->whole_numbers)
        tn_note(b, "%s '%s' holds whole numbers or is compared exactly, so it stays float32", kind, port->name);
}

static tenon_status note_ports(tn_builder *b, tn_quantizer *q)
{
    for (size_t i = 0; i < q->graph->inputs.count; i++) {
        const tn_port *port = &q->graph->inputs.items[i];
        bool blank;
        TN_TRY(tn_is_blank_input(q, i, &blank));
        if (blank)
            tn_note(b,
                    "every calibration sample for input '%s' is blank or constant, so other values may be clipped; "
                    "calibrate on samples like those that the model will see",
                    port->name);
        note_float_port(b, q, "input", port);
    }
    for (size_t i = 0; i < q->graph->outputs.count; i++)
        note_float_port(b, q, "output", &q->graph->outputs.items[i]);
    return TENON_OK;
}

/* `named` and `kept_float` are zeroed, with a place for each value. */
static tenon_status quantize(tn_quantizer *q, tn_graph *graph, bool *named, bool *kept_float)
{
    tn_builder b = {.graph = graph, .error = q->error};
    for (size_t i = 0; i < q->settings->keep_float.count; i++)
        TN_TRY(keep_named_layer(&b, q->settings->keep_float.items[i], named));
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == TN_OP_SUPPRESS)
            keep_corners_float(graph->nodes.items[n], named);
    memcpy(kept_float, named, graph->value_count * sizeof *named);
    if (q->settings->min_sqnr > 0)
        TN_TRY(tn_keep_sensitive_layers(q, kept_float));
    TN_TRY(tn_plan_quantization(q));
    if (q->settings->chosen_ranges)
        TN_TRY(tn_write_ranges(q, q->settings->chosen_ranges));
    note_decisions(&b, q, named);
    TN_TRY(note_ports(&b, q));
    TN_TRY(b.status);
    return tn_emit_graph(q, graph);
}

tenon_status tn_quantize_graph(tn_graph *graph, const tn_quantize_settings *settings, const tn_calibration_set *samples,
                               const tn_quantize_host *host, tenon_error *error)
{
    tn_graph_sweep(graph);
    size_t count = graph->value_count;
    bool *flags = calloc(2 * count + 1, sizeof *flags);
    if (!flags)
        return tn_out_of_memory(error);
    tn_quantizer q = {.graph = graph,
                      .settings = settings,
                      .samples = samples,
                      .host = host,
                      .kept_float = flags + count,
                      .sample_count = samples->count,
                      .error = error};
    tenon_status status = quantize(&q, graph, flags, flags + count);
    tn_arena_free(&q.arena);
    free(flags);
    return status;
}
