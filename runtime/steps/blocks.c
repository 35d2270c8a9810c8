#include "runtime/steps/blocks.h"

void tn_set_block_work(tn_checker *c, const tn_extent *extent, uint64_t cost_per_element)
{
    tn_set_work(c, tn_extent_count(extent, 1), extent->dims[extent->rank - 1],
                tn_times(tn_extent_count(extent, 0), cost_per_element));
}

void tn_blocks_start(tn_blocks *walk, const tn_task *task, const tn_extent *extent, const tn_operand *operands,
                     size_t operand_count, size_t max_elements)
{
    size_t last = extent->rank - 1;
    walk->extent = extent;
    walk->operands = operands;
    walk->operand_count = operand_count;
    walk->max_elements = max_elements;
    walk->row_share = task->rows;
    walk->column_share = task->columns;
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

/* Moves to the first block of the next rows. */
static void start_rows(tn_blocks *walk)
{
    size_t width = walk->column_share.end - walk->column_share.first;
    size_t height = walk->extent->dims[walk->extent->rank - 2], row = walk->row_share.first % height;
    tn_plane_offsets(walk->extent, walk->operands, walk->operand_count, walk->row_share.first / height, walk->at);
    for (size_t i = 0; i < walk->operand_count; i++)
        walk->at[i] += (ptrdiff_t)row * walk->row_stride[i] + (ptrdiff_t)walk->column * walk->column_stride[i];
    size_t rows_left = tn_min(height - row, walk->row_share.end - walk->row_share.first);
    walk->rows = width < walk->max_elements ? tn_min(rows_left, walk->max_elements / width) : 1;
}

bool tn_blocks_next(tn_blocks *walk)
{
    if (walk->row_share.first >= walk->row_share.end)
        return false;
    if (walk->column == walk->column_share.first)
        start_rows(walk);
    else
        for (size_t i = 0; i < walk->operand_count; i++)
            walk->at[i] += (ptrdiff_t)walk->columns * walk->column_stride[i];
    walk->columns = tn_min(walk->column_share.end - walk->column, walk->max_elements);
    walk->column += walk->columns;
    if (walk->column == walk->column_share.end) {
        walk->column = walk->column_share.first;
        walk->row_share.first += walk->rows;
    }
    return true;
}
