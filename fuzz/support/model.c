#include "fuzz/support/model.h"

#include "compiler/graph/ports.h"
#include "compiler/pipeline/compilation.h"
#include "runtime/steps/step.h"
#include "tenon/runtime.h"

#include <stdlib.h>
#include <string.h>

/* Larger jobs are slow by right, and reach no other code. */
enum {
    MAX_WORK = 1 << 22,
    MAX_ARENA_BYTES = 1 << 20,
    MAX_LENGTH = 24
};

/* Tensors keep their usual limit, so that sizes near it are tried. */
static const tenon_limits small_limits = {.values = {
                                              [TN_LIMIT_NODES] = 2000,
                                              [TN_LIMIT_CONSTANT_BYTES] = 1 << 22,
                                              [TN_LIMIT_EXPANDED_BYTES] = 1 << 21,
                                              [TN_LIMIT_LOOP_TRIPS] = 64,
                                          }};

/* Each open size is `shortfall` below its most, or at its least. */
static void fill_input(tenon_instance *instance, const tenon_model *model, size_t index, int64_t shortfall,
                       size_t factor)
{
    const tenon_port *port = tenon_model_input(model, index);
    int64_t dims[TENON_MAX_RANK];
    for (size_t axis = 0; axis < port->rank; axis++)
        dims[axis] = port->dims[axis] - shortfall > port->least_dims[axis] ? port->dims[axis] - shortfall
                                                                           : port->least_dims[axis];
    tenon_error error;
    if (tenon_set_input_shape(instance, model, index, dims, &error) != TENON_OK)
        fuzz_report(error.message);
    uint8_t *bytes = tenon_input_data(instance, model, index);
    for (size_t at = 0; at < port->bytes; at++)
        bytes[at] = (uint8_t)(at * factor) & (port->dtype == TENON_BOOL ? 1 : 255);
}

static void run_instance(tenon_instance *instance, const tenon_model *model)
{
    tenon_error error = {0};

    /* Zeros are valid indices and lengths. The other bytes are not, and make odd floats too. */
    for (int run = 0; run < 4; run++) {
        for (size_t i = 0; i < tenon_model_describe(model)->input_count; i++)
            fill_input(instance, model, i, run, run == 1 ? 37 : 0);
        if (fuzz_succeeded(tenon_run(instance, model, NULL, NULL, &error), &error))
            continue;
        /* The compiler's own conditions should stop a run before a step's check has to. */
        if (strstr(error.message, "it cannot run at these sizes") && !strstr(error.message, TN_TOO_LARGE))
            fuzz_report(error.message);
    }
}

static void open_bundle(const tn_buffer *file)
{
    tenon_bundle *bundle = NULL;
    tenon_instance *instance = NULL;
    tenon_instance_options options = {.struct_size = sizeof options, .max_work = MAX_WORK};
    tenon_error error = {0};

    /* What the compiler writes, the runtime must accept. */
    if (tenon_bundle_open_memory(file->data, file->size, NULL, &bundle, &error) != TENON_OK)
        fuzz_report(error.message);
    if (tenon_instance_bytes(bundle, &options) <= MAX_ARENA_BYTES &&
        fuzz_succeeded(tenon_instance_create(bundle, &options, &instance, &error), &error))
        run_instance(instance, tenon_bundle_model(bundle, 0));
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
}

static void compile(tn_compilation *model, size_t choice)
{
    tn_buffer file = {0};
    tenon_error error = {0};

    model->options.goal.least_memory = choice % 4 == 1;
    if (choice % 8 == 2)
        fuzz_succeeded(tn_export_onnx(model, &file, &error), &error);
    else if (fuzz_succeeded(tn_compile_through(model, TN_PACK, &error), &error) &&
             fuzz_succeeded(tn_write_bundle(&model->program, 1, NULL, &file, &error), &error))
        open_bundle(&file);
    tn_buffer_free(&file);
}

/* Each open size becomes 4, or for half of the files the range 1..4. */
static void bind_open_sizes(void *choice, tn_builder *b, const tn_declared_input *inputs, size_t count,
                            tn_input_choice *choices)
{
    tn_binding *bindings = tn_builder_array(b, count, sizeof *bindings);
    for (size_t i = 0; bindings && i < count; i++) {
        bindings[i].shape = inputs[i].shape;
        for (int axis = 0; axis < inputs[i].shape.rank; axis++) {
            if (inputs[i].shape.dims[axis] != TN_OPEN_DIM)
                continue;
            bindings[i].shape.dims[axis] = 4;
            bindings[i].leeway[axis] = *(size_t *)choice / 8 % 2 ? 3 : 0;
            choices[i].shape = &bindings[i];
        }
    }
}

void fuzz_model(const tn_framework *framework, const uint8_t *data, size_t size)
{
    if (!framework->recognize(data, size)) /* another format's fuzzer has it */
        return;
    tn_compilation model = tn_start_compilation(NULL, &(tenon_options){.limits = small_limits});
    tenon_error error = {0};
    size_t choice = 0;
    tn_bindings bindings = {.revise = bind_open_sizes, .user = &choice};
    tn_builder b = {.graph = &model.graph, .error = &error, .bindings = &bindings};

    /* Any change to the file may change the way that it takes. */
    for (size_t i = 0; i < size; i++)
        choice += data[i];
    model.graph.max_length = choice / 16 % 2 ? MAX_LENGTH : 0;
    tn_import_bytes(&b, data, size);
    model.next = TN_OPTIMIZE;
    if (fuzz_succeeded(tn_builder_finish(&b), &error) &&
        fuzz_succeeded(tn_compile_through(&model, TN_OPTIMIZE, &error), &error))
        compile(&model, choice);
    tn_end_compilation(&model);
}
