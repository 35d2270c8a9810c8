/* Where an image lands in an input. The canvas is the input before its quarter turns, so it is upright. */
#ifndef TN_IMAGE_LAYOUT_H
#define TN_IMAGE_LAYOUT_H

#include "tenon/image.h"

/* Along one axis, `source` pixels of the image, from `source_start`, are resized to `resized`. Of those, `count` pixels
 * from `first` appear on the canvas, at `offset`. */
typedef struct tn_image_axis {
    size_t source_start, source;
    uint64_t resized, first;
    size_t count, offset, canvas;
} tn_image_axis;

typedef struct tn_image_layout {
    tenon_preprocess steps; /* the port's, with zeros for the fields that an older caller lacks */
    size_t channels;
    int64_t dims[4];
    tn_image_axis x, y;
} tn_image_layout;

/* Checks the port and the image's size. */
tenon_status tn_lay_out_image(const tenon_image *image, const tenon_port *port, tn_image_layout *layout,
                              tenon_error *error);

#endif
