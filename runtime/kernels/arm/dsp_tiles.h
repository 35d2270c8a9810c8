/* The 8-bit matrix product, in tiles of two rows and two columns. Each group of four bytes along the depth takes 19
 * instructions for its 16 multiply-adds, and 13 of the 14 registers. */
#ifndef TN_KERNELS_ARM_DSP_TILES_H
#define TN_KERNELS_ARM_DSP_TILES_H

#include "runtime/kernels/arm/dsp.h"

/* How the runs of a row lie. */
typedef struct run_walk {
    size_t outer_count, inner_count;
    size_t words;                     /* from one run's weights to the next's */
    ptrdiff_t next_inner, next_outer; /* from the end of a run to the start of the next */
} run_walk;

typedef struct tile_state {
    const uint8_t *upper, *lower;
    const int32_t *weights;
    uint32_t upper_sums[2], lower_sums[2];
} tile_state;

DSP_INLINE void add_group(tile_state *t, int rows)
{
    uint32_t first, second;
    dsp_take_weights(&t->weights, &first, &second);
    dsp_pairs left = dsp_widen_weights(first), right = dsp_widen_weights(second);
    dsp_pairs x = dsp_widen_bytes(dsp_take_group(&t->upper));
    t->upper_sums[0] = dsp_dot(t->upper_sums[0], x, left);
    t->upper_sums[1] = dsp_dot(t->upper_sums[1], x, right);
    if (rows == 1)
        return;
    x = dsp_widen_bytes(dsp_take_group(&t->lower));
    t->lower_sums[0] = dsp_dot(t->lower_sums[0], x, left);
    t->lower_sums[1] = dsp_dot(t->lower_sums[1], x, right);
}

DSP_INLINE void add_run(tile_state *t, size_t words, int rows)
{
    const int32_t *end = t->weights + words;
    if (words & TN_PANEL) {
        add_group(t, rows);
        if (t->weights == end)
            return;
    }
    do {
        add_group(t, rows);
        add_group(t, rows);
    } while (t->weights != end);
}

DSP_INLINE void add_runs(tile_state *t, const run_walk *walk, int rows)
{
    for (size_t outer = walk->outer_count, inner = walk->inner_count;;) {
        add_run(t, walk->words, rows);
        ptrdiff_t step = walk->next_inner;
        if (!--inner) {
            if (!--outer)
                return;
            inner = walk->inner_count;
            step = walk->next_outer;
        }
        t->upper += step;
        t->lower += step;
    }
}

static run_walk walk_of(const tn_product *p)
{
    size_t groups = tn_divide_up(p->run, TN_DOT_BYTES);
    ptrdiff_t next_inner = p->inner_stride - (ptrdiff_t)(groups * TN_DOT_BYTES);
    return (run_walk){p->outer_count, p->inner_count, groups * TN_PANEL, next_inner,
                      p->outer_stride - (ptrdiff_t)p->inner_count * p->inner_stride + next_inner};
}

DSP_INLINE const int32_t *column_weights(const tn_product *p, const run_walk *walk, size_t column)
{
    size_t panel_stride = walk->outer_count * walk->inner_count * walk->words;
    return (const int32_t *)p->weights + column / TN_PANEL * panel_stride + column % TN_PANEL;
}

DSP_INLINE void add_weight_offsets(uint32_t *sums, const tn_requantization *q, size_t row, size_t column)
{
    sums[0] += (uint32_t)q->row_sums[row] * (uint32_t)q->weight_offsets[column];
    sums[1] += (uint32_t)q->row_sums[row] * (uint32_t)q->weight_offsets[column + 1];
}

/* Two columns of bytes, down an even number of rows, so that their weights stay in the cache. */
DSP_LOOP void multiply_row_pairs(const tn_product *p, const run_walk *runs, size_t rows, size_t column)
{
    const run_walk walk = *runs;
    const tn_requantization *q = p->integer, *with_row_sums = q->row_sums ? q : NULL;
    const int32_t *weights = column_weights(p, &walk, column), zero_bits = dsp_zero_bits(q->range);
    const uint32_t *bias = (const uint32_t *)p->bias + column;
    const float left = q->multipliers[column], right = q->multipliers[column + 1];
    const size_t stride = p->y_stride;
    const uint8_t *a = p->a;
    const ptrdiff_t *offsets = p->offsets, *last = offsets + rows - 2;
    for (uint8_t *y = (uint8_t *)p->y + column;; offsets += 2, y += 2 * stride) {
        tile_state t = {a + offsets[0], a + offsets[1], weights, {bias[0], bias[1]}, {bias[0], bias[1]}};
        add_runs(&t, &walk, 2);
        if (with_row_sums) {
            add_weight_offsets(t.upper_sums, with_row_sums, (size_t)(offsets - p->offsets), column);
            add_weight_offsets(t.lower_sums, with_row_sums, (size_t)(offsets - p->offsets) + 1, column);
        }
        y[0] = dsp_round(dsp_scale(t.upper_sums[0], left), zero_bits);
        y[1] = dsp_round(dsp_scale(t.upper_sums[1], right), zero_bits);
        y[stride] = dsp_round(dsp_scale(t.lower_sums[0], left), zero_bits);
        y[stride + 1] = dsp_round(dsp_scale(t.lower_sums[1], right), zero_bits);
        if (offsets == last)
            return;
    }
}

/* The rest of one row, as bytes or as real results. `column` is even. */
DSP_LOOP void multiply_row(const tn_product *p, const run_walk *runs, size_t row, size_t column)
{
    const size_t end = p->column_end;
    const run_walk walk = *runs;
    const tn_requantization q = *p->integer;
    const uint8_t *a = p->a + p->offsets[row];
    const uint32_t *bias = p->bias;
    void *y = (uint8_t *)p->y + row * p->y_stride * (q.real_result ? sizeof(float) : 1);
    for (; column < end; column += 2) {
        tile_state t = {a, a, column_weights(p, &walk, column), {bias[column], bias[column + 1]}, {0, 0}};
        add_runs(&t, &walk, 1);
        if (q.row_sums)
            add_weight_offsets(t.upper_sums, &q, row, column);
        float left = dsp_scale(t.upper_sums[0], q.multipliers[column]),
              right = dsp_scale(t.upper_sums[1], q.multipliers[column + 1]);
        size_t second = tn_min(column + 1, end - 1); /* a spare column's result is overwritten at once */
        if (q.real_result) {
            ((float *)y)[second] = right;
            ((float *)y)[column] = left;
        } else {
            ((uint8_t *)y)[second] = dsp_round(right, dsp_zero_bits(q.range));
            ((uint8_t *)y)[column] = dsp_round(left, dsp_zero_bits(q.range));
        }
    }
}

static void dsp_multiply(const tn_product *p, size_t rows, size_t column)
{
    const run_walk walk = walk_of(p);
    const bool bytes = !p->integer->real_result;
    size_t end = p->column_end, paired_end = end - end % 2, paired_rows = bytes ? rows - rows % 2 : 0;
    for (size_t n = column; paired_rows && n < paired_end; n += 2)
        multiply_row_pairs(p, &walk, paired_rows, n);
    for (size_t m = paired_end < end ? 0 : paired_rows; m < rows; m++)
        multiply_row(p, &walk, m, m < paired_rows ? paired_end : column);
    if (bytes)
        dsp_narrow((uint8_t *)p->y + column, (ptrdiff_t)p->y_stride, rows, end - column, p->integer->range);
}

#endif
