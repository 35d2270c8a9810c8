/* The product step and the window step, which share one record. The rules of steps.h apply. */
#ifndef TN_FORMAT_IMAGE_STEPS_H
#define TN_FORMAT_IMAGE_STEPS_H

#include "runtime/format/steps.h"

/* The layouts of weights. A panel interleaves TN_PANEL filters, one 32-bit word of each at a time, so it is
 * [depth][TN_PANEL] words. Zeros pad the last panel, and each group of a grouped convolution starts a new one. Biases
 * and multipliers are always panels with a depth of 1. Every CPU can run every layout. */
enum {
    TN_LAYOUT_NONE,
    /* A word is a float, or a group of four int8. In a product, the depth goes over kernel rows, kernel columns and
     * input channels, and each run (see tn_run_taps) is padded to whole words. In a float window it goes over kernel
     * rows and columns.
     *
     * In an 8-bit window, a word holds four kernel rows of one column, and each weight is the sum of `pieces` int8. The
     * depth goes over the groups of four rows, then the pieces, then the columns.
     *
     * A product of int16 has each word's weights in the order 0, 2, 1, 3. A float16 takes the place of a word. A word
     * of int4 is two words of int8 with 8 added, the first in the low half of each byte. */
    TN_LAYOUT_PANELS,
    /* The same, but the two weights in each half of a word add up to at most TN_PAIR_BOUND in magnitude, so that x86
     * can add their products in 16 bits. If a bundle breaks that promise, results are wrong but memory is safe. */
    TN_LAYOUT_SMALL_PAIRS,
    /* One filter after another, unpadded, for a layer so narrow that a panel would be largely zeros. One group. */
    TN_LAYOUT_ROWS,
    /* A 3x3 kernel with stride 1 and one group, transformed for Winograd's method on tiles of 2x2 or 4x4 outputs.
     * Each block of TN_WINOGRAD_COLUMNS filters has panels for each of the (side + 2)^2 points in turn. A word is a
     * float or two int16. */
    TN_LAYOUT_WINOGRAD_2,
    TN_LAYOUT_WINOGRAD_4,
    /* Like TN_LAYOUT_SMALL_PAIRS, for a product, but x86 can add four products. A quad is the same half of an even word
     * and of the next. Its positive weights add up to at most TN_PAIR_BOUND in magnitude, and so do its negative ones.
     */
    TN_LAYOUT_SMALL_QUADS
};

/* An 8-bit dot product instruction multiplies and sums a group of this many bytes in each 32-bit lane. */
#define TN_DOT_BYTES 4

#define TN_PAIR_BOUND 128
#define TN_MAX_WEIGHT_PIECES 3
#define TN_WINOGRAD_COLUMNS 64
#define TN_MAX_WINOGRAD_TILES 64

/* Winograd's method centres bytes on 128. Its transforms give 576 times each sum, modulo 2^32, so the result is exact
 * while a filter's magnitudes add up to less than the bound. */
#define TN_WINOGRAD_CENTER 128
#define TN_WINOGRAD_WEIGHT_BOUND (0x1p25 / TN_WINOGRAD_CENTER)

/* Dynamic rounding takes a row in blocks, which for int4 weights are multiples of this. */
#define TN_NIBBLE_BLOCK 32
#define TN_LEAST_BLOCK_MAGNITUDE 1e-30F /* a block that is smaller is scaled as if it were not */

/* How many products of an int16 and an int8 may be added to a number below 2^16 in int32. */
#define TN_MOST_SHORT_TERMS 508

/* Three number formats and a layout, which together choose a kernel. */
typedef struct tn_formats {
    uint8_t input, weights, result, layout;
} tn_formats;

typedef struct tn_window_axis {
    uint32_t input, output, kernel, stride, dilation, pad;
} tn_window_axis;

/* [batch, height, width, channels] */
typedef struct tn_image {
    tn_ref first;
    int32_t strides[4];
} tn_image;

/* One row of adjacent channels per output pixel, in the order batch, height, width. */
typedef struct tn_pixels {
    tn_ref first;
    uint32_t stride;
} tn_pixels;

/* y = call(y, operand), in the result's format. With a stride of 0, the operand has one number per channel. If the last
 * operation quantises, all those before it work on float32, in a strip of scratch memory. */
typedef struct tn_operation {
    tn_call call;
    tn_pixels operand;
} tn_operation;

