/* An instance: kernels, threads and working memory for a bundle's models. */
#include "runtime/loader/loader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *tenon_available_isa(size_t index)
{
    const tn_instruction_set *isa = tn_available_isa(index);
    return isa ? isa->name : NULL;
}

static tenon_status choose_isa(const char *name, const tn_instruction_set **isa, tenon_error *error)
{
    char names[128] = "";
    for (size_t i = 0, used = 0; (*isa = tn_available_isa(i)); i++) {
        if (!name || strcmp(name, (*isa)->name) == 0)
            return TENON_OK;
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", (*isa)->name);
    }
    return tn_runtime_fail(error, TENON_UNSUPPORTED, "the instruction set '%s' is not one that this CPU has: %s", name,
                           names);
}

static void locate_buffers(const tenon_model *model, uint8_t *shared, uint8_t *own, uint8_t **pointers)
{
    /* The checks let no step write to the weights. */
    uint8_t *const spaces[] = {
        [TN_SPACE_WEIGHTS] = (uint8_t *)model->bundle->weights, [TN_SPACE_SHARED] = shared, [TN_SPACE_OWN] = own};
    for (size_t i = 1; i < model->record->buffers.count; i++)
        pointers[i] = spaces[model->buffers[i].space] + model->buffers[i].offset;
}

/* What an open model keeps after its steps, to prepare them again. */
typedef struct kept_preparer {
    _Alignas(uint64_t) tn_preparer preparer;
    tn_buffer_record buffers[];
} kept_preparer;

static uint64_t kept_bytes(const tenon_model *model)
{
    return model->is_open ? sizeof(kept_preparer) + model->record->buffers.count * sizeof(tn_buffer_record) : 0;
}

tn_buffer_record *tn_own_buffer_records(const tenon_model *model, tn_scheduled_step *steps)
{
    return ((kept_preparer *)(steps + model->info.step_count))->buffers;
}

uint64_t tn_prepared_bytes(const tenon_model *model)
{
    return model->prepared_bytes + (uint64_t)model->info.step_count * sizeof(tn_scheduled_step) + kept_bytes(model);
}

tn_scheduled_step *tn_prepare_model(const tenon_model *model, uint8_t *const *buffers, const tn_instruction_set *isa,
                                    size_t threads, uint64_t least_part_cost, void *memory)
{
    tn_scheduled_step *steps = memory;
    tn_preparer preparer = {model->buffers,
                            (size_t)model->record->buffers.count,
                            buffers,
                            tn_native_target(),
                            {model->info.reproducible ? isa->fused : NULL, isa->tables[0], isa->tables[1],
                             isa->tables[2], tn_scalar_kernels},
                            threads,
                            least_part_cost,
                            (uint8_t *)(steps + model->info.step_count) + kept_bytes(model),
                            .scratch_bytes = model->scratch_bytes,
                            .has_workspace = model->needs_workspace};
    tn_preparer *p = &preparer;
    if (model->is_open) {
        kept_preparer *kept = (void *)(steps + model->info.step_count);
        preparer.buffers = memcpy(kept->buffers, model->buffers, preparer.buffer_count * sizeof *kept->buffers);
        kept->preparer = preparer;
        p = &kept->preparer;
    }
    const tn_step *record = model->steps;
    uint32_t mode = tn_set_float_mode(!model->info.reproducible); /* a plan may be worked out from float weights */
    for (size_t i = 0; steps && i < model->info.step_count; i++, record = tn_next_step(record))
        if (!tn_prepare_step(p, record, &steps[i]))
            steps = NULL;
    tn_restore_float_mode(mode);
    return steps;
}

/* Returns NULL when only measuring. */
static tenon_instance *lay_out_instance(const tenon_bundle *bundle, size_t threads, tn_bump_allocator *allocator,
                                        void **pool_memory)
{
    uint64_t shared_bytes = 0;
    bool needs_workspace = false;
    tenon_instance layout = {.bundle = bundle};
    for (size_t i = 0; i < bundle->model_count; i++) {
        const tenon_model *model = &bundle->models[i];
        needs_workspace |= model->needs_workspace;
        if (model->record->shared_bytes > shared_bytes)
            shared_bytes = model->record->shared_bytes;
        if (model->scratch_bytes > layout.scratch_stride)
            layout.scratch_stride = (size_t)tn_round_up(model->scratch_bytes, TN_ALIGNMENT);
    }
    tenon_instance *instance = tn_bump_allocate(allocator, 1, sizeof *instance);
    *pool_memory = tn_bump_allocate(allocator, 1, tn_threads_bytes(threads));
    layout.models = tn_bump_allocate(allocator, bundle->model_count, sizeof(tn_prepared_model));
    layout.scratch = tn_bump_allocate(allocator, threads, layout.scratch_stride);
    layout.workspaces = needs_workspace ? tn_bump_allocate(allocator, threads, TN_WORKSPACE_BYTES) : NULL;
    uint8_t *shared = tn_bump_allocate(allocator, shared_bytes, 1);
    for (size_t i = 0; i < bundle->model_count; i++) {
        const tenon_model *model = &bundle->models[i];
        uint8_t *own = tn_bump_allocate(allocator, model->record->own_bytes, 1);
        uint8_t **pointers = tn_bump_allocate(allocator, model->record->buffers.count, sizeof(uint8_t *));
        void *steps = tn_bump_allocate(allocator, tn_prepared_bytes(model), 1);
        size_t shapes = model->is_open ? model->info.input_count : 0;
        size_t *input_bytes = tn_bump_allocate(allocator, shapes, sizeof *input_bytes);
        if (instance) {
            layout.models[i] = (tn_prepared_model){.buffers = pointers, .steps = steps, .input_bytes = input_bytes};
            while (shapes)
                input_bytes[--shapes] = TN_NO_SHAPE;
            locate_buffers(model, shared, own, pointers);
        }
    }
    if (instance)
        *instance = layout;
    return instance;
}

