/* Turns what a user says about preprocessing into a tenon_preprocess for one input. */
#ifndef TN_DATA_PREPROCESS_H
#define TN_DATA_PREPROCESS_H

#include "tenon/runtime.h"

#include <stdbool.h>

typedef enum tn_image_layout {
    TN_IMAGE_LAYOUT_FROM_SHAPE,
    TN_IMAGE_CHANNELS_FIRST,
    TN_IMAGE_CHANNELS_LAST
} tn_image_layout;

/* Zero is the default of every field. */
typedef struct tn_preprocess_request {
    const char *method;      /* "kneron", "tensorflow", "yolo", "pytorch", "caffe"...; or NULL, and: */
    const float *mean, *std; /* three numbers each, in RGB order; NULL means 0 and 1 */
    const char *color;       /* "rgb", "bgr", or "grey" ("gray", "l"); by default from the method and the shape */
    tn_image_layout layout;
    uint32_t fit, quarter_turns, crop_x, crop_y, crop_width, crop_height; /* as in tenon_preprocess */
    uint32_t filter, shorter_side;                                        /* likewise */
    const float *pad_color;                           /* red, green and blue, from 0 to 255; NULL means black */
    bool has_fit, has_filter, has_rotation, has_crop; /* so that a default of 0 does not pass for a choice */
} tn_preprocess_request;

/* Whether it says what a pixel becomes, without which no image is accepted. */
static inline bool tn_has_scaling(const tn_preprocess_request *request)
{
    return request->method || request->mean || request->std;
}

/* Whether it says anything else. */
bool tn_has_geometry(const tn_preprocess_request *request);

/* Whether it leaves each pixel's level as it is. */
bool tn_keeps_pixels(const tn_preprocess_request *request);

static inline bool tn_pads(const tn_preprocess_request *request)
{
    return request->fit == TENON_FIT_PAD_END || request->fit == TENON_FIT_PAD_CENTER;
}

/* Whether it changes parts of the preprocessing that a file holds. A new scaling replaces the whole instead, except
 * for a detector, which would lose its padding. */
bool tn_amends_stored(const tn_preprocess_request *request, bool is_detector);

/* The request, with all that it leaves open taken from `stored`. It may point into `numbers`. */
tn_preprocess_request tn_amend_preprocess(tn_preprocess_request request, const tenon_preprocess *stored,
                                          float numbers[3][3]);

/* Reads the port's name, dtype, rank, dims and scale. Names may be in any letter case. */
tenon_status tn_resolve_preprocess(const tn_preprocess_request *request, const tenon_port *port,
                                   tenon_preprocess *preprocess, tenon_error *error);

#endif
