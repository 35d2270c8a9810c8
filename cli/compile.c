#include "cli/cli.h"

#include <sys/stat.h>

bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

tenon_status compile_command(const arguments *args, tenon_error *error)
{
    const char *output = args->text[OPTION_OUTPUT];
    if (same_file(args->file, output))
        return fail(error, TENON_IO_ERROR, "the output '%s' is the model itself; choose another name", output);
    tenon_bytes *bundle;
    TRY(tenon_compile(args->file, args->library_options, &bundle, error));
    tenon_status status = tenon_bytes_save(bundle, output, error);
    tenon_bytes_free(bundle);
    return status;
}
