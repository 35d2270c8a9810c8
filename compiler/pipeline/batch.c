/* Compiles one model or several into a bundle: those that the caller lists, or those of a batch file. */
#include "compiler/base/bytes.h"
#include "compiler/compat/neo.h"
#include "compiler/pipeline/pack.h"
#include "compiler/pipeline/parallel.h"
#include "compiler/pipeline/quantize.h"

typedef struct batch {
    tn_arena arena;
    tn_config_file file;
    tn_batch_params params;
    const char *const *paths; /* NULL with a batch file */
    tn_program *programs;
    size_t count;
} batch;

static tenon_status allocate_programs(batch *b, size_t count, tenon_error *error)
{
    b->programs = TN_NEW(&b->arena, tn_program, count);
    b->count = b->programs ? count : 0;
    return b->programs ? TENON_OK : tn_out_of_memory(error);
}

static void free_batch(batch *b)
{
    tn_wipe_key(&b->params.bundle.key);
    for (size_t i = 0; i < b->count; i++)
        tn_program_free(&b->programs[i]);
    tn_arena_free(&b->arena);
}

static tenon_status load(const char *path, const tenon_options *options, tn_model *model, tenon_error *error)
{
    return (tn_wants_quantization(options) ? tn_load_quantized_model : tn_load_model)(path, options, model, error);
}

/* Frees the model. Keeps the program's id and version. */
static tenon_status lower(tenon_status status, tn_model *model, tn_program *program, tenon_error *error)
{
    tn_program lowered = {0};
    if (status == TENON_OK)
        status = tn_lower_model(model, &lowered, error);
    tn_model_free(model);
    lowered.id = program->id;
    lowered.version = program->version;
    tn_program_free(program);
    *program = lowered;
    return status;
}

/* ---- Listed models ---- */

static tenon_status compile_listed(void *user, size_t index, tenon_options *options, tenon_error *error)
{
    batch *b = user;
    tn_model model = {0};
    tn_report_progress(options, "compiling", 0, 2);
    tenon_status status = load(b->paths[index], options, &model, error);
    if (status == TENON_OK)
        tn_report_progress(options, "compiling", 1, 2);
    TN_TRY(lower(status, &model, &b->programs[index], error));
    tn_report_progress(options, "compiling", 2, 2);
    return TENON_OK;
}

static tenon_status plan_listed(batch *b, size_t count, const tenon_options *options, tenon_error *error)
{
    if (!count)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no model was given");
    TN_TRY(allocate_programs(b, count, error));
    for (size_t i = 0; i < count; i++)
        b->programs[i].id = (uint32_t)i;
    b->params.bundle.dedicated_outputs = count > 1;
    return tn_identify_programs(b->programs, b->paths, count, options, error);
}

/* ---- The models of a batch file ---- */

/* Names the entry in its warnings. */
typedef struct entry_voice {
    tn_config_file file;
    size_t index;
} entry_voice;

static void warn_of_entry(void *user, const char *message)
{
    const entry_voice *voice = user;
    tn_warn_config(&voice->file, "models[%zu]: %s", voice->index, message);
}

/* `*field` follows what a failure would be due to. */
static tenon_status load_entry(const tn_batch_entry *entry, tenon_options *options, tn_model *model, const char **field,
                               tenon_error *error)
{
    *field = "path";
    if (entry->stays_float)
        return tn_load_model(entry->model.path, options, model, error);
    tenon_options quiet = *options;
    quiet.on_warning = NULL;
    TN_TRY(tn_import_model(entry->model.path, &quiet, model, error));
    bool quantized = tn_is_quantized_graph(&model->graph);
    tn_model_free(model);
    *model = (tn_model){0};

    const tn_config_path *source = entry->radix_json.path ? &entry->radix_json : &entry->input_params;
    if (quantized && source->path)
        tn_report_warning(options, "the model is already quantised, so input_params and radix_json are not read");
    if (quantized)
        return tn_load_model(entry->model.path, options, model, error);
    if (entry->radix_json.path && entry->input_params.path)
        tn_report_warning(options, "radix_json replaces input_params, whose preprocessing is not read either");
    *field = entry->radix_json.path ? "radix_json" : "input_params";
    if (!source->path && !tn_wants_quantization(options))
        return tn_fail(error, TENON_BAD_MODEL,
                       "missing: a float model needs it, or radix_json, or \"float\": true to stay as it is");
    if (source->path && !source->exists)
        return tn_fail(error, TENON_IO_ERROR, "cannot find '%s'", source->path);
    if (entry->radix_json.path)
        options->ranges_in = source->path;
    else
        options->config = source->path;
    return tn_load_quantized_model(entry->model.path, options, model, error);
}

