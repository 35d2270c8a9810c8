/* The vector operations that the integer kernels use, besides those of vector.h. An instruction set's file defines the
 * names below, and then includes integer_kernels.h. Its table may name a kernel of its own in place of any generic one.
 * A count may be larger than a vector, and is never 0.
 *
 *   vi                              LANES of 32-bit words, with + - * ^ that wrap
 *   vi_all(x), vi_load(p)
 *   vi_select(mask, yes, no)        byte by byte; each of the mask's is 0 or 0xFF
 *   vi_total(a), vi_to_float(a)     of signed lanes
 *   vi_widen(p, count)              one byte in each lane, and 0 past the count
 *   vi_interleave(rows, at, count)  in lane i, the four bytes rows[0..3][at + i]
 *   vi_dot(sums, bytes, weights, pairs_fit)     adds each lane's four products of bytes
 *   vi_dot_shorts(sums, a, b)       adds each lane's two products of int16
 *   vi_shift_right(a, count)        keeps the sign
 *   vi_load_shorts(p), vi_store_shorts(p, a)     one uint16 in each lane
 *   vi_dot_signed, vi_widen_pairs, vi_dot_four_shorts     optional; see where they are used
 *
 *   vb                              4 * LANES bytes; vb_as_words(a) is the same bits as a vi
 *   vb_all(x), vb_load(p, count), vb_store(p, count, a), vb_max(a, b), vb_xor(a, b), vb_lookup(table, a)
 *   vb_round(reals, vectors, range) rounds up to four vf, as tn_byte_range says
 *   vb_store_quarter(p, count, a, quarter), vb_store_half(p, a, half)
 *   vb_store_saturated(first, second, reals)     optional; see below
 *   vb_widen(p, count)              up to 2 * LANES bytes as uint16
 *   vb_interleave(rows, at, words)  four vi_interleave of adjacent lanes at once; not needed if LANES is 1
 *
 *   INTEGER_TILES(X), INTEGER_TILE_SHAPES     as for float tiles
 *   PAIRS_MATTER                    whether vi_dot is faster with `pairs_fit`, which promises pairs that fit 16 bits
 *
 * Where pairs matter, these are needed too:
 *
 *   vi_pair_sums(bytes, weights)    the sum of each two products, in 16 bits
 *   vi_byte_magnitudes(a)           of signed bytes
 *   vi_negative_bytes(a)            0xFF for each of those
 */
#ifndef TN_KERNELS_GENERIC_INTEGER_VECTOR_H
#define TN_KERNELS_GENERIC_INTEGER_VECTOR_H

#include "runtime/kernels/generic/vector.h"

#include <string.h>

#define BYTE_LANES ((size_t)TN_DOT_BYTES * LANES)

/* vb_round packs this many vectors of floats into one of bytes, so kernels work on that many at a time. */
#define ROUNDED_VECTORS 4

/* The height of a compact product's tall tile. */
#define INTEGER_COMPACT_ROWS (LANES > 1 ? 4 : 2)

#if LANES > 1
typedef int16_t vs __attribute__((vector_size(BYTE_LANES)));
#endif

/* GCC would take all of a long sum's products first, and run out of registers. */
#if LANES > 1 && defined __x86_64__
#define KEEP_IN_ORDER(sums) __asm__("" : "+v"(sums))
#else
#define KEEP_IN_ORDER(sums) ((void)0)
#endif

TN_SPECIALIZED void vi_store(int32_t *to, vi a)
{
    memcpy(to, &a, sizeof a);
}

/* Rounds four vectors of a result that saturates (see tn_requantization), and stores each half of the bytes. */
#ifndef vb_store_saturated
TN_SPECIALIZED void vb_store_saturated(uint8_t *first, uint8_t *second, const vf *reals)
{
    vb bytes = vb_round(reals, ROUNDED_VECTORS, (tn_byte_range){0, 0, UINT8_MAX, 0});
    vb_store_half(first, bytes, 0);
    vb_store_half(second, bytes, 1);
}
#endif

/* Where pairs matter, a weight's sign can be moved onto its input, and a pair of products then always fits 16 bits.
 * The flips do that, and also centre the inputs. They add to each sum what they would give for inputs of 0. */
typedef struct ready_weights {
    vi factors, flips;
} ready_weights;

TN_SPECIALIZED ready_weights make_ready(vi weights, bool flipped)
{
#if PAIRS_MATTER
    if (flipped)
        return (ready_weights){vi_byte_magnitudes(weights), vi_negative_bytes(weights) ^ 0x80808080U};
#endif
    (void)flipped;
    return (ready_weights){weights, vi_all(0)};
}

/* Unless they are flipped, the weights or the inputs must keep the pairs small. */
TN_SPECIALIZED vi dot_ready(vi sums, vi inputs, const ready_weights *w, bool flipped)
{
    return flipped ? vi_dot(sums, w->factors, inputs ^ w->flips, true) : vi_dot(sums, inputs, w->factors, true);
}

TN_SPECIALIZED vi vi_broadcast_group(const uint8_t *group)
{
    int32_t bits;
    memcpy(&bits, group, sizeof bits);
    return vi_all(bits);
}

#endif
