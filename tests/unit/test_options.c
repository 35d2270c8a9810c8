/* What a program can do with the options that the command line cannot. */
#include "compiler/options/options.h"
#include "tests/unit/support/test.h"

static int create(void **state)
{
    tenon_options *options;
    tenon_status status = tenon_options_create(&options, NULL);
    *state = options;
    return status != TENON_OK;
}

static int destroy(void **state)
{
    tenon_options_destroy(*state);
    return 0;
}

static void misuse_is_a_bad_argument(void **state)
{
    tenon_error error;
    assert_int_equal(tenon_options_set(*state, "--outputs", "y", &error), TENON_BAD_ARGUMENT);
    assert_non_null(strstr(error.message, "--outputs"));
    assert_int_equal(tenon_options_set(*state, "outputs", NULL, NULL), TENON_BAD_ARGUMENT);
}

static void a_switch_goes_on_and_off(void **state)
{
    tenon_options *options = *state;
    assert_int_equal(tenon_options_set(options, "keep-aspect-ratio", NULL, NULL), TENON_OK);
    assert_int_equal(options->boundary.preprocess.fit, TENON_FIT_PAD_END);
    assert_int_equal(tenon_options_set(options, "keep-aspect-ratio", "False", NULL), TENON_OK);
    assert_int_equal(options->boundary.preprocess.fit, TENON_FIT_STRETCH);
    assert_int_not_equal(tenon_options_set(options, "keep-aspect-ratio", "maybe", NULL), TENON_OK);
}

static void text_is_copied_and_a_refused_value_changes_nothing(void **state)
{
    tenon_options *options = *state;
    char text[] = "x=2,3";
    assert_int_equal(tenon_options_set(options, "input-shape", text, NULL), TENON_OK);
    text[0] = '?';
    assert_int_equal(tenon_options_set(options, "input-shape", "{\"y\": [1], \"z\": 5}", NULL), TENON_BAD_MODEL);
    assert_int_equal(options->shapes.count, 1);
    assert_string_equal(options->shapes.items[0].name, "x");
}

static void options_and_errors_may_be_null(void **state)
{
    tenon_bytes *result = *state;
    assert_int_equal(tenon_compile("missing.onnx", NULL, &result, NULL), TENON_IO_ERROR);
    assert_null(result);
    assert_int_equal(tenon_inspect("LICENSE", NULL, &result, NULL), TENON_BAD_MODEL);
    assert_int_equal(tenon_simulate("missing.onnx", NULL, NULL, 0, NULL, &result, NULL, NULL), TENON_BAD_ARGUMENT);
}

static void record_progress(void *user, const char *stage, size_t done, size_t total)
{
    assert_true(*stage && done <= total);
    *(bool *)user = done == total;
}

static void a_compiled_bundle_opens_where_it_lies(void **state)
{
    bool finished = false;
    tenon_options_on_progress(*state, record_progress, &finished);
    tenon_bytes *bytes;
    assert_int_equal(tenon_compile("examples/fashion/model.h5", *state, &bytes, NULL), TENON_OK);
    assert_true(finished);
    assert_int_equal((uintptr_t)tenon_bytes_data(bytes) % 64, 0);
    tenon_bundle *bundle;
    assert_int_equal(tenon_bundle_open_memory(tenon_bytes_data(bytes), tenon_bytes_size(bytes), NULL, &bundle, NULL),
                     TENON_OK);
    tenon_bundle_close(bundle);
    tenon_bytes_free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(misuse_is_a_bad_argument, create, destroy),
        cmocka_unit_test_setup_teardown(a_switch_goes_on_and_off, create, destroy),
        cmocka_unit_test_setup_teardown(text_is_copied_and_a_refused_value_changes_nothing, create, destroy),
        cmocka_unit_test_setup_teardown(options_and_errors_may_be_null, create, destroy),
        cmocka_unit_test_setup_teardown(a_compiled_bundle_opens_where_it_lies, create, destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
