#include "compiler/pipeline/write_bundle.h"

#include "compiler/backend/plan/plan.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/export/bundle/intel_hex.h"

#include <inttypes.h>

static tenon_status check_count(const tn_number_list *list, const char *name, size_t count, tenon_error *error)
{
    if (list->count && list->count != count)
        return tn_fail(error, TENON_BAD_ARGUMENT, "--%s needs one value for each model: %zu, not %zu", name, count,
                       list->count);
    return TENON_OK;
}

tenon_status tn_identify_programs(tn_program *programs, const char *const *paths, size_t count,
                                  const tenon_options *options, tenon_error *error)
{
    TN_TRY(check_count(&options->ids, "id", count, error));
    TN_TRY(check_count(&options->versions, "model-version", count, error));
    for (size_t i = 0; i < count; i++) {
        if (options->ids.count)
            programs[i].id = options->ids.items[i];
        if (options->versions.count)
            programs[i].version = options->versions.items[i];
        for (size_t other = 0; other < i; other++)
            if (programs[other].id == programs[i].id)
                return tn_fail(error, TENON_BAD_MODEL,
                               "%s: the id %u is a duplicate of one in '%s'; give each model its own, as in --id 1,2",
                               paths[i], programs[i].id, paths[other]);
    }
    return TENON_OK;
}

tenon_status tn_apply_bundle_options(const tenon_options *options, tn_bundle_params *params, tenon_error *error)
{
    if (options->given.compress)
        params->compress = options->compress;
    if (options->given.output_buffers)
        params->dedicated_outputs = options->dedicated_outputs;
    if (options->address.given)
        params->address = options->address;
    if (params->address.value % 8)
        tn_report_warning(options, "the load address is not a multiple of 8, so the bundle cannot be opened there");
    TN_TRY(tn_load_key(options, &params->key, error));
    if (params->key.size && params->key.size < TN_KEY_BYTES)
        tn_report_warning(options, "the encryption key is short: it is stretched, which slows opening but may not stop "
                                   "a search for it; 'tenon keygen' makes a strong one");
    return TENON_OK;
}

static tenon_status check_ram(const tn_program *programs, size_t count, uint64_t limit, tenon_error *error)
{
    tn_bundle_arena arena = {0};
    for (const tn_program *p = programs; limit && p < programs + count; p++)
        tn_add_to_arena(&arena, p->shared_bytes, tn_thread_scratch_bytes(p), p->own_bytes);
    if (arena.total <= limit)
        return TENON_OK;
    return tn_fail(error, TENON_OVER_LIMIT,
                   "no plan fits --ram-limit %" PRIu64 ": the least is %" PRIu64
                   " bytes for the whole bundle, with each model's state and dedicated outputs",
                   limit, arena.total);
}

static tenon_status write_binary(tn_program *programs, size_t count, const tn_bundle_params *params,
                                 const tenon_options *options, tn_buffer *out, tenon_error *error)
{
    for (size_t i = 0; i < count && params->dedicated_outputs; i++)
        TN_TRY(tn_dedicate_outputs(&programs[i], error));
    TN_TRY(check_ram(programs, count, options->goal.ram_limit, error));
    tn_bundle_settings settings = {.compress = params->compress,
                                   .encrypt = params->key.size > 0,
                                   .key = params->key.size ? params->key.bytes : NULL,
                                   .key_bytes = params->key.size,
                                   .has_load_address = params->address.given,
                                   .load_address = params->address.value,
                                   .limits = &options->limits};
    return tn_write_bundle(programs, count, &settings, out, error);
}

tenon_status tn_write_programs(tn_program *programs, size_t count, const tn_bundle_params *params,
                               const tenon_options *options, tn_buffer *out, tenon_error *error)
{
    tn_buffer binary = {0};
    tenon_status status = write_binary(programs, count, params, options, options->intel_hex ? &binary : out, error);
    if (status == TENON_OK && options->intel_hex)
        status = tn_write_intel_hex(binary.data, binary.size, params->address.value, out, error);
    tn_buffer_free(&binary);
    return status;
}
