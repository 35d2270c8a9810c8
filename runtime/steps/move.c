#include "runtime/steps/move.h"

#include "runtime/kernels/kernels.h"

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

static void move_block(tn_move m, uint8_t *to, const uint8_t *from)
{
    if (m.rows > m.columns) /* the longer loop goes inside */
        m = (tn_move){m.columns, m.rows, m.element_bytes, m.to_column, m.to_row, m.from_column, m.from_row};
    if (m.element_bytes == 4)
        move_elements(&m, to, from, 4);
    else if (m.element_bytes == 1)
        move_elements(&m, to, from, 1);
    else if (m.element_bytes == 2)
        move_elements(&m, to, from, 2);
    else
        move_elements(&m, to, from, 8);
}

/* With constant sizes and strides, which lets the compiler vectorise these loops. */
static inline void interleave(uint8_t *restrict to, const uint8_t *restrict from, size_t count, ptrdiff_t plane_stride,
                              ptrdiff_t planes, size_t size)
{
    for (size_t i = 0; i < count; i++)
        for (ptrdiff_t plane = 0; plane < planes; plane++)
            memcpy(to + (i * (size_t)planes + (size_t)plane) * size,
                   from + (plane * plane_stride + (ptrdiff_t)i) * (ptrdiff_t)size, size);
}

static inline void take_every_other(const tn_move *m, uint8_t *restrict to, const uint8_t *restrict from,
                                    ptrdiff_t size)
{
    const tn_move move = *m;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)move.rows; row++)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)move.columns; i++)
            memcpy(to + (row * move.to_row + i) * size, from + (row * move.from_row + 2 * i) * size, (size_t)size);
}

/* Colour planes into pixels, and both halves of a channel shuffle. False for any other move. */
static inline bool move_common_strides(const tn_move *m, void *to, const void *from, size_t size)
{
    bool planes = m->from_row == 1 && m->to_column == 1 && m->to_row == (ptrdiff_t)m->columns;
    if (m->element_bytes != size)
        return false;
    if (planes && m->columns == 3)
        interleave(to, from, m->rows, m->from_column, 3, size);
    else if (planes && m->columns == 2)
        interleave(to, from, m->rows, m->from_column, 2, size);
    else if (m->to_column == 1 && m->from_column == 2 && m->columns > 4)
        take_every_other(m, to, from, (ptrdiff_t)size);
    else
        return false;
    return true;
}

void tn_move_block(const tn_move *move, void *to, const void *from)
{
    ptrdiff_t size = (ptrdiff_t)move->element_bytes;
    if (move_common_strides(move, to, from, sizeof(float)) || move_common_strides(move, to, from, 1))
        return;
    if (move->to_column == 1 && move->from_column == 1 && (move->columns > 4 || move->rows == 1)) {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)move->rows; row++)
            memmove((uint8_t *)to + row * move->to_row * size, (const uint8_t *)from + row * move->from_row * size,
                    move->columns * move->element_bytes);
        return;
    }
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
