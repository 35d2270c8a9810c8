#include "compiler/pipeline/model.h"

#include "compiler/compat/neo.h"
#include "compiler/import/source.h"
#include "compiler/transform/boundary.h"
#include "compiler/transform/passes/passes.h"
#include "tenon/data.h"

/* What the user said about the inputs, with the arrays of --constant read. */
typedef struct input_settings {
    tn_arena arena;
    TN_LIST(tn_binding) bindings;
    TN_LIST(tenon_array *) arrays;
} input_settings;

static tenon_status read_input_settings(const tenon_options *options, input_settings *settings, tenon_error *error)
{
    for (size_t i = 0; i < options->shapes.count; i++)
        if (!TN_PUSH(&settings->arena, &settings->bindings, options->shapes.items[i]))
            return tn_out_of_memory(error);
    for (size_t i = 0; i < options->constants.count; i++) {
        if (!TN_PUSH(&settings->arena, &settings->arrays, NULL))
            return tn_out_of_memory(error);
        TN_TRY(tenon_npy_read_within(options->constants.items[i].path, &options->limits, &settings->arrays.items[i],
                                     error));
        const tenon_array *array = settings->arrays.items[i];
        tn_binding binding = {.name = options->constants.items[i].name,
                              .shape.rank = (int)array->rank,
                              .dtype = array->dtype,
                              .data = array->data};
        memcpy(binding.shape.dims, array->dims, sizeof binding.shape.dims);
        if (!TN_PUSH(&settings->arena, &settings->bindings, binding))
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

static tenon_status build_graph(tn_model_file *file, const tenon_options *options, const tn_bindings *bindings,
                                tn_graph *graph, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error, .bindings = bindings};
    tn_import_model_file(file, &b, options->signature);
    /* Unsupported layers past a cut do no harm, unless one of them might have updated a state. */
    if (b.status != TENON_OK || graph->states.count || !tn_can_cut(graph, options))
        TN_TRY(tn_builder_finish(&b));
    return tn_apply_boundary_options(graph, options, error);
}

static tenon_status import_file(tn_model_file *file, const tenon_options *options, tn_model *model, tenon_error *error)
{
    model->framework = file->framework;
    model->goal = options->goal;
    model->graph.limits = options->limits;
    tn_buffer_format(&model->label, "%s", file->label);
    input_settings settings = {0};
    tenon_status status =
        model->label.failed ? tn_out_of_memory(error) : read_input_settings(options, &settings, error);
    tn_bindings bindings = {settings.bindings.items, settings.bindings.count, options->open_batch, options->open_size,
                            options->framework != NULL};
    if (status == TENON_OK)
        status = build_graph(file, options, &bindings, &model->graph, error);
    for (size_t i = 0; i < settings.arrays.count; i++)
        tenon_array_free(settings.arrays.items[i]);
    tn_arena_free(&settings.arena);
    return tn_blame_input(status, file->label, error);
}

tenon_status tn_import_model(const char *path, const tenon_options *options, tn_model *model, tenon_error *error)
{
    if (!path)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no model was given");
    tn_model_file file = {.limits = &options->limits};
    tenon_status status = tn_blame_input(tn_open_model_file(path, options->framework, &file, error), NULL, error);
    if (status == TENON_OK)
        status = import_file(&file, options, model, error);
    tn_close_model_file(&file);
    for (size_t i = 0; i < model->graph.notes.count && status == TENON_OK; i++)
        tn_report_warning(options, model->graph.notes.items[i]);
    return status;
}

tenon_status tn_optimize_model(tn_model *model, tenon_error *error)
{
    tenon_status status = tn_optimize(&model->graph, error);
    if (status == TENON_OK)
        status = tn_graph_verify(&model->graph, error);
    return tn_blame_input(status, model->label.data, error);
}

tenon_status tn_load_model(const char *path, const tenon_options *options, tn_model *model, tenon_error *error)
{
    TN_TRY(tn_import_model(path, options, model, error));
    return tn_optimize_model(model, error);
}

void tn_model_free(tn_model *model)
{
    tn_graph_free(&model->graph);
    tn_buffer_free(&model->label);
}
