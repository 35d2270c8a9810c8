/* An output of decoded boxes. */
#include "compiler/pipeline/simulate/simulation.h"
#include "compiler/report/simulate/box_labels.h"
#include "compiler/report/simulate/precision.h"

#include <inttypes.h>
#include <math.h>

enum {
    ROW_WIDTH = 6,
    SHOWN_BOXES = 100,
    CLEAR_SAMPLE = 10 /* of boxes that lie on a label */
};

typedef struct detection {
    tenon_box_findings found;
    double weight, paired_weight;
    tn_box_labels labels; /* its index has no path without labels */
    tn_precision precision[2];
    /* What shows that the labels number their classes otherwise than the float model does. */
    uint32_t highest_found;
    uint64_t on_a_label, on_own_label;
} detection;

static tenon_status read_labels(tn_simulation *s, tn_box_labels *labels, tenon_error *error)
{
    TN_TRY(s->options->labels_json ? tn_open_coco_labels(labels, error) : tn_open_yolo_labels(labels, error));
    for (size_t sample = 0; sample < tn_known_samples(s); sample++) {
        const void *entry;
        TN_TRY(tn_look_up_labels(&labels->index, tn_sample_name(s, sample), &entry, error));
    }
    return tn_known_samples(s) ? tn_require_a_match(&labels->index, error) : TENON_OK;
}

static tenon_status start(tn_simulation *s, tenon_error *error)
{
    size_t count = s->pair.original.info->output_count;
    for (s->output = 0; s->output < count && !s->pair.outputs[s->output].port->holds_boxes;)
        s->output++;
    if (s->output == count)
        return TENON_OK;
    if (s->options->labels_csv)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: this gives a class for each sample, but the model finds boxes; give those with "
                       "--labels-dir or --labels-json",
                       s->options->labels_csv);
    detection *d = s->task_state = TN_NEW(&s->pair.arena, detection, 1);
    if (!d)
        return tn_out_of_memory(error);
    s->task = &tn_detection;
    const char *path = s->options->labels_json ? s->options->labels_json : s->options->labels_dir;
    d->found = (tenon_box_findings){.min_score = s->pair.min_score, .scored_from = s->pair.scored_from};
    d->labels = (tn_box_labels){{&s->pair.arena, path, .count = 0}, .limits = &s->options->limits, .notes = &s->notes};
    TN_TRY(tn_describe_classes(s, s->pair.outputs[s->output].port->box_classes, &d->labels.classes, error));
    return path ? read_labels(s, &d->labels, error) : TENON_OK;
}

/* ---- Samples ---- */

static tenon_status read_boxes(tn_simulation *s, const float *row, int64_t rows, tn_boxes *boxes, tenon_error *error)
{
    *boxes = (tn_boxes){TN_NEW(&s->scratch, tn_box, rows), 0};
    if (!boxes->items)
        return tn_out_of_memory(error);
    for (; rows-- > 0 && row[4] > 0; row += ROW_WIDTH) {
        if (!(row[5] >= 0 && row[5] < TN_MAX_BOX_CLASSES))
            return tn_fail(error, TENON_BAD_MODEL, "on sample %s: a box has the class %g", s->frame.name, row[5]);
        float edges[4] = {row[0], row[1], row[2], row[3]};
        if (s->frame.placement.width)
            tenon_box_to_frame(&s->frame.placement, row, edges);
        boxes->items[boxes->count++] = (tn_box){edges[0],
                                                edges[1],
                                                (double)edges[2] - edges[0],
                                                (double)edges[3] - edges[1],
                                                row[4],
                                                .class_number = (uint32_t)row[5]};
    }
    return TENON_OK;
}