#define TN_MAX_EPILOGUE 4

/* A product is a convolution, and so a matrix product when its kernel is 1x1. A window step is a depthwise convolution
 * or a pool. It treats each channel by itself, so it has one group per channel, and its input's channels must be
 * adjacent. */
typedef struct tn_image_step {
    tn_step step;
    tn_formats formats;
    uint8_t fold;        /* TN_FOLD_SUM with weights, or a pool's TN_FOLD_MAX or TN_FOLD_MEAN */
    uint8_t pieces;      /* for an 8-bit window's weights */
    uint16_t input_zero; /* what padding is read as. The int32 bias already holds what that contributes */
    uint32_t batch, groups, group_inputs, group_outputs;
    tn_window_axis rows, columns;
    /* For a product, how many output rows' input is copied to scratch memory at a time, dense and padded; 0 if it is
     * read in place. For Winograd's method, how many tiles are transformed at a time. */
    uint32_t band;
    tn_image x;
    tn_ref weights, bias;  /* the bias is int32 for 8-bit input, and otherwise float32 */
    tn_ref multipliers;    /* for integer weights: the real result is the sum times this */
    tn_ref weight_offsets; /* optional for an 8-bit product in panels: an int32 to add to each of a filter's weights */
    /* With other input, those two are the scales and the zeros of tn_compact_weights. */
    uint32_t block;                        /* how many of a filter's weights share a scale; 0 for all */
    uint32_t input_block;                  /* how many of a row's inputs do, with TN_FORMAT_DYNAMIC */
    uint16_t strip_pixels, strip_channels; /* how many go through scratch memory at a time, if any do */
    float multiplier;    /* an integer pool's real result is (sum of x - input_zero) * (multiplier / count) */
    tn_byte_range range; /* how a real result becomes a byte; a maximum is not rounded */
    tn_pixels y;
    tn_operation epilogue[TN_MAX_EPILOGUE]; /* applied in order, while the results are in the cache */
} tn_image_step;

typedef tn_image_step tn_product_step, tn_window_step;

/* Holds products and windows on the same images, each reading the result of the one before. They run row by row, and
 * the rows between them pass through rings in scratch memory, each just tall enough for a window. An x or y that is a
 * ring names no buffer, and is dense. */
typedef struct tn_chain_step {
    tn_step step;
} tn_chain_step;

#define TN_MAX_CHAIN 8

/* ---- The rules that the compiler follows and the loader checks ---- */

/* How many cells, padding included, the windows at `outputs` adjacent positions span. */
static inline uint64_t tn_window_span(const tn_window_axis *axis, uint64_t outputs)
{
    return tn_times(outputs - 1, axis->stride) + tn_times(axis->kernel - 1, axis->dilation) + 1;
}

static inline bool tn_stays_inside(const tn_window_axis *axis)
{
    return !axis->pad && tn_window_span(axis, axis->output) <= axis->input;
}

/* Each run (see below) is padded to a multiple of this many weights. */
static inline uint32_t tn_run_unit(const tn_formats *f)
{
    if (f->weights == TN_FORMAT_INT4 && f->input != TN_FORMAT_UINT8)
        return f->input == TN_FORMAT_DYNAMIC ? TN_NIBBLE_BLOCK : 2 * TN_DOT_BYTES;
    return tn_format_bytes(f->weights) > 1 || f->layout == TN_LAYOUT_ROWS ? 1 : TN_DOT_BYTES;
}

/* Integers are read to the end of that padding. */
static inline bool tn_can_read_in_place(const tn_product_step *s)
{
    return tn_stays_inside(&s->rows) && tn_stays_inside(&s->columns) && s->x.strides[3] == 1 &&
           (tn_format_bytes(s->formats.input) == sizeof(float) || s->group_inputs % tn_run_unit(&s->formats) == 0);
}

/* Whether the kernel gives float32, which the epilogue then quantises. */
static inline bool tn_rounds_last(const tn_image_step *s)
{
    uint32_t last = s->step.count ? s->epilogue[s->step.count - 1].call.function : 0;
    return last == TN_BYTES_QUANTIZE || last == TN_BYTES_SCALE || last == TN_SHORTS_QUANTIZE;
}

/* 8-bit kernels take int8 weights, so int4 ones are widened for a strip of channels at a time. */
static inline bool tn_widens_weights(const tn_image_step *s)
{
    return s->formats.input == TN_FORMAT_UINT8 && s->formats.weights == TN_FORMAT_INT4;
}

