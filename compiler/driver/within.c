#include "compiler/driver/within.h"

#include "compiler/base/limits.h"

#include <sys/stat.h>

tenon_open_options tn_open_options(const tn_key *key)
{
    return (tenon_open_options){
        .struct_size = sizeof(tenon_open_options), .key = key->size ? key->bytes : NULL, .key_bytes = key->size};
}

tenon_status tn_open_bundle_within(const char *path, const tn_key *key, const tenon_limits *limits,
                                   tenon_bundle **bundle, tenon_error *error)
{
    struct stat about;
    if (stat(path, &about) == 0 && tn_exceeds(limits, TN_LIMIT_FILE_BYTES, (uint64_t)about.st_size))
        return tn_over_limit(error, limits, TN_LIMIT_FILE_BYTES, "'%s' is too large", path);
    tenon_open_options open = tn_open_options(key);
    return tenon_bundle_open_file(path, &open, bundle, error);
}

tenon_status tenon_instance_create_within(const tenon_bundle *bundle, const tenon_instance_options *options,
                                          const tenon_limits *limits, tenon_instance **instance, tenon_error *error)
{
    *instance = NULL;
    size_t bytes = tenon_instance_bytes(bundle, options);
    if (tn_exceeds(limits, TN_LIMIT_RUN_BYTES, bytes))
        return tn_over_limit(error, limits, TN_LIMIT_RUN_BYTES, "running the model takes %zu bytes of memory", bytes);
    return tenon_instance_create(bundle, options, instance, error);
}
