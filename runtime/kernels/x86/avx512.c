#include "runtime/kernels/x86/avx512.h"

#include "runtime/kernels/generic/float_kernels.h"

/* AVX2's tiles give the same results. They serve up to `most` columns, if half of the last vector would be idle. */
static inline void multiply_or_halve(const tn_product *p, size_t rows, size_t column, size_t most)
{
    size_t columns = p->column_end - column;
    if (columns <= most && (0 - columns) % LANES >= LANES / 2)
        tn_avx2_kernels[TN_KERNEL_FLOAT_PRODUCT].multiply(p, rows, column);
    else
        float_multiply(p, rows, column);
}

static void whole_multiply(const tn_product *p, size_t rows, size_t column)
{
    multiply_or_halve(p, rows, column, 8);
}

/* Where a 512-bit operation runs as two halves, three AVX2 vectors beat two of these. */
static void split_multiply(const tn_product *p, size_t rows, size_t column)
{
    multiply_or_halve(p, rows, column, 88);
}

#define float_multiply whole_multiply
tn_kernel_table tn_avx512_kernels = {TN_FLOAT_KERNELS};
tn_kernel_table tn_split_avx512_kernels = {[TN_KERNEL_FLOAT_PRODUCT] = {split_multiply}};
