/* Steps whose sizes each run chooses. */
#ifndef TN_STEPS_OPEN_H
#define TN_STEPS_OPEN_H

#include "runtime/steps/classes.h"

#include <string.h>

static inline const tn_patch *tn_patches_of(const tn_open_step *s)
{
    return (const void *)tn_next_step((const void *)(s + 1));
}

static inline int64_t tn_patched_number(const tn_step *record, const tn_patch *patch)
{
    uint32_t field;
    memcpy(&field, (const uint8_t *)record + patch->offset, sizeof field);
    return patch->role == TN_FIELD_STRIDE ? (int64_t)(int32_t)field : (int64_t)field;
}

/* Writes the slots' numbers into a copy of the held record, unless the step has nothing to compute at those sizes.
 * Returns NULL, or why it cannot have them. */
static inline const char *tn_patch_copy(const tn_open_step *s, const int64_t *slots, tn_step *copy, bool *is_empty)
{
    const tn_patch *first = tn_patches_of(s), *end = first + s->patch_count;
    int64_t least_extent = 1;
    for (const tn_patch *p = first; p < end; p++)
        if (p->role == TN_FIELD_EXTENT && slots[p->slot] < least_extent)
            least_extent = slots[p->slot];
    *is_empty = !least_extent;
    if (least_extent < 1)
        return least_extent ? "a size is negative" : NULL;
    for (const tn_patch *p = first; p < end; p++) {
        uint32_t field = (uint32_t)slots[p->slot];
        memcpy((uint8_t *)copy + p->offset, &field, sizeof field);
        if (tn_patched_number(copy, p) != slots[p->slot])
            return "a size, a stride or an offset does not fit in 32 bits";
    }
    return NULL;
}

#ifndef TN_STANDALONE
/* What the field at this offset is, in a record whose own size and those of any that it holds are right. */
uint32_t tn_field_role(const tn_step *record, size_t offset);

/* Ends tn_prepare_step for an open step. `p` must last as long as the step. */
void tn_reserve_open_step(const tn_preparer *p, const tn_open_step *record, const tn_findings *found,
                          tn_scheduled_step *s);

/* Call this just before an open step runs. It sets `ready` to the step to run instead, for the sizes that the slots
 * hold now, or leaves it alone if there is nothing to compute. Returns NULL, or why the step cannot have those sizes.
 */
const char *tn_resize_step(const tn_scheduled_step *open, const tn_scheduled_step **ready);

/* Makes the next tn_resize_step check the step again, as it must after a buffer has shrunk. */
void tn_recheck_step(const tn_scheduled_step *open);
#endif

#endif
