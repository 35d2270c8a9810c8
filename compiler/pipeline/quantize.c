/* Feeds the quantiser from the samples or the range file of the options. */
#include "compiler/base/bytes.h"
#include "compiler/data/sample_set.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/probe.h"
#include "compiler/transform/quantize/range_file.h"

typedef struct calibration {
    const tn_graph *graph;
    const tenon_port *ports; /* what the samples hold */
    tn_sample_set set;
} calibration;

/* For the message on a sample that is out of range. */
static bool name_sizes(tenon_port *port, const tn_shape *shape, tn_arena *arena)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!tn_is_open(shape->dims[axis]))
            continue;
        port->size_names[axis] = tn_arena_string(arena, tn_size_text(shape->dims[axis]).text);
        if (!port->size_names[axis])
            return false;
    }
    return true;
}

static tenon_status open_calibration(calibration *c, const tenon_options *options, tenon_error *error)
{
    const tn_graph *graph = c->graph;
    tn_sample_set *set = &c->set;
    if (!graph->inputs.count)
        return tn_fail(error, TENON_BAD_MODEL, "the model has no input to calibrate");
    TN_TRY(tn_start_sample_set(set, graph->inputs.count, NULL, error));
    for (size_t i = 0; i < set->input_count; i++) {
        set->ports[i] = c->ports[i];
        if (!name_sizes(&set->ports[i], &graph->inputs.items[i].value->type.shape, &set->arena))
            return tn_out_of_memory(error);
    }
    tenon_error cause; /* it is the option that does not suit the model, and not its data */
    if (tn_match_operands(set, options->calibration.items, options->calibration.count, true, &cause) != TENON_OK)
        return tn_fail(error, cause.status == TENON_BAD_DATA ? TENON_BAD_MODEL : cause.status, "--calibration: %s",
                       cause.message);
    for (size_t i = 0; i < set->input_count; i++)
        if (!set->paths[i])
            return tn_fail(error, TENON_BAD_MODEL, "input '%s' has no calibration data; add --calibration '%s=PATH'",
                           set->ports[i].name, set->ports[i].name);
    TN_TRY(tn_open_sample_set(set, TN_DATA_SET_RULES(&options->limits, false), error));
    for (size_t i = 0; i < set->input_count; i++) /* one sample says nothing of an input's range */
        if (tenon_samples_count(set->inputs[i]) != set->sample_count)
            return tn_fail(error, TENON_BAD_DATA,
                           "'%s' holds 1 sample but another input has %zu; each input needs as many", set->paths[i],
                           set->sample_count);
    return TENON_OK;
}

/* From float16 to float32. It starts at the end, so that no element is overwritten before it is read. */
static void widen_in_place(void *data, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--)
        tn_store_real(TENON_FLOAT32, data, i, tn_load_real(TENON_FLOAT16, data, i));
}

static tenon_status read_sample(void *user, size_t index, void *const *inputs, tn_shape *shapes, tenon_error *error)
{
    calibration *c = user;
    TN_TRY(tn_read_sample_set(&c->set, index, inputs, error));
    for (size_t i = 0; i < c->graph->inputs.count; i++) {
        const tn_type *type = &c->graph->inputs.items[i].value->type;
        shapes[i].rank = type->shape.rank;
        size_t bytes = tenon_samples_shape(c->set.inputs[i], shapes[i].dims);
        if (c->ports[i].dtype != type->dtype)
            widen_in_place(inputs[i], (int64_t)(bytes / tenon_dtype_size(c->ports[i].dtype)));
    }
    return TENON_OK;
}

static const char *name_sample(void *user, size_t index, size_t input)
{
    return tenon_samples_name(((calibration *)user)->set.inputs[input], index);
}

static void report_progress(const void *options, const char *stage, size_t done, size_t total)
{
    tn_report_progress(options, stage, done, total);
}

