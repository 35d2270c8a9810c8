/* A .npy file: read whole, as one sample, and as a stack of samples. All three must agree. */
#include "compiler/data/npy.h"
#include "fuzz/support/folder.h"
#include "fuzz/support/target.h"
#include "tenon/data.h"

#include <stdlib.h>
#include <string.h>

#define MOST_SAMPLES 64

static tenon_port port_of(const tn_npy *npy, uint32_t first_axis)
{
    tenon_port port = {.name = "x", .dtype = npy->dtype, .rank = npy->rank - first_axis};
    memcpy(port.dims, npy->dims + first_axis, port.rank * sizeof *port.dims);
    if (!tn_npy_size(port.dtype, port.rank, port.dims, &port.bytes))
        port.bytes = SIZE_MAX;
    return port;
}

/* `elements` are those of the whole array. */
static void read_samples(const char *path, size_t size, const tenon_port *port, const uint8_t *elements)
{
    tenon_error error = {0};
    tenon_samples *samples;
    if (!fuzz_succeeded(tenon_samples_open_within(path, port, NULL, &samples, &error), &error))
        return;
    if (tenon_samples_count(samples) > size)
        fuzz_report("a file has more samples than bytes");
    void *sample = malloc(port->bytes ? port->bytes : 1);
    for (size_t i = 0; sample && i < tenon_samples_count(samples) && i < MOST_SAMPLES; i++)
        if (!elements || !tenon_samples_name(samples, i) || tenon_samples_read(samples, i, sample, NULL) != TENON_OK ||
            memcmp(sample, elements + i * port->bytes, port->bytes) != 0)
            fuzz_report("a sample differs from its part of the array");
    free(sample);
    tenon_samples_close(samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The public calls map the file, and no sanitizer sees a read past the end of that. */
    tenon_error error = {0};
    tn_npy npy;
    bool parsed = fuzz_succeeded(tn_npy_parse(data, size, &npy, &error), &error);
    uint8_t *elements = parsed ? malloc(npy.bytes ? npy.bytes : 1) : NULL;
    if (elements)
        tn_npy_copy(&npy, elements);

    const char *path = fuzz_write("array.npy", data, size);
    tenon_array *array;
    if (fuzz_succeeded(tenon_npy_read_within(path, NULL, &array, &error), &error) &&
        (!elements || array->bytes != npy.bytes || memcmp(array->data, elements, npy.bytes) != 0))
        fuzz_report("the array differs from its file");
    tenon_array_free(array);

    static const tenon_port image = {"x", TENON_INT8, 4, {1, 2, 4, 3}, .bytes = 24, .scale = 0.5F};
    read_samples(path, size, &image, elements);
    for (uint32_t first_axis = 0; elements && first_axis <= 1 && first_axis <= npy.rank; first_axis++) {
        if (npy.rank - first_axis > TENON_MAX_RANK)
            continue;
        tenon_port port = port_of(&npy, first_axis);
        read_samples(path, size, &port, elements);
    }
    free(elements);
    return 0;
}
