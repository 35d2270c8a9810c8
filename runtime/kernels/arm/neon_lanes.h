/* The inner loop of every NEON tile. One load brings several words of a row of inputs, and each multiplication names
 * its lane of that register, so nothing is broadcast. A word is a float, four bytes or two int16. */
#ifndef TN_KERNELS_ARM_NEON_LANES_H
#define TN_KERNELS_ARM_NEON_LANES_H

#include "runtime/kernels/arm/neon.h"

#include "runtime/kernels/generic/multiply.h"

#define MULTIPLIES_BY_LANE
#define WORD_BYTES 4

/* `instruction` adds to %0 the product of %1 and lane %3 of %2, whose register meets `constraint`. With intrinsics, GCC
 * broadcasts the lanes after all, copies sums between registers and spills them. Being volatile keeps the order of the
 * source, which suits a core that runs in order. The lane must be a literal, and the switch folds away once the loops
 * are unrolled. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an asm statement takes bare strings */
#define LANE_CASE(lane, instruction, constraint, sums, weights, inputs)                                                \
    case lane:                                                                                                         \
        __asm__ volatile(instruction : "+w"(sums) : "w"(weights), constraint(inputs), "i"(lane));                      \
        break;
/* NOLINTEND(bugprone-macro-parentheses) */
#define LOW_LANES(...)                                                                                                 \
    LANE_CASE(0, __VA_ARGS__) LANE_CASE(1, __VA_ARGS__) LANE_CASE(2, __VA_ARGS__) LANE_CASE(3, __VA_ARGS__)
#define HIGH_LANES(...)                                                                                                \
    LANE_CASE(4, __VA_ARGS__) LANE_CASE(5, __VA_ARGS__) LANE_CASE(6, __VA_ARGS__) LANE_CASE(7, __VA_ARGS__)
#define BY_WORD_LANE(instruction, sums, weights, inputs, lane)                                                         \
    switch (lane) {                                                                                                    \
        LOW_LANES(instruction, "w", sums, weights, inputs)                                                             \
    }
/* These can name only the first 16 registers. */
#define BY_SHORT_LANE(instruction, sums, weights, inputs, lane)                                                        \
    switch (lane) {                                                                                                    \
        LOW_LANES(instruction, "x", sums, weights, inputs) HIGH_LANES(instruction, "x", sums, weights, inputs)         \
    }

typedef struct tile_shape {
    int rows, vectors;
    int kind; /* of words; for the including file to define */
} tile_shape;

/* The including file's. `tile_sums` is its vector of sums. */
TN_SPECIALIZED int words_per_load(tile_shape shape);
TN_SPECIALIZED uint8x16_t prepare_inputs(tile_shape shape, uint8x16_t words);
TN_SPECIALIZED void multiply_word(tile_shape shape, const uint8x16_t *inputs, int word, const void *weights,
                                  tile_sums sums[][TN_TILE_VECTORS]);

/* 1, 2 or 4 of them. */
TN_SPECIALIZED uint8x16_t load_words(const uint8_t *from, int count)
{
    if (count == 4)
        return vld1q_u8(from);
    if (count == 2)
        return vcombine_u8(vld1_u8(from), vdup_n_u8(0));
    uint8x16_t word; /* in C, GCC would fill or clear the other lanes with a second instruction */
    __asm__("ldr %s0, %1" : "=w"(word) : "m"(*(const uint8_t(*)[WORD_BYTES])from));
    return word;
}

TN_SPECIALIZED void multiply_words(tile_shape shape, const uint8_t *const *a, ptrdiff_t at, int count,
                                   const uint32_t *weights, tn_prefetch *ahead, tile_sums sums[][TN_TILE_VECTORS])
{
    uint8x16_t inputs[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < shape.rows; m++)
        inputs[m] = prepare_inputs(shape, load_words(a[m] + at, count));
    TN_UNROLL
    for (int word = 0; word < count; word++, weights += TN_PANEL)
        multiply_word(shape, inputs, word, weights, sums);
    if (shape.rows > 1)
        TN_PREFETCH(ahead->at += ahead->step * count);
}

/* Adds the whole product to the sums of the tile at (row, column). Each run has `words` words. */
TN_SPECIALIZED void accumulate_by_lane(const tn_product *p, size_t row, size_t column, tn_prefetch *ahead, size_t words,
                                       tile_shape shape, tile_sums sums[][TN_TILE_VECTORS])
{
    size_t depth = p->outer_count * p->inner_count * words, step = (size_t)words_per_load(shape);
    tn_run run = {0};
    const uint32_t *weights = (const uint32_t *)p->weights + column * depth;
    const uint8_t *a[TN_TILE_ROWS];
    TN_UNROLL
    for (int m = 0; m < shape.rows; m++)
        a[m] = p->a + p->offsets[row + m];
    do {
        ptrdiff_t at = run.start;
        for (size_t left = words / step; left; left--, at += (ptrdiff_t)step * WORD_BYTES, weights += step * TN_PANEL)
            multiply_words(shape, a, at, (int)step, weights, ahead, sums);
        for (size_t left = words % step; left; left--, at += WORD_BYTES, weights += TN_PANEL)
            multiply_words(shape, a, at, 1, weights, ahead, sums);
    } while (tn_next_run(p, &run));
}

#endif
