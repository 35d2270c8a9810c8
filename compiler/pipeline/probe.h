/* Runs a graph on the tuned kernels, and shows chosen values of it. */
#ifndef TN_PIPELINE_PROBE_H
#define TN_PIPELINE_PROBE_H

#include "compiler/transform/quantize/quantize.h"
#include "tenon/compiler.h"

typedef struct tn_probe {
    tenon_limits limits;
    tenon_bytes *bytes;
    tenon_bundle *bundle;
    const tenon_model *model;
    tenon_instance *instance;

    /* For a graph with open sizes. */
    tn_arena arena;
    tn_sizes *sizes;
    tn_shape_list input_shapes; /* of the graph's `input_count` inputs, and then of those that narrowing adds */
    size_t input_count;
    const void **inputs;
    TN_LIST(int64_t) found; /* the numbers of the variables that a run sets, which are its last outputs */

    tn_watcher *watcher;
    void *watcher_user;
} tn_probe;

/* Compiles a copy of an optimised graph whose outputs are `values`, or its own outputs if that is NULL. The probe does
 * not point into the graph. It starts zeroed, and the caller ends it even after a failure. Errors name no file.
 * Unless `spans` is NULL, it is made only for the sizes within them; see tn_narrow_sizes. With neither values nor
 * spans it is the ordinary build, with the graph's own ports, and the caller sets its shapes and runs its instance. */
tenon_status tn_start_probe(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                            const tn_size_span *spans, uint32_t threads, tenon_error *error);
void tn_end_probe(tn_probe *probe);

/* The same for the quantiser: on the heap, on one thread, and without the rewrites that change rounding to save work.
 * Closing accepts NULL. */
tenon_status tn_probe_open_keeping_rounding(const tn_graph *graph, const tn_value *const *values, size_t count,
                                            const tn_size_span *spans, tn_probe **probe, tenon_error *error);
void tn_probe_close(tn_probe *probe);

/* Takes one pointer per input of the graph. `variables` has a number for each of the graph's, if it has any: the caller
 * sets those of the inputs, and the run sets the others that the values need, but for those inside a loop or a branch.
 */
tenon_status tn_probe_run(tn_probe *probe, int64_t *variables, const void *const *inputs, tenon_error *error);

/* The same with each input's shape, since one may follow a state's size, which only the run can tell. */
tenon_status tn_probe_run_shaped(tn_probe *probe, const tn_shape *shapes, int64_t *variables, const void *const *inputs,
                                 tenon_error *error);

/* Has later runs call the watcher at each TN_OP_WATCH that they come to. */
void tn_probe_watch(tn_probe *probe, tn_watcher *watcher, void *user);

/* Dense and row-major, and valid until the next run. */
const void *tn_probe_value(const tn_probe *probe, size_t index);

#endif
