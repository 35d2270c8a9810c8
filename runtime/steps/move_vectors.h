/* Moves of 1-byte and 4-byte elements, for move.c. They use the 16-byte vectors that every x86-64 and AArch64 CPU
 * has, since memory bounds them before the width of a vector does.
 *
 * Every transpose is made of one permutation. Zipping the two halves of an array together transposes it as a matrix of
 * 2 rows, and doing that k times transposes it as a matrix of 2^k rows. Unzipping does the same for 2^k columns. */
#ifndef TN_STEPS_MOVE_VECTORS_H
#define TN_STEPS_MOVE_VECTORS_H

#include "runtime/kernels/kernels.h"
#include "runtime/steps/move.h"

#include <string.h>

#define TN_INLINED static inline __attribute__((always_inline))
#define VECTOR_BYTES 16

typedef uint8_t byte_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef float word_vector __attribute__((vector_size(VECTOR_BYTES))); /* x86 has more shuffles for floats */
typedef int32_t word_places __attribute__((vector_size(VECTOR_BYTES)));

#ifdef __clang__
#define SHUFFLE(places, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define UNROLLED _Pragma("unroll")
#else
#define SHUFFLE(places, a, b, ...) __builtin_shuffle(a, b, (places){__VA_ARGS__})
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define SHUFFLE_BYTES(...) SHUFFLE(byte_vector, a, b, __VA_ARGS__)
#define SHUFFLE_WORDS(...) (byte_vector) SHUFFLE(word_places, (word_vector)a, (word_vector)b, __VA_ARGS__)

