/* The options of tenon/compiler.h, of which only the limits and the key apply without the compiler. */
#include "compiler/base/caller.h"
#include "compiler/base/limits.h"
#include "compiler/base/staged_file.h"
#include "compiler/data/within.h"

#include <stdlib.h>
#include <string.h>

struct tenon_options {
    const char *key_file; /* a word of the command line, or NULL */
    tenon_limits limits;
    tn_arena arena;
};

static const tenon_option_info known[] = {
    {"key-file", "FILE", "The key that opens an encrypted bundle: this file's bytes.", TENON_OPTIONS_KEY, 0},
    {"key-config", "FILE", "Only 'tenon' reads these; use --key-file.", TENON_OPTIONS_KEY, 0},
    TN_LIMIT_OPTION,
};

const tenon_option_info *tenon_option_describe(size_t index)
{
    return index < TN_COUNT(known) ? &known[index] : NULL;
}

tenon_status tenon_options_create(tenon_options **options, tenon_error *error)
{
    *options = calloc(1, sizeof **options);
    return *options ? TENON_OK : tn_out_of_memory(error);
}

void tenon_options_destroy(tenon_options *options)
{
    if (options)
        tn_arena_free(&options->arena);
    free(options);
}

tenon_status tenon_options_set(tenon_options *options, const char *name, const char *value, tenon_error *error)
{
    if (strcmp(name, "limit") == 0) {
        tenon_status status = tn_set_limit(&options->limits, value, error);
        if (status != TENON_OK)
            tn_prefix_error(error, "InputConfiguration: --limit '%.200s': ", value);
        return status;
    }
    if (strcmp(name, "key-file") != 0)
        return tn_fail(error, TENON_UNSUPPORTED, "tenon-run cannot read --%s; give the key with --key-file", name);
    options->key_file = value;
    return TENON_OK;
}

tenon_status tenon_options_reserve_output(tenon_options *options, const char *path, tenon_error *error)
{
    TN_TRY(tn_check_writable(path, error));
    return tn_reserve_output(&options->limits, &options->arena, path, error);
}

const tenon_limits *tenon_options_limits(const tenon_options *options)
{
    return &options->limits;
}

tenon_status tenon_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle,
                               tenon_error *error)
{
    tn_key key = {0};
    tenon_status status =
        options->key_file ? tn_read_key_file(options->key_file, &options->limits, &key, error) : TENON_OK;
    if (status == TENON_OK)
        status = tn_open_bundle_within(path, &key, &options->limits, bundle, error);
    else
        tn_prefix_error(error, "InputConfiguration: ");
    tn_wipe_key(&key);
    if (status == TENON_BAD_KEY && !options->key_file)
        return tn_fail(error, TENON_BAD_KEY, "%s: the bundle is encrypted; give its key with --key-file", path);
    return status;
}

/* Opening a bundle has no warnings and no stages to report. */
void tenon_options_on_warning(tenon_options *options, tenon_warning_callback *callback, void *user)
{
    (void)options, (void)callback, (void)user;
}

void tenon_options_on_summary(tenon_options *options, tenon_warning_callback *callback, void *user)
{
    (void)options, (void)callback, (void)user;
}

void tenon_options_on_progress(tenon_options *options, tenon_progress_callback *callback, void *user)
{
    (void)options, (void)callback, (void)user;
}
