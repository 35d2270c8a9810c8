/* Mean average precision, as COCO defines it for boxes of all sizes. */
#ifndef TN_SIMULATE_PRECISION_H
#define TN_SIMULATE_PRECISION_H

#include "compiler/base/buffer.h"
#include "compiler/report/simulate/boxes.h"

/* Start it zeroed. It keeps 16 bytes for each box. */
typedef struct tn_precision {
    tn_buffer verdicts, classes;
} tn_precision;

/* Adds one image. Among equal scores, the image with the lower `place` comes first. */
tenon_status tn_judge_boxes(tn_precision *precision, tn_boxes found, tn_boxes labelled, uint32_t place,
                            tenon_error *error);

/* From 0 to 100, over IoU from 0.5 to 0.95, and at 0.5. False if no class had a labelled box. */
bool tn_mean_precision(tn_precision *precision, double *map, double *map50);

void tn_free_precision(tn_precision *precision);

#endif
