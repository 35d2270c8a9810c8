#include "compiler/driver/quantize.h"

#include "compiler/base/text.h"
#include "compiler/driver/boundary.h"
#include "compiler/driver/bytes.h"
#include "compiler/driver/config.h"
#include "compiler/driver/probe.h"
#include "tenon/data.h"

#include <unistd.h>

/* The calibration data of one input. */
typedef struct feed {
    tenon_port port;
    const char *path;
    tenon_samples *samples;
} feed;

typedef TN_LIST(feed) feed_list;

/* The feed that an entry names, or NULL. In NAME=PATH, both may hold '='. */
static feed *named_feed(const feed_list *feeds, const tn_named_file *entry, const char **path)
{
    feed *found = NULL;
    *path = entry->path;
    for (feed *f = feeds->items; f < feeds->items + feeds->count; f++) {
        if (entry->name && strcmp(entry->name, f->port.name) == 0)
            return f;
        if (!entry->name && tn_names_more_closely(f->port.name, found ? found->port.name : NULL, entry->path)) {
            found = f;
            *path = tn_file_for_tensor(f->port.name, entry->path);
        }
    }
    return found;
}

static tenon_status assign_path(const feed_list *feeds, const tn_named_file *entry, bool by_name, tenon_error *error)
{
    const char *path;
    feed *f = named_feed(feeds, entry, &path);
    if (!f && (entry->name || (strchr(path, '=') && access(path, F_OK) != 0)))
        return tn_fail(error, TENON_BAD_MODEL, "--calibration '%.1000s' names no input; 'tenon inspect' lists them",
                       entry->name ? entry->name : path);
    if (by_name != (f != NULL))
        return TENON_OK;
    if (f && f->path)
        return tn_fail(error, TENON_BAD_MODEL, "input '%s' is given calibration data twice", f->port.name);
    for (size_t i = 0; !f && i < feeds->count; i++)
        f = feeds->items[i].path ? NULL : &feeds->items[i];
    if (!f)
        return tn_fail(error, TENON_BAD_MODEL, "no input is left for --calibration '%.1000s'; give one for each", path);
    f->path = path;
    return TENON_OK;
}

/* Named entries first; the others then fill the remaining inputs in order. */
static tenon_status open_feeds(const feed_list *feeds, const tenon_options *options, tenon_error *error)
{
    for (int by_name = 1; by_name >= 0; by_name--)
        for (size_t i = 0; i < options->calibration.count; i++)
            TN_TRY(assign_path(feeds, &options->calibration.items[i], by_name, error));
    if (!feeds->count)
        return tn_fail(error, TENON_BAD_MODEL, "the model has no input to calibrate");
    for (feed *f = feeds->items; f < feeds->items + feeds->count; f++) {
        if (!f->path)
            return tn_fail(error, TENON_BAD_MODEL, "input '%s' has no calibration data; add --calibration '%s=PATH'",
                           f->port.name, f->port.name);
        TN_TRY(tenon_samples_open(f->path, &f->port, &f->samples, error));
        size_t count = tenon_samples_count(f->samples), first = tenon_samples_count(feeds->items->samples);
        if (count != first)
            return tn_fail(error, TENON_BAD_DATA, "'%s' holds %zu samples but '%s' holds %zu; each input needs as many",
                           feeds->items->path, first, f->path, count);
    }
    return TENON_OK;
}

static tenon_status read_sample(void *user, size_t index, void *const *inputs, tenon_error *error)
{
    const feed_list *feeds = user;
    for (size_t i = 0; i < feeds->count; i++)
        TN_TRY(tenon_samples_read(feeds->items[i].samples, index, inputs[i], error));
    return TENON_OK;
}

static const char *name_sample(void *user, size_t index, size_t input)
{
    const feed_list *feeds = user;
    return tenon_samples_name(feeds->items[input].samples, index);
}

static void report_progress(const void *options, const char *stage, size_t done, size_t total)
{
    tn_report_progress(options, stage, done, total);
}

static tenon_status quantize_from_files(tn_graph *graph, const tenon_options *options, feed_list *feeds,
                                        tenon_error *error)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!TN_PUSH(&graph->arena, feeds, (feed){.port = tn_public_port(&graph->inputs.items[i])}))
            return tn_out_of_memory(error);
    TN_TRY(open_feeds(feeds, options, error));
    tn_calibration_set samples = {tenon_samples_count(feeds->items->samples), read_sample, name_sample, feeds};
    tn_quantize_host host = {tn_probe_open, tn_probe_run, tn_probe_value, tn_probe_close, report_progress, options};
    return tn_quantize_graph(graph, &options->quantize, &samples, &host, error);
}

tenon_status tn_quantize_model(tn_model *model, const tenon_options *options, tenon_error *error)
{
    tn_graph *graph = &model->graph;
    size_t old_notes = graph->notes.count;
    feed_list feeds = {0};
    tenon_status status = tn_require_float_graph(graph, error);
    if (status == TENON_OK)
        status = quantize_from_files(graph, options, &feeds, error);
    for (size_t i = 0; i < feeds.count; i++)
        tenon_samples_close(feeds.items[i].samples);
    for (size_t i = old_notes; i < graph->notes.count && status == TENON_OK; i++)
        tn_report_warning(options, graph->notes.items[i]);
    return tn_blame_input(status, model->label.data, error);
}

bool tn_wants_quantization(const tenon_options *options)
{
    const tn_quantize_settings *settings = &options->quantize;
    return options->config || options->calibration.count || settings->range_method != TN_RANGE_LEAST_ERROR ||
           settings->keep_float.count || settings->min_sqnr > 0 || settings->io_type;
}

tenon_status tn_load_quantized_model(const char *path, const tenon_options *options, tn_model *model,
                                     tenon_error *error)
{
    if (options->config)
        return tn_quantize_by_config(path, options, model, error);
    TN_TRY(tn_load_model(path, options, model, error));
    return tn_quantize_model(model, options, error);
}

static tenon_status quantize(const char *path, const tenon_options *options, tn_model *model, tn_buffer *file,
                             tenon_error *error)
{
    TN_TRY(tn_load_quantized_model(path, options, model, error));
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
