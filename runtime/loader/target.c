#include "runtime/format/targets.h"
#include "tenon/runtime.h"

#include <stdbool.h>
#include <string.h>

const char *tenon_native_target(void)
{
#if defined __x86_64__
    return tn_target_name(TN_TARGET_X86_64);
#elif defined __aarch64__
    bool dot_product = strcmp(tenon_available_isa(0), "neon-dotprod") == 0;
    return tn_target_name(dot_product ? TN_TARGET_AARCH64_DOTPROD : TN_TARGET_AARCH64);
#else
    return tn_target_name(TN_TARGET_PORTABLE);
#endif
}
