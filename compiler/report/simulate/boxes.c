#include "compiler/report/simulate/boxes.h"

#include <math.h>

double tn_box_iou(const tn_box *box, const tn_box *other)
{
    double width = fmin(box->left + box->width, other->left + other->width) - fmax(box->left, other->left);
    double height = fmin(box->top + box->height, other->top + other->height) - fmax(box->top, other->top);
    if (!(width > 0 && height > 0))
        return 0;
    double shared = width * height, area = box->width * box->height;
    return shared / (other->is_crowd ? area : area + other->width * other->height - shared);
}

tn_boxes tn_boxes_from(tn_boxes boxes, float least)
{
    while (boxes.count && boxes.items[boxes.count - 1].score < least)
        boxes.count--;
    return boxes;
}

/* A box that was clipped to nothing overlaps no other, not even its equal. */
static double likeness(const tn_box *a, const tn_box *b)
{
    bool equal = a->left == b->left && a->top == b->top && a->width == b->width && a->height == b->height;
    return equal ? 1 : tn_box_iou(a, b);
}

tn_box_agreement tn_pair_boxes(tn_boxes original, tn_boxes quantized, float min_score)
{
    tn_box_agreement result = {0};
    for (tn_box *other = quantized.items; other < quantized.items + quantized.count; other++)
        other->taken = 0;
    for (tn_box *box = original.items; box < original.items + original.count; box++) {
        tn_box *partner = NULL;
        double best = 0, weight = box->score - min_score;
        for (tn_box *other = quantized.items; other < quantized.items + quantized.count; other++) {
            double iou = other->taken || other->class_number != box->class_number ? 0 : likeness(box, other);
            if (iou >= TN_MATCHING_IOU && iou > best) {
                best = iou;
                partner = other;
            }
        }
        box->taken = partner != NULL;
        if (partner) {
            partner->taken = 1;
            weight += partner->score - min_score;
            result.paired_weight += weight;
            result.pairs++;
        }
        result.weight += weight;
        result.change += weight * (1 - best) * (1 - best);
    }
    for (const tn_box *other = quantized.items; other < quantized.items + quantized.count; other++) {
        double weight = other->taken ? 0 : other->score - min_score;
        result.weight += weight;
        result.change += weight;
    }
    return result;
}
