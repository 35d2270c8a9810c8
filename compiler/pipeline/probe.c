#include "compiler/pipeline/probe.h"

#include "compiler/base/bytes.h"
#include "compiler/base/caller.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/compilation.h"

#include <stdlib.h>

static tenon_status start(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                          uint32_t threads, bool keeps_rounding, tenon_error *error)
{
    probe->limits = graph->limits;
    tn_compilation c = tn_start_compilation(NULL, NULL);
    c.next = TN_FUSE_INTEGERS;
    c.keeps_rounding = keeps_rounding;
    tn_buffer bytes = {0};
    tenon_status status = tn_graph_copy(graph, values, count, &c.graph, error);
    if (status == TENON_OK)
        status = tn_compile_through(&c, TN_PACK, error);
    if (status == TENON_OK)
        status = tn_write_bundle(&c.program, 1, NULL, &bytes, error);
    tn_end_compilation(&c);
    TN_TRY(tn_deliver(status, &bytes, &probe->bytes, error));
    TN_TRY(tenon_bundle_open_memory(tenon_bytes_data(probe->bytes), tenon_bytes_size(probe->bytes), NULL,
                                    &probe->bundle, error));
    probe->model = tenon_bundle_model(probe->bundle, 0);
    tenon_instance_options options = {.struct_size = sizeof options, .threads = threads};
    return tenon_instance_create_within(probe->bundle, &options, &probe->limits, &probe->instance, error);
}

tenon_status tn_start_probe(tn_probe *probe, const tn_graph *graph, const tn_value *const *values, size_t count,
                            uint32_t threads, tenon_error *error)
{
    return start(probe, graph, values, count, threads, false, error);
}

void tn_end_probe(tn_probe *probe)
{
    tenon_instance_destroy(probe->instance);
    tenon_bundle_close(probe->bundle);
    tenon_bytes_free(probe->bytes);
    *probe = (tn_probe){0};
}

tenon_status tn_probe_open_keeping_rounding(const tn_graph *graph, const tn_value *const *values, size_t count,
                                            tn_probe **probe, tenon_error *error)
{
    *probe = calloc(1, sizeof **probe);
    return *probe ? start(*probe, graph, values, count, 1, true, error) : tn_out_of_memory(error);
}

void tn_probe_close(tn_probe *probe)
{
    if (probe)
        tn_end_probe(probe);
    free(probe);
}

tenon_status tn_probe_run(tn_probe *probe, const void *const *inputs, tenon_error *error)
{
    TN_TRY(tn_check_cancelled(&probe->limits, error));
    return tenon_run(probe->instance, probe->model, inputs, NULL, error);
}

const void *tn_probe_value(const tn_probe *probe, size_t index)
{
    return tenon_output_data(probe->instance, probe->model, index);
}
