#include "compiler/graph/number.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_FRACTION_BITS = 10,
    HALF_MIN_EXPONENT = -14
};

static double half_to_real(uint16_t half)
{
    uint64_t magnitude = half & (HALF_SIGN - 1U);
    uint64_t bits = (magnitude << 42) + ((uint64_t)(1023 - 15) << 52); /* moves the fields and the exponent's bias */
    double value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude >= HALF_INFINITY)
        value = magnitude == HALF_INFINITY ? INFINITY : NAN;
    else if (magnitude < 1U << HALF_FRACTION_BITS)
        value = (double)magnitude * 0x1p-24;
    return copysign(value, 0.5 - (double)(half >> 15));
}

/* Straight from double: going through float would round twice. */
static uint16_t real_to_half(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t sign = bits >> 48 & HALF_SIGN;
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent > 15)
        return (uint16_t)(sign | (isnan(value) ? HALF_NAN : HALF_INFINITY));
    if (exponent < -25)
        return (uint16_t)sign;
    int kept_exponent = exponent < HALF_MIN_EXPONENT ? HALF_MIN_EXPONENT : exponent;
    int dropped = 52 - HALF_FRACTION_BITS + kept_exponent - exponent;
    uint64_t significand = (bits & (((uint64_t)1 << 52) - 1)) | (uint64_t)1 << 52;
    uint64_t rounded = (significand + ((uint64_t)1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    /* The leading bit, and any carry from rounding, add to the exponent. */
    return (uint16_t)(sign | (((uint64_t)(kept_exponent - HALF_MIN_EXPONENT) << HALF_FRACTION_BITS) + rounded));
}

static int64_t real_to_int64(double value)
{
    if (isnan(value))
        return 0;
    if (value >= 0x1p63)
        return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static uint64_t real_to_uint64(double value)
{
    if (value >= 0x1p64)
        return UINT64_MAX;
    return value > 0 ? (uint64_t)value : 0;
}

tn_number tn_load_number(tenon_dtype dtype, const void *data, int64_t index)
{
    switch (dtype) {
    case TENON_FLOAT32:
        return (tn_number){.real = ((const float *)data)[index]};
    case TENON_FLOAT16:
        return (tn_number){.real = half_to_real(((const uint16_t *)data)[index])};
    case TENON_FLOAT64:
        return (tn_number){.real = ((const double *)data)[index]};
    case TENON_BOOL:
        return (tn_number){.integer = ((const uint8_t *)data)[index] != 0};
    case TENON_UINT8:
        return (tn_number){.integer = ((const uint8_t *)data)[index]};
    case TENON_INT8:
        return (tn_number){.integer = (int64_t)((const int8_t *)data)[index]};
    case TENON_UINT16:
        return (tn_number){.integer = ((const uint16_t *)data)[index]};
    case TENON_INT16:
        return (tn_number){.integer = ((const int16_t *)data)[index]};
    case TENON_UINT32:
        return (tn_number){.integer = ((const uint32_t *)data)[index]};
    case TENON_INT32:
        return (tn_number){.integer = ((const int32_t *)data)[index]};
    default:
        return (tn_number){.integer = ((const int64_t *)data)[index]};
    }
}

double tn_load_real(tenon_dtype dtype, const void *data, int64_t index)
{
    tn_number number = tn_load_number(dtype, data, index);
    if (tn_is_float(dtype))
        return number.real;
    return dtype == TENON_UINT64 ? (double)(uint64_t)number.integer : (double)number.integer;
}

int64_t tn_load_integer(tenon_dtype dtype, const void *data, int64_t index)
{
    tn_number number = tn_load_number(dtype, data, index);
    return tn_is_float(dtype) ? real_to_int64(number.real) : number.integer;
}

void tn_store_integer(tenon_dtype dtype, void *data, int64_t index, int64_t value)
{
    switch (dtype) {
    case TENON_FLOAT32:
        ((float *)data)[index] = (float)value;
        break;
    case TENON_FLOAT16:
        ((uint16_t *)data)[index] = real_to_half((double)value);
        break;
    case TENON_FLOAT64:
        ((double *)data)[index] = (double)value;
        break;
    case TENON_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    case TENON_UINT8:
    case TENON_INT8:
        ((uint8_t *)data)[index] = (uint8_t)value;
        break;
    case TENON_UINT16:
    case TENON_INT16:
        ((uint16_t *)data)[index] = (uint16_t)value;
        break;
    case TENON_UINT32:
    case TENON_INT32:
        ((uint32_t *)data)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)data)[index] = value;
    }
}

void tn_store_real(tenon_dtype dtype, void *data, int64_t index, double value)
{
    switch (dtype) {
    case TENON_FLOAT32:
        ((float *)data)[index] = (float)value;
        break;
    case TENON_FLOAT16:
        ((uint16_t *)data)[index] = real_to_half(value);
        break;
    case TENON_FLOAT64:
        ((double *)data)[index] = value;
        break;
    case TENON_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    case TENON_UINT64:
        ((uint64_t *)data)[index] = real_to_uint64(value);
        break;
    default:
        tn_store_integer(dtype, data, index, real_to_int64(value));
    }
}

void tn_store_number(tenon_dtype dtype, void *data, int64_t index, tn_number number)
{
    tn_store_numbers(dtype, data, index, 1, dtype, &number);
}

void tn_load_numbers(tenon_dtype dtype, const void *data, int64_t start, int64_t step, int64_t count,
                     tn_number *numbers)
{
    if (dtype == TENON_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            numbers[i].real = ((const float *)data)[start + i * step];
    } else {
        for (int64_t i = 0; i < count; i++)
            numbers[i] = tn_load_number(dtype, data, start + i * step);
    }
}

static void store_uint64_as_float(tenon_dtype dtype, void *data, int64_t index, uint64_t value)
{
    tn_store_real(dtype, data, index, dtype == TENON_FLOAT32 ? (double)(float)value : (double)value);
}

void tn_store_numbers(tenon_dtype dtype, void *data, int64_t start, int64_t count, tenon_dtype source,
                      const tn_number *numbers)
{
    if (tn_is_float(source) && dtype == TENON_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)data)[start + i] = (float)numbers[i].real;
    } else if (tn_is_float(source)) {
        for (int64_t i = 0; i < count; i++)
            tn_store_real(dtype, data, start + i, numbers[i].real);
    } else if (source == TENON_UINT64 && tn_is_float(dtype)) {
        for (int64_t i = 0; i < count; i++)
            store_uint64_as_float(dtype, data, start + i, (uint64_t)numbers[i].integer);
    } else {
        for (int64_t i = 0; i < count; i++)
            tn_store_integer(dtype, data, start + i, numbers[i].integer);
    }
}

tn_number tn_highest_number(tenon_dtype dtype)
{
    if (tn_is_float(dtype))
        return (tn_number){.real = INFINITY};
    size_t bits = dtype == TENON_BOOL ? 1 : 8 * tenon_dtype_size(dtype) - tn_is_signed(dtype);
    return (tn_number){.integer = (int64_t)(UINT64_MAX >> (64 - bits))};
}

tn_number tn_lowest_number(tenon_dtype dtype)
{
    if (tn_is_float(dtype))
        return (tn_number){.real = -INFINITY};
    return (tn_number){.integer = tn_is_signed(dtype) ? -tn_highest_number(dtype).integer - 1 : 0};
}
