/* The pixel kernels that are plain loops, which the compiler vectorises for each instruction set. They keep to lanes of
 * one width where they can, because widening costs more than masking. The including file defines WORD_LANES, the
 * 32-bit lanes of a vector, and adds the two kernels that
 * gather along a row. */
#ifndef TN_KERNELS_GENERIC_PIXELS_H
#define TN_KERNELS_GENERIC_PIXELS_H

#include "runtime/kernels/pixel_kernels.h"

#include <string.h>

#define FILTER_HALF (1 << (TN_FILTER_BITS - 1))

static inline int32_t at_least(int32_t value, int32_t least)
{
    return value > least ? value : least;
}

static inline uint32_t at_most_255(int32_t value)
{
    return (uint32_t)(value < 255 ? value : 255);
}

static inline uint32_t color_level(int32_t sum)
{
    return at_most_255(at_least(sum >> TN_YUV_BITS, 0));
}

static inline void convert_pair(tn_yuv_matrix m, uint32_t left, uint32_t right, uint32_t u, uint32_t v,
                                uint32_t *pixels)
{
    int32_t half = 1 << (TN_YUV_BITS - 1), blueness = (int32_t)u - 128, redness = (int32_t)v - 128;
    int32_t red = half + m.red_v * redness, blue = half + m.blue_u * blueness;
    int32_t green = half + m.green_u * blueness + m.green_v * redness;
    for (int i = 0; i < 2; i++) {
        int32_t luma = at_least((int32_t)(i ? right : left) - m.black, 0) * m.luma;
        pixels[i] = color_level(luma + red) | color_level(luma + green) << 8 | color_level(luma + blue) << 16;
    }
}

static inline uint32_t load_two_bytes(const uint8_t *bytes)
{
    uint16_t both;
    memcpy(&both, bytes, sizeof both);
    return both;
}

static inline uint32_t load_word(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static void convert_yuv(const tn_yuv_row *row, const tn_yuv_matrix *matrix, size_t pairs, uint32_t *restrict pixels)
{
    const tn_yuv_matrix m = *matrix;
    const uint8_t *y = row->y, *u = row->u, *v = row->v;
    if (row->chroma_step == 4) {
        for (size_t i = 0; i < pairs; i++) {
            uint32_t word = load_word(y + 4 * i);
            convert_pair(m, word & 255, word >> 16 & 255, word >> 8 & 255, word >> 24, pixels + 2 * i);
        }
    } else if (row->chroma_step == 2) {
        const uint8_t *chroma = u < v ? u : v;
        uint32_t u_shift = u < v ? 0 : 8;
        for (size_t i = 0; i < pairs; i++) {
            uint32_t lumas = load_two_bytes(y + 2 * i), both = load_two_bytes(chroma + 2 * i);
            convert_pair(m, lumas & 255, lumas >> 8, both >> u_shift & 255, both >> (8 - u_shift) & 255,
                         pixels + 2 * i);
        }
    } else {
        for (size_t i = 0; i < pairs; i++) {
            uint32_t lumas = load_two_bytes(y + 2 * i);
            convert_pair(m, lumas & 255, lumas >> 8, u[i], v[i], pixels + 2 * i);
        }
    }
}

static inline void weigh_colors(const uint8_t *row, size_t step, const uint16_t *weights, size_t count,
                                uint8_t *restrict grey)
{
    for (size_t x = 0; x < count; x++, row += step)
        grey[x] = (uint8_t)((weights[0] * row[0] + weights[1] * row[1] + weights[2] * row[2] + 32768) >> 16);
}

static void convert_to_grey(const uint8_t *row, tn_packing packing, size_t count, uint8_t *grey)
{
    /* 0.299, 0.587 and 0.114 with 16 fraction bits. */
    uint16_t weights[3] = {0};
    weights[packing.offsets[0]] = 19595;
    weights[packing.offsets[1]] = 38470;
    weights[packing.offsets[2]] = 7471;
    if (packing.step == 3)
        weigh_colors(row, 3, weights, count, grey);
    else
        weigh_colors(row, 4, weights, count, grey);
}

typedef uint32_t word_block __attribute__((vector_size(WORD_LANES * sizeof(uint32_t))));

static void filter_column(const uint8_t *const *rows, const int32_t *weights, size_t taps, size_t words,
                          uint32_t *restrict result)
{
    for (size_t done = 0; done < words; done += WORD_LANES) {
        word_block sums[4] = {0}, block, levels = {0};
        for (size_t t = 0; t < taps; t++) {
            memcpy(&block, rows[t] + 4 * done, sizeof block);
            for (int byte = 0; byte < 4; byte++)
                sums[byte] += (block >> 8 * byte & 255) * (uint32_t)weights[t];
        }
        for (int byte = 0; byte < 4; byte++) {
            block = (sums[byte] + FILTER_HALF) >> TN_FILTER_BITS;
            levels |= ((block | -(block >> 8)) & 255) << 8 * byte;
        }
        memcpy(result + done, &levels, sizeof levels);
    }
}

static void blend_column(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count,
                         uint32_t *pixels)
{
    int16_t above = weights[0], below = weights[1];
    uint8_t *restrict bytes = (uint8_t *)pixels;
    for (size_t i = 0; i < 4 * count; i++)
        bytes[i] = (uint8_t)((int16_t)((int16_t)(above * upper[i] >> 16) + (int16_t)(below * lower[i] >> 16) + 2) >> 2);
}

static void store_floats(const uint32_t *pixels, size_t count, size_t channel, const tn_level_line *line,
                         float *restrict y)
{
    const tn_level_line l = *line;
    uint32_t shift = 8 * (uint32_t)channel;
    for (size_t x = 0; x < count; x++) {
        float level = (float)(int32_t)(pixels[x] >> shift & 255);
        y[x] = (level * l.slope[0] + l.offset[0]) + (level * l.slope[1] + l.offset[1]);
    }
}

static void store_bytes(const uint32_t *pixels, size_t count, size_t channel, uint8_t flip, uint8_t *restrict y)
{
    uint32_t shift = 8 * (uint32_t)channel;
    for (size_t x = 0; x < count; x++)
        y[x] = (uint8_t)(pixels[x] >> shift) ^ flip;
}

#define PIXEL_KERNELS                                                                                                  \
    convert_yuv, convert_to_grey, filter_row, filter_column, blend_row, blend_column, store_floats, store_bytes

#endif
