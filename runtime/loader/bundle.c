/* Opening a bundle: the header, the checksum and the handle. */
#include "runtime/format/checksum.h"
#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bundles are little-endian, and are used in place");

int tenon_is_bundle(const void *data, size_t size)
{
    return data && size >= TENON_MAGIC_BYTES && memcmp(data, TN_BUNDLE_MAGIC, TENON_MAGIC_BYTES) == 0;
}

bool tn_span_fits(tn_span span, size_t item_bytes, size_t file_bytes)
{
    return span.offset % 8 == 0 && span.offset <= file_bytes && span.count <= (file_bytes - span.offset) / item_bytes;
}

static tenon_status check_header(const void *data, size_t size, tenon_error *error)
{
    const tn_bundle_header *header = data;
    if (!tenon_is_bundle(data, size))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "not a Tenon bundle");
    if ((uintptr_t)data % 8)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "a bundle in memory must be aligned to 8 bytes");
    if (size < sizeof *header)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is truncated: it has only %zu bytes", size);
    if (header->version != TN_BUNDLE_VERSION || header->flags)
        return tn_runtime_fail(error, TENON_UNSUPPORTED,
                               "the bundle has format version %" PRIu32 " and flags %#" PRIx32
                               ", but this runtime reads version %d without flags; use a newer release of Tenon",
                               header->version, header->flags, TN_BUNDLE_VERSION);
    if (header->file_bytes != size)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is %s: it has %zu bytes, but should have %" PRIu64,
                               size < header->file_bytes ? "truncated" : "damaged", size, header->file_bytes);
    if (!header->models.count || !tn_span_fits(header->models, sizeof(tn_model_record), size) ||
        !tn_span_fits(header->weights, 1, size))
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: its header points outside it");
    return TENON_OK;
}

/* Returns NULL when only measuring. */
static tenon_bundle *carve_handle(const uint8_t *data, tn_carver *carver)
{
    const tn_bundle_header *header = (const void *)data;
    const tn_model_record *records = (const void *)(data + header->models.offset);
    tenon_bundle *bundle = tn_carve(carver, 1, sizeof *bundle);
    tenon_model *models = tn_carve(carver, header->models.count, sizeof *models);
    for (size_t i = 0; i < header->models.count; i++) {
        tenon_model model = {.bundle = bundle, .record = &records[i]};
        model.inputs = tn_carve(carver, records[i].inputs.count, sizeof(tn_loaded_port));
        model.outputs = tn_carve(carver, records[i].outputs.count, sizeof(tn_loaded_port));
        model.steps = tn_carve(carver, records[i].step_count, sizeof(tn_loaded_step));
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

size_t tenon_bundle_handle_bytes(const void *data, size_t size)
{
    if (check_header(data, size, NULL) != TENON_OK)
        return 0;
    tn_carver carver = {0};
    carve_handle(data, &carver);
    return tn_carved_bytes(&carver);
}

static tenon_status check_contents(const uint8_t *data, size_t size, tenon_error *error)
{
    if (tn_checksum(data + TN_CHECKED_FROM, size - TN_CHECKED_FROM) != ((const tn_bundle_header *)data)->checksum)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: its checksum does not match");
    /* Whatever takes room in the handle is stored in the file too. This bounds what a forged count can allocate. */
    if (tenon_bundle_handle_bytes(data, size) / 8 > size)
        return tn_runtime_fail(error, TENON_BAD_BUNDLE, "the bundle is damaged: it lists more than it holds");
    return TENON_OK;
}

tenon_status tenon_bundle_open_memory(const void *data, size_t size, const tenon_open_options *options,
                                      tenon_bundle **bundle, tenon_error *error)
{
    if (!bundle)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "there is nowhere to put the bundle");
    *bundle = NULL;
    tenon_open_options chosen;
    tn_carver carver;
    void *allocation;
    tenon_status status = tn_read_options(options, &chosen, sizeof chosen, error);
    if (status == TENON_OK)
        status = check_header(data, size, error);
    if (status == TENON_OK)
        status = check_contents(data, size, error);
    if (status == TENON_OK)
        status = tn_provide_memory(chosen.memory, chosen.memory_bytes, tenon_bundle_handle_bytes(data, size), &carver,
                                   &allocation, error);
    if (status != TENON_OK)
        return status;

    tenon_bundle *opened = carve_handle(data, &carver);
    opened->allocation = allocation;
    for (size_t i = 0; i < opened->model_count && status == TENON_OK; i++)
        status = tn_check_model(&opened->models[i], error);
    if (status == TENON_OK)
        *bundle = opened;
    else
        tenon_bundle_close(opened);
    return status;
}

tenon_status tenon_bundle_open_file(const char *path, const tenon_open_options *options, tenon_bundle **bundle,
                                    tenon_error *error)
{
    if (!path || !bundle)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "a path and a place for the bundle are needed");
    *bundle = NULL;
    void *mapping;
    size_t size;
    int failure = tn_map_file(path, &mapping, &size);
    if (failure)
        return tn_runtime_fail(error, TENON_IO_ERROR, "%s: %s", path, strerror(failure));
    tenon_error cause;
    tenon_status status = tenon_bundle_open_memory(mapping, size, options, bundle, &cause);
    if (status != TENON_OK) {
        tn_unmap_file(mapping, size);
        return tn_runtime_fail(error, status, "%s: %s", path, cause.message);
    }
    (*bundle)->mapping = mapping;
    return TENON_OK;
}

void tenon_bundle_close(tenon_bundle *bundle)
{
    if (!bundle)
        return;
    tn_unmap_file(bundle->mapping, bundle->size);
    free(bundle->allocation);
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
