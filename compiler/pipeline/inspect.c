/* Describes a model or a bundle, and dumps the compiler's forms of a model. */
#include "compiler/base/bytes.h"
#include "compiler/compat/neo/errors.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/open_bundle.h"
#include "compiler/report/inspect/description.h"

/* ---- Models with open sizes ---- */

static void open_differences(tn_shape *shape, const tn_shape *other)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->rank != other->rank || shape->dims[i] != other->dims[i])
            shape->dims[i] = TN_OPEN_DIM;
}

/* Marks as open the sizes of results and outputs that `other` does not share. False if the two differ in more. */
static bool open_changed_sizes(tn_graph *graph, const tn_graph *other)
{
    if (graph->layers.count != other->layers.count || graph->outputs.count != other->outputs.count)
        return false;
    for (size_t i = 0; i < graph->layers.count; i++) {
        tn_layer *layer = graph->layers.items[i];
        const tn_layer *twin = other->layers.items[i];
        if (layer->results.count != twin->results.count)
            return false;
        for (size_t n = 0; n < layer->results.count; n++)
            open_differences(&layer->results.items[n].shape, &twin->results.items[n].shape);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        open_differences(&graph->outputs.items[i].value->type.shape, &other->outputs.items[i].value->type.shape);
    return true;
}

static bool import_at_size(tn_compilation *c, int64_t size, bool *ran_out)
{
    c->bindings.open_size = size;
    tenon_error ignored; /* the model does not work at this size */
    tenon_status status = tn_compile_through(c, TN_SET_PORTS, &ignored);
    *ran_out |= status == TENON_NO_MEMORY;
    return (status == TENON_OK || status == TENON_UNSUPPORTED) && c->graph.inputs.count > 0;
}

/* Shapes are static, so the model is built at two sizes that most strides divide, to see which dimensions follow. */
static tenon_status describe_unsized(const tn_compilation *c, tenon_description *d, tenon_error *error)
{
    tn_compilation small = tn_compile_again(c), large = tn_compile_again(c);
    bool ran_out = false;
    bool built = import_at_size(&small, 256, &ran_out) && import_at_size(&large, 640, &ran_out) &&
                 open_changed_sizes(&small.graph, &large.graph);
    ran_out |= !tn_describe_graph(d, &c->graph, built ? &small.graph : &c->graph);
    tn_end_compilation(&small);
    tn_end_compilation(&large);
    return ran_out ? tn_out_of_memory(error) : TENON_OK;
}

/* ---- The calls ---- */

/* Only planning tells whether a model compiles, and in how much memory. Its large weights are not packed. */
static tenon_status measure(tn_compilation *c, tenon_description *d, tenon_error *error)
{
    c->program.only_measured = true;
    TN_TRY(tn_compile_through(c, TN_PACK, error));
    TN_TRY(tn_measure_bundle(&c->program, &d->flash_bytes, &d->weight_bytes, error));
    return tn_describe_program(d, &c->program) ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status describe_model(tn_compilation *c, tenon_description *d, tenon_error *error)
{
    c->keeps_file = true;
    tenon_status status = tn_compile_through(c, TN_SET_PORTS, error);
    bool unsized = c->graph.unsized_inputs.count > 0 && status != TENON_NO_MEMORY;
    if (status != TENON_OK && !unsized && (status != TENON_UNSUPPORTED || c->graph.layers.count == 0))
        return status;
    if (c->options.model_id)
        return tn_fail(error, TENON_BAD_DATA, "%s: --model-id is for a bundle, and this is a model", c->label);
    d->format = c->file->framework->name;
    if (unsized)
        TN_TRY(describe_unsized(c, d, error));
    else if (!tn_describe_graph(d, &c->graph, &c->graph))
        return tn_out_of_memory(error);
    tn_close_source(c);
    if (status == TENON_OK)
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
            ? tn_compile_through(&c, wants_graph ? TN_OPTIMIZE : TN_PACK, error)
            : tn_fail(error, TENON_BAD_ARGUMENT, "cannot dump '%s'; the stages are graph and program", stage);
    if (status == TENON_OK && wants_graph)
        tn_graph_dump(&c.graph, &dump);
    else if (status == TENON_OK)
        tn_program_dump(&c.program, &dump);
    tn_end_compilation(&c);
    return tn_deliver(tn_end_call(status, options, error), &dump, text, error);
}
