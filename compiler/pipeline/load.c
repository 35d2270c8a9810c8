/* Takes a bundle or a model alike, as `tenon run` does. */
#include "compiler/base/bytes.h"
#include "compiler/base/file.h"
#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/open_bundle.h"

static tenon_status load(const char *path, const tenon_options *options, tn_buffer *bundle, tenon_error *error)
{
    if (!tn_means_bundle(path, options))
        return tn_compile_bundle(&path, 1, options, bundle, error);
    TN_TRY(tn_refuse_compiler_options(path, options, error));
    return tn_read_file(path, &options->limits, bundle, error);
}

tenon_status tenon_load(const char *path, const tenon_options *options, tenon_bytes **bundle, tenon_error *error)
{
    tn_buffer bytes = {0};
    tenon_status status = load(path, tn_options_or_defaults(options), &bytes, error);
    return tn_deliver(tn_end_call(status, options, error), &bytes, bundle, error);
}