static tenon_status read_instance_options(const tenon_instance_options *given, tenon_instance_options *options,
                                          tenon_error *error)
{
    tenon_status status = tn_read_options(given, options, sizeof *options, error);
    options->struct_size = sizeof *options;
    options->threads += !options->threads;
    options->max_work = options->max_work ? options->max_work : UINT64_MAX;
    if (status == TENON_OK && options->threads > TENON_MAX_THREADS)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "%" PRIu32 " threads were asked for, but the most is %d",
                               options->threads, TENON_MAX_THREADS);
    return status;
}

static tenon_status check_work(const tenon_bundle *bundle, uint64_t max_work, tenon_error *error)
{
    for (const tenon_model *model = bundle->models; model < bundle->models + bundle->model_count; model++)
        if (model->info.work > max_work)
            return tn_runtime_fail(error, TENON_OVER_LIMIT,
                                   "a run is about %" PRIu64 " multiply-adds of work, but the limit is %" PRIu64,
                                   model->info.work, max_work);
    return TENON_OK;
}

size_t tenon_instance_bytes(const tenon_bundle *bundle, const tenon_instance_options *options)
{
    tenon_instance_options chosen;
    if (read_instance_options(options, &chosen, NULL) != TENON_OK)
        return 0;
    tn_bump_allocator allocator = {0};
    void *pool_memory;
    lay_out_instance(bundle, chosen.threads, &allocator, &pool_memory);
    return tn_bump_bytes(&allocator);
}

tenon_status tenon_instance_create(const tenon_bundle *bundle, const tenon_instance_options *options,
                                   tenon_instance **instance, tenon_error *error)
{
    if (!bundle || !instance)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "a bundle and a place for the instance are needed");
    *instance = NULL;
    tenon_instance_options chosen;
    const tn_instruction_set *isa;
    tn_bump_allocator allocator;
    void *allocation, *pool_memory;
    tenon_status status = read_instance_options(options, &chosen, error);
    if (status == TENON_OK)
        status = choose_isa(chosen.isa, &isa, error);
    if (status == TENON_OK)
        status = check_work(bundle, chosen.max_work, error);
    if (status == TENON_OK)
        status = tn_provide_memory(chosen.memory, chosen.memory_bytes, tenon_instance_bytes(bundle, options),
                                   &allocator, &allocation, error);
    if (status != TENON_OK)
        return status;

    tenon_instance *created = lay_out_instance(bundle, chosen.threads, &allocator, &pool_memory);
    created->end = allocator.memory + allocator.used;
    created->isa = isa;
    created->max_work = chosen.max_work;
    created->allocation = allocation;
    for (size_t i = 0; i < bundle->model_count; i++) {
        if (!tn_prepare_model(&bundle->models[i], created->models[i].buffers, isa, chosen.threads, TN_LEAST_PART_COST,
                              created->models[i].steps)) {
            free(allocation);
            return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle has changed since it was opened");
        }
    }
    created->pool = tn_threads_start(pool_memory, chosen.threads);
    if (!created->pool) {
        free(allocation);
        return tn_runtime_fail(error, TENON_NO_MEMORY, "the system refused to start %" PRIu32 " threads",
                               chosen.threads);
    }
    for (size_t i = 0; i < bundle->model_count; i++)
        tenon_reset_state(created, &bundle->models[i]);
    *instance = created;
    return TENON_OK;
}

void tenon_instance_destroy(tenon_instance *instance)
{
    if (!instance)
        return;
    tn_threads_stop(instance->pool);
    free(instance->allocation);
}

const char *tenon_instance_isa(const tenon_instance *instance)
{
    return instance->isa->name;
}
