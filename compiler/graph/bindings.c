#include "compiler/graph/bindings.h"

#include <inttypes.h>

bool tn_fits_declared(const tn_shape *declared, const tn_shape *given)
{
    bool agrees = declared->rank < 0 || declared->rank == given->rank;
    for (int i = 0; agrees && i < declared->rank; i++)
        agrees = declared->dims[i] == TN_OPEN_DIM || declared->dims[i] == given->dims[i];
    return agrees;
}

tn_binding tn_channels_last_binding(const tn_binding *nchw)
{
    const int64_t *dims = nchw->shape.dims, *leeway = nchw->leeway;
    return (tn_binding){.shape = TN_SHAPE(dims[0], dims[2], dims[3], dims[1]),
                        .leeway = {leeway[0], leeway[2], leeway[3], leeway[1]}};
}

void tn_append_dims(tn_buffer *text, const tn_shape *shape, bool default_batch)
{
    if (shape->rank < 0)
        tn_buffer_format(text, "?,...");
    for (int i = 0; i < shape->rank; i++) {
        const char *comma = i ? "," : "";
        if (shape->dims[i] != TN_OPEN_DIM)
            tn_buffer_format(text, "%s%" PRId64, comma, shape->dims[i]);
        else
            tn_buffer_format(text, "%s%s", comma, i == 0 && default_batch ? "1" : "?");
    }
}
