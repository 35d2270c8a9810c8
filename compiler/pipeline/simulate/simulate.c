/* Runs the two models on every sample, and gathers the findings. */
#include "compiler/base/bytes.h"
#include "compiler/base/timing.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/simulate/simulation.h"
#include "compiler/transform/decode/plan.h"
#include "compiler/transform/passes/passes.h"

#include <stdlib.h>

enum {
    LEAST_TIMED_RUNS = 5,
    MOST_TIMED_RUNS = 101,
    TIMING_MS = 200,
    MOST_STUDIED_FRAMES = 100
};

/* ---- Outputs ---- */

static tenon_status plan_outputs(tn_simulation *s, tenon_error *error)
{
    size_t count = s->pair.original.info->output_count;
    tn_arena *arena = &s->pair.arena;
    s->outputs = TN_NEW(arena, tn_comparison, count);
    int64_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        const tn_port_pair *output = &s->pair.outputs[i];
        if (!s->outputs || !tn_start_comparison(&s->outputs[i], &output->pairing, arena))
            return tn_out_of_memory(error);
        largest = tn_size_max(largest, tn_element_count(&output->float_type));
        largest = tn_size_max(largest, tn_element_count(&output->quantized_type));
    }
    s->real[0] = TN_NEW(arena, float, largest);
    s->real[1] = TN_NEW(arena, float, largest);
    return s->real[0] && s->real[1] ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status start_task(tn_simulation *s, tenon_error *error)
{
    const tenon_options *options = s->options;
    if (!!options->labels_csv + !!options->labels_dir + !!options->labels_json > 1)
        return tn_fail(error, TENON_BAD_ARGUMENT, "give only one of --labels-csv, --labels-dir and --labels-json");
    tn_find_image_input(s);
    TN_TRY(tn_detection.start(s, error));
    if (!s->task && !tn_wants_top1(s))
        TN_TRY(tn_segmentation.start(s, error));
    if (!s->task && (options->labels_dir || options->labels_json))
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: these labels need a model that gives boxes%s, and this one does not; for a YOLO or a DETR, "
                       "add --decode with its name, or --decode auto for an Ultralytics file",
                       options->labels_dir ? options->labels_dir : options->labels_json,
                       options->labels_dir ? " or a class for each pixel" : "");
    return s->task ? TENON_OK : tn_classification.start(s, error);
}

/* A detector's results are in the order of their scores, which the least error changes. */
static bool keeps_its_order(const tn_simulation *s, const tenon_port *port)
{
    return !port->holds_boxes && !(s->task == &tn_detection && strcmp(port->name, TN_EXTRAS_OUTPUT) == 0);
}

static tn_shape read_output(const tn_simulated_model *m, size_t index, tn_type type, float *real)
{
    tenon_output_shape(m->build.instance, m->build.model, index, type.shape.dims);
    tn_real_values(&type, tenon_output_data(m->build.instance, m->build.model, index), real);
    return type.shape;
}

/* Where the two models find different numbers of things, the shorter output is filled up with zeros. */
static void compare_values(tn_simulation *s, tn_comparison *comparison, const tn_shape *shapes)
{
    if (tn_resize_comparison(comparison, &shapes[0], &shapes[1])) {
        tn_compare(comparison, s->real[0], s->real[1]);
        return;
    }
    int64_t counts[] = {tn_shape_product(&shapes[0], 0, shapes[0].rank),
                        tn_shape_product(&shapes[1], 0, shapes[1].rank)};
    int shorter = counts[1] < counts[0];
    memset(s->real[shorter] + counts[shorter], 0, (size_t)(counts[!shorter] - counts[shorter]) * sizeof(float));
    tn_pairing usual = comparison->pairing;
    comparison->pairing = (tn_pairing){.batch = 1, .channels = 1, .cells = counts[!shorter]};
    tn_compare(comparison, s->real[0], s->real[1]);
    comparison->pairing = usual;
}

static tenon_status compare_outputs(tn_simulation *s, tenon_error *error)
{
    const tn_simulated_model *original = &s->pair.original, *quantized = &s->pair.quantized;
    for (size_t i = 0; i < original->info->output_count; i++) {
        const tn_port_pair *output = &s->pair.outputs[i];
        tn_shape shapes[] = {read_output(original, i, output->float_type, s->real[0]),
                             read_output(quantized, output->quantized_index, output->quantized_type, s->real[1])};
        if (keeps_its_order(s, output->port))
            compare_values(s, &s->outputs[i], shapes);
        if (s->task && i == s->output)
            TN_TRY(s->task->judge(s, shapes, error));
    }
    return TENON_OK;
}

/* ---- Layers ---- */

