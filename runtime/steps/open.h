/* Steps whose sizes each run chooses. */
#ifndef TN_STEPS_OPEN_H
#define TN_STEPS_OPEN_H

#include "runtime/steps/classes.h"

/* What the field at this offset is, in a record whose own size and those of any that it holds are right. */
uint32_t tn_field_role(const tn_step *record, size_t offset);

static inline const tn_patch *tn_patches_of(const tn_open_step *s)
{
    return (const void *)tn_next_step(tn_first_held(&s->step));
}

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
