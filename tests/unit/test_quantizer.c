#include "compiler/pipeline/probe.h"
#include "compiler/transform/passes/passes.h"
#include "compiler/transform/quantize/quantize.h"
#include "tests/unit/support/random_graph.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    SAMPLES = 24,
    RANDOM_GRAPHS = 300
};

static tenon_status read_sample(void *user, size_t index, void *const *inputs, tn_shape *shapes, tenon_error *error)
{
    (void)error;
    const tn_graph *graph = user;
    test_random random = {index + 1};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        shapes[i] = graph->inputs.items[i].value->type.shape;
        for (int64_t j = 0; j < tn_element_count(&graph->inputs.items[i].value->type); j++)
            ((float *)inputs[i])[j] = (float)random_real(&random, -1, 1);
    }
    return TENON_OK;
}

static const char *name_sample(void *user, size_t index, size_t input)
{
    (void)user, (void)index, (void)input;
    return "noise";
}

static void ignore_progress(const void *user, const char *stage, size_t done, size_t total)
{
    (void)user, (void)stage, (void)done, (void)total;
}

static void expect_ok(tenon_status status, const tenon_error *error)
{
    if (status != TENON_OK)
        fail_msg("%s", error->message);
}

static void quantize(tn_graph *graph, tn_quantize_settings *settings)
{
    settings->target = &tn_targets[TN_TARGET_X86_64];
    static const tn_quantize_host host = {tn_probe_open_keeping_rounding,
                                          tn_probe_run,
                                          tn_probe_value,
                                          tn_probe_watch,
                                          tn_probe_close,
                                          ignore_progress,
                                          NULL};
    tn_calibration_set samples = {.count = SAMPLES, .read = read_sample, .name = name_sample, .user = graph};
    tn_buffer report = {0};
    tenon_error error;
    expect_ok(tn_quantize_graph(graph, settings, &samples, &host, &report, &error), &error);
    tn_buffer_free(&report);
}

static tn_probe *run_first_sample(tn_graph *graph)
{
    tn_arena arena = {0};
    void **inputs = TN_NEW(&arena, void *, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = TN_NEW(&arena, char, tn_type_bytes(&graph->inputs.items[i].value->type));
    tenon_error error;
    tn_probe *probe = NULL;
    read_sample(graph, 0, inputs, TN_NEW(&arena, tn_shape, graph->inputs.count), &error);
    expect_ok(tn_probe_open_keeping_rounding(graph, NULL, 0, NULL, &probe, &error), &error);
    expect_ok(tn_probe_run(probe, NULL, (const void *const *)inputs, &error), &error);
    tn_arena_free(&arena);
    return probe;
}

/* The root mean square of the difference, over 1 plus the largest exact magnitude. */
static double relative_error(const float *exact, const float *rough, int64_t count)
{
    double largest = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(exact[i]));
        squares += pow(exact[i] - rough[i], 2) / (double)count;
    }
    return sqrt(squares) / (1 + largest);
}

static bool has_integers(const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == TN_OP_QUANTIZE)
            return true;
    return false;
}

static void random_graphs_stay_close_to_float(void **state)
{
    (void)state;
    int quantized = 0;
    for (int seed = 1; seed <= RANDOM_GRAPHS; seed++) {
        tn_graph graph = {0};
        tenon_error error;
        tn_builder b = {.graph = &graph, .error = &error};
        build_random_graph(&b, &(test_random){(uint64_t)seed});
        expect_ok(tn_builder_finish(&b), &error);
        expect_ok(tn_optimize(&graph, &error), &error);
        tn_probe *exact = run_first_sample(&graph);
        quantize(&graph, &(tn_quantize_settings){0});
        quantized += has_integers(&graph);
        tn_probe *rough = run_first_sample(&graph);
        for (size_t i = 0; i < graph.outputs.count; i++) {
            double found = relative_error(tn_probe_value(exact, i), tn_probe_value(rough, i),
                                          tn_element_count(&graph.outputs.items[i].value->type));
            if (!(found < 0.02))
                fail_msg("seed %d, output %zu: an error of %g", seed, i, found);
        }
        tn_probe_close(exact);
        tn_probe_close(rough);
        tn_graph_free(&graph);
    }
    assert_true(quantized > RANDOM_GRAPHS / 3);
}

static tn_value *add_dense(tn_builder *b, tn_value *x, double largest_weight)
{
    test_random random = {1};
    return tn_matmul(b, x, random_constant(b, &random, TN_SHAPE(8, 8), -largest_weight, largest_weight), NULL);
}

static tn_value *add_input(tn_builder *b)
{
    return tn_add_input(b, "x", (tn_type){.dtype = TENON_FLOAT32, .shape = TN_SHAPE(4, 8)});
}

static void ports_take_a_fixed_scale_and_a_limit(void **state)
{
    (void)state;
    tn_graph graph = {0};
    tn_builder b = {.graph = &graph};
    tn_add_output(&b, "y", add_dense(&b, add_input(&b), 100));
    tn_fixed_scale fixed = {"x", 0.125F};
    quantize(&graph, &(tn_quantize_settings){.fixed_scales = {&fixed, 1, 1},
                                             .output_limit = 8,
                                             .input_type = TENON_INT8,
                                             .output_type = TENON_INT8});
    const tn_quant *input = graph.inputs.items[0].value->type.quant, *output = graph.outputs.items[0].value->type.quant;
    assert_true(input->scales[0] == fixed.scale);
    assert_int_equal(input->zero_points[0], 0);
    assert_float_equal(output->scales[0], 16.0F / 255, 1e-6F);
    tn_graph_free(&graph);
}

static void states_are_calibrated_and_stay_in_float(void **state)
{
    (void)state;
    tn_graph graph = {0};
    tn_builder b = {.graph = &graph};
    tn_value *x = add_input(&b), *memory = tn_add_state(&b, tn_filled(&b, TENON_FLOAT32, x->type.shape, 0.5));
    tn_update_state(&b, memory, tn_binary(&b, TN_FN_ADD, add_dense(&b, x, 1), add_dense(&b, memory, 0.2)));
    tn_add_output(&b, "y", add_dense(&b, graph.states.items[0].next, 1));
    tn_probe *exact = run_first_sample(&graph);
    quantize(&graph, &(tn_quantize_settings){0});
    tn_probe *rough = run_first_sample(&graph);
    assert_true(has_integers(&graph));
    assert_int_equal(graph.states.items[0].next->type.dtype, TENON_FLOAT32);
    assert_true(relative_error(tn_probe_value(exact, 0), tn_probe_value(rough, 0), 32) < 0.01);
    tn_probe_close(exact);
    tn_probe_close(rough);
    tn_graph_free(&graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_stay_close_to_float),
        cmocka_unit_test(ports_take_a_fixed_scale_and_a_limit),
        cmocka_unit_test(states_are_calibrated_and_stay_in_float),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
