/* The steps whose results are filled as far as a count, and hold zeros after that. The rules of steps.h apply. */
#ifndef TN_FORMAT_DETECTION_STEPS_H
#define TN_FORMAT_DETECTION_STEPS_H

#include "runtime/format/steps.h"

/* Non-maximum suppression, as compiler/graph/ops.h defines it. `floor` and `final_scores` may be absent. */
typedef struct tn_suppress_step {
    tn_step step;
    uint32_t batch, classes, box_count, room;
    float sigma;
    tn_ref boxes, scores;
    tn_ref most, overlap, floor; /* one number each; the first is int64 */
    tn_ref rows, count;          /* int64 */
    tn_ref final_scores;
} tn_suppress_step;

/* Copies the first `count`, an int64, of each line, with no gaps between them. `inner` counts bytes. */
typedef struct tn_trim_step {
    tn_step step;
    tn_lines lines;
    tn_ref x, count, y;
} tn_trim_step;

#endif
