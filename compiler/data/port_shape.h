/* The shapes that a port takes, where each run may choose some of its sizes. */
#ifndef TN_DATA_PORT_SHAPE_H
#define TN_DATA_PORT_SHAPE_H

#include "tenon/runtime.h"

#include <stdbool.h>

static inline bool tn_axis_is_open(const tenon_port *port, uint32_t axis)
{
    return port->bounded_axes >> axis & 1;
}

static inline int64_t tn_least_dim(const tenon_port *port, uint32_t axis)
{
    return tn_axis_is_open(port, axis) ? port->least_dims[axis] : port->dims[axis];
}

static inline bool tn_axis_takes(const tenon_port *port, uint32_t axis, int64_t size)
{
    return size >= tn_least_dim(port, axis) && size <= port->dims[axis];
}

/* Whether these are sizes for the port's axes from `first` to the last. */
bool tn_port_takes(const tenon_port *port, uint32_t first, uint32_t count, const int64_t *dims);

/* The port with the `dims` and `bytes` of one shape that it takes. */
tenon_port tn_sized_port(const tenon_port *port, const int64_t *dims);

typedef struct tn_sizes_text {
    char text[TENON_MAX_RANK * 44];
} tn_sizes_text;

/* As --input-shape spells them: "1..6,3,48,16..2048". A negative size is "?". */
tn_sizes_text tn_port_sizes(const tenon_port *port, const char *separator);

#endif
