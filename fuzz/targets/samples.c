/* A file of samples or of labels. A .npy file is read whole, as one sample, and as a stack, and all three must agree.
 */
#include "compiler/base/limits.h"
#include "compiler/data/npy.h"
#include "compiler/report/simulate/box_labels.h"
#include "compiler/report/simulate/labels.h"
#include "compiler/report/simulate/masks.h"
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
        if (!tenon_samples_name(samples, i) || tenon_samples_read(samples, i, sample, NULL) != TENON_OK ||
            memcmp(sample, elements + i * port->bytes, port->bytes) != 0)
            fuzz_report("a sample differs from its part of the array");
    free(sample);
    tenon_samples_close(samples);
}

static const tenon_limits small = {.values = {[TN_LIMIT_IMAGE_PIXELS] = 1 << 16, [TN_LIMIT_UNPACKED_BYTES] = 1 << 20}};

static void read_for_any_input(const char *path)
{
    static const tenon_port ports[] = {
        {"x", TENON_INT8, 4, {1, 2, 4, 3}, .bytes = 24, .scale = 0.5F},
        {"x", TENON_FLOAT32, 2, {1, 4}, .bytes = 16},
        {"x", TENON_FLOAT16, 3, {1, 3, 2}, .bytes = 12},
        {"x", TENON_UINT64, .bytes = 8},
        {"x", TENON_INT16, 3, {1, 2, 4000}, .bytes = 16000, .bounded_axes = 4, .least_dims = {1, 2, 0}},
        {"x",
         TENON_FLOAT64,
         2,
         {3, 4000},
         .bytes = 96000,
         .bounded_axes = 3,
         .least_dims = {1, 1},
         .size_names = {"batch"}},
    };
    for (const tenon_port *port = ports; port < ports + TN_COUNT(ports); port++) {
        tenon_error error = {0};
        tenon_samples *samples;
        if (!fuzz_succeeded(tenon_samples_open_within(path, port, &small, &samples, &error), &error))
            continue;
        void *sample = malloc(port->bytes);
        for (size_t i = 0; sample && i < tenon_samples_count(samples) && i < MOST_SAMPLES; i++)
            fuzz_succeeded(tenon_samples_read(samples, i, sample, &error), &error);
        free(sample);
        tenon_samples_close(samples);
    }
}

static void read_labels(const char *path, tn_class_names names)
{
    tenon_error error = {0};
    tn_label_table table = {.classes = {3, names, 0}};
    int64_t label;
    if (fuzz_succeeded(tn_read_label_table(path, NULL, &table, &error), &error) &&
        fuzz_succeeded(tn_find_label(&table, "0.npy[0]", &label, &error), &error) && (label < 0 || label >= 3))
        fuzz_report("a label is not among the classes");
    tn_arena_free(&table.arena);
}

static void read_boxes_and_mask(const char *path)
{
    tenon_error error = {0};
    tn_arena arena = {0};
    tn_box_labels labels = {{.arena = &arena, .path = path}, .notes = &(tn_notes){.arena = &arena}};
    tn_labelled_image image = {path, "0.png", 4, 3, 0};
    tn_boxes boxes;
    fuzz_succeeded(tn_read_yolo_boxes(&labels, &image, &arena, &boxes, &error), &error);
    if (fuzz_succeeded(tn_open_coco_labels(&labels, &error), &error) &&
        fuzz_succeeded(tn_look_up_labels(&labels.index, image.name, &image.labels, &error), &error) && image.labels)
        fuzz_succeeded(tn_read_coco_boxes(&labels, &image, &arena, &boxes, &error), &error);
    tn_arena_free(&arena);
    tn_mask mask;
    fuzz_succeeded(tn_read_mask(&(tn_mask_reader){.limits = &small}, path, 2, &mask, &error), &error);
    free(mask.classes);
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

    for (uint32_t first_axis = 0; elements && first_axis <= 1 && first_axis <= npy.rank; first_axis++) {
        if (npy.rank - first_axis > TENON_MAX_RANK)
            continue;
        tenon_port port = port_of(&npy, first_axis);
        read_samples(path, size, &port, elements);
    }
    free(elements);

    tenon_decoded_image *image;
    fuzz_succeeded(tenon_image_decode_within(data, size, &small, &image, &error), &error);
    tenon_image_free(image);
    read_labels(path, (tn_class_names){0});
    read_labels(path, (tn_class_names){(const char *const[]){"0 cat", "1 Zebra", "2 cat"}, 3});
    read_boxes_and_mask(path);
    read_for_any_input(path);
    read_for_any_input(fuzz_write("array.bin", data, size));
    return 0;
}
