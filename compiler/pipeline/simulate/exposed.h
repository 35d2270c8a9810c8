/* A build of a graph that shows some of its values. Each takes memory of its own, so where sizes are open the build
 * is made for the samples so far, and made again when a larger one comes. */
#ifndef TN_PIPELINE_SIMULATE_EXPOSED_H
#define TN_PIPELINE_SIMULATE_EXPOSED_H

#include "compiler/pipeline/simulate/pair.h"
#include "compiler/report/simulate/layers.h"

/* Start it zeroed, and end its probe even after a failure. */
typedef struct tn_exposed {
    const tn_graph *graph; /* it and the values must outlive the build */
    const tn_watch_list *values;
    uint32_t threads;
    tn_size_span *spans; /* NULL if it is built for the graph's own ranges */
    tn_probe probe;
    tn_watched shown;
} tn_exposed;

tenon_status tn_expose(tn_exposed *build, const tn_graph *graph, const tn_watch_list *values, uint32_t threads,
                       tn_arena *arena, tenon_error *error);

/* Runs it on the model's current sample, and fills `shown`. */
tenon_status tn_run_exposed(tn_exposed *build, const tn_simulated_model *m, tenon_error *error);

#endif
