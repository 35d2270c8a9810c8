#include "compiler/pipeline/keys.h"

#include "compiler/base/file.h"
#include "compiler/compat/neo.h"
#include "compiler/data/within.h"
#include "runtime/format/bundle.h"

#include <string.h>
#include <unistd.h>

tenon_status tn_load_key(const tenon_options *options, tn_key *key, tenon_error *error)
{
    if (!options->key_file && !options->key_config)
        return TENON_OK;
    if (options->key_file && options->key_config)
        return tn_fail(error, TENON_BAD_ARGUMENT, "give --key-file or --key-config, not both");
    tn_wipe_key(key);
    if (options->key_file)
        return tn_blame_input(tn_read_key_file(options->key_file, &options->limits, key, error), NULL, error);
    tn_arena arena = {0};
    tn_config_file file = tn_config_at(options->key_config, options, &arena, true);
    tenon_status status = tn_read_key_config(&file, key, error);
    tn_arena_free(&arena);
    return tn_blame_input(status, file.path, error);
}

static tenon_status advise_key(tenon_status status, const tn_key *key, tenon_error *error)
{
    if (status == TENON_BAD_KEY && !key->size)
        return tn_fail(error, status, "the bundle is encrypted; give its key with --key-file or --key-config");
    return status;
}

tenon_status tn_open_bundle_with_key(const char *path, const tn_key *key, const tenon_limits *limits,
                                     tenon_bundle **bundle, tenon_error *error)
{
    tenon_status status = advise_key(tn_open_bundle_within(path, key, limits, bundle, error), key, error);
    if (status != TENON_OK && error && !strstr(error->message, path))
        tn_prefix_error(error, "%s: ", path);
    return status;
}

tenon_status tenon_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle,
                               tenon_error *error)
{
    *bundle = NULL;
    tn_key key = {0};
    tenon_status status = tn_load_key(tn_options_or_defaults(options), &key, error);
    if (status == TENON_OK)
        status = tn_open_bundle_with_key(path, &key, tenon_options_limits(options), bundle, error);
    tn_wipe_key(&key);
    return status;
}

tenon_status tenon_open_bundle_bytes(const tenon_bytes *bytes, const tenon_options *options, tenon_bundle **bundle,
                                     tenon_error *error)
{
    *bundle = NULL;
    tn_key key = {0};
    tenon_status status = tn_load_key(tn_options_or_defaults(options), &key, error);
    if (status == TENON_OK)
        status =
            advise_key(tn_open_bytes_within(bytes, &key, tenon_options_limits(options), bundle, error), &key, error);
    tn_wipe_key(&key);
    return status;
}

tenon_status tenon_keygen(const char *path, tenon_error *error)
{
    uint8_t key[TN_KEY_BYTES];
    if (getentropy(key, sizeof key) != 0)
        return tn_fail(error, TENON_IO_ERROR, "the system gave no random bytes");
    tenon_status status = tn_create_private_file(path, key, sizeof key, error);
    explicit_bzero(key, sizeof key);
    return status;
}
