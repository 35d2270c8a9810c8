#include "compiler/base/bytes.h"
#include "compiler/base/limits.h"
#include "compiler/compat/neo.h"
#include "compiler/export/onnx/export.h"
#include "compiler/pipeline/model.h"
#include "compiler/transform/passes/passes.h"

/* The batches at which a model is compared with itself. At 1 the optimiser drops too much, and the large one exposes
 * a model that treats only its first rows alike. */
#define SMALL_BATCH 2
#define LARGE_BATCH 1021

static bool wants_state_ports(const tn_model *model, const tenon_options *options)
{
    if (options->states == TN_STATES_BY_MODEL)
        return !model->graph.idle_states;
    return options->states == TN_STATES_PORTS;
}

static tenon_status standardize(tn_model *model, const tenon_options *options, int *opset, tenon_error *error)
{
    *opset = options->opset;
    TN_TRY(tn_make_channels_first(&model->graph, error));
    return tn_standardize(&model->graph, opset, wants_state_ports(model, options), error);
}

/* A shape that the user gave is fixed on purpose. */
static bool has_open_batch(const tn_graph *graph, const tenon_options *options)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].open_batch)
            return options->shapes.count == 0;
    return false;
}

static void report_notes(const tn_graph *graph, size_t first, const tenon_options *options)
{
    for (size_t i = first; i < graph->notes.count; i++)
        if (i == first || strcmp(graph->notes.items[i], graph->notes.items[i - 1]) != 0)
            tn_report_warning(options, graph->notes.items[i]);
}

tenon_status tn_export_model(tn_model *model, const tenon_options *options, tn_buffer *file, tenon_error *error)
{
    size_t reported = model->graph.notes.count;
    int opset;
    tenon_status status = standardize(model, options, &opset, error);
    if (status == TENON_OK)
        status = tn_write_onnx(&model->graph, opset, NULL, file, error);
    TN_TRY(tn_blame_input(status, model->label.data, error));
    report_notes(&model->graph, reported, options);
    return TENON_OK;
}

/* ---- An open batch ---- */

typedef struct batched_model {
    tn_model model;
    int opset;
    size_t reported; /* notes that the first import gave too */
    tenon_error failure;
} batched_model;

static bool load_with_batch(const char *path, const tenon_options *options, int64_t batch, batched_model *result)
{
    tenon_options quiet = *options;
    quiet.on_warning = NULL;
    quiet.open_batch = batch;
    if (tn_load_model(path, &quiet, &result->model, &result->failure) != TENON_OK)
        return false;
    result->reported = result->model.graph.notes.count;
    return standardize(&result->model, options, &result->opset, &result->failure) == TENON_OK;
}

/* As large as leaves every tensor well within the limit. */
static int64_t large_batch(const tn_graph *small)
{
    int64_t batch = LARGE_BATCH;
    for (size_t n = 0; n < small->nodes.count; n++) {
        const tn_node *node = small->nodes.items[n];
        for (int i = 0; i <= node->input_count; i++) {
            const tn_value *value = i < node->input_count ? node->inputs[i] : node->outputs[0];
            int64_t bytes = value && !value->data ? (int64_t)tn_type_bytes(&value->type) : 0;
            if (bytes * batch > TN_MAX_TENSOR_BYTES)
                batch = TN_MAX_TENSOR_BYTES / bytes;
        }
    }
    return batch > SMALL_BATCH ? batch : SMALL_BATCH + 1;
}

/* A batch of 1 can be a special case, as when every axis of size 1 is squeezed away. */
static bool covers_one_sample(const tn_graph *graph, const tn_open_batch *batch, const tn_graph *single)
{
    for (size_t i = 0; i < single->outputs.count; i++) {
        tn_shape shape = tn_shape_per_sample(batch, graph->outputs.items[i].value);
        if (!tn_same_shape(&shape, &single->outputs.items[i].value->type.shape))
            return false;
    }
    return true;
}

/* Leaves `file` empty if no one graph suits every batch. */
static tenon_status export_open_batch(const char *path, const tenon_options *options, const tn_model *single,
                                      tn_buffer *file, tenon_error *error)
{
    batched_model small = {0}, large = {0};
    tn_graph *graph = &small.model.graph;
    tn_open_batch batch = {0};
    tenon_status status = TENON_OK;
    int64_t large_size = load_with_batch(path, options, SMALL_BATCH, &small) ? large_batch(graph) : 0;
    if (large_size && load_with_batch(path, options, large_size, &large))
        status = tn_match_batches(graph, SMALL_BATCH, &large.model.graph, large_size, &batch, error);
    /* Any other failure means that the model does not work at that batch. */
    if (small.failure.status == TENON_NO_MEMORY || large.failure.status == TENON_NO_MEMORY)
        status = tn_out_of_memory(error);
    tn_model_free(&large.model);
    if (status == TENON_OK && batch.open_axes && covers_one_sample(graph, &batch, &single->graph))
        status = tn_write_onnx(graph, small.opset, &batch, file, error);
    if (file->size)
        report_notes(graph, small.reported, options);
    tn_model_free(&small.model);
    return tn_blame_input(status, single->label.data, error);
}

static tenon_status convert(const char *path, const tenon_options *options, tn_model *model, tn_buffer *file,
                            tenon_error *error)
{
    tn_report_progress(options, "converting", 0, 2);
    TN_TRY(tn_load_model(path, options, model, error));
    tn_report_progress(options, "converting", 1, 2);
    if (has_open_batch(&model->graph, options))
        TN_TRY(export_open_batch(path, options, model, file, error));
    if (!file->size) {
        TN_TRY(tn_export_model(model, options, file, error));
        if (has_open_batch(&model->graph, options))
            tn_report_warning(options, "the open batch is fixed at 1 in the ONNX file; --input-shape chooses its size");
    }
    tn_report_progress(options, "converting", 2, 2);
    return TENON_OK;
}

tenon_status tenon_convert(const char *model_path, const tenon_options *options, tenon_bytes **onnx, tenon_error *error)
{
    tn_model model = {0};
    tn_buffer bytes = {0};
    tenon_status status = convert(model_path, tn_options_or_defaults(options), &model, &bytes, error);
    tn_model_free(&model);
    return tn_deliver(status, &bytes, onnx, error);
}
