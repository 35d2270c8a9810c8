#include "compiler/graph/builder.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/open_bundle.h"
#include "compiler/pipeline/simulate/pair.h"
#include "compiler/transform/passes/passes.h"

#include <math.h>
#include <stdio.h>

/* ---- States ---- */

static size_t find_port(const tn_port *ports, size_t count, const char *prefix, size_t number)
{
    char name[48];
    (void)snprintf(name, sizeof name, "%s%zu", prefix, number);
    size_t index = 0;
    while (index < count && strcmp(ports[index].name, name) != 0)
        index++;
    return index;
}

static void remove_port(tn_port *ports, size_t *count, size_t index)
{
    memmove(ports + index, ports + index + 1, (--*count - index) * sizeof *ports);
}

/* Tenon writes states to ONNX as ports. As states again, they go from sample to sample like the float model's. */
static tenon_status restore_states(tn_graph *graph, size_t count, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    for (size_t i = 0; i < count; i++) {
        size_t input = find_port(graph->inputs.items, graph->inputs.count, "state_", i);
        size_t output = find_port(graph->outputs.items, graph->outputs.count, "next_state_", i);
        if (output == graph->outputs.count)
            break;
        if (input == graph->inputs.count)
            return tn_fail(
                error, TENON_UNSUPPORTED,
                "its state_%zu does not start at zero; simulate the bundle from 'tenon compile --calibration' instead",
                i);
        tn_state state = {.current = graph->inputs.items[input].value, .next = graph->outputs.items[output].value};
        const tn_type *type = &state.current->type;
        bool is_open = tn_open_axes_of(&type->shape);
        if (!tn_same_type(type, &(tn_type){state.next->type.dtype, is_open ? type->shape : state.next->type.shape,
                                           state.next->type.quant}) ||
            type->shape.rank != state.next->type.shape.rank)
            break;
        state.initial = tn_filled(&b, type->dtype, is_open ? TN_SCALAR : type->shape, 0);
        TN_TRY(b.status);
        if (!TN_PUSH(&graph->arena, &graph->states, state))
            return tn_out_of_memory(error);
        remove_port(graph->inputs.items, &graph->inputs.count, input);
        remove_port(graph->outputs.items, &graph->outputs.count, output);
    }
    tn_graph_sweep(graph);
    return TENON_OK;
}

/* ---- Detectors ---- */

static bool find_quantized_boxes(const tn_model_pair *pair, tenon_port *boxes)
{
    const tn_simulated_model *m = &pair->quantized;
    if (m->graph)
        return tn_describe_boxes(m->graph, boxes);
    for (size_t i = 0; tenon_model_output(m->build.model, i); i++)
        if ((*boxes = *tenon_model_output(m->build.model, i)).holds_boxes)
            return true;
    return false;
}

/* False if the quantised model has none. */
static bool share_decoder(tn_model_pair *pair)
{
    tn_decode_request *request = &pair->original.compilation.options.boundary.decode;
    tenon_port boxes;
    request->needs_heads = true;
    if (!find_quantized_boxes(pair, &boxes))
        return false;
    tn_decode_like(request, &boxes);
    return true;
}

static void show_heads(tn_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].is_head = false;
}

static tenon_status decode_and_build(tn_graph *graph, uint32_t threads, tn_probe *build, tenon_error *error)
{
    TN_TRY(tn_append_decoding(graph, error));
    tn_drop_heads(graph);
    TN_TRY(tn_widen_float16(graph, error));
    TN_TRY(tn_optimize(graph, error));
    return tn_start_probe(build, graph, NULL, 0, NULL, threads, error);
}

/* The raw head takes memory, and the threshold for mAP takes time, that the deployed model does not need. */
static tenon_status build_as_deployed(tn_simulated_model *m, uint32_t threads, tenon_error *error)
{
    tn_graph copy = {0};
    tenon_status status = tn_graph_copy(&m->compilation.graph, NULL, 0, &copy, error);
    copy.decoding = m->compilation.graph.decoding;
    if (status == TENON_OK)
        status = decode_and_build(&copy, threads, &m->deployed, error);
    tn_graph_free(&copy);
    return tn_name_failure(status, m->compilation.label, error);
}

