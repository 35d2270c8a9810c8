/* A detector's boxes, and how far two models agree on them. */
#ifndef TN_SIMULATE_BOXES_H
#define TN_SIMULATE_BOXES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_MAX_BOX_CLASSES 65536
#define TN_MATCHING_IOU 0.5

typedef struct tn_box {
    double left, top, width, height;
    float score;
    uint32_t class_number; /* below TN_MAX_BOX_CLASSES */
    bool is_crowd;         /* a label for many objects, which a model is neither right nor wrong to find */
    uint16_t taken;        /* room for the functions that pair boxes: a bit for each way in which this has a partner */
} tn_box;

/* A model's come with the highest score first. */
typedef struct tn_boxes {
    tn_box *items;
    size_t count;
} tn_boxes;

/* Intersection over union. With a crowd, it is the share of `box` that lies inside. */
double tn_box_iou(const tn_box *box, const tn_box *other);

/* The first boxes, whose scores reach `least`. */
tn_boxes tn_boxes_from(tn_boxes boxes, float least);

/* Each box weighs its score less the threshold, so one that only just crosses that hardly counts. */
typedef struct tn_box_agreement {
    size_t pairs;
    double weight, paired_weight;
    double change; /* the sum of each box's weight times (1 - IoU)^2, so that many slight moves count little */
} tn_box_agreement;

/* Gives each original box in turn the free quantised one of its class that overlaps it most, by TN_MATCHING_IOU at
 * least. Sets `taken` in both. */
tn_box_agreement tn_pair_boxes(tn_boxes original, tn_boxes quantized, float min_score);

#endif
