/* A sample that is not a .npy file. Messages do not name the file. */
#ifndef TN_DATA_IMAGE_SAMPLE_H
#define TN_DATA_IMAGE_SAMPLE_H

#include "compiler/data/view.h"
#include "tenon/runtime.h"

/* Fails unless the file starts as an image does, and the port accepts images. */
tenon_status tn_check_image_sample(const tn_file_view *file, const tenon_port *port, tenon_error *error);

/* Decodes and preprocesses it. `orientation` is the EXIF one that it had. */
tenon_status tn_read_image_sample(const tn_file_view *file, const tenon_port *port, const tenon_limits *limits,
                                  void *input, uint32_t *orientation, tenon_error *error);

#endif
