/* Bilinear resizing, a row at a time. Only the part that appears on the canvas is computed.
 *
 * With Pillow's filter, the first axis is rounded to 8 bits before the second is resized, and Pillow 13's rule says
 * which goes first. With OpenCV's, each row goes first and keeps 15 bits. OpenCV averages squares of four when it
 * halves both sides, which gives the same bits. */
#ifndef TN_IMAGE_RESIZE_H
#define TN_IMAGE_RESIZE_H

#include "runtime/image/frame.h"
#include "runtime/image/layout.h"

/* Hands out aligned parts of some memory, or only counts them if it is NULL. */
typedef struct tn_image_scratch {
    uint8_t *memory;
    uint64_t used;
} tn_image_scratch;

#define TN_IMAGE_ALIGNMENT 32

void *tn_take_image_scratch(tn_image_scratch *scratch, uint64_t count, size_t item_bytes);

typedef struct tn_resizer {
    const tn_image_layout *layout;
    tn_frame_reader reader;
    tn_row_taps taps;
    bool columns_first;
    size_t words; /* of a row, as it is resized along the columns */

    /* Source row y is kept in slot y % slots. Unless columns_first, it has been resized along its length. */
    size_t slots, slot_words;
    uint32_t *ring;
    const uint8_t **slot_rows; /* where each row lies, which may be in the frame */
    size_t *slot_ends;         /* one more than its y */

    uint32_t *line; /* a row of the source's width */
    const uint8_t **tap_rows;
    int32_t *weights;
    uint32_t *result;
} tn_resizer;

/* The layout and the frame must outlive the resizer. */
void tn_plan_resizer(tn_resizer *resizer, const tn_image_layout *layout, const tn_frame *frame,
                     tn_image_scratch *scratch);

/* The scratch memory must be zeros. */
void tn_start_resizer(tn_resizer *resizer, const tn_pixel_kernels *kernels);

/* The pixels of row y. Asking from the top down reads each source row once. */
const uint32_t *tn_resize_row(tn_resizer *resizer, size_t y);

#endif
