/* Turns a camera's pixels into a model's input. Part of the runtime: it allocates nothing, and gives the same bits on
 * every device. */
#ifndef TENON_IMAGE_H
#define TENON_IMAGE_H

#include "tenon/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One byte per channel, in the order of the name. Alpha is ignored. */
typedef enum tenon_pixel_format {
    TENON_PIXELS_RGB = 0,
    TENON_PIXELS_BGR = 1,
    TENON_PIXELS_RGBA = 2,
    TENON_PIXELS_BGRA = 3,
    TENON_PIXELS_GREY = 4
} tenon_pixel_format;

/* The most pixels along either side of an image, or of an input that takes one. */
#define TENON_MAX_IMAGE_SIDE (1 << 20)

/* The caller fills this in, so it never grows. */
typedef struct tenon_image {
    const uint8_t *pixels; /* the top row first */
    uint32_t width, height;
    size_t stride; /* bytes from one row to the next; 0 if the rows are dense */
    tenon_pixel_format format;
} tenon_image;

/* Writes the shape, one number per axis, that this image has as an input; give it to tenon_set_input_shape. The pixels
 * may be NULL. Where the port leaves the height or the width open, the image keeps its size if that is in range, and is
 * otherwise scaled into range, with its aspect ratio as far as the ranges allow. An open batch is 1. */
TENON_API tenon_status tenon_image_shape(const tenon_image *image, const tenon_port *port, int64_t *dims,
                                         tenon_error *error);

/* The scratch memory that tenon_image_to_input needs, at any alignment; 0 if it would refuse the image or the port.
 * It depends on the image's size and format, never on its pixels, which may be NULL here. */
TENON_API size_t tenon_image_scratch_bytes(const tenon_image *image, const tenon_port *port);

/* Applies port->preprocess and writes an array of that shape to `input`, which is aligned for the port's type.
 * Resizing is bilinear, low-pass filtered when it shrinks, and equals Pillow's. For an integer port, values are
 * quantised if the port has a scale, and then rounded half to even and saturated. */
TENON_API tenon_status tenon_image_to_input(const tenon_image *image, const tenon_port *port, void *input,
                                            void *scratch, size_t scratch_bytes, tenon_error *error);

/* The mapping from an input back to the frame that it was made from. Coordinates are continuous: pixel i spans i to
 * i + 1. The frame's x is x[0] * input x + x[1] * input y + x[2], and its y is the same with `y`. */
typedef struct tenon_placement {
    double x[3], y[3];
    uint32_t width, height; /* the frame's */
} tenon_placement;

/* Undoes the crop, the resizing, the padding and the turns of port->preprocess. The pixels may be NULL. */
TENON_API tenon_status tenon_image_placement(const tenon_image *image, const tenon_port *port,
                                             tenon_placement *placement, tenon_error *error);

/* A box is its left, top, right and bottom. The result is in that order too, and is clipped to the frame. The two may
 * be the same array. */
TENON_API void tenon_box_to_frame(const tenon_placement *placement, const float *input_box, float *frame_box);

#ifdef __cplusplus
}
#endif

#endif
