/* The steps of a program. These records and numbers are stored in bundles: add new ones, never change one.
 *
 * Every size is at least 1, strides count elements, and data is float32 unless a step has a dtype. */
#ifndef TN_FORMAT_STEPS_H
#define TN_FORMAT_STEPS_H

#include "runtime/format/bundle.h"

enum {
    TN_STEP_COPY = 1,
    TN_STEP_MAP = 2,
    TN_STEP_SCALAR_MAP = 3,
    TN_STEP_CONV = 4,
    TN_STEP_WINDOW = 5,
    TN_STEP_MATMUL = 6,
    TN_STEP_REDUCE = 7,
    TN_STEP_SCAN = 8,
    TN_STEP_TOP_K = 9,
    TN_STEP_SOFTMAX = 10,
    TN_STEP_NORMALIZE = 11,
    TN_STEP_GATHER = 12,
    TN_STEP_SCATTER = 13,
    TN_STEP_RESAMPLE = 14,
    TN_STEP_RECURRENT = 15,
    /* These are in integer_steps.h. */
    TN_STEP_BYTE_MAP = 16,
    TN_STEP_INT_CONV = 17,
    TN_STEP_INT_WINDOW = 18,
    TN_STEP_INT_SOFTMAX = 19,
    TN_STEP_INT_WINOGRAD = 20,
    /* These are below. */
    TN_STEP_WINOGRAD = 21,
    TN_STEP_CHAIN = 22,
    TN_STEP_ATTENTION = 23,
    /* These are in flow_steps.h. */
    TN_STEP_LOOP = 24,
    TN_STEP_SKIP = 25,
    TN_STEP_REPEAT = 26,
    /* This is below. */
    TN_STEP_SERIAL = 27,
    /* These are in detection_steps.h. */
    TN_STEP_SUPPRESS = 28,
    TN_STEP_TRIM = 29
};

typedef struct tn_step {
    uint16_t kind;
    uint16_t bytes; /* of the whole record */
    uint32_t layer; /* a name */
} tn_step;

/* Elementwise functions, with the meanings given in compiler/graph/ops.h. Each block of 32 is one family. */
enum {
    /* One operand, with a vector kernel. */
    TN_F_IDENTITY = 0, /* in a scalar map, converts between types */
    TN_F_NEG,
    TN_F_ABS,
    TN_F_SQRT,
    TN_F_EXP,
    TN_F_TANH,
    TN_F_ERF,
    TN_F_SIGMOID,
    TN_F_SOFTSIGN,
    TN_F_CLAMP,
    TN_F_LEAKY_RELU,
    TN_F_ELU,
    TN_F_HARD_SIGMOID,
    TN_F_HARD_SWISH,
    TN_F_SILU,
    TN_F_GELU,
    TN_F_GELU_TANH,
    TN_F_SOFTPLUS,
    TN_F_VECTOR_UNARY_END,
    /* Two operands, with a vector kernel. */
    TN_F_ADD = 32,
    TN_F_SUB,
    TN_F_MUL,
    TN_F_DIV,
    TN_F_MIN,
    TN_F_MAX,
    TN_F_PRELU,
    TN_F_VECTOR_BINARY_END,
    /* One operand. */
    TN_F_SIGN = 64,
    TN_F_FLOOR,
    TN_F_CEIL,
    TN_F_ROUND,
    TN_F_LOG,
    TN_F_SIN,
    TN_F_COS,
    TN_F_TAN,
    TN_F_ASIN,
    TN_F_ACOS,
    TN_F_ATAN,
    TN_F_SINH,
    TN_F_COSH,
    TN_F_ASINH,
    TN_F_ACOSH,
    TN_F_ATANH,
    TN_F_NOT,
    TN_F_UNARY_END,
    /* Two operands. */
    TN_F_POW = 96,
    TN_F_FLOOR_MOD,
    TN_F_TRUNC_MOD,
    TN_F_AND,
    TN_F_OR,
    TN_F_XOR,
    TN_F_SHIFT_LEFT,
    TN_F_SHIFT_RIGHT,
    TN_F_EQUAL,
    TN_F_LESS,
    TN_F_LESS_EQUAL,
    TN_F_BINARY_END,
    /* Three operands. */
    TN_F_SELECT = 128
};

