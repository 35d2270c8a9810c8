#include "runtime/steps/blocks.h"

void tn_blocks_start(tn_blocks *walk, const tn_task *task, const tn_extent *extent, const tn_operand *operands,
                     size_t operand_count, size_t max_elements)
{
    size_t last = extent->rank - 1, columns = extent->dims[last], rows = 1;
    for (size_t axis = 0; axis < last; axis++)
        rows *= extent->dims[axis];
    walk->extent = extent;
    walk->operands = operands;
    walk->operand_count = operand_count;
    walk->max_elements = max_elements;
    bool share_rows = task->parts == 1 || rows >= 4 * task->parts || rows % task->parts == 0;
    walk->row_share = share_rows ? tn_share(task, rows, 1) : (tn_range){0, rows};
    walk->column_share = share_rows ? (tn_range){0, columns} : tn_share(task, columns, TN_PANEL);
    walk->column = walk->column_share.first;
    for (size_t i = 0; i < TN_BLOCK_OPERANDS; i++) {
        walk->at[i] = 0;
        walk->row_stride[i] = i < operand_count ? operands[i].strides[last - 1] : 0;
        walk->column_stride[i] = i < operand_count ? operands[i].strides[last] : 0;
    }
}

void tn_plane_offsets(const tn_extent *extent, const tn_operand *operands, size_t operand_count, size_t plane,
                      ptrdiff_t *offsets)
{
    for (size_t i = 0; i < operand_count; i++)
        offsets[i] = 0;
    for (size_t axis = extent->rank - 2; plane && axis--;) {
        ptrdiff_t position = (ptrdiff_t)(plane % extent->dims[axis]);
        plane /= extent->dims[axis];
        for (size_t i = 0; i < operand_count; i++)
            offsets[i] += position * operands[i].strides[axis];
    }
}

bool tn_blocks_next(tn_blocks *walk)
{
    size_t width = walk->column_share.end - walk->column_share.first;
    if (walk->row_share.first >= walk->row_share.end || !width)
        return false;
    size_t height = walk->extent->dims[walk->extent->rank - 2], row = walk->row_share.first % height;
    tn_plane_offsets(walk->extent, walk->operands, walk->operand_count, walk->row_share.first / height, walk->at);
    for (size_t i = 0; i < walk->operand_count; i++)
        walk->at[i] += (ptrdiff_t)row * walk->row_stride[i] + (ptrdiff_t)walk->column * walk->column_stride[i];

    size_t rows_left = tn_min(height - row, walk->row_share.end - walk->row_share.first);
    walk->rows = width < walk->max_elements ? tn_min(rows_left, walk->max_elements / width) : 1;
    walk->columns = tn_min(walk->column_share.end - walk->column, walk->max_elements);
    walk->column += walk->columns;
    if (walk->column == walk->column_share.end) {
        walk->column = walk->column_share.first;
        walk->row_share.first += walk->rows;
    }
    return true;
}
