#include "compiler/program/program.h"

#include "runtime/format/flow_steps.h"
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

static tn_checker check(const tn_program *program, const tn_step *step, void (*touched)(void *, uint32_t, bool),
                        void *user)
{
    tn_checker c = {
        .buffers = program->buffers.items, .buffer_count = program->buffers.count, .touched = touched, .user = user};
    tn_check_step(step, step->bytes, &c);
    return c;
}

void tn_visit_operands(const tn_program *program, const tn_step *step, void (*touched)(void *, uint32_t, bool),
                       void *user)
{
    check(program, step, touched, user);
}

uint64_t tn_step_scratch_bytes(const tn_program *program, const tn_step *step)
{
    return check(program, step, NULL, NULL).scratch_bytes;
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

uint32_t *tn_jump_target(tn_step *step)
{
    if (step->kind == TN_STEP_LOOP)
        return &((tn_loop_step *)step)->end;
    if (step->kind == TN_STEP_SKIP)
        return &((tn_skip_step *)step)->end;
    return step->kind == TN_STEP_REPEAT ? &((tn_repeat_step *)step)->start : NULL;
}