static inline bool tn_uses_strips(const tn_image_step *s)
{
    return tn_rounds_last(s) || tn_widens_weights(s) || s->formats.input == TN_FORMAT_DYNAMIC;
}

/* A run is a part of a window that is read as adjacent elements. Returns its number of taps: a whole kernel row in a
 * staged band without dilation, and otherwise one. */
static inline uint32_t tn_run_taps(const tn_product_step *s)
{
    return s->band && s->columns.dilation == 1 ? s->columns.kernel : 1;
}

/* 0 for a layout that is not Winograd's. */
static inline uint32_t tn_winograd_side(const tn_image_step *s)
{
    return s->formats.layout == TN_LAYOUT_WINOGRAD_2 ? 2 : (s->formats.layout == TN_LAYOUT_WINOGRAD_4 ? 4 : 0);
}

static inline bool tn_suits_winograd(const tn_product_step *s)
{
    return s->rows.kernel == 3 && s->columns.kernel == 3 && s->rows.stride == 1 && s->columns.stride == 1 &&
           s->rows.dilation == 1 && s->columns.dilation == 1 && s->groups == 1 && s->x.strides[3] == 1;
}

/* The bytes of one filter's weights. */
static inline uint64_t tn_filter_bytes(const tn_image_step *s)
{
    uint64_t size = tn_format_bytes(s->formats.weights), tap_bytes = s->group_inputs * size, side = tn_winograd_side(s);
    if (side)
        return (side + 2) * (side + 2) * tn_round_up(tap_bytes, TN_DOT_BYTES);
    if (s->step.kind == TN_STEP_WINDOW && size == 1)
        return tn_times(tn_round_up(s->rows.kernel, TN_DOT_BYTES) * s->pieces, s->columns.kernel);
    uint64_t runs = (uint64_t)s->rows.kernel * (tn_run_taps(s) > 1 ? 1 : s->columns.kernel),
             run = tn_round_up(tn_times(tn_run_taps(s), s->group_inputs), tn_run_unit(&s->formats));
    uint64_t bytes = tn_times(tn_times(runs, run), size);
    return s->formats.weights == TN_FORMAT_INT4 ? tn_round_up(bytes / 2, TN_DOT_BYTES) : bytes;
}

/* How many scales one filter has. */
static inline uint64_t tn_filter_blocks(const tn_image_step *s)
{
    uint64_t taps = (uint64_t)s->rows.kernel * s->columns.kernel;
    return s->block ? tn_times(taps, ((uint64_t)s->group_inputs + s->block - 1) / s->block) : 1;
}

/* The number of filters, with those that pad the panels. */
static inline uint64_t tn_panel_places(const tn_image_step *s)
{
    return s->step.kind == TN_STEP_WINDOW ? tn_round_up(s->groups, TN_PANEL)
                                          : tn_times(s->groups, tn_round_up(s->group_outputs, TN_PANEL));
}

static inline uint64_t tn_weight_bytes(const tn_image_step *s)
{
    return tn_times(s->formats.layout == TN_LAYOUT_ROWS ? s->group_outputs : tn_panel_places(s), tn_filter_bytes(s));
}

/* Whether a step can be a member of a chain. */
static inline bool tn_can_chain(const tn_image_step *s)
{
    return (s->step.kind == TN_STEP_PRODUCT || s->step.kind == TN_STEP_WINDOW) && !tn_winograd_side(s);
}

static inline bool tn_reads_dense_images(const tn_image_step *s)
{
    int64_t row = (int64_t)s->columns.input * s->x.strides[2];
    return s->x.strides[1] == row && (s->batch == 1 || s->x.strides[0] == (int64_t)s->rows.input * s->x.strides[1]);
}

/* Whether `reader` takes all of `writer`'s result, as dense pixels. */
static inline bool tn_members_fit(const tn_image_step *writer, const tn_image_step *reader)
{
    return reader->batch == writer->batch && reader->rows.input == writer->rows.output &&
           reader->columns.input == writer->columns.output &&
           tn_format_bytes(reader->formats.input) == tn_format_bytes(writer->formats.result) &&
           (uint64_t)reader->groups * reader->group_inputs == writer->y.stride &&
           reader->x.strides[2] == (int64_t)writer->y.stride && reader->x.strides[3] == 1;
}

#endif
