/* Padding, resizing, and moving blocks of an image into its channels or its batch. */
#include "compiler/graph/sampling.h"
#include "compiler/import/tflite/operators.h"

#include <math.h>

/* Reads a constant [count, 2] of margins for the axes from `first` on. */
static bool read_margins(tn_builder *b, const tn_value *list, int first, int count, tn_pad_attrs *margins)
{
    if (!tn_require_constant(b, list, "the list of margins"))
        return false;
    bool valid = tn_same_shape(&list->type.shape, &TN_SHAPE(count, 2));
    for (int64_t i = 0; valid && i < count; i++) {
        int64_t before = tn_load_integer(list->type.dtype, list->data, 2 * i);
        int64_t after = tn_load_integer(list->type.dtype, list->data, 2 * i + 1);
        valid = before >= 0 && after >= 0 && before <= INT32_MAX && after <= INT32_MAX;
        margins->before[first + i] = before;
        margins->after[first + i] = after;
    }
    if (!valid)
        tn_reject(b, "it needs two margins, not negative, for each of %d axes", count);
    return valid;
}

static tn_value *pad_with(const tn_tflite_op *op, tn_pad_mode mode, tn_value *fill)
{
    tn_pad_attrs pad = {.mode = mode};
    if (!read_margins(op->b, op->in[1], 0, op->in[0]->type.shape.rank, &pad))
        return NULL;
    return tn_pad(op->b, op->in[0], &pad, fill);
}

tn_value *tn_tflite_pad(tn_tflite_op *op)
{
    tn_value *fill = tn_tflite_optional(op, 2);
    return pad_with(op, TN_PAD_CONSTANT, fill ? tn_reshape(op->b, fill, TN_SCALAR) : NULL);
}

tn_value *tn_tflite_mirror_pad(tn_tflite_op *op)
{
    enum {
        SYMMETRIC
    };
    return pad_with(op, tn_flat_byte(op->options, SYMMETRIC) ? TN_PAD_SYMMETRIC : TN_PAD_REFLECT, NULL);
}

static bool read_size(const tn_tflite_op *op, tn_resize_attrs *resize)
{
    tn_shape size;
    if (!tn_tflite_require_rank(op->b, op->in[0], 4, "the input") ||
        !tn_require_list(op->b, op->in[1], "the size", &size))
        return false;
    if (size.rank != 2 || size.dims[0] < 1 || size.dims[1] < 1) {
        tn_reject(op->b, "%s is not a height and a width", tn_shape_text(&size).text);
        return false;
    }
    memcpy(resize->size, op->in[0]->type.shape.dims, sizeof resize->size);
    resize->size[1] = size.dims[0];
    resize->size[2] = size.dims[1];
    return true;
}

tn_value *tn_tflite_resize_bilinear(tn_tflite_op *op)
{
    enum {
        ALIGN_CORNERS = 2,
        HALF_PIXEL = 3
    };
    bool align_corners = tn_flat_byte(op->options, ALIGN_CORNERS);
    bool half_pixel = tn_flat_byte(op->options, HALF_PIXEL);
    if (align_corners && half_pixel)
        return tn_reject(op->b, "align_corners and half_pixel_centers exclude each other");
    tn_resize_attrs resize = {.mode = TN_RESIZE_LINEAR, .coordinates = TN_COORDINATES_ASYMMETRIC};
    if (align_corners || half_pixel)
        resize.coordinates = align_corners ? TN_COORDINATES_ALIGN_CORNERS : TN_COORDINATES_HALF_PIXEL;
    return read_size(op, &resize) ? tn_resize(op->b, op->in[0], &resize) : NULL;
}

/* The positions that TFLite reads. It computes them in float, which can tip one over to its neighbour. */
static tn_value *nearest_positions(tn_builder *b, int64_t from, int64_t to, bool align_corners, bool half_pixel)
{
    void *data = NULL;
    tn_value *positions = tn_blank_constant(b, TENON_INT32, TN_SHAPE(to), &data);
    float scale = align_corners && to > 1 ? (float)(from - 1) / (float)(to - 1) : (float)from / (float)to;
    for (int64_t i = 0; positions && i < to; i++) {
        float exact = ((float)i + (half_pixel ? 0.5f : 0)) * scale;
        int64_t position = (int64_t)(align_corners ? roundf(exact) : floorf(exact));
        ((int32_t *)data)[i] = (int32_t)(position < from ? position : from - 1);
    }
    return positions;
}

static bool resize_reads(const tn_resize_attrs *resize, int axis, int64_t from, const tn_value *positions)
{
    tn_arena arena = {0};
    tn_taps taps;
    bool same = positions && tn_resize_taps(&arena, resize, axis, from, &taps) &&
                memcmp(taps.positions, positions->data, tn_type_bytes(&positions->type)) == 0;
    tn_arena_free(&arena);
    return same;
}

