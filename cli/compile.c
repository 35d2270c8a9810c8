/* The commands that turn a model into one file. */
#include "cli/cli.h"

#include <sys/stat.h>

bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

typedef tenon_status pipeline(const char *model_path, const tenon_options *options, tenon_bytes **result,
                              tenon_error *error);

static tenon_status write_result(pipeline *make, const arguments *args, tenon_error *error)
{
    const char *output = args->text[OPTION_OUTPUT];
    if (same_file(args->file, output))
        return fail(error, TENON_IO_ERROR, "the output '%s' is the model itself; choose another name", output);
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