/* Showing a layer's result can change how it is fused and rounded, so these builds serve only for statistics. */
static tenon_status plan_layers(tn_simulation *s, tenon_error *error)
{
    const tn_graph *original = s->pair.original.graph, *quantized = s->pair.quantized.graph;
    tn_layer_study *study = &s->study;
    if (!tn_mark_weights(&s->pair.optimized, &study->weights, &study->arena))
        return tn_out_of_memory(error);
    TN_TRY(tn_plan_layer_study(study, original, quantized, error));
    TN_TRY(tn_graph_copy(quantized, NULL, 0, &s->fused, error));
    TN_TRY(tn_fuse_integers(&s->fused, error));
    for (size_t i = 0; i < s->fused.nodes.count; i++) {
        if (tn_runs_in_float(s->fused.nodes.items[i])) {
            tn_note_float_node(study, s->fused.nodes.items[i]);
            s->has_float_layers = true;
        }
    }
    TN_TRY(tn_expose(&s->quantized_layers, quantized, &study->quantized_values, s->findings->threads, &s->study.arena,
                     error));
    return tn_expose(&s->float_layers, original, &study->float_values, s->findings->threads, &s->study.arena, error);
}

/* mAP needs thousands of images, and comparing their layers would take several times as long as all the rest. A model
 * with a state must see every sample. */
static bool studies_sample(const tn_simulation *s)
{
    if (s->task != &tn_detection || s->pair.original.graph->states.count)
        return true;
    size_t known = tn_known_samples(s);
    return known ? s->sample * MOST_STUDIED_FRAMES % known < MOST_STUDIED_FRAMES : s->sample < MOST_STUDIED_FRAMES;
}

static tenon_status compare_layers(tn_simulation *s, tenon_error *error)
{
    TN_TRY(tn_run_exposed(&s->float_layers, &s->pair.original, error));
    TN_TRY(tn_run_exposed(&s->quantized_layers, &s->pair.quantized, error));
    tn_study_sample(&s->study, &s->float_layers.shown, &s->quantized_layers.shown);
    return TENON_OK;
}

/* ---- Costs ---- */

static tenon_status measure_costs(const tn_simulated_model *m, bool timed, tenon_model_finding *costs,
                                  tenon_error *error)
{
    const tn_probe *build = m->deployed.model ? &m->deployed : &m->build;
    costs->bundle_bytes = tenon_bundle_describe(build->bundle)->file_bytes;
    costs->arena_bytes = tenon_model_describe(build->model)->arena_bytes;
    if (!timed)
        return TENON_OK;
    for (size_t i = 0; i < m->info->input_count; i++)
        TN_TRY(tenon_set_input_shape(build->instance, build->model, i, m->shapes[i].dims, error));
    double times[MOST_TIMED_RUNS], end = tn_seconds_now() + TIMING_MS / 1e3;
    size_t runs = 0;
    while (runs < LEAST_TIMED_RUNS || (runs < MOST_TIMED_RUNS && tn_seconds_now() < end)) {
        double start = tn_seconds_now();
        TN_TRY(tn_name_failure(tenon_run(build->instance, build->model, (const void *const *)m->inputs, NULL, error),
                               m->compilation.label, error));
        times[runs++] = tn_seconds_now() - start;
    }
    costs->median_ms = 1e3 * tn_median(times, runs);
    return TENON_OK;
}

/* ---- The pipeline ---- */

static tenon_status run_sample(tn_simulation *s, size_t sample, tenon_error *error)
{
    tn_model_pair *pair = &s->pair;
    TN_TRY(tn_read_frame(s, sample, error));
    tenon_status status = tn_run_simulated(pair->original.build.instance, &pair->original, error);
    if (status == TENON_OK)
        status = tn_run_simulated(pair->quantized.build.instance, &pair->quantized, error);
    if (status != TENON_OK && pair->samples.input_count)
        tn_prefix_error(error, "on sample %s: ", s->frame.name);
    TN_TRY(status);
    TN_TRY(compare_outputs(s, error));
    if (pair->quantized.graph && studies_sample(s))
        TN_TRY(compare_layers(s, error));
    return tn_check_exactness(s, error);
}

/* The findings outlive the models, so they get copies of all text. */
static bool list_names_and_outputs(tn_simulation *s)
{
    tenon_findings *f = s->findings;
    f->original.file = tn_arena_string(f->arena, s->pair.original.compilation.label);
    f->quantized.file = tn_arena_string(f->arena, s->pair.quantized.compilation.label);
    f->outputs = TN_NEW(f->arena, tenon_output_finding, s->pair.original.info->output_count);
    bool ok = f->original.file && f->quantized.file && f->outputs;
    for (size_t i = 0; ok && i < s->pair.original.info->output_count; i++) {
        const tenon_port *port = s->pair.outputs[i].port;
        if (!keeps_its_order(s, port))
            continue;
        f->outputs[f->output_count] = (tenon_output_finding){
            tn_arena_string(f->arena, port->name), tn_measure(&s->outputs[i], false), s->outputs[i].max_error};
        ok = f->outputs[f->output_count++].name;
    }
    return ok;
}

