/* Writes an image's file. Both take TENON_PIXELS_RGB, and append to `file`. */
#ifndef TN_DATA_ENCODE_H
#define TN_DATA_ENCODE_H

#include "compiler/base/buffer.h"
#include "tenon/image.h"

tenon_status tn_encode_png(const tenon_image *image, tn_buffer *file, tenon_error *error);

/* `quality` runs from 1 to 100. */
tenon_status tn_encode_jpeg(const tenon_image *image, int quality, tn_buffer *file, tenon_error *error);

#endif
