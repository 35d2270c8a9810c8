/* The options that say which CPU a model is compiled for, in how much memory, and under what name in C. */
#include "compiler/base/text.h"
#include "compiler/export/c/c.h"
#include "compiler/options/setters.h"

tenon_status tn_set_target(tenon_options *options, const char *text, tenon_error *error)
{
    for (const tn_target *target = tn_targets; target < tn_targets + TN_TARGET_COUNT; target++) {
        if (tn_same_word(text, target->name)) {
            options->goal.target = target;
            return TENON_OK;
        }
    }
    tn_buffer names = {0};
    for (size_t i = 0; i < TN_TARGET_COUNT; i++)
        tn_buffer_format(&names, "%s%s", i ? ", " : "", tn_targets[i].name);
    tenon_status status =
        names.failed ? tn_out_of_memory(error)
                     : tn_fail(error, TENON_BAD_MODEL, "there is no such target; the targets are %s", names.data);
    tn_buffer_free(&names);
    return status;
}

tenon_status tn_set_optimize(tenon_options *options, const char *text, tenon_error *error)
{
    return tn_choose_word(text, "speed", "memory", &options->goal.least_memory, error);
}

tenon_status tn_set_ram_limit(tenon_options *options, const char *text, tenon_error *error)
{
    if (!tn_scan_bytes(text, &options->goal.ram_limit) || !options->goal.ram_limit)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number of bytes above 0, such as 40000, 64K or 2M");
    return TENON_OK;
}

tenon_status tn_set_c_name(tenon_options *options, const char *text, tenon_error *error)
{
    TN_TRY(tn_check_c_name(text, error));
    options->c_name = tn_arena_string(&options->arena, text);
    return options->c_name ? TENON_OK : tn_out_of_memory(error);
}
