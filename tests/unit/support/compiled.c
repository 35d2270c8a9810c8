#include "tests/unit/support/compiled.h"

#include "compiler/backend/lower/lower.h"
#include "compiler/backend/pack/pack.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/evaluate.h"
#include "compiler/transform/passes/passes.h"
#include "runtime/loader/loader.h"
#include "tests/unit/support/apart.h"
#include "tests/unit/support/operands.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define STATEFUL_RUNS 3

/* By run, then by output. */
typedef struct results {
    void *data[STATEFUL_RUNS][MAX_TEST_PORTS];
} results;

void begin_compiled_test(compiled_test *t, int seed)
{
    *t = (compiled_test){.seed = seed,
                         .random = {(uint64_t)seed},
                         .builder = {.graph = &t->graph, .error = &t->error},
                         .b = &t->builder,
                         .tolerance = {.absolute = 2e-6, .overall = 5e-6}};
}

void end_compiled_test(compiled_test *t)
{
    tn_program_free(&t->program);
    tn_graph_free(&t->graph);
    tn_arena_free(&t->arena);
}

int64_t open_size(compiled_test *t, int64_t least, int64_t most, int64_t actual)
{
    size_t number = tn_variable_count(tn_sizes_of(t->b));
    t->variables[number] = actual;
    return tn_new_variable(t->graph.sizes, tn_arena_format(&t->arena, "size_%zu", number), least, most);
}

static tn_type actual_type(const compiled_test *t, const tn_port *port)
{
    tn_type type = port->value->type;
    type.shape = tn_shape_at(&type.shape, t->variables);
    return type;
}

static void fail_with_listing(const compiled_test *t, const char *way, const char *fault)
{
    tn_buffer text = {0};
    tn_graph_dump(&t->graph, &text);
    if (t->program.steps.count)
        tn_program_dump(&t->program, &text);
    fputs(text.data ? text.data : "", stderr);
    tn_buffer_free(&text);
    fail_msg("seed %d, %s: %s", t->seed, way, fault);
}

static void require_ok(const compiled_test *t, const char *way, tenon_status status)
{
    if (status != TENON_OK)
        fail_with_listing(t, way, t->error.message);
}

/* `fault` is NULL after a success. */
static void check_outcome(const compiled_test *t, const char *way, const char *fault)
{
    if (t->run_failure ? !fault || !strstr(fault, t->run_failure) : fault != NULL)
        fail_with_listing(t, way, fault ? fault : "it did not fail");
}

static size_t run_count(const compiled_test *t)
{
    return t->graph.states.count ? STATEFUL_RUNS : 1;
}

static results new_results(compiled_test *t)
{
    results r = {0};
    for (size_t run = 0; run < run_count(t); run++)
        for (size_t i = 0; i < t->graph.outputs.count; i++)
            r.data[run][i] = TN_NEW(
                &t->arena, char,
                tn_type_bytes(&(tn_type){t->graph.outputs.items[i].value->type.dtype,
                                         .shape = tn_largest_shape(&t->graph.outputs.items[i].value->type.shape)}));
    return r;
}

static results evaluate(compiled_test *t)
{
    results r = new_results(t);
    void **states = TN_NEW(&t->arena, void *, t->graph.states.count);
    for (size_t i = 0; i < t->graph.states.count; i++) {
        const tn_value *initial = t->graph.states.items[i].initial;
        states[i] = tn_arena_copy(&t->arena, initial->data, tn_type_bytes(&initial->type));
    }
    for (size_t run = 0; run < run_count(t); run++) {
        tenon_status status = tn_evaluate_graph_at(&t->graph, t->variables, (const void *const *)t->inputs, r.data[run],
                                                   states, &t->error);
        if (t->run_failure)
            assert_int_equal(status, TENON_BAD_DATA);
        else
            require_ok(t, "evaluating", status);
    }
    return r;
}

/* The first element that is not close enough, or -1. */
static int64_t find_mismatch(const float_tolerance *tolerance, const tn_type *type, const void *expected,
                             const void *actual)
{
    int64_t count = tn_element_count(type);
    double largest = 0;
    for (int64_t i = 0; tolerance->overall > 0 && i < count; i++) {
        double magnitude = fabs(tn_load_real(type->dtype, expected, i));
        largest = isfinite(magnitude) && magnitude > largest ? magnitude : largest;
    }
    size_t size = tenon_dtype_size(type->dtype);
    for (int64_t i = 0; i < count; i++) {
        if (memcmp((const char *)expected + i * size, (const char *)actual + i * size, size) == 0)
            continue;
        double want = tn_load_real(type->dtype, expected, i), got = tn_load_real(type->dtype, actual, i);
        double allowed = tolerance->relative * fabs(want) + tolerance->absolute + tolerance->overall * largest;
        bool close = isnan(want) ? isnan(got) : isfinite(want) && fabs(want - got) <= allowed;
        if (!close || !tn_is_float(type->dtype))
            return i;
    }
    return -1;
}

