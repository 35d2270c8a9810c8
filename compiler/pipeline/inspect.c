/* Describes a model or a bundle, and dumps the compiler's forms of a model. */
#include "compiler/base/bytes.h"
#include "compiler/compat/neo/errors.h"
#include "compiler/graph/measure.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/open_bundle.h"
#include "compiler/report/inspect/description.h"

/* Only planning tells whether a model compiles, and in how much memory. Its large weights are not packed. */
static tenon_status measure(tn_compilation *c, tenon_description *d, tenon_error *error)
{
    if (c->options.boundary.outputs.count) /* the layers past a cut need no bounds */
        TN_TRY(tn_compile_through(c, TN_OPTIMIZE, error));
    const tn_node *unbounded = tn_find_unbounded(&c->graph, 0);
    if (unbounded)
        return tn_fail(error, TENON_UNSUPPORTED,
                       "%s: the data decide a size in layer '%s' (%s); give its bound with --max-length N", c->label,
                       unbounded->layer->name, unbounded->layer->kind);
    c->program.only_measured = true;
    TN_TRY(tn_compile_through(c, TN_PACK, error));
    TN_TRY(tn_measure_bundle(&c->program, &d->flash_bytes, &d->weight_bytes, error));
    return tn_describe_program(d, &c->program) ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status describe_model(tn_compilation *c, tenon_description *d, tenon_error *error)
{
    c->bindings.keeps_open = true;
    TN_TRY(tn_compile_through(c, TN_READ_MODEL, error));
    d->format = c->file->framework->name;
    tenon_status status = tn_compile_through(c, TN_SET_PORTS, error);
    bool unsized = c->graph.missing_ranges && status != TENON_NO_MEMORY;
    if (status != TENON_OK && !unsized && (status != TENON_UNSUPPORTED || c->graph.layers.count == 0))
        return status;
    if (c->options.model_id)
        return tn_fail(error, TENON_BAD_DATA, "%s: --model-id is for a bundle, and this is a model", c->label);
    if (status == TENON_OK)
        TN_TRY(tn_name_failure(tn_append_decoding(&c->graph, error), c->label, error));
    tn_drop_heads(&c->graph);
    if (!tn_describe_graph(d, &c->graph, !unsized && !tn_find_unbounded(&c->graph, 0)))
        return tn_out_of_memory(error);
    if (unsized)
        status = tn_fail(error, TENON_BAD_MODEL, "%s: %s", c->label, c->graph.missing_ranges);
    else if (status == TENON_OK)
        status = measure(c, d, error);
    if (!unsized && status != TENON_UNSUPPORTED && status != TENON_OVER_LIMIT)
        return status;
    tn_add_neo_prefix(status, error); /* as `compile` would say it */
    d->problem = tn_arena_string(d->arena, error->message);
    return d->problem ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status describe(const char *path, const tenon_options *options, tenon_description *d, tenon_error *error)
{
    if (!tn_means_bundle(path, options)) {
        tn_compilation c = tn_start_compilation(path, options);
        tenon_status status = describe_model(&c, d, error);
        tn_end_compilation(&c);
        return status;
    }
    tenon_bundle *bundle;
    const tenon_model *model;
    TN_TRY(tn_refuse_compiler_options(path, options, error));
    TN_TRY(tn_open_bundle(path, options, &bundle, error));
    tenon_status status = tn_select_model(path, bundle, options, &model, error);
    if (status == TENON_OK && !tn_describe_bundle(d, bundle, model))
        status = tn_out_of_memory(error);
    tenon_bundle_close(bundle);
    return status;
}

tenon_status tenon_describe(const char *path, const tenon_options *options, tenon_description **description,
                            tenon_error *error)
{
    tenon_error own_error; /* the description may quote the message */
    *description = tn_new_description();
    if (!*description)
        return tn_out_of_memory(error);
    tenon_status status = describe(path, tn_options_or_defaults(options), *description, error ? error : &own_error);
    status = tn_end_call(status, options, error);
    if (status != TENON_OK) {
        tenon_description_free(*description);
        *description = NULL;
    }
    return status;
}

tenon_status tenon_inspect(const char *path, const tenon_options *options, tenon_bytes **json, tenon_error *error)
{
    tenon_description *description;
    tn_buffer text = {0};
    tenon_status status = tenon_describe(path, options, &description, error);
    if (status == TENON_OK)
        tn_description_json(description, &text);
    tenon_description_free(description);
    return tn_deliver(status, &text, json, error);
}

tenon_status tn_dump(const char *path, const tenon_options *options, const char *stage, tenon_bytes **text,
                     tenon_error *error)
{
    bool wants_graph = strcmp(stage, "graph") == 0;
    tn_compilation c = tn_start_compilation(path, options);
    tn_buffer dump = {0};
    tenon_status status =
        wants_graph || strcmp(stage, "program") == 0
            ? tn_compile_through(&c, wants_graph ? TN_DECODE : TN_PACK, error)
            : tn_fail(error, TENON_BAD_ARGUMENT, "cannot dump '%s'; the stages are graph and program", stage);
    if (status == TENON_OK && wants_graph)
        tn_graph_dump(&c.graph, &dump);
    else if (status == TENON_OK)
        tn_program_dump(&c.program, &dump);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &dump, text, error);
}
