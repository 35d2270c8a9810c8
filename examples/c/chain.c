/* Feeds the output of a bundle's model 1 to its model 2, in one instance and so in one arena, and prints the result.
 * The first model's input comes as raw bytes on standard input.
 *
 *   chain BUNDLE < INPUT
 */
#include <stdio.h>
#include <tenon/runtime.h>

enum {
    FIRST_ID = 1,
    SECOND_ID = 2
};

static int fail(const char *message)
{
    (void)fprintf(stderr, "chain: %s\n", message);
    return 1;
}

static int is_simple(const tenon_model *model)
{
    return model && tenon_model_describe(model)->input_count == 1 && tenon_model_describe(model)->output_count == 1 &&
           tenon_model_output(model, 0)->dtype == TENON_FLOAT32;
}

static int run_both(tenon_instance *instance, const tenon_model *first, const tenon_model *second)
{
    if (!is_simple(first) || !is_simple(second))
        return fail("the bundle must have models 1 and 2, each with one input and one float32 output");
    const tenon_port *link = tenon_model_input(second, 0);
    if (link->dtype != TENON_FLOAT32 || link->bytes != tenon_model_output(first, 0)->bytes)
        return fail("model 2 does not take what model 1 gives");

    size_t bytes = tenon_model_input(first, 0)->bytes;
    if (fread(tenon_input_data(instance, first, 0), 1, bytes, stdin) != bytes)
        return fail("the input is too short");
    /* tenon_run copies a single input before anything can overwrite it. To use `between` after the second run too,
     * compile with dedicated outputs. */
    const void *between = tenon_output_data(instance, first, 0);
    tenon_error error;
    if (tenon_run(instance, first, NULL, NULL, &error) != TENON_OK ||
        tenon_run(instance, second, &between, NULL, &error) != TENON_OK)
        return fail(error.message);

    const float *result = tenon_output_data(instance, second, 0);
    for (size_t i = 0; i < tenon_model_output(second, 0)->bytes / sizeof *result; i++)
        printf("%.9g\n", result[i]);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fail("usage: chain BUNDLE < INPUT");
    tenon_error error;
    tenon_bundle *bundle;
    tenon_instance *instance = NULL;
    tenon_instance_options options = {.struct_size = sizeof options, .threads = 2};
    tenon_status status = tenon_bundle_open_file(argv[1], NULL, &bundle, &error);
    if (status == TENON_OK)
        status = tenon_instance_create(bundle, &options, &instance, &error);
    int result = status == TENON_OK ? run_both(instance, tenon_bundle_find_model(bundle, FIRST_ID),
                                               tenon_bundle_find_model(bundle, SECOND_ID))
                                    : fail(error.message);
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    return result;
}