static void compare_classes(detection *d, tn_boxes found, tn_boxes labelled)
{
    for (const tn_box *box = found.items; box < found.items + found.count; box++) {
        d->highest_found = (uint32_t)tn_size_max(d->highest_found, box->class_number);
        bool on_any = false, on_own = false;
        for (size_t i = 0; i < labelled.count && box->score >= d->found.min_score; i++) {
            bool on = tn_box_iou(box, &labelled.items[i]) >= TN_MATCHING_IOU;
            on_any |= on;
            on_own |= on && labelled.items[i].class_number == box->class_number;
        }
        d->on_a_label += on_any;
        d->on_own_label += on_own;
    }
}

static tenon_status score_sample(tn_simulation *s, detection *d, const tn_boxes *both, tenon_error *error)
{
    tn_box_labels *labels = &d->labels;
    if (!s->frame.image)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: boxes are scored in the pixels of the source image, but '%s' is an array; give the images",
                       labels->index.path, s->frame.name);
    tn_labelled_image image = {NULL, s->frame.name, s->frame.placement.width, s->frame.placement.height,
                               (uint32_t)s->sample};
    TN_TRY(tn_look_up_labels(&labels->index, image.name, &image.labels, error));
    if (!image.labels && s->options->labels_json)
        return TENON_OK;
    tn_boxes labelled = {0};
    if (image.labels)
        TN_TRY((s->options->labels_json ? tn_read_coco_boxes : tn_read_yolo_boxes)(labels, &image, &s->scratch,
                                                                                   &labelled, error));
    compare_classes(d, both[0], labelled);
    if (labels->by_sorted_id && d->highest_found > labels->numbers[labels->listed.count - 1])
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: the model finds class %u, so it has more classes than the file has categories, and their "
                       "order cannot match them; give --labels a file with the name of each class on a line",
                       labels->index.path, d->highest_found);
    d->found.scored_samples++;
    for (int side = 0; side < 2; side++)
        TN_TRY(tn_judge_boxes(&d->precision[side], both[side], labelled, image.place, error));
    return TENON_OK;
}

static bool show_boxes(const tn_simulation *s, const detection *d, tn_boxes boxes, const tn_kept_sample *kept, int side)
{
    const tn_box_labels *labels = &d->labels;
    bool borrows_names = !labels->classes.names.count && !labels->classes.offset &&
                         (!labels->numbers || (labels->by_sorted_id && labels->numbers[0] == 0));
    double across = kept->sample->width / fmax(s->frame.placement.width, 1);
    double down = kept->sample->height / fmax(s->frame.placement.height, 1);
    tenon_shown_result *result = kept->results[side];
    result->answer_count = boxes.count < SHOWN_BOXES ? boxes.count : SHOWN_BOXES;
    tenon_answer *answer = TN_NEW(kept->arena, tenon_answer, result->answer_count);
    result->answers = answer;
    for (const tn_box *b = boxes.items; answer && b < boxes.items + result->answer_count; b++, answer++) {
        *answer =
            tn_answer(borrows_names ? &labels->listed : &labels->classes.names, b->class_number, b->score, kept->arena);
        if (!answer->name)
            return false;
        answer->changed = !b->taken;
        answer->box[0] = (float)(b->left * across);
        answer->box[1] = (float)(b->top * down);
        answer->box[2] = (float)((b->left + b->width) * across);
        answer->box[3] = (float)((b->top + b->height) * down);
    }
    return answer;
}

static tenon_status compare_boxes(tn_simulation *s, detection *d, const tn_boxes *both, tenon_error *error)
{
    tn_boxes ours = tn_boxes_from(both[0], s->pair.min_score), theirs = tn_boxes_from(both[1], s->pair.min_score);
    tn_box_agreement agreement = tn_pair_boxes(ours, theirs, s->pair.min_score);
    d->found.original_boxes += ours.count;
    d->found.quantized_boxes += theirs.count;
    d->found.pairs += agreement.pairs;
    d->weight += agreement.weight;
    d->paired_weight += agreement.paired_weight;
    tn_kept_sample kept;
    TN_TRY(tn_keep_if_changed(s->findings, &s->frame, agreement.change, &kept, error));
    if (!kept.sample)
        return TENON_OK;
    kept.sample->summary = tn_arena_format(kept.arena, "Boxes: %zu kept, %zu lost and %zu new.", agreement.pairs,
                                           ours.count - agreement.pairs, theirs.count - agreement.pairs);
    if (!kept.sample->summary || !show_boxes(s, d, ours, &kept, 0) || !show_boxes(s, d, theirs, &kept, 1))
        return tn_out_of_memory(error);
    return tn_draw_thumbnails(&kept, &s->frame, NULL, error);
}

