/* Compiles a model to C. The code is written from an open bundle, so it holds just what a bundle would, checked. */
#include "compiler/backend/program/unbundle.h"
#include "compiler/base/bytes.h"
#include "compiler/base/caller.h"
#include "compiler/base/file.h"
#include "compiler/base/path.h"
#include "compiler/export/c/c.h"
#include "compiler/pipeline/compilation.h"

#include <inttypes.h>

typedef struct emission {
    tenon_options options;
    tenon_bytes *bytes;
    tenon_bundle *bundle;
    tn_program program;
    tn_arena arena;
    tn_buffer texts[2]; /* the header, then the source */
    const char *paths[2];
} emission;

static tenon_status reserve_files(emission *e, const char *folder, tenon_error *error)
{
    for (size_t i = 0; i < TN_COUNT(e->paths); i++) {
        e->paths[i] = tn_arena_format(&e->arena, "%s/%s.%c", folder, e->options.c_name, i ? 'c' : 'h');
        if (!e->paths[i])
            return tn_out_of_memory(error);
        TN_TRY(tn_reserve_output(&e->options.limits, &e->arena, e->paths[i], error));
    }
    return TENON_OK;
}

static tenon_status compile(emission *e, const char *model_path, tenon_error *error)
{
    tn_buffer bytes = {0};
    TN_TRY(tn_deliver(tn_compile_bundle(&model_path, 1, &e->options, &bytes, error), &bytes, &e->bytes, error));
    TN_TRY(tenon_bundle_open_memory(tenon_bytes_data(e->bytes), tenon_bytes_size(e->bytes), NULL, &e->bundle, error));
    return tn_unbundle_model(tenon_bundle_model(e->bundle, 0), &e->program, error);
}

static void drop_program(emission *e)
{
    tn_program_free(&e->program);
    tenon_bundle_close(e->bundle);
    tenon_bytes_free(e->bytes);
    e->program = (tn_program){0};
    e->bundle = NULL;
    e->bytes = NULL;
}

/* The planner knows nothing of the work area, whose size follows from the plan. So it may have to try again in less. */
static tenon_status compile_within_limit(emission *e, const char *model_path, tenon_error *error)
{
    const uint64_t limit = e->options.goal.ram_limit;
    tenon_status status = compile(e, model_path, error);
    while (status == TENON_OK && limit && tn_arena_bytes(&e->program) + tn_c_work_bytes(&e->program) > limit) {
        uint64_t work = tn_c_work_bytes(&e->program);
        drop_program(e);
        e->options.goal.ram_limit = limit > work ? limit - work : 1;
        status = compile(e, model_path, error);
        if (status == TENON_OVER_LIMIT)
            tn_prefix_error(error, "open sizes take %" PRIu64 " of the %" PRIu64 " bytes in emitted C: ", work, limit);
    }
    return status;
}

static tenon_status generate(emission *e, const char *model_path, tenon_error *error)
{
    const tn_target *target = e->options.goal.target;
    if (!target->scarce_memory)
        return tn_fail(error, TENON_UNSUPPORTED,
                       "--target %s is for bundles, since emitted C has no vector kernels. Use 'portable', which "
                       "builds for that CPU too, or cortex-m4, cortex-m7 or cortex-m33",
                       target->name);
    TN_TRY(compile_within_limit(e, model_path, error));
    return tn_write_c(&e->program, e->options.c_name, &e->options.limits, &e->texts[0], &e->texts[1], error);
}

static tenon_status save(emission *e, const char *folder, tenon_error *error)
{
    tn_file_contents files[TN_COUNT(e->texts)];
    for (size_t i = 0; i < TN_COUNT(files); i++)
        files[i] = (tn_file_contents){e->paths[i], e->texts[i].data, e->texts[i].size};
    size_t old_length;
    tenon_status status = tn_make_folders(folder, &old_length, error);
    if (status == TENON_OK)
        status = tn_write_files(files, TN_COUNT(files), error);
    if (status != TENON_OK)
        tn_unmake_folders(folder, old_length);
    return status;
}

tenon_status tenon_emit_c(const char *model_path, const tenon_options *options, const char *folder, tenon_error *error)
{
    emission e = {.options = *tn_options_or_defaults(options)};
    if (!folder || !*folder)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no folder was given for the C files");
    if (e.options.batch || e.options.intel_hex || e.options.key_file || e.options.key_config)
        return tn_fail(error, TENON_BAD_ARGUMENT, "a batch, a key and Intel HEX are for bundles, not for C");
    e.options.c_name = e.options.c_name ? e.options.c_name : "model";
    e.options.goal.target = e.options.goal.target ? e.options.goal.target : &tn_targets[TN_TARGET_PORTABLE];
    tenon_status status = reserve_files(&e, folder, error);
    if (status == TENON_OK)
        status = tn_end_call(generate(&e, model_path, error), options, error);
    if (status == TENON_OK)
        status = save(&e, folder, error);
    for (size_t i = 0; i < TN_COUNT(e.texts); i++)
        tn_buffer_free(&e.texts[i]);
    tn_arena_free(&e.arena);
    drop_program(&e);
    return status;
}
