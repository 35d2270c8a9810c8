/* The commands that turn a model into one file. */
#include "cli/cli.h"

#include <sys/stat.h>

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

tenon_status protect_inputs(const arguments *args, const char *output, tenon_error *error)
{
    const char *model = args->file;
    tenon_bytes *named = NULL;
    if (!model && tenon_config_model(args->config, &named, NULL) == TENON_OK) /* the command reports any fault */
        model = tenon_bytes_data(named);
    const char *victim = model && same_file(model, output) ? "the model" : NULL;
    tenon_bytes_free(named);
    if (args->config && same_file(args->config, output))
        victim = "the config";
    for (size_t i = 0; i < args->input_count; i++)
        if (same_file(args->inputs[i], output))
            victim = "an input";
    if (victim)
        return fail(error, TENON_IO_ERROR, "the output '%s' is %s itself; choose another name", output, victim);
    return TENON_OK;
}

typedef tenon_status pipeline(const char *model_path, const tenon_options *options, tenon_bytes **result,
                              tenon_error *error);

static tenon_status write_result(pipeline *make, const arguments *args, tenon_error *error)
{
    const char *output = args->text[OPTION_OUTPUT];
    TRY(protect_inputs(args, output, error));
    tenon_bytes *result;
    TRY(make(args->file, args->library_options, &result, error));
    tenon_status status = tenon_bytes_save(result, output, error);
    tenon_bytes_free(result);
    return status;
}

tenon_status compile_command(const arguments *args, tenon_error *error)
{
    return write_result(tenon_compile, args, error);
}

tenon_status convert_command(const arguments *args, tenon_error *error)
{
    return write_result(tenon_convert, args, error);
}

tenon_status quantize_command(const arguments *args, tenon_error *error)
{
    return write_result(tenon_quantize, args, error);
}
