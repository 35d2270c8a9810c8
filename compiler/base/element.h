/* An array's elements as doubles, for code that may not use the graph's numbers. */
#ifndef TN_BASE_ELEMENT_H
#define TN_BASE_ELEMENT_H

#include "tenon/runtime.h"

#include <math.h>

static inline double tn_half_value(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static inline double tn_element_value(tenon_dtype dtype, const void *data, size_t index)
{
    switch (dtype) {
    case TENON_FLOAT16:
        return tn_half_value(((const uint16_t *)data)[index]);
    case TENON_FLOAT32:
        return ((const float *)data)[index];
    case TENON_FLOAT64:
        return ((const double *)data)[index];
    case TENON_INT8:
        return ((const int8_t *)data)[index];
    case TENON_INT16:
        return ((const int16_t *)data)[index];
    case TENON_INT32:
        return ((const int32_t *)data)[index];
    case TENON_INT64:
        return (double)((const int64_t *)data)[index];
    case TENON_UINT16:
        return ((const uint16_t *)data)[index];
    case TENON_UINT32:
        return ((const uint32_t *)data)[index];
    case TENON_UINT64:
        return (double)((const uint64_t *)data)[index];
    default:
        return ((const uint8_t *)data)[index];
    }
}

/* The number that an element of a port stands for. */
static inline double tn_port_value(const tenon_port *port, const void *data, size_t index)
{
    double stored = tn_element_value(port->dtype, data, index);
    return port->scale != 0 ? (stored - port->zero_point) * port->scale : stored;
}

#endif