static void compare(compiled_test *t, const char *way, const results *expected, const results *actual, bool same_bits)
{
    for (size_t n = 0; !t->run_failure && n < run_count(t) * t->graph.outputs.count; n++) {
        size_t run = n / t->graph.outputs.count, output = n % t->graph.outputs.count;
        const tn_type at_sizes = actual_type(t, &t->graph.outputs.items[output]), *type = &at_sizes;
        const void *want = expected->data[run][output], *got = actual->data[run][output];
        if (memcmp(want, got, tn_type_bytes(type)) == 0)
            continue;
        int64_t i = find_mismatch(same_bits ? &EXACT : &t->tolerance, type, want, got);
        if (i >= 0)
            fail_with_listing(t, way,
                              tn_arena_format(&t->arena, "run %zu, output %zu, element %lld is %.17g, not %.17g", run,
                                              output, (long long)i, tn_load_real(type->dtype, got, i),
                                              tn_load_real(type->dtype, want, i)));
        if (same_bits)
            fail_with_listing(t, way, "a zero or a NaN has other bits");
    }
}

static tenon_instance *new_instance(compiled_test *t, const tenon_bundle *bundle, const char *isa, uint32_t threads)
{
    tenon_instance_options options = {.struct_size = sizeof options, .threads = threads, .isa = isa};
    tenon_instance *instance;
    require_ok(t, isa, tenon_instance_create(bundle, &options, &instance, &t->error));
    for (size_t i = 0; i < t->graph.inputs.count; i++) {
        tn_type type = actual_type(t, &t->graph.inputs.items[i]);
        require_ok(t, isa,
                   tenon_set_input_shape(instance, tenon_bundle_model(bundle, 0), i, type.shape.dims, &t->error));
    }
    return instance;
}

static void run_instance(compiled_test *t, const char *way, tenon_instance *instance, results *r)
{
    for (size_t run = 0; run < run_count(t); run++) {
        tenon_status status = tenon_run(instance, tenon_bundle_model(instance->bundle, 0),
                                        (const void *const *)t->inputs, r->data[run], &t->error);
        check_outcome(t, way, status == TENON_OK ? NULL : t->error.message);
        assert_int_equal(status, t->run_failure ? TENON_BAD_DATA : TENON_OK);
    }
    for (size_t i = 0; !t->run_failure && i < t->graph.outputs.count; i++) {
        tn_shape expected = actual_type(t, &t->graph.outputs.items[i]).shape, shape = expected;
        tenon_output_shape(instance, tenon_bundle_model(instance->bundle, 0), i, shape.dims);
        if (!tn_same_shape(&shape, &expected))
            fail_with_listing(t, way, "an output has the wrong shape");
    }
}

static void run_in_parts(compiled_test *t, const char *way, const tenon_instance *instance, size_t parts, results *r)
{
    const tenon_model *model = tenon_bundle_model(instance->bundle, 0);
    uint8_t **buffers = allocate_apart(model);
    for (size_t run = 0; run < run_count(t); run++)
        check_outcome(t, way, run_apart(instance, model, buffers, parts, t->inputs, r->data[run]));
    free_apart(model, buffers);
}

/* Kernels that fuse multiplies and adds give the same numbers on every instruction set. */
static void compare_with_other_sets(compiled_test *t, const char *isa, const results *own, results *first)
{
    if (!first->data[0][0])
        *first = *own;
    float_tolerance tolerance = t->tolerance;
    t->tolerance = EXACT;
    compare(t, tn_arena_format(&t->arena, "%s against %s", isa, tenon_available_isa(0)), first, own, false);
    t->tolerance = tolerance;
}

static void check_isa(compiled_test *t, const tenon_bundle *bundle, const char *isa, const results *expected,
                      results *fused)
{
    results first = new_results(t), other = new_results(t);
    tenon_instance *instance = new_instance(t, bundle, isa, 1);
    run_instance(t, isa, instance, &first);
    compare(t, isa, expected, &first, false);
    if (tenon_bundle_model(bundle, 0)->info.reproducible || !instance->isa->fused)
        compare_with_other_sets(t, isa, &first, fused);

    size_t parts = (size_t)random_int(&t->random, 2, 7);
    const char *way = tn_arena_format(&t->arena, "%s in %zu parts with buffers apart", isa, parts);
    run_in_parts(t, way, instance, parts, &other);
    compare(t, way, &first, &other, true);
    tenon_instance_destroy(instance);

    for (uint32_t threads = 2; threads <= 3 && most_threads(tenon_bundle_model(bundle, 0)) > 1; threads++) {
        way = tn_arena_format(&t->arena, "%s on %u threads", isa, threads);
        instance = new_instance(t, bundle, isa, threads);
        run_instance(t, way, instance, &other);
        tenon_instance_destroy(instance);
        compare(t, way, &first, &other, true);
    }
}

