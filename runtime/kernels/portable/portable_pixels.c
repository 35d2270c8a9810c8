#define WORD_LANES 4
#include "runtime/kernels/generic/pixels.h"

/* Sums the first three bytes of each pixel. The first and the third share a 64-bit multiplication. */
static inline void sum_taps(const uint8_t *row, const tn_row_taps *t, size_t x, uint32_t *sums)
{
    const uint8_t *pixel = row + t->starts[x];
    int32_t(*group)[TN_TAP_GROUP][2] = t->weights + x / TN_TAP_GROUP * t->pair_room;
    uint64_t outer = 0;
    uint32_t middle = 0;
    for (size_t p = 0; p < t->pairs; p++) {
        for (size_t i = 0; i < 2; i++, pixel += t->packing.step) {
            uint32_t weight = (uint32_t)group[p][x % TN_TAP_GROUP][i];
            outer += (pixel[0] | (uint64_t)pixel[2] << 32) * weight;
            middle += pixel[1] * weight;
        }
    }
    sums[0] = (uint32_t)outer;
    sums[1] = middle;
    sums[2] = (uint32_t)(outer >> 32);
}

static inline uint32_t filtered_level(uint32_t sum)
{
    return at_most_255((int32_t)((sum + FILTER_HALF) >> TN_FILTER_BITS));
}

static void filter_row(const uint8_t *row, const tn_row_taps *taps, uint32_t *restrict pixels)
{
    const tn_row_taps t = *taps;
    const uint8_t *at = t.packing.offsets;
    for (size_t x = 0; x < t.count; x++) {
        uint32_t sums[3];
        sum_taps(row, &t, x, sums);
        pixels[x] = filtered_level(sums[at[0]]) | filtered_level(sums[at[1]]) << 8 | filtered_level(sums[at[2]]) << 16;
    }
}

static void blend_row(const uint8_t *row, const tn_row_taps *taps, int16_t *restrict sums)
{
    const tn_row_taps t = *taps;
    for (size_t x = 0; x < t.count; x++) {
        const int32_t *weights = t.weights[x / TN_TAP_GROUP][x % TN_TAP_GROUP];
        for (size_t c = 0; c < 3; c++) {
            const uint8_t *left = row + t.starts[x] + t.packing.offsets[c];
            sums[4 * x + c] = (int16_t)((left[0] * weights[0] + left[t.packing.step] * weights[1]) >> 4);
        }
    }
}

const tn_pixel_kernels tn_portable_pixel_kernels = {PIXEL_KERNELS};
