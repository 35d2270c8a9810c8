/* The float steps over images: convolutions, windows, and chains of them. The rules of steps.h apply. */
#ifndef TN_FORMAT_IMAGE_STEPS_H
#define TN_FORMAT_IMAGE_STEPS_H

#include "runtime/format/steps.h"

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

/* What follows the sums: add the residual, if any; clamp; then PReLU if there are slopes, else the activation. */
typedef struct tn_epilogue {
    tn_pixels residual;
    float low, high;
    tn_ref slopes; /* one per channel */
    tn_call activation;
} tn_epilogue;

/* A convolution, which is a matrix product when the kernel is 1x1. Each group has its own packed weights and bias, one
 * after another; the depth runs over kernel rows, kernel columns, then input channels. */
typedef struct tn_conv_layout {
    uint32_t batch, groups, group_inputs, group_outputs;
    tn_window_axis rows, columns;
    /* If not 0, the input for this many output rows at a time is first copied to scratch memory, dense and padded.
     * Otherwise the window must stay inside the input, whose channels must be adjacent. */
    uint32_t staged_rows;
    tn_image x;
    tn_ref weights, bias;
    tn_pixels y;
} tn_conv_layout;

typedef struct tn_conv_step {
    tn_step step;
    tn_conv_layout conv;
    tn_epilogue epilogue;
} tn_conv_step;

/* A 3x3 convolution with stride 1 and one group by Winograd's method, on squares of `side` x `side` outputs. It takes
 * (side + 2)^2 products of transformed inputs and weights, one per "point", in place of 9 side^2. The weights are cut
 * into blocks of TN_WINOGRAD_COLUMNS columns, and each block has one packed matrix per point. Nothing is staged. */
#define TN_WINOGRAD_COLUMNS 64

typedef struct tn_winograd_layout {
    tn_conv_layout conv;
    uint32_t side;    /* 2 or 4; docs/architecture.md has the transforms */
    uint32_t squares; /* transformed at a time; at most TN_MAX_SQUARES */
} tn_winograd_layout;

#define TN_MAX_SQUARES 64

typedef struct tn_winograd_step {
    tn_step step;
    tn_winograd_layout winograd;
    tn_epilogue epilogue;
} tn_winograd_step;

enum {
    TN_WINDOW_DEPTHWISE,
    TN_WINDOW_MAX,
    TN_WINDOW_AVERAGE,
    TN_WINDOW_KIND_END
};

/* A window over each channel by itself. The input's channels are adjacent. Only a depthwise convolution has weights,
 * whose depth runs over kernel rows and columns, and a bias. */
typedef struct tn_window_layout {
    uint32_t kind, batch, channels;
    tn_window_axis rows, columns;
    tn_image x;
    tn_ref weights, bias;
    tn_pixels y;
} tn_window_layout;

typedef struct tn_window_step {
    tn_step step;
    tn_window_layout window;
    tn_epilogue epilogue;
} tn_window_step;

/* Convolutions and windows, float or integer, each reading the result of the one before, on one image. They run row by
 * row, and the rows between them pass through rings in scratch memory, each just tall enough for a window. The members'
 * records follow this one and count towards its size. An x or y that is a ring names no buffer, and is dense. */
#define TN_MAX_CHAIN 8

typedef struct tn_chain_step {
    tn_step step;
    uint32_t members;             /* at least 1 */
    uint32_t first_scratch_bytes; /* the first member keeps its scratch memory from row to row; a multiple of 64 */
} tn_chain_step;

#endif