/* The first or the second half of a[0], b[0], a[1], b[1]... */
TN_INLINED byte_vector zip(byte_vector a, byte_vector b, bool second, ptrdiff_t size)
{
    if (size == 4)
        return second ? SHUFFLE_WORDS(2, 6, 3, 7) : SHUFFLE_WORDS(0, 4, 1, 5);
    return second ? SHUFFLE_BYTES(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                  : SHUFFLE_BYTES(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

/* The even or the odd elements of a, and then of b. */
TN_INLINED byte_vector unzip(byte_vector a, byte_vector b, bool odd, ptrdiff_t size)
{
    if (size == 4)
        return odd ? SHUFFLE_WORDS(1, 3, 5, 7) : SHUFFLE_WORDS(0, 2, 4, 6);
    return odd ? SHUFFLE_BYTES(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)
               : SHUFFLE_BYTES(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

/* Transposes a matrix of `height` x `width` that fills an even number of vectors. One side is a power of 2. */
TN_INLINED void transpose_registers(byte_vector *v, int height, int width, ptrdiff_t size)
{
    const int count = height * width * (int)size / VECTOR_BYTES, half = count / 2;
    const bool zips = width == 3 || (height != 3 && height <= width); /* whichever takes fewer rounds */
    const int rounds = __builtin_ctz((unsigned)(zips ? height : width));
    UNROLLED
    for (int round = 0; round < rounds; round++) {
        byte_vector next[VECTOR_BYTES];
        UNROLLED
        for (int i = 0; i < count; i++)
            next[i] = zips ? zip(v[i / 2], v[half + i / 2], i % 2, size)
                           : unzip(v[i % half + i % half], v[i % half + i % half + 1], i >= half, size);
        UNROLLED
        for (int i = 0; i < count; i++)
            v[i] = next[i];
    }
}

/* Where vector i of a block lies, in bytes. Lines shorter than a vector must be adjacent. */
TN_INLINED ptrdiff_t vector_place(ptrdiff_t i, ptrdiff_t line_bytes, ptrdiff_t stride_bytes)
{
    if (line_bytes % VECTOR_BYTES)
        return i * VECTOR_BYTES;
    return i * VECTOR_BYTES / line_bytes * stride_bytes + i * VECTOR_BYTES % line_bytes;
}

/* The block of `rows` x `columns` that starts at this row and column. One that would pass an edge is moved back, over
 * its neighbour. */
TN_INLINED void transpose_block(tn_move m, uint8_t *to, const uint8_t *from, size_t row, size_t column, int rows,
                                int columns, ptrdiff_t size)
{
    const int count = rows * columns * (int)size / VECTOR_BYTES;
    row = tn_min(row, m.rows - (size_t)rows);
    column = tn_min(column, m.columns - (size_t)columns);
    from += ((ptrdiff_t)column * m.from_column + (ptrdiff_t)row) * size;
    to += ((ptrdiff_t)row * m.to_row + (ptrdiff_t)column) * size;
    byte_vector v[VECTOR_BYTES];
    UNROLLED
    for (int i = 0; i < count; i++)
        memcpy(&v[i], from + vector_place(i, rows * size, m.from_column * size), VECTOR_BYTES);
    transpose_registers(v, columns, rows, size);
    UNROLLED
    for (int i = 0; i < count; i++)
        memcpy(to + vector_place(i, columns * size, m.to_row * size), &v[i], VECTOR_BYTES);
}

/* Planes into pixels of so many channels, or the reverse. */
TN_INLINED bool transpose_channels(tn_move m, uint8_t *to, const uint8_t *from, int channels, ptrdiff_t size)
{
    const int pixels = 2 * VECTOR_BYTES / (int)size;
    if (m.columns == (size_t)channels && m.to_row == channels && m.rows >= (size_t)pixels)
        for (size_t row = 0; row < m.rows; row += (size_t)pixels)
            transpose_block(m, to, from, row, 0, pixels, channels, size);
    else if (m.rows == (size_t)channels && m.from_column == channels && m.columns >= (size_t)pixels)
        for (size_t column = 0; column < m.columns; column += (size_t)pixels)
            transpose_block(m, to, from, 0, column, channels, pixels, size);
    else
        return false;
    return true;
}

/* For a move whose to_column and from_row are 1. False if it is too small. */
TN_INLINED bool transpose_vectors(tn_move m, uint8_t *to, const uint8_t *from, ptrdiff_t size)
{
    const int side = VECTOR_BYTES / (int)size;
    if (m.rows < (size_t)side || m.columns < (size_t)side)
        return transpose_channels(m, to, from, 2, size) || transpose_channels(m, to, from, 3, size) ||
               (size == 1 && transpose_channels(m, to, from, 4, size));
    /* A band has so few columns that the source's cache lines are still in L1 for the next rows. */
    const size_t band = size == 1 ? 64 : 32;
    for (size_t first = 0; first < m.columns; first += band)
        for (size_t row = 0; row < m.rows; row += (size_t)side)
            for (size_t column = first; column < tn_min(first + band, m.columns); column += (size_t)side)
                transpose_block(m, to, from, row, column, side, side, size);
    return true;
}

/* With a constant size and stride, which lets the compiler vectorise the loop. */
TN_INLINED void move_by_stride(tn_move m, uint8_t *restrict to, const uint8_t *restrict from, ptrdiff_t stride,
                               ptrdiff_t size)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)m.rows; row++)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)m.columns; i++)
            memcpy(to + (row * m.to_row + i) * size, from + (row * m.from_row + stride * i) * size, (size_t)size);
}

/* Into adjacent columns: transposes, fills, reversals and every other element. False for any other move. */
TN_INLINED bool move_sized_vectors(tn_move m, uint8_t *to, const uint8_t *from, ptrdiff_t size)
{
    if (m.from_row == 1 && transpose_vectors(m, to, from, size))
        return true;
    if (m.columns <= 4)
        return false;
    if (m.from_column == 0)
        move_by_stride(m, to, from, 0, size);
    else if (m.from_column == -1)
        move_by_stride(m, to, from, -1, size);
    else if (m.from_column == 2)
        move_by_stride(m, to, from, 2, size);
    else
        return false;
    return true;
}

static inline bool move_vectors(const tn_move *m, uint8_t *to, const uint8_t *from)
{
    return m->element_bytes == 4 ? move_sized_vectors(*m, to, from, 4)
                                 : m->element_bytes == 1 && move_sized_vectors(*m, to, from, 1);
}

#endif
