/* Runs a graph on the tuned kernels, and shows chosen values of it. */
#ifndef TN_PIPELINE_PROBE_H
#define TN_PIPELINE_PROBE_H

#include "compiler/graph/graph.h"
#include "tenon/compiler.h"

typedef struct tn_probe {
    tenon_limits limits;
    tenon_bytes *bytes;
    tenon_bundle *bundle;
    const tenon_model *model;
    tenon_instance *instance;
} tn_probe;

/* Compiles a copy of an optimised graph whose outputs are `values`, or its own outputs if that is NULL. The probe does
 * not point into the graph. It starts zeroed, and the caller ends it even after a failure. Errors name no file. */
tenon_status tn_start_probe(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                            uint32_t threads, tenon_error *error);
void tn_end_probe(tn_probe *probe);

/* The same for the quantiser: on the heap, on one thread, and without the rewrites that change rounding to save work.
 * Closing accepts NULL. */
tenon_status tn_probe_open_keeping_rounding(const tn_graph *graph, const tn_value *const *values, size_t count,
                                            tn_probe **probe, tenon_error *error);
void tn_probe_close(tn_probe *probe);

/* Takes one pointer per input of the graph. */
tenon_status tn_probe_run(tn_probe *probe, const void *const *inputs, tenon_error *error);

/* Dense and row-major, and valid until the next run. */
const void *tn_probe_value(const tn_probe *probe, size_t index);

#endif
