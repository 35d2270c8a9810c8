/* Writes a model as ONNX, with its open sizes left open. */
#include "compiler/base/bytes.h"
#include "compiler/export/onnx/export.h"
#include "compiler/graph/batch.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/transform/passes/passes.h"

static tenon_status standardize(tn_compilation *c, int *opset, tenon_error *error)
{
    tn_state_export states = c->options.states;
    *opset = c->options.opset;
    if (!*opset && c->quantizes && c->options.quantize.weights == TN_WEIGHTS_INT4)
        *opset = TN_BLOCKS_OPSET;
    TN_TRY(tn_make_channels_first(&c->graph, error));
    return tn_standardize(&c->graph, opset,
                          states == TN_STATES_BY_MODEL ? !c->graph.idle_states : states == TN_STATES_PORTS, error);
}

tenon_status tn_export_onnx(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    int opset;
    TN_TRY(tn_name_failure(standardize(c, &opset, error), c->label, error));
    TN_TRY(tn_name_failure(tn_write_onnx(&c->graph, opset, file, error), c->label, error));
    tn_report_notes(c);
    return TENON_OK;
}

/* Drops the graph again if the model works only at a batch of 1. Its warnings wait until that is known. */
static tenon_status import_with_open_batch(tn_compilation *c, bool *works, tenon_error *error)
{
    const tenon_options heard = c->options;
    c->options.on_warning = NULL;
    c->keeps_file = c->bindings.keeps_batch = true;
    tenon_error failure;
    tenon_status status = tn_compile_through(c, TN_SET_PORTS, &failure);
    if (status == TENON_OK)
        status = tn_batch_may_vary(&c->graph, works, &failure);
    c->options.on_warning = heard.on_warning;
    c->keeps_file = c->bindings.keeps_batch = false;
    c->reported_notes = 0;
    if (status == TENON_NO_MEMORY || (status != TENON_OK && !c->graph.missing_ranges))
        return tn_fail(error, status, "%s", failure.message);
    if (*works) {
        tn_report_notes(c);
        tn_close_source(c); /* optimising may hold the weights twice */
    } else {
        tn_undo_import(c);
    }
    return TENON_OK;
}

tenon_status tn_convert(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    bool wants_batch = !c->options.shapes.count, has_batch = false; /* with --input-shape, an open batch is 1 */
    c->bindings.keeps_open = c->writes_onnx = true;
    if (wants_batch)
        TN_TRY(import_with_open_batch(c, &has_batch, error));
    TN_TRY(tn_compile_through(c, TN_DECODE, error));
    TN_TRY(tn_export_onnx(c, file, error));
    if (wants_batch && !has_batch)
        tn_report_warning(&c->options, "the open batch is fixed at 1 in the ONNX file; --input-shape chooses its size");
    return TENON_OK;
}

tenon_status tenon_convert(const char *model_path, const tenon_options *options, tenon_bytes **onnx, tenon_error *error)
{
    tn_compilation c = tn_start_compilation(model_path, options);
    tn_buffer file = {0};
    tenon_status status = tn_convert(&c, &file, error);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &file, onnx, error);
}
