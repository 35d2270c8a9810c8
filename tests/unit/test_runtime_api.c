/* include/tenon/runtime.h, as a program that embeds the runtime uses it. */
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/compose.h"
#include "tenon/runtime.h"
#include "tests/unit/support/operands.h"

#include <float.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    COUNTER_ID = 7,
    LOOKUP_ID = 40
};

/* Two models. "counter" adds float32[3] to a running total that starts at 10, and "lookup" gives entry i of 0, 2, 4. */
typedef struct fixture {
    tn_buffer bytes;
    tenon_bundle *bundle;
    tenon_instance *instance;
    const tenon_model *counter, *lookup;
    tenon_error error;
} fixture;

static void build_counter(compiled_test *t)
{
    t->graph.name = "counter";
    tn_value *total = tn_add_state(t->b, tn_filled(t->b, TENON_FLOAT32, TN_SHAPE(3), 10));
    tn_value *x = tn_add_input(t->b, "amounts", total->type);
    tn_begin_layer(t->b, "sum", "Add");
    tn_value *next = tn_add(t->b, total, x);
    tn_update_state(t->b, total, next);
    tn_add_output(t->b, "totals", next);
}

static void build_lookup(compiled_test *t)
{
    t->graph.name = "lookup";
    tn_value *index = tn_add_input(t->b, "index", (tn_type){.dtype = TENON_INT32});
    tn_begin_layer(t->b, "table", "Gather");
    tn_value *table = tn_affine(t->b, tn_iota(t->b, TENON_FLOAT32, 3), 2, 0);
    tn_add_output(t->b, "entry", tn_gather(t->b, table, index, 0));
}

static int start(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    assert_non_null(f);
    compiled_test t[2];
    tn_program programs[2];
    for (int i = 0; i < 2; i++) {
        begin_compiled_test(&t[i], 0);
        (i ? build_lookup : build_counter)(&t[i]);
        lower_test_graph(&t[i]);
        programs[i] = t[i].program;
        programs[i].id = i ? LOOKUP_ID : COUNTER_ID;
        programs[i].version = 3;
    }
    assert_int_equal(tn_write_bundle(programs, 2, NULL, &f->bytes, NULL), TENON_OK);
    end_compiled_test(&t[0]);
    end_compiled_test(&t[1]);
    assert_int_equal(tenon_bundle_open_memory(f->bytes.data, f->bytes.size, NULL, &f->bundle, NULL), TENON_OK);
    assert_int_equal(tenon_instance_create(f->bundle, NULL, &f->instance, NULL), TENON_OK);
    f->counter = tenon_bundle_model(f->bundle, 0);
    f->lookup = tenon_bundle_model(f->bundle, 1);
    return 0;
}

static int end(void **state)
{
    fixture *f = *state;
    tenon_instance_destroy(f->instance);
    tenon_bundle_close(f->bundle);
    tn_buffer_free(&f->bytes);
    free(f);
    return 0;
}

#define API_TEST(test) cmocka_unit_test_setup_teardown(test, start, end)

static void expect_error(fixture *f, tenon_status actual, tenon_status expected, const char *words)
{
    assert_int_equal(actual, expected);
    assert_int_equal(f->error.status, expected);
    if (!strstr(f->error.message, words))
        fail_msg("\"%s\" lacks \"%s\"", f->error.message, words);
    f->error = (tenon_error){0};
}

/* Adds `amount` to the last total, and returns that. */
static int count(tenon_instance *instance, const tenon_model *counter, float amount)
{
    float amounts[3] = {0, 0, amount}, totals[3];
    assert_int_equal(tenon_run(instance, counter, (const void *[]){amounts}, (void *[]){totals}, NULL), TENON_OK);
    return (int)totals[2];
}

static tenon_status look_up(fixture *f, int32_t index, void *entry)
{
    return tenon_run(f->instance, f->lookup, (const void *[]){&index}, (void *[]){entry}, &f->error);
}

