/* What `run` tells a person about an output. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "cli/cli.h"

typedef struct labels {
    char **names;
    size_t count;
} labels;

/* Fills a zeroed `result`, to be freed even after a failure. One of the model's outputs must have a score per line. */
tenon_status read_labels(const char *path, const tenon_model *model, labels *result, tenon_error *error);
void free_labels(labels *list);

/* The type and range; then the top classes of a classifier, or the values of a very short output. */
void print_output_summary(const tenon_port *port, const void *data, const labels *names);

#endif
