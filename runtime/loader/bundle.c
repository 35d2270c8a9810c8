/* Opening a bundle, and its handle. */
#include "runtime/loader/loader.h"

#include <stdlib.h>

/* If models could share their tables, a small file could take any time and memory to open. */
static bool tables_fit_side_by_side(const uint8_t *data)
{
    const tn_bundle_header *header = (const void *)data;
    const tn_model_record *records = (const void *)(data + header->models.offset);
    uint64_t bytes = 0;
    for (const tn_model_record *r = records; r < records + header->models.count; r++) {
        bytes +=
            tn_times(r->buffers.count, sizeof(tn_buffer_record)) + tn_times(r->inputs.count, sizeof(tn_port_record)) +
            tn_times(r->outputs.count, sizeof(tn_port_record)) + tn_times(r->states.count, sizeof(tn_state_record)) +
            tn_times(r->steps.count, 1) + tn_times(r->strings.count, 1);
        if (bytes > header->file_bytes || r->step_count > r->steps.count / sizeof(tn_step) ||
            !tn_span_fits(r->steps, 1, (size_t)header->file_bytes))
            return false;
    }
    return true;
}

/* Of a bundle whose tables fit. Returns NULL when only measuring. */
static tenon_bundle *lay_out_handle(const uint8_t *data, tn_bump_allocator *allocator)
{
    const tn_bundle_header *header = (const void *)data;
    const tn_model_record *records = (const void *)(data + header->models.offset);
    tenon_bundle *bundle = tn_bump_allocate(allocator, 1, sizeof *bundle);
    tenon_model *models = tn_bump_allocate(allocator, header->models.count, sizeof *models);
    for (size_t i = 0; i < header->models.count; i++) {
        tenon_model model = {.bundle = bundle, .record = &records[i]};
        model.inputs = tn_bump_allocate(allocator, records[i].inputs.count, sizeof(tn_loaded_port));
        model.outputs = tn_bump_allocate(allocator, records[i].outputs.count, sizeof(tn_loaded_port));
        model.steps = (const void *)(data + records[i].steps.offset);
        model.step_bytes = (size_t)records[i].steps.count;
        bool reproducible = records[i].flags & TN_MODEL_REPRODUCIBLE;
        if (header->version == 1) {
            void *room = allocator->memory ? allocator->memory + allocator->used : NULL;
            uint64_t bytes = tn_migrate_steps(data, &records[i], room, &reproducible);
            model.steps = tn_bump_allocate(allocator, bytes, 1);
            model.step_bytes = (size_t)bytes;
        }
        model.info.reproducible = reproducible;
        if (models)
            models[i] = model;
    }
    if (bundle)
        *bundle = (tenon_bundle){
            .data = data,
            .size = (size_t)header->file_bytes,
            .weights = data + header->weights.offset,
            .weight_bytes = (size_t)header->weights.count,
            .models = models,
            .model_count = (size_t)header->models.count,
        };
    return bundle;
}

static size_t plain_handle_bytes(const void *data)
{
    tn_bump_allocator allocator = {0};
    if (tables_fit_side_by_side(data))
        lay_out_handle(data, &allocator);
    return tn_bump_bytes(&allocator);
}

/* Where a packed bundle's parts lie in the memory that it keeps. */
typedef struct packed_layout {
    uint8_t *plain, *handle;
    size_t handle_bytes;
} packed_layout;

/* The handle's share is the most that lay_out_handle can take for the envelope's totals. */
static packed_layout lay_out_packed(const tn_packed_header *head, tn_bump_allocator *allocator)
{
    enum {
        ARRAYS_PER_MODEL = 3
    };
    const tn_envelope *envelope = &head->envelope;
    tn_bump_allocator handle = {0};
    tn_bump_allocate(&handle, 1, sizeof(tenon_bundle));
    tn_bump_allocate(&handle, envelope->model_count, sizeof(tenon_model) + (size_t)ARRAYS_PER_MODEL * TN_ALIGNMENT);
    tn_bump_allocate(&handle, envelope->port_count, sizeof(tn_loaded_port));
    tn_bump_allocate(&handle, head->header.version == 1 ? tn_most_migrated_bytes(envelope) : 0, 1);
    packed_layout layout = {.handle_bytes = tn_bump_bytes(&handle)};
    layout.plain = tn_bump_allocate(allocator, envelope->plain_bytes, 1);
    layout.handle = tn_bump_allocate(allocator, layout.handle_bytes, 1);
    return layout;
}

/* The caller's memory also holds the work of unpacking, which on the heap is given back at once. */
static size_t packed_handle_bytes(const tn_packed_header *head, bool with_work)
{
    tn_bump_allocator allocator = {0};
    lay_out_packed(head, &allocator);
    tn_bump_allocate(&allocator, with_work, tn_unpacking_bytes(head));
    return tn_bump_bytes(&allocator);
}

