/* Kernels that work along one axis: folds, softmax, normalisation and resampling. */
#ifndef TN_KERNELS_GENERIC_FLOAT_LINES_H
#define TN_KERNELS_GENERIC_FLOAT_LINES_H

#include "runtime/kernels/generic/elementary.h"

/* Long sums are taken in blocks of this many terms, so that rounding does not swallow the later ones. */
#define FOLD_BLOCK ((size_t)128)
#define FOLD_VECTORS 4

/* A row is summed in this many lanes on every instruction set, so that all round alike. */
#define FOLD_LANES 16

/* Folds besides those of TN_FOLD_*. All but the first are sums. */
enum {
    LARGEST_NUMBER = 100, /* passes over NaN */
    WEIGHED_SUM,          /* of x * factors */
    SUM_OF_SQUARES,       /* of (x - center)^2 */
    SUM_OF_POWERS         /* of exp(x - center), which are stored too */
};

typedef struct fold_terms {
    float center;
    const float *factors;
    float *powers;
} fold_terms;

TN_SPECIALIZED void fold_column_block(const float *x, const float *factors, size_t size, ptrdiff_t stride, float *y,
                                      int vectors, size_t count, int kind)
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
            for (size_t v = 0; v < (size_t)vectors; v++) {
                vf value = vf_load_some(x + (ptrdiff_t)k * stride + v * LANES, count);
                sums[v] =
                    kind == WEIGHED_SUM ? vf_fma(value, vf_all(factors[k]), sums[v]) : vf_fold(kind, sums[v], value);
            }
        }
        TN_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = vf_fold(kind, totals[v], sums[v]);
    }
    TN_UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        vf_store_some(y + v * LANES, count, kind == TN_FOLD_MEAN ? (vf)(totals[v] / vf_all((float)size)) : totals[v]);
}

TN_SPECIALIZED void fold_columns(const float *x, const float *factors, size_t size, ptrdiff_t stride, size_t count,
                                 float *y, int kind)
{
    const size_t block = (size_t)FOLD_VECTORS * LANES;
    size_t i = 0;
    for (; i + block <= count; i += block)
        fold_column_block(x + i, factors, size, stride, y + i, FOLD_VECTORS, LANES, kind);
    for (; i < count; i += LANES)
        fold_column_block(x + i, factors, size, stride, y + i, 1, count - i, kind);
}

TN_SPECIALIZED vf fold_pair(int kind, vf total, vf next)
{
    return kind == LARGEST_NUMBER ? vf_max(next, total) : vf_fold(kind, total, next);
}

TN_SPECIALIZED vf fold_start(int kind)
{
    return vf_all(fold_identity(kind == LARGEST_NUMBER ? TN_FOLD_MAX : kind));
}

/* Adds up to FOLD_LANES elements, from `at` on. */
TN_SPECIALIZED void fold_stripe(vf *sums, const float *x, size_t at, size_t count, int kind, fold_terms terms)
{
    TN_UNROLL
    for (size_t v = 0; v < FOLD_LANES / LANES; v++, at += LANES) {
        if (v * LANES >= count)
            continue;
        size_t left = count - v * LANES;
        vf value = vf_load_some(x + at, left);
        if (kind == WEIGHED_SUM)
            value *= vf_load_some(terms.factors + at, left);
        if (kind == SUM_OF_SQUARES)
            value = (value - vf_all(terms.center)) * (value - vf_all(terms.center));
        if (kind == SUM_OF_POWERS) {
            value = vf_exp_of_negative(value - vf_all(terms.center));
            vf_store_some(terms.powers + at, left, value);
        }
        sums[v] = fold_pair(kind, sums[v], left < LANES ? vf_keep(value, left, fold_start(kind)) : value);
    }
}

TN_SPECIALIZED float fold_row(const float *x, size_t size, int kind, fold_terms terms)
{
    vf totals[FOLD_LANES / LANES], sums[FOLD_LANES / LANES];
    TN_UNROLL
    for (int v = 0; v < FOLD_LANES / LANES; v++)
        totals[v] = fold_start(kind);
    size_t tail = size % FOLD_LANES, whole = size - tail;
    for (size_t i = 0; i < whole;) {
        TN_UNROLL
        for (int v = 0; v < FOLD_LANES / LANES; v++)
            sums[v] = fold_start(kind);
        for (size_t end = tn_min(whole, i + FOLD_BLOCK * FOLD_LANES); i < end; i += FOLD_LANES)
            fold_stripe(sums, x, i, FOLD_LANES, kind, terms);
        TN_UNROLL
        for (int v = 0; v < FOLD_LANES / LANES; v++)
            totals[v] = fold_pair(kind, totals[v], sums[v]);
    }
    fold_stripe(totals, x, whole, tail, kind, terms);
    for (int distance = FOLD_LANES / LANES / 2; distance; distance /= 2)
        for (int v = 0; v < distance; v++)
            totals[v] = fold_pair(kind, totals[v], totals[v + distance]);
    TN_UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        totals[0] = fold_pair(kind, totals[0], vf_swap(totals[0], distance));
    return kind == TN_FOLD_MEAN ? vf_first(totals[0]) / (float)size : vf_first(totals[0]);
}

/* For a short row, the compiler is shown that most of fold_row has nothing to do. */
TN_SPECIALIZED float fold_any_row(const float *x, size_t size, int kind, fold_terms terms)
{
    return size < LANES ? fold_row(x, size % LANES, kind, terms) : fold_row(x, size, kind, terms);
}

