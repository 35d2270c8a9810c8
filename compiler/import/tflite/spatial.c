/* Padding, resizing, and moving blocks of an image into its channels or its batch. */
#include "compiler/graph/sampling.h"
#include "compiler/import/tflite/operators.h"

/* Reads a list [count, 2] of margins for the axes from `first` on. */
static bool read_margins(tn_builder *b, tn_value *list, int first, int count, tn_pad_attrs *margins)
{
    int64_t sides[TN_MAX_LISTED];
    bool valid = tn_same_shape(&list->type.shape, &TN_SHAPE(count, 2));
    if (valid && !tn_read_sizes(b, list, "the list of margins", sides))
        return false;
    for (int i = 0; valid && i < 2 * count; i++) {
        valid = sides[i] >= 0 && tn_least(sides[i]) <= INT32_MAX;
        (i % 2 ? margins->after : margins->before)[first + i / 2] = sides[i];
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
        !tn_read_shape(op->b, op->in[1], "the size", &size))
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
    int64_t corner = align_corners ? tn_size_less(1, to) : 0;
    tn_value *scale = tn_div(b, tn_size_scalar(b, TENON_FLOAT32, tn_size_sub(from, corner)),
                             tn_size_scalar(b, TENON_FLOAT32, tn_size_sub(to, corner)));
    tn_value *exact = tn_mul(b, tn_affine(b, tn_iota(b, TENON_FLOAT32, to), 1, half_pixel ? 0.5 : 0), scale);
    tn_value *whole = tn_unary(b, TN_FN_FLOOR, exact);
    if (align_corners) { /* halves round up */
        tn_value *up = tn_binary(b, TN_FN_LESS_EQUAL, tn_affine(b, whole, 1, 0.5), exact);
        whole = tn_add(b, whole, tn_cast(b, up, TENON_FLOAT32));
    }
    return tn_clamp_to_sizes(b, tn_cast(b, whole, TENON_INT32), 0, tn_size_sub(from, 1));
}

/* Whether TFLite only repeats each pixel, whatever the size of the image. Its scale must not have been rounded down. */
static bool only_repeats(int64_t from, int64_t to, bool align_corners, bool half_pixel)
{
    int64_t factor = tn_whole_factor(from, to);
    if (!factor || align_corners)
        return factor == 1 && !half_pixel;
    return half_pixel || (double)(1 / (float)factor) * (double)factor >= 1;
}

static bool resize_reads(const tn_resize_attrs *resize, int axis, int64_t from, const tn_value *positions)
{
    tn_arena arena = {0};
    tn_taps taps;
    bool same = positions && positions->data && tn_resize_taps(&arena, resize, axis, from, &taps) &&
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
    bool repeats = tn_is_open(from[1]) || tn_is_open(from[2]);
    for (int axis = 1; axis <= 2; axis++)
        repeats &= only_repeats(from[axis], resize.size[axis], align_corners, half_pixel);
    if (repeats)
        return resized;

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
    int64_t height = tn_size_div(dims[1], block.dims[0]);
    int64_t width = tn_size_div(dims[2], block.dims[1]);
    x = tn_reshape(b, x, TN_SHAPE(dims[0], height, block.dims[0], width, block.dims[1], dims[3]));
    x = tn_transpose(b, x, TN_SHAPE(2, 4, 0, 1, 3, 5));
    x = tn_reshape(b, x, TN_SHAPE(tn_size_mul(block.dims[0] * block.dims[1], dims[0]), height, width, dims[3]));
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
    int64_t batch = tn_size_div(dims[0], block.dims[0] * block.dims[1]);
    x = tn_reshape(b, x, TN_SHAPE(block.dims[0], block.dims[1], batch, dims[1], dims[2], dims[3]));
    x = tn_transpose(b, x, TN_SHAPE(2, 3, 0, 4, 1, 5));
    x = tn_reshape(b, x,
                   TN_SHAPE(batch, tn_size_mul(dims[1], block.dims[0]), tn_size_mul(dims[2], block.dims[1]), dims[3]));
    for (int axis = 1; axis <= block.rank; axis++) {
        crop.before[axis] = tn_size_sub(0, crop.before[axis]);
        crop.after[axis] = tn_size_sub(0, crop.after[axis]);
    }
    return tn_pad(b, from_image(b, x, &block), &crop, NULL);
}