static void models_and_ports_describe_themselves(void **state)
{
    fixture *f = *state;
    assert_int_equal(tenon_bundle_model_count(f->bundle), 2);
    assert_null(tenon_bundle_model(f->bundle, 2));
    assert_ptr_equal(tenon_bundle_find_model(f->bundle, LOOKUP_ID), f->lookup);
    assert_null(tenon_bundle_find_model(f->bundle, 1));

    const tenon_model_info *info = tenon_model_describe(f->counter);
    assert_string_equal(info->name, "counter");
    assert_true(info->id == COUNTER_ID && info->version == 3 && info->input_count == 1 && info->output_count == 1);
    assert_int_equal(tenon_model_describe(f->lookup)->weight_bytes, 3 * sizeof(float));

    const tenon_port *input = tenon_model_input(f->counter, 0), *output = tenon_model_output(f->lookup, 0);
    assert_string_equal(input->name, "amounts");
    assert_true(input->dtype == TENON_FLOAT32 && input->rank == 1 && input->dims[0] == 3 && input->bytes == 12);
    assert_null(input->preprocess);
    assert_string_equal(output->name, "entry");
    assert_true(output->rank == 0 && output->bytes == 4);
    assert_null(tenon_model_input(f->counter, 1));
    assert_null(tenon_model_output(f->counter, 1));
}

static void state_belongs_to_one_model_of_one_instance(void **state)
{
    fixture *f = *state;
    tenon_instance *other;
    float entry;
    assert_int_equal(tenon_instance_create(f->bundle, NULL, &other, NULL), TENON_OK);
    assert_int_equal(count(f->instance, f->counter, 1), 11);
    assert_int_equal(look_up(f, -1, &entry), TENON_OK);
    assert_true(entry == 4);
    tenon_reset_state(f->instance, f->lookup);
    assert_int_equal(count(other, f->counter, 5), 15);
    assert_int_equal(count(f->instance, f->counter, 2), 13);
    tenon_reset_state(f->instance, f->counter);
    assert_int_equal(count(f->instance, f->counter, 2), 12);
    tenon_instance_destroy(other);
}

static void ports_can_be_used_in_place(void **state)
{
    fixture *f = *state;
    *(int32_t *)tenon_input_data(f->instance, f->lookup, 0) = 1;
    assert_int_equal(tenon_run(f->instance, f->lookup, NULL, (void *[]){NULL}, NULL), TENON_OK);
    assert_true(*(const float *)tenon_output_data(f->instance, f->lookup, 0) == 2);
    assert_null(tenon_input_data(f->instance, f->lookup, 1));
    assert_null(tenon_output_data(f->instance, f->lookup, 1));
}

/* An aligned input is read where it lies, and any other is copied. */
static void inputs_may_lie_anywhere(void **state)
{
    fixture *f = *state;
    _Alignas(8) int32_t indices[] = {2, 1};
    int32_t *port = tenon_input_data(f->instance, f->lookup, 0);
    for (size_t i = 0; i < 2; i++) {
        float entry;
        assert_int_equal(tenon_run(f->instance, f->lookup, (const void *[]){&indices[i]}, (void *[]){&entry}, NULL),
                         TENON_OK);
        assert_true(entry == (i ? 2 : 4));
        assert_ptr_equal(tenon_input_data(f->instance, f->lookup, 0), port);
    }
    assert_true(indices[0] == 2 && indices[1] == 1);

    union {
        _Alignas(8) int32_t index;
        float entry;
    } both = {2};
    assert_int_equal(tenon_run(f->instance, f->lookup, (const void *[]){&both}, (void *[]){&both}, NULL), TENON_OK);
    assert_true(both.entry == 4);

    both.index = 9;
    assert_int_equal(tenon_run(f->instance, f->lookup, (const void *[]){&both}, NULL, NULL), TENON_BAD_DATA);
    *port = 1;
    assert_int_equal(tenon_run(f->instance, f->lookup, NULL, (void *[]){&both}, NULL), TENON_OK);
    assert_true(both.entry == 2);
}

