/* Plain C: an integer vector is one 32-bit word. */
#ifndef TN_KERNELS_PORTABLE_INTEGER_H
#define TN_KERNELS_PORTABLE_INTEGER_H

#include "runtime/format/image_steps.h"
#include "runtime/kernels/arm/dsp.h"
#include "runtime/kernels/portable/portable.h"

#include <stdbool.h>

typedef uint32_t vi;
typedef uint32_t vb;

#define BYTE_OF(word, index) ((word) >> (8 * (index)) & 0xFFU)

#define vi_all(x) ((vi)(x))
#define vi_load(p) ((vi)(p)[0])
#define vi_total(a) ((int32_t)(a))
#define vi_to_float(a) ((float)(int32_t)(a))
#define vi_widen(p, count) ((void)(count), (vi)(p)[0])
#define vi_shift_right(a, count) ((vi)((int32_t)(a) >> (count)))
#define vi_load_shorts(p) ((vi)(uint16_t)(p)[0])
#define vi_store_shorts(p, a) ((void)((p)[0] = (int16_t)(a)))
#define vb_as_words(a) (a)
#define vb_all(x) ((vb)(x)*0x01010101U)
#define vb_widen(p, count) ((vb)(p)[0] | ((count) > 1 ? (vb)(p)[1] << 16 : 0))
#define vb_store_half(p, a, half) vb_store(p, 2, (a) >> 16 * (half))
#define vb_xor(a, b) ((a) ^ (b))
#define vb_store_quarter(p, count, a, quarter) ((void)(count), (void)((p)[0] = (uint8_t)BYTE_OF(a, quarter)))

static inline vi vi_select(vi mask, vi yes, vi no)
{
    return (yes & mask) | (no & ~mask);
}

static inline vi vi_interleave(const uint8_t *const *rows, ptrdiff_t at, size_t count)
{
    (void)count;
    return (vi)rows[0][at] | (vi)rows[1][at] << 8 | (vi)rows[2][at] << 16 | (vi)rows[3][at] << 24;
}

static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    (void)pairs_fit;
    return sums + BYTE_OF(bytes, 0) * (vi)(int8_t)weights + BYTE_OF(bytes, 1) * (vi)(int8_t)(weights >> 8) +
           BYTE_OF(bytes, 2) * (vi)(int8_t)(weights >> 16) + BYTE_OF(bytes, 3) * (vi)(int8_t)(weights >> 24);
}

/* These are single instructions on a Cortex-M4. */
#define vi_dot_shorts dsp_dot_pair
#define vi_widen_pairs dsp_widen_weights
typedef dsp_pairs weight_pairs;

static inline vb vb_load(const uint8_t *from, size_t count)
{
    vb bytes = 0;
    for (size_t i = 0; i < TN_DOT_BYTES && i < count; i++)
        bytes |= (vb)from[i] << 8 * i;
    return bytes;
}

static inline void vb_store(uint8_t *to, size_t count, vb bytes)
{
    for (size_t i = 0; i < TN_DOT_BYTES && i < count; i++)
        to[i] = (uint8_t)BYTE_OF(bytes, i);
}

static inline vb vb_max(vb a, vb b)
{
    vb result = 0;
    for (int i = 0; i < TN_DOT_BYTES; i++)
        result |= (BYTE_OF(a, i) > BYTE_OF(b, i) ? BYTE_OF(a, i) : BYTE_OF(b, i)) << 8 * i;
    return result;
}

static inline vb vb_lookup(const uint8_t *table, vb bytes)
{
    vb result = 0;
    for (int i = 0; i < TN_DOT_BYTES; i++)
        result |= (vb)table[BYTE_OF(bytes, i)] << 8 * i;
    return result;
}

static inline vb vb_round(const vf *reals, int vectors, tn_byte_range range)
{
    vb result = 0;
    for (int i = 0; i < vectors; i++) {
        float bounded = vf_min(vf_max(reals[i], (float)(range.low - range.zero)), (float)(range.high - range.zero));
        float shifted = bounded + 0x1.8p23F; /* which leaves the rounded number in the low bits */
        uint32_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        result |= ((bits + range.zero) & 0xFFU) << 8 * i;
    }
    return result;
}

#define PAIRS_MATTER 0
#ifdef TN_STANDALONE
#define INTEGER_TILE_SHAPES COMPACT_TILE_SHAPES
#define INTEGER_TILES COMPACT_TILES
#else
#define INTEGER_TILE_SHAPES .best_vectors = 4, .max_rows = {2, 2, 2, 2}
#define INTEGER_TILES(X) TILES_UP_TO_2(X, 1) TILES_UP_TO_2(X, 2) TILES_UP_TO_2(X, 3) TILES_UP_TO_2(X, 4)
#endif

#endif
