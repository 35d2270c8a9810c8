/* A matrix product whose right side is not known until run time. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/matrices.h"
#include "runtime/steps/scalar.h"

#include <string.h>

#define BLOCK_COLUMNS ((size_t)4 * TN_PANEL)

/* With one row or one column, packing would take longer than the product. 0 is for the general method, and otherwise
 * this is the operand that is a matrix. */
static size_t weighed_operand(const tn_matmul_step *s)
{
    size_t last = s->extent.rank - 1;
    const int32_t *b = s->operands[2].strides;
    if (s->dtype != TENON_FLOAT32)
        return 0;
    if (s->extent.dims[last] == 1 && b[last - 1] == 1)
        return 1;
    return s->extent.dims[last - 1] == 1 && tn_row_kernel(b[last - 1], b[last]) ? 2 : 0;
}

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
    c->found.scratch_bytes = s->dtype == TENON_FLOAT32 ? tn_times(s->depth, BLOCK_COLUMNS * sizeof(float))
                                                       : (s->depth + 2 * BLOCK_COLUMNS) * sizeof(tn_widened);
    uint64_t count = tn_extent_count(&s->extent, 0);
    c->found.multiply_adds = tn_times(count, s->depth);
    c->found.other_cost = tn_times(s->dtype == TENON_FLOAT32 ? count : c->found.multiply_adds, TN_COST_FUNCTION);
    /* Work is counted in rows of column blocks, so a thread packs only the blocks that it uses. */
    tn_set_work(c, tn_times(tn_extent_count(&s->extent, 1), tn_divide_up(s->extent.dims[last], BLOCK_COLUMNS)), 1,
                c->found.multiply_adds);
    if (weighed_operand(s))
        tn_use_kernel(c, tn_row_kernel(s->operands[2].strides[last - 1], s->operands[2].strides[last]));
    else
        tn_use_kernel(c, s->dtype == TENON_FLOAT32 ? TN_KERNEL_FLOAT_PRODUCT : TN_NO_KERNEL);
    if (s->dtype == TENON_FLOAT32)
        tn_may_multiply_either_way(c);
}

/* Each piece packs the right side again. */
static void prepare_matmul(const void *record, tn_preparation *p)
{
    const tn_matmul_step *s = record;
    p->least_piece = tn_min(s->extent.dims[s->extent.rank - 2], 2 * BLOCK_COLUMNS);
}

/* Some rows and at most BLOCK_COLUMNS columns of one product. Each array has an entry for y, a and b. */
typedef struct matmul_block {
    size_t rows, columns;
    void *data[3];
    ptrdiff_t at[3], row_stride[3], b_column_stride;
} matmul_block;

static void multiply_floats(const tn_matmul_step *s, const tn_task *task, const matmul_block *k)
{
    tn_matrix m[3];
    for (size_t i = 0; i < 3; i++)
        m[i] = (tn_matrix){(float *)k->data[i] + k->at[i], k->row_stride[i], i == 2 ? k->b_column_stride : 1};
    size_t matrix = weighed_operand(s);
    if (matrix == 1) {
        task->kernels->weigh(m[1].first, m[2].first, s->depth, m[1].row_stride, k->rows, m[0].first,
                             (size_t)m[0].row_stride);
        return;
    }
    if (matrix == 2) {
        tn_multiply_row(*task->kernels, m[0].first, m[1].first, m[2], s->depth, k->columns);
        return;
    }
    tn_pack_matrix(m[2], s->depth, k->columns, task->scratch);
    tn_multiply_matrix(task->kernels->multiply, m[0], m[1], task->scratch, NULL, (tn_matrix){0}, k->rows, s->depth,
                       k->columns);
}

static void multiply_scalars(const tn_matmul_step *s, const tn_task *task, const matmul_block *k)
{
    tn_widened *sums = task->scratch, *b = sums + BLOCK_COLUMNS, *a = b + BLOCK_COLUMNS;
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
    matmul_block k = {.b_column_stride = s->operands[2].strides[last]};
    for (size_t i = 0; i < 3; i++) {
        k.data[i] = tn_at(task, s->operands[i].first);
        k.row_stride[i] = s->operands[i].strides[last - 1];
    }
    size_t blocks = tn_divide_up(columns, BLOCK_COLUMNS);
    for (size_t item = task->rows.first; item < task->rows.end; item += k.rows) {
        size_t row = item % rows, column = item / rows % blocks * BLOCK_COLUMNS;
        k.rows = tn_min(rows - row, task->rows.end - item);
        k.columns = tn_min(BLOCK_COLUMNS, columns - column);
        tn_plane_offsets(&s->extent, s->operands, 3, item / rows / blocks, k.at);
        k.at[0] += (ptrdiff_t)row * k.row_stride[0] + (ptrdiff_t)column;
        k.at[1] += (ptrdiff_t)row * k.row_stride[1];
        k.at[2] += (ptrdiff_t)column * k.b_column_stride;
        (s->dtype == TENON_FLOAT32 ? multiply_floats : multiply_scalars)(s, task, &k);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(matmul, prepare_matmul);
