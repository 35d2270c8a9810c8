#include "compiler/data/image_sample.h"

#include "compiler/data/decode.h"
#include "tenon/data.h"

#include <stdlib.h>

tenon_status tn_check_image_sample(const tn_file_view *file, const tenon_port *port, tenon_error *error)
{
    if (!tn_looks_like_image(file->bytes, file->size))
        return tn_fail(error, TENON_BAD_DATA, "this is not a .npy file, nor a JPEG, PNG or BMP image");
    if (!port->preprocess)
        return tn_fail(error, TENON_BAD_DATA,
                       "this is an image, but nothing says how pixels become input '%s'; give the model "
                       "--preprocess METHOD, or --mean and --std, or pass a .npy file",
                       port->name);
    return TENON_OK;
}

tenon_status tn_read_image_sample(const tn_file_view *file, const tenon_port *port, const tenon_limits *limits,
                                  void *input, uint32_t *orientation, tenon_error *error)
{
    tenon_decoded_image *decoded = NULL;
    TN_TRY(tn_decode_view(file, limits, &decoded, error));
    *orientation = decoded->orientation;
    size_t scratch_bytes = tenon_image_scratch_bytes(&decoded->image, port);
    void *scratch = malloc(scratch_bytes + 1); /* with a size of 0, the next call says what is wrong */
    tenon_status status = scratch ? tenon_image_to_input(&decoded->image, port, input, scratch, scratch_bytes, error)
                                  : tn_out_of_memory(error);
    free(scratch);
    tenon_image_free(decoded);
    return status;
}
