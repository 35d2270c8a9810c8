#include "compiler/compat/neo.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/simulate_pair.h"
#include "compiler/transform/passes/passes.h"

#include <stdio.h>

static tenon_status start_instance(const tenon_model *model, tn_simulated_model *m, tenon_error *error)
{
    m->model = model;
    m->info = tenon_model_describe(model);
    return tenon_instance_create_within(m->bundle, NULL, m->limits, &m->instance, error);
}

static tenon_status start_bundle(const char *path, const tenon_options *options, tn_simulated_model *m,
                                 tenon_error *error)
{
    m->label = path;
    TN_TRY(tn_blame_input(tenon_open_bundle(path, options, &m->bundle, error), NULL, error));
    bool chosen = tn_option_given(options, "model-id");
    if (!chosen && tenon_bundle_model_count(m->bundle) != 1)
        return tn_fail(error, TENON_BAD_DATA, "%s: the bundle has several models; choose one with --model-id", path);
    const tenon_model *model =
        chosen ? tenon_bundle_find_model(m->bundle, options->model_id) : tenon_bundle_model(m->bundle, 0);
    if (!model)
        return tn_fail(error, TENON_BAD_DATA, "%s: no model has the id %u; 'tenon inspect' lists them", path,
                       options->model_id);
    return start_instance(model, m, error);
}

static tenon_status build_model(const tn_graph *graph, tn_simulated_model *m, tenon_error *error)
{
    tenon_status status = tn_bundle_copy(graph, NULL, 0, &m->bytes, error);
    if (status == TENON_OK)
        status =
            tenon_bundle_open_memory(tenon_bytes_data(m->bytes), tenon_bytes_size(m->bytes), NULL, &m->bundle, error);
    TN_TRY(tn_blame_input(status, m->label, error));
    return start_instance(tenon_bundle_model(m->bundle, 0), m, error);
}

static tenon_status open_original(const char *path, const tenon_options *options, tn_model_pair *pair,
                                  tenon_error *error)
{
    tn_simulated_model *m = &pair->original;
    TN_TRY(tn_import_model(path, options, &m->loaded, error));
    tn_graph_sweep(&m->loaded.graph);
    m->graph = &m->loaded.graph;
    m->label = m->loaded.label.data;
    TN_TRY(tn_graph_copy(m->graph, NULL, 0, &pair->optimized, error));
    TN_TRY(tn_blame_input(tn_optimize(&pair->optimized, error), m->label, error));
    return build_model(&pair->optimized, m, error);
}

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
        if (!tn_same_type(&state.current->type, &state.next->type))
            break;
        state.initial = tn_filled(&b, state.current->type.dtype, state.current->type.shape, 0);
        TN_TRY(b.status);
        if (!TN_PUSH(&graph->arena, &graph->states, state))
            return tn_out_of_memory(error);
        remove_port(graph->inputs.items, &graph->inputs.count, input);
        remove_port(graph->outputs.items, &graph->outputs.count, output);
    }
    tn_graph_sweep(graph);
    return TENON_OK;
}

static tenon_status load_with_states(const char *path, const tenon_options *options, size_t state_count,
                                     tn_model *model, tenon_error *error)
{
    TN_TRY(tn_import_model(path, options, model, error));
    TN_TRY(tn_blame_input(restore_states(&model->graph, state_count, error), model->label.data, error));
    return tn_optimize_model(model, error);
}

/* The options describe the float model. A quantised one made from it has their shapes, constants and outputs built in,
 * but one from another tool may need them too. */
static tenon_status load_quantized(const char *path, const tenon_options *options, size_t state_count, tn_model *model,
                                   tenon_error *error)
{
    tenon_options same = {.limits = options->limits,
                          .signature = options->signature,
                          .shapes = options->shapes,
                          .constants = options->constants,
                          .outputs = options->outputs};
    if (same.signature || same.shapes.count || same.constants.count || same.outputs.count) {
        tenon_status status = load_with_states(path, &same, state_count, model, error);
        if (status == TENON_OK || status == TENON_NO_MEMORY)
            return status;
        tn_model_free(model);
        *model = (tn_model){0};
    }
    tenon_options plain = {
        .limits = options->limits, .on_warning = options->on_warning, .warning_user = options->warning_user};
    return load_with_states(path, &plain, state_count, model, error);
}

static tenon_status open_quantized(const tn_simulation_job *job, const tenon_options *options, tn_model_pair *pair,
                                   tenon_error *error)
{
    tn_simulated_model *m = &pair->quantized;
    if (!job->quantized && tenon_is_bundle_file(job->quantized_path))
        return start_bundle(job->quantized_path, options, m, error);
    if (options->key_file || options->key_config || tn_option_given(options, "model-id"))
        return tn_fail(error, TENON_BAD_ARGUMENT, "a key and --model-id are for a bundle, but none was given");
    if (!job->quantized)
        TN_TRY(load_quantized(job->quantized_path, options, pair->optimized.states.count, &m->loaded, error));
    const tn_model *model = job->quantized ? job->quantized : &m->loaded;
    m->graph = &model->graph;
    m->label = model->label.data;
    return build_model(m->graph, m, error);
}

tenon_status tn_open_model_pair(const tn_simulation_job *job, const tenon_options *options, tn_model_pair *pair,
                                tenon_error *error)
{
    pair->original.limits = pair->quantized.limits = &options->limits;
    TN_TRY(open_original(job->float_path, options, pair, error));
    TN_TRY(open_quantized(job, options, pair, error));
    pair->unquantized = pair->quantized.graph ? !tn_graph_has(pair->quantized.graph, TN_OP_DEQUANTIZE)
                                              : !tenon_model_describe(pair->quantized.model)->reproducible;
    if (pair->unquantized)
        tn_report_warning(options, "the second model is not quantised; the float model comes first");
    TN_TRY(tn_pair_models_ports(pair, error));
    return tn_open_pair_samples(job, options, pair, error);
}

static void close_model(tn_simulated_model *m)
{
    tenon_instance_destroy(m->instance);
    tenon_bundle_close(m->bundle);
    tenon_bytes_free(m->bytes);
    tn_model_free(&m->loaded);
}

void tn_close_model_pair(tn_model_pair *pair)
{
    for (size_t i = 0; pair->inputs && i < pair->original.info->input_count; i++)
        tenon_samples_close(pair->inputs[i].samples);
    tn_graph_free(&pair->optimized);
    close_model(&pair->original);
    close_model(&pair->quantized);
    tn_arena_free(&pair->arena);
}