size_t tenon_bundle_handle_bytes(const void *data, size_t size)
{
    if (tn_check_header(data, size, NULL) != TENON_OK)
        return 0;
    return ((const tn_bundle_header *)data)->flags ? packed_handle_bytes(data, true) : plain_handle_bytes(data);
}

static tenon_status open_plain(const void *data, void *memory, size_t memory_bytes, tenon_bundle **bundle,
                               tenon_error *error)
{
    if (!tables_fit_side_by_side(data))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: it lists more than it holds");
    tn_bump_allocator allocator;
    void *allocation;
    tenon_status status =
        tn_provide_memory(memory, memory_bytes, plain_handle_bytes(data), &allocator, &allocation, error);
    if (status != TENON_OK)
        return status;

    tenon_bundle *opened = lay_out_handle(data, &allocator);
    opened->allocation = allocation;
    for (size_t i = 0; i < opened->model_count && status == TENON_OK; i++)
        status = tn_check_model(&opened->models[i], error);
    if (status == TENON_OK)
        *bundle = opened;
    else
        free(allocation);
    return status;
}

static tenon_status open_unpacked(const tn_packed_header *head, packed_layout layout, tenon_bundle **bundle,
                                  tenon_error *error)
{
    size_t size = (size_t)head->envelope.plain_bytes;
    tenon_bundle_info inner = {.struct_size = sizeof inner};
    tenon_status status = tenon_bundle_peek(layout.plain, size, &inner, error);
    if (status != TENON_OK)
        return status;
    if (inner.compressed || inner.encrypted || inner.format_version != head->header.version ||
        inner.model_count != head->envelope.model_count || plain_handle_bytes(layout.plain) > layout.handle_bytes)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: it does not hold what its header says");
    return open_plain(layout.plain, layout.handle, layout.handle_bytes, bundle, error);
}

static tenon_status open_packed(const tn_packed_header *head, const tenon_open_options *options, tenon_bundle **bundle,
                                tenon_error *error)
{
    tn_bump_allocator allocator;
    void *allocation;
    tenon_status status = tn_provide_memory(options->memory, options->memory_bytes,
                                            packed_handle_bytes(head, options->memory), &allocator, &allocation, error);
    if (status != TENON_OK)
        return status;
    packed_layout layout = lay_out_packed(head, &allocator);
    status = tn_unpack(head, options, allocation ? NULL : allocator.memory + allocator.used, layout.plain, error);
    if (status == TENON_OK)
        status = open_unpacked(head, layout, bundle, error);
    if (status == TENON_OK) {
        (*bundle)->allocation = allocation;
        return TENON_OK;
    }
    tn_wipe(allocator.memory, (size_t)allocator.used);
    free(allocation);
    return status;
}

tenon_status tenon_bundle_open_memory(const void *data, size_t size, const tenon_open_options *options,
                                      tenon_bundle **bundle, tenon_error *error)
{
    if (!bundle)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "there is nowhere to put the bundle");
    *bundle = NULL;
    tenon_open_options chosen;
    tenon_bundle_info info = {.struct_size = sizeof info};
    tenon_status status = tn_read_options(options, &chosen, sizeof chosen, error);
    if (status == TENON_OK)
        status = tenon_bundle_peek(data, size, &info, error);
    if (status == TENON_OK)
        status = tn_check_unpackable(&info, &chosen, error);
    if (status == TENON_OK)
        status = info.compressed || info.encrypted
                     ? open_packed(data, &chosen, bundle, error)
                     : open_plain(data, chosen.memory, chosen.memory_bytes, bundle, error);
    if (status == TENON_OK)
        (*bundle)->info = info;
    return status;
}

void tenon_bundle_close(tenon_bundle *bundle)
{
    if (!bundle)
        return;
    tn_release_pages(bundle->file);
    for (size_t i = 0; bundle->info.encrypted && i < bundle->model_count; i++)
        tn_wipe((void *)bundle->models[i].steps, bundle->models[i].step_bytes); /* migrated ones lie apart */
    if (bundle->info.encrypted)
        tn_wipe((uint8_t *)bundle->data, bundle->size);
    free(bundle->allocation);
}

const tenon_bundle_info *tenon_bundle_describe(const tenon_bundle *bundle)
{
    return &bundle->info;
}

size_t tenon_bundle_model_count(const tenon_bundle *bundle)
{
    return bundle->model_count;
}

const tenon_model *tenon_bundle_model(const tenon_bundle *bundle, size_t index)
{
    return index < bundle->model_count ? &bundle->models[index] : NULL;
}

const tenon_model *tenon_bundle_find_model(const tenon_bundle *bundle, uint32_t id)
{
    for (size_t i = 0; i < bundle->model_count; i++)
        if (bundle->models[i].info.id == id)
            return &bundle->models[i];
    return NULL;
}
