/* Kernels that work along one axis: folds, softmax, normalisation and resampling. */
#ifndef TN_KERNELS_GENERIC_FLOAT_LINES_H
#define TN_KERNELS_GENERIC_FLOAT_LINES_H

#include "runtime/kernels/generic/elementary.h"

/* Long sums are taken in blocks of this many terms, so that rounding does not swallow the later ones. */
#define FOLD_BLOCK ((size_t)128)
#define FOLD_VECTORS 4

/* A row is summed in this many lanes on every instruction set, so that all round alike. */
#define FOLD_LANES 16

TN_SPECIALIZED void fold_column_block(const float *x, size_t size, size_t stride, float *y, int vectors, size_t count,
                                      int kind)
{
    vf totals[FOLD_VECTORS], sums[FOLD_VECTORS];
    TN_UNROLL
    for (int v = 0; v < vectors; v++)
        totals[v] = vf_all(fold_identity(kind));
    for (size_t k = 0; k < size;) {
        TN_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = vf_all(fold_identity(kind));
        for (size_t end = tn_min(size, k + FOLD_BLOCK); k < end; k++) {
            TN_UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                sums[v] = vf_fold(kind, sums[v], vf_load_some(x + k * stride + v * LANES, count));
        }
        TN_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = vf_fold(kind, totals[v], sums[v]);
    }
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        vf_store_some(y + v * LANES, count, kind == TN_FOLD_MEAN ? (vf)(totals[v] / vf_all((float)size)) : totals[v]);
}

TN_SPECIALIZED void fold_columns(const float *x, size_t size, size_t stride, size_t count, float *y, int kind)
{
    const size_t block = (size_t)FOLD_VECTORS * LANES;
    size_t i = 0;
    for (; i + block <= count; i += block)
        fold_column_block(x + i, size, stride, y + i, FOLD_VECTORS, LANES, kind);
    for (; i < count; i += LANES)
        fold_column_block(x + i, size, stride, y + i, 1, count - i, kind);
}

/* Adds up to FOLD_LANES elements, or with `squares` the squares of their distances from `center`. */
TN_SPECIALIZED void fold_stripe(vf *sums, const float *x, size_t count, int kind, bool squares, float center)
{
    TN_UNROLL
    for (size_t v = 0; v < FOLD_LANES / LANES; v++) {
        if (v * LANES >= count)
            continue;
        size_t left = count - v * LANES;
        vf value = vf_load_some(x + v * LANES, left);
        if (squares)
            value = (value - vf_all(center)) * (value - vf_all(center));
        sums[v] = vf_fold(kind, sums[v], left < LANES ? vf_keep(value, left, vf_all(fold_identity(kind))) : value);
    }
}

TN_SPECIALIZED float fold_row(const float *x, size_t size, int kind, bool squares, float center)
{
    vf totals[FOLD_LANES / LANES], sums[FOLD_LANES / LANES];
    TN_UNROLL
    for (int v = 0; v < FOLD_LANES / LANES; v++)
        totals[v] = vf_all(fold_identity(kind));
    size_t tail = size % FOLD_LANES, whole = size - tail;
    for (size_t i = 0; i < whole;) {
        TN_UNROLL
        for (int v = 0; v < FOLD_LANES / LANES; v++)
            sums[v] = vf_all(fold_identity(kind));
        for (size_t end = tn_min(whole, i + FOLD_BLOCK * FOLD_LANES); i < end; i += FOLD_LANES)
            fold_stripe(sums, x + i, FOLD_LANES, kind, squares, center);
        TN_UNROLL
        for (int v = 0; v < FOLD_LANES / LANES; v++)
            totals[v] = vf_fold(kind, totals[v], sums[v]);
    }
    fold_stripe(totals, x + whole, tail, kind, squares, center);
    for (int distance = FOLD_LANES / LANES / 2; distance; distance /= 2)
        for (int v = 0; v < distance; v++)
            totals[v] = vf_fold(kind, totals[v], totals[v + distance]);
    float result = vf_fold_lanes(kind, totals[0]);
    return kind == TN_FOLD_MEAN ? result / (float)size : result;
}

TN_SPECIALIZED void fold_rows(const float *x, size_t size, size_t count, float *y, int kind)
{
    size_t i = 0;
    for (; size < LANES && i < count; i++) /* where the compiler knows that most of fold_row has nothing to do */
        y[i] = fold_row(x + i * size, size % LANES, kind, false, 0);
    for (; i < count; i++)
        y[i] = fold_row(x + i * size, size, kind, false, 0);
}