/* The heads stay as outputs if both models have them, since boxes cannot be compared number by number. */
static tenon_status decode_both(tn_model_pair *pair, tenon_error *error)
{
    const tenon_options *options = pair->options;
    tn_compilation *both[] = {&pair->original.compilation, &pair->quantized.compilation};
    tenon_port ours, theirs;
    if (!tn_describe_boxes(&both[0]->graph, &ours))
        return TENON_OK;
    if (!find_quantized_boxes(pair, &theirs))
        return tn_fail(error, TENON_BAD_MODEL,
                       "%s: it gives no boxes, but the float model does; make it with --decode %s", both[1]->label,
                       ours.decoder);
    if (strcmp(ours.decoder, theirs.decoder) != 0 || ours.min_score != theirs.min_score ||
        ours.max_iou != theirs.max_iou || ours.dims[1] != theirs.dims[1])
        return tn_fail(
            error, TENON_BAD_MODEL,
            "%s: its decoder and thresholds are built in; leave those options out, or make it again with them",
            both[1]->label);
    bool have_heads = both[0]->graph.decoding && both[1]->graph.decoding;
    bool wants_all = (options->labels_dir || options->labels_json) && !options->boundary.decode.has_min_score;
    pair->min_score = ours.min_score;
    pair->scored_from = have_heads && wants_all ? fminf(TN_MIN_SCORE_FOR_MAP, ours.min_score) : ours.min_score;
    for (size_t i = 0; i < TN_COUNT(both); i++) {
        tn_graph *graph = &both[i]->graph;
        if (have_heads) {
            TN_TRY(build_as_deployed(i ? &pair->quantized : &pair->original, tn_thread_count(options), error));
            tn_set_planned_score(graph, pair->scored_from);
        }
        TN_TRY(tn_name_failure(tn_append_decoding(graph, error), both[i]->label, error));
        if (have_heads)
            show_heads(graph);
        tn_drop_heads(graph);
    }
    return TENON_OK;
}

/* ---- Importing the two ---- */

static tenon_status open_bundle(tn_model_pair *pair, const char *path, tenon_error *error)
{
    const tenon_options *options = pair->options;
    tn_probe *build = &pair->quantized.build;
    pair->quantized.compilation.label = path;
    TN_TRY(tn_open_bundle(path, options, &build->bundle, error));
    if (!options->given.model_id && tenon_bundle_model_count(build->bundle) != 1)
        return tn_fail(error, TENON_BAD_DATA, "%s: the bundle has several models; choose one with --model-id", path);
    TN_TRY(tn_select_model(path, build->bundle, options, &build->model, error));
    tenon_instance_options settings = {.struct_size = sizeof settings, .threads = tn_thread_count(options)};
    return tenon_instance_create_within(build->bundle, &settings, &options->limits, &build->instance, error);
}

/* The options describe the float model. A quantised one made from it has their shapes, constants and outputs built in,
 * but one from another tool may need them too. */
static tenon_status import_quantized(tn_compilation *c, const char *path, const tenon_options *options,
                                     tenon_error *error)
{
    *c = tn_start_compilation(path, &(tenon_options){.limits = options->limits, .max_length = options->max_length});
    c->options.boundary.decode = options->boundary.decode;
    c->options.boundary.decode.needs_heads = true;
    c->options.boundary.decode.has_labels = true; /* the float model guesses any names, and says so */
    tenon_options_on_warning(&c->options, options->on_warning, options->warning_user);
    TN_TRY(tn_compile_through(c, TN_READ_MODEL, error));
    tn_compilation described = tn_compile_again(c);
    tenon_options *same = &described.options;
    same->signature = options->signature;
    same->shapes = options->shapes;
    same->sizes = options->sizes;
    same->boundary.feeds = options->boundary.feeds;
    same->constants = options->constants;
    same->boundary.outputs = options->boundary.outputs;
    bool differs = same->signature || same->shapes.count || same->sizes.count || same->boundary.feeds.count ||
                   same->constants.count || same->boundary.outputs.count;
    tenon_status status = differs ? tn_compile_through(&described, TN_SET_PORTS, error) : TENON_BAD_MODEL;
    if (status == TENON_OK) {
        c->graph = described.graph;
        c->next = described.next;
        described.graph = (tn_graph){0};
        tn_close_source(c);
    }
    tn_end_compilation(&described);
    return status == TENON_NO_MEMORY ? status : tn_compile_through(c, TN_SET_PORTS, error);
}

/* The float model takes from the quantised one the sizes that its file leaves open. */
static tenon_status share_input_sizes(tn_model_pair *pair, tenon_error *error)
{
    const tn_simulated_model *m = &pair->quantized;
    size_t count = m->graph ? m->graph->inputs.count : tenon_model_describe(m->build.model)->input_count;
    tenon_port *ports = TN_NEW(&pair->arena, tenon_port, count);
    if (!ports)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        ports[i] = m->graph ? tn_public_port(&m->graph->inputs.items[i]) : *tenon_model_input(m->build.model, i);
    pair->original.compilation.bindings = (tn_bindings){.known_inputs = ports, .known_input_count = count};
    return TENON_OK;
}

static tenon_status import_both(tn_model_pair *pair, const char *float_path, const char *quantized_path,
                                tenon_error *error)
{
    const tenon_options *options = pair->options;
    tn_compilation *original = &pair->original.compilation, *quantized = &pair->quantized.compilation;
    *original = tn_start_compilation(float_path, options);
    TN_TRY(tn_compile_through(original, TN_READ_MODEL, error));
    pair->quantized.graph = tn_is_bundle_file(quantized_path, &options->limits) ? NULL : &quantized->graph;
    TN_TRY(pair->quantized.graph ? import_quantized(quantized, quantized_path, options, error)
                                 : open_bundle(pair, quantized_path, error));
    TN_TRY(share_input_sizes(pair, error));
    bool is_detector = share_decoder(pair);
    TN_TRY(tn_complete_preprocessing(pair, is_detector, error));
    TN_TRY(tn_compile_through(original, TN_SET_PORTS, error));
    if (!pair->quantized.graph)
        return decode_both(pair, error);
    TN_TRY(tn_name_failure(restore_states(&quantized->graph, original->graph.states.count, error), quantized->label,
                           error));
    TN_TRY(tn_compile_through(quantized, TN_OPTIMIZE, error));
    return decode_both(pair, error);
}

