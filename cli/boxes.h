/* The boxes that a detector found in one sample, for a person, for JSON and for a picture. */
#ifndef CLI_BOXES_H
#define CLI_BOXES_H

#include "cli/labels.h"
#include "compiler/base/json_writer.h"

/* What a sample's results are shown against. */
typedef struct scene {
    const tenon_image *image; /* NULL if the sample is no image, and boxes then stay in the input's pixels */
    tenon_placement placement;
} scene;

typedef struct box {
    float corners[4], score;
    size_t batch_index, class_number;
    const char *name; /* NULL if the class has none */
    size_t next_row;
} box;

/* An output that holds boxes, with the shape and the data that a run gave it. */
typedef struct box_list {
    const tenon_port *port;
    const float *rows;
    const tn_class_names *names;
    const scene *scene;
} box_list;

/* Steps through the rows that are in use. `found` starts zeroed. */
bool next_box(const box_list *list, box *found);

void print_boxes(const box_list *list);
void put_boxes(tn_json_writer *w, const box_list *list);

#endif
