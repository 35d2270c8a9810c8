/* What the files of this folder share. */
#ifndef TN_DECODE_PLAN_H
#define TN_DECODE_PLAN_H

#include "compiler/transform/decode/decode.h"

#define TN_BOXES_OUTPUT "detections"
#define TN_EXTRAS_OUTPUT "detection_extras"
#define TN_FINEST_STRIDE 8 /* of a YOLO's usual grids */

typedef enum tn_head_kind {
    TN_HEAD_YOLOV5,     /* rows of a centre, a size, an objectness and each class's score */
    TN_HEAD_YOLOX,      /* the same, but as offsets from a grid's cells and as logarithms */
    TN_HEAD_YOLOV8,     /* columns of a centre, a size and each class's score */
    TN_HEAD_END_TO_END, /* rows of corners, a score and a class */
    TN_HEAD_RTDETR,     /* rows of a centre and a size as fractions, and the scores or else a score and a class */
    TN_HEAD_DETR,       /* such boxes, and apart from them logits whose last class is "no object" */
    TN_HEAD_EITHER,     /* YOLOv8's or an end-to-end one, as the model turns out to have */
    TN_HEAD_NONE        /* a model that has no boxes, but its own preprocessing */
} tn_head_kind;

typedef struct tn_decoder {
    const char *name;
    tn_head_kind kind;
    float max_iou; /* 0 if it needs no suppression */
    tn_preprocess_request images;
} tn_decoder;

typedef struct tn_decoding {
    tn_head_kind kind;
    tn_box_rules rules;
    int64_t max_boxes;
    int64_t height, width;   /* of the image input; 0 if there is none */
    size_t head, logits;     /* indices of outputs, which are equal unless the logits are apart */
    bool is_transposed;      /* the head has a column for each box */
    bool is_ranked;          /* a row has one score and its class, and not a score for each class */
    int64_t classes, extras; /* how many numbers a box has for its scores, and after them for a mask or keypoints */
    int64_t coarsest_stride; /* of YOLOX's grids; 0 if the model applies them itself */
} tn_decoding;

/* ---- decoders.c ---- */

const tn_decoder *tn_find_decoder(const char *name); /* NULL if there is none */
const tn_decoder *tn_decoder_of(tn_head_kind kind);

/* Whether that field of Ultralytics' metadata starts with the word. */
bool tn_ultralytics_says(const tn_graph *graph, const char *field, const char *word);

/* ---- heads.c ---- */

/* Finds the heads among the outputs, and fails if they do not suit the decoder. Without one, it goes by the metadata.
 */
tenon_status tn_read_heads(tn_graph *graph, const tn_decoder **decoder, tn_decoding *d, tenon_error *error);

/* ---- coco.c ---- */

#define TN_COCO_CLASSES 80
extern const char *const tn_coco_names[TN_COCO_CLASSES];

#endif
