#include "compiler/pipeline/quantize.h"

#include "compiler/base/bytes.h"
#include "compiler/compat/kneron/configure.h"
#include "compiler/compat/neo.h"
#include "compiler/data/operands.h"
#include "compiler/data/samples.h"
#include "compiler/pipeline/probe.h"
#include "compiler/transform/boundary.h"
#include "compiler/transform/quantize/range_file.h"

/* The calibration data, by input. */
typedef struct feed_list {
    size_t count;
    tenon_port *ports;
    const char **paths;
    tenon_samples **samples;
} feed_list;

static tenon_status match_feeds(tn_graph *graph, const tenon_options *options, feed_list *feeds, tenon_error *error)
{
    size_t count = graph->inputs.count;
    if (!count)
        return tn_fail(error, TENON_BAD_MODEL, "the model has no input to calibrate");
    feeds->ports = TN_NEW(&graph->arena, tenon_port, count);
    feeds->paths = TN_NEW(&graph->arena, const char *, count);
    feeds->samples = TN_NEW(&graph->arena, tenon_samples *, count);
    if (!feeds->ports || !feeds->paths || !feeds->samples)
        return tn_out_of_memory(error);
    feeds->count = count;
    for (size_t i = 0; i < count; i++)
        feeds->ports[i] = tn_public_port(&graph->inputs.items[i]);
    if (tn_place_operands((tn_input_list){feeds->ports, count}, options->calibration.items, options->calibration.count,
                          feeds->paths, error) == TENON_OK)
        return TENON_OK;
    tn_prefix_error(error, "--calibration: ");
    return TENON_BAD_MODEL;
}

static tenon_status open_feeds(const feed_list *feeds, const tenon_limits *limits, tenon_error *error)
{
    for (size_t i = 0; i < feeds->count; i++) {
        const tenon_port *port = &feeds->ports[i];
        if (!feeds->paths[i])
            return tn_fail(error, TENON_BAD_MODEL, "input '%s' has no calibration data; add --calibration '%s=PATH'",
                           port->name, port->name);
        TN_TRY(tn_open_data_set(feeds->paths[i], port, limits, &feeds->samples[i], error));
        size_t count = tenon_samples_count(feeds->samples[i]), first = tenon_samples_count(feeds->samples[0]);
        if (count != first)
            return tn_fail(error, TENON_BAD_DATA, "'%s' holds %zu samples but '%s' holds %zu; each input needs as many",
                           feeds->paths[0], first, feeds->paths[i], count);
    }
    return TENON_OK;
}

static tenon_status read_sample(void *user, size_t index, void *const *inputs, tenon_error *error)
{
    const feed_list *feeds = user;
    for (size_t i = 0; i < feeds->count; i++)
        TN_TRY(tenon_samples_read(feeds->samples[i], index, inputs[i], error));
    return TENON_OK;
}

static const char *name_sample(void *user, size_t index, size_t input)
{
    const feed_list *feeds = user;
    return tenon_samples_name(feeds->samples[input], index);
}

static void report_progress(const void *options, const char *stage, size_t done, size_t total)
{
    tn_report_progress(options, stage, done, total);
}

static tenon_status read_ranges(tn_graph *graph, const tenon_options *options, tn_map *ranges, tenon_error *error)
{
    if (options->quantize.has_min_sqnr && !options->calibration.count)
        return tn_fail(error, TENON_BAD_MODEL, "--min-sqnr needs samples to measure on; add --calibration");
    if (tn_option_given(options, "ranges") || tn_option_given(options, "percentile"))
        tn_report_warning(options, "--ranges and --percentile are ignored where a file gives the ranges");
    tn_config_file file = tn_config_at(options->ranges_in, options, &graph->arena, false);
    tenon_status status = tn_read_range_file(&file, ranges, error);
    if (status != TENON_OK)
        tn_prefix_error(error, "%s: ", file.path);
    return status;
}

