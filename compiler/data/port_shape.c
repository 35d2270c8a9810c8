#include "compiler/data/port_shape.h"

#include <inttypes.h>
#include <stdio.h>

bool tn_port_takes(const tenon_port *port, uint32_t first, uint32_t count, const int64_t *dims)
{
    bool takes = first <= port->rank && count == port->rank - first;
    for (uint32_t i = 0; takes && i < count; i++)
        takes = tn_axis_takes(port, first + i, dims[i]);
    return takes;
}

tenon_port tn_sized_port(const tenon_port *port, const int64_t *dims)
{
    tenon_port sized = *port;
    sized.bytes = tenon_dtype_size(port->dtype);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        sized.dims[axis] = dims[axis];
        sized.bytes *= (size_t)dims[axis];
    }
    return sized;
}

tn_sizes_text tn_port_sizes(const tenon_port *port, const char *separator)
{
    tn_sizes_text result = {""};
    size_t used = 0;
    for (uint32_t axis = 0; axis < port->rank && used < sizeof result.text; axis++) {
        int64_t least = tn_least_dim(port, axis), most = port->dims[axis];
        const char *format = least == most ? "%s%" PRId64 : "%s%" PRId64 "..%" PRId64;
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, most < 0 ? "%s?" : format,
                                 axis ? separator : "", least, most);
    }
    return result;
}
