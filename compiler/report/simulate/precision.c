#include "compiler/report/simulate/precision.h"

#include <stdlib.h>

enum {
    THRESHOLDS = 10,
    RECALLS = 101,
    MOST_PER_CLASS = 100 /* in one image */
};

/* What became of one box. The masks have a bit for each threshold of IoU. */
typedef struct verdict {
    float score;
    uint32_t place;
    uint16_t class_number, rank; /* within its image and class */
    uint16_t right, in_crowd;
} verdict;

typedef struct class_tally {
    uint64_t labelled;
    uint16_t in_this_image;
} class_tally;

static class_tally *tally_of(tn_precision *p, size_t class_number)
{
    size_t needed = (class_number + 1) * sizeof(class_tally);
    if (needed > p->classes.size && !tn_buffer_extend(&p->classes, needed - p->classes.size))
        return NULL;
    return (class_tally *)p->classes.data + class_number;
}

/* At each threshold, the box takes the free label that it overlaps most, and the last of equal ones. The thresholds are
 * rounded as NumPy's linspace rounds them, since an IoU may be exactly 0.75. */
static void match(const tn_box *box, tn_boxes labelled, verdict *v)
{
    tn_box *partners[THRESHOLDS] = {0};
    double least[THRESHOLDS], best[THRESHOLDS];
    for (int t = 0; t < THRESHOLDS; t++)
        least[t] = best[t] = t * ((0.95 - 0.5) / (THRESHOLDS - 1)) + 0.5;
    for (tn_box *label = labelled.items; label < labelled.items + labelled.count; label++) {
        double iou = label->class_number == box->class_number ? tn_box_iou(box, label) : 0;
        for (int t = 0; t < THRESHOLDS && iou >= least[t]; t++) {
            if (label->is_crowd) {
                v->in_crowd |= 1U << t;
            } else if (!(label->taken >> t & 1) && iou >= best[t]) {
                best[t] = iou;
                partners[t] = label;
            }
        }
    }
    for (int t = 0; t < THRESHOLDS; t++) {
        if (partners[t]) {
            partners[t]->taken |= 1U << t;
            v->right |= 1U << t;
        }
    }
}

tenon_status tn_judge_boxes(tn_precision *precision, tn_boxes found, tn_boxes labelled, uint32_t place,
                            tenon_error *error)
{
    for (size_t i = 0; i < labelled.count; i++) {
        class_tally *tally = tally_of(precision, labelled.items[i].class_number);
        if (!tally)
            return tn_out_of_memory(error);
        tally->labelled += !labelled.items[i].is_crowd;
        labelled.items[i].taken = 0;
    }
    for (const tn_box *box = found.items; box < found.items + found.count; box++) {
        class_tally *tally = tally_of(precision, box->class_number);
        if (!tally)
            return tn_out_of_memory(error);
        if (tally->in_this_image == MOST_PER_CLASS)
            continue;
        verdict v = {box->score, place, (uint16_t)box->class_number, tally->in_this_image++, 0, 0};
        match(box, labelled, &v);
        tn_buffer_append(&precision->verdicts, &v, sizeof v);
    }
    for (size_t i = 0; i < found.count; i++)
        ((class_tally *)precision->classes.data)[found.items[i].class_number].in_this_image = 0;
    return precision->verdicts.failed ? tn_out_of_memory(error) : TENON_OK;
}

static int compare_verdicts(const void *left, const void *right)
{
    const verdict *a = left, *b = right;
    if (a->class_number != b->class_number)
        return a->class_number - b->class_number;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->place != b->place ? (a->place < b->place ? -1 : 1) : a->rank - b->rank;
}

/* The mean, over the levels of recall, of the best precision at that recall or a higher one. */
static double average_precision(const verdict *verdicts, size_t count, uint64_t labelled, int threshold)
{
    double best[RECALLS] = {0}, right = 0, wrong = 0, sum = 0;
    int level = 0;
    for (const verdict *v = verdicts; v < verdicts + count; v++) {
        if (!(v->right >> threshold & 1)) {
            wrong += !(v->in_crowd >> threshold & 1);
            continue;
        }
        right++;
        while (level + 1 < RECALLS && (level + 1) * (1.0 / (RECALLS - 1)) <= right / (double)labelled)
            level++;
        double precision = right / (right + wrong);
        best[level] = precision > best[level] ? precision : best[level];
    }
    for (double highest = 0; level >= 0; level--) {
        highest = best[level] > highest ? best[level] : highest;
        sum += highest;
    }
    return sum / RECALLS;
}

bool tn_mean_precision(tn_precision *precision, double *map, double *map50)
{
    verdict *verdicts = (verdict *)precision->verdicts.data;
    const class_tally *tallies = (const class_tally *)precision->classes.data;
    size_t count = precision->verdicts.size / sizeof *verdicts, classes = 0;
    if (count)
        qsort(verdicts, count, sizeof *verdicts, compare_verdicts);
    double sum = 0, sum50 = 0;
    for (size_t c = 0, first = 0, end = 0; c < precision->classes.size / sizeof *tallies; c++, first = end) {
        while (end < count && verdicts[end].class_number == c)
            end++;
        classes += tallies[c].labelled > 0;
        for (int t = 0; t < THRESHOLDS && tallies[c].labelled && end > first; t++) {
            double average = average_precision(verdicts + first, end - first, tallies[c].labelled, t);
            sum += average;
            sum50 += t == 0 ? average : 0;
        }
    }
    if (!classes)
        return false;
    *map = 100 * sum / THRESHOLDS / (double)classes;
    *map50 = 100 * sum50 / (double)classes;
    return true;
}

void tn_free_precision(tn_precision *precision)
{
    tn_buffer_free(&precision->verdicts);
    tn_buffer_free(&precision->classes);
}
