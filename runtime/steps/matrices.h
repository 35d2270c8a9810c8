/* Work on float matrices, for the steps that are made of several kernels. */
#ifndef TN_STEPS_MATRICES_H
#define TN_STEPS_MATRICES_H

#include "runtime/steps/step.h"

typedef struct tn_matrix {
    float *first;
    ptrdiff_t row_stride, column_stride;
} tn_matrix;

/* Packs [depth, columns] into panels. */
TN_INTERNAL void tn_pack_matrix(tn_matrix from, size_t depth, size_t columns, float *packed);

/* y [rows, columns] = a [rows, depth] times the packed matrix, plus `bias` and `addend` unless they are NULL. The
 * column strides are 1, and only a's row stride may be negative. */
TN_INTERNAL void tn_multiply_matrix(tn_multiply_kernel *multiply, tn_matrix y, tn_matrix a, const float *packed,
                                    const float *bias, tn_matrix addend, size_t rows, size_t depth, size_t columns);

/* The kernel for tn_multiply_row on a matrix with these strides, or TN_NO_KERNEL. */
static inline uint32_t tn_row_kernel(ptrdiff_t row_stride, ptrdiff_t column_stride)
{
    return row_stride == 1 ? TN_KERNEL_WEIGH_ROWS : (column_stride == 1 ? TN_KERNEL_WEIGH_COLUMNS : TN_NO_KERNEL);
}

/* For a step whose sizes decide between packing a matrix and reading it where it lies. */
static inline void tn_may_multiply_either_way(tn_checker *c)
{
    tn_may_use_kernel(c, TN_KERNEL_FLOAT_PRODUCT);
    tn_may_use_kernel(c, TN_KERNEL_WEIGH_ROWS);
    tn_may_use_kernel(c, TN_KERNEL_WEIGH_COLUMNS);
}

/* y [columns] = a [depth] times b, which is read where it lies. */
static inline void tn_multiply_row(tn_kernel kernel, float *y, const float *a, tn_matrix b, size_t depth,
                                   size_t columns)
{
    kernel.weigh(b.first, a, depth, b.row_stride == 1 ? b.column_stride : b.row_stride, columns, y, 1);
}

/* In place, on rows of adjacent elements. */
TN_INTERNAL void tn_activate_rows(tn_map_kernel *kernel, const tn_call *call, void *first, size_t rows, size_t columns,
                                  ptrdiff_t stride);

#endif
