/* For a recurrent step with compact weights: its products, and the rounding of its states. */
#ifndef TN_STEPS_COMPACT_ROWS_H
#define TN_STEPS_COMPACT_ROWS_H

#include "runtime/steps/matrices.h"

#define TN_MOST_COMPACT_ROWS 12

/* TN_NO_KERNEL if there is none. */
TN_INTERNAL uint32_t tn_compact_kernel(const tn_compact_recurrence *formats);

/* Of one filter, in any format of weights but int4. */
static inline uint64_t tn_compact_row_bytes(uint32_t format, uint64_t depth)
{
    return format == TN_FORMAT_INT8 ? tn_round_up(depth, TN_DOT_BYTES) : depth * tn_format_bytes(format);
}

typedef struct tn_compact_product {
    const tn_task *task;
    tn_multiply_kernel *multiply;
    const tn_compact_recurrence *formats;
    const tn_compact_weights *weights;
    const float *bias;
    void *room; /* for the rows in the product's format, each up to a multiple of TN_DOT_BYTES */
} tn_compact_product;

typedef struct tn_stored_rows {
    const void *first;
    uint32_t format;
    const tn_levels *levels; /* that they lie on */
    size_t count, depth, stride;
} tn_stored_rows;

/* y = the rows times the weights, plus the bias, plus the addend if it has elements. That may be y. */
TN_INTERNAL void tn_multiply_compact_rows(const tn_compact_product *p, tn_matrix y, const tn_stored_rows *rows,
                                          tn_matrix addend, size_t columns);

/* Ties go to even, and NaN to the lowest level. */
TN_INTERNAL void tn_round_to_levels(float *reals, size_t count, const tn_levels *levels);

/* Stores `count` elements, from element `first` on. Float32 needs no levels. */
TN_INTERNAL void tn_write_levels(void *stored, size_t first, const float *reals, size_t count, uint32_t format,
                                 const tn_levels *levels);

#endif
