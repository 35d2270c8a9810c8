#include "compiler/backend/program/records.h"

#include "compiler/backend/program/slots.h"
#include "runtime/steps/open.h"

#include <string.h>

static size_t encode(const tn_program_step *step, bool as_serial, uint8_t *to)
{
    const tn_serial_step serial = {{TN_STEP_SERIAL, 1, 0, step->head.layer}, step->scratch};
    const tn_step *head = as_serial ? &serial.step : &step->head;
    size_t bytes = tn_record_bytes(head->kind, head->count);
    memcpy(to, head, bytes);
    for (size_t i = 0; tn_holds_steps(head) && i < head->count; i++)
        bytes += encode(as_serial ? step : &step->members[i], false, to + bytes);
    ((tn_step *)to)->bytes = (uint16_t)bytes;
    return bytes;
}

void tn_encode_step(const tn_program *program, const tn_program_step *step, tn_step_record *record)
{
    size_t bytes = encode(step, step->is_serial, record->bytes);
    size_t count = tn_fill_slot_fields(program, TN_MOST, &record->head, (void *)(record->bytes + bytes));
    if (!count)
        return;
    bytes += count * sizeof(tn_patch);
    memmove(record->bytes + sizeof record->open, record->bytes, bytes);
    record->open = (tn_open_step){{TN_STEP_OPEN, 1, (uint16_t)(sizeof record->open + bytes), step->head.layer},
                                  program->slot_buffer,
                                  (uint32_t)count};
}

bool tn_is_open_step(const tn_program *program, const tn_program_step *step)
{
    if (!program->slots.count)
        return false;
    tn_step_record record;
    tn_encode_step(program, step, &record);
    return record.head.kind == TN_STEP_OPEN;
}

/* A bundle keeps only the upper bounds of its slots, and those are all that encoding needs. */
static bool decode_open(const tn_open_step *s, tn_program *program, tn_program_step *step)
{
    const tn_step *held = tn_first_held(&s->step);
    tn_step_record copy;
    memcpy(copy.bytes, held, held->bytes);
    program->slot_buffer = s->slot_buffer;
    for (const tn_patch *p = tn_patches_of(s), *end = p + s->patch_count; p < end; p++) {
        while (program->slots.count <= p->slot)
            if (!TN_PUSH(&program->arena, &program->slots, ((tn_slot_range){INT32_MIN, INT32_MIN, INT32_MIN})))
                return false;
        tn_slot_range *slot = &program->slots.items[p->slot];
        int32_t most;
        memcpy(&most, (const uint8_t *)held + p->offset, sizeof most);
        slot->most = slot->typical = most > slot->most ? most : slot->most;
        memcpy(copy.bytes + p->offset, &(uint32_t){tn_slot_field(p->slot)}, sizeof(uint32_t));
    }
    copy.head.layer = s->step.layer;
    return tn_decode_step(&copy.head, program, step);
}

bool tn_decode_step(const tn_step *record, tn_program *program, tn_program_step *step)
{
    if (record->kind == TN_STEP_OPEN)
        return decode_open((const void *)record, program, step);
    if (record->kind == TN_STEP_SERIAL) {
        step->is_serial = true;
        step->scratch = ((const tn_serial_step *)record)->scratch;
        bool decoded = tn_decode_step(tn_first_held(record), program, step);
        step->head.layer = record->layer;
        return decoded;
    }
    memcpy(&step->head, record, tn_record_bytes(record->kind, record->count));
    if (record->kind != TN_STEP_CHAIN)
        return true;
    step->members = TN_NEW(&program->arena, tn_program_step, record->count);
    const tn_step *member = tn_first_held(record);
    for (size_t i = 0; step->members && i < record->count; i++, member = tn_next_step(member))
        tn_decode_step(member, program, &step->members[i]);
    return step->members;
}

tn_checker tn_check_program_step(const tn_program *program, const tn_program_step *step, tn_operand_visitor *touched,
                                 void *user)
{
    tn_checker c = {
        .buffers = program->buffers.items, .buffer_count = program->buffers.count, .touched = touched, .user = user};
    tn_step_record record;
    tn_encode_step(program, step, &record);
    tn_check_step(&record.head, record.head.bytes, &c);
    return c;
}
