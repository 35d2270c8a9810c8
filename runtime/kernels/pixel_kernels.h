/* The inner loops that turn a frame into an input. Every instruction set gives the same bits.
 *
 * Between the kernels a pixel is a 32-bit word, with channel c in byte c. The fourth byte means nothing. */
#ifndef TN_KERNELS_PIXEL_KERNELS_H
#define TN_KERNELS_PIXEL_KERNELS_H

#include <stddef.h>
#include <stdint.h>

enum {
    TN_YUV_BITS = 20,      /* the fraction bits of a colour matrix */
    TN_FILTER_BITS = 22,   /* of the weights of Pillow's filter */
    TN_BLEND_BITS = 11,    /* of OpenCV's */
    TN_TAP_GROUP = 4,      /* the results along a row whose weights lie together */
    TN_TAP_PAIR_BYTES = 8, /* what is read at the first pixel of each pair of taps */
    TN_COLUMN_BLOCK = 8    /* the words that filter_column takes at a time */
};

/* Red is (max(y - black, 0) * luma + (v - 128) * red_v) >> TN_YUV_BITS, rounded and clamped; and so on. */
typedef struct tn_yuv_matrix {
    int32_t black, luma, red_v, green_u, green_v, blue_u;
} tn_yuv_matrix;

/* Each u and v serves two pixels. The bytes from one to the next are 1, 2 or 4, and 4 means YUYV. */
typedef struct tn_yuv_row {
    const uint8_t *y, *u, *v;
    size_t chroma_step;
} tn_yuv_row;

/* How pixels lie in a row of bytes. */
typedef struct tn_packing {
    uint8_t step, offsets[3];
} tn_packing;

/* Result x has a sum for each channel: that of 2 * pairs weighted pixels, from byte starts[x] of a row. Its pair p is
 * weights[x / TN_TAP_GROUP * pair_room + p][x % TN_TAP_GROUP]. */
typedef struct tn_row_taps {
    tn_packing packing;
    size_t count; /* a multiple of TN_TAP_GROUP */
    size_t pairs, pair_room;
    uint32_t *starts;
    int32_t (*weights)[TN_TAP_GROUP][2];
} tn_row_taps;

/* A level becomes (level * slope[0] + offset[0]) + (level * slope[1] + offset[1]). */
typedef struct tn_level_line {
    float slope[2], offset[2];
} tn_level_line;

typedef struct tn_pixel_kernels {
    /* To red, green and blue. */
    void (*convert_yuv)(const tn_yuv_row *row, const tn_yuv_matrix *matrix, size_t pairs, uint32_t *pixels);
    /* From the red, green and blue at the packing's offsets. Its step is 3 or 4. */
    void (*convert_to_grey)(const uint8_t *row, tn_packing packing, size_t count, uint8_t *grey);

    /* Pillow's filter: each sum loses TN_FILTER_BITS, is rounded, and stops at 255, which thousands of rounded
     * weights can exceed. */
    void (*filter_row)(const uint8_t *row, const tn_row_taps *taps, uint32_t *pixels);
    /* The same for the sum over t of weights[t] * rows[t][i], for each byte of a whole number of blocks. */
    void (*filter_column)(const uint8_t *const *rows, const int32_t *weights, size_t taps, size_t words,
                          uint32_t *result);

    /* OpenCV's filter, with one pair of taps. Writes sum >> 4, four numbers to a pixel. */
    void (*blend_row)(const uint8_t *row, const tn_row_taps *taps, int16_t *sums);
    /* Byte i is ((weights[0] * upper[i] >> 16) + (weights[1] * lower[i] >> 16) + 2) >> 2. */
    void (*blend_column)(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count,
                         uint32_t *pixels);

    /* One channel, to adjacent floats. */
    void (*store_floats)(const uint32_t *pixels, size_t count, size_t channel, const tn_level_line *line, float *y);
    /* The same to bytes, each with the bits of `flip` inverted. */
    void (*store_bytes)(const uint32_t *pixels, size_t count, size_t channel, uint8_t flip, uint8_t *y);
} tn_pixel_kernels;

extern const tn_pixel_kernels tn_portable_pixel_kernels, tn_avx2_pixel_kernels, tn_neon_pixel_kernels;

#endif
