/* The CPUs that a model can be packed for. The numbers are stored in bundles: add new ones, never change one. */
#ifndef TN_FORMAT_TARGETS_H
#define TN_FORMAT_TARGETS_H

#include <stddef.h>
#include <stdint.h>

typedef enum tn_target_id {
    TN_TARGET_X86_64,
    TN_TARGET_AARCH64,
    TN_TARGET_AARCH64_DOTPROD,
    TN_TARGET_PORTABLE,
    TN_TARGET_CORTEX_M4,
    TN_TARGET_CORTEX_M7,
    TN_TARGET_CORTEX_M33,
    TN_TARGET_COUNT
} tn_target_id;

/* A target only says where a model is fastest, so one from a later release is no reason to refuse it. */
static inline const char *tn_target_name(uint32_t id)
{
    static const char *const names[TN_TARGET_COUNT] = {"x86-64",    "aarch64",   "aarch64-dotprod", "portable",
                                                       "cortex-m4", "cortex-m7", "cortex-m33"};
    return id < TN_TARGET_COUNT ? names[id] : "unknown";
}

#endif
