/* Cuts a task's share of a strided extent into blocks of its last two axes. */
#ifndef TN_STEPS_BLOCKS_H
#define TN_STEPS_BLOCKS_H

#include "runtime/steps/step.h"

#define TN_BLOCK_OPERANDS 4

typedef struct tn_blocks {
    /* The current block, and for each operand where it starts and its two strides, in elements. */
    size_t rows, columns;
    ptrdiff_t at[TN_BLOCK_OPERANDS], row_stride[TN_BLOCK_OPERANDS], column_stride[TN_BLOCK_OPERANDS];

    const tn_extent *extent;
    const tn_operand *operands;
    size_t operand_count, max_elements;
    tn_range row_share, column_share; /* rows are counted over all but the last axis */
    size_t column;
} tn_blocks;

/* Calls tn_set_work for an extent that has been checked. */
TN_INTERNAL void tn_set_block_work(tn_checker *c, const tn_extent *extent, uint64_t cost_per_element);

/* No block has more than `max_elements`. */
TN_INTERNAL void tn_blocks_start(tn_blocks *walk, const tn_task *task, const tn_extent *extent,
                                 const tn_operand *operands, size_t operand_count, size_t max_elements);
TN_INTERNAL bool tn_blocks_next(tn_blocks *walk);

/* Each operand's offset for the plane with this number, counted over all but the last two axes. */
TN_INTERNAL void tn_plane_offsets(const tn_extent *extent, const tn_operand *operands, size_t operand_count,
                                  size_t plane, ptrdiff_t *offsets);

#endif