/* The number of operands, or 0 if there is no such function. */
static inline int tn_operand_count(uint32_t function)
{
    if (function < TN_F_VECTOR_UNARY_END || (function >= TN_F_SIGN && function < TN_F_UNARY_END))
        return 1;
    if ((function >= TN_F_ADD && function < TN_F_VECTOR_BINARY_END) ||
        (function >= TN_F_POW && function < TN_F_BINARY_END))
        return 2;
    return function == TN_F_SELECT ? 3 : 0;
}

typedef struct tn_call {
    uint32_t function;
    float alpha, beta;
} tn_call;

/* ---- Steps over strided arrays ---- */

typedef struct tn_extent {
    uint32_t rank; /* at least 2 */
    uint32_t dims[TENON_MAX_RANK];
} tn_extent;

/* `first` is element [0, 0, ...]. Strides may be 0 or negative. */
typedef struct tn_operand {
    tn_ref first;
    int32_t strides[TENON_MAX_RANK];
} tn_operand;

typedef struct tn_copy_step {
    tn_step step;
    uint32_t element_bytes; /* 1, 2, 4 or 8 */
    tn_extent extent;
    tn_operand operands[2]; /* to, from */
} tn_copy_step;

/* y = activation(function(a, b)), or activation(a) if b is absent. The last strides are 1, or 0 for one of a and b. */
typedef struct tn_map_step {
    tn_step step;
    uint32_t function;
    tn_call activation;
    tn_extent extent;
    tn_operand operands[3]; /* y, a, b */
} tn_map_step;

/* Any function on any type, one element at a time. A selection's first input is bool. */
typedef struct tn_scalar_map_step {
    tn_step step;
    tn_call call;
    uint32_t input_dtype, result_dtype;
    tn_extent extent;
    tn_operand operands[4]; /* the result, then the inputs */
} tn_scalar_map_step;

/* y = a b for each position of `extent`, whose last two sizes are y's rows and columns. The operands' last two
 * strides are those of their own rows and columns; for a and y the last is 1. */
typedef struct tn_matmul_step {
    tn_step step;
    uint32_t dtype, depth;
    tn_extent extent;
    tn_operand operands[3]; /* y, a, b */
} tn_matmul_step;

/* y = softmax(queries (keys * scale) + mask) values, for each position of `extent`, with strides as in a matmul. Those
 * of y, the queries and the mask end in 1. */
typedef struct tn_attention_step {
    tn_step step;
    uint32_t depth, keys;
    float scale;
    tn_extent extent;
    tn_operand operands[5]; /* y, queries [rows, depth], keys [depth, keys], values [keys, columns], a mask or none */
} tn_attention_step;

/* ---- Steps over images ---- */

/* Weights for `columns` outputs of `depth` inputs each are packed as [ceil(columns / 16)][depth][16], and a bias as
 * [ceil(columns / 16) * 16], with zeros in the spare places. Every instruction set reads this one layout. */
#define TN_PANEL 16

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

/* Runs the record that follows, which counts towards its size, on one thread and with its scratch memory in a buffer.
 * The order of its reads and writes is then known, so its result may overwrite input that it has finished with. That
 * record is of any kind but this one and those of flow_steps.h. */
typedef struct tn_serial_step {
    tn_step step;
    tn_ref scratch; /* overlaps none of the operands; absent if none is needed */
} tn_serial_step;

/* The step that does the work: the one in a serial step, or else the step itself. */
static inline const tn_step *tn_working_step(const tn_step *step)
{
    return step->kind == TN_STEP_SERIAL ? (const tn_step *)((const tn_serial_step *)step + 1) : step;
}

/* ---- Steps along the middle axis of a dense [outer, size, inner] ---- */

typedef struct tn_lines {
    uint32_t outer, size, inner;
} tn_lines;

