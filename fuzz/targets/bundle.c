/* A bundle whose checksum is right, whatever else is wrong: opened, described, run and combined. */
#include "compiler/report/inspect/description.h"
#include "fuzz/support/folder.h"
#include "fuzz/support/forge.h"
#include "fuzz/support/mutation.h"
#include "fuzz/support/target.h"
#include "runtime/loader/loader.h"
#include "runtime/steps/flow.h"
#include "tenon/compiler.h"
#include "tenon/image.h"
#include "tests/unit/support/apart.h"

#include <stdlib.h>
#include <string.h>

/* A sound bundle may ask for any amount of these. Past them it is opened, but not run. */
#define MOST_BYTES (1 << 20)
#define MOST_WORK 2000000
#define MOST_TRIPS 8
#define MOST_STRETCH_BYTES 65536

#define MOST_PORTS 16

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    return fuzz_pick(&seed, 8) && fuzz_forge_bundle(data, size, &seed) ? size : LLVMFuzzerMutate(data, size, max_size);
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory)
        fuzz_report("out of memory");
    return memory;
}

static void fill_from_image(const tenon_port *port, void *input)
{
    enum {
        WIDTH = 13,
        HEIGHT = 7
    };
    static const uint8_t pixels[WIDTH * HEIGHT * 3] = {255, 1, 128};
    const tenon_image image = {pixels, WIDTH, HEIGHT, 0, TENON_PIXELS_RGB};
    size_t bytes = tenon_image_scratch_bytes(&image, port);
    void *scratch = allocate(bytes);
    if ((tenon_image_to_input(&image, port, input, scratch, bytes, NULL) == TENON_OK) != (bytes > 0))
        fuzz_report("the two image calls disagree");
    free(scratch);
}

typedef struct ports {
    void *inputs[MOST_PORTS], *outputs[MOST_PORTS];
} ports;

/* Axes that have the same range get the same size, as they often must. Returns the input's bytes. */
static size_t choose_shape(tenon_instance *instance, const tenon_model *model, size_t index, uint64_t variant)
{
    const tenon_port *port = tenon_model_input(model, index);
    int64_t dims[TENON_MAX_RANK];
    for (size_t axis = 0; axis < port->rank; axis++) {
        uint64_t choices = (uint64_t)(port->dims[axis] - port->least_dims[axis]) + 1;
        dims[axis] = port->dims[axis] - (int64_t)(variant % 7 ? variant % choices : 0);
    }
    tenon_error error;
    if (tenon_set_input_shape(instance, model, index, dims, &error) != TENON_OK)
        fuzz_report(error.message);
    return tn_input_bytes(instance, model, index);
}

/* An input is an image if it can be, and else zeros or the bundle's own last bytes. */
static ports make_ports(tenon_instance *instance, const tenon_model *model, uint64_t variant)
{
    ports p = {0};
    const tenon_bundle *bundle = model->bundle;
    for (size_t i = 0; i < model->info.input_count; i++) {
        const tenon_port *port = tenon_model_input(model, i);
        size_t bytes = choose_shape(instance, model, i, variant),
               copied = variant % 3 ? tn_min(bytes, bundle->size) : 0;
        p.inputs[i] = memcpy(allocate(bytes), bundle->data + bundle->size - copied, copied);
        if (port->preprocess && bytes == port->bytes)
            fill_from_image(port, p.inputs[i]);
    }
    for (size_t i = 0; i < model->info.output_count; i++)
        p.outputs[i] = allocate(tenon_model_output(model, i)->bytes);
    return p;
}

static void free_ports(ports *p)
{
    for (size_t i = 0; i < MOST_PORTS; i++) {
        free(p->inputs[i]);
        free(p->outputs[i]);
    }
}

/* The records lie in memory that this file allocated, or that the loader did. */
static void shorten_loops(const tenon_model *model)
{
    const tn_step *step = model->steps;
    for (size_t i = 0; i < model->info.step_count; i++, step = tn_next_step(step)) {
        tn_repeat_step *repeat = (tn_repeat_step *)step;
        if (repeat->step.kind == TN_STEP_REPEAT && repeat->trip_limit > MOST_TRIPS)
            repeat->trip_limit = MOST_TRIPS;
    }
}

static void read_profile(void *user, size_t index, const tenon_step_profile *step)
{
    (void)index;
    *(size_t *)user += strlen(step->kind) + strlen(step->layer);
}

static void run_in_arena(tenon_instance *instance, const tenon_model *model, const ports *p)
{
    tenon_error error = {0};
    fuzz_succeeded(tenon_run(instance, model, (const void *const *)p->inputs, p->outputs, &error), &error);
    int64_t dims[TENON_MAX_RANK];
    for (size_t i = 0; i < model->info.output_count; i++)
        if (tenon_output_shape(instance, model, i, dims) > tenon_model_output(model, i)->bytes)
            fuzz_report("an output is larger than its port");
    size_t letters = 0;
    fuzz_succeeded(tenon_profile(instance, model, read_profile, &letters, &error), &error);
}

