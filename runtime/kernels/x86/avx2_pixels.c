/* Along a row, each half of a vector holds the four sums of one result. */
#define WORD_LANES 8
#include "runtime/kernels/generic/pixels.h"

#include <immintrin.h>

/* A shuffle that gives each channel of two neighbouring pixels as two 16-bit numbers. */
static inline __m256i pairing_of(tn_packing packing)
{
    __m128i offsets = _mm_setr_epi32(packing.offsets[0], packing.offsets[1], packing.offsets[2], 0);
    __m128i next = _mm_slli_epi32(_mm_add_epi32(offsets, _mm_set1_epi32(packing.step)), 16);
    return _mm256_broadcastsi128_si256(offsets | next | _mm_set1_epi16(INT16_MIN));
}

static inline __m256i load_pairs(const uint8_t *first, const uint8_t *second, __m256i pairing)
{
    int64_t low, high;
    memcpy(&low, first, sizeof low);
    memcpy(&high, second, sizeof high);
    return _mm256_shuffle_epi8(_mm256_blend_epi32(_mm256_set1_epi64x(low), _mm256_set1_epi64x(high), 0xF0), pairing);
}

/* Each half of `weights` holds two pairs. `bytes` says which of them make the two 16-bit factors, and 0x80 is a zero.
 */
static inline __m256i weigh_pairs(__m256i pairs, __m256i weights, uint32_t bytes)
{
    return _mm256_madd_epi16(pairs, _mm256_shuffle_epi8(weights, _mm256_set1_epi32((int)bytes)));
}

static inline __m256i round_sums(__m256i high, __m256i low)
{
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_slli_epi32(high, 8), low), TN_FILTER_BITS);
}

