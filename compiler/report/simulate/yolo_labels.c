/* A text file for each image, with a row for each object: its class, and its place in fractions of the image. */
#include "compiler/base/text.h"
#include "compiler/base/text_file.h"
#include "compiler/report/simulate/box_labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Tools let a box stick out of its image, but not this far. */
#define LARGEST_FRACTION 1.5

/* ---- The folder ---- */

/* Labelling tools number the classes as they meet them, and list them in this file. */
static tenon_status read_listed_classes(tn_box_labels *labels, const char *path, tenon_error *error)
{
    TN_TRY(tn_read_class_names(path, labels->limits, labels->index.arena, &labels->listed, error));
    if (!labels->classes.names.count || labels->classes.offset)
        return TENON_OK;
    const int64_t *numbers = tn_number_names(&labels->listed, &labels->classes.names, labels->index.arena);
    if (!numbers)
        return tn_out_of_memory(error);
    size_t known = 0;
    for (size_t i = 0; i < labels->listed.count; i++) {
        known += numbers[i] >= 0;
        labels->numbers = numbers[i] >= 0 && numbers[i] != (int64_t)i ? numbers : labels->numbers;
    }
    if (labels->numbers)
        tn_add_note(labels->notes, "%s: its order is not the model's, so classes are matched by name", path);
    else if (known < labels->listed.count)
        tn_add_note(labels->notes, "%s: %zu of its %zu names are not the model's; classes are matched by number", path,
                    labels->listed.count - known, labels->listed.count);
    return TENON_OK;
}

tenon_status tn_open_yolo_labels(tn_box_labels *labels, tenon_error *error)
{
    tn_label_index *index = &labels->index;
    TN_TRY(tn_index_label_files(index, ".txt", error));
    const tn_label_entry *list = tn_map_get(&index->by_stem, "classes");
    for (const tn_label_entry *entry = list; entry; entry = entry->namesake)
        index->count--;
    if (!index->count)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: there is no .txt file of YOLO's labels in it, at any depth; COCO's go in --labels-json",
                       index->path);
    if (list && list->namesake)
        tn_add_note(labels->notes, "%s: there are several files classes.txt, so classes are matched by number",
                    index->path);
    return list && !list->namesake ? read_listed_classes(labels, list->labels, error) : TENON_OK;
}

/* ---- A file ---- */

typedef struct reader {
    tn_box_labels *labels;
    const tn_labelled_image *image;
    tn_arena *arena;
    TN_LIST(double) row;
    TN_LIST(tn_box) boxes;
    tenon_status status;
    tenon_error *error;
} reader;

static tenon_status scan_row(reader *r, const char *text, const char *end)
{
    r->row.count = 0;
    for (size_t length; (text += strspn(text, " \t")) < end; text += length) {
        length = strcspn(text, " \t\r\n");
        char *stop;
        double number = strtod(text, &stop);
        if (stop != text + length || !isfinite(number))
            return tn_fail(r->error, TENON_BAD_DATA,
                           "'%.*s' is not a number; a row is as in '0 0.5 0.5 0.2 0.1', with spaces and decimal points",
                           length < 60 ? (int)length : 60, text);
        if (!TN_PUSH(r->arena, &r->row, number))
            return tn_out_of_memory(r->error);
    }
    return TENON_OK;
}

/* After a pose's box come its points, each with 0, 1 or 2 for how well it is seen. */
static bool is_pose(const double *values, size_t count)
{
    bool is = count > 4 && (count - 4) % 3 == 0;
    for (size_t i = 6; is && i < count; i += 3)
        is = values[i] == 0 || values[i] == 1 || values[i] == 2;
    return is;
}

