/* Runs a graph on the tuned kernels, on one thread, and shows chosen values of it. */
#ifndef TN_PIPELINE_PROBE_H
#define TN_PIPELINE_PROBE_H

#include "compiler/graph/graph.h"

typedef struct tn_probe tn_probe;

/* Compiles a copy of the graph whose outputs are `values`, or its own outputs if that is NULL. The probe does not
 * point into the graph. The caller closes it even after a failure. Errors name no file. */
tenon_status tn_probe_open(const tn_graph *graph, const tn_value *const *values, size_t count, tn_probe **probe,
                           tenon_error *error);

/* Takes one pointer per input of the graph. */
tenon_status tn_probe_run(tn_probe *probe, const void *const *inputs, tenon_error *error);

/* Dense and row-major, and valid until the next run. */
const void *tn_probe_value(const tn_probe *probe, size_t index);

/* NULL is allowed. */
void tn_probe_close(tn_probe *probe);

#endif