static tenon_status compile_entry(void *user, size_t index, tenon_options *options, tenon_error *error)
{
    batch *b = user;
    entry_voice voice = {
        {.path = b->file.path, .on_warning = options->on_warning, .warning_user = options->warning_user}, index};
    options->on_warning = warn_of_entry;
    options->warning_user = &voice;
    tn_model model = {0};
    const char *field;
    tenon_status loaded = load_entry(&b->params.models.items[index], options, &model, &field, error);
    tenon_status status = lower(loaded, &model, &b->programs[index], error);
    if (status == TENON_OK)
        return TENON_OK;
    tn_drop_blame(error);
    tn_prefix_error(error, "models[%zu].%s: ", index, loaded == TENON_OK ? "path" : field);
    return tn_blame_input(status, b->file.path, error);
}

static tenon_status read_batch(batch *b, const tenon_options *options, tenon_error *error)
{
    b->file = tn_config_at(options->batch, options, &b->arena, true);
    return tn_blame_input(tn_read_batch_params(&b->file, &b->params, error), options->batch, error);
}

static tenon_status plan_entries(batch *b, size_t listed, const tenon_options *options, tenon_error *error)
{
    if (listed || options->config || options->ids.count || options->versions.count)
        return tn_fail(error, TENON_BAD_ARGUMENT,
                       "--batch names the models, so give no MODEL, --config, --id or --model-version with it");
    TN_TRY(read_batch(b, options, error));
    TN_TRY(allocate_programs(b, b->params.models.count, error));
    for (size_t i = 0; i < b->count; i++) {
        b->programs[i].id = (uint32_t)b->params.models.items[i].id;
        b->programs[i].version = b->params.models.items[i].version;
    }
    return TENON_OK;
}

/* ---- Pipelines ---- */

static tenon_status lower_and_pack(batch *b, const tenon_options *options, tn_buffer *out, bool *lowered,
                                   tenon_error *error)
{
    TN_TRY(tn_run_model_jobs(options->batch ? compile_entry : compile_listed, b, b->count, options, error));
    *lowered = true;
    return tn_pack_programs(b->programs, b->count, &b->params.bundle, options, out, error);
}

static tenon_status compile(batch *b, size_t count, const tenon_options *options, tn_buffer *out, tenon_error *error)
{
    TN_TRY((options->batch ? plan_entries : plan_listed)(b, count, options, error));
    TN_TRY(tn_apply_bundle_options(options, &b->params.bundle, error));
    bool lowered = false;
    tenon_status status = lower_and_pack(b, options, out, &lowered, error);
    if (status != TENON_OVER_LIMIT || !lowered || !options->goal.ram_limit || options->goal.least_memory)
        return status;
    /* Each model fits the limit alone, but not beside what the others keep. */
    tenon_options least = *options;
    least.goal.least_memory = true;
    least.on_warning = least.on_summary = NULL;
    return lower_and_pack(b, &least, out, &lowered, error);
}

tenon_status tenon_compile_many(const char *const *model_paths, size_t count, const tenon_options *options,
                                tenon_bytes **bundle, tenon_error *error)
{
    batch b = {.paths = model_paths};
    tn_buffer bytes = {0};
    tenon_status status = compile(&b, count, tn_options_or_defaults(options), &bytes, error);
    free_batch(&b);
    return tn_deliver(status, &bytes, bundle, error);
}

tenon_status tenon_compile(const char *model_path, const tenon_options *options, tenon_bytes **bundle,
                           tenon_error *error)
{
    bool only_batch = !model_path && options && options->batch;
    return tenon_compile_many(&model_path, only_batch ? 0 : 1, options, bundle, error);
}
