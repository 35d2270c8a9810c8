#include "compiler/backend/program/program.h"
#include "compiler/backend/program/records.h"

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

static void dump_sizes(const tn_program_step *step, tn_buffer *text)
{
    const tn_image_step *s = &step->image;
    if (step->head.kind == TN_STEP_CHAIN)
        tn_buffer_format(text, " of %d", step->head.count);
    if (!tn_is_image_step(step))
        return;
    tn_buffer_format(text, " %" PRIu32 "x%" PRIu32 " pixels, %" PRIu32 "x%" PRIu32, s->rows.output, s->columns.output,
                     s->rows.kernel, s->columns.kernel);
    if (step->head.kind == TN_STEP_PRODUCT)
        tn_buffer_format(text, "x%" PRIu32 " to %" PRIu32, s->group_inputs, s->group_outputs);
    else
        tn_buffer_format(text, " over %" PRIu32, s->groups);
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
        tn_buffer_format(text, "%zu: %s%s '%s'", i, step->is_serial ? "serial " : "",
                         tn_check_program_step(program, step, NULL, NULL).found.name,
                         program->strings.data + step->head.layer);
        dump_sizes(step, text);
        tn_check_program_step(program, step, dump_operand, text);
        tn_buffer_format(text, "\n");
    }
    dump_ports(program, "output", program->outputs.items, program->outputs.count, text);
}
