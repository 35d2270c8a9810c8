#include "cli/boxes.h"

#include <float.h>
#include <string.h>

enum {
    SCORE_COLUMN = 4,
    CLASS_COLUMN = 5,
    ROW_NUMBERS = 6
};

bool next_box(const box_list *list, box *found)
{
    const size_t per_image = (size_t)list->port->dims[1], count = (size_t)list->port->dims[0] * per_image;
    for (size_t index = found->next_row; index < count; index++) {
        const float *row = list->rows + index * ROW_NUMBERS;
        if (!(row[SCORE_COLUMN] > 0 && row[CLASS_COLUMN] >= 0 && row[CLASS_COLUMN] < (float)INT32_MAX))
            continue;
        size_t number = (size_t)row[CLASS_COLUMN];
        *found = (box){.score = row[SCORE_COLUMN],
                       .batch_index = index / per_image,
                       .class_number = number,
                       .name = number < list->names->count ? list->names->names[number] : NULL,
                       .next_row = index + 1};
        memcpy(found->corners, row, sizeof found->corners);
        if (list->scene->image)
            tenon_box_to_frame(&list->scene->placement, row, found->corners);
        return true;
    }
    return false;
}

void print_boxes(const box_list *list)
{
    size_t count = 0;
    for (box b = {0}; next_box(list, &b);)
        count++;
    const tenon_image *image = list->scene->image;
    print_text(stdout, list->port->name, 0);
    if (!count)
        printf(": no box has a score above %g\n", (double)list->port->min_score);
    else
        printf(": %zu box%s, as left, top, right and bottom in ", count, count == 1 ? "" : "es");
    if (count && image)
        printf("the %ux%u image\n", image->width, image->height);
    else if (count)
        puts("the input's pixels");
    for (box b = {0}; next_box(list, &b);) {
        printf("  %6.2f%% ", 100.0 * b.score);
        for (size_t i = 0; i < TN_COUNT(b.corners); i++)
            printf(" %6.1f", (double)b.corners[i]);
        print_between("  ", b.name ? b.name : "", "");
        printf(b.name ? " (class %zu)" : "class %zu", b.class_number);
        if (list->port->dims[0] > 1)
            printf(", in image %zu of the batch", b.batch_index);
        putchar('\n');
    }
}

void put_boxes(tn_json_writer *w, const box_list *list)
{
    static const char *const sides[] = {"left", "top", "right", "bottom"};
    tn_open_json(w, "boxes", '[');
    for (box b = {0}; next_box(list, &b);) {
        tn_open_json(w, NULL, '{');
        if (list->port->dims[0] > 1)
            tn_put_count(w, "batch_index", b.batch_index);
        tn_put_count(w, "class", b.class_number);
        tn_put_text(w, "name", b.name);
        tn_put_real(w, "score", b.score, FLT_DECIMAL_DIG);
        for (size_t i = 0; i < TN_COUNT(sides); i++)
            tn_put_real(w, sides[i], b.corners[i], FLT_DECIMAL_DIG);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}
