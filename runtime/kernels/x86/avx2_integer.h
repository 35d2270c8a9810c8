/* AVX2's integer operations, except the dot product, which depends on VNNI. */
#ifndef TN_KERNELS_X86_AVX2_INTEGER_H
#define TN_KERNELS_X86_AVX2_INTEGER_H

#include "runtime/format/image_steps.h"
#include "runtime/kernels/x86/avx2.h"

#include <stdbool.h>
#include <string.h>

/* Not __m256i: GCC would keep each sum twice, under that type and as 32-bit lanes, and run out of registers. */
typedef uint32_t vi __attribute__((vector_size(32)));
typedef __m256i vb;

#define vi_all(x) ((vi)_mm256_set1_epi32(x))
#define vi_load(p) ((vi)_mm256_loadu_si256((const void *)(p)))
#define vi_select(mask, yes, no) ((vi)_mm256_blendv_epi8((vb)(no), (vb)(yes), (vb)(mask)))
#define vi_widen(p, count) ((vi)_mm256_cvtepu8_epi32(load_eight(p, count)))
#define vi_shift_right(a, count) ((vi)_mm256_srai_epi32((vb)(a), count))
#define vi_load_shorts(p) ((vi)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(p))))
#define vi_store_shorts(p, a)                                                                                          \
    _mm_storeu_si128((void *)(p),                                                                                      \
                     _mm_packus_epi32(_mm256_castsi256_si128((vb)(a)), _mm256_extracti128_si256((vb)(a), 1)))
#define vb_as_words(a) ((vi)(a))
#define vb_all(x) _mm256_set1_epi8((char)(x))
#define vb_max _mm256_max_epu8
#define vb_xor _mm256_xor_si256

static inline vf vi_to_float(vi a)
{
    __asm__("" : "+x"(a)); /* keeps the change of type out of the loop that made the sum */
    return _mm256_cvtepi32_ps((vb)a);
}

static inline __m128i load_eight(const uint8_t *from, size_t count)
{
    if (count >= LANES)
        return _mm_loadu_si64(from);
    uint64_t bits = 0;
    while (count--)
        bits = bits << 8 | from[count];
    return _mm_cvtsi64_si128((long long)bits);
}

static inline void store_eight(uint8_t *to, size_t count, __m128i bytes)
{
    if (count >= LANES) {
        _mm_storeu_si64(to, bytes);
        return;
    }
    for (uint64_t bits = (uint64_t)_mm_cvtsi128_si64(bytes); count--; bits >>= 8)
        *to++ = (uint8_t)bits;
}

static inline int32_t vi_total(vi a)
{
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128((vb)a), _mm256_extracti128_si256((vb)a, 1));
    half = _mm_add_epi32(half, _mm_srli_si128(half, 8));
    return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_srli_si128(half, 4)));
}

static inline vi vi_interleave(const uint8_t *const *rows, ptrdiff_t at, size_t count)
{
    __m128i upper = _mm_unpacklo_epi8(load_eight(rows[0] + at, count), load_eight(rows[1] + at, count));
    __m128i lower = _mm_unpacklo_epi8(load_eight(rows[2] + at, count), load_eight(rows[3] + at, count));
    return (vi)_mm256_set_m128i(_mm_unpackhi_epi16(upper, lower), _mm_unpacklo_epi16(upper, lower));
}

static inline void vb_interleave(const uint8_t *const *rows, ptrdiff_t at, vi *words)
{
    vb a = (vb)vi_load(rows[0] + at), b = (vb)vi_load(rows[1] + at), c = (vb)vi_load(rows[2] + at),
       d = (vb)vi_load(rows[3] + at);
    for (int half = 0; half < 2; half++) {
        vb upper = half ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b),
           lower = half ? _mm256_unpackhi_epi8(c, d) : _mm256_unpacklo_epi8(c, d);
        vb first = _mm256_unpacklo_epi16(upper, lower), second = _mm256_unpackhi_epi16(upper, lower);
        words[half] = (vi)_mm256_inserti128_si256(first, _mm256_castsi256_si128(second), 1);
        words[half + 2] = (vi)_mm256_permute2x128_si256(first, second, 0x31);
    }
}