static tenon_status conclude(tn_simulation *s, bool timed, tenon_error *error)
{
    tenon_findings *findings = s->findings;
    findings->samples = s->pair.samples.sample_count;
    findings->unquantized = s->pair.unquantized;
    findings->isa = tenon_instance_isa(s->pair.quantized.build.instance);
    if (s->task)
        TN_TRY(s->task->finish(s, error));
    tn_sort_changed(findings);
    findings->notes = s->notes.texts.items;
    findings->note_count = s->notes.texts.count;
    if (s->notes.failed || !list_names_and_outputs(s))
        return tn_out_of_memory(error);
    if (s->pair.quantized.graph)
        TN_TRY(tn_finish_layer_study(&s->study, findings, error));
    TN_TRY(measure_costs(&s->pair.original, timed, &findings->original, error));
    TN_TRY(measure_costs(&s->pair.quantized, timed, &findings->quantized, error));
    if (findings->inexact)
        tn_report_warning(s->options, "the results are NOT bit exact, which is a fault in Tenon; do not deploy this "
                                      "model before the cause is known");
    return tn_advise(findings, error);
}

static tenon_status simulate(tn_simulation *s, const char *float_path, const char *quantized_path, bool timed,
                             tenon_error *error)
{
    s->findings->threads = tn_thread_count(s->options);
    TN_TRY(tn_open_model_pair(&s->pair, float_path, quantized_path, error));
    TN_TRY(plan_outputs(s, error));
    tn_sample_set *set = &s->pair.samples;
    for (size_t i = 0; i < set->input_count; i++)
        if (tn_samples_note(set->inputs[i]))
            tn_add_note(&s->notes, "%s", tn_samples_note(set->inputs[i]));
    TN_TRY(start_task(s, error));
    const char *label = s->pair.quantized.compilation.label;
    if (s->pair.quantized.graph) {
        TN_TRY(tn_name_failure(plan_layers(s, error), label, error));
        TN_TRY(tn_name_failure(tn_plan_exactness(s, error), label, error));
    }
    for (size_t sample = 0;; sample++) {
        bool exists;
        TN_TRY(tn_reach_sample(set, sample, &exists, error));
        tn_report_progress(s->options, "simulating", sample, set->sample_count);
        if (!exists)
            break;
        TN_TRY(run_sample(s, sample, error));
    }
    return conclude(s, timed, error);
}

static void free_simulation(tn_simulation *s)
{
    tn_end_probe(&s->float_layers.probe);
    tn_end_probe(&s->quantized_layers.probe);
    tn_end_probe(&s->operators.probe);
    tn_graph_free(&s->fused);
    tn_arena_free(&s->study.arena);
    tn_arena_free(&s->scratch);
    if (s->task && s->task->free_state)
        s->task->free_state(s->task_state);
    tn_close_model_pair(&s->pair);
}

tenon_status tenon_compare(const char *float_path, const char *quantized_path, const char *const *inputs,
                           size_t input_count, const tenon_options *options, bool timed, tenon_findings **findings,
                           tenon_error *error)
{
    options = tn_options_or_defaults(options);
    *findings = calloc(1, sizeof **findings + TN_FINDINGS_ARENAS * sizeof(tn_arena));
    if (!*findings)
        return tn_out_of_memory(error);
    (*findings)->arena = (tn_arena *)(*findings + 1);
    tn_simulation s = {.options = options,
                       .pair = {.options = options, .operands = inputs, .operand_count = input_count},
                       .findings = *findings,
                       .notes.arena = (*findings)->arena};
    tenon_status status = tn_end_call(simulate(&s, float_path, quantized_path, timed, error), options, error);
    free_simulation(&s);
    if (status != TENON_OK) {
        tenon_findings_free(*findings);
        *findings = NULL;
    }
    return status;
}

void tenon_findings_free(tenon_findings *findings)
{
    for (size_t i = 0; findings && i < TN_FINDINGS_ARENAS; i++)
        tn_arena_free(&findings->arena[i]);
    free(findings);
}

tenon_status tenon_simulate(const char *float_path, const char *quantized_path, const char *const *inputs,
                            size_t input_count, const tenon_options *options, tenon_bytes **json, tenon_bytes **html,
                            tenon_error *error)
{
    tenon_findings *findings;
    tn_buffer text = {0}, page = {0};
    tenon_status status =
        tenon_compare(float_path, quantized_path, inputs, input_count, options, html != NULL, &findings, error);
    if (status == TENON_OK)
        tn_findings_json(findings, &text);
    if (status == TENON_OK && html)
        tn_findings_page(findings, &page);
    tenon_findings_free(findings);
    if (html)
        status = tn_deliver(status, &page, html, error);
    status = tn_deliver(status, &text, json, error);
    if (status != TENON_OK && html) {
        tenon_bytes_free(*html);
        *html = NULL;
    }
    return status;
}