static tenon_status quantize_from_files(tn_graph *graph, const tenon_options *options, tn_map origins, feed_list *feeds,
                                        tn_buffer *report, tenon_error *error)
{
    tn_map ranges = {0};
    tn_quantize_settings settings = options->quantize;
    settings.origins = origins;
    if (options->ranges_in) {
        TN_TRY(read_ranges(graph, options, &ranges, error));
        settings.ranges = &ranges;
    }
    tn_calibration_set samples = {.read = read_sample, .name = name_sample, .user = feeds};
    if (!options->ranges_in || options->calibration.count) {
        TN_TRY(match_feeds(graph, options, feeds, error));
        TN_TRY(open_feeds(feeds, &options->limits, error));
        samples.count = tenon_samples_count(feeds->samples[0]);
        for (size_t i = 0; i < feeds->count; i++)
            samples.skipped_files += tn_samples_skipped(feeds->samples[i]);
    }
    tn_quantize_host host = {tn_probe_open, tn_probe_run, tn_probe_value, tn_probe_close, report_progress, options};
    return tn_quantize_graph(graph, &settings, &samples, &host, report, error);
}

static tenon_status find_origins(tn_graph *graph, tn_map *origins, tenon_error *error)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]->name &&
                !tn_map_put(origins, &graph->arena, node->outputs[i]->name, (void *)node->layer->name))
                return tn_out_of_memory(error);
    }
    return TENON_OK;
}

tenon_status tn_quantize_model(tn_model *model, const tenon_options *options, tenon_error *error)
{
    tn_graph *graph = &model->graph;
    tn_map origins = {0};
    TN_TRY(find_origins(graph, &origins, error));
    TN_TRY(tn_optimize_model(model, error));
    size_t old_notes = graph->notes.count;
    feed_list feeds = {0};
    tn_buffer report = {0};
    tn_buffer_format(&report, "Quantised %s\n", model->label.data);
    tenon_status status = tn_require_float_graph(graph, error);
    if (status == TENON_OK)
        status = quantize_from_files(graph, options, origins, &feeds, &report, error);
    for (size_t i = 0; i < feeds.count; i++)
        tenon_samples_close(feeds.samples[i]);
    for (size_t i = old_notes; i < graph->notes.count && status == TENON_OK; i++)
        tn_report_warning(options, graph->notes.items[i]);
    if (status == TENON_OK)
        tn_report_summary(options, report.data);
    tn_buffer_free(&report);
    return tn_blame_input(status, model->label.data, error);
}

bool tn_wants_quantization(const tenon_options *options)
{
    const tn_quantize_settings *settings = &options->quantize;
    return options->config || options->ranges_in || options->calibration.count ||
           settings->range_method != TN_RANGE_LEAST_ERROR || settings->keep_float.count || settings->has_min_sqnr ||
           settings->activations != TN_ACTIVATIONS_AUTO || settings->input_type || settings->output_type;
}

static tenon_status quantize_by_config(const char *path, const tenon_options *options, tn_model *model,
                                       tenon_error *error)
{
    tn_config config = {0};
    tenon_status status = tn_import_by_config(path, options, &config, model, error);
    if (status == TENON_OK)
        status = tn_quantize_model(model, &config.options, error);
    tn_config_free(&config);
    return status;
}

static tenon_status load_and_quantize(const char *path, const tenon_options *options, tn_model *model,
                                      tenon_error *error)
{
    if (options->config)
        return quantize_by_config(path, options, model, error);
    TN_TRY(tn_import_model(path, options, model, error));
    return tn_quantize_model(model, options, error);
}

tenon_status tn_load_quantized_model(const char *path, const tenon_options *options, tn_model *model,
                                     tenon_error *error)
{
    TN_TRY(load_and_quantize(path, options, model, error));
    return tn_reread_model(model, error);
}

static tenon_status quantize(const char *path, const tenon_options *options, tn_model *model, tn_buffer *file,
                             tenon_error *error)
{
    TN_TRY(load_and_quantize(path, options, model, error));
    return tn_export_model(model, options, file, error);
}

tenon_status tenon_quantize(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                            tenon_error *error)
{
    tn_model model = {0};
    tn_buffer bytes = {0};
    tenon_status status = quantize(model_path, tn_options_or_defaults(options), &model, &bytes, error);
    tn_model_free(&model);
    return tn_deliver(status, &bytes, onnx, error);
}

tenon_status tenon_quantize_with_ranges(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                                        tenon_bytes **ranges, tenon_error *error)
{
    tn_buffer text = {0};
    tenon_options recording = *tn_options_or_defaults(options);
    recording.quantize.chosen_ranges = &text;
    tenon_status status = tn_deliver(tenon_quantize(model_path, &recording, onnx, error), &text, ranges, error);
    if (status != TENON_OK) {
        tenon_bytes_free(*onnx);
        *onnx = NULL;
    }
    return status;
}
