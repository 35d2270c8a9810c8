/* The speed that a profile's "share of peak" refers to. */
#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"

enum {
    ROWS = 24,
    COLUMNS = 64,
    DEPTH = 96,
    CALLS = 64,
    TRIALS = 24
};

double tenon_measure_peak(const tenon_instance *instance)
{
    /* Every row reads the same inputs and writes the same outputs, so that all the data stays in L1. */
    _Alignas(TN_ALIGNMENT) float weights[DEPTH * COLUMNS] = {0}, y[COLUMNS];
    const ptrdiff_t offsets[ROWS] = {0};
    tn_product product = {
        .a = (const uint8_t *)weights,
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = DEPTH,
        .weights = weights,
        .y = y,
        .column_end = COLUMNS,
    };
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = tn_seconds();
        for (int call = 0; call < CALLS; call++)
            instance->isa->tables[0][TN_KERNEL_FLOAT_PRODUCT].multiply(&product, ROWS, 0);
        double rate = (double)CALLS * ROWS * COLUMNS * DEPTH / (tn_seconds() - start);
        best = rate > best ? rate : best;
    }
    return best;
}