/* A weight's low byte is multiplied apart from the rest. */
static void filter_row(const uint8_t *row, const tn_row_taps *taps, uint32_t *pixels)
{
    tn_row_taps t = *taps;
    const __m256i pairing = pairing_of(t.packing);
    for (size_t x = 0; x < t.count; x += TN_TAP_GROUP, t.weights += t.pair_room) {
        const uint32_t *starts = t.starts + x;
        __m256i even_high = {0}, odd_high = {0}, even_low = _mm256_set1_epi32(FILTER_HALF), odd_low = even_low;
        for (size_t p = 0; p < t.pairs; p++) {
            const uint8_t *at = row + 2 * p * t.packing.step;
            __m256i weights = _mm256_loadu_si256((const void *)t.weights[p]);
            __m256i even = load_pairs(at + starts[0], at + starts[2], pairing);
            __m256i odd = load_pairs(at + starts[1], at + starts[3], pairing);
            even_high = _mm256_add_epi32(even_high, weigh_pairs(even, weights, 0x06050201));
            even_low = _mm256_add_epi32(even_low, weigh_pairs(even, weights, 0x80048000));
            odd_high = _mm256_add_epi32(odd_high, weigh_pairs(odd, weights, 0x0E0D0A09));
            odd_low = _mm256_add_epi32(odd_low, weigh_pairs(odd, weights, 0x800C8008));
        }
        __m256i shorts = _mm256_packs_epi32(round_sums(even_high, even_low), round_sums(odd_high, odd_low));
        _mm_storeu_si128((void *)(pixels + x),
                         _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
    }
}

static void blend_row(const uint8_t *row, const tn_row_taps *taps, int16_t *sums)
{
    const tn_row_taps t = *taps;
    const __m256i pairing = pairing_of(t.packing);
    for (size_t x = 0; x < t.count; x += TN_TAP_GROUP) {
        __m256i weights = _mm256_loadu_si256((const void *)t.weights[x / TN_TAP_GROUP]);
        __m256i even = weigh_pairs(load_pairs(row + t.starts[x], row + t.starts[x + 2], pairing), weights, 0x05040100);
        __m256i odd =
            weigh_pairs(load_pairs(row + t.starts[x + 1], row + t.starts[x + 3], pairing), weights, 0x0D0C0908);
        _mm256_storeu_si256((void *)(sums + 4 * x),
                            _mm256_packs_epi32(_mm256_srli_epi32(even, 4), _mm256_srli_epi32(odd, 4)));
    }
}

/* One channel of sixteen pixels as 16-bit numbers, from the sums of the even pixels and of the odd ones. */
static inline __m256i channel_of(const __m256i *lumas, word_block chroma)
{
    __m256i even = _mm256_add_epi32(lumas[0], (__m256i)chroma), odd = _mm256_add_epi32(lumas[1], (__m256i)chroma);
    return _mm256_srai_epi16(_mm256_blend_epi16(_mm256_srli_si256(even, 2), odd, 0xAA), TN_YUV_BITS - 16);
}

/* `y` has sixteen 16-bit numbers. Packing clamps them all at once, which the compiler does not think of. */
static inline void convert_sixteen(tn_yuv_matrix m, __m256i y, word_block u, word_block v, uint32_t *pixels)
{
    word_block above_black = (word_block)_mm256_subs_epu16(y, _mm256_set1_epi16((int16_t)m.black));
    const __m256i lumas[] = {(__m256i)((above_black & 0xFFFF) * (uint32_t)m.luma),
                             (__m256i)((above_black >> 16) * (uint32_t)m.luma)};
    uint32_t half = 1 << (TN_YUV_BITS - 1);
    u -= 128;
    v -= 128;
    __m256i red = channel_of(lumas, v * (uint32_t)m.red_v + half),
            blue = channel_of(lumas, u * (uint32_t)m.blue_u + half);
    __m256i green = channel_of(lumas, u * (uint32_t)m.green_u + v * (uint32_t)m.green_v + half);
    __m256i red_blue = _mm256_packus_epi16(red, blue), greens = _mm256_packus_epi16(green, green);
    __m256i front = _mm256_unpacklo_epi8(red_blue, greens), back = _mm256_unpackhi_epi8(red_blue, greens);
    __m256i low = _mm256_unpacklo_epi16(front, back), high = _mm256_unpackhi_epi16(front, back);
    _mm256_storeu2_m128i((void *)(pixels + 8), (void *)pixels, low);
    _mm256_storeu2_m128i((void *)(pixels + 12), (void *)(pixels + 4), high);
}

static inline __m256i widen_sixteen(const uint8_t *bytes)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)bytes));
}

static inline word_block widen_eight(const uint8_t *bytes)
{
    return (word_block)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
}

static void convert_yuv_by_sixteens(const tn_yuv_row *row, const tn_yuv_matrix *matrix, size_t pairs, uint32_t *pixels)
{
    const tn_yuv_matrix m = *matrix;
    tn_yuv_row r = *row;
    for (; pairs >= 8; pairs -= 8, pixels += 16, r.u += 8 * r.chroma_step, r.v += 8 * r.chroma_step) {
        if (r.chroma_step == 4) {
            word_block words = (word_block)_mm256_loadu_si256((const void *)r.y);
            convert_sixteen(m, (__m256i)(words & 0xFF00FF), words >> 8 & 255, words >> 24, pixels);
        } else if (r.chroma_step == 2) {
            word_block both = (word_block)widen_sixteen(r.u < r.v ? r.u : r.v), first = both & 255, second = both >> 16;
            convert_sixteen(m, widen_sixteen(r.y), r.u < r.v ? first : second, r.u < r.v ? second : first, pixels);
        } else {
            convert_sixteen(m, widen_sixteen(r.y), widen_eight(r.u), widen_eight(r.v), pixels);
        }
        r.y += r.chroma_step == 4 ? 32 : 16;
    }
    convert_yuv(&r, matrix, pairs, pixels);
}

#define convert_yuv convert_yuv_by_sixteens
const tn_pixel_kernels tn_avx2_pixel_kernels = {PIXEL_KERNELS};
