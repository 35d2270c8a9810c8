/* What lowering does differently for each CPU. Every CPU runs the result, and integer models give the same bits. */
#ifndef TN_LOWER_TARGETS_H
#define TN_LOWER_TARGETS_H

#include "compiler/base/error.h"
#include "runtime/format/targets.h"

#include <stdbool.h>

typedef struct tn_target {
    tn_target_id id;
    bool has_caches; /* if not, taller bands and chains buy no speed, and flash and RAM are taken to be scarce */
    bool integer_winograd;
    bool has_dsp; /* Arm's dual multiply-accumulate, which emitted C uses */
} tn_target;

const tn_target *tn_target_of(tn_target_id id);
const tn_target *tn_native_target(void);

/* The error lists the known names. */
tenon_status tn_find_target(const char *name, const tn_target **target, tenon_error *error);

#endif
