/* The list of all kernels, and what each computes. Most are written once, in generic/, in terms of a few vector
 * operations. An instruction set defines those operations, and may also replace any kernel with its own.
 *
 * Unless its comment says otherwise, a kernel touches only the elements that its formula names, and the padding of
 * packed weights and biases. The order of its sums depends neither on how the work is split nor on the width of a
 * vector, and the integer kernels give the same bits on every instruction set. */
#ifndef TN_KERNELS_KERNELS_H
#define TN_KERNELS_KERNELS_H

#include "runtime/kernels/image_kernels.h"
#include "runtime/kernels/typed_kernels.h"

/* y = call(a, b), on rows of adjacent elements. The output may be one of the inputs. */
typedef struct tn_plane {
    size_t rows, columns;
    void *y;
    const void *a, *b;
    ptrdiff_t y_stride, a_stride, b_stride;
    bool a_repeats, b_repeats; /* one of two inputs may have one element per row */
    tn_call call;
} tn_plane;

typedef void tn_map_kernel(const tn_plane *plane);

/* One element of any type. The widest type of each family holds all the others. */
typedef union tn_widened {
    double real;
    int64_t whole;
    uint64_t bits;
} tn_widened;

typedef enum tn_family {
    TN_REAL,
    TN_SIGNED,
    TN_UNSIGNED,
    TN_LOGICAL
} tn_family;

/* A kernel of any signature. */
typedef union tn_kernel {
    tn_multiply_kernel *multiply;
    /* Finds the row sums, which are those of a[m][k] over k, and multiplies with them. */
    void (*with_row_sums)(tn_multiply_kernel *multiply, const tn_product *product, size_t rows, size_t column);
    const tn_winograd_kernels *winograd;
    void (*window)(const tn_window_row *row);
    tn_map_kernel *map;
    tn_typed_map_kernel *typed_map;
    tn_typed_scan_kernel *typed_scan;
    /* y[i] = fold over k < size of x[k * stride + i], for i < count. */
    void (*fold_columns)(const float *x, size_t size, size_t stride, size_t count, float *y);
    /* y[i] = fold over k < size of x[i * size + k], for i < count. */
    void (*fold_rows)(const float *x, size_t size, size_t count, float *y);
    /* The same two for the sum, with each x times factors[k]. The rows of x lie `stride` apart, and only for
     * rows may `y_stride` be other than 1. */
    void (*weigh)(const float *x, const float *factors, size_t size, ptrdiff_t stride, size_t count, float *y,
                  size_t y_stride);
    void (*byte_softmax)(const uint8_t *x, float *y, size_t size, const uint32_t *powers);
    void (*softmax)(const float *x, float *y, size_t rows, size_t size, size_t stride, bool logarithm);
    /* `scale` and `bias` may be NULL. */
    void (*normalize)(const float *x, float *y, size_t rows, size_t size, bool center, float epsilon,
                      const float *scale, const float *bias);
    /* y[n][i] = sum over t < taps of weights[n][t] * x[positions[n][t]][i], for n < count and i < size. Positions stop
     * at `last`. */
    void (*blend)(const float *x, const uint32_t *positions, uint32_t last, const float *weights, size_t taps,
                  size_t count, size_t size, float *y);
    /* a[i] = call(a[i], b[i]). Returns NULL, or what is wrong with the data. */
    const char *(*scalars)(const tn_call *call, tn_family family, size_t count, tn_widened *a, const tn_widened *b);
    const struct tn_prepared_step *step; /* a step inside a chain or a serial step */
    const char *source;                  /* for emit-c: the initialiser of any of the above */
} tn_kernel;

