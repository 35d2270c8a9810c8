#include "compiler/backend/program/slots.h"

#include "runtime/steps/open.h"

#include <string.h>

static int32_t estimated_field(const tn_slot_range *slot, tn_estimate estimate, uint32_t role)
{
    int64_t number = estimate == TN_MOST ? slot->most : slot->typical;
    int32_t least = role == TN_FIELD_STRIDE ? -INT32_MAX : role == TN_FIELD_EXTENT;
    return number < least ? least : (number > INT32_MAX ? INT32_MAX : (int32_t)number);
}

size_t tn_fill_slot_fields(const tn_program *program, tn_estimate estimate, tn_step *record, tn_patch *patches)
{
    size_t count = 0;
    for (size_t offset = 0; program->slots.count && offset < record->bytes; offset += sizeof(uint32_t)) {
        uint32_t field;
        memcpy(&field, (uint8_t *)record + offset, sizeof field);
        const tn_slot_range *slot = tn_range_of_field(program, field);
        uint32_t role = slot ? tn_field_role(record, offset) : TN_FIELD_FIXED;
        if (role == TN_FIELD_FIXED)
            continue;
        int32_t number = estimated_field(slot, estimate, role);
        memcpy((uint8_t *)record + offset, &number, sizeof number);
        if (patches)
            patches[count] = (tn_patch){(uint16_t)offset, (uint16_t)role, field - TN_FIRST_SLOT_FIELD};
        count++;
    }
    return count;
}

tn_image_step tn_estimated_image(const tn_program *program, const tn_image_step *s, tn_estimate estimate)
{
    tn_image_step copy = *s;
    copy.step.bytes = (uint16_t)tn_record_bytes(s->step.kind, s->step.count);
    tn_fill_slot_fields(program, estimate, &copy.step, NULL);
    return copy;
}
