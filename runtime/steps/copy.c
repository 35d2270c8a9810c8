#include "runtime/steps/blocks.h"
#include "runtime/steps/move.h"

static void check_copy(const void *record, tn_checker *c)
{
    const tn_copy_step *s = record;
    uint32_t size = s->element_bytes;
    if (!tn_require(c, size == 1 || size == 2 || size == 4 || size == 8, "its element size is unknown") ||
        !tn_check_extent(c, &s->extent))
        return;
    tn_check_operand(c, &s->extent, &s->operands[0], TN_WRITE, size);
    tn_check_operand(c, &s->extent, &s->operands[1], TN_READ, size);
    tn_set_block_work(c, &s->extent, TN_COST_MOVE);
}

static const char *run_copy(const void *record, const tn_task *task)
{
    const tn_copy_step *s = record;
    uint8_t *to = tn_at(task, s->operands[0].first);
    const uint8_t *from = tn_at(task, s->operands[1].first);
    ptrdiff_t size = s->element_bytes;
    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, 2, TN_MAX_ELEMENTS);
    while (tn_blocks_next(&w)) {
        tn_move move = {w.rows,          w.columns,         s->element_bytes, w.row_stride[0], w.column_stride[0],
                        w.row_stride[1], w.column_stride[1]};
        tn_move_block(&move, to + w.at[0] * size, from + w.at[1] * size);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(copy);
