/* AVX-512's integer operations, except the dot product, which depends on VNNI. */
#ifndef TN_KERNELS_X86_AVX512_INTEGER_H
#define TN_KERNELS_X86_AVX512_INTEGER_H

#include "runtime/format/image_steps.h"
#include "runtime/kernels/x86/avx512.h"

#include <stdbool.h>

typedef uint32_t vi __attribute__((vector_size(64))); /* see avx2_integer.h */
typedef __m512i vb;

#define SELECT_BY_THIRD 0xE4 /* the truth table of c ? a : b */

#define vi_all(x) ((vi)_mm512_set1_epi32(x))
#define vi_load(p) ((vi)_mm512_loadu_si512(p))
#define vi_select(mask, yes, no) ((vi)_mm512_ternarylogic_epi32((vb)(yes), (vb)(no), (vb)(mask), SELECT_BY_THIRD))
#define vi_total(a) _mm512_reduce_add_epi32((vb)(a))
#define vi_widen(p, count) ((vi)_mm512_cvtepu8_epi32(load_sixteen(p, count)))
#define vi_shift_right(a, count) ((vi)_mm512_srai_epi32((vb)(a), count))
#define vi_load_shorts(p) ((vi)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(p))))
#define vi_store_shorts(p, a) _mm256_storeu_si256((void *)(p), _mm512_cvtepi32_epi16((vb)(a)))
#define vb_as_words(a) ((vi)(a))
#define vb_all(x) _mm512_set1_epi8((char)(x))
#define vb_max _mm512_max_epu8
#define vb_xor _mm512_xor_si512

static inline vf vi_to_float(vi a)
{
    __asm__("" : "+v"(a)); /* keeps the change of type out of the loop that made the sum */
    return _mm512_cvtepi32_ps((vb)a);
}

static inline __m128i load_sixteen(const uint8_t *from, size_t count)
{
    return count >= LANES ? _mm_loadu_si128((const void *)from) : _mm_maskz_loadu_epi8(first_lanes(count), from);
}

static inline __mmask64 first_bytes(size_t count)
{
    return count >= sizeof(vb) ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

#define vb_load(p, count) _mm512_maskz_loadu_epi8(first_bytes(count), p)
#define vb_store(p, count, a) _mm512_mask_storeu_epi8(p, first_bytes(count), a)
#define vb_widen(p, count) _mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8((__mmask32)first_bytes(count), p))

/* As a 4x4 matrix of 32-bit words. */
static inline vb transpose_words(vb a)
{
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), a);
}

static inline vi vi_interleave(const uint8_t *const *rows, ptrdiff_t at, size_t count)
{
    __m256i upper = _mm256_set_m128i(load_sixteen(rows[1] + at, count), load_sixteen(rows[0] + at, count));
    __m256i lower = _mm256_set_m128i(load_sixteen(rows[3] + at, count), load_sixteen(rows[2] + at, count));
    vb words = _mm512_permutex2var_epi32(_mm512_castsi256_si512(upper),
                                         _mm512_setr_epi32(0, 4, 16, 20, 1, 5, 17, 21, 2, 6, 18, 22, 3, 7, 19, 23),
                                         _mm512_castsi256_si512(lower));
    return (vi)_mm512_shuffle_epi8(words, _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400));
}

static inline void vb_interleave(const uint8_t *const *rows, ptrdiff_t at, vi *words)
{
    vb a = transpose_words((vb)vi_load(rows[0] + at)), b = transpose_words((vb)vi_load(rows[1] + at)),
       c = transpose_words((vb)vi_load(rows[2] + at)), d = transpose_words((vb)vi_load(rows[3] + at));
    words[0] = (vi)_mm512_unpacklo_epi16(_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
    words[1] = (vi)_mm512_unpackhi_epi16(_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
    words[2] = (vi)_mm512_unpacklo_epi16(_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
    words[3] = (vi)_mm512_unpackhi_epi16(_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
}

static inline void vb_store_half(uint8_t *to, vb bytes, int half)
{
    _mm256_storeu_si256((void *)to, half ? _mm512_extracti64x4_epi64(bytes, 1) : _mm512_castsi512_si256(bytes));
}

static inline void vb_store_quarter(uint8_t *to, size_t count, vb bytes, int quarter)
{
    __m256i half = quarter & 2 ? _mm512_extracti64x4_epi64(bytes, 1) : _mm512_castsi512_si256(bytes);
    __m128i part = quarter & 1 ? _mm256_extracti128_si256(half, 1) : _mm256_castsi256_si128(half);
    if (count >= LANES)
        _mm_storeu_si128((void *)to, part);
    else
        _mm_mask_storeu_epi8(to, first_lanes(count), part);
}

/* Looks up the low byte of each 16-bit lane, with the table seen as 128 pairs of entries. */
static inline vb lookup_low_bytes(const uint8_t *table, vb bytes)
{
    vb pair = _mm512_srli_epi16(bytes, 1);
    vb pairs =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(bytes, _mm512_set1_epi16(0x80)),
                                _mm512_permutex2var_epi16((vb)vi_load(table), pair, (vb)vi_load(table + 64)),
                                _mm512_permutex2var_epi16((vb)vi_load(table + 128), pair, (vb)vi_load(table + 192)));
    return _mm512_mask_srli_epi16(pairs, _mm512_test_epi16_mask(bytes, _mm512_set1_epi16(1)), pairs, 8);
}

static inline vb vb_lookup(const uint8_t *table, vb bytes)
{
    vb high = _mm512_slli_epi16(lookup_low_bytes(table, _mm512_srli_epi16(bytes, 8)), 8);
    return (vb)vi_select(_mm512_set1_epi16(0xFF), lookup_low_bytes(table, bytes), high);
}

/* Only the upper bound is needed before converting: NaN and whatever is too low convert to the lowest int32. */
static inline vb round_below(vf real, tn_byte_range range)
{
    return _mm512_cvtps_epi32(vf_min(vf_all((float)(range.high - range.zero)), real));
}

static inline vb vb_round(const vf *reals, int vectors, tn_byte_range range)
{
    vb zero = _mm512_set1_epi16(range.zero);
    vb first = _mm512_adds_epi16(
        _mm512_packs_epi32(round_below(reals[0], range), round_below(reals[vectors > 1], range)), zero);
    vb second = first;
    if (vectors > 2)
        second = _mm512_adds_epi16(
            _mm512_packs_epi32(round_below(reals[2], range), round_below(reals[vectors - 1], range)), zero);
    return transpose_words(vb_max(_mm512_packus_epi16(first, second), vb_all(range.low)));
}

#endif
