/* The CPUs that a model can be compiled for. A target only guides choices of speed and size: the bundle runs on any
 * CPU. */
#ifndef TN_FORMAT_TARGETS_H
#define TN_FORMAT_TARGETS_H

#include <stdbool.h>
#include <stdint.h>

/* Bundles store these numbers, so add new ones at the end. */
typedef enum tn_target_id {
    TN_TARGET_X86_64,
    TN_TARGET_AARCH64,
    TN_TARGET_AARCH64_DOTPROD,
    TN_TARGET_PORTABLE,
    TN_TARGET_CORTEX_M4,
    TN_TARGET_CORTEX_M7,
    TN_TARGET_CORTEX_M33,
    TN_TARGET_X86_64_VNNI,
    TN_TARGET_COUNT
} tn_target_id;

/* The unit of cost is the time of a float32 multiply-add for each filter of a panel. */
typedef struct tn_target {
    const char *name;
    uint32_t l1_bytes, l2_bytes;  /* of one core's data caches */
    double int8_cost, int16_cost; /* of the same for a word of four int8, or of two int16 */
    double line_cost;             /* of 64 bytes of weights from beyond L2, fetched alongside the products */
    double transform_cost;        /* of Winograd's transforms, per point and panel */
    bool scarce_memory;           /* a microcontroller: smaller weights and buffers matter more than time */
    bool favors_quads;            /* x86, where a model may meet a CPU that needs TN_LAYOUT_SMALL_QUADS */
    bool has_dsp;                 /* Arm's dual multiply-accumulate, which emitted C uses */
} tn_target;

extern const tn_target tn_targets[TN_TARGET_COUNT];

const tn_target *tn_native_target(void);

#endif