static void a_failed_run_names_the_layer_and_writes_nothing(void **state)
{
    fixture *f = *state;
    float entry = -1;
    expect_error(f, look_up(f, 3, &entry), TENON_BAD_DATA, "'table'");
    assert_true(entry == -1);
    assert_int_equal(look_up(f, 2, &entry), TENON_OK);
}

static void the_callers_memory_suffices_at_any_alignment(void **state)
{
    fixture *f = *state;
    for (size_t skew = 0; skew < 64; skew += 7) {
        tenon_open_options open = {.struct_size = sizeof open,
                                   .memory_bytes = tenon_bundle_handle_bytes(f->bytes.data, f->bytes.size) - 1};
        char *handle = malloc(skew + open.memory_bytes + 1);
        open.memory = handle + skew;
        tenon_bundle *bundle;
        expect_error(f, tenon_bundle_open_memory(f->bytes.data, f->bytes.size, &open, &bundle, &f->error),
                     TENON_BAD_ARGUMENT, "are needed");
        open.memory_bytes++;
        assert_int_equal(tenon_bundle_open_memory(f->bytes.data, f->bytes.size, &open, &bundle, NULL), TENON_OK);
        assert_in_range((uintptr_t)bundle, (uintptr_t)open.memory, (uintptr_t)open.memory + open.memory_bytes);

        tenon_instance_options options = {.struct_size = sizeof options, .threads = 1 + skew % 3};
        options.memory_bytes = tenon_instance_bytes(bundle, &options) - 1;
        char *arena = malloc(skew + options.memory_bytes + 1);
        options.memory = arena + skew;
        tenon_instance *instance;
        expect_error(f, tenon_instance_create(bundle, &options, &instance, &f->error), TENON_BAD_ARGUMENT,
                     "are needed");
        options.memory_bytes++;
        assert_int_equal(tenon_instance_create(bundle, &options, &instance, NULL), TENON_OK);
        const tenon_model *counter = tenon_bundle_model(bundle, 0);
        assert_in_range((uintptr_t)tenon_input_data(instance, counter, 0), (uintptr_t)options.memory,
                        (uintptr_t)options.memory + options.memory_bytes);
        assert_int_equal(count(instance, counter, 4), 14);
        tenon_instance_destroy(instance);
        tenon_bundle_close(bundle);
        free(arena);
        free(handle);
    }
}

static tenon_status try_instance(fixture *f, const void *options)
{
    tenon_instance *instance = f->instance;
    tenon_status status = tenon_instance_create(f->bundle, options, &instance, &f->error);
    assert_int_equal(instance != NULL, status == TENON_OK);
    tenon_instance_destroy(instance);
    return status;
}

static void options_of_other_releases_are_understood_or_refused(void **state)
{
    fixture *f = *state;
    tenon_instance_options older = {.struct_size = offsetof(tenon_instance_options, isa), .isa = "never read"};
    assert_int_equal(try_instance(f, &older), TENON_OK);
    struct {
        tenon_instance_options known;
        size_t novel;
    } newer = {.known.struct_size = sizeof newer};
    assert_int_equal(try_instance(f, &newer), TENON_OK);
    newer.novel = 1;
    expect_error(f, try_instance(f, &newer), TENON_UNSUPPORTED, tenon_version());
    expect_error(f, try_instance(f, &(tenon_instance_options){0}), TENON_BAD_ARGUMENT, "struct_size");
}

