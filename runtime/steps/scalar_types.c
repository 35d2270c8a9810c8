/* Loading, storing and converting elements of any type. */
#include "runtime/steps/scalar.h"

#include "runtime/format/float16.h"

#include <math.h>

tn_family tn_family_of(uint32_t dtype)
{
    switch (dtype) {
    case TENON_FLOAT16:
    case TENON_FLOAT32:
    case TENON_FLOAT64:
        return TN_REAL;
    case TENON_INT8:
    case TENON_INT16:
    case TENON_INT32:
    case TENON_INT64:
        return TN_SIGNED;
    default:
        return dtype == TENON_BOOL ? TN_LOGICAL : TN_UNSIGNED;
    }
}

#define LIST_REAL(name, value) [TN_FN_##name][true] = TN_KERNEL_REAL_##name,
#define LIST_INTEGER(name, value) [TN_FN_##name][false] = TN_KERNEL_INTEGER_##name,

void tn_use_scalar_function(tn_checker *c, uint32_t function, uint32_t dtype)
{
    static const uint16_t kernels[TN_FN_COUNT][2] = {TN_FUNCTIONS(TN_SKIP, LIST_REAL, LIST_INTEGER, TN_SKIP)};
    uint32_t kernel = function < TN_FN_COUNT ? kernels[function][tn_family_of(dtype) == TN_REAL] : TN_NO_KERNEL;
    tn_require(c, kernel, "its function is not defined on its type");
    tn_use_kernel(c, kernel);
}

#define IS_TRUE(byte) ((byte) != 0)

/* X(dtype, C type, the field that holds it, conversion on load, conversion on store) */
#define DTYPES(X)                                                                                                      \
    X(FLOAT32, float, real, (double), (float))                                                                         \
    X(FLOAT64, double, real, (double), (double))                                                                       \
    X(FLOAT16, uint16_t, real, tn_from_float16, tn_to_float16)                                                         \
    X(INT8, int8_t, whole, (int64_t), (int8_t))                                                                        \
    X(INT16, int16_t, whole, (int64_t), (int16_t))                                                                     \
    X(INT32, int32_t, whole, (int64_t), (int32_t))                                                                     \
    X(INT64, int64_t, whole, (int64_t), (int64_t))                                                                     \
    X(UINT8, uint8_t, bits, (uint64_t), (uint8_t))                                                                     \
    X(UINT16, uint16_t, bits, (uint64_t), (uint16_t))                                                                  \
    X(UINT32, uint32_t, bits, (uint64_t), (uint32_t))                                                                  \
    X(UINT64, uint64_t, bits, (uint64_t), (uint64_t))                                                                  \
    X(BOOL, uint8_t, bits, IS_TRUE, IS_TRUE)

#define LOAD_CASE(name, type, field, on_load, on_store)                                                                \
    case TENON_##name:                                                                                                 \
        for (size_t i = 0; i < count; i++, at += stride)                                                               \
            to[i].field = on_load(((const type *)data)[at]);                                                           \
        break;

#define STORE_CASE(name, type, field, on_load, on_store)                                                               \
    case TENON_##name:                                                                                                 \
        for (size_t i = 0; i < count; i++, at += stride)                                                               \
            ((type *)data)[at] = on_store(from[i].field);                                                              \
        break;

void tn_load_scalars(uint32_t dtype, const void *data, ptrdiff_t at, ptrdiff_t stride, size_t count, tn_widened *to)
{
    switch ((tenon_dtype)dtype) {
        DTYPES(LOAD_CASE)
    }
}

void tn_store_scalars(uint32_t dtype, void *data, ptrdiff_t at, ptrdiff_t stride, size_t count, const tn_widened *from)
{
    switch ((tenon_dtype)dtype) {
        DTYPES(STORE_CASE)
    }
}

static uint64_t real_to_bits(double number, uint32_t dtype)
{
    if (dtype == TENON_BOOL)
        return number != 0;
    if (dtype == TENON_UINT64 && number >= 0x1p64)
        return UINT64_MAX;
    if (dtype == TENON_UINT64)
        return number > 0 ? (uint64_t)number : 0;
    if (fabs(number) >= 0x1p63)
        return number > 0 ? INT64_MAX : (uint64_t)INT64_MIN;
    return isnan(number) ? 0 : (uint64_t)(int64_t)number;
}

/* Straight to the final precision, because rounding twice can differ from rounding once. */
static double integer_to_real(tn_widened number, bool is_signed, uint32_t dtype)
{
    if (dtype == TENON_FLOAT32)
        return is_signed ? (float)number.whole : (float)number.bits;
    return is_signed ? (double)number.whole : (double)number.bits;
}

void tn_convert_scalars(uint32_t from_dtype, uint32_t to_dtype, size_t count, tn_widened *scalars)
{
    tn_family from = tn_family_of(from_dtype), to = tn_family_of(to_dtype);
    if (from == TN_REAL && to != TN_REAL)
        for (size_t i = 0; i < count; i++)
            scalars[i].bits = real_to_bits(scalars[i].real, to_dtype);
    else if (from != TN_REAL && to == TN_REAL)
        for (size_t i = 0; i < count; i++)
            scalars[i].real = integer_to_real(scalars[i], from != TN_UNSIGNED, to_dtype);
}