static tenon_status read_ranges(tn_graph *graph, const tenon_options *options, tn_map *ranges, tenon_error *error)
{
    if (options->quantize.has_min_sqnr && !options->calibration.count)
        return tn_fail(error, TENON_BAD_MODEL, "--min-sqnr needs samples to measure on; add --calibration");
    if (options->given.range_method)
        tn_report_warning(options, "--ranges and --percentile are ignored where a file gives the ranges");
    tn_config_file file = tn_config_at(options->ranges_in, options, &graph->arena, false);
    return tn_name_failure(tn_read_range_file(&file, ranges, error), file.path, error);
}

static tenon_status quantize_graph(tn_graph *graph, const tenon_options *options, calibration *c, tn_buffer *report,
                                   tenon_error *error)
{
    const bool has_data = options->calibration.count || options->ranges_in;
    tn_map ranges = {0};
    tn_quantize_settings settings = options->quantize;
    settings.target = tn_target_of(options->goal);
    TN_TRY(tn_settle_formats(&settings, has_data, error));
    const bool has_samples = options->calibration.count || (!has_data && tn_needs_ranges(settings.activations));
    TN_TRY(tn_require_float_graph(graph, has_samples, error));
    if (options->ranges_in) {
        TN_TRY(read_ranges(graph, options, &ranges, error));
        settings.ranges = &ranges;
    }
    if (has_samples)
        TN_TRY(open_calibration(c, options, error));
    const tn_sample_set *set = &c->set;
    tn_calibration_set samples = {.count = set->sample_count, .read = read_sample, .name = name_sample, .user = c};
    for (size_t i = 0; i < set->input_count; i++) {
        samples.skipped_files += tn_samples_skipped(set->inputs[i]);
        if (tn_samples_note(set->inputs[i]) && !tn_samples_folder(set->inputs[i]))
            tn_buffer_format(report, "  %s\n", tn_samples_note(set->inputs[i]));
    }
    tn_quantize_host host = {tn_probe_open_keeping_rounding,
                             tn_probe_run,
                             tn_probe_value,
                             tn_probe_watch,
                             tn_probe_close,
                             report_progress,
                             options};
    return tn_quantize_graph(graph, &settings, &samples, &host, report, error);
}

tenon_status tn_quantize_stage(tn_compilation *c, tenon_error *error)
{
    if (!c->quantizes)
        return TENON_OK;
    calibration samples = {.graph = &c->graph, .ports = c->sample_ports};
    tn_buffer report = {0};
    tn_buffer_format(&report, "Quantised %s\n", c->label);
    tenon_status status = quantize_graph(&c->graph, &c->options, &samples, &report, error);
    tn_close_sample_set(&samples.set);
    if (status == TENON_OK) {
        tn_report_notes(c);
        tn_report_summary(&c->options, report.data);
    }
    tn_buffer_free(&report);
    return status;
}

/* `ranges` may be NULL. */
static tenon_status quantize(const char *path, const tenon_options *options, tenon_bytes **onnx, tn_buffer *ranges,
                             tenon_error *error)
{
    tn_compilation c = tn_start_compilation(path, options);
    c.quantizes = true;
    c.options.quantize.chosen_ranges = ranges;
    tn_buffer file = {0};
    /* What runs nothing needs no bounds on its sizes. */
    const bool has_data = c.options.calibration.count || c.options.ranges_in || c.options.config;
    tenon_status status = has_data ? tn_compile_through(&c, TN_DECODE, error) : tn_convert(&c, &file, error);
    if (status == TENON_OK && has_data)
        status = tn_export_onnx(&c, &file, error);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &file, onnx, error);
}

tenon_status tenon_quantize(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                            tenon_error *error)
{
    return quantize(model_path, options, onnx, NULL, error);
}

tenon_status tenon_quantize_with_ranges(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                                        tenon_bytes **ranges, tenon_error *error)
{
    tn_buffer text = {0};
    tenon_status status = tn_deliver(quantize(model_path, options, onnx, &text, error), &text, ranges, error);
    if (status != TENON_OK) {
        tenon_bytes_free(*onnx);
        *onnx = NULL;
    }
    return status;
}