static void wrong_arguments_are_refused(void **state)
{
    fixture *f = *state;
    tenon_instance_options options = {.struct_size = sizeof options, .threads = TENON_MAX_THREADS + 1};
    expect_error(f, try_instance(f, &options), TENON_BAD_ARGUMENT, "threads");
    options = (tenon_instance_options){.struct_size = sizeof options, .isa = "abacus"};
    expect_error(f, try_instance(f, &options), TENON_UNSUPPORTED, "portable");
    expect_error(f, tenon_instance_create(f->bundle, NULL, NULL, &f->error), TENON_BAD_ARGUMENT, "instance");
    expect_error(f, tenon_bundle_open_memory(f->bytes.data, f->bytes.size, NULL, NULL, &f->error), TENON_BAD_ARGUMENT,
                 "bundle");

    tenon_bundle *twin;
    expect_error(f, tenon_bundle_open_file(NULL, NULL, &twin, &f->error), TENON_BAD_ARGUMENT, "path");
    assert_int_equal(tenon_bundle_open_memory(f->bytes.data, f->bytes.size, NULL, &twin, NULL), TENON_OK);
    const tenon_model *stranger = tenon_bundle_model(twin, 0);
    expect_error(f, tenon_run(f->instance, stranger, NULL, NULL, &f->error), TENON_BAD_ARGUMENT, "not from the bundle");
    expect_error(f, tenon_profile(f->instance, NULL, NULL, NULL, &f->error), TENON_BAD_ARGUMENT, "not from the bundle");
    assert_null(tenon_input_data(f->instance, stranger, 0));
    tenon_bundle_close(twin);
    tenon_bundle_close(NULL);
}

static void bundles_open_from_files(void **state)
{
    fixture *f = *state;
    char path[] = "/tmp/tenon-bundle-XXXXXX";
    int file = mkstemp(path);
    tenon_bundle *bundle;
    expect_error(f, tenon_bundle_open_file(path, NULL, &bundle, &f->error), TENON_BAD_BUNDLE, path);
    assert_int_equal(write(file, f->bytes.data, f->bytes.size), f->bytes.size);
    close(file);
    assert_int_equal(tenon_bundle_open_file(path, NULL, &bundle, NULL), TENON_OK);
    unlink(path);
    assert_string_equal(tenon_model_describe(tenon_bundle_model(bundle, 1))->name, "lookup");
    tenon_bundle_close(bundle);
    expect_error(f, tenon_bundle_open_file(path, NULL, &bundle, &f->error), TENON_IO_ERROR, path);
    expect_error(f, tenon_bundle_open_file(".", NULL, &bundle, &f->error), TENON_IO_ERROR, "directory");
}

static bool keeps_subnormals(void)
{
    volatile float tiny = FLT_MIN;
    tiny /= 2;
    return tiny > 0;
}

static void note_step(void *user, size_t step_index, const tenon_step_profile *step)
{
    tn_buffer_format(user, "%zu %s %s%s;", step_index, step->kind, step->layer, keeps_subnormals() ? "" : " flushed");
}

static void profiling_reports_each_step_and_leaves_the_callers_arithmetic_alone(void **state)
{
    fixture *f = *state;
    tn_buffer notes = {0};
    assert_int_equal(tenon_profile(f->instance, f->counter, note_step, &notes, NULL), TENON_OK);
    assert_string_equal(notes.data, "0 map sum;1 copy state;");
    assert_true(keeps_subnormals());
    tn_buffer_free(&notes);
}

static void the_best_instruction_set_is_the_default(void **state)
{
    fixture *f = *state;
    assert_string_equal(tenon_instance_isa(f->instance), tenon_available_isa(0));
    size_t last = 0;
    while (tenon_available_isa(last + 1))
        last++;
    assert_string_equal(tenon_available_isa(last), "portable");
    assert_true(tenon_measure_peak(f->instance) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(models_and_ports_describe_themselves),
        API_TEST(state_belongs_to_one_model_of_one_instance),
        API_TEST(ports_can_be_used_in_place),
        API_TEST(inputs_may_lie_anywhere),
        API_TEST(a_failed_run_names_the_layer_and_writes_nothing),
        API_TEST(the_callers_memory_suffices_at_any_alignment),
        API_TEST(options_of_other_releases_are_understood_or_refused),
        API_TEST(wrong_arguments_are_refused),
        API_TEST(bundles_open_from_files),
        API_TEST(profiling_reports_each_step_and_leaves_the_callers_arithmetic_alone),
        API_TEST(the_best_instruction_set_is_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
