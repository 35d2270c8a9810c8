#include "runtime/image/levels.h"

#include "runtime/format/float16.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Two's complement, of which the caller keeps the low bytes. The division is in float32, as in QuantizeLinear. */
static uint64_t integer_bits(float value, const tenon_port *port)
{
    double whole = port->scale != 0 ? (double)rintf(value / port->scale) + port->zero_point : rintf(value);
    tenon_dtype type = port->dtype;
    bool is_signed = type == TENON_INT8 || type == TENON_INT16 || type == TENON_INT32 || type == TENON_INT64;
    int bits = 8 * (int)tenon_dtype_size(type) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - bits);
    if (whole >= ldexp(1, bits))
        return largest;
    if (whole >= 0)
        return (uint64_t)whole;
    return is_signed ? (uint64_t)(int64_t)fmax(whole, -ldexp(1, bits)) : 0;
}

void tn_fill_levels(const tenon_port *port, size_t channel, tn_levels *levels)
{
    size_t element_bytes = tenon_dtype_size(port->dtype);
    for (int level = 0; level < 256; level++) {
        double value = (level - (double)port->preprocess->mean[channel]) / port->preprocess->std[channel];
        if (port->dtype == TENON_FLOAT32)
            levels->floats[level] = (float)value;
        else if (port->dtype == TENON_FLOAT64)
            levels->doubles[level] = value;
        else if (port->dtype == TENON_FLOAT16)
            levels->bits16[level] = tn_to_float16((float)value);
        else if (element_bytes == 1)
            levels->bits8[level] = (uint8_t)integer_bits((float)value, port);
        else if (element_bytes == 2)
            levels->bits16[level] = (uint16_t)integer_bits((float)value, port);
        else if (element_bytes == 4)
            levels->bits32[level] = (uint32_t)integer_bits((float)value, port);
        else
            levels->bits64[level] = integer_bits((float)value, port);
    }
}

static inline void store(const uint8_t *table, size_t element_bytes, const uint8_t *pixels, size_t count,
                         uint8_t *target, ptrdiff_t step)
{
#pragma GCC unroll 4
    for (size_t x = 0; x < count; x++)
        memcpy(target + (ptrdiff_t)x * step * (ptrdiff_t)element_bytes, table + pixels[x] * element_bytes,
               element_bytes);
}

void tn_store_levels(const tn_levels *levels, size_t element_bytes, const uint8_t *pixels, size_t count, void *target,
                     ptrdiff_t step)
{
    const uint8_t *table = (const uint8_t *)levels;
    /* A constant size turns each copy into one move. */
    if (element_bytes == 1)
        store(table, 1, pixels, count, target, step);
    else if (element_bytes == 2)
        store(table, 2, pixels, count, target, step);
    else if (element_bytes == 4)
        store(table, 4, pixels, count, target, step);
    else
        store(table, 8, pixels, count, target, step);
}
