/* Writes a model as ONNX, with its batch left open where one graph suits every batch. */
#include "compiler/base/bytes.h"
#include "compiler/base/limits.h"
#include "compiler/export/onnx/export.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/transform/passes/passes.h"

/* The batches at which a model is compared with itself. At 1 the optimiser drops too much, and the large one exposes
 * a model that treats only its first rows alike. */
#define SMALL_BATCH 2
#define LARGE_BATCH 1021

static tenon_status standardize(tn_compilation *c, int *opset, tenon_error *error)
{
    tn_state_export states = c->options.states;
    *opset = c->options.opset;
    TN_TRY(tn_make_channels_first(&c->graph, error));
    return tn_standardize(&c->graph, opset,
                          states == TN_STATES_BY_MODEL ? !c->graph.idle_states : states == TN_STATES_PORTS, error);
}

/* A shape that the user gave is fixed on purpose. */
static bool has_open_batch(const tn_graph *graph, const tenon_options *options)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].open_batch)
            return options->shapes.count == 0;
    return false;
}

tenon_status tn_export_onnx(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    int opset;
    TN_TRY(tn_name_failure(standardize(c, &opset, error), c->label, error));
    TN_TRY(tn_name_failure(tn_write_onnx(&c->graph, opset, NULL, file, error), c->label, error));
    tn_report_notes(c);
    return TENON_OK;
}

/* ---- An open batch ---- */

typedef struct batched_model {
    tn_compilation compilation;
    int opset;
    tenon_error failure;
} batched_model;

static bool import_with_batch(batched_model *m, int64_t batch)
{
    m->compilation.bindings.batch = batch;
    return tn_compile_through(&m->compilation, TN_IMPORT, &m->failure) == TENON_OK;
}

static bool make_standard(batched_model *m)
{
    return tn_compile_through(&m->compilation, TN_OPTIMIZE, &m->failure) == TENON_OK &&
           standardize(&m->compilation, &m->opset, &m->failure) == TENON_OK;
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
static tenon_status export_open_batch(tn_compilation *single, tn_buffer *file, tenon_error *error)
{
    batched_model small = {.compilation = tn_compile_again(single)}, large = {.compilation = tn_compile_again(single)};
    tn_graph *graph = &small.compilation.graph;
    tn_open_batch batch = {0};
    tenon_status status = TENON_OK;
    int64_t large_size = import_with_batch(&small, SMALL_BATCH) && make_standard(&small) ? large_batch(graph) : 0;
    bool imported = large_size && import_with_batch(&large, large_size);
    tn_close_source(single); /* optimising may hold the weights twice */
    if (imported && make_standard(&large))
        status = tn_match_batches(graph, SMALL_BATCH, &large.compilation.graph, large_size, &batch, error);
    /* Any other failure means that the model does not work at that batch. */
    if (small.failure.status == TENON_NO_MEMORY || large.failure.status == TENON_NO_MEMORY)
        status = tn_out_of_memory(error);
    tn_end_compilation(&large.compilation);
    if (status == TENON_OK && batch.open_axes && covers_one_sample(graph, &batch, &single->graph))
        status = tn_write_onnx(graph, small.opset, &batch, file, error);
    small.compilation.options.on_warning = single->options.on_warning;
    if (file->size)
        tn_report_notes(&small.compilation);
    tn_end_compilation(&small.compilation);
    return tn_name_failure(status, single->label, error);
}

static tenon_status convert(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    c->keeps_file = true;
    TN_TRY(tn_compile_through(c, TN_SET_PORTS, error));
    bool is_open = has_open_batch(&c->graph, &c->options);
    if (!is_open)
        tn_close_source(c);
    TN_TRY(tn_compile_through(c, TN_OPTIMIZE, error));
    if (is_open)
        TN_TRY(export_open_batch(c, file, error));
    if (file->size)
        return TENON_OK;
    TN_TRY(tn_export_onnx(c, file, error));
    if (is_open)
        tn_report_warning(&c->options, "the open batch is fixed at 1 in the ONNX file; --input-shape chooses its size");
    return TENON_OK;
}

tenon_status tenon_convert(const char *model_path, const tenon_options *options, tenon_bytes **onnx, tenon_error *error)
{
    tn_compilation c = tn_start_compilation(model_path, options);
    tn_buffer file = {0};
    tenon_status status = convert(&c, &file, error);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &file, onnx, error);
}
