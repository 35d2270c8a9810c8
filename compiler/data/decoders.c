/* Samples that need the libraries. tenon-run leaves this file out, and with it the decoders. */
#include "compiler/data/decode.h"
#include "compiler/data/samples.h"

#include <stdlib.h>

tenon_status tn_preprocess_image(const tenon_image *image, const tenon_port *port, void *input, int64_t *dims,
                                 tenon_error *error)
{
    TN_TRY(tenon_image_shape(image, port, dims, error));
    size_t scratch_bytes = tenon_image_scratch_bytes(image, port);
    void *scratch = malloc(scratch_bytes);
    tenon_status status =
        scratch ? tenon_image_to_input(image, port, input, scratch, scratch_bytes, error) : tn_out_of_memory(error);
    free(scratch);
    return status;
}

static tenon_status read_image(const tn_sample_file *file, void *input, int64_t *dims, tenon_decoded_image **decoded,
                               tenon_error *error)
{
    if (file->view.image)
        return tn_preprocess_image(file->view.image, file->port, input, dims, error);
    TN_TRY(tn_decode_view(&file->view, file->rules->limits, decoded, error));
    return tn_preprocess_image(&(*decoded)->image, file->port, input, dims, error);
}

const tn_decoders tn_library_decoders = {tn_looks_like_image, read_image, tenon_image_free, tn_read_npz, tn_read_sound};

tenon_status tenon_samples_open_within(const char *path, const tenon_port *port, const tenon_limits *limits,
                                       tenon_samples **samples, tenon_error *error)
{
    TN_TRY(tn_open_samples(path, port, (tn_sample_rules){limits, .decoders = &tn_library_decoders}, samples, error));
    tenon_status status = TENON_OK;
    for (bool ended = !tn_is_stream(*samples); !ended && status == TENON_OK;)
        status = tn_pull_sample(*samples, &ended, error);
    if (status != TENON_OK) {
        tenon_samples_close(*samples);
        *samples = NULL;
    }
    return status;
}
