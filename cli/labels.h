/* The class names that `run` shows. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "cli/cli.h"
#include "compiler/data/class_names.h"

typedef struct labels {
    tn_arena arena;
    tn_class_names *by_output;
} labels;

/* The length of an output that is one row of scores, such as [1,10] or [1,10,1,1]; otherwise 0. */
size_t class_count(const tenon_port *port);

/* The first input that accepts images; past the last if none does. */
size_t image_input_index(const tenon_model *model);

/* Fills a zeroed `result`, to be freed even after a failure. Without a `path`, it has the model's own names. With one,
 * one of the model's outputs must have a score per line. */
tenon_status read_labels(const char *path, const tenon_limits *limits, const tenon_model *model, labels *result,
                         tenon_error *error);
void free_labels(labels *list);

/* Those of an output's bounded_axes whose sizes the caller chooses, as an input's, and not the data. */
uint32_t axes_of_inputs(const tenon_model *model, const tenon_port *output);

#endif
