/* The right boxes for each image, from YOLO's text files or COCO's JSON. Errors name the file. */
#ifndef TN_SIMULATE_BOX_LABELS_H
#define TN_SIMULATE_BOX_LABELS_H

#include "compiler/report/simulate/boxes.h"
#include "compiler/report/simulate/class_numbers.h"
#include "compiler/report/simulate/label_index.h"

/* Start it zeroed but for the first four fields. */
typedef struct tn_box_labels {
    tn_label_index index;
    tn_model_classes classes; /* their count is 0 if it is not known */
    const tenon_limits *limits;
    tn_notes *notes;

    tn_class_names listed;  /* the labels' own classes; none if they do not list them */
    const int64_t *numbers; /* the model's class for each of those, or -1; NULL if their numbers are the model's */
    bool by_sorted_id;      /* which is right only if the model has just those classes */
    size_t rescaled;        /* images that have another size than the labels say */
} tn_box_labels;

/* The image whose boxes are wanted. */
typedef struct tn_labelled_image {
    const void *labels; /* from the index */
    const char *name;
    double width, height;
    uint32_t place; /* in the order that breaks ties; the labels may set another */
} tn_labelled_image;

/* yolo_labels.c and coco_labels.c. The boxes are in the image's pixels and the model's classes, and lie in `scratch`.
 */
tenon_status tn_open_yolo_labels(tn_box_labels *labels, tenon_error *error);
tenon_status tn_open_coco_labels(tn_box_labels *labels, tenon_error *error);
tenon_status tn_read_yolo_boxes(tn_box_labels *labels, tn_labelled_image *image, tn_arena *scratch, tn_boxes *boxes,
                                tenon_error *error);
tenon_status tn_read_coco_boxes(tn_box_labels *labels, tn_labelled_image *image, tn_arena *scratch, tn_boxes *boxes,
                                tenon_error *error);

#endif
