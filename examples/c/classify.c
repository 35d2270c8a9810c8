/* Runs a classifier on one input, given as raw bytes on standard input, and prints the best class.
 *
 *   classify BUNDLE < INPUT
 */
#include <stdio.h>
#include <tenon/runtime.h>

static int fail(const char *message)
{
    (void)fprintf(stderr, "classify: %s\n", message);
    return 1;
}

static int classify(tenon_instance *instance, const tenon_model *model)
{
    const tenon_port *input = tenon_model_input(model, 0), *output = tenon_model_output(model, 0);
    if (tenon_model_describe(model)->input_count != 1 || !output || output->dtype != TENON_FLOAT32 || !output->bytes)
        return fail("the model must have one input, and give float32 scores");

    /* The input goes straight to its place, and the scores are read from theirs, so nothing is copied. */
    if (fread(tenon_input_data(instance, model, 0), 1, input->bytes, stdin) != input->bytes)
        return fail("the input is too short");
    tenon_error error;
    if (tenon_run(instance, model, NULL, NULL, &error) != TENON_OK)
        return fail(error.message);

    const float *scores = tenon_output_data(instance, model, 0);
    size_t best = 0;
    for (size_t i = 1; i < output->bytes / sizeof *scores; i++)
        if (scores[i] > scores[best])
            best = i;
    printf("class %zu, score %g\n", best, scores[best]);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fail("usage: classify BUNDLE < INPUT");
    tenon_error error;
    tenon_bundle *bundle;
    tenon_instance *instance = NULL;
    tenon_status status = tenon_bundle_open_file(argv[1], NULL, &bundle, &error);
    if (status == TENON_OK)
        status = tenon_instance_create(bundle, NULL, &instance, &error);
    int result = status == TENON_OK ? classify(instance, tenon_bundle_model(bundle, 0)) : fail(error.message);
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    return result;
}
