/* Depth-to-space and its inverse: both split an image into six axes, reorder them, and merge them again. */
#include "compiler/graph/compose.h"

#include "compiler/base/limits.h"

#include <inttypes.h>

enum {
    BATCH,
    CHANNEL,
    ROW,
    COLUMN,
    BLOCK_ROW,
    BLOCK_COLUMN,
    PART_COUNT
};

/* Indexed by channels_last, and then by block_last. */
static const int deep_orders[2][2][PART_COUNT] = {
    {{BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN}, {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN}},
    {{BATCH, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, CHANNEL}, {BATCH, ROW, COLUMN, CHANNEL, BLOCK_ROW, BLOCK_COLUMN}},
};

/* Indexed by channels_last. */
static const int spread_orders[2][PART_COUNT] = {
    {BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN},
    {BATCH, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, CHANNEL},
};

static bool read_image(tn_builder *b, const tn_value *x, int64_t block, bool channels_last, int64_t sizes[PART_COUNT])
{
    if (!x)
        return false;
    const tn_shape *shape = &x->type.shape;
    if (shape->rank != 4 || block < 1 || block > TN_MAX_TENSOR_BYTES) {
        tn_reject(b, "blocks of size %" PRId64 " do not suit an input of shape %s", block, tn_shape_text(shape).text);
        return false;
    }
    sizes[BATCH] = shape->dims[0];
    sizes[CHANNEL] = shape->dims[channels_last ? 3 : 1];
    sizes[ROW] = shape->dims[channels_last ? 1 : 2];
    sizes[COLUMN] = shape->dims[channels_last ? 2 : 3];
    sizes[BLOCK_ROW] = sizes[BLOCK_COLUMN] = block;
    return true;
}

static tn_value *reorder(tn_builder *b, tn_value *x, const int64_t sizes[PART_COUNT], const int *from, const int *to)
{
    tn_shape split = {.rank = PART_COUNT}, permutation = {.rank = PART_COUNT};
    int position[PART_COUNT] = {0};
    for (int i = 0; i < PART_COUNT; i++) {
        split.dims[i] = sizes[from[i]];
        position[from[i]] = i;
    }
    for (int i = 0; i < PART_COUNT; i++)
        permutation.dims[i] = position[to[i]];
    return tn_transpose(b, tn_reshape(b, x, split), permutation);
}

static tn_shape image_shape(int64_t batch, int64_t channels, int64_t rows, int64_t columns, bool channels_last)
{
    return channels_last ? TN_SHAPE(batch, rows, columns, channels) : TN_SHAPE(batch, channels, rows, columns);
}

tn_value *tn_depth_to_space(tn_builder *b, tn_value *x, int64_t block, bool channels_last, bool block_last)
{
    int64_t sizes[PART_COUNT];
    if (!read_image(b, x, block, channels_last, sizes))
        return NULL;
    if (!tn_require_fixed(b, sizes[CHANNEL], "the number of channels"))
        return NULL;
    if (sizes[CHANNEL] % (block * block))
        return tn_reject(b, "%" PRId64 " channels do not divide into square blocks of size %" PRId64, sizes[CHANNEL],
                         block);
    sizes[CHANNEL] /= block * block;
    x = reorder(b, x, sizes, deep_orders[channels_last][block_last], spread_orders[channels_last]);
    return tn_reshape(b, x,
                      image_shape(sizes[BATCH], sizes[CHANNEL], tn_size_mul(sizes[ROW], block),
                                  tn_size_mul(sizes[COLUMN], block), channels_last));
}

tn_value *tn_space_to_depth(tn_builder *b, tn_value *x, int64_t block, bool channels_last, bool block_last)
{
    int64_t sizes[PART_COUNT];
    if (!read_image(b, x, block, channels_last, sizes))
        return NULL;
    if (tn_least(tn_size_mod(sizes[ROW], block)) > 0 || tn_least(tn_size_mod(sizes[COLUMN], block)) > 0)
        return tn_reject(b, "an image of %s by %s does not divide into blocks of size %" PRId64,
                         tn_size_text(sizes[ROW]).text, tn_size_text(sizes[COLUMN]).text, block);
    sizes[ROW] = tn_size_div(sizes[ROW], block);
    sizes[COLUMN] = tn_size_div(sizes[COLUMN], block);
    x = reorder(b, x, sizes, spread_orders[channels_last], deep_orders[channels_last][block_last]);
    if (!x)
        return NULL;
    int64_t channels = tn_size_mul(sizes[CHANNEL], block * block);
    return tn_reshape(b, x, image_shape(sizes[BATCH], channels, sizes[ROW], sizes[COLUMN], channels_last));
}
