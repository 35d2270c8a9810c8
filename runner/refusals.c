/* What `tenon` hands to the compiler or to an image decoder, tenon-run refuses. */
#include "compiler/data/image_sample.h"
#include "tenon/compiler.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static tenon_status refuse_model(const char *path, tenon_bytes **result, tenon_error *error)
{
    *result = NULL;
    if (access(path, R_OK) != 0)
        return tn_fail(error, TENON_IO_ERROR, "InputConfiguration: cannot read '%s': %s", path, strerror(errno));
    return tn_fail(error, TENON_UNSUPPORTED,
                   "InputConfiguration: %s: this is not a bundle, and tenon-run reads no models; make a bundle with "
                   "'tenon compile MODEL -o OUT.tenon'",
                   path);
}

tenon_status tenon_compile(const char *model_path, const tenon_options *options, tenon_bytes **bundle,
                           tenon_error *error)
{
    (void)options;
    return refuse_model(model_path, bundle, error);
}

tenon_status tenon_inspect(const char *model_path, const tenon_options *options, tenon_bytes **json, tenon_error *error)
{
    (void)options;
    return refuse_model(model_path, json, error);
}

tenon_status tenon_dump(const char *model_path, const tenon_options *options, const char *stage, tenon_bytes **text,
                        tenon_error *error)
{
    (void)options, (void)stage;
    return refuse_model(model_path, text, error);
}

tenon_status tn_check_image_sample(const tn_file_view *file, const tenon_port *port, tenon_error *error)
{
    (void)file;
    return tn_fail(error, TENON_UNSUPPORTED,
                   "this is not a .npy file, and tenon-run reads no images; save input '%s' with numpy.save, or use "
                   "'tenon run'",
                   port->name);
}

tenon_status tn_read_image_sample(const tn_file_view *file, const tenon_port *port, const tenon_limits *limits,
                                  void *input, uint32_t *orientation, tenon_error *error)
{
    (void)limits, (void)input;
    *orientation = 1;
    return tn_check_image_sample(file, port, error);
}
