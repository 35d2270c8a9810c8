#include "fuzz/support/model.h"

#include "compiler/driver/model.h"
#include "compiler/graph/ports.h"
#include "tenon/runtime.h"

#include <stdlib.h>

/* Larger jobs are slow by right, and reach no other code. */
enum {
    MAX_WORK = 1 << 20,
    MAX_ARENA_BYTES = 1 << 20
};

static uint64_t work_of(const tn_node *node)
{
    uint64_t elements = node->output_count ? (uint64_t)tn_element_count(&node->outputs[0]->type) : 0;
    const tn_window *window = tn_window_of(node);

    for (int i = 0; window && i < window->spatial && elements <= MAX_WORK; i++)
        elements *= (uint64_t)window->kernel[i];
    return elements + tn_node_multiply_adds(node);
}

static bool is_small(const tn_graph *graph)
{
    uint64_t work = 0;

    for (size_t i = 0; i < graph->nodes.count && work <= MAX_WORK; i++)
        work += graph->nodes.items[i]->op == TN_OP_LOOP_BEGIN ? MAX_WORK + 1 : work_of(graph->nodes.items[i]);
    return work <= MAX_WORK;
}

static void run_instance(tenon_instance *instance, const tenon_model *model)
{
    tenon_error error = {0};

    /* Zeros are valid indices and lengths. The other bytes are not, and make odd floats too. */
    for (size_t factor = 0; factor <= 37; factor += 37) {
        for (size_t i = 0; i < tenon_model_describe(model)->input_count; i++) {
            const tenon_port *port = tenon_model_input(model, i);
            uint8_t *bytes = tenon_input_data(instance, model, i);
            for (size_t at = 0; at < port->bytes; at++)
                bytes[at] = (uint8_t)(at * factor) & (port->dtype == TENON_BOOL ? 1 : 255);
        }
        fuzz_succeeded(tenon_run(instance, model, NULL, NULL, &error), &error);
    }
}

static void open_bundle(const tn_buffer *file, bool may_run)
{
    tenon_bundle *bundle = NULL;
    tenon_instance *instance = NULL;
    tenon_error error = {0};

    /* What the compiler writes, the runtime must accept. */
    if (tenon_bundle_open_memory(file->data, file->size, NULL, &bundle, &error) != TENON_OK)
        fuzz_report(error.message);
    if (may_run && tenon_instance_bytes(bundle, NULL) <= MAX_ARENA_BYTES &&
        fuzz_succeeded(tenon_instance_create(bundle, NULL, &instance, &error), &error))
        run_instance(instance, tenon_bundle_model(bundle, 0));
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
}

static void compile(tn_model *model, size_t choice)
{
    tn_buffer file = {0};
    tenon_error error = {0};
    bool may_run = is_small(&model->graph);

    model->goal.least_memory = choice % 4 == 1;
    if (choice % 8 == 2)
        fuzz_succeeded(tn_export_model(model, tn_options_or_defaults(NULL), &file, &error), &error);
    else if (fuzz_succeeded(tn_bundle_model(model, &file, &error), &error))
        open_bundle(&file, may_run);
    tn_buffer_free(&file);
}

void fuzz_model(const char *framework, const tn_source *source)
{
    tn_model model = {0};
    tenon_error error = {0};
    tn_bindings bindings = {.open_size = 4};
    tn_builder b = {.graph = &model.graph, .error = &error, .bindings = &bindings};
    size_t choice = 0;

    /* Any change to the file may change the way that it takes. */
    for (size_t i = 0; i < source->size; i++)
        choice += source->data[i];
    tn_buffer_format(&model.label, "model");
    if (tn_find_framework(framework, &model.framework, &error) != TENON_OK)
        fuzz_report(error.message);
    model.framework->import(&b, source);
    if (fuzz_succeeded(tn_builder_finish(&b), &error) && fuzz_succeeded(tn_optimize_model(&model, &error), &error))
        compile(&model, choice);
    tn_model_free(&model);
}
