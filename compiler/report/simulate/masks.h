/* Compares a segmenter's masks with each other, and with labelled ones. */
#ifndef TN_SIMULATE_MASKS_H
#define TN_SIMULATE_MASKS_H

#include "compiler/report/vision/mask.h"

/* Pixels by class, over all samples. Start it zeroed. */
typedef struct tn_overlap {
    uint64_t shared[TN_NO_CLASS], either[TN_NO_CLASS];
} tn_overlap;

static inline void tn_count_pixel(tn_overlap *overlap, uint8_t a, uint8_t b)
{
    if (a == TN_NO_CLASS || b == TN_NO_CLASS)
        return;
    overlap->either[a]++;
    (a == b ? overlap->shared : overlap->either)[b]++;
}

/* Over the classes that either side has; NaN if there are none. */
double tn_mean_iou(const tn_overlap *overlap);

/* Gives TN_NO_CLASS to the cells of two like masks that lie outside the frame, and returns how many are left. */
size_t tn_blank_padding(tn_mask both[2], const tenon_placement *placement);

/* Start it zeroed but for the first two fields. */
typedef struct tn_mask_reader {
    int64_t offset; /* added to every label */
    const tenon_limits *limits;
    bool has_ones;    /* a mask for two classes had the value 1, so 255 is not the second */
    size_t bright;    /* the masks in which 255 was taken for the second of two classes */
    bool has_objects; /* a pixel had a class but 0 */
} tn_mask_reader;

/* Reads a PNG file as the model's classes. Free mask->classes, even after a failure. Errors name the file. */
tenon_status tn_read_mask(tn_mask_reader *reader, const char *path, int64_t class_count, tn_mask *mask,
                          tenon_error *error);

#endif