enum {
    TN_FOLD_SUM,
    TN_FOLD_MEAN,
    TN_FOLD_MIN,
    TN_FOLD_MAX,
    TN_FOLD_PRODUCT,
    TN_FOLD_END
};

/* y is [outer, inner]. Any kind but a product. */
typedef struct tn_reduce_step {
    tn_step step;
    uint32_t kind;
    tn_lines lines;
    tn_ref x, y;
} tn_reduce_step;

enum {
    TN_SCAN_RUNNING = 1,
    TN_SCAN_EXCLUSIVE = 2,
    TN_SCAN_REVERSE = 4,
    TN_SCAN_FLAGS_END = 8
};

/* A fold on any type. y is [outer, inner], or with TN_SCAN_RUNNING has every partial result. */
typedef struct tn_scan_step {
    tn_step step;
    uint32_t kind, flags, dtype;
    tn_lines lines;
    tn_ref x, y;
} tn_scan_step;

enum {
    TN_TOP_LARGEST = 1,
    TN_TOP_LAST_FIRST = 2,
    TN_TOP_NAN_FIRST = 4,
    TN_TOP_FLAGS_END = 8
};

/* The k best, best first, as [outer, k, inner]. The indices are int64, and the values may be absent. */
typedef struct tn_top_k_step {
    tn_step step;
    uint32_t k, flags, dtype;
    tn_lines lines;
    tn_ref x, values, indices;
} tn_top_k_step;

typedef struct tn_softmax_step {
    tn_step step;
    uint32_t rows, size, log;
    tn_ref x, y;
} tn_softmax_step;

typedef struct tn_normalize_step {
    tn_step step;
    uint32_t rows, size, center;
    float epsilon;
    tn_ref x, y;
    tn_ref scale, bias; /* either may be absent */
} tn_normalize_step;

/* y is [outer, result_size, inner]: position i sums weights[i][t] * x[positions[i][t]] over the taps t. */
typedef struct tn_resample_step {
    tn_step step;
    tn_lines lines;
    uint32_t result_size, taps;
    tn_ref x, y;
    tn_ref positions; /* uint32 */
    tn_ref weights;
} tn_resample_step;

/* `count` rows of `depth` indices, each row picking one position among `sizes`. Negative ones count from the end. */
typedef struct tn_indices {
    tn_ref first;
    uint32_t dtype; /* int32 or int64 */
    uint32_t count, depth;
    uint32_t sizes[TENON_MAX_RANK];
} tn_indices;

/* x is [outer, sizes..., block] and y is [outer, count, block]. */
typedef struct tn_gather_step {
    tn_step step;
    uint32_t outer, block_bytes;
    tn_indices indices;
    tn_ref x, y;
} tn_gather_step;

/* Updates y [sizes..., block] in place from `updates` [count, block]. TN_F_IDENTITY replaces. */
typedef struct tn_scatter_step {
    tn_step step;
    uint32_t function, dtype, block;
    tn_indices indices;
    tn_ref updates, y;
} tn_scatter_step;

/* ---- Recurrent layers ---- */

enum {
    TN_RECUR_SIMPLE,
    TN_RECUR_GRU,
    TN_RECUR_GRU_RESET_AFTER,
    TN_RECUR_LSTM,
    TN_RECUR_END
};

/* Gates are stacked as i, o, f, c for an LSTM, and as z, r, h for a GRU. */
typedef struct tn_recurrent_step {
    tn_step step;
    uint32_t cell, time, batch, hidden, reverse;
    float gate_clip, cell_clip; /* infinite for none */
    tn_call gate, candidate, output;
    tn_ref sums;                              /* [time, batch, gates * hidden]: the input's product, with its bias */
    tn_ref weights, bias;                     /* packed, for the state's product. For a GRU, only z and r */
    tn_ref candidate_weights, candidate_bias; /* the same for a GRU's h */
    tn_ref peepholes;                         /* [3 * hidden], or absent */
    tn_ref mask;                              /* bool [time, batch], or absent */
    tn_ref h, c;                              /* [batch, hidden], updated in place; c is an LSTM's */
    tn_ref y;                                 /* [time, batch, hidden] */
} tn_recurrent_step;

#endif
