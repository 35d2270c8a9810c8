/* Covers a product with register tiles. */
#ifndef TN_KERNELS_GENERIC_MULTIPLY_H
#define TN_KERNELS_GENERIC_MULTIPLY_H

#include "runtime/kernels/generic/vector.h"

/* The tiles of one block of columns fetch the next block's weights, which hides the time that those take to come from
 * memory. They share that evenly: for each word of depth, `at` is fetched and moves on by `step` bytes. */
typedef struct tn_prefetch {
    uintptr_t at;
    size_t step;
} tn_prefetch;

/* Computes `count` tiles below each other, the first at (row, column). */
typedef void tn_tile_kernel(const tn_product *product, size_t row, size_t count, size_t column, tn_prefetch ahead);

typedef struct tn_tile_set {
    uint8_t word_elements;             /* of a run, in each word of weights */
    uint8_t best_vectors;              /* the width of the fastest tile */
    uint8_t max_rows[TN_TILE_VECTORS]; /* like `tiles`, indexed by the size less 1 */
    tn_tile_kernel *tiles[TN_TILE_VECTORS][TN_TILE_ROWS];
} tn_tile_set;

/* Blocks of nearly equal width, so that none is left too narrow to keep the multipliers busy. */
TN_SPECIALIZED size_t block_vectors(const tn_tile_set *set, size_t rows, size_t vectors_left)
{
    size_t widest = rows <= set->max_rows[TN_TILE_VECTORS - 1] ? TN_TILE_VECTORS : set->best_vectors;
    if (vectors_left <= tn_min(widest + 1, TN_TILE_VECTORS))
        return vectors_left;
    if (vectors_left % TN_TILE_VECTORS == 0 || widest == 2)
        return widest;
    size_t vectors = tn_divide_up(vectors_left, tn_divide_up(vectors_left, widest));
    /* The next block must start on a panel, or stay within one. */
    size_t unit = tn_min(TN_PANEL / LANES, TN_TILE_VECTORS);
    return tn_divide_up(vectors, unit) * unit;
}

TN_SPECIALIZED void multiply_by_tiles(const tn_tile_set *set, const tn_product *product, size_t rows, size_t column)
{
    size_t vectors_left = tn_divide_up(product->column_end - column, LANES);
    size_t last_vectors = 0, count = 1, height = rows, taller = 0;
    size_t depth = product->outer_count * product->inner_count *
                   (set->word_elements > 1 ? tn_divide_up(product->run, TN_DOT_BYTES) : product->run);
    size_t share = sizeof(uint32_t) * TN_PANEL; /* of a panel's row, for each tile */
    while (vectors_left) {
        size_t vectors = block_vectors(set, rows, vectors_left);
        tn_tile_kernel *const *tiles = set->tiles[vectors - 1];
        /* Tiles of nearly equal height too: 49 rows are 4x6 + 5x5, not 8x6 + 1. */
        if (vectors != last_vectors) {
            last_vectors = vectors;
            count = rows > 1 ? tn_divide_up(rows, set->max_rows[vectors - 1]) : 1;
            height = count > 1 ? rows / count : rows;
            taller = rows - height * count;
            share = tn_divide_up(sizeof(uint32_t) * TN_PANEL, count);
        }
        size_t end = column + vectors * LANES, first_ahead = (size_t)tn_round_up(end, TN_PANEL);
        tn_prefetch ahead = {(uintptr_t)product->weights + first_ahead * depth * sizeof(uint32_t),
                             share * tn_divide_up(end - column, TN_PANEL)};
        if (taller)
            tiles[height](product, 0, taller, column, ahead);
        ahead.at += taller * depth * ahead.step;
        tiles[height - 1](product, taller * (height + 1), count - taller, column, ahead);
        column = end;
        vectors_left -= vectors;
    }
}

#endif
