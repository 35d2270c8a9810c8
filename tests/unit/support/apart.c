#include "tests/unit/support/apart.h"

#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"
#include "runtime/steps/flow.h"
#include "runtime/steps/open.h"

#include <stdlib.h>
#include <string.h>

#define POISON 0xFF /* NaN, in a float of any size */

static void *poisoned(size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, TN_ALIGNMENT, bytes))
        abort();
    return memory ? memset(memory, POISON, bytes) : NULL;
}

static uint8_t *locate(uint8_t *const *buffers, tn_ref ref)
{
    return buffers[ref.buffer] + ref.offset;
}

static tn_findings findings_of(const tenon_model *model, const tn_step *step)
{
    tn_checker c = {.buffers = model->buffers, .buffer_count = model->record->buffers.count};
    tn_check_step(step, step->bytes, &c);
    return c.found;
}

static const char *run_parts(const tenon_model *model, const tn_scheduled_step *step, uint8_t *const *buffers)
{
    const char *fault = NULL;
    for (size_t part = step->parts; part-- && !fault;) {
        void *scratch = poisoned(findings_of(model, step->step.record).scratch_bytes);
        void *workspace = findings_of(model, step->step.record).needs_workspace ? poisoned(TN_WORKSPACE_BYTES) : NULL;
        size_t first = step->units * part / step->parts, end = step->units * (part + 1) / step->parts;
        /* A share that is not the whole goes in pieces, each of which follows the last. */
        for (tn_range piece = {first, first}; piece.end < end && !fault;) {
            piece.first = piece.end;
            piece.end = step->parts > 1 ? piece.first + tn_divide_up(end - piece.first, 2) : end;
            fault = tn_run_piece(step, piece, piece.first > first, buffers, scratch, workspace);
        }
        free(scratch);
        free(workspace);
    }
    return fault;
}

static const char *run_steps(const tenon_instance *instance, const tenon_model *model, uint8_t *const *buffers,
                             size_t most_parts)
{
    size_t bytes = (size_t)tn_prepared_bytes(model);
    void *memory = calloc(bytes ? bytes : 1, 1);
    const tn_scheduled_step *steps =
        memory ? tn_prepare_model(model, buffers, instance->isa, most_parts, 1, memory) : NULL;
    if (!steps)
        abort();
    const char *fault = NULL;
    uint32_t mode = tn_set_float_mode(!model->info.reproducible);
    for (tn_cursor at = {0}; at.index < model->info.step_count && !fault;) {
        const tn_scheduled_step *step = &steps[at.index];
        if (step->class == &tn_open_class)
            fault = tn_resize_step(step, &step);
        if (!fault && step->work > instance->max_work)
            fault = "a step is over the limit on work";
        if (!fault)
            fault = run_parts(model, step, buffers);
        if (!fault)
            fault = tn_advance(&at, step->step.record, buffers);
    }
    tn_restore_float_mode(mode);
    free(memory);
    return fault;
}

uint8_t **allocate_apart(const tenon_model *model)
{
    uint8_t **buffers = calloc(model->record->buffers.count + 1, sizeof *buffers);
    if (!buffers)
        abort();
    for (size_t i = 1; i < model->record->buffers.count; i++) {
        const tn_buffer_record *buffer = &model->buffers[i];
        buffers[i] = poisoned(buffer->bytes);
        if (buffer->space == TN_SPACE_WEIGHTS && buffer->bytes)
            memcpy(buffers[i], model->bundle->weights + buffer->offset, buffer->bytes);
    }
    for (size_t i = 0; i < model->record->states.count; i++) {
        const tn_state_record *state = &model->states[i];
        if (state->initial.buffer)
            memmove(locate(buffers, state->data), locate(buffers, state->initial), state->bytes);
        else
            memset(locate(buffers, state->data), 0, state->bytes);
    }
    return buffers;
}

void free_apart(const tenon_model *model, uint8_t **buffers)
{
    for (size_t i = 1; i < model->record->buffers.count; i++)
        free(buffers[i]);
    free(buffers);
}

const char *run_apart(const tenon_instance *instance, const tenon_model *model, uint8_t *const *buffers, size_t parts,
                      void *const *inputs, void *const *outputs)
{
    for (size_t i = 0; i < model->info.input_count; i++) {
        const tn_loaded_port *input = &model->inputs[i];
        if (input->port.bounded_axes) /* it has the shape that it has in the instance */
            memcpy(locate(buffers, input->sizes), tn_locate_ref(instance, model, input->sizes),
                   (size_t)__builtin_popcount(input->port.bounded_axes) * sizeof(int64_t));
        if (inputs)
            memcpy(locate(buffers, input->data), inputs[i], tn_input_bytes(instance, model, i));
        else
            memset(locate(buffers, input->data), 0, input->port.bytes);
    }
    const char *fault = run_steps(instance, model, buffers, parts);
    for (size_t i = 0; outputs && i < model->info.output_count; i++)
        memcpy(outputs[i], locate(buffers, model->outputs[i].data), model->outputs[i].port.bytes);
    return fault;
}

static uint64_t most_shared_cost(const tenon_model *model)
{
    uint64_t most = 0;
    const tn_step *step = model->steps;
    for (size_t i = 0; i < model->info.step_count; i++, step = tn_next_step(step))
        most = findings_of(model, step).cost > most ? findings_of(model, step).cost : most;
    return most;
}

size_t most_threads(const tenon_model *model)
{
    return (size_t)(most_shared_cost(model) / TN_LEAST_PART_COST);
}
