/* Non-maximum suppression, alone and as the end of an SSD. The data do not decide their shapes: spare rows are zeros.
 */
#include "compiler/import/tflite/flexbuffer.h"
#include "compiler/import/tflite/operators.h"

#include <float.h>
#include <math.h>

#define USUAL_DETECTIONS_PER_CLASS 100

/* The first `count` rows of x, then zeros up to `size` rows. */
static tn_value *fixed_rows(tn_builder *b, tn_value *x, tn_value *count, int64_t size)
{
    x = tn_zero_unless(b, tn_below_count(b, x, 0, count), x);
    return tn_resize_axis(b, x, 0, size, NULL);
}

/* The variant says whether it is V5, which has a sigma and also gives the scores. */
tn_value *tn_tflite_non_max_suppression(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    int64_t size = 0;
    double sigma = 0;
    if (!tn_read_size(b, op->in[2], "max_output_size", &size) ||
        (op->variant && !tn_require_real(b, op->in[5], "soft_nms_sigma", &sigma)))
        return NULL;
    if (tn_most(size) < 0 || tn_least(size) > INT32_MAX || !(sigma >= 0) ||
        op->outputs.count != 2U + (size_t)op->variant)
        return tn_reject(b, "its max_output_size, soft_nms_sigma or number of outputs is invalid");
    /* Here an overlap that equals the threshold suppresses, so 0 leaves one box. The factor gives the float below. */
    tn_value *overlap = tn_with_scalar(b, TN_FN_MUL, op->in[3], 1 - FLT_EPSILON / 2);
    tn_value *most =
        tn_select(b, tn_with_scalar(b, TN_FN_EQUAL, overlap, 0), tn_size_scalar(b, TENON_INT64, tn_size_min(size, 1)),
                  tn_size_scalar(b, TENON_INT64, size));
    tn_value *scores = tn_unsqueeze(b, tn_unsqueeze(b, op->in[1], 0), 0);
    tn_selected_boxes found =
        tn_suppress(b, (tn_value *[]){tn_unsqueeze(b, op->in[0], 0), scores, most, overlap, op->in[4]}, (float)sigma);
    if (op->variant)
        op->out[1] = fixed_rows(b, found.scores, found.count, size);
    op->out[1 + op->variant] = tn_cast(b, found.count, TENON_INT32);
    return tn_resize_axis(b, tn_cast(b, tn_take(b, found.rows, 1, 2), TENON_INT32), 0, size, NULL);
}

/* ---- TFLite_Detection_PostProcess ---- */

typedef struct detector {
    tn_builder *b;
    tn_flat_vector options;
    int64_t classes, detections, classes_per_detection;
    tn_value *boxes, *scores; /* [anchors, 4] and [anchors, classes] */
} detector;

/* One entry per detection, and for the first two a column per class that it is given. */
typedef struct detections {
    tn_value *classes, *scores, *anchors, *count;
} detections;

static double read_option(const detector *d, const char *key, double absent, double low, double high)
{
    double number = tn_flex_number(d->options, key, absent);
    if (number >= low && number <= high)
        return number;
    tn_reject(d->b, "its option %s is missing or out of range", key);
    return low;
}

static tn_value *scale_pair(const detector *d, const char *first, const char *second)
{
    float scales[] = {(float)read_option(d, first, NAN, FLT_MIN, FLT_MAX),
                      (float)read_option(d, second, NAN, FLT_MIN, FLT_MAX)};
    return tn_constant(d->b, TENON_FLOAT32, TN_SHAPE(2), scales);
}

/* Unlike other quantised constants of a float operator, these are never signed weights labelled uint8. */
static tn_value *read_anchors(const tn_tflite_op *op)
{
    const tn_tflite_tensor *tensor = tn_tflite_input(op, 2);
    if (!tn_tflite_is_quantized(tensor))
        return op->in[2];
    return tn_expand_from_grid(op->b, tensor->value, tn_tflite_grid(op->b, tensor, &op->in[2]->type.shape));
}

/* Encodings and anchors are y, x, height, width. Any further columns of the encodings are key points. */
static tn_value *decode_boxes(const detector *d, tn_value *encodings, tn_value *anchors)
{
    tn_builder *b = d->b;
    tn_value *sizes = tn_narrow(b, anchors, 1, 2, 2);
    tn_value *shifts = tn_div(b, tn_narrow(b, encodings, 1, 0, 2), scale_pair(d, "y_scale", "x_scale"));
    tn_value *growth = tn_div(b, tn_narrow(b, encodings, 1, 2, 2), scale_pair(d, "h_scale", "w_scale"));
    tn_value *centers = tn_add(b, tn_mul(b, shifts, sizes), tn_narrow(b, anchors, 1, 0, 2));
    tn_value *halves = tn_mul(b, tn_unary(b, TN_FN_EXP, growth), tn_with_scalar(b, TN_FN_MUL, sizes, 0.5));
    return tn_concat(b, (tn_value *[]){tn_sub(b, centers, halves), tn_add(b, centers, halves)}, 2, 1);
}

