/* Reads the rows of a frame in any format, as pixels of the input's colour. */
#ifndef TN_IMAGE_FRAME_H
#define TN_IMAGE_FRAME_H

#include "runtime/kernels/pixel_kernels.h"
#include "tenon/image.h"

#include <stdbool.h>

typedef struct tn_frame {
    tenon_planes planes; /* with every start and stride filled in, unless the image had no pixels */
    size_t width, height;
    bool is_yuv, makes_grey;
    tn_packing stored;  /* of red, green and blue, in the frame or once converted from YUV */
    tn_packing packing; /* of the input's channels, in the rows that are given out */
} tn_frame;

/* Checks the image's format against its size and strides. `color` is the input's. */
tenon_status tn_describe_frame(const tenon_image *image, uint32_t color, tn_frame *frame, tenon_error *error);

/* Some adjacent columns of a frame. */
typedef struct tn_frame_reader {
    const tn_frame *frame;
    const tn_pixel_kernels *kernels;
    size_t left, top, width;
    size_t reach;        /* how many bytes of a row may be read; those past its pixels mean nothing */
    uint32_t *converted; /* room for width + 2 pixels, if the frame is YUV and makes grey */
} tn_frame_reader;

/* The size of the buffer that a row needs. */
size_t tn_frame_row_bytes(const tn_frame_reader *reader);

/* Row top + y. It lies in the frame itself if it can, and otherwise in the buffer. */
const uint8_t *tn_read_frame_row(const tn_frame_reader *reader, size_t y, uint32_t *buffer);

#endif
