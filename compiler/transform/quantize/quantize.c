#include "compiler/transform/quantize/check.h"

const char *const tn_activations_names[] = {"auto", "int8", "int16", "dynamic", "float"};
const char *const tn_weights_names[] = {"int8", "int4", "float16"};

tenon_status tn_settle_formats(tn_quantize_settings *settings, bool has_data, tenon_error *error)
{
    const tn_weights weights = settings->weights;
    if (settings->activations == TN_ACTIVATIONS_AUTO && weights && (!has_data || weights == TN_WEIGHTS_FLOAT16))
        settings->activations = TN_ACTIVATIONS_FLOAT;
    else if (settings->activations == TN_ACTIVATIONS_AUTO && weights == TN_WEIGHTS_INT4)
        settings->activations = TN_ACTIVATIONS_DYNAMIC;
    const tn_activations activations = settings->activations;
    if ((weights == TN_WEIGHTS_FLOAT16 && activations != TN_ACTIVATIONS_FLOAT) ||
        (weights == TN_WEIGHTS_INT4 && activations == TN_ACTIVATIONS_INT16))
        return tn_fail(error, TENON_BAD_MODEL,
                       "no kernel multiplies %s weights by %s activations; use --weights int8, or --activations float",
                       tn_weights_names[weights - 1], tn_activations_names[activations]);
    if (!has_data && (settings->input_type || settings->output_type) && !tn_needs_ranges(activations))
        return tn_fail(error, TENON_BAD_MODEL, "integer inputs and outputs need ranges; add --calibration");
    if (!has_data && settings->has_min_sqnr && !tn_needs_ranges(activations))
        return tn_fail(error, TENON_BAD_MODEL, "--min-sqnr needs samples to measure on; add --calibration");
    return TENON_OK;
}

static bool is_size_of_input(const tn_graph *graph, int64_t size)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i].value->type.shape.rank; axis++)
            if (graph->inputs.items[i].value->type.shape.dims[axis] == size)
                return true;
    return false;
}

/* Fitting and checking each take only some of the samples, and a cache that had missed the others would not fit them.
 */
static tenon_status refuse_growth(const tn_graph *graph, const tn_value *state, tenon_error *error)
{
    for (int axis = 0; axis < state->type.shape.rank; axis++) {
        int64_t size = state->type.shape.dims[axis];
        if (tn_is_open(size) && !is_size_of_input(graph, size))
            return tn_fail(error, TENON_UNSUPPORTED,
                           "the state '%.200s' has a size of its own, %s, so it cannot be calibrated; run 'tenon "
                           "quantize' without --feed, on samples of that input too, and give --feed when you compile "
                           "the result",
                           state->name ? state->name : "", tn_size_text(size).text);
    }
    return TENON_OK;
}

tenon_status tn_require_float_graph(const tn_graph *graph, bool has_samples, tenon_error *error)
{
    if (tn_is_quantized_graph(graph))
        return tn_fail(error, TENON_BAD_MODEL,
                       "the model is already quantised; give it no quantisation options, or quantise the float "
                       "model that it came from");
    for (size_t i = 0; has_samples && i < graph->states.count; i++)
        TN_TRY(refuse_growth(graph, graph->states.items[i].current, error));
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

/* `kept_float` is zeroed, with a place for each value. */
static tenon_status quantize(tn_quantizer *q, tn_graph *graph, bool *kept_float, tn_buffer *report)
{
    tn_builder b = {.graph = graph, .error = q->error};
    for (size_t i = 0; i < q->settings->keep_float.count; i++)
        TN_TRY(keep_named_layer(&b, q->settings->keep_float.items[i], kept_float));
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == TN_OP_SUPPRESS)
            keep_corners_float(graph->nodes.items[n], kept_float);
    q->kept_float = kept_float;
    tn_outcome outcome = {0};
    TN_TRY(tn_plan_quantization(q, &b, &outcome));
    if (q->settings->chosen_ranges)
        TN_TRY(tn_write_ranges(q, q->settings->chosen_ranges));
    tn_report_outcome(q, &outcome, &b, report);
    TN_TRY(report->failed ? tn_out_of_memory(q->error) : b.status);
    return tn_emit_graph(q, graph);
}

tenon_status tn_quantize_graph(tn_graph *graph, const tn_quantize_settings *settings, const tn_calibration_set *samples,
                               const tn_quantize_host *host, tn_buffer *report, tenon_error *error)
{
    tn_graph_sweep(graph);
    tn_quantizer q = {.graph = graph, .settings = settings, .samples = samples, .host = host, .error = error};
    bool *kept_float = TN_NEW(&q.arena, bool, graph->value_count);
    tenon_status status = kept_float ? quantize(&q, graph, kept_float, report) : tn_out_of_memory(error);
    tn_arena_free(&q.arena);
    return status;
}
