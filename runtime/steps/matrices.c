#include "runtime/steps/matrices.h"

#include "runtime/steps/move.h"

#include <math.h>
#include <string.h>

#define BLOCK_ROWS 48

void tn_pack_matrix(tn_matrix from, size_t depth, size_t columns, float *packed)
{
    for (size_t column = 0; column < columns; column += TN_PANEL, packed += depth * TN_PANEL) {
        tn_move move = {
            depth, tn_min(TN_PANEL, columns - column), sizeof(float), TN_PANEL, 1, from.row_stride, from.column_stride};
        if (move.columns < TN_PANEL)
            memset(packed, 0, depth * TN_PANEL * sizeof(float));
        tn_move_block(&move, packed, from.first + (ptrdiff_t)column * from.column_stride);
    }
}

void tn_multiply_matrix(tn_multiply_kernel *multiply, tn_matrix y, tn_matrix a, const float *packed, const float *bias,
                        tn_matrix addend, size_t rows, size_t depth, size_t columns)
{
    ptrdiff_t offsets[BLOCK_ROWS];
    tn_product p = {
        .a = (const uint8_t *)a.first,
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = depth,
        .weights = packed,
        .bias = bias,
        .residual_stride = (size_t)addend.row_stride,
        .y_stride = (size_t)y.row_stride,
        .column_end = columns,
        .low = -INFINITY,
        .high = INFINITY,
    };
    for (size_t row = 0; row < rows; row += BLOCK_ROWS) {
        size_t count = tn_min(BLOCK_ROWS, rows - row);
        for (size_t i = 0; i < count; i++)
            offsets[i] = (ptrdiff_t)(row + i) * a.row_stride * (ptrdiff_t)sizeof(float);
        p.y = y.first + row * p.y_stride;
        p.residual = addend.first ? addend.first + row * p.residual_stride : NULL;
        multiply(&p, count, 0);
    }
}

void tn_activate_rows(tn_map_kernel *kernel, const tn_call *call, void *first, size_t rows, size_t columns,
                      ptrdiff_t stride)
{
    bool dense = stride == (ptrdiff_t)columns; /* one long row has only one partial vector */
    kernel(&(tn_plane){dense ? 1 : rows, dense ? rows * columns : columns, first, first, NULL, stride, stride, 0, false,
                       false, *call});
}
