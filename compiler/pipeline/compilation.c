#include "compiler/pipeline/compilation.h"

#include "compiler/base/caller.h"
#include "compiler/compat/neo/errors.h"

/* The stages of a compile, from top to bottom. After them, write_bundle.c writes the programs of all the models as one
 * file, which emit_c.c can print as C. `convert` and `quantize` leave for ONNX after TN_DECODE. */
tenon_status tn_compile_through(tn_compilation *c, tn_compile_stage last, tenon_error *error)
{
    static const struct {
        tn_stage_function *run;
        const char *activity;
        bool names_file; /* its errors already name the file */
    } stages[] = {
        /* From a file to a graph: compat/kneron/ if there is a --config, import/, and transform/boundary.c. */
        [TN_READ_CONFIG] = {tn_read_config_stage, "reading the config", true},
        [TN_READ_MODEL] = {tn_read_model_stage, "parsing the model", true},
        [TN_IMPORT] = {tn_import_stage, "building the graph"},
        [TN_SET_PORTS] = {tn_set_ports_stage, "setting the inputs and outputs"},
        [TN_APPLY_CONFIG] = {tn_apply_config_stage, "applying the config", true},
        /* Rewriting it, in transform/. The second and fourth run only if the model is to be quantised. */
        [TN_OPTIMIZE] = {tn_optimize_stage, "optimising"},
        [TN_QUANTIZE] = {tn_quantize_stage, "quantising"},
        [TN_DECODE] = {tn_decode_stage, "adding the decoder"},
        [TN_ROUND_TRIP] = {tn_round_trip_stage, "re-reading as ONNX"}, /* so that the bits match a saved file's */
        [TN_FUSE_INTEGERS] = {tn_fuse_stage, "fusing integer operators"},
        [TN_PRUNE] = {tn_prune_stage, "removing needless work"},
        /* From the graph to a program, in backend/. */
        [TN_LEGALIZE] = {tn_legalize_stage, "legalising"}, /* rewrites the operators that no step computes */
        [TN_LOWER] = {tn_lower_stage, "lowering to steps"},
        [TN_PLAN] = {tn_plan_stage, "planning the memory"},
        [TN_PACK] = {tn_pack_stage, "packing the weights"},
    };
    for (; c->next <= last; c->next++) {
        TN_TRY(tn_check_cancelled(&c->options.limits, error));
        tn_report_progress(&c->options, stages[c->next].activity, c->next, TN_COUNT(stages));
        tenon_status status = stages[c->next].run(c, error);
        TN_TRY(stages[c->next].names_file ? status : tn_name_failure(status, c->label, error));
        tn_report_notes(c);
    }
    tn_report_progress(&c->options, stages[last].activity, TN_COUNT(stages), TN_COUNT(stages));
    return TENON_OK;
}

tn_compilation tn_start_compilation(const char *path, const tenon_options *options)
{
    tn_compilation c = {.path = path, .options = *tn_options_or_defaults(options)};
    c.options.arena = (tn_arena){0};
    c.graph.limits = c.options.limits;
    return c;
}

tn_compilation tn_compile_again(const tn_compilation *first)
{
    tn_compilation c = tn_start_compilation(first->path, &first->options);
    c.options.on_warning = NULL;
    c.next = TN_IMPORT;
    c.label = first->label;
    c.file = first->file;
    return c;
}

void tn_undo_import(tn_compilation *c)
{
    tn_graph_free(&c->graph);
    c->graph.limits = c->options.limits;
    c->next = TN_IMPORT;
    c->reported_notes = 0;
}

void tn_close_source(tn_compilation *c)
{
    tn_close_model_file(&c->own_file);
}

void tn_end_compilation(tn_compilation *c)
{
    tn_close_source(c);
    tn_program_free(&c->program);
    tn_graph_free(&c->graph);
    tn_arena_free(&c->options.arena);
}

void tn_report_notes(tn_compilation *c)
{
    const char *const *notes = c->graph.notes.items;
    for (size_t i = c->reported_notes; i < c->graph.notes.count; i++)
        if (i == 0 || strcmp(notes[i], notes[i - 1]) != 0)
            tn_report_warning(&c->options, notes[i]);
    c->reported_notes = c->graph.notes.count;
}

tenon_status tn_end_call(tenon_status status, const tenon_options *options, tenon_error *error)
{
    TN_TRY(tn_check_cancelled(tenon_options_limits(options), error));
    return tn_add_neo_prefix(status, error);
}
