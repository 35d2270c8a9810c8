/* A matrix product whose right side is not known until run time. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/move.h"
#include "runtime/steps/scalar.h"

#include <math.h>
#include <string.h>

#define BLOCK_ROWS 48
#define BLOCK_COLUMNS ((size_t)4 * TN_PANEL)

static void check_matmul(const void *record, tn_checker *c)
{
    const tn_matmul_step *s = record;
    if (!tn_check_extent(c, &s->extent))
        return;
    size_t last = s->extent.rank - 1, size = tenon_dtype_size(s->dtype);
    tn_extent a = s->extent, b = s->extent;
    a.dims[last] = b.dims[last - 1] = s->depth;
    tn_check_operand(c, &s->extent, &s->operands[0], TN_WRITE, size);
    tn_check_operand(c, &a, &s->operands[1], TN_READ, size);
    tn_check_operand(c, &b, &s->operands[2], TN_READ, size);
    tn_require(c,
               s->operands[0].strides[last] == 1 && s->operands[1].strides[last] == 1 &&
                   s->operands[0].strides[last - 1] >= 0,
               "its rows are not adjacent elements");
    c->scratch_bytes = s->dtype == TENON_FLOAT32 ? tn_times(s->depth, BLOCK_COLUMNS * sizeof(float))
                                                 : (s->depth + 2 * BLOCK_COLUMNS) * sizeof(tn_scalar);
    c->cost = c->multiply_adds = tn_times(tn_extent_count(&s->extent), s->depth);
}

/* Some rows and at most BLOCK_COLUMNS columns of one product. Each array has an entry for y, a and b. */
typedef struct block {
    size_t rows, columns;
    void *data[3];
    ptrdiff_t at[3], row_stride[3], b_column_stride;
} block;

static void pack_right_side(const block *k, size_t depth, float *packed)
{
    for (size_t column = 0; column < k->columns; column += TN_PANEL, packed += depth * TN_PANEL) {
        tn_move move = {depth,
                        tn_min(TN_PANEL, k->columns - column),
                        sizeof(float),
                        TN_PANEL,
                        1,
                        k->row_stride[2],
                        k->b_column_stride};
        if (move.columns < TN_PANEL)
            memset(packed, 0, depth * TN_PANEL * sizeof(float));
        tn_move_block(&move, packed, (const float *)k->data[2] + k->at[2] + (ptrdiff_t)column * k->b_column_stride);
    }
}

static void multiply_floats(const tn_matmul_step *s, const tn_task *task, const block *k)
{
    pack_right_side(k, s->depth, task->scratch);
    ptrdiff_t offsets[BLOCK_ROWS];
    tn_product p = {
        .a = k->data[1],
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = s->depth,
        .weights = task->scratch,
        .y_stride = (size_t)k->row_stride[0],
        .column_end = k->columns,
        .low = -INFINITY,
        .high = INFINITY,
    };
    for (size_t row = 0; row < k->rows; row += BLOCK_ROWS) {
        size_t count = tn_min(BLOCK_ROWS, k->rows - row);
        for (size_t i = 0; i < count; i++)
            offsets[i] = (k->at[1] + (ptrdiff_t)(row + i) * k->row_stride[1]) * (ptrdiff_t)sizeof(float);
        p.y = (float *)k->data[0] + k->at[0] + row * p.y_stride;
        tn_multiply(task->kernels->float_tiles, &p, count, 0);
    }
}

static void multiply_scalars(const tn_matmul_step *s, const tn_task *task, const block *k)
{
    tn_scalar *sums = task->scratch, *b = sums + BLOCK_COLUMNS, *a = b + BLOCK_COLUMNS;
    bool real = tn_family_of(s->dtype) == TN_REAL;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)k->rows; row++) {
        memset(sums, 0, k->columns * sizeof *sums);
        tn_load_scalars(s->dtype, k->data[1], k->at[1] + row * k->row_stride[1], 1, s->depth, a);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)s->depth; i++) {
            tn_load_scalars(s->dtype, k->data[2], k->at[2] + i * k->row_stride[2], k->b_column_stride, k->columns, b);
            for (size_t j = 0; real && j < k->columns; j++)
                sums[j].real += a[i].real * b[j].real;
            for (size_t j = 0; !real && j < k->columns; j++)
                sums[j].bits += a[i].bits * b[j].bits;
        }
        tn_store_scalars(s->dtype, k->data[0], k->at[0] + row * k->row_stride[0], 1, k->columns, sums);
    }
}

static const char *run_matmul(const void *record, const tn_task *task)
{
    const tn_matmul_step *s = record;
    size_t last = s->extent.rank - 1, rows = s->extent.dims[last - 1], columns = s->extent.dims[last];
    block k = {.b_column_stride = s->operands[2].strides[last]};
    for (size_t i = 0; i < 3; i++) {
        k.data[i] = tn_at(task, s->operands[i].first);
        k.row_stride[i] = s->operands[i].strides[last - 1];
    }
    /* Work is counted in rows of column blocks, so a thread packs only the blocks that it uses. */
    size_t blocks = tn_divide_up(columns, BLOCK_COLUMNS);
    tn_range share = tn_share(task, (size_t)tn_extent_count(&s->extent) / columns * blocks, 1);
    for (size_t item = share.first; item < share.end; item += k.rows) {
        size_t row = item % rows, column = item / rows % blocks * BLOCK_COLUMNS;
        k.rows = tn_min(rows - row, share.end - item);
        k.columns = tn_min(BLOCK_COLUMNS, columns - column);
        tn_plane_offsets(&s->extent, s->operands, 3, item / rows / blocks, k.at);
        k.at[0] += (ptrdiff_t)row * k.row_stride[0] + (ptrdiff_t)column;
        k.at[1] += (ptrdiff_t)row * k.row_stride[1];
        k.at[2] += (ptrdiff_t)column * k.b_column_stride;
        (s->dtype == TENON_FLOAT32 ? multiply_floats : multiply_scalars)(s, task, &k);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(matmul);
