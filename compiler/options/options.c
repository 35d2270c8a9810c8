/* The options as an object, and their callbacks. options/ parses their values. */
#include "compiler/options/options.h"

#include "compiler/base/caller.h"
#include "compiler/base/staged_file.h"

#include <stdlib.h>

tenon_status tenon_options_create(tenon_options **options, tenon_error *error)
{
    *options = calloc(1, sizeof **options);
    if (!*options)
        return tn_out_of_memory(error);
    (*options)->limits.cancelled = &(*options)->cancelled;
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
    options->cancelled = true;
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
