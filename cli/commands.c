/* The commands that are little more than one call of the library. */
#include "cli/cli.h"

#include "compiler/base/file.h"
#include "compiler/base/path.h"
#include "compiler/pipeline/compilation.h"

tenon_status inspect_command(const arguments *args, tenon_error *error)
{
    if (args->text[OPTION_DUMP]) {
        tenon_bytes *dump;
        TN_TRY(tn_dump(args->file, args->options, args->text[OPTION_DUMP], &dump, error));
        print_lines(stdout, tenon_bytes_data(dump));
        tenon_bytes_free(dump);
        return TENON_OK;
    }
    tenon_description *description;
    TN_TRY(tenon_describe(args->file, args->options, &description, error));
    tenon_status status = print_description(args, description, error);
    tenon_description_free(description);
    return status;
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

static tenon_status write_onnx(pipeline *make, const arguments *args, tenon_error *error)
{
    TN_TRY(tenon_options_reserve_result(args->options, args->text[OPTION_OUTPUT], TENON_RESULT_ONNX, error));
    tenon_bytes *result;
    tenon_status status = make(args->file, args->options, &result, error);
    return save(status, result, args->text[OPTION_OUTPUT], error);
}

typedef tenon_status packer(const char *const *paths, size_t count, const tenon_options *options, tenon_bytes **result,
                            tenon_error *error);

static tenon_status write_bundle(packer *pack, const arguments *args, tenon_error *error)
{
    TN_TRY(tenon_options_reserve_result(args->options, args->text[OPTION_OUTPUT], TENON_RESULT_BUNDLE, error));
    /* args->file comes just before the inputs. If it is NULL, a config names one model, and a batch file its own. */
    const char *const *files = args->file ? (const char *const *)args->inputs - 1 : &args->file;
    tenon_bytes *result;
    tenon_status status = pack(files, args->options->batch ? 0 : args->input_count + 1, args->options, &result, error);
    return save(status, result, args->text[OPTION_OUTPUT], error);
}

tenon_status compile_command(const arguments *args, tenon_error *error)
{
    return write_bundle(tenon_compile_many, args, error);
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
    return write_onnx(tenon_convert, args, error);
}

tenon_status emit_c_command(const arguments *args, tenon_error *error)
{
    return tenon_emit_c(args->file, args->options, args->text[OPTION_OUTPUT], error);
}

tenon_status quantize_command(const arguments *args, tenon_error *error)
{
    const char *output = args->text[OPTION_OUTPUT], *ranges_path = args->text[OPTION_RANGES_OUT];
    if (!ranges_path)
        return write_onnx(tenon_quantize, args, error);
    if (tn_same_file(output, ranges_path))
        return tn_fail(error, TENON_IO_ERROR, "--ranges-out '%s' is the output itself; choose another name",
                       ranges_path);
    TN_TRY(tenon_options_reserve_result(args->options, output, TENON_RESULT_ONNX, error));
    TN_TRY(tenon_options_reserve_output(args->options, ranges_path, error));
    tenon_bytes *onnx, *ranges;
    TN_TRY(tenon_quantize_with_ranges(args->file, args->options, &onnx, &ranges, error));
    tn_file_contents files[] = {{output, tenon_bytes_data(onnx), tenon_bytes_size(onnx)},
                                {ranges_path, tenon_bytes_data(ranges), tenon_bytes_size(ranges)}};
    tenon_status status = tn_write_files(files, TN_COUNT(files), error);
    tenon_bytes_free(onnx);
    tenon_bytes_free(ranges);
    return status;
}