/* `scores` is [anchors, any number of classes]. */
static tn_selected_boxes select_boxes(const detector *d, tn_value *scores, double most)
{
    tn_builder *b = d->b;
    /* A score that equals the threshold counts. Kernels may take subnormal numbers for 0. */
    float least = (float)read_option(d, "nms_score_threshold", 0, -INFINITY, INFINITY);
    tn_value *inputs[] = {
        tn_unsqueeze(b, d->boxes, 0),
        tn_unsqueeze(b, tn_transpose(b, scores, TN_SHAPE(1, 0)), 0),
        tn_scalar(b, TENON_INT64, most),
        tn_scalar(b, TENON_FLOAT32, read_option(d, "nms_iou_threshold", NAN, FLT_MIN, 1)),
        tn_scalar(b, TENON_FLOAT32, fabsf(least) <= FLT_MIN ? -FLT_MIN : nextafterf(least, -INFINITY)),
    };
    return tn_suppress(b, inputs, 0);
}

/* Each anchor competes with its best score, and then reports its best classes. */
static detections detect_fast(const detector *d)
{
    tn_builder *b = d->b;
    tn_value *best = tn_reduce(b, TN_REDUCE_MAX, d->scores, 1U << 1, true);
    tn_selected_boxes found = select_boxes(d, best, (double)d->detections);
    detections result = {.anchors = tn_take(b, found.rows, 1, 2), .count = found.count};
    int64_t reported = d->classes_per_detection < d->classes ? d->classes_per_detection : d->classes;
    result.scores = tn_top_k(b, tn_gather(b, d->scores, result.anchors, 0), 1, reported, true, &result.classes);
    return result;
}

/* Each class is suppressed by itself, and the best of all remain. */
static detections detect_regular(const detector *d)
{
    tn_builder *b = d->b;
    double per_class = read_option(d, "detections_per_class", USUAL_DETECTIONS_PER_CLASS, 1, INT32_MAX);
    tn_selected_boxes found = select_boxes(d, d->scores, fmin(per_class, (double)d->detections));
    if (!found.scores)
        return (detections){0};
    int64_t capacity = found.scores->type.shape.dims[0], kept = tn_size_min(capacity, d->detections);
    tn_value *scores = tn_select(b, tn_below_count(b, found.scores, 0, found.count), found.scores,
                                 tn_scalar(b, TENON_FLOAT32, -INFINITY));
    tn_value *order = NULL;
    scores = tn_top_k(b, scores, 0, kept, true, &order);
    tn_value *rows = tn_gather(b, found.rows, order, 0);
    return (detections){tn_narrow(b, rows, 1, 1, 1), tn_unsqueeze(b, scores, 1), tn_take(b, rows, 1, 2),
                        tn_with_scalar(b, TN_FN_MIN, found.count, (double)d->detections)};
}

/* [detections, classes, ...] as [1, places, ...], where each detection has `stride` places. */
static tn_value *lay_out(const detector *d, tn_value *x, tn_value *count, int64_t stride)
{
    tn_builder *b = d->b;
    x = tn_resize_axis(b, fixed_rows(b, x, count, d->detections), 1, stride, NULL);
    if (!x)
        return NULL;
    tn_shape shape = x->type.shape;
    shape.dims[0] = 1;
    shape.dims[1] = d->detections * stride;
    return tn_resize_axis(b, tn_reshape(b, x, shape), 1, d->detections * d->classes_per_detection, NULL);
}

tn_value *tn_tflite_detection_postprocess(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    detector d = {.b = b, .options = tn_flat_array(op->table, TN_TFLITE_CUSTOM_OPTIONS, 1)};
    d.classes = (int64_t)read_option(&d, "num_classes", NAN, 1, INT32_MAX);
    d.detections = (int64_t)read_option(&d, "max_detections", NAN, 1, INT32_MAX);
    d.classes_per_detection = (int64_t)read_option(&d, "max_classes_per_detection", NAN, 1, INT32_MAX);
    bool regular = read_option(&d, "use_regular_nms", 0, -INFINITY, INFINITY) != 0;
    if (b->status != TENON_OK || !tn_tflite_require_rank(b, op->in[0], 3, "the boxes") ||
        !tn_tflite_require_rank(b, op->in[1], 3, "the scores") ||
        !tn_tflite_require_rank(b, op->in[2], 2, "the anchors") ||
        !tn_require_fixed(b, op->in[1]->type.shape.dims[2], "the number of classes"))
        return NULL;
    int64_t background = op->in[1]->type.shape.dims[2] - d.classes;
    if (background < 0 || background > 1 || op->outputs.count != 4)
        return tn_reject(b, "it needs 4 outputs, and a score for each class with at most one for the background");
    d.boxes = decode_boxes(&d, tn_squeeze(b, op->in[0], 0), read_anchors(op));
    d.scores = tn_narrow(b, tn_squeeze(b, op->in[1], 0), 1, background, d.classes);

    detections found = regular ? detect_regular(&d) : detect_fast(&d);
    if (!found.scores)
        return NULL;
    int64_t stride = regular ? 1 : d.classes_per_detection;
    op->out[1] = lay_out(&d, tn_cast(b, found.classes, TENON_FLOAT32), found.count, stride);
    op->out[2] = lay_out(&d, found.scores, found.count, stride);
    op->out[3] = tn_reshape(b, tn_cast(b, found.count, TENON_FLOAT32), TN_SHAPE(1));
    tn_value *boxes = tn_unsqueeze(b, tn_gather(b, d.boxes, found.anchors, 0), 1);
    return lay_out(&d, tn_repeat(b, boxes, 1, found.scores->type.shape.dims[1]), found.count, stride);
}
