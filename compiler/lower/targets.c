#include "compiler/lower/targets.h"

#include "compiler/base/buffer.h"
#include "compiler/base/text.h"
#include "tenon/runtime.h"

static const tn_target targets[TN_TARGET_COUNT] = {
    {TN_TARGET_X86_64, .has_caches = true, .integer_winograd = true},
    {TN_TARGET_AARCH64, .has_caches = true, .integer_winograd = true},
    /* One dot product does four of Winograd's 16-bit products' work, which is all that the method saves. */
    {TN_TARGET_AARCH64_DOTPROD, .has_caches = true},
    {TN_TARGET_PORTABLE, .has_caches = false},
    {TN_TARGET_CORTEX_M4, .has_caches = false, .has_dsp = true},
    {TN_TARGET_CORTEX_M7, .has_caches = false, .has_dsp = true},
    {TN_TARGET_CORTEX_M33, .has_caches = false, .has_dsp = true},
};

const tn_target *tn_target_of(tn_target_id id)
{
    return &targets[id];
}

static const tn_target *target_named(const char *name)
{
    for (uint32_t id = 0; id < TN_TARGET_COUNT; id++)
        if (tn_same_word(name, tn_target_name(id)))
            return &targets[id];
    return NULL;
}

const tn_target *tn_native_target(void)
{
    return target_named(tenon_native_target());
}

tenon_status tn_find_target(const char *name, const tn_target **target, tenon_error *error)
{
    *target = target_named(name);
    if (*target)
        return TENON_OK;
    tn_buffer names = {0};
    for (uint32_t id = 0; id < TN_TARGET_COUNT; id++)
        tn_buffer_format(&names, "%s%s", id ? ", " : "", tn_target_name(id));
    tenon_status status =
        names.failed ? tn_out_of_memory(error)
                     : tn_fail(error, TENON_BAD_MODEL, "there is no such target; the targets are %s", names.data);
    tn_buffer_free(&names);
    return status;
}
