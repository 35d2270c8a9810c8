#include "tests/runtime/stored.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const stored_bundle stored_bundles[STORED_BUNDLE_COUNT] = {
    {"plain.tenon", false, NULL, 0, 6},
    {"compressed.tenon", true, NULL, 0, 6},
    {"encrypted.tenon", false, "\x12\x34\x56\x78", 4, 1},
    {"both.tenon", true, "a key for tests, and no secret..", 32, 2},
    {"lean.tenon", false, NULL, 0, 2},
    {"narrow.tenon", false, NULL, 0, 1},
    {"serial.tenon", false, NULL, 0, 2},
};

bool can_unpack(const stored_bundle *stored)
{
    return stored->compressed <= WITH_ZSTD && (stored->key != NULL) <= WITH_SODIUM;
}

void read_stored(const char *name, stored_file *file)
{
    char path[64];
    (void)snprintf(path, sizeof path, "tests/bundles/%s", name);
    FILE *stream = fopen(path, "rb");
    assert_non_null(stream);
    file->size = fread(file->data, 1, sizeof file->data, stream);
    assert_true(feof(stream));
    assert_int_equal(fclose(stream), 0);
}

void read_case(uint32_t id, stored_file *file)
{
    char name[32];
    (void)snprintf(name, sizeof name, "case-%u.bin", (unsigned)id);
    read_stored(name, file);
}

static bool floats_are_close(const float *got, const uint8_t *expected, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float want;
        memcpy(&want, expected + i * sizeof want, sizeof want);
        if (!(fabsf(got[i] - want) <= 1e-5F + 1e-4F * fabsf(want)))
            return false;
    }
    return true;
}

/* Returns where the next run's inputs start, or NULL if an output differs. */
static const uint8_t *check_run(tenon_instance *instance, const tenon_model *model, const uint8_t *next)
{
    const tenon_port *port;
    for (size_t i = 0; (port = tenon_model_input(model, i)); i++, next += port->bytes)
        memcpy(tenon_input_data(instance, model, i), next, port->bytes);
    bool same = tenon_run(instance, model, NULL, NULL, NULL) == TENON_OK;
    for (size_t i = 0; same && (port = tenon_model_output(model, i)); i++) {
        int64_t dims[TENON_MAX_RANK];
        size_t bytes = tenon_output_shape(instance, model, i, dims);
        const void *got = tenon_output_data(instance, model, i);
        bool exact = port->dtype != TENON_FLOAT32 || tenon_model_describe(model)->id == INT8_ID;
        same = exact ? memcmp(got, next, bytes) == 0 : floats_are_close(got, next, bytes / sizeof(float));
        next += bytes;
    }
    return same ? next : NULL;
}

bool gives_stored_outputs(tenon_instance *instance, const tenon_model *model, const stored_file *its_case)
{
    const uint8_t *next = its_case->data, *end = next + its_case->size;
    tenon_reset_state(instance, model);
    do
        next = check_run(instance, model, next);
    while (next && next < end);
    return next == end;
}
