/* The commands that write a model, a bundle, C source or a key to files. */
#include "cli/cli.h"

#include <string.h>
#include <sys/stat.h>

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool batch_reads(const char *batch, const char *output)
{
    tenon_bytes *paths;
    bool found = same_file(batch, output);
    if (tenon_batch_files(batch, &paths, NULL) != TENON_OK) /* the command reports any fault */
        return found;
    for (const char *path = tenon_bytes_data(paths); *path; path += strlen(path) + 1)
        found |= same_file(path, output);
    tenon_bytes_free(paths);
    return found;
}

tenon_status protect_inputs(const arguments *args, const char *output, tenon_error *error)
{
    const char *model = args->file;
    tenon_bytes *named = NULL;
    if (!model && args->config &&
        tenon_config_model(args->config, &named, NULL) == TENON_OK) /* the command reports any fault */
        model = tenon_bytes_data(named);
    const char *victim = model && same_file(model, output) ? "the model" : NULL;
    tenon_bytes_free(named);
    if (args->config && same_file(args->config, output))
        victim = "the config";
    if (args->key_source && same_file(args->key_source, output))
        victim = "the key";
    if (args->ranges_in && same_file(args->ranges_in, output))
        victim = "the range file";
    if (args->batch && batch_reads(args->batch, output))
        victim = "a file of the batch";
    for (size_t i = 0; i < args->input_count; i++)
        if (same_file(args->inputs[i], output))
            victim = "an input";
    if (victim)
        return fail(error, TENON_IO_ERROR, "the output '%s' is %s itself; choose another name", output, victim);
    return TENON_OK;
}

/* Frees the result. */
static tenon_status save(tenon_status status, tenon_bytes *result, const char *path, tenon_error *error)
{
    if (status == TENON_OK)
        status = tenon_bytes_save(result, path, error);
    tenon_bytes_free(result);
    return status;
}

typedef tenon_status pipeline(const char *model_path, const tenon_options *options, tenon_bytes **result,
                              tenon_error *error);

static tenon_status write_result(pipeline *make, const arguments *args, tenon_error *error)
{
    TRY(protect_inputs(args, args->text[OPTION_OUTPUT], error));
    tenon_bytes *result;
    tenon_status status = make(args->file, args->library_options, &result, error);
    return save(status, result, args->text[OPTION_OUTPUT], error);
}

typedef tenon_status packer(const char *const *paths, size_t count, const tenon_options *options, tenon_bytes **result,
                            tenon_error *error);

static tenon_status write_bundle(packer *pack, const arguments *args, tenon_error *error)
{
    TRY(protect_inputs(args, args->text[OPTION_OUTPUT], error));
    const char *const *files = (const char *const *)args->inputs - 1; /* args->file comes just before the inputs */
    tenon_bytes *result;
    tenon_status status = pack(files, args->input_count + 1, args->library_options, &result, error);
    return save(status, result, args->text[OPTION_OUTPUT], error);
}

tenon_status compile_command(const arguments *args, tenon_error *error)
{
    return args->file ? write_bundle(tenon_compile_many, args, error) : write_result(tenon_compile, args, error);
}

tenon_status combine_command(const arguments *args, tenon_error *error)
{
    return write_bundle(tenon_combine, args, error);
}

tenon_status keygen_command(const arguments *args, tenon_error *error)
{
    return tenon_keygen(args->text[OPTION_OUTPUT], error);
}

tenon_status convert_command(const arguments *args, tenon_error *error)
{
    return write_result(tenon_convert, args, error);
}

tenon_status emit_c_command(const arguments *args, tenon_error *error)
{
    return tenon_emit_c(args->file, args->library_options, args->text[OPTION_OUTPUT], error);
}

tenon_status quantize_command(const arguments *args, tenon_error *error)
{
    const char *output = args->text[OPTION_OUTPUT], *ranges_path = args->text[OPTION_RANGES_OUT];
    if (!ranges_path)
        return write_result(tenon_quantize, args, error);
    if (strcmp(output, ranges_path) == 0 || same_file(output, ranges_path))
        return fail(error, TENON_IO_ERROR, "--ranges-out '%s' is the output itself; choose another name", ranges_path);
    TRY(protect_inputs(args, output, error));
    TRY(protect_inputs(args, ranges_path, error));
    tenon_bytes *onnx, *ranges;
    tenon_status status = tenon_quantize_with_ranges(args->file, args->library_options, &onnx, &ranges, error);
    return save(save(status, ranges, ranges_path, error), onnx, output, error);
}