/* Four numbers are a centre and a size, and more are a polygon's corners. An odd one at the end is a confidence. */
static tenon_status read_place(const reader *r, const double *values, size_t count, tn_box *box)
{
    if (count < 4)
        return tn_fail(r->error, TENON_BAD_DATA,
                       "there are %zu numbers, but a row needs a class, the centre's x and y, a width and a height",
                       count + 1);
    count = is_pose(values, count) ? 4 : count - count % 2;
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        if (fabs(values[i]) > LARGEST_FRACTION)
            return tn_fail(r->error, TENON_BAD_DATA,
                           "%g looks like pixels, but YOLO's coordinates are fractions from 0 to 1; divide them by the "
                           "image's width and height",
                           values[i]);
        low[i % 2] = fmin(low[i % 2], values[i]);
        high[i % 2] = fmax(high[i % 2], values[i]);
    }
    if (count == 4 && (values[2] < 0 || values[3] < 0))
        return tn_fail(r->error, TENON_BAD_DATA, "the box has a negative width or height");
    box->left = (count == 4 ? values[0] - values[2] / 2 : low[0]) * r->image->width;
    box->top = (count == 4 ? values[1] - values[3] / 2 : low[1]) * r->image->height;
    box->width = (count == 4 ? values[2] : high[0] - low[0]) * r->image->width;
    box->height = (count == 4 ? values[3] : high[1] - low[1]) * r->image->height;
    return TENON_OK;
}

static tenon_status read_class(const reader *r, double written, uint32_t *class_number)
{
    const tn_box_labels *labels = r->labels;
    if (written != floor(written) || written < 0 || written >= TN_MAX_BOX_CLASSES)
        return tn_fail(r->error, TENON_BAD_DATA, "the row starts with %g, which is not a class number", written);
    int64_t number = (int64_t)written + labels->classes.offset;
    if (labels->numbers && number >= (int64_t)labels->listed.count)
        return tn_fail(r->error, TENON_BAD_DATA, "class %" PRId64 " is past the %zu names in classes.txt", number,
                       labels->listed.count);
    if (labels->numbers && labels->numbers[number] < 0)
        return tn_fail(r->error, TENON_BAD_DATA,
                       "classes.txt calls class %" PRId64 " '%.100s', which names no single class of the model; spell "
                       "it as the model does, or give the model's names with --labels",
                       number, labels->listed.names[number]);
    number = labels->numbers ? labels->numbers[number] : number;
    int64_t count = labels->classes.count ? labels->classes.count : TN_MAX_BOX_CLASSES;
    if (number < 0 || number >= count)
        return tn_fail(r->error, TENON_BAD_DATA,
                       "class %" PRId64 " is not among the model's 0 to %" PRId64 "; --label-offset shifts every label",
                       number, count - 1);
    *class_number = (uint32_t)number;
    return TENON_OK;
}

static tenon_status read_row(reader *r, const char *text, const char *end)
{
    TN_TRY(scan_row(r, text, end));
    if (!r->row.count)
        return TENON_OK;
    tn_box box = {0};
    TN_TRY(read_place(r, r->row.items + 1, r->row.count - 1, &box));
    TN_TRY(read_class(r, r->row.items[0], &box.class_number));
    return TN_PUSH(r->arena, &r->boxes, box) ? TENON_OK : tn_out_of_memory(r->error);
}

static bool read_rows(const char *text, void *result)
{
    reader *r = result;
    for (size_t line = 1; *text && r->status == TENON_OK; line++) {
        const char *end = text + strcspn(text, "\r\n");
        r->status = read_row(r, text, end);
        if (r->status != TENON_OK)
            tn_prefix_error(r->error, "line %zu: ", line);
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    }
    return r->status == TENON_OK;
}

tenon_status tn_read_yolo_boxes(tn_box_labels *labels, tn_labelled_image *image, tn_arena *scratch, tn_boxes *boxes,
                                tenon_error *error)
{
    char *text;
    TN_TRY(tn_read_text(image->labels, labels->limits, scratch, &text, error));
    reader r = {labels, image, scratch, .error = error};
    tn_scan_plainly(read_rows, text, &r);
    *boxes = (tn_boxes){r.boxes.items, r.boxes.count};
    return tn_name_failure(r.status, image->labels, error);
}
