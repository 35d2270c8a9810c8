/* Plain C: a vector has one lane. */
#ifndef TN_KERNELS_PORTABLE_H
#define TN_KERNELS_PORTABLE_H

#include "runtime/format/float16.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef float vf;
#define LANES 1

#define vf_all(x) ((float)(x))
#define vf_load(p) (*(p))
#define vf_store(p, v) ((void)(*(p) = (v)))
#define vf_load_part(p, n) ((void)(p), (void)(n), 0.0F)
#define vf_store_part(p, n, v) ((void)(p), (void)(n), (void)(v))
#define vf_fused(a, b, c) fmaf(a, b, c)
#define vf_any_less(a, b) ((a) < (b))
#define vf_abs(a) fabsf(a)
#define vf_sqrt(a) sqrtf(a)
#define vf_first(a) (a)
#define vf_swap(a, distance) (a)

static inline vf vf_if_less(vf a, vf b, vf yes, vf no)
{
    return a < b ? yes : no;
}

static inline vf vf_if_equal(vf a, vf b, vf yes, vf no)
{
    return a == b ? yes : no;
}

static inline vf vf_max(vf a, vf b)
{
    return a > b ? a : b;
}

static inline vf vf_min(vf a, vf b)
{
    return a < b ? a : b;
}

static inline vf vf_if_nan(vf a, vf no)
{
    return isnan(a) ? a : no;
}

static inline vf vf_flip_sign(vf a, vf b)
{
    return tn_single_of(tn_single_bits(a) ^ (tn_single_bits(b) & INT32_MIN));
}

static inline vf vf_round(vf a)
{
    float size = fabsf(a), sum = size + 0x1p23F; /* which has no bits for a fraction */
    return size < 0x1p23F ? vf_flip_sign(sum - 0x1p23F, a) : a;
}

static inline vf vf_floor(vf a)
{
    float nearest = vf_round(a);
    return nearest > a ? nearest - 1 : nearest;
}

static inline vf vf_exponent(vf a)
{
    return (float)((tn_single_bits(a) >> 23) - 127);
}

static inline vf vf_power_of_2(vf n)
{
    /* The sum's low bits are the biased exponent. Unlike a conversion to int, this is defined for NaN. */
    float sum = n + (0x1p23F + 127);
    uint32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    bits <<= 23;
    memcpy(&sum, &bits, sizeof sum);
    return sum;
}

/* Emitted C has only the tiles that it cannot do without, and one that does the bulk of the work. */
#define COMPACT_TILE_SHAPES .best_vectors = 4, .max_rows = {1, 1, 1, 2}
#define COMPACT_TILES(X) X(1, 1) X(1, 2) X(1, 3) TILES_UP_TO_2(X, 4)

#ifdef TN_STANDALONE
#define FLOAT_TILE_SHAPES COMPACT_TILE_SHAPES
#define FLOAT_TILES COMPACT_TILES
#else
#define FLOAT_TILE_SHAPES .best_vectors = 4, .max_rows = {2, 2, 2, 4}
#define FLOAT_TILES(X) TILES_UP_TO_2(X, 1) TILES_UP_TO_2(X, 2) TILES_UP_TO_2(X, 3) TILES_UP_TO_4(X, 4)
#endif

#endif
