/* Kernels for the common work on types other than float32: comparisons, selections, casts, integer arithmetic and
 * scans. Whatever these lists lack goes through tn_widened one element at a time, with the same results. */
#ifndef TN_KERNELS_TYPED_KERNELS_H
#define TN_KERNELS_TYPED_KERNELS_H

#include <stdbool.h>
#include <stddef.h>

/* X(function, the inputs' type, the result's type, a formula in x, y and z). The first input of SELECT is bool. */
#define TN_COMPARISONS(X, type)                                                                                        \
    X(EQUAL, type, BOOL, x == y) X(LESS, type, BOOL, x < y) X(LESS_EQUAL, type, BOOL, x <= y)
#define TN_INTEGER_ARITHMETIC(X, type, bits)                                                                           \
    X(NEG, type, type, 0 - (bits)x)                                                                                    \
    X(ABS, type, type, x < 0 ? 0 - (bits)x : (bits)x)                                                                  \
    X(ADD, type, type, (bits)x + (bits)y)                                                                              \
    X(SUB, type, type, (bits)x - (bits)y)                                                                              \
    X(MUL, type, type, ((bits)x) * (bits)y)                                                                            \
    X(DIV, type, type, quotient_##type(x, y))                                                                          \
    X(MIN, type, type, x < y ? x : y)                                                                                  \
    X(MAX, type, type, x < y ? y : x)                                                                                  \
    TN_BITWISE(X, type)
#define TN_BITWISE(X, type) X(AND, type, type, (x) & (y)) X(OR, type, type, x | y) X(XOR, type, type, x ^ y)
#define TN_SELECTION(X, type) X(SELECT, type, type, x ? y : z)
#define TN_FLOAT_CASTS(X, type, from_float) X(IDENTITY, type, FLOAT32, x) X(IDENTITY, FLOAT32, type, from_float)
#define TN_CASTS(X, type, other) X(IDENTITY, type, other, x) X(IDENTITY, other, type, x)

/* clang-format off */
#define TN_TYPED_MAPS(X)                                                                                               \
    TN_COMPARISONS(X, FLOAT32) TN_COMPARISONS(X, INT32) TN_COMPARISONS(X, INT64) TN_COMPARISONS(X, UINT8)              \
    TN_SELECTION(X, FLOAT32) TN_SELECTION(X, INT32) TN_SELECTION(X, INT64) TN_SELECTION(X, UINT8)                      \
    TN_SELECTION(X, BOOL) TN_BITWISE(X, BOOL) X(NOT, BOOL, BOOL, !x) X(EQUAL, BOOL, BOOL, x == y)                      \
    TN_INTEGER_ARITHMETIC(X, INT32, uint32_t) TN_INTEGER_ARITHMETIC(X, INT64, uint64_t)                                \
    X(ADD, FLOAT64, FLOAT64, x + y) X(SUB, FLOAT64, FLOAT64, x - y)                                                    \
    X(MUL, FLOAT64, FLOAT64, (x) * (y)) X(DIV, FLOAT64, FLOAT64, x / y)                                                \
    X(IDENTITY, FLOAT16, FLOAT32, tn_from_float16(x)) X(IDENTITY, FLOAT32, FLOAT16, tn_single_to_float16(x))           \
    TN_FLOAT_CASTS(X, INT8, low_integer_byte(x)) TN_FLOAT_CASTS(X, UINT8, low_integer_byte(x))                         \
    TN_FLOAT_CASTS(X, INT16, low_integer_bits(x)) TN_FLOAT_CASTS(X, UINT16, low_integer_bits(x))                       \
    TN_FLOAT_CASTS(X, INT32, low_integer_bits(x)) TN_FLOAT_CASTS(X, INT64, saturated_integer(x))                       \
    TN_CASTS(X, FLOAT32, FLOAT64) TN_CASTS(X, INT32, INT64) TN_CASTS(X, INT32, UINT8) TN_CASTS(X, INT64, UINT8)        \
    TN_CASTS(X, BOOL, FLOAT32) TN_CASTS(X, BOOL, INT32) TN_CASTS(X, BOOL, INT64) TN_CASTS(X, BOOL, UINT8)
/* clang-format on */

/* The result, and then the inputs. Strides count elements. The result may replace an input, or lie before it. */
typedef struct tn_typed_plane {
    size_t rows, columns;
    void *first[4];
    const ptrdiff_t *row_stride, *column_stride;
} tn_typed_plane;

/* False if an integer is divided by zero. */
typedef bool tn_typed_map_kernel(const tn_typed_plane *plane);

/* X(fold, the elements' type, the totals' type, a formula in the total x and the next element y) */
#define TN_EXTREMES(X, type) X(MIN, type, type, x < y ? x : y) X(MAX, type, type, x < y ? y : x)
/* clang-format off */
#define TN_TYPED_SCANS(X)                                                                                              \
    X(SUM, FLOAT32, FLOAT64, x + y) X(PRODUCT, FLOAT32, FLOAT64, (x) * (y))                                            \
    X(SUM, INT32, INT32, (uint32_t)x + (uint32_t)y) X(SUM, INT64, INT64, (uint64_t)x + (uint64_t)y)                    \
    TN_EXTREMES(X, INT32) TN_EXTREMES(X, INT64) TN_EXTREMES(X, UINT8)
/* clang-format on */

/* y[i] = fold over k < size of x[k * stride + i], for i < count. If `running`, y[k * stride + i] gets each total. */
typedef void tn_typed_scan_kernel(const void *x, size_t size, ptrdiff_t stride, size_t count, bool running, void *y);

#define TN_DIVIDED_BY_ZERO "an integer is divided by zero"

#endif
