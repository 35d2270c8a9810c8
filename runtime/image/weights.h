/* The source pixels that each result of bilinear resizing depends on, and their weights. Positions count from the first
 * result that appears on the canvas. */
#ifndef TN_IMAGE_WEIGHTS_H
#define TN_IMAGE_WEIGHTS_H

#include "runtime/image/layout.h"

#include <stdbool.h>

typedef struct tn_pixel_span {
    size_t start, count;
} tn_pixel_span;

/* Pillow's result i is the mean of the pixels around (i + 0.5) * scale, weighted by a triangle whose half width is
 * max(scale, 1). Without `weights`, the span may end in pixels whose weight is 0. */
tn_pixel_span tn_filter_weights(const tn_image_axis *axis, size_t position, int32_t *weights);

/* At least the count of any of those spans. */
size_t tn_most_filter_taps(const tn_image_axis *axis);

/* OpenCV's result blends the two pixels around that point. */
typedef struct tn_blend {
    size_t pixels[2];
    int16_t weights[2];
} tn_blend;

/* At an edge the two pixels are the same. Along a row the first then has the whole weight, but along a column each
 * keeps its own, which rounds differently. */
tn_blend tn_blend_weights(const tn_image_axis *axis, size_t position, bool is_along_row);

#endif