static bool is_small(const tenon_bundle *bundle)
{
    uint64_t work = 0, bytes = tenon_instance_bytes(bundle, NULL);
    for (const tenon_model *model = bundle->models; model < bundle->models + bundle->model_count; model++) {
        for (size_t i = 0; i < model->record->buffers.count; i++)
            bytes += model->buffers[i].bytes;
        work += model->info.work;
        if (work > MOST_WORK || bytes > MOST_BYTES || model->info.input_count > MOST_PORTS ||
            model->info.output_count > MOST_PORTS)
            return false;
    }
    return true;
}

static void run_models(const tenon_bundle *bundle, const char *isa, uint64_t variant)
{
    tenon_instance_options options = {
        .struct_size = sizeof options, .isa = isa, .threads = variant % 61 ? 1 : 2, .max_work = MOST_WORK};
    tenon_instance *instance;
    if (tenon_instance_create(bundle, &options, &instance, NULL) != TENON_OK)
        fuzz_report("a small bundle cannot have an instance");
    for (const tenon_model *model = bundle->models; model < bundle->models + bundle->model_count; model++) {
        shorten_loops(model);
        ports p = make_ports(instance, model, variant);
        uint8_t **buffers = allocate_apart(model);
        run_apart(instance, model, buffers, 1 + variant % 5, p.inputs, p.outputs);
        free_apart(model, buffers);
        if (variant % 4 == 0 || options.threads > 1 || model->is_open)
            run_in_arena(instance, model, &p);
        free_ports(&p);
        if (!model->is_open)
            continue;
        p = make_ports(instance, model, variant >> 8); /* its steps are now prepared for other sizes */
        run_in_arena(instance, model, &p);
        free_ports(&p);
    }
    tenon_instance_destroy(instance);
}

static void inspect(const tenon_bundle *bundle)
{
    tenon_description *d = tn_new_description();
    tn_buffer json = {0};
    if (d && tn_describe_bundle(d, bundle, tenon_bundle_model(bundle, tenon_bundle_model_count(bundle) - 1)))
        tn_description_json(d, &json);
    tn_buffer_free(&json);
    tenon_description_free(d);
}

/* Dedicated outputs make it plan the memory again. */
static void combine(const void *data, size_t size, bool compress)
{
    tenon_error error = {0};
    tenon_options *options;
    if (tenon_options_create(&options, &error) != TENON_OK ||
        tenon_options_set(options, "output-buffers", "dedicated", &error) != TENON_OK ||
        tenon_options_set(options, "compress", compress ? "true" : "false", &error) != TENON_OK)
        fuzz_report(error.message);
    const char *path = fuzz_write("bundle.tenon", data, size);
    tenon_bytes *combined;
    tenon_bundle *bundle = NULL;
    if (fuzz_succeeded(tenon_combine(&path, 1, options, &combined, &error), &error) &&
        tenon_bundle_open_memory(tenon_bytes_data(combined), tenon_bytes_size(combined), NULL, &bundle, &error) !=
            TENON_OK)
        fuzz_report(error.message);
    tenon_bundle_close(bundle);
    tenon_bytes_free(combined);
    tenon_options_destroy(options);
}

/* The handle gets exactly the memory that it asks for. */
static tenon_open_options options_for(const void *data, size_t size)
{
    static const char key[TN_KEY_BYTES] = "not the key";
    const tn_packed_header *head = data;
    size_t bytes = tenon_bundle_handle_bytes(data, size);
    tenon_open_options options = {.struct_size = sizeof options};
    if (bytes && bytes <= MOST_BYTES) {
        options.memory = allocate(bytes);
        options.memory_bytes = bytes;
    }
    if (bytes && head->header.flags & TN_BUNDLE_ENCRYPTED && head->envelope.stretch_bytes <= MOST_STRETCH_BYTES) {
        options.key = key;
        options.key_bytes = sizeof key;
    }
    return options;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tn_bundle_header *sealed = memcpy(allocate(size), data, size);
    fuzz_seal_bundle(sealed, size);
    tenon_error error = {0};
    tenon_open_options options = options_for(sealed, size);
    tenon_bundle *bundle;
    if (fuzz_succeeded(tenon_bundle_open_memory(sealed, size, &options, &bundle, &error), &error)) {
        uint64_t variant = sealed->checksum >> 8;
        inspect(bundle);
        combine(sealed, size, variant % 67 == 0);
        for (size_t i = 0; is_small(bundle) && tenon_available_isa(i); i++)
            run_models(bundle, tenon_available_isa(i), variant + i);
    }
    tenon_bundle_close(bundle);
    free(options.memory);
    free(sealed);
    return 0;
}
