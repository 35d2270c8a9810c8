/* Running a model: its steps in order, each shared among the threads. */
#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"
#include "runtime/steps/flow.h"
#include "runtime/steps/open.h"

#include <inttypes.h>
#include <string.h>

#define COPIED_BYTES ((size_t)128 << 10) /* enough to be worth a thread */

static const char too_much_work[] = "the run has not ended within the limit on work";

typedef struct job {
    const tenon_instance *instance;
    uint8_t *const *buffers;
    const tn_scheduled_step *step;
    bool flush_subnormals;
} job;

static const char *run_piece(const void *argument, size_t thread, tn_piece piece)
{
    const job *j = argument;
    uint8_t *workspaces = j->instance->workspaces;
    if (thread && !piece.follows) /* a worker's last job may have been another model's */
        tn_set_float_mode(j->flush_subnormals);
    return tn_run_piece(j->step, (tn_range){piece.first, piece.end}, piece.follows, j->buffers,
                        j->instance->scratch + thread * j->instance->scratch_stride,
                        workspaces ? workspaces + thread * TN_WORKSPACE_BYTES : NULL);
}

typedef struct transfer {
    uint8_t *to;
    const uint8_t *from;
    size_t bytes;
} transfer;

static const char *copy_piece(const void *argument, size_t thread, tn_piece piece)
{
    const transfer *t = argument;
    size_t first = piece.first * COPIED_BYTES;
    (void)thread;
    memcpy(t->to + first, t->from + first, tn_min(piece.end * COPIED_BYTES, t->bytes) - first);
    return NULL;
}

static bool lies_apart(const tenon_instance *instance, const void *data, size_t bytes)
{
    return (uintptr_t)data >= (uintptr_t)instance->end || (uintptr_t)data + bytes <= (uintptr_t)instance;
}

/* Between a port and the caller's memory, which may itself be a port. */
static void copy_port(tenon_instance *instance, void *to, const void *from, size_t bytes)
{
    size_t units = tn_divide_up(bytes, COPIED_BYTES);
    size_t parts = units > 1 ? tn_min(units, tn_threads_count(instance->pool)) : 1;
    if (parts > 1 && (lies_apart(instance, to, bytes) || lies_apart(instance, from, bytes)))
        tn_threads_run(instance->pool, copy_piece, &(transfer){to, from, bytes},
                       (tn_split){(uint32_t)units, (uint32_t)parts, 1});
    else
        memmove(to, from, bytes);
}

static tenon_status report_fault(const tenon_instance *instance, const tenon_model *model, const tn_scheduled_step *at,
                                 const char *fault, tenon_error *error)
{
    const tn_step *step = at->step.record;
    const char *layer = model->strings + at->layer;
    if (fault == too_much_work)
        return tn_runtime_fail(error, TENON_OVER_LIMIT,
                               "layer '%s': %s; the limit is %" PRIu64 ", which --limit run-work=N or max_work sets",
                               layer, fault, instance->max_work);
    if (step->kind == TN_STEP_REPEAT)
        return tn_runtime_fail(error, TENON_BAD_DATA,
                               "layer '%s': %s; the limit is %" PRIu32
                               ", which --limit loop-trips=N sets when compiling",
                               layer, fault, ((const tn_repeat_step *)step)->trip_limit);
    if (step->kind == TN_STEP_SIZES)
        tn_describe_unmet_size(instance, model, (const void *)step, error);
    else
        tn_describe_failure(error, TENON_BAD_DATA, "layer '%s': %s%s", layer,
                            step->kind == TN_STEP_OPEN ? "it cannot run at these sizes: " : "", fault);
    tn_append_input_shapes(instance, model, error);
    return TENON_BAD_DATA;
}

static void show_to_watcher(const job *j)
{
    const tn_watch_step *s = j->step->step.record;
    if (s->step.kind == TN_STEP_WATCH)
        j->instance->watcher(j->instance->watcher_user, s,
                             (const float *)(j->buffers[s->operands->first.buffer] + s->operands->first.offset));
}

static tenon_status run_steps(tenon_instance *instance, const tenon_model *model, tenon_profile_callback *callback,
                              void *user, tenon_error *error)
{
    const tn_prepared_model *prepared = tn_prepared_of(instance, model);
    job j = {instance, prepared->buffers, NULL, !model->info.reproducible};
    const char *fault = NULL;
    bool has_workers = tn_threads_count(instance->pool) > 1;
    uint64_t work_left = instance->max_work;
    uint32_t mode = tn_set_float_mode(j.flush_subnormals);
    for (tn_cursor at = {0}; at.index < model->info.step_count && !fault;) {
        j.step = &prepared->steps[at.index];
        double start = callback ? tn_seconds() : 0;
        if (j.step->class == &tn_open_class)
            fault = tn_resize_step(j.step, &j.step);
        if (!fault && j.step->work > work_left)
            fault = too_much_work;
        if (fault)
            break;
        work_left -= j.step->work;
        fault = has_workers && j.step->parts > 1
                    ? tn_threads_run(instance->pool, run_piece, &j,
                                     (tn_split){j.step->units, j.step->parts, j.step->least_piece})
                    : run_piece(&j, 0, (tn_piece){0, j.step->units, false});
        if (instance->watcher)
            show_to_watcher(&j);
        if (callback) {
            tenon_step_profile profile = {j.step->name, model->strings + j.step->layer, j.step->multiply_adds,
                                          tn_seconds() - start};
            tn_restore_float_mode(mode); /* the callback is the caller's code */
            callback(user, at.index, &profile);
            mode = tn_set_float_mode(j.flush_subnormals);
        }
        if (!fault)
            fault = tn_advance(&at, j.step->step.record, j.buffers);
    }
    tn_restore_float_mode(mode);
    return fault ? report_fault(instance, model, j.step, fault, error) : TENON_OK;
}