static tenon_status judge(tn_simulation *s, const tn_shape *shapes, tenon_error *error)
{
    detection *d = s->task_state;
    for (int64_t item = 0; item < shapes[0].dims[0] && item < shapes[1].dims[0]; item++) {
        tn_boxes both[2];
        for (int side = 0; side < 2; side++) {
            int64_t rows = shapes[side].dims[1];
            TN_TRY(read_boxes(s, s->real[side] + item * rows * ROW_WIDTH, rows, &both[side], error));
        }
        if (d->labels.index.path)
            TN_TRY(score_sample(s, d, both, error));
        TN_TRY(compare_boxes(s, d, both, error));
    }
    return TENON_OK;
}

static tenon_status finish_labels(tn_simulation *s, detection *d, tenon_error *error)
{
    const tn_box_labels *labels = &d->labels;
    const char *path = labels->index.path;
    TN_TRY(tn_require_a_match(&labels->index, error));
    if (!tn_mean_precision(&d->precision[0], &d->found.map.original, &d->found.map50.original) ||
        !tn_mean_precision(&d->precision[1], &d->found.map.quantized, &d->found.map50.quantized))
        return tn_fail(error, TENON_BAD_DATA, "%s: it has no box for any of the samples, so there is no mAP to score",
                       path);
    tn_note_misses(&labels->index, s->findings->samples,
                   s->options->labels_json ? "mAP leaves them out" : "they are taken to hold no objects", &s->notes);
    if (d->found.scored_from > TN_MIN_SCORE_FOR_MAP && !s->options->boundary.decode.has_min_score)
        tn_add_note(&s->notes,
                    "%s drops the boxes that score under %g, so both mAPs lie below published ones; for those, make it "
                    "with --min-score %g",
                    s->pair.quantized.compilation.label, d->found.scored_from, TN_MIN_SCORE_FOR_MAP);
    if (labels->rescaled)
        tn_add_note(&s->notes, "%s: %zu of the images have another size than it says, so their boxes were scaled", path,
                    labels->rescaled);
    if (d->on_a_label >= CLEAR_SAMPLE && d->on_own_label < d->on_a_label / 4)
        tn_add_note(
            &s->notes,
            "%s: of the float model's %" PRIu64 " boxes that lie on a label, only %" PRIu64
            " have its class, so the labels seem to number the classes otherwise; see --labels and --label-offset",
            path, d->on_a_label, d->on_own_label);
    return TENON_OK;
}

static tenon_status finish(tn_simulation *s, tenon_error *error)
{
    detection *d = s->task_state;
    tenon_findings *f = s->findings;
    if (d->labels.index.path)
        TN_TRY(finish_labels(s, d, error));
    d->found.agreement = d->weight > 0 ? d->paired_weight / d->weight : NAN;
    d->found.output = tn_arena_string(f->arena, s->pair.outputs[s->output].port->name);
    f->boxes = tn_arena_copy(f->arena, &d->found, sizeof d->found);
    return f->boxes && d->found.output ? TENON_OK : tn_out_of_memory(error);
}

static void free_state(void *state)
{
    detection *d = state;
    tn_free_precision(&d->precision[0]);
    tn_free_precision(&d->precision[1]);
}

const tn_task tn_detection = {start, judge, finish, free_state};