#define DEFINE_FOLDS(name)                                                                                             \
    static void fold_columns_##name(const float *x, size_t size, size_t stride, size_t count, float *y)                \
    {                                                                                                                  \
        fold_columns(x, size, stride, count, y, TN_FOLD_##name);                                                       \
    }                                                                                                                  \
    static void fold_rows_##name(const float *x, size_t size, size_t count, float *y)                                  \
    {                                                                                                                  \
        fold_rows(x, size, count, y, TN_FOLD_##name);                                                                  \
    }
TN_FOLDS(DEFINE_FOLDS)

/* Each stage waits for the one before, which leaves the CPU idle on a short row unless it has other rows to go on with.
 */
#define SOFTMAX_ROWS 16
#define SOFTMAX_ELEMENTS 1024

/* Up to SOFTMAX_ROWS of them. */
TN_SPECIALIZED void softmax_together(const float *x, float *y, size_t rows, size_t size, bool logarithm)
{
    float largest[SOFTMAX_ROWS], corrections[SOFTMAX_ROWS];
    fold_rows(x, size, rows, largest, TN_FOLD_MAX);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = row * size, end = i + size; i < end; i += LANES)
            vf_store_some(y + i, end - i, vf_exp_of_negative(vf_load_some(x + i, end - i) - vf_all(largest[row])));
    fold_rows(y, size, rows, corrections, TN_FOLD_SUM);
    for (size_t row = 0; row < rows; row += LANES) {
        vf sums = vf_load_some(corrections + row, rows - row);
        vf_store(corrections + row, logarithm ? vf_log(sums) : (vf)(vf_all(1) / sums));
    }
    for (size_t row = 0; row < rows; row++) {
        const vf top = vf_all(largest[row]), correction = vf_all(corrections[row]);
        for (size_t i = row * size, end = i + size; i < end; i += LANES)
            vf_store_some(y + i, end - i,
                          logarithm ? vf_load_some(x + i, end - i) - top - correction
                                    : vf_load_some(y + i, end - i) * correction);
    }
}

static void float_softmax(const void *x, float *y, size_t size, bool logarithm, const uint32_t *powers)
{
    (void)powers;
    softmax_together(x, y, 1, size, logarithm);
}

static void float_softmax_rows(const float *x, float *y, size_t rows, size_t size, bool logarithm)
{
    const size_t together = tn_min(SOFTMAX_ROWS, SOFTMAX_ELEMENTS / size + 1);
    for (size_t row = 0; row < rows; row += together)
        softmax_together(x + row * size, y + row * size, tn_min(together, rows - row), size, logarithm);
}

static void float_normalize(const float *x, float *y, size_t size, bool center, float epsilon, const float *scale,
                            const float *bias)
{
    float mean = center ? fold_row(x, size, TN_FOLD_MEAN, false, 0) : 0;
    vf factor = vf_all(1) / vf_sqrt(vf_all(fold_row(x, size, TN_FOLD_MEAN, true, mean) + epsilon));
    for (size_t i = 0; i < size; i += LANES) {
        vf value = (vf_load_some(x + i, size - i) - vf_all(mean)) * factor;
        if (scale)
            value *= vf_load_some(scale + i, size - i);
        if (bias)
            value += vf_load_some(bias + i, size - i);
        vf_store_some(y + i, size - i, value);
    }
}

TN_SPECIALIZED void blend_lines(const float *x, const uint32_t *positions, uint32_t last, const float *weights,
                                size_t taps, size_t count, size_t size, float *y)
{
    for (size_t n = 0; n < count; n++, positions += taps, weights += taps, y += size) {
        for (size_t i = 0; i < size; i += LANES) {
            vf sum = vf_all(0);
            for (size_t t = 0; t < taps; t++) {
                const float *from = x + tn_min(positions[t], last) * size + i;
                sum = vf_fma(vf_all(weights[t]), size == 1 ? vf_all(*from) : vf_load_some(from, size - i), sum);
            }
            vf_store_some(y + i, size - i, sum);
        }
    }
}

/* A linear resize has two taps, and along the fastest axis its lines are single elements. */
static void float_blend(const float *x, const uint32_t *positions, uint32_t last, const float *weights, size_t taps,
                        size_t count, size_t size, float *y)
{
    if (LANES > 1 && taps == 2 && size == 1)
        blend_lines(x, positions, last, weights, 2, count, 1, y);
    else if (LANES > 1 && taps == 2)
        blend_lines(x, positions, last, weights, 2, count, size, y);
    else
        blend_lines(x, positions, last, weights, taps, count, size, y);
}

#endif