#define DEFINE_FOLDS(name)                                                                                             \
    static void fold_columns_##name(const float *x, size_t size, size_t stride, size_t count, float *y)                \
    {                                                                                                                  \
        fold_columns(x, NULL, size, (ptrdiff_t)stride, count, y, TN_FOLD_##name);                                      \
    }                                                                                                                  \
    static void fold_rows_##name(const float *x, size_t size, size_t count, float *y)                                  \
    {                                                                                                                  \
        for (size_t i = 0; i < count; i++)                                                                             \
            y[i] = fold_any_row(x + i * size, size, TN_FOLD_##name, (fold_terms){0});                                  \
    }
TN_FOLDS(DEFINE_FOLDS)

static void weigh_columns(const float *x, const float *factors, size_t size, ptrdiff_t stride, size_t count, float *y,
                          size_t y_stride)
{
    (void)y_stride;
    fold_columns(x, factors, size, stride, count, y, WEIGHED_SUM);
}

static void weigh_rows(const float *x, const float *factors, size_t size, ptrdiff_t stride, size_t count, float *y,
                       size_t y_stride)
{
    for (size_t i = 0; i < count; i++)
        y[i * y_stride] = fold_row(x + (ptrdiff_t)i * stride, size, WEIGHED_SUM, (fold_terms){.factors = factors});
}

/* Each stage of a softmax or a normalisation waits for the one before, which leaves the CPU idle on a short row unless
 * it has other rows to go on with. */
#define ROWS_TOGETHER 16
#define ELEMENTS_TOGETHER 2048

static inline size_t rows_together(size_t rows, size_t size)
{
    return rows == 1 ? 1 : tn_min(tn_min(rows, ROWS_TOGETHER), ELEMENTS_TOGETHER / size + 1);
}

/* A NaN reaches its whole row through the sum. */
static void float_softmax(const float *x, float *y, size_t rows, size_t size, size_t stride, bool logarithm)
{
    float largest[ROWS_TOGETHER], corrections[ROWS_TOGETHER];
    const size_t tail = size % LANES, whole = size - tail;
    for (size_t done = 0, count; done < rows; done += count) {
        count = rows_together(rows - done, size);
        const float *from = x + done * stride;
        float *to = y + done * stride;
        for (size_t row = 0; row < count; row++)
            largest[row] = fold_any_row(from + row * stride, size, LARGEST_NUMBER, (fold_terms){0});
        for (size_t row = 0; row < count; row++)
            corrections[row] = fold_any_row(from + row * stride, size, SUM_OF_POWERS,
                                            (fold_terms){.center = largest[row], .powers = to + row * stride});
        for (size_t row = 0; row < count; row += LANES) {
            vf sums = vf_load_some(corrections + row, count - row);
            vf_store(corrections + row, logarithm ? vf_log(sums) : (vf)(vf_all(1) / sums));
        }
        for (size_t row = 0; row < count; row++) {
            const vf top = vf_all(largest[row]), correction = vf_all(corrections[row]);
            const size_t first = row * stride;
            for (size_t i = first; logarithm && i < first + size; i += LANES)
                vf_store_some(to + i, first + size - i, vf_load_some(from + i, first + size - i) - top - correction);
            for (size_t i = first; !logarithm && i < first + whole; i += LANES)
                vf_store(to + i, vf_load(to + i) * correction);
            if (!logarithm && tail)
                vf_store_part(to + first + whole, tail, vf_load_part(to + first + whole, tail) * correction);
        }
    }
}

TN_SPECIALIZED void normalize_vector(const float *x, float *y, size_t at, size_t count, vf mean, vf factor,
                                     const float *scale, const float *bias)
{
    vf value = (vf_load_some(x + at, count) - mean) * factor;
    if (scale)
        value *= vf_load_some(scale + at, count);
    if (bias)
        value += vf_load_some(bias + at, count);
    vf_store_some(y + at, count, value);
}

static void float_normalize(const float *x, float *y, size_t rows, size_t size, bool center, float epsilon,
                            const float *scale, const float *bias)
{
    float means[ROWS_TOGETHER], factors[ROWS_TOGETHER];
    const size_t tail = size % LANES, whole = size - tail;
    for (size_t count; rows; rows -= count) {
        count = rows_together(rows, size);
        for (size_t row = 0; row < count; row++)
            means[row] = center ? fold_row(x + row * size, size, TN_FOLD_MEAN, (fold_terms){0}) : 0;
        for (size_t row = 0; row < count; row++)
            factors[row] = fold_row(x + row * size, size, SUM_OF_SQUARES, (fold_terms){.center = means[row]});
        for (size_t row = 0; row < count; row += LANES) {
            vf variances = vf_load_some(factors + row, count - row) / vf_all((float)size);
            vf_store(factors + row, vf_all(1) / vf_sqrt(variances + vf_all(epsilon)));
        }
        for (size_t row = 0; row < count; row++, x += size, y += size) {
            const vf mean = vf_all(means[row]), factor = vf_all(factors[row]);
            for (size_t i = 0; i < whole; i += LANES)
                normalize_vector(x, y, i, LANES, mean, factor, scale, bias);
            if (tail)
                normalize_vector(x, y, whole, tail, mean, factor, scale, bias);
        }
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
