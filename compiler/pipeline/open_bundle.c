#include "compiler/pipeline/open_bundle.h"

#include "compiler/base/caller.h"
#include "compiler/compat/neo/errors.h"
#include "compiler/data/within.h"

#include <stdio.h>
#include <sys/stat.h>

/* A look at a pipe would consume its start. */
bool tn_is_bundle_file(const char *path, const tenon_limits *limits)
{
    const tenon_source *source = tn_find_source(path, limits);
    if (source)
        return source->bytes && tenon_is_bundle(source->bytes, source->size);
    struct stat about;
    FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    char start[TENON_MAGIC_BYTES];
    size_t size = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    return tenon_is_bundle(start, size);
}

bool tn_means_bundle(const char *path, const tenon_options *options)
{
    return path && (options->key_file || options->key_config || tn_is_bundle_file(path, &options->limits));
}

tenon_status tn_refuse_compiler_options(const char *path, const tenon_options *options, tenon_error *error)
{
    if (options->first_compiler_option && tn_is_bundle_file(path, &options->limits))
        return tn_fail(error, TENON_BAD_MODEL, "%s: a bundle is compiled already; give --%s to 'tenon compile' instead",
                       path, options->first_compiler_option);
    return TENON_OK;
}

tenon_status tn_open_bundle_with_key(const char *path, const tn_key *key, const tenon_limits *limits,
                                     tenon_bundle **bundle, tenon_error *error)
{
    tenon_status status = tn_open_bundle_within(path, key, limits, bundle, error);
    if (status == TENON_BAD_KEY && !key->size)
        return tn_fail(error, status, "%s: the bundle is encrypted; give its key with --key-file", path);
    return status == TENON_OK || !error || strstr(error->message, path) ? status : tn_name_failure(status, path, error);
}

tenon_status tn_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle, tenon_error *error)
{
    *bundle = NULL;
    tn_key key = {0};
    tenon_status status = tn_load_key(options, &key, error);
    if (status == TENON_OK)
        status = tn_open_bundle_with_key(path, &key, &options->limits, bundle, error);
    tn_wipe_key(&key);
    return status;
}

tenon_status tenon_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle,
                               tenon_error *error)
{
    return tn_add_neo_prefix(tn_open_bundle(path, tn_options_or_defaults(options), bundle, error), error);
}

tenon_status tn_select_model(const char *path, const tenon_bundle *bundle, const tenon_options *options,
                             const tenon_model **model, tenon_error *error)
{
    *model =
        options->given.model_id ? tenon_bundle_find_model(bundle, options->model_id) : tenon_bundle_model(bundle, 0);
    if (!*model)
        return tn_fail(error, TENON_BAD_DATA, "%s: no model has the id %u; 'tenon inspect' lists those of a bundle",
                       path, options->model_id);
    return TENON_OK;
}
