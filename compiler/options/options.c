/* The options as an object, and what follows from them. */
#include "compiler/options/options.h"

#include "compiler/base/caller.h"
#include "compiler/base/staged_file.h"
#include "compiler/compat/neo/errors.h"

#include <stdlib.h>

tenon_status tenon_options_create(tenon_options **options, tenon_error *error)
{
    *options = calloc(1, sizeof **options + sizeof(_Atomic bool));
    if (!*options)
        return tn_out_of_memory(error);
    (*options)->limits.cancelled = (_Atomic bool *)(*options + 1); /* outside the struct, so that its copies share it */
    return TENON_OK;
}

void tenon_options_destroy(tenon_options *options)
{
    if (options)
        tn_arena_free(&options->arena);
    free(options);
}

const tenon_options *tn_options_or_defaults(const tenon_options *options)
{
    static const tenon_options defaults;
    return options ? options : &defaults;
}

static tenon_status set(const tn_option *option, tenon_options *options, const char *text, tenon_error *error)
{
    if (option->set)
        return option->set(options, text, error);
    const char **field = (void *)((char *)options + option->text_field);
    *field = tn_arena_string(&options->arena, text);
    return *field ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_set_option(tenon_options *options, const tn_option *option, const char *value, tenon_error *error)
{
    const char *name = option->info.name;
    if (!value && option->info.value_name)
        return tn_fail(error, TENON_BAD_ARGUMENT, "the option '%s' needs a value", name);
    tenon_options before = *options;
    if (!options->first_compiler_option && option->info.group & (TENON_OPTIONS_MODEL | TENON_OPTIONS_TARGET))
        options->first_compiler_option = name;
    tenon_status status = set(option, options, value ? value : "true", error);
    if (status != TENON_OK) { /* a list may have taken half of the value */
        before.arena = options->arena;
        *options = before;
        tn_prefix_error(error, "--%s '%.200s': ", name, value ? value : "");
    }
    return tn_add_neo_prefix(status, error);
}

bool tn_wants_quantization(const tenon_options *options)
{
    const tn_quantize_settings *settings = &options->quantize;
    return options->config || options->ranges_in || options->calibration.count ||
           settings->range_method != TN_RANGE_LEAST_ERROR || settings->keep_float.count || settings->has_min_sqnr ||
           settings->activations != TN_ACTIVATIONS_AUTO || settings->weights || settings->input_type ||
           settings->output_type;
}

uint32_t tn_thread_count(const tenon_options *options)
{
    return options->threads ? options->threads : tenon_default_threads();
}

tenon_status tn_load_key(const tenon_options *options, tn_key *key, tenon_error *error)
{
    if (!options->key_file && !options->key_config)
        return TENON_OK;
    if (options->key_file && options->key_config)
        return tn_fail(error, TENON_BAD_ARGUMENT, "give --key-file or --key-config, not both");
    tn_wipe_key(key);
    if (options->key_file)
        return tn_read_key_file(options->key_file, &options->limits, key, error);
    tn_arena arena = {0};
    tn_config_file file = tn_config_at(options->key_config, options, &arena, true);
    tenon_status status = options->read_key_config(&file, key, error);
    tn_arena_free(&arena);
    return tn_name_failure(status, file.path, error);
}

tenon_status tenon_options_reserve_output(tenon_options *options, const char *path, tenon_error *error)
{
    TN_TRY(tn_check_writable(path, error));
    return tn_reserve_output(&options->limits, &options->arena, path, error);
}

tenon_status tenon_options_add_source(tenon_options *options, const char *name, const tenon_source *source,
                                      tenon_error *error)
{
    return tn_add_source(&options->limits, &options->arena, name, source, error);
}

void tenon_options_cancel(tenon_options *options)
{
    *options->limits.cancelled = true;
}

const tenon_limits *tenon_options_limits(const tenon_options *options)
{
    return options ? &options->limits : NULL;
}

tn_config_file tn_config_at(const char *path, const tenon_options *options, tn_arena *arena, bool secret)
{
    return (tn_config_file){path, arena, options->on_warning, options->warning_user, secret, &options->limits};
}

void tenon_options_on_warning(tenon_options *options, tenon_warning_callback *callback, void *user)
{
    options->on_warning = callback;
    options->warning_user = user;
}

void tenon_options_on_summary(tenon_options *options, tenon_warning_callback *callback, void *user)
{
    options->on_summary = callback;
    options->summary_user = user;
}

void tenon_options_on_progress(tenon_options *options, tenon_progress_callback *callback, void *user)
{
    options->on_progress = callback;
    options->progress_user = user;
}

void tn_report_warning(const tenon_options *options, const char *message)
{
    if (options->on_warning)
        options->on_warning(options->warning_user, message);
}

void tn_report_summary(const tenon_options *options, const char *lines)
{
    if (options->on_summary)
        options->on_summary(options->summary_user, lines);
}

void tn_report_progress(const tenon_options *options, const char *stage, size_t done, size_t total)
{
    if (options->on_progress)
        options->on_progress(options->progress_user, stage, done, total);
}
