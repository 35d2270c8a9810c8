/* Colour conversion and bilinear resizing, a row at a time.
 *
 * Along each axis, result i is the mean of the source pixels around (i + 0.5) * scale, weighted by a triangle whose
 * half width is max(scale, 1). Weights have 22 fraction bits. The first axis is rounded to 8 bits before the second
 * is resized. These rules, and which axis goes first, are Pillow 13's, so the results are too. */
#ifndef TN_IMAGE_RESIZE_H
#define TN_IMAGE_RESIZE_H

#include "runtime/image/layout.h"

#include <stdbool.h>

typedef struct tn_resizer {
    /* Set by the caller. */
    const uint8_t *pixels;
    size_t stride, pixel_bytes;
    tn_image_axis x, y;
    uint32_t filter;
    size_t channel_offsets[3]; /* in a source pixel: of the result's channels, or of red, green and blue for grey */
    size_t channels;

    /* Set by tn_resizer_plan. */
    size_t width, source_left, source_width; /* the columns of the result, and those of the source that they need */
    size_t row_taps, column_taps;            /* at least the source pixels that one result depends on */
    size_t source_pitch, ring_pitch, pitch;  /* bytes per channel in `planes`, a row of `ring`, and `result` */
    bool columns_first;

    /* Set by tn_resizer_start; the arrays are in scratch memory. */
    int32_t *row_starts;  /* each result column's first source pixel */
    int16_t *row_weights; /* and its row_taps weights, as pairs */
    size_t used_row_taps; /* later weights are 0 in every column */
    uint8_t *planes;      /* a row of the source's width, with its channels apart */
    int16_t *line;        /* one of those channels, as pairs */
    uint8_t *ring;        /* source row y is number y % column_taps; already resized unless columns_first */
    size_t rows_read;
    int32_t *weights;
    uint32_t *sums;
    uint8_t *result;
} tn_resizer;

/* Gives the scratch bytes that the resizer needs, at any alignment. */
uint64_t tn_resizer_plan(tn_resizer *resizer);
void tn_resizer_start(tn_resizer *resizer, void *scratch);

/* Row y of the result, with its channels `pitch` bytes apart. Ask for rows from the top down. */
const uint8_t *tn_resizer_row(tn_resizer *resizer, size_t y);

#endif
