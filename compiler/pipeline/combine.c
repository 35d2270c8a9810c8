/* Packs the models of existing bundles into one. */
#include "compiler/backend/program/unbundle.h"
#include "compiler/base/bytes.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/open_bundle.h"
#include "compiler/pipeline/write_bundle.h"

typedef struct combiner {
    tn_arena arena;
    tn_bundle_params params;
    TN_LIST(tenon_bundle *) bundles;
    TN_LIST(tn_program) programs;
    tn_name_list origins; /* by program */
} combiner;

/* The key is the result's; of the sources, only the encrypted ones take it. */
static tenon_status open_source(const char *path, const tn_key *key, const tenon_limits *limits, tenon_bundle **bundle,
                                tenon_error *error)
{
    static const tn_key none;
    tenon_status status = tn_open_bundle_with_key(path, &none, limits, bundle, error);
    return status == TENON_BAD_KEY && key->size ? tn_open_bundle_with_key(path, key, limits, bundle, error) : status;
}

/* The loader proves only that a model is safe to run, and the planner assumes more. */
static tenon_status check_order(const char *path, tn_program *program, tenon_error *error)
{
    tn_lifetime *lifetimes;
    tenon_status status = tn_program_lifetimes(program, &program->arena, &lifetimes, error);
    if (status != TENON_INTERNAL_ERROR)
        return status;
    return tn_fail(error, TENON_BAD_BUNDLE, "%s: the bundle is damaged: a step reads what nothing has written", path);
}

/* Buffers may overlap in the file, and each is compared and may be copied. */
static tenon_status check_weights(const char *path, const tenon_bundle *bundle, const tenon_limits *limits,
                                  tenon_error *error)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++)
        bytes += tenon_model_describe(tenon_bundle_model(bundle, i))->weight_bytes;
    if (tn_expands_too_far(limits, tenon_bundle_describe(bundle)->plain_bytes, bytes))
        return tn_over_limit(error, limits, TN_LIMIT_EXPANDED_BYTES,
                             "%s: its weights add up to far more than it stores", path);
    return TENON_OK;
}

static tenon_status add_bundle(combiner *c, const char *path, const tenon_limits *limits, tenon_error *error)
{
    if (!TN_PUSH(&c->arena, &c->bundles, NULL))
        return tn_out_of_memory(error);
    tenon_bundle **bundle = &c->bundles.items[c->bundles.count - 1];
    TN_TRY(open_source(path, &c->params.key, limits, bundle, error));
    TN_TRY(check_weights(path, *bundle, limits, error));
    for (size_t i = 0; i < tenon_bundle_model_count(*bundle); i++) {
        if (!TN_PUSH(&c->arena, &c->origins, path) || !TN_PUSH(&c->arena, &c->programs, (tn_program){0}))
            return tn_out_of_memory(error);
        tn_program *program = &c->programs.items[c->programs.count - 1];
        TN_TRY(tn_unbundle_model(tenon_bundle_model(*bundle, i), program, error));
        TN_TRY(check_order(path, program, error));
    }
    return TENON_OK;
}

static tenon_status combine(combiner *c, const char *const *paths, size_t count, const tenon_options *options,
                            tn_buffer *out, tenon_error *error)
{
    if (!count)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no bundle was given");
    c->params.dedicated_outputs = count > 1;
    TN_TRY(tn_apply_bundle_options(options, &c->params, error));
    for (size_t i = 0; i < count; i++)
        TN_TRY(add_bundle(c, paths[i], &options->limits, error));
    TN_TRY(tn_identify_programs(c->programs.items, c->origins.items, c->programs.count, options, error));
    return tn_write_programs(c->programs.items, c->programs.count, &c->params, options, out, error);
}

tenon_status tenon_combine(const char *const *bundle_paths, size_t count, const tenon_options *options,
                           tenon_bytes **bundle, tenon_error *error)
{
    combiner c = {0};
    tn_buffer bytes = {0};
    tenon_status status = combine(&c, bundle_paths, count, tn_options_or_defaults(options), &bytes, error);
    tn_wipe_key(&c.params.key);
    for (size_t i = 0; i < c.programs.count; i++)
        tn_program_free(&c.programs.items[i]);
    for (size_t i = 0; i < c.bundles.count; i++)
        tenon_bundle_close(c.bundles.items[i]);
    tn_arena_free(&c.arena);
    return tn_deliver(tn_end_call(status, options, error), &bytes, bundle, error);
}
