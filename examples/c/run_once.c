/* Runs a bundle's first model once, on one thread. The inputs come as raw bytes on standard input, one after another,
 * each at its largest, and the outputs leave in the same way. The benchmark measures start-up time and memory with this
 * program.
 * It maps the bundle, which suits a short run; a program that stays up is safer with tenon_bundle_open_file.
 *
 *   run_once BUNDLE < INPUTS > OUTPUTS
 */
#include <stdio.h>
#include <tenon/runtime.h>

static int fail(const char *message)
{
    (void)fprintf(stderr, "run_once: %s\n", message);
    return 1;
}

static int run(tenon_instance *instance, const tenon_model *model)
{
    const tenon_model_info *info = tenon_model_describe(model);
    for (size_t i = 0; i < info->input_count; i++) {
        size_t bytes = tenon_model_input(model, i)->bytes;
        if (tenon_set_input_shape(instance, model, i, tenon_model_input(model, i)->dims, NULL) != TENON_OK)
            return fail("cannot set an input's shape");
        if (fread(tenon_input_data(instance, model, i), 1, bytes, stdin) != bytes)
            return fail("the inputs are too short");
    }
    if (getchar() != EOF)
        return fail("the inputs are too long");

    tenon_error error;
    if (tenon_run(instance, model, NULL, NULL, &error) != TENON_OK)
        return fail(error.message);

    for (size_t i = 0; i < info->output_count; i++) {
        int64_t dims[TENON_MAX_RANK];
        size_t bytes = tenon_output_shape(instance, model, i, dims);
        if (fwrite(tenon_output_data(instance, model, i), 1, bytes, stdout) != bytes || fflush(stdout) != 0)
            return fail("cannot write the outputs");
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fail("usage: run_once BUNDLE < INPUTS > OUTPUTS");
    tenon_error error;
    tenon_bundle *bundle;
    tenon_instance *instance = NULL;
    tenon_status status = tenon_bundle_map_file(argv[1], NULL, &bundle, &error);
    if (status == TENON_OK)
        status = tenon_instance_create(bundle, NULL, &instance, &error);
    int result = status == TENON_OK ? run(instance, tenon_bundle_model(bundle, 0)) : fail(error.message);
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    return result;
}