/* A resize where that reads the same positions, and otherwise two gathers. */
tn_value *tn_tflite_resize_nearest(tn_tflite_op *op)
{
    enum {
        ALIGN_CORNERS,
        HALF_PIXEL
    };
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    bool align_corners = tn_flat_byte(op->options, ALIGN_CORNERS);
    bool half_pixel = tn_flat_byte(op->options, HALF_PIXEL);
    tn_resize_attrs resize = {.mode = TN_RESIZE_NEAREST,
                              .coordinates = TN_COORDINATES_ASYMMETRIC,
                              .rounding = align_corners || half_pixel ? TN_ROUND_PREFER_CEIL : TN_ROUND_FLOOR};
    if (align_corners || half_pixel)
        resize.coordinates = align_corners ? TN_COORDINATES_ALIGN_CORNERS : TN_COORDINATES_HALF_PIXEL;
    tn_value *resized = read_size(op, &resize) ? tn_resize(b, x, &resize) : NULL;
    if (!resized)
        return NULL;

    const int64_t *from = x->type.shape.dims;
    tn_value *rows = nearest_positions(b, from[1], resize.size[1], align_corners, half_pixel);
    tn_value *columns = nearest_positions(b, from[2], resize.size[2], align_corners, half_pixel);
    if (resize_reads(&resize, 1, from[1], rows) && resize_reads(&resize, 2, from[2], columns))
        return resized;
    return tn_gather(b, tn_gather(b, x, columns, 2), rows, 1);
}

tn_value *tn_tflite_depth_to_space(tn_tflite_op *op)
{
    enum {
        BLOCK
    };
    return tn_depth_to_space(op->b, op->in[0], tn_flat_int(op->options, BLOCK), true, false);
}

tn_value *tn_tflite_space_to_depth(tn_tflite_op *op)
{
    enum {
        BLOCK
    };
    return tn_space_to_depth(op->b, op->in[0], tn_flat_int(op->options, BLOCK), true, false);
}

/* Reads the block's height and width, and the margins. A sequence has a width of 1. */
static bool read_blocks(const tn_tflite_op *op, tn_shape *block, tn_pad_attrs *margins)
{
    if (!tn_require_list(op->b, op->in[1], "the block shape", block))
        return false;
    bool valid = block->rank == 1 || block->rank == 2;
    if (block->rank == 1)
        block->dims[1] = 1;
    for (int i = 0; valid && i < 2; i++)
        valid = block->dims[i] >= 1 && block->dims[i] <= INT16_MAX;
    if (!valid)
        tn_reject(op->b, "the block shape %s is not valid", tn_shape_text(block).text);
    return valid && tn_tflite_require_rank(op->b, op->in[0], block->rank + 2, "the input") &&
           read_margins(op->b, op->in[2], 1, block->rank, margins);
}

static tn_value *as_image(tn_builder *b, tn_value *x, const tn_shape *block)
{
    return block->rank == 1 ? tn_unsqueeze(b, x, 2) : x;
}

static tn_value *from_image(tn_builder *b, tn_value *image, const tn_shape *block)
{
    return block->rank == 1 ? tn_squeeze(b, image, 2) : image;
}

tn_value *tn_tflite_space_to_batch(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_shape block;
    tn_pad_attrs pad = {0};
    tn_value *x = read_blocks(op, &block, &pad) ? as_image(b, tn_pad(b, op->in[0], &pad, NULL), &block) : NULL;
    if (!x)
        return NULL;
    const int64_t *dims = x->type.shape.dims;
    int64_t height = dims[1] / block.dims[0];
    int64_t width = dims[2] / block.dims[1];
    x = tn_reshape(b, x, TN_SHAPE(dims[0], height, block.dims[0], width, block.dims[1], dims[3]));
    x = tn_transpose(b, x, TN_SHAPE(2, 4, 0, 1, 3, 5));
    x = tn_reshape(b, x, TN_SHAPE(block.dims[0] * block.dims[1] * dims[0], height, width, dims[3]));
    return from_image(b, x, &block);
}

tn_value *tn_tflite_batch_to_space(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_shape block;
    tn_pad_attrs crop = {0};
    tn_value *x = read_blocks(op, &block, &crop) ? as_image(b, op->in[0], &block) : NULL;
    if (!x)
        return NULL;
    const int64_t *dims = x->type.shape.dims;
    int64_t batch = dims[0] / (block.dims[0] * block.dims[1]);
    x = tn_reshape(b, x, TN_SHAPE(block.dims[0], block.dims[1], batch, dims[1], dims[2], dims[3]));
    x = tn_transpose(b, x, TN_SHAPE(2, 3, 0, 4, 1, 5));
    x = tn_reshape(b, x, TN_SHAPE(batch, dims[1] * block.dims[0], dims[2] * block.dims[1], dims[3]));
    for (int axis = 1; axis <= block.rank; axis++) {
        crop.before[axis] = -crop.before[axis];
        crop.after[axis] = -crop.after[axis];
    }
    return tn_pad(b, from_image(b, x, &block), &crop, NULL);
}
