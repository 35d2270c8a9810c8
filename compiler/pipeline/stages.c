/* The stages that only hand the options to another folder. */
#include "compiler/backend/lower/lower.h"
#include "compiler/backend/pack/pack.h"
#include "compiler/compat/neo/shapes.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/transform/passes/passes.h"

#include <pthread.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* The quantiser compiles hundreds of small graphs, and would fault its own buffers in again after each trim. */
#define LEAST_WEIGHTS_TO_TRIM (4 << 20)

/* ---- From a file to a graph ---- */

tenon_status tn_read_config_stage(tn_compilation *c, tenon_error *error)
{
    if (!c->quantizes || !c->options.config)
        return TENON_OK;
    return tn_name_failure(tn_read_kneron_config(&c->config, &c->options, &c->path, error), c->options.config, error);
}

tenon_status tn_read_model_stage(tn_compilation *c, tenon_error *error)
{
    if (!c->path)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no model was given");
    c->file = &c->own_file;
    c->file->limits = &c->options.limits;
    c->file->member = c->options.member;
    TN_TRY(tn_open_model_file(c->path, c->options.framework, c->file, error));
    c->label = tn_arena_string(&c->options.arena, c->file->label);
    return c->label ? TENON_OK : tn_out_of_memory(error);
}

/* Adds the shapes and the constants of the options to `bindings`. The caller frees `arrays`, one per constant. */
static tenon_status bind_inputs(tenon_options *options, tn_bindings *bindings, tenon_array **arrays, tenon_error *error)
{
    tn_binding *items = TN_NEW(&options->arena, tn_binding, options->shapes.count + options->constants.count);
    if (!items)
        return tn_out_of_memory(error);
    bindings->items = items;
    for (size_t i = 0; i < options->shapes.count; i++)
        items[bindings->count++] = options->shapes.items[i];
    for (size_t i = 0; i < options->constants.count; i++) {
        const tn_frozen_input *frozen = &options->constants.items[i];
        tn_binding *binding = &items[bindings->count++];
        *binding = (tn_binding){.name = frozen->name, .number = frozen->path ? NULL : &frozen->number};
        if (!frozen->path)
            continue;
        TN_TRY(tenon_npy_read_within(frozen->path, &options->limits, &arrays[i], error));
        binding->dtype = arrays[i]->dtype;
        binding->data = arrays[i]->data;
        binding->shape.rank = (int)arrays[i]->rank;
        memcpy(binding->shape.dims, arrays[i]->dims, sizeof binding->shape.dims);
    }
    return TENON_OK;
}

static void revise_shapes(void *user, tn_builder *b, const tn_declared_input *inputs, size_t count,
                          tn_input_choice *choices)
{
    const tenon_options *options = user;
    tn_read_shapes_as_neo(user, b, inputs, count, choices);
    if (options->boundary.decode.decoder && !b->bindings->known_inputs)
        tn_choose_exported_size(b, inputs, count, choices);
}

tenon_status tn_import_stage(tn_compilation *c, tenon_error *error)
{
    tenon_options *options = &c->options;
    tenon_array **arrays = TN_NEW(&options->arena, tenon_array *, options->constants.count);
    if (!arrays)
        return tn_out_of_memory(error);
    tn_bindings bindings = c->bindings;
    bindings.revise = revise_shapes;
    bindings.user = options;
    bindings.sizes = options->sizes.items;
    bindings.size_count = options->sizes.count;
    c->graph.max_length = options->max_length;
    tenon_status status = bind_inputs(options, &bindings, arrays, error);
    tn_builder b = {.graph = &c->graph, .error = error, .bindings = &bindings};
    if (status == TENON_OK) {
        tn_import_model_file(c->file, &b, options->signature);
        /* Unsupported layers past a cut do no harm, unless one of them might have updated a state. */
        if (b.status != TENON_OK || c->graph.states.count || !tn_can_cut(&c->graph, &options->boundary))
            status = tn_builder_finish(&b);
    }
    for (size_t i = 0; i < options->constants.count; i++)
        tenon_array_free(arrays[i]);
    if (!c->keeps_file)
        tn_close_source(c);
    return status;
}

tenon_status tn_set_ports_stage(tn_compilation *c, tenon_error *error)
{
    /* The quantiser needs a detector's heads, and so does the ONNX writer. */
    c->options.boundary.decode.needs_heads |= c->quantizes || c->writes_onnx;
    return tn_apply_boundary(&c->graph, &c->options.boundary, error);
}

tenon_status tn_apply_config_stage(tn_compilation *c, tenon_error *error)
{
    const char *path = c->config.file.path;
    return path ? tn_name_failure(tn_apply_kneron_config(&c->config, &c->options, &c->graph, error), path, error)
                : TENON_OK;
}

