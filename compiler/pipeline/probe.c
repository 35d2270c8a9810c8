#include "compiler/pipeline/probe.h"

#include "compiler/base/bytes.h"
#include "compiler/base/caller.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/compilation.h"
#include "runtime/loader/loader.h"

#include <stdlib.h>

static void show_variable(tn_probe *probe, tn_builder *b, int64_t size)
{
    tn_formula_step step = tn_last_step(size);
    if (step.kind != TN_FORMULA_VARIABLE)
        return;
    tn_add_output(b, "", tn_size_scalar(b, TENON_INT64, size));
    if (!TN_PUSH(&probe->arena, &probe->found, step.a))
        tn_reject_for_memory(b);
}

static tenon_status show_variables(tn_probe *probe, tn_graph *graph, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    int depth = 0;
    for (size_t n = 0, count = graph->nodes.count; n < count; n++) {
        const tn_node *node = graph->nodes.items[n];
        depth += (node->op == TN_OP_LOOP_BEGIN || node->op == TN_OP_IF_BEGIN) -
                 (node->op == TN_OP_LOOP_END || node->op == TN_OP_IF_END);
        if (node->op == TN_OP_MEASURE && !depth)
            show_variable(probe, &b, node->attrs.measure.variable);
    }
    for (size_t i = 0; i < graph->states.count; i++)
        for (int axis = 0; axis < graph->states.items[i].current->type.shape.rank; axis++)
            show_variable(probe, &b, graph->states.items[i].current->type.shape.dims[axis]);
    return b.status;
}

static tenon_status prepare_sizes(tn_probe *probe, tn_graph *graph, const tn_size_span *spans, tenon_error *error)
{
    probe->sizes = tn_share_sizes(graph->sizes);
    probe->input_count = graph->inputs.count;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!TN_PUSH(&probe->arena, &probe->input_shapes, graph->inputs.items[i].value->type.shape))
            return tn_out_of_memory(error);
    TN_TRY(show_variables(probe, graph, error));
    if (spans)
        TN_TRY(tn_narrow_sizes(graph, spans, &probe->input_shapes, &probe->arena, error));
    probe->inputs = TN_NEW(&probe->arena, const void *, probe->input_shapes.count);
    return probe->inputs ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status start(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                          const tn_size_span *spans, uint32_t threads, bool keeps_rounding, tenon_error *error)
{
    probe->limits = graph->limits;
    tn_compilation c = tn_start_compilation(NULL, NULL);
    c.next = TN_FUSE_INTEGERS;
    c.keeps_rounding = keeps_rounding;
    tn_buffer bytes = {0};
    tenon_status status = tn_graph_copy(graph, values, count, &c.graph, error);
    if (status == TENON_OK && graph->sizes && (values || spans))
        status = prepare_sizes(probe, &c.graph, spans, error);
    if (status == TENON_OK)
        status = tn_compile_through(&c, TN_PACK, error);
    if (status == TENON_OK)
        status = tn_write_bundle(&c.program, 1, NULL, &bytes, error);
    tn_end_compilation(&c);
    TN_TRY(tn_deliver(status, &bytes, &probe->bytes, error));
    TN_TRY(tenon_bundle_open_memory(tenon_bytes_data(probe->bytes), tenon_bytes_size(probe->bytes), NULL,
                                    &probe->bundle, error));
    probe->model = tenon_bundle_model(probe->bundle, 0);
    tenon_instance_options options = {.struct_size = sizeof options, .threads = threads};
    return tenon_instance_create_within(probe->bundle, &options, &probe->limits, &probe->instance, error);
}

tenon_status tn_start_probe(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                            const tn_size_span *spans, uint32_t threads, tenon_error *error)
{
    return start(probe, graph, values, count, spans, threads, false, error);
}

void tn_end_probe(tn_probe *probe)
{
    tenon_instance_destroy(probe->instance);
    tenon_bundle_close(probe->bundle);
    tenon_bytes_free(probe->bytes);
    tn_release_sizes(probe->sizes);
    tn_arena_free(&probe->arena);
    *probe = (tn_probe){0};
}

tenon_status tn_probe_open_keeping_rounding(const tn_graph *graph, const tn_value *const *values, size_t count,
                                            const tn_size_span *spans, tn_probe **probe, tenon_error *error)
{
    *probe = calloc(1, sizeof **probe);
    return *probe ? start(*probe, graph, values, count, spans, 1, true, error) : tn_out_of_memory(error);
}

void tn_probe_close(tn_probe *probe)
{
    if (probe)
        tn_end_probe(probe);
    free(probe);
}

tenon_status tn_probe_run_shaped(tn_probe *probe, const tn_shape *shapes, int64_t *variables, const void *const *inputs,
                                 tenon_error *error)
{
    TN_TRY(tn_check_cancelled(&probe->limits, error));
    for (size_t i = 0; i < probe->input_shapes.count; i++) {
        bool is_own = i < probe->input_count;
        tn_shape shape = is_own && shapes ? shapes[i] : tn_shape_at(&probe->input_shapes.items[i], variables);
        TN_TRY(tenon_set_input_shape(probe->instance, probe->model, i, shape.dims, error));
        probe->inputs[i] = is_own ? inputs[i] : NULL;
    }
    tenon_status status = tenon_run(probe->instance, probe->model, probe->sizes ? probe->inputs : inputs, NULL, error);
    char *shapes_text = status != TENON_OK && error && probe->input_shapes.count > probe->input_count
                            ? strstr(error->message, "; input '")
                            : NULL;
    if (shapes_text) /* the inputs and ranges of a narrowed graph are not the user's */
        *shapes_text = '\0';
    TN_TRY(status);
    size_t first = tenon_model_describe(probe->model)->output_count - probe->found.count;
    for (size_t i = 0; i < probe->found.count; i++)
        memcpy(&variables[probe->found.items[i]], tn_probe_value(probe, first + i), sizeof *variables);
    return TENON_OK;
}

tenon_status tn_probe_run(tn_probe *probe, int64_t *variables, const void *const *inputs, tenon_error *error)
{
    return tn_probe_run_shaped(probe, NULL, variables, inputs, error);
}

static void pass_to_watcher(void *user, const tn_watch_step *step, const float *values)
{
    const tn_probe *probe = user;
    tn_shape shape = {.rank = (int)step->extent.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = step->extent.dims[axis];
    probe->watcher(probe->watcher_user, step->index, &shape, values);
}

void tn_probe_watch(tn_probe *probe, tn_watcher *watcher, void *user)
{
    probe->watcher = watcher;
    probe->watcher_user = user;
    probe->instance->watcher = pass_to_watcher;
    probe->instance->watcher_user = probe;
}

const void *tn_probe_value(const tn_probe *probe, size_t index)
{
    return tenon_output_data(probe->instance, probe->model, index);
}
