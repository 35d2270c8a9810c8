/* Sizes that each run chooses. The rules of steps.h apply.
 *
 * A model keeps its sizes in numbered slots, which are the int64 of one buffer. A `sizes` step computes some of them,
 * and an `open` step writes some into the record that it holds, which is then checked and prepared again. */
#ifndef TN_FORMAT_SIZE_STEPS_H
#define TN_FORMAT_SIZE_STEPS_H

#include "runtime/format/steps.h"

#define TN_MAX_SLOTS (1U << 20)

/* Below, a and b stand for the numbers in those slots, which must be earlier ones. Results saturate. */
enum {
    TN_SIZE_NUMBER, /* `number` */
    TN_SIZE_LOAD,   /* element `number` of the step's source */
    TN_SIZE_ADD,
    TN_SIZE_MUL,
    TN_SIZE_DIV, /* rounds down, and gives 0 if b is 0 */
    TN_SIZE_MIN,
    TN_SIZE_MAX,
    TN_SIZE_REQUIRE, /* gives the slot `number`, and fails the run unless that is from a to b */
    TN_SIZE_END
};

typedef struct tn_size_operation {
    uint32_t kind, a, b;
    uint32_t subject; /* a name: what a requirement is about, as the start of a sentence that goes on " is 7, but" */
    int64_t number;
} tn_size_operation;

/* Operation i gives slot `first + i`. */
typedef struct tn_sizes_step {
    tn_step step;
    uint32_t first, count, source_count, unused;
    tn_ref operations; /* in the weights */
    tn_ref source;     /* int64; absent if source_count is 0 */
    tn_ref slots;      /* slot 0 */
} tn_sizes_step;

/* What a 32-bit field of a record is. runtime/steps/size_fields.c has the list. */
enum {
    TN_FIELD_FIXED,  /* no patch may touch it */
    TN_FIELD_EXTENT, /* if it is 0, the step has nothing to do */
    TN_FIELD_PLACE,  /* an offset, a pad or an unsigned stride */
    TN_FIELD_STRIDE  /* signed */
};

/* The field at `offset` in the held record takes the number in a slot. */
typedef struct tn_patch {
    uint16_t offset, role;
    uint32_t slot;
} tn_patch;

/* Holds one step, which its patches follow. That step cannot be a jump, a sizes step or another open step. Each patched
 * field is stored as its own upper bound, and memory is set aside for those. */
typedef struct tn_open_step {
    tn_step step;
    uint32_t slot_buffer, patch_count;
} tn_open_step;

#endif