static inline vb vb_load(const uint8_t *from, size_t count)
{
    if (count >= sizeof(vb))
        return (vb)vi_load(from);
    if (count % TN_DOT_BYTES == 0)
        return _mm256_maskload_epi32((const void *)from, first_lanes(count / TN_DOT_BYTES));
    vb bytes = {0};
    memcpy(&bytes, from, count);
    return bytes;
}

static inline vb vb_widen(const uint8_t *from, size_t count)
{
    return _mm256_cvtepu8_epi16(count >= sizeof(__m128i) ? _mm_loadu_si128((const void *)from)
                                                         : _mm256_castsi256_si128(vb_load(from, count)));
}

static inline void vb_store_half(uint8_t *to, vb bytes, int half)
{
    _mm_storeu_si128((void *)to, half ? _mm256_extracti128_si256(bytes, 1) : _mm256_castsi256_si128(bytes));
}

static inline void vb_store_quarter(uint8_t *to, size_t count, vb bytes, int quarter)
{
    __m128i half = quarter & 2 ? _mm256_extracti128_si256(bytes, 1) : _mm256_castsi256_si128(bytes);
    store_eight(to, count, quarter & 1 ? _mm_srli_si128(half, 8) : half);
}

static inline void vb_store(uint8_t *to, size_t count, vb bytes)
{
    if (count >= sizeof(vb)) {
        _mm256_storeu_si256((void *)to, bytes);
        return;
    }
    __m128i rest = _mm256_castsi256_si128(bytes);
    if (count & 16) {
        _mm_storeu_si128((void *)to, rest);
        rest = _mm256_extracti128_si256(bytes, 1);
    }
    if (count & 8) {
        _mm_storeu_si64(to + (count & 16), rest);
        rest = _mm_srli_si128(rest, 8);
    }
    store_eight(to + (count & 24), count & 7, rest);
}

/* A shuffle looks up the low four bits in sixteen entries, or gives 0 if the top bit is set. So two of them settle that
 * bit too, and blends settle the other three. */
static inline vb vb_lookup(const uint8_t *table, vb bytes)
{
    const __m128i *entries = (const void *)table;
    vb flipped = bytes ^ vb_all(0x80), found[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        found[i] = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(entries + i)), bytes) |
                   _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(entries + 8 + i)), flipped);
    vb bit4 = _mm256_slli_epi16(bytes, 3), bit5 = _mm256_slli_epi16(bytes, 2);
    vb low = _mm256_blendv_epi8(_mm256_blendv_epi8(found[0], found[1], bit4),
                                _mm256_blendv_epi8(found[2], found[3], bit4), bit5);
    vb high = _mm256_blendv_epi8(_mm256_blendv_epi8(found[4], found[5], bit4),
                                 _mm256_blendv_epi8(found[6], found[7], bit4), bit5);
    return _mm256_blendv_epi8(low, high, _mm256_slli_epi16(bytes, 1));
}

/* Only the upper bound is needed before converting: NaN and whatever is too low convert to the lowest int32. */
static inline vb round_below(vf real, tn_byte_range range)
{
    return _mm256_cvtps_epi32(vf_min(vf_all((float)(range.high - range.zero)), real));
}

static inline vb vb_round(const vf *reals, int vectors, tn_byte_range range)
{
    vb zero = _mm256_set1_epi16(range.zero);
    vb first = _mm256_adds_epi16(
        _mm256_packs_epi32(round_below(reals[0], range), round_below(reals[vectors > 1], range)), zero);
    vb second = first;
    if (vectors > 2)
        second = _mm256_adds_epi16(
            _mm256_packs_epi32(round_below(reals[2], range), round_below(reals[vectors - 1], range)), zero);
    vb bytes = vb_max(_mm256_packus_epi16(first, second), vb_all(range.low));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

#define vb_store_saturated store_saturated
static inline void store_saturated(uint8_t *first, uint8_t *second, const vf *reals)
{
    vb bytes = _mm256_packus_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(reals[0]), _mm256_cvtps_epi32(reals[1])),
                                   _mm256_packs_epi32(_mm256_cvtps_epi32(reals[2]), _mm256_cvtps_epi32(reals[3])));
    __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
    _mm_storeu_si128((void *)first, _mm_unpacklo_epi32(low, high));
    _mm_storeu_si128((void *)second, _mm_unpackhi_epi32(low, high));
}

#endif
