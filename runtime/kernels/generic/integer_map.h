/* Elementwise kernels whose input or result has 8 bits, and the softmax of 8-bit input. */
#ifndef TN_KERNELS_GENERIC_INTEGER_MAP_H
#define TN_KERNELS_GENERIC_INTEGER_MAP_H

#include "runtime/kernels/generic/integer_vector.h"

TN_SPECIALIZED vf centered_bytes(const uint8_t *row, size_t at, size_t count, bool repeats, uint8_t zero)
{
    return vi_to_float((repeats ? vi_all(*row) : vi_widen(row + at, count)) + vi_all(-zero));
}

/* The real results for the elements from `at` on, of which there are `count`. */
TN_SPECIALIZED vf real_results(const tn_plane *p, const void *a, const void *b, size_t at, size_t count, int kind)
{
    const tn_call *f = &p->call;
    if (kind == TN_BYTES_QUANTIZE)
        return f->alpha == 1 ? vf_load_some((const float *)a + at, count)
                             : (vf)(vf_load_some((const float *)a + at, count) / vf_all(f->alpha));
    vf u = kind == TN_BYTES_SCALE ? vf_load_some((const float *)a + at, count)
                                  : centered_bytes(a, at, count, kind < TN_BYTES_SCALE && p->a_repeats, f->zeros[0]);
    if (kind >= TN_BYTES_SCALE)
        return u * (p->b_repeats ? vf_all(*(const float *)b) : vf_load_some((const float *)b + at, count));
    vf v = centered_bytes(b, at, count, p->b_repeats, f->zeros[1]);
    if (kind == TN_BYTES_MUL)
        return u * v * vf_all(f->alpha);
    return u * vf_all(f->alpha) + v * vf_all(f->beta);
}

TN_SPECIALIZED vb byte_results(const tn_plane *p, const void *a, const void *b, size_t at, size_t count, int kind)
{
    if (kind == TN_BYTES_LOOKUP)
        return vb_lookup(p->b, vb_load((const uint8_t *)a + at, count));
    if (kind == TN_BYTES_FLIP)
        return vb_xor(vb_load((const uint8_t *)a + at, count), vb_all(p->call.range.flip));
    vf reals[ROUNDED_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < ROUNDED_VECTORS; v++)
        reals[v] = v * LANES < count ? real_results(p, a, b, at + v * LANES, count - v * LANES, kind) : vf_all(0);
    vb bytes = vb_round(reals, ROUNDED_VECTORS, p->call.range);
    return kind == TN_BYTES_QUANTIZE ? vb_xor(bytes, vb_all(p->call.range.flip)) : bytes;
}

/* Half a vector of bytes from `at` on, in each of two rows, which share the rounding. */
TN_SPECIALIZED void round_halves(const tn_plane *p, const uint8_t *const *a, const uint8_t *const *b, uint8_t *const *y,
                                 size_t at, int kind)
{
    vf reals[ROUNDED_VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < ROUNDED_VECTORS; v++)
        reals[v] = real_results(p, a[v / 2], b[v / 2], at + v % 2 * LANES, LANES, kind);
    vb bytes = vb_round(reals, ROUNDED_VECTORS, p->call.range);
    vb_store_half(y[0] + at, bytes, 0);
    vb_store_half(y[1] + at, bytes, 1);
}

/* One row, or two if `paired`. */
TN_SPECIALIZED void map_rows_to_bytes(const tn_plane *p, ptrdiff_t row, bool paired, int kind)
{
    const ptrdiff_t a_size = kind == TN_BYTES_QUANTIZE || kind == TN_BYTES_SCALE ? sizeof(float) : 1,
                    b_size = kind >= TN_BYTES_SCALE ? sizeof(float) : 1;
    const size_t whole = p->columns - p->columns % BYTE_LANES, done = whole + (paired ? BYTE_LANES / 2 : 0);
    const uint8_t *a[2], *b[2];
    uint8_t *y[2];
    TN_UNROLL
    for (int r = 0; r <= paired; r++) {
        a[r] = (const uint8_t *)p->a + (row + r) * p->a_stride * a_size;
        b[r] = kind >= TN_BYTES_ADD ? (const uint8_t *)p->b + (row + r) * p->b_stride * b_size : NULL;
        y[r] = (uint8_t *)p->y + (row + r) * p->y_stride;
        for (size_t i = 0; i < whole; i += BYTE_LANES)
            vb_store(y[r] + i, BYTE_LANES, byte_results(p, a[r], b[r], i, BYTE_LANES, kind));
        if (done < p->columns)
            vb_store(y[r] + done, p->columns - done, byte_results(p, a[r], b[r], done, p->columns - done, kind));
    }
    if (paired)
        round_halves(p, a, b, y, whole, kind);
}