/* Quantises the model as the config says, and takes the file's simulator images if there are no other inputs. */
static tenon_status import_by_config(tn_model_pair *pair, const char *float_path, tenon_error *error)
{
    tn_compilation *original = &pair->original.compilation, *c = &pair->quantized.compilation;
    *c = tn_start_compilation(float_path, pair->options);
    c->quantizes = c->keeps_file = true;
    pair->quantized.graph = &c->graph;
    TN_TRY(tn_compile_through(c, TN_APPLY_CONFIG, error));
    if (!pair->operand_count) {
        TN_TRY(tn_name_failure(tn_choose_kneron_samples(&c->config, &c->graph, &pair->operands, error),
                               c->config.file.path, error));
        pair->operand_count = c->graph.inputs.count;
    }
    *original = tn_compile_again(c);
    TN_TRY(tn_compile_through(original, TN_SET_PORTS, error));
    tn_close_source(c);
    TN_TRY(tn_compile_through(c, TN_QUANTIZE, error));
    TN_TRY(decode_both(pair, error));
    return tn_compile_through(c, TN_ROUND_TRIP, error);
}

/* ---- Building them ---- */

static tenon_status build(tn_simulated_model *m, const tn_graph *graph, uint32_t threads, tenon_error *error)
{
    if (graph)
        TN_TRY(tn_name_failure(tn_start_probe(&m->build, graph, NULL, 0, NULL, threads, error), m->compilation.label,
                               error));
    m->info = tenon_model_describe(m->build.model);
    return TENON_OK;
}

/* A bundle whose weights alone are rounded shows that only by their size. */
static bool is_quantized(const tn_model_pair *pair)
{
    const tn_simulated_model *m = &pair->quantized;
    if (m->graph)
        return tn_is_quantized_graph(m->graph) || tn_graph_has(m->graph, TN_OP_DECOMPRESS);
    return m->info->reproducible || m->info->weight_bytes < pair->original.info->weight_bytes / 4 * 3;
}

tenon_status tn_open_model_pair(tn_model_pair *pair, const char *float_path, const char *quantized_path,
                                tenon_error *error)
{
    const tenon_options *options = pair->options;
    tn_simulated_model *original = &pair->original, *quantized = &pair->quantized;
    if (options->config && quantized_path)
        return tn_fail(error, TENON_BAD_ARGUMENT, "give either a quantised model or the option 'config', not both");
    if (!options->config && (!float_path || !quantized_path))
        return tn_fail(error, TENON_BAD_ARGUMENT, "give a float model and a quantised one, or the option 'config'");
    TN_TRY(options->config ? import_by_config(pair, float_path, error)
                           : import_both(pair, float_path, quantized_path, error));
    if (quantized->graph && (options->key_file || options->key_config || options->given.model_id))
        return tn_fail(error, TENON_BAD_ARGUMENT, "a key and --model-id are for a bundle, but none was given");

    tn_graph_sweep(&original->compilation.graph);
    /* Layers are compared in float32, as they are computed. */
    TN_TRY(tn_name_failure(tn_widen_float16(&original->compilation.graph, error), original->compilation.label, error));
    original->graph = &original->compilation.graph;
    TN_TRY(tn_graph_copy(original->graph, NULL, 0, &pair->optimized, error));
    TN_TRY(tn_name_failure(tn_optimize(&pair->optimized, error), original->compilation.label, error));
    TN_TRY(build(original, &pair->optimized, tn_thread_count(options), error));
    TN_TRY(build(quantized, quantized->graph, tn_thread_count(options), error));
    pair->unquantized = !is_quantized(pair);
    if (pair->unquantized)
        tn_report_warning(options, "the second model is not quantised; the float model comes first");
    TN_TRY(tn_name_failure(tn_pair_models_ports(pair, error), quantized->compilation.label, error));
    return tn_open_pair_samples(pair, error);
}

void tn_close_model_pair(tn_model_pair *pair)
{
    tn_close_sample_set(&pair->samples);
    tn_graph_free(&pair->optimized);
    tn_end_probe(&pair->original.deployed);
    tn_end_probe(&pair->quantized.deployed);
    tn_end_probe(&pair->original.build);
    tn_end_probe(&pair->quantized.build);
    tn_end_compilation(&pair->original.compilation);
    tn_end_compilation(&pair->quantized.compilation);
    tn_arena_free(&pair->arena);
}
