#include "compiler/backend/program/program.h"
#include "compiler/backend/program/records.h"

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

bool tn_copy_lists(const tn_program *from, tn_program *to)
{
    to->buffers.count = to->buffers.capacity = from->buffers.count;
    to->steps.count = to->steps.capacity = from->steps.count;
    to->buffers.items = tn_arena_copy(&to->arena, from->buffers.items, from->buffers.count * sizeof(tn_buffer_record));
    to->steps.items = tn_arena_copy(&to->arena, from->steps.items, from->steps.count * sizeof(tn_program_step *));
    return to->buffers.items && to->steps.items;
}

void tn_program_run_on_weights(const tn_program *program, const tn_copy_step *step)
{
    const tn_range rows = {0, (size_t)tn_extent_count(&step->extent, 1)},
                   columns = {0, step->extent.dims[step->extent.rank - 1]};
    tn_copy_class.run(step, &(tn_task){.buffers = program->contents.items, .rows = rows, .columns = columns});
}

uint64_t tn_thread_scratch_bytes(const tn_program *program)
{
    uint64_t most = 0;
    for (size_t i = 0; i < program->steps.count; i++) {
        uint64_t bytes = tn_step_scratch_bytes(program, program->steps.items[i]);
        most = bytes > most ? bytes : most;
    }
    return most;
}

uint64_t tn_arena_bytes(const tn_program *program)
{
    return program->shared_bytes + program->own_bytes + tn_thread_scratch_bytes(program);
}

void tn_add_to_arena(tn_bundle_arena *arena, uint64_t shared, uint64_t scratch, uint64_t own)
{
    arena->shared = shared > arena->shared ? shared : arena->shared;
    arena->scratch = scratch > arena->scratch ? scratch : arena->scratch;
    arena->own += own;
    arena->total = arena->shared + arena->scratch + arena->own;
}

uint32_t *tn_jump_target(tn_program_step *step)
{
    if (step->head.kind == TN_STEP_LOOP)
        return &step->loop.end;
    if (step->head.kind == TN_STEP_SKIP)
        return &step->skip.end;
    return step->head.kind == TN_STEP_REPEAT ? &step->repeat.start : NULL;
}
