/* Compiles models into a bundle: those that the caller lists, or those of a batch file. Each goes through the stages
 * that compilation.c lists. */
#include "compiler/base/bytes.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/parallel.h"
#include "compiler/pipeline/write_bundle.h"

typedef struct bundle_job {
    tn_arena arena;
    const char *const *paths; /* NULL with a batch file */
    tn_batch_params batch;
    tn_program *programs;
    size_t count;
} bundle_job;

/* Ends the compilation, and moves its program to `program`, which keeps its id and version. */
static tenon_status take_program(tenon_status status, tn_compilation *c, tn_program *program)
{
    c->program.id = program->id;
    c->program.version = program->version;
    tn_program_free(program);
    *program = c->program;
    c->program = (tn_program){0};
    tn_end_compilation(c);
    return status;
}

static tenon_status compile_listed(void *user, size_t index, const tenon_options *options, tenon_error *error)
{
    bundle_job *job = user;
    tn_compilation c = tn_start_compilation(job->paths[index], options);
    c.quantizes = tn_wants_quantization(options);
    return take_program(tn_compile_through(&c, TN_PACK, error), &c, &job->programs[index]);
}

/* ---- The models of a batch file ---- */

typedef struct entry_warner {
    tn_config_file file;
    size_t index;
} entry_warner;

static void warn_of_entry(void *user, const char *message)
{
    const entry_warner *warner = user;
    tn_warn_config(&warner->file, "models[%zu]: %s", warner->index, message);
}

/* `*field` follows what a failure would be due to. */
static tenon_status run_entry(const tn_batch_entry *entry, tn_compilation *c, const char **field, tenon_error *error)
{
    TN_TRY(tn_compile_through(c, TN_IMPORT, error));
    c->quantizes = !entry->stays_float && !tn_is_quantized_graph(&c->graph);
    if (c->quantizes) {
        TN_TRY(tn_apply_batch_entry(entry, &c->options, field, error));
        TN_TRY(tn_read_config_stage(c, error));
    } else if (!entry->stays_float && (entry->radix_json.path || entry->input_params.path)) {
        tn_report_warning(&c->options, "the model is already quantised, so input_params and radix_json are not read");
    }
    TN_TRY(tn_compile_through(c, TN_ROUND_TRIP, error));
    *field = "path";
    return tn_compile_through(c, TN_PACK, error);
}

static tenon_status compile_entry(void *user, size_t index, const tenon_options *options, tenon_error *error)
{
    bundle_job *job = user;
    const tn_batch_entry *entry = &job->batch.models.items[index];
    entry_warner warner = {tn_config_at(options->batch, options, NULL, false), index};
    tn_compilation c = tn_start_compilation(entry->model.path, options);
    tenon_options_on_warning(&c.options, warn_of_entry, &warner);
    const char *field = "path";
    tenon_status status = run_entry(entry, &c, &field, error);
    if (status != TENON_OK)
        tn_prefix_error(error, "%s: models[%zu].%s: ", options->batch, index, field);
    return take_program(status, &c, &job->programs[index]);
}

/* ---- The bundle ---- */

/* Gives each model its place, id and version, and the bundle its settings. */
static tenon_status list_models(bundle_job *job, size_t count, const tenon_options *options, tenon_error *error)
{
    if (options->batch) {
        if (count || options->config || options->ids.count || options->versions.count)
            return tn_fail(error, TENON_BAD_ARGUMENT,
                           "--batch names the models, so give no MODEL, --config, --id or --model-version with it");
        tn_config_file file = tn_config_at(options->batch, options, &job->arena, true);
        TN_TRY(tn_name_failure(tn_read_batch_params(&file, &job->batch, error), options->batch, error));
        count = job->batch.models.count;
    } else if (count) {
        job->batch.bundle.dedicated_outputs = count > 1;
    } else {
        return tn_fail(error, TENON_BAD_ARGUMENT, "no model was given");
    }
    job->programs = TN_NEW(&job->arena, tn_program, count);
    if (!job->programs)
        return tn_out_of_memory(error);
    job->count = count;
    for (size_t i = 0; i < count; i++) {
        job->programs[i].id = options->batch ? (uint32_t)job->batch.models.items[i].id : (uint32_t)i;
        job->programs[i].version = options->batch ? job->batch.models.items[i].version : 0;
    }
    if (!options->batch)
        TN_TRY(tn_identify_programs(job->programs, job->paths, count, options, error));
    return tn_apply_bundle_options(options, &job->batch.bundle, error);
}

static tenon_status compile_and_write(bundle_job *job, const tenon_options *options, tn_buffer *out, tenon_error *error)
{
    TN_TRY(tn_run_model_jobs(options->batch ? compile_entry : compile_listed, job, job->count, options, error));
    tenon_status status = tn_write_programs(job->programs, job->count, &job->batch.bundle, options, out, error);
    if (status != TENON_OVER_LIMIT || !options->goal.ram_limit || options->goal.least_memory)
        return status;
    /* Each model fits the limit alone, but not beside what the others keep. */
    tenon_options least = *options;
    least.goal.least_memory = true;
    least.on_warning = least.on_summary = NULL;
    return compile_and_write(job, &least, out, error);
}

tenon_status tn_compile_bundle(const char *const *paths, size_t count, const tenon_options *options, tn_buffer *bundle,
                               tenon_error *error)
{
    bundle_job job = {.paths = paths};
    tenon_status status = list_models(&job, count, options, error);
    if (status == TENON_OK)
        status = compile_and_write(&job, options, bundle, error);
    tn_wipe_key(&job.batch.bundle.key);
    for (size_t i = 0; i < job.count; i++)
        tn_program_free(&job.programs[i]);
    tn_arena_free(&job.arena);
    return status;
}

tenon_status tenon_compile_many(const char *const *model_paths, size_t count, const tenon_options *options,
                                tenon_bytes **bundle, tenon_error *error)
{
    tn_buffer bytes = {0};
    tenon_status status = tn_compile_bundle(model_paths, count, tn_options_or_defaults(options), &bytes, error);
    return tn_deliver(tn_end_call(status, options, error), &bytes, bundle, error);
}

tenon_status tenon_compile(const char *model_path, const tenon_options *options, tenon_bytes **bundle,
                           tenon_error *error)
{
    bool only_batch = !model_path && options && options->batch;
    return tenon_compile_many(&model_path, only_batch ? 0 : 1, options, bundle, error);
}