/* ---- Rewriting the graph ---- */

/* A range file names each tensor after its layer, which optimising may fold into another. */
static tenon_status note_origins(tn_graph *graph, tn_map *origins, tenon_error *error)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]->name &&
                !tn_map_put(origins, &graph->arena, node->outputs[i]->name, (void *)node->layer->name))
                return tn_out_of_memory(error);
    }
    return TENON_OK;
}

/* The quantiser gives 8 bits only to float32 ports. */
static tenon_status widen_integer_ports(tn_graph *graph, const tn_quantize_settings *settings, tenon_error *error)
{
    if (settings->output_type)
        TN_TRY(tn_make_outputs_float32(graph, error));
    if (!settings->input_type)
        return TENON_OK;
    TN_TRY(tn_make_inputs_float32(graph, error));
    return tn_widen_float16_from_inputs(graph, error);
}

static tenon_status note_sample_ports(tn_compilation *c, tenon_error *error)
{
    c->sample_ports = TN_NEW(&c->options.arena, tenon_port, c->graph.inputs.count);
    if (!c->sample_ports)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < c->graph.inputs.count; i++)
        c->sample_ports[i] = tn_public_port(&c->graph.inputs.items[i]);
    return TENON_OK;
}

tenon_status tn_optimize_stage(tn_compilation *c, tenon_error *error)
{
    if (c->quantizes && c->graph.decoding && c->options.quantize.output_type) {
        tn_report_warning(&c->options, "a detector's outputs stay float32 with --decode");
        c->options.quantize.output_type = 0;
    }
    if (c->quantizes) {
        TN_TRY(note_origins(&c->graph, &c->options.quantize.origins, error));
        TN_TRY(note_sample_ports(c, error));
        TN_TRY(tn_widen_float16_weights(&c->graph, error));
        TN_TRY(widen_integer_ports(&c->graph, &c->options.quantize, error));
    }
    TN_TRY(tn_optimize(&c->graph, error));
    return tn_graph_verify(&c->graph, error);
}

tenon_status tn_decode_stage(tn_compilation *c, tenon_error *error)
{
    return tn_append_decoding(&c->graph, error);
}

tenon_status tn_fuse_stage(tn_compilation *c, tenon_error *error)
{
    tn_drop_heads(&c->graph);
    return tn_fuse_integers(&c->graph, error);
}

tenon_status tn_prune_stage(tn_compilation *c, tenon_error *error)
{
    bool scarce_memory = tn_target_of(c->options.goal)->scarce_memory;
    /* The vector kernels work on 8 channels at a time, and those for targets with scarce memory on 4. */
    TN_TRY(tn_remove_dead_channels(&c->graph, scarce_memory ? 4 : 8, error));
    TN_TRY(tn_rejoin_slices(&c->graph, error));
    TN_TRY(tn_skip_unread_rows(&c->graph, error));
    /* The passes below may take a little more RAM, so targets with scarce memory skip them. They also change rounding,
     * so a quantised model skips them everywhere: it must give the same bits on every target. */
    if (scarce_memory || c->keeps_rounding || tn_has_integer_layers(&c->graph))
        return TENON_OK;
    TN_TRY(tn_fold_gates(&c->graph, error));
    return tn_postpone_upsampling(&c->graph, error);
}

tenon_status tn_legalize_stage(tn_compilation *c, tenon_error *error)
{
    return tn_legalize_for(&c->graph, tn_target_of(c->options.goal), error);
}

/* ---- From the graph to a program ---- */

tenon_status tn_lower_stage(tn_compilation *c, tenon_error *error)
{
    return tn_lower(&c->graph, tn_target_of(c->options.goal), &c->program, error);
}

tenon_status tn_plan_stage(tn_compilation *c, tenon_error *error)
{
    return tn_plan_program(&c->program, c->options.goal, error);
}

static void trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* Frees the graph, so that the weights are never in it, in the program and in a bundle all at once. */
tenon_status tn_pack_stage(tn_compilation *c, tenon_error *error)
{
    TN_TRY(tn_pack_weights(&c->program, &c->graph, error));
    bool is_heavy = c->graph.constant_bytes >= LEAST_WEIGHTS_TO_TRIM;
    tn_graph_free(&c->graph);
    if (is_heavy) {
        /* In a host with its own malloc, the first trim sets glibc's heap up without a lock, so it must run alone. */
        static pthread_once_t first = PTHREAD_ONCE_INIT;
        pthread_once(&first, trim_heap);
        trim_heap();
    }
    return TENON_OK;
}
