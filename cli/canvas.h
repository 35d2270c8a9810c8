/* Draws boxes, names and masks on a copy of an image. Whatever lies outside it is left out. */
#ifndef CLI_CANVAS_H
#define CLI_CANVAS_H

#include "cli/boxes.h"
#include "cli/lettering.h"
#include "compiler/report/vision/mask.h"

typedef struct canvas {
    tenon_image image;
    uint8_t *pixels;    /* the image's, which the caller frees even after a failure */
    lettering *letters; /* may be NULL */
    int line_width, text_height;
} canvas;

/* The image is dense RGB. */
tenon_status start_canvas(canvas *c, const tenon_image *image, lettering *letters, tenon_error *error);

/* If a `segmenter` made the mask, its class 0 is left as the background. */
void tint_mask(canvas *c, const tn_segmenter *segmenter, const tn_mask *mask, const tenon_placement *placement);
void draw_outline(canvas *c, const box *b);
void draw_caption(canvas *c, const box *b);
void draw_legend(canvas *c, size_t line, size_t class_number, const char *name); /* `name` may be NULL */

#endif