static tenon_status check_call(const tenon_instance *instance, const tenon_model *model, tenon_error *error)
{
    if (!tn_belongs(instance, model))
        return tn_refuse_stranger(error);
    return model->is_open ? tn_require_input_shapes(instance, model, error) : TENON_OK;
}

/* The bounded outputs of format 1 are filled up with zeros, and callers may rely on that. */
static size_t output_bytes(const tenon_instance *instance, const tenon_model *model, size_t index)
{
    int64_t dims[TENON_MAX_RANK];
    return model->is_open ? tenon_output_shape(instance, model, index, dims) : model->outputs[index].port.bytes;
}

tenon_status tenon_run(tenon_instance *instance, const tenon_model *model, const void *const *inputs,
                       void *const *outputs, tenon_error *error)
{
    tenon_status status = check_call(instance, model, error);
    if (status != TENON_OK)
        return status;
    uint8_t **buffers = tn_prepared_of(instance, model)->buffers, *homes[TN_LENT_INPUTS];
    /* A buffer that is lent the caller's memory belongs to one input alone, so it has one home to go back to. */
    size_t lendable = tn_min(model->info.input_count, TN_LENT_INPUTS);
    for (size_t i = 0; i < lendable; i++)
        homes[i] = buffers[model->inputs[i].data.buffer];
    for (size_t i = 0; inputs && i < model->info.input_count; i++) {
        const tn_loaded_port *input = &model->inputs[i];
        if (!inputs[i])
            continue;
        size_t bytes = tn_input_bytes(instance, model, i);
        if (input->is_only_read && (uintptr_t)inputs[i] % sizeof(uint64_t) == 0 &&
            lies_apart(instance, inputs[i], bytes))
            buffers[input->data.buffer] = (uint8_t *)inputs[i];
        else
            copy_port(instance, tenon_input_data(instance, model, i), inputs[i], bytes);
    }
    status = run_steps(instance, model, NULL, NULL, error);
    for (size_t i = 0; i < lendable; i++)
        buffers[model->inputs[i].data.buffer] = homes[i];
    for (size_t i = 0; outputs && status == TENON_OK && i < model->info.output_count; i++)
        if (outputs[i])
            copy_port(instance, outputs[i], tn_locate_ref(instance, model, model->outputs[i].data),
                      output_bytes(instance, model, i));
    return status;
}

tenon_status tenon_profile(tenon_instance *instance, const tenon_model *model, tenon_profile_callback *callback,
                           void *user, tenon_error *error)
{
    tenon_status status = check_call(instance, model, error);
    return status == TENON_OK ? run_steps(instance, model, callback, user, error) : status;
}

void *tenon_input_data(tenon_instance *instance, const tenon_model *model, size_t index)
{
    return tn_belongs(instance, model) && index < model->info.input_count
               ? tn_locate_ref(instance, model, model->inputs[index].data)
               : NULL;
}

const void *tenon_output_data(const tenon_instance *instance, const tenon_model *model, size_t index)
{
    return tn_belongs(instance, model) && index < model->info.output_count
               ? tn_locate_ref(instance, model, model->outputs[index].data)
               : NULL;
}

int tenon_model_is_stateful(const tenon_model *model)
{
    return model && model->record->states.count > 0;
}

static void restart_state(tenon_instance *instance, const tenon_model *model, const tn_state_record *state)
{
    void *data = tn_locate_ref(instance, model, state->data);
    if (state->flags & TN_STATE_SEEDED)
        memcpy(data, &tn_prepared_of(instance, model)->seed, state->bytes);
    else if (state->initial.buffer)
        memmove(data, tn_locate_ref(instance, model, state->initial), state->bytes);
    else
        memset(data, 0, state->bytes);
}

void tenon_reset_state(tenon_instance *instance, const tenon_model *model)
{
    for (size_t i = 0; tn_belongs(instance, model) && i < model->record->states.count; i++)
        restart_state(instance, model, &model->states[i]);
}

void tenon_set_seed(tenon_instance *instance, const tenon_model *model, uint64_t seed)
{
    if (!tn_belongs(instance, model))
        return;
    tn_prepared_of(instance, model)->seed = seed;
    for (size_t i = 0; i < model->record->states.count; i++)
        if (model->states[i].flags & TN_STATE_SEEDED)
            restart_state(instance, model, &model->states[i]);
}
