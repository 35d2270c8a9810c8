/* Writes a model as ONNX, with its batch left open where one graph suits every batch. */
#include "compiler/base/bytes.h"
#include "compiler/base/limits.h"
#include "compiler/export/onnx/export.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/transform/passes/passes.h"

static tenon_status standardize(tn_compilation *c, int *opset, tenon_error *error)
{
    tn_state_export states = c->options.states;
    *opset = c->options.opset;
    TN_TRY(tn_make_channels_first(&c->graph, error));
    return tn_standardize(&c->graph, opset,
                          states == TN_STATES_BY_MODEL ? !c->graph.idle_states : states == TN_STATES_PORTS, error);
}

tenon_status tn_export_onnx(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    int opset;
    TN_TRY(tn_name_failure(standardize(c, &opset, error), c->label, error));
    TN_TRY(tn_name_failure(tn_write_onnx(&c->graph, opset, NULL, file, error), c->label, error));
    tn_report_notes(c);
    return TENON_OK;
}

static tenon_status convert(tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    TN_TRY(tn_compile_through(c, TN_OPTIMIZE, error));
    return tn_export_onnx(c, file, error);
}

tenon_status tenon_convert(const char *model_path, const tenon_options *options, tenon_bytes **onnx, tenon_error *error)
{
    tn_compilation c = tn_start_compilation(model_path, options);
    tn_buffer file = {0};
    tenon_status status = convert(&c, &file, error);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &file, onnx, error);
}
