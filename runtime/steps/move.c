#include "runtime/steps/move.h"

#include "runtime/kernels/kernels.h"
#ifndef TN_STANDALONE
#include "runtime/steps/move_vectors.h"
#endif

#include <string.h>

/* A transposition works on tiles of this side, whose cache lines all stay in L1. */
#define TRANSPOSE_SIDE 32

static inline void move_elements(const tn_move *move, uint8_t *to, const uint8_t *from, ptrdiff_t size)
{
    const tn_move m = *move;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)m.rows; row++) {
        uint8_t *to_row = to + row * m.to_row * size;
        const uint8_t *from_row = from + row * m.from_row * size;
        for (ptrdiff_t column = 0; column < (ptrdiff_t)m.columns; column++)
            memmove(to_row + column * m.to_column * size, from_row + column * m.from_column * size, (size_t)size);
    }
}

static tn_move swap_axes(tn_move m)
{
    return (tn_move){m.columns, m.rows, m.element_bytes, m.to_column, m.to_row, m.from_column, m.from_row};
}

static void move_block(tn_move m, uint8_t *to, const uint8_t *from)
{
    if (m.rows > m.columns) /* the longer loop goes inside */
        m = swap_axes(m);
    if (m.element_bytes == 4)
        move_elements(&m, to, from, 4);
    else if (m.element_bytes == 1)
        move_elements(&m, to, from, 1);
    else if (m.element_bytes == 2)
        move_elements(&m, to, from, 2);
    else
        move_elements(&m, to, from, 8);
}

void tn_move_block(const tn_move *move, void *to, const void *from)
{
    ptrdiff_t size = (ptrdiff_t)move->element_bytes;
    if (move->to_column == 1 && move->from_column == 1 && (move->columns > 4 || move->rows == 1)) {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)move->rows; row++)
            memmove((uint8_t *)to + row * move->to_row * size, (const uint8_t *)from + row * move->from_row * size,
                    move->columns * move->element_bytes);
        return;
    }
#ifndef TN_STANDALONE
    if (move->to_column == 1 && move_vectors(move, to, from))
        return;
    if (move->to_column != 1 && move->to_row == 1) {
        tn_move swapped = swap_axes(*move);
        if (move_vectors(&swapped, to, from))
            return;
    }
#endif
    /* A thin block is cut into long strips of the same area. */
    size_t height =
        move->columns < TRANSPOSE_SIDE ? (size_t)TRANSPOSE_SIDE * TRANSPOSE_SIDE / move->columns : TRANSPOSE_SIDE;
    size_t width = move->rows < TRANSPOSE_SIDE ? (size_t)TRANSPOSE_SIDE * TRANSPOSE_SIDE / move->rows : TRANSPOSE_SIDE;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)move->rows; row += (ptrdiff_t)height) {
        for (ptrdiff_t column = 0; column < (ptrdiff_t)move->columns; column += (ptrdiff_t)width) {
            tn_move block = *move;
            block.rows = tn_min(height, move->rows - (size_t)row);
            block.columns = tn_min(width, move->columns - (size_t)column);
            move_block(block, (uint8_t *)to + (row * move->to_row + column * move->to_column) * size,
                       (const uint8_t *)from + (row * move->from_row + column * move->from_column) * size);
        }
    }
}
