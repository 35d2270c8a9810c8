#ifndef TN_IMAGE_IMAGE_H
#define TN_IMAGE_IMAGE_H

#include "runtime/kernels/pixel_kernels.h"
#include "tenon/image.h"

/* tenon_image_to_input, with the kernels of any instruction set. */
tenon_status tn_image_to_input(const tn_pixel_kernels *kernels, const tenon_image *image, const tenon_port *port,
                               void *input, void *scratch, size_t scratch_bytes, tenon_error *error);

#endif
