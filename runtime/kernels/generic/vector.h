/* The vector operations that the kernels in this folder use. An instruction set's file defines the names below, and
 * then includes float_kernels.h. Its table may name a kernel of its own in place of any generic one.
 *
 *   vf, LANES                       a vector of floats, with + - * /
 *   vf_all(x)                       x in every lane
 *   vf_load(p), vf_store(p, v)
 *   vf_load_part(p, n), vf_store_part(p, n, v)    only the first n < LANES lanes; the others load as 0
 *   vf_load_halves(p), vf_store_halves(p, v)      optional: from and to float16
 *   vf_fma(a, b, c)                 a * b + c, fused unless FMA_ROUNDS_TWICE is defined
 *   vf_fused(a, b, c)               the same, always fused, however slowly
 *   vf_max(a, b), vf_min(a, b)      b if either is NaN
 *   vf_if_less(a, b, yes, no), vf_if_equal(a, b, yes, no)    `no` if either is NaN
 *   vf_any_less(a, b)               whether a < b in some lane
 *   vf_if_nan(a, no)                a if it is NaN
 *   vf_abs(a), vf_sqrt(a), vf_floor(a)
 *   vf_round(a)                     ties to even
 *   vf_flip_sign(a, b)              -a if b has its sign bit set
 *   vf_exponent(a)                  floor(log2(a)), for a positive normal a
 *   vf_power_of_2(n)                for whole n from -126 to 127; -127 gives 0
 *   vf_first(a)                     lane 0
 *   vf_swap(a, distance)            lane i ^ distance in lane i, for a constant power of 2
 *   FLOAT_TILES(X), FLOAT_TILE_SHAPES     see float_tile.h
 *   MULTIPLIES_BY_LANE              if defined, the file has its own accumulate_float_tile or accumulate_integer_tile
 */
#ifndef TN_KERNELS_GENERIC_VECTOR_H
#define TN_KERNELS_GENERIC_VECTOR_H

#include "runtime/kernels/kernels.h"

#include <math.h>

/* Kernels are specialised by calling an inline function with constants. Their loops over small arrays must unroll
 * for the arrays to live in registers. Under a sanitizer that would take minutes to compile. */
#if defined(__GNUC__) && !defined(__SANITIZE_ADDRESS__) && (defined(__OPTIMIZE__) || !defined(TN_STANDALONE))
#define TN_SPECIALIZED static inline __attribute__((always_inline))
#ifdef __clang__                                 /* which would unroll by 32 before it inlines, and then never fully */
#pragma clang diagnostic ignored "-Wpass-failed" /* a loop that it leaves rolled is no fault */
#define TN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TN_UNROLL _Pragma("GCC unroll 32")
#endif
#define TN_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2) /* NOLINT(performance-no-int-to-ptr) */
#else
#define TN_SPECIALIZED static inline
#define TN_UNROLL
#define TN_PREFETCH(address) ((void)(address))
#endif

#ifdef __GNUC__
#define TN_EXPECT(condition, usual) __builtin_expect(condition, usual)
#else
#define TN_EXPECT(condition, usual) (condition)
#endif

/* For listing tiles. */
#define TILES_UP_TO_2(X, vectors) X(1, vectors) X(2, vectors)
#define TILES_UP_TO_3(X, vectors) TILES_UP_TO_2(X, vectors) X(3, vectors)
#define TILES_UP_TO_4(X, vectors) TILES_UP_TO_3(X, vectors) X(4, vectors)
#define TILES_UP_TO_6(X, vectors) TILES_UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#define TILES_UP_TO_8(X, vectors) TILES_UP_TO_6(X, vectors) X(7, vectors) X(8, vectors)

/* For any count: a whole vector if there are enough elements. */
TN_SPECIALIZED vf vf_load_some(const float *from, size_t count)
{
    return count >= LANES ? vf_load(from) : vf_load_part(from, count);
}

TN_SPECIALIZED void vf_store_some(float *to, size_t count, vf value)
{
    if (count >= LANES)
        vf_store(to, value);
    else
        vf_store_part(to, count, value);
}

/* `value` in the first `count` lanes, and `rest` in the others. */
TN_SPECIALIZED vf vf_keep(vf value, size_t count, vf rest)
{
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf_if_less(vf_load(lane_numbers), vf_all((float)(int)count), value, rest);
}

/* NaN stays NaN. */
TN_SPECIALIZED vf vf_clamp(vf x, float low, float high)
{
    return vf_min(vf_all(high), vf_max(vf_all(low), x));
}

TN_SPECIALIZED float fold_identity(int kind)
{
    if (kind == TN_FOLD_MIN || kind == TN_FOLD_MAX)
        return kind == TN_FOLD_MIN ? INFINITY : -INFINITY;
    return 0;
}

/* NaN wins. */
TN_SPECIALIZED vf vf_fold(int kind, vf a, vf b)
{
    if (kind == TN_FOLD_MIN || kind == TN_FOLD_MAX)
        return vf_if_nan(b, kind == TN_FOLD_MIN ? vf_min(b, a) : vf_max(b, a));
    return a + b;
}

TN_SPECIALIZED float vf_fold_lanes(int kind, vf a)
{
    TN_UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        a = vf_fold(kind, a, vf_swap(a, distance));
    return vf_first(a);
}

#endif