/* TN_KERNEL(its number's name, its member of tn_kernel, its name in each file that defines it) */
#define TN_FOLD_KERNELS(kind)                                                                                          \
    TN_KERNEL(kind##_OF_COLUMNS, fold_columns, fold_columns_##kind)                                                    \
    TN_KERNEL(kind##_OF_ROWS, fold_rows, fold_rows_##kind)
#define TN_VECTOR_KERNEL(name, value) TN_KERNEL(VECTOR_##name, map, map_##name)
#define TN_TYPED_MAP_KERNEL(function, from, to, value)                                                                 \
    TN_KERNEL(function##_##from##_##to, typed_map, typed_##function##_##from##_##to)
#define TN_TYPED_SCAN_KERNEL(fold, type, total, value) TN_KERNEL(SCAN_##fold##_##type, typed_scan, scan_##fold##_##type)
#define TN_BYTE_KERNEL(name) TN_KERNEL(BYTES_##name, map, byte_map_##name)
#define TN_REAL_KERNEL(name, value) TN_KERNEL(REAL_##name, scalars, real_##name)
#define TN_INTEGER_KERNEL(name, value) TN_KERNEL(INTEGER_##name, scalars, integer_##name)
#define TN_FOLDS(X) X(SUM) X(MEAN) X(MIN) X(MAX) /* in the order of TN_FOLD_* */
#define TN_BYTE_MAPS(X)                                                                                                \
    X(QUANTIZE) X(DEQUANTIZE) X(FLIP) X(LOOKUP) X(ADD) X(MUL) X(SCALE) X(GATE) /* and of TN_BYTES_* */

#define TN_FLOAT_KERNELS                                                                                               \
    TN_FLOAT_IMAGE_KERNELS                                                                                             \
    TN_KERNEL(FLOAT_SOFTMAX, softmax, float_softmax)                                                                   \
    TN_KERNEL(WEIGH_COLUMNS, weigh, weigh_columns)                                                                     \
    TN_KERNEL(WEIGH_ROWS, weigh, weigh_rows)                                                                           \
    TN_KERNEL(NORMALIZE, normalize, float_normalize)                                                                   \
    TN_KERNEL(BLEND, blend, float_blend)                                                                               \
    TN_TYPED_MAPS(TN_TYPED_MAP_KERNEL)                                                                                 \
    TN_TYPED_SCANS(TN_TYPED_SCAN_KERNEL)                                                                               \
    TN_FOLDS(TN_FOLD_KERNELS) TN_FUNCTIONS(TN_SKIP, TN_SKIP, TN_SKIP, TN_VECTOR_KERNEL)

#define TN_INTEGER_KERNELS                                                                                             \
    TN_INTEGER_IMAGE_KERNELS                                                                                           \
    TN_KERNEL(BYTE_SOFTMAX, byte_softmax, byte_softmax)                                                                \
    TN_BYTE_MAPS(TN_BYTE_KERNEL)                                                                                       \
    TN_KERNEL(SHORTS_QUANTIZE, map, quantize_to_shorts)                                                                \
    TN_KERNEL(SHORTS_DEQUANTIZE, map, dequantize_shorts)

#define TN_SCALAR_KERNELS TN_FUNCTIONS(TN_SKIP, TN_REAL_KERNEL, TN_INTEGER_KERNEL, TN_SKIP)

#define TN_KERNEL(id, member, name) TN_KERNEL_##id,
enum {
    TN_NO_KERNEL,
    TN_FLOAT_KERNELS TN_INTEGER_KERNELS TN_SCALAR_KERNELS TN_KERNEL_COUNT
};
#undef TN_KERNEL
#define TN_KERNEL(id, member, name) [TN_KERNEL_##id] = {.member = (name)},

/* Each table holds some of the kernels, and an instruction set combines a few tables. All the float tables except
 * tn_portable_kernels fuse each multiply and add, and so give the same bits as each other. Emitted C names its kernels
 * directly, and has no table. */
typedef const tn_kernel tn_kernel_table[TN_KERNEL_COUNT];
extern tn_kernel_table tn_scalar_kernels, tn_portable_kernels, tn_portable_fused_kernels, tn_portable_integer_kernels,
    tn_avx2_kernels, tn_avx2_integer_kernels, tn_avx_vnni_integer_kernels, tn_avx512_kernels, tn_split_avx512_kernels,
    tn_avx512_integer_kernels, tn_vnni_integer_kernels, tn_neon_kernels, tn_neon_integer_kernels,
    tn_dotprod_integer_kernels, tn_dsp_integer_kernels;

static inline size_t tn_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tn_divide_up(size_t number, size_t divisor)
{
    return (number + divisor - 1) / divisor;
}

#endif
