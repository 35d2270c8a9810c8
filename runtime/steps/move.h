/* Copies between strided blocks. */
#ifndef TN_STEPS_MOVE_H
#define TN_STEPS_MOVE_H

#include "runtime/format/bundle.h"

/* Strides count elements. */
typedef struct tn_move {
    size_t rows, columns, element_bytes;
    ptrdiff_t to_row, to_column, from_row, from_column;
} tn_move;

TN_INTERNAL void tn_move_block(const tn_move *move, void *to, const void *from);

#endif
