/* Float products whose right side is only known at run time. */
#ifndef TN_STEPS_MATRICES_H
#define TN_STEPS_MATRICES_H

#include "runtime/steps/step.h"

typedef struct tn_matrix {
    float *first;
    ptrdiff_t row_stride, column_stride;
} tn_matrix;

/* Packs [depth, columns] into panels. */
void tn_pack_matrix(tn_matrix from, size_t depth, size_t columns, float *packed);

/* y [rows, columns] = a [rows, depth] times the packed matrix, plus `addend` unless its `first` is NULL. The column
 * strides are 1, and only a's row stride may be negative. */
void tn_multiply_matrix(const tn_task *task, tn_matrix y, tn_matrix a, const float *packed, tn_matrix addend,
                        size_t rows, size_t depth, size_t columns);

#endif