/* The Cortex-M kernels are no instruction set of the runtime's, but here they are plain C. */
static void check_dsp_kernels(compiled_test *t, const tenon_bundle *bundle, results *others)
{
    tenon_instance *instance = new_instance(t, bundle, "portable", 1);
    tn_instruction_set isa = *instance->isa;
    isa.tables[1] = tn_dsp_integer_kernels;
    instance->isa = &isa;
    results own = new_results(t);
    run_in_parts(t, "Cortex-M kernels", instance, (size_t)random_int(&t->random, 1, 3), &own);
    tenon_instance_destroy(instance);
    compare_with_other_sets(t, "Cortex-M kernels", &own, others);
}

/* `make fuzz` names a folder in which to keep its seeds. */
static tn_buffer write_bundle(compiled_test *t, const char *way)
{
    tn_buffer bytes = {0}, path = {0};
    require_ok(t, way, tn_write_bundle(&t->program, 1, NULL, &bytes, &t->error));
    const char *kept = getenv("TENON_KEEP_FILES");
    if (kept) {
        tn_buffer_format(&path, "%s/%016" PRIx64 ".tenon", kept, ((const tn_bundle_header *)bytes.data)->checksum);
        FILE *file = fopen(path.data, "wbe"); /* tn_write_file would wait for the disk, thousands of times */
        assert_true(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
    }
    tn_buffer_free(&path);
    return bytes;
}

static void run_program(compiled_test *t, const char *way, results *r)
{
    tn_buffer bytes = write_bundle(t, way);
    tenon_bundle *bundle;
    require_ok(t, way, tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, &t->error));
    assert_int_equal(tenon_model_describe(tenon_bundle_model(bundle, 0))->arena_bytes, tn_arena_bytes(&t->program));
    tenon_instance *instance = new_instance(t, bundle, NULL, 1);
    run_instance(t, way, instance, r);
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    tn_buffer_free(&bytes);
}

tenon_status make_program(tn_graph *graph, tn_goal goal, tn_program *program, tenon_error *error)
{
    TN_TRY(tn_legalize_for(graph, tn_target_of(goal), error));
    TN_TRY(tn_lower(graph, tn_target_of(goal), program, error));
    TN_TRY(tn_plan_program(program, goal, error));
    return tn_pack_weights(program, graph, error);
}

uint64_t check_goal(compiled_test *t, tn_goal goal)
{
    results first = new_results(t), other = new_results(t);
    run_program(t, "the first plan", &first);
    tn_program kept = t->program;
    t->program = (tn_program){0};
    require_ok(t, "lowering again", make_program(&t->graph, goal, &t->program, &t->error));
    run_program(t, "another plan", &other);
    compare(t, "another plan", &first, &other, true);
    uint64_t bytes = tn_arena_bytes(&t->program);
    tn_program_free(&t->program);
    t->program = kept;
    return bytes;
}

void lower_test_graph(compiled_test *t)
{
    require_ok(t, "building", tn_builder_finish(t->b));
    if (t->optimize)
        require_ok(t, "optimizing", tn_optimize(&t->graph, &t->error));
    require_ok(t, "lowering", make_program(&t->graph, t->goal, &t->program, &t->error));
}

void check_compiled(compiled_test *t)
{
    require_ok(t, "building", tn_builder_finish(t->b));
    assert_in_range(t->graph.inputs.count, 0, MAX_TEST_PORTS);
    assert_in_range(t->graph.outputs.count, 1, MAX_TEST_PORTS);
    assert_in_range(tn_variable_count(t->graph.sizes), 0, MAX_TEST_VARIABLES);
    for (size_t i = 0; i < t->graph.inputs.count; i++) {
        tn_type type = actual_type(t, &t->graph.inputs.items[i]);
        t->inputs[i] = t->inputs[i] ? t->inputs[i] : random_elements(t, &type, SMALL);
    }
    results expected = evaluate(t), fused = {0};

    lower_test_graph(t);
    tn_buffer bytes = write_bundle(t, "writing");
    tenon_bundle *bundle;
    require_ok(t, "opening", tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, &t->error));
    for (size_t i = 0; tenon_available_isa(i); i++)
        check_isa(t, bundle, tenon_available_isa(i), &expected, &fused);
    if (tenon_bundle_model(bundle, 0)->info.reproducible)
        check_dsp_kernels(t, bundle, &fused);
    tenon_bundle_close(bundle);
    tn_buffer_free(&bytes);
    check_goal(t, (tn_goal){t->goal.target, .least_memory = !t->goal.least_memory});
}

void check_seeds(int count, void (*build)(compiled_test *t))
{
    for (int seed = 0; seed < count; seed++) {
        compiled_test t;
        begin_compiled_test(&t, seed);
        build(&t);
        check_compiled(&t);
        end_compiled_test(&t);
    }
}