/* Where all rows have the same factors, as after a product, those stay in registers down a column of whole vectors. */
TN_SPECIALIZED void scale_columns(tn_plane *p)
{
    for (; p->columns >= BYTE_LANES; p->columns -= BYTE_LANES) {
        float factors[BYTE_LANES];
        memcpy(factors, p->b, sizeof factors);
        for (ptrdiff_t row = 0; row < (ptrdiff_t)p->rows; row++)
            vb_store((uint8_t *)p->y + row * p->y_stride, BYTE_LANES,
                     byte_results(p, (const float *)p->a + row * p->a_stride, factors, 0, BYTE_LANES, TN_BYTES_SCALE));
        p->a = (const float *)p->a + BYTE_LANES;
        p->b = (const float *)p->b + BYTE_LANES;
        p->y = (uint8_t *)p->y + BYTE_LANES;
    }
}

/* A serial step may write over its input, and relies on the rows being taken in order. */
static inline bool overwrites_floats(const tn_plane *p)
{
    const uintptr_t y = (uintptr_t)p->y, a = (uintptr_t)p->a;
    const size_t last = p->rows - 1;
    return p->a_stride < 0 || p->y_stride < 0 ||
           (y < a + (last * (size_t)p->a_stride + p->columns) * sizeof(float) &&
            a < y + last * (size_t)p->y_stride + p->columns);
}

TN_SPECIALIZED void map_to_bytes(const tn_plane *plane, int kind)
{
    tn_plane p = *plane;
    ptrdiff_t row = 0;
    if (LANES > 1 && kind == TN_BYTES_SCALE && !p.b_stride && !p.b_repeats && p.rows <= TN_MAX_CHUNK_PIXELS &&
        !overwrites_floats(&p))
        scale_columns(&p);
    if (LANES > 1 && kind >= TN_BYTES_ADD && p.columns % BYTE_LANES >= BYTE_LANES / 2)
        for (; row + 1 < (ptrdiff_t)p.rows; row += 2)
            map_rows_to_bytes(&p, row, true, kind);
    for (; p.columns && row < (ptrdiff_t)p.rows; row++)
        map_rows_to_bytes(&p, row, false, kind);
}

TN_SPECIALIZED void map_from_bytes(const tn_plane *plane)
{
    const tn_plane p = *plane;
    vi flip = vi_all(p.call.range.flip), zero = vi_all(-p.call.zeros[0]);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const uint8_t *a = (const uint8_t *)p.a + row * p.a_stride;
        float *y = (float *)p.y + row * p.y_stride;
        for (size_t i = 0; i < p.columns; i += LANES) {
            vi bytes = vi_widen(a + i, p.columns - i) ^ flip;
            vf_store_some(y + i, p.columns - i, vi_to_float(bytes + zero) * vf_all(p.call.alpha));
        }
    }
}

#define DEFINE_BYTE_MAP(name)                                                                                          \
    static void byte_map_##name(const tn_plane *plane)                                                                 \
    {                                                                                                                  \
        if (TN_BYTES_##name == TN_BYTES_DEQUANTIZE)                                                                    \
            map_from_bytes(plane);                                                                                     \
        else                                                                                                           \
            map_to_bytes(plane, TN_BYTES_##name);                                                                      \
    }
TN_BYTE_MAPS(DEFINE_BYTE_MAP)

static void byte_softmax(const uint8_t *x, float *y, size_t size, const uint32_t *powers)
{
    uint8_t largest = 0;
    for (size_t i = 0; i < size; i++)
        largest = x[i] > largest ? x[i] : largest;
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += powers[(uint8_t)(largest - x[i])];
    float factor = 1 / (float)sum;
    for (size_t i = 0; i < size; i++)
        y[i] = (float)powers[(uint8_t)(largest - x[i])] * factor;
}

#endif
