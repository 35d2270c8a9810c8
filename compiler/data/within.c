#include "compiler/data/within.h"

#include "compiler/base/caller.h"
#include "compiler/base/limits.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static tenon_open_options open_options(const tn_key *key, const tenon_limits *limits, uint64_t size)
{
    uint64_t unpacked = (uint64_t)tn_limit(limits, TN_LIMIT_UNPACKED_BYTES);
    uint64_t expanded = (uint64_t)tn_limit(limits, TN_LIMIT_EXPANDED_BYTES) + TN_FREE_EXPANSION * size;
    return (tenon_open_options){.struct_size = sizeof(tenon_open_options),
                                .key = key->size ? key->bytes : NULL,
                                .key_bytes = key->size,
                                .max_plain_bytes = unpacked < expanded ? unpacked : expanded};
}

static tenon_status name_limit(tenon_status status, const tenon_open_options *open, const tenon_limits *limits,
                               tenon_error *error)
{
    if (status != TENON_OVER_LIMIT)
        return status;
    if (open->max_plain_bytes == (uint64_t)tn_limit(limits, TN_LIMIT_UNPACKED_BYTES))
        return tn_over_limit(error, limits, TN_LIMIT_UNPACKED_BYTES, "the bundle unpacks to too much");
    return tn_over_limit(error, limits, TN_LIMIT_EXPANDED_BYTES, "unpacking the bundle takes " TN_EXPANDS_TOO_FAR);
}

tenon_status tn_open_bundle_within(const char *path, const tn_key *key, const tenon_limits *limits,
                                   tenon_bundle **bundle, tenon_error *error)
{
    const tenon_source *source = tn_find_source(path, limits);
    if (!source)
        TN_TRY(tn_refuse_reserved(path, limits, error));
    struct stat about;
    uint64_t size = source ? source->size : stat(path, &about) == 0 ? (uint64_t)about.st_size : 0;
    if (!source && tn_exceeds(limits, TN_LIMIT_FILE_BYTES, size))
        return tn_over_limit(error, limits, TN_LIMIT_FILE_BYTES, "'%s' is too large", path);
    tenon_open_options open = open_options(key, limits, size);
    tenon_status status = source ? tenon_bundle_open_memory(source->bytes, source->size, &open, bundle, error)
                                 : tenon_bundle_open_file(path, &open, bundle, error);
    return name_limit(status, &open, limits, error);
}

/* What a caller needs to hold a model's inputs and outputs. */
static uint64_t port_bytes(const tenon_model *model)
{
    uint64_t bytes = 0;
    for (size_t i = 0; tenon_model_input(model, i); i++)
        bytes += tenon_model_input(model, i)->bytes;
    for (size_t i = 0; tenon_model_output(model, i); i++)
        bytes += tenon_model_output(model, i)->bytes;
    return bytes;
}

static tenon_status check_model(const tenon_model *model, uint64_t instance_bytes, const tenon_limits *limits,
                                tenon_error *error)
{
    uint64_t bytes = instance_bytes + port_bytes(model), work = tenon_model_describe(model)->work;
    if (tn_exceeds(limits, TN_LIMIT_RUN_BYTES, bytes))
        return tn_over_limit(error, limits, TN_LIMIT_RUN_BYTES, "a run takes %" PRIu64 " bytes of memory", bytes);
    if (tn_exceeds(limits, TN_LIMIT_RUN_WORK, work))
        return tn_over_limit(error, limits, TN_LIMIT_RUN_WORK, "a run is about %" PRIu64 " multiply-adds of work",
                             work);
    return TENON_OK;
}

tenon_status tenon_instance_create_within(const tenon_bundle *bundle, const tenon_instance_options *options,
                                          const tenon_limits *limits, tenon_instance **instance, tenon_error *error)
{
    size_t bytes = bundle && instance ? tenon_instance_bytes(bundle, options) : 0;
    if (!bytes) /* the runtime says what is wrong with the call */
        return tenon_instance_create(bundle, options, instance, error);
    *instance = NULL;
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++)
        TN_TRY(check_model(tenon_bundle_model(bundle, i), bytes, limits, error));
    tenon_instance_options held = {0};
    if (options)
        memcpy(&held, options, options->struct_size < sizeof held ? options->struct_size : sizeof held);
    held.struct_size = sizeof held;
    if (!held.max_work || tn_exceeds(limits, TN_LIMIT_RUN_WORK, held.max_work))
        held.max_work = (uint64_t)tn_limit(limits, TN_LIMIT_RUN_WORK);
    return tenon_instance_create(bundle, &held, instance, error);
}
