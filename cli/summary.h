/* What `run` tells a person about an output. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "cli/labels.h"
#include "compiler/base/json_writer.h"

/* The type and range; then the top classes of a classifier, or the values of a very short output. */
void print_output_summary(const tenon_port *port, const void *data, const tn_class_names *names);
void put_output_summary(tn_json_writer *w, const tenon_port *port, const void *data, const tn_class_names *names);

#endif
