/* Turns a camera's pixels into a model's input. Part of the runtime: it allocates nothing, and gives the same bits on
 * every device. */
#ifndef TENON_IMAGE_H
#define TENON_IMAGE_H

#include "tenon/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tenon_pixel_format {
    /* One byte per channel, in the order of the name. Alpha is ignored. */
    TENON_PIXELS_RGB = 0,
    TENON_PIXELS_BGR = 1,
    TENON_PIXELS_RGBA = 2,
    TENON_PIXELS_BGRA = 3,
    TENON_PIXELS_GREY = 4,
    /* YUV, by BT.601 with a limited range, gives the colours of OpenCV's cvtColor. The width is even. With several
     * planes the height is even too, and each U and V serves a square of four pixels. */
    TENON_PIXELS_NV12 = 5,  /* a plane of Y, and then one of U V pairs with the same stride */
    TENON_PIXELS_NV21 = 6,  /* the same with V first */
    TENON_PIXELS_I420 = 7,  /* a plane of Y, and then one of U and one of V with half its stride */
    TENON_PIXELS_YUYV = 8,  /* Y U Y V for each two pixels of a row */
    TENON_PIXELS_PLANES = 9 /* see tenon_image_of_planes */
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

enum {
    TENON_MATRIX_BT601 = 0, /* usual for webcams and JPEG */
    TENON_MATRIX_BT709 = 1  /* usual for HD video */
};

/* A frame whose planes lie apart, or have strides of their own, or whose YUV stands for other colours. Zero it, and set
 * its struct_size. */
typedef struct tenon_planes {
    size_t struct_size;
    tenon_pixel_format format;
    const uint8_t *starts[3]; /* in the format's order; NULL if a plane follows the one before it */
    size_t strides[3];        /* 0 if the first is dense, or if a later one is as the format says */
    uint32_t matrix;          /* TENON_MATRIX_* */
    uint32_t full_range;      /* 1 if Y spans 0 to 255, and 0 if it spans 16 to 235 */
} tenon_planes;

/* An image that any call takes. Its `pixels` point to `planes`, which must outlive it and may change between calls.
 * Where a call allows NULL pixels, the starts may be NULL. */
TENON_API tenon_image tenon_image_of_planes(const tenon_planes *planes, uint32_t width, uint32_t height);

/* Writes the shape, one number per axis, that this image has as an input; give it to tenon_set_input_shape. The pixels
 * may be NULL. Where the port leaves the height or the width open, the image keeps its size if that is in range, and is
 * otherwise scaled into range, with its aspect ratio as far as the ranges allow. An open batch is 1. */
TENON_API tenon_status tenon_image_shape(const tenon_image *image, const tenon_port *port, int64_t *dims,
                                         tenon_error *error);

/* The scratch memory that tenon_image_to_input needs, at any alignment; 0 if it would refuse the image or the port.
 * It depends on the image's size and format, never on its pixels, which may be NULL here. */
TENON_API size_t tenon_image_scratch_bytes(const tenon_image *image, const tenon_port *port);

/* Applies port->preprocess and writes an array of that shape to `input`, which is aligned for the port's type.
 * Resizing is bilinear, and equals Pillow's or OpenCV's, as the port says. For an integer port, values are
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
