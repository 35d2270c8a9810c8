#include "compiler/backend/program/records.h"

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

void tn_encode_step(const tn_program_step *step, tn_step_record *record)
{
    encode(step, step->is_serial, record->bytes);
}

bool tn_decode_step(const tn_step *record, tn_arena *arena, tn_program_step *step)
{
    if (record->kind == TN_STEP_SERIAL) {
        step->is_serial = true;
        step->scratch = ((const tn_serial_step *)record)->scratch;
        bool decoded = tn_decode_step(tn_first_held(record), arena, step);
        step->head.layer = record->layer;
        return decoded;
    }
    memcpy(&step->head, record, tn_record_bytes(record->kind, record->count));
    if (record->kind != TN_STEP_CHAIN)
        return true;
    step->members = TN_NEW(arena, tn_program_step, record->count);
    const tn_step *member = tn_first_held(record);
    for (size_t i = 0; step->members && i < record->count; i++, member = tn_next_step(member))
        tn_decode_step(member, arena, &step->members[i]);
    return step->members;
}

tn_checker tn_check_program_step(const tn_program *program, const tn_program_step *step, tn_operand_visitor *touched,
                                 void *user)
{
    tn_checker c = {
        .buffers = program->buffers.items, .buffer_count = program->buffers.count, .touched = touched, .user = user};
    tn_step_record record;
    tn_encode_step(step, &record);
    tn_check_step(&record.head, record.head.bytes, &c);
    return c;
}
