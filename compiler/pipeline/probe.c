#include "compiler/pipeline/probe.h"

#include "compiler/pipeline/model.h"

#include <stdlib.h>

struct tn_probe {
    tenon_bytes *bytes;
    tenon_bundle *bundle;
    const tenon_model *model;
    tenon_instance *instance;
};

tenon_status tn_probe_open(const tn_graph *graph, const tn_value *const *values, size_t count, tn_probe **probe,
                           tenon_error *error)
{
    tn_probe *p = *probe = calloc(1, sizeof *p);
    if (!p)
        return tn_out_of_memory(error);
    TN_TRY(tn_bundle_copy(graph, values, count, &p->bytes, error));
    TN_TRY(tenon_bundle_open_memory(tenon_bytes_data(p->bytes), tenon_bytes_size(p->bytes), NULL, &p->bundle, error));
    p->model = tenon_bundle_model(p->bundle, 0);
    return tenon_instance_create_within(p->bundle, NULL, &graph->limits, &p->instance, error);
}

tenon_status tn_probe_run(tn_probe *probe, const void *const *inputs, tenon_error *error)
{
    return tenon_run(probe->instance, probe->model, inputs, NULL, error);
}

const void *tn_probe_value(const tn_probe *probe, size_t index)
{
    return tenon_output_data(probe->instance, probe->model, index);
}

void tn_probe_close(tn_probe *probe)
{
    if (!probe)
        return;
    tenon_instance_destroy(probe->instance);
    tenon_bundle_close(probe->bundle);
    tenon_bytes_free(probe->bytes);
    free(probe);
}
