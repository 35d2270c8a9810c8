#include "compiler/program/program.h"

#include "runtime/steps/classes.h"

#include <string.h>

void tn_program_free(tn_program *program)
{
    tn_arena_free(&program->arena);
    tn_buffer_free(&program->strings);
    *program = (tn_program){0};
}

uint32_t tn_program_add_name(tn_program *program, const char *name)
{
    size_t offset = program->strings.size;
    program->strings.failed |= offset > UINT32_MAX;
    tn_buffer_append(&program->strings, name, strlen(name) + 1);
    return (uint32_t)offset;
}

void tn_program_run_on_weights(const tn_program *program, const tn_copy_step *step)
{
    tn_copy_class.run(step, &(tn_task){.buffers = program->contents.items, .parts = 1});
}

uint64_t tn_step_scratch_bytes(const tn_program *program, const tn_step *step)
{
    tn_checker c = {.buffers = program->buffers.items, .buffer_count = program->buffers.count};
    tn_check_step(step, step->bytes, &c);
    return c.scratch_bytes;
}
