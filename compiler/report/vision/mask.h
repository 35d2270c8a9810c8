/* Finds a semantic segmenter's output, and turns it into a class for each pixel.
 *
 * No file says that a model is a segmenter, so this goes first by shapes and then by values. */
#ifndef TN_VISION_MASK_H
#define TN_VISION_MASK_H

#include "tenon/image.h"

#include <stdbool.h>

/* What a pixel has if it lies outside the mask, or is not to be scored. Classes lie below it. */
#define TN_NO_CLASS 255

typedef struct tn_segmenter {
    const tenon_port *port;
    size_t output;                     /* the port's index */
    uint32_t row_axis, image_row_axis; /* the columns' axis follows each */
    int64_t channels;
    bool channels_first, shaped_like_image, shaped_like_features;
    const struct tn_segmenter *leader; /* if set, its values decide how one channel is read */
    const void *scores;                /* the output that the last mask was made from, unless it holds class numbers */

    /* Of all the values that became masks so far. */
    double low, high;
    uint64_t values, small, undecided; /* all, those from 0 to 1, and those well between */
    bool has_fractions, has_other_sums;
} tn_segmenter;

typedef struct tn_mask {
    uint8_t *classes; /* row by row */
    size_t width, height;
    double across, down; /* its cells to one of the input's pixels */
} tn_mask;

/* Of an input of rank 3 or 4, by its preprocessing or else by its shape. */
uint32_t tn_image_row_axis(const tenon_port *image);

/* True if the output is one map with up to 255 channels, first or last, and the height and width of the `image` input
 * divided by 1, 2, 4, 8 or 16. */
bool tn_start_segmenter(tn_segmenter *segmenter, const tenon_port *output, const tenon_port *image);

/* The same for a model's first such output. False if it has boxes, or such maps of several sizes, as a detector's heads
 * and a backbone's stages are. A smaller map with a multiple of 32 channels is taken for a backbone's features. */
bool tn_find_segmenter(tn_segmenter *segmenter, const tenon_model *model, const tenon_port *image);

/* The room that a mask's classes need. */
size_t tn_mask_bytes(const tn_segmenter *segmenter);

/* The shapes are the input's and the output's in this run; of a batch, the first is taken. Of several channels, the
 * highest wins. One channel holds class numbers while all its values are whole. Otherwise class 1 is what lies above
 * 0.5 while all values are probabilities, and else above 0. */
void tn_make_mask(tn_segmenter *segmenter, const int64_t *image_dims, const int64_t *dims, const void *data,
                  tn_mask *mask);

/* Whether the values so far are a segmenter's, unlike those of a picture, a depth map, heat maps or features. They are
 * class numbers; probabilities that sum to 1, or in one channel lie mostly near 0 or 1; or logits, which reach well
 * below 0 and do not crowd between 0 and 1. With an image's three channels, logits must also pass the 3 that a
 * normalised picture stays within. */
bool tn_values_suit_masks(const tn_segmenter *segmenter);

/* The class at a pixel of the frame, or TN_NO_CLASS if the model did not see that pixel. */
uint8_t tn_class_at(const tn_mask *mask, const tenon_placement *placement, uint32_t x, uint32_t y);

/* The same for the segmenter's last mask, but from scores that are interpolated bilinearly, as for published figures.
 * The model must not have run since. */
uint8_t tn_interpolated_class_at(const tn_segmenter *segmenter, const tn_mask *mask, const tenon_placement *placement,
                                 uint32_t x, uint32_t y);

#endif
