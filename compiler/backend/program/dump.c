#include "compiler/backend/program/program.h"
#include "compiler/backend/program/records.h"
#include "compiler/backend/program/slots.h"
#include "runtime/steps/open.h"

#include <inttypes.h>

static void dump_operand(void *text, uint32_t buffer, bool written)
{
    tn_buffer_format(text, " %s$%" PRIu32, written ? "->" : "", buffer);
}

static void dump_ports(const tn_program *program, const char *role, const tn_port_record *ports, size_t count,
                       tn_buffer *text)
{
    for (size_t i = 0; i < count; i++)
        tn_buffer_format(text, "%s '%s' $%" PRIu32 "+%" PRIu32 "\n", role, program->strings.data + ports[i].name,
                         ports[i].data.buffer, ports[i].data.offset);
}

static void dump_size(const tn_program *program, const char *before, uint32_t field, tn_buffer *text)
{
    const tn_slot_range *slot = tn_range_of_field(program, field);
    if (slot)
        tn_buffer_format(text, "%s(#%" PRIu32 "<=%" PRId64 ")", before, field - TN_FIRST_SLOT_FIELD, slot->most);
    else
        tn_buffer_format(text, "%s%" PRIu32, before, field);
}

static void dump_operations(const tn_program *program, const tn_sizes_step *s, tn_buffer *text)
{
    static const char *const names[TN_SIZE_END] = {
        [TN_SIZE_ADD] = "+", [TN_SIZE_MUL] = "*", [TN_SIZE_DIV] = "/", [TN_SIZE_MIN] = "min", [TN_SIZE_MAX] = "max"};
    const uint32_t buffer = s->operations.buffer;
    if (program->only_measured && program->buffers.items[buffer].bytes >= TN_FINGERPRINTED_FROM)
        return;
    const tn_size_operation *o = (const void *)(program->contents.items[buffer] + s->operations.offset);
    for (uint32_t slot = s->first; slot < s->first + s->count; slot++, o++) {
        tn_buffer_format(text, "    #%" PRIu32 " = ", slot);
        if (o->kind == TN_SIZE_NUMBER)
            tn_buffer_format(text, "%" PRId64 "\n", o->number);
        else if (o->kind == TN_SIZE_LOAD)
            tn_buffer_format(text, "$%" PRIu32 "[%" PRId64 "]\n", s->source.buffer, o->number);
        else if (o->kind == TN_SIZE_REQUIRE)
            tn_buffer_format(text, "#%" PRId64 ", from #%" PRIu32 " to #%" PRIu32 ": %s\n", o->number, o->a, o->b,
                             program->strings.data + o->subject);
        else
            tn_buffer_format(text, "#%" PRIu32 " %s #%" PRIu32 "\n", o->a, names[o->kind], o->b);
    }
}

/* The slots of a step's extents, in the order of its fields. */
static void dump_open_extents(const tn_program *program, const tn_program_step *step, tn_buffer *text)
{
    tn_step_record record;
    tn_encode_step(program, step, &record);
    for (size_t i = 0; record.head.kind == TN_STEP_OPEN && i < record.open.patch_count; i++)
        if (tn_patches_of(&record.open)[i].role == TN_FIELD_EXTENT)
            dump_size(program, " ", tn_slot_field(tn_patches_of(&record.open)[i].slot), text);
}

static void dump_sizes(const tn_program *program, const tn_program_step *step, tn_buffer *text)
{
    const tn_image_step *s = &step->image;
    if (step->head.kind == TN_STEP_CHAIN)
        tn_buffer_format(text, " of %d", step->head.count);
    else if (!tn_is_image_step(step))
        dump_open_extents(program, step, text);
    if (!tn_is_image_step(step))
        return;
    dump_size(program, " ", s->rows.output, text);
    dump_size(program, "x", s->columns.output, text);
    dump_size(program, " pixels, ", s->rows.kernel, text);
    dump_size(program, "x", s->columns.kernel, text);
    if (step->head.kind == TN_STEP_PRODUCT) {
        dump_size(program, "x", s->group_inputs, text);
        dump_size(program, " to ", s->group_outputs, text);
    } else {
        dump_size(program, " over ", s->groups, text);
    }
}

void tn_program_dump(const tn_program *program, tn_buffer *text)
{
    static const char *const spaces[] = {
        [TN_SPACE_WEIGHTS] = "weights", [TN_SPACE_SHARED] = "shared", [TN_SPACE_OWN] = "own"};
    for (size_t i = 1; i < program->buffers.count; i++) {
        const tn_buffer_record *buffer = &program->buffers.items[i];
        if (!buffer->bytes)
            continue;
        tn_buffer_format(text, "$%zu %" PRIu32 " bytes, %s", i, buffer->bytes, spaces[buffer->space]);
        if (buffer->space != TN_SPACE_WEIGHTS)
            tn_buffer_format(text, " at %" PRIu64, buffer->offset);
        tn_buffer_format(text, "\n");
    }
    dump_ports(program, "input", program->inputs.items, program->inputs.count, text);
    for (size_t i = 0; i < program->steps.count; i++) {
        const tn_program_step *step = program->steps.items[i];
        tn_buffer_format(text, "%zu: %s%s%s '%s'", i, tn_is_open_step(program, step) ? "open " : "",
                         step->is_serial ? "serial " : "", tn_check_program_step(program, step, NULL, NULL).found.name,
                         program->strings.data + step->head.layer);
        dump_sizes(program, step, text);
        tn_check_program_step(program, step, dump_operand, text);
        tn_buffer_format(text, "\n");
        if (step->head.kind == TN_STEP_SIZES)
            dump_operations(program, &step->sizes, text);
    }
    dump_ports(program, "output", program->outputs.items, program->outputs.count, text);
}
