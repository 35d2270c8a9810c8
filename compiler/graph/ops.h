/* The attributes of the core operators, which op_list.h lists. They are normalised: axes are not negative and pads are
 * explicit. Shapes, pads, a slice's starts and sizes, and counts may be open; kernels, strides and steps may not. */
#ifndef TN_GRAPH_OPS_H
#define TN_GRAPH_OPS_H

#include "compiler/graph/type.h"
#include "runtime/format/functions.h"

typedef enum tn_op {
#define TN_OPERATOR(op, definition) op,
#include "compiler/graph/op_list.h"
#undef TN_OPERATOR
    TN_OP_COUNT
} tn_op;

/* A function with its parameters, which are 0 where it has none. */
typedef struct tn_elementwise_attrs {
    tn_function function;
    float alpha, beta;
} tn_elementwise_attrs;

/* Result element i along an axis is input element start + i * step. A step may be negative. */
typedef struct tn_slice_attrs {
    int64_t start[TN_MAX_RANK], step[TN_MAX_RANK], size[TN_MAX_RANK];
} tn_slice_attrs;

typedef enum tn_pad_mode {
    TN_PAD_CONSTANT,
    TN_PAD_EDGE,
    TN_PAD_REFLECT,   /* c b | a b c */
    TN_PAD_SYMMETRIC, /* b a | a b c */
    TN_PAD_WRAP
} tn_pad_mode;

typedef struct tn_pad_attrs {
    tn_pad_mode mode;
    int64_t before[TN_MAX_RANK], after[TN_MAX_RANK]; /* not negative */
} tn_pad_attrs;

#define TN_MAX_SPATIAL 3

/* A sliding window over x [batch, channels, spatial...], or [batch, spatial..., channels] with channels_last.
 * The result has the same layout, and (size + pads - dilated kernel) / stride + 1 positions along each axis. */
typedef struct tn_window {
    bool channels_last;
    int spatial; /* the number of spatial axes */
    int64_t kernel[TN_MAX_SPATIAL], stride[TN_MAX_SPATIAL], dilation[TN_MAX_SPATIAL];
    int64_t pad_before[TN_MAX_SPATIAL], pad_after[TN_MAX_SPATIAL];
} tn_window;

typedef struct tn_conv_attrs {
    tn_window window;
    int64_t groups;
} tn_conv_attrs;

/* Padding takes no part. A window with no real cell gives the type's lowest value (-infinity), or an average of 0. */
typedef enum tn_pool_kind {
    TN_POOL_MAX,
    TN_POOL_AVERAGE /* over the real cells only; pad first to count the padding */
} tn_pool_kind;

typedef struct tn_pool_attrs {
    tn_window window;
    tn_pool_kind kind;
} tn_pool_attrs;

enum {
    TN_ATTENTION_QUERIES,
    TN_ATTENTION_KEYS,
    TN_ATTENTION_VALUES,
    TN_ATTENTION_MASK,
    TN_ATTENTION_INPUT_COUNT
};

typedef struct tn_attention_attrs {
    float scale;
    bool zero_nan_weights; /* a NaN in the softmax counts as 0 */
} tn_attention_attrs;

/* Over no elements each gives its identity; a mean gives NaN, or 0 for integers. MIN and MAX also take bool. */
typedef enum tn_reduce_kind {
    TN_REDUCE_SUM,
    TN_REDUCE_MEAN,
    TN_REDUCE_PRODUCT,
    TN_REDUCE_MIN,
    TN_REDUCE_MAX
} tn_reduce_kind;

typedef enum tn_scatter_kind {
    TN_SCATTER_REPLACE,
    TN_SCATTER_ADD,
    TN_SCATTER_MUL,
    TN_SCATTER_MIN,
    TN_SCATTER_MAX
} tn_scatter_kind;

typedef enum tn_resize_mode {
    TN_RESIZE_NEAREST,
    TN_RESIZE_LINEAR,
    TN_RESIZE_CUBIC
} tn_resize_mode;

/* These and the roundings mean what they do in ONNX's Resize. */
typedef enum tn_resize_coordinates {
    TN_COORDINATES_HALF_PIXEL,
    TN_COORDINATES_HALF_PIXEL_SYMMETRIC,
    TN_COORDINATES_PYTORCH_HALF_PIXEL,
    TN_COORDINATES_TF_HALF_PIXEL_FOR_NN, /* (i + 0.5) / scale */
    TN_COORDINATES_ALIGN_CORNERS,
    TN_COORDINATES_ASYMMETRIC,
    TN_COORDINATES_CROP /* positions outside the input take its edge; mask them afterwards */
} tn_resize_coordinates;

typedef enum tn_resize_rounding {
    TN_ROUND_PREFER_FLOOR,
    TN_ROUND_PREFER_CEIL,
    TN_ROUND_FLOOR,
    TN_ROUND_CEIL
} tn_resize_rounding;

typedef struct tn_resize_attrs {
    tn_resize_mode mode;
    tn_resize_coordinates coordinates;
    tn_resize_rounding rounding;
    bool antialias, exclude_outside;
    bool coarse_weights; /* rounded to multiples of 1/256 that sum to 1: exact on integers over two linear axes */
    float cubic_coefficient;
    int64_t size[TN_MAX_RANK];                            /* of the result */
    float scale[TN_MAX_RANK];                             /* 0 means result size / input size */
    float crop_start[TN_MAX_RANK], crop_end[TN_MAX_RANK]; /* fractions of the input, for TN_COORDINATES_CROP */
} tn_resize_attrs;

/* Gates are stacked in ONNX's order: LSTM i, o, f, c; GRU z, r, h. */
typedef enum tn_cell {
    TN_CELL_SIMPLE,
    TN_CELL_GRU,
    TN_CELL_LSTM
} tn_cell;

enum {
    TN_RECURRENT_X,           /* [time, batch, in] */
    TN_RECURRENT_WEIGHTS,     /* [gates * hidden, in] */
    TN_RECURRENT_RECURRENCE,  /* [gates * hidden, hidden] */
    TN_RECURRENT_BIAS,        /* optional [gates * hidden], added to the input's product */
    TN_RECURRENT_HIDDEN_BIAS, /* optional [gates * hidden], added to the state's product */
    TN_RECURRENT_INITIAL_H,   /* optional [batch, hidden] */
    TN_RECURRENT_INITIAL_C,   /* optional [batch, hidden], LSTM only */
    TN_RECURRENT_MASK,        /* optional bool [time, batch]: where false, the state is carried over unchanged */
    TN_RECURRENT_PEEPHOLES,   /* optional [3 * hidden] in the order i, o, f; LSTM only */
    TN_RECURRENT_INPUT_COUNT
};

/* A state becomes clamp(round(state / scale), low, high) * scale, with ties to even, unless the scale is 0. */
typedef struct tn_state_rounding {
    float scale;
    int32_t low, high; /* within int16 */
} tn_state_rounding;

/* One direction of a recurrent layer, with ONNX's equations. Float. The results are the hidden state after each step
 * [time, batch, hidden], in the input's order even with `reverse`; the last hidden state [batch, hidden]; and for an
 * LSTM the last cell state. */
typedef struct tn_recurrent_attrs {
    tn_cell cell;
    bool reverse;
    bool reset_after; /* GRU: the reset gate scales the state's product, not the state */
    float gate_clip;  /* if above 0, bounds each gate's sum before its activation */
    float cell_clip;  /* if above 0, bounds the LSTM's new cell state */
    /* One-input float functions. `candidate` is a simple cell's only activation, and `output` is for the LSTM. */
    tn_elementwise_attrs gate, candidate, output;
    tn_state_rounding h_rounding, c_rounding; /* of an LSTM's new states */
    bool may_round_rows; /* the input is quantised, so rows may be rounded to 16 bits before they are multiplied */
} tn_recurrent_attrs;

enum {
    TN_SUPPRESS_BOXES,   /* float32 [batch, boxes, 4]: any two opposite corners */
    TN_SUPPRESS_SCORES,  /* float32 [batch, classes, boxes] */
    TN_SUPPRESS_MOST,    /* int64 scalar: how many to select per class */
    TN_SUPPRESS_OVERLAP, /* float32 scalar: a greater intersection over union with a selected box rules a box out */
    TN_SUPPRESS_FLOOR,   /* optional float32 scalar: a score must be greater */
    TN_SUPPRESS_INPUT_COUNT
};

/* Selects boxes for each image and class in turn, best first; of equal scores the earlier, and never a NaN. The results
 * are int64 rows of (image, class, box) [batch * classes * room, 3], with zeros after the last; their int64 count; and
 * with a sigma, the score that each row had when it was selected. */
typedef struct tn_suppress_attrs {
    int64_t room; /* per class: at least TN_SUPPRESS_MOST, or else the number of boxes */
    float sigma;  /* if above 0, a selection multiplies the other scores by exp(-overlap^2 / (2 * sigma)) */
} tn_suppress_attrs;

#define TN_BYTE_VALUES 256
#define TN_INT8_OFFSET 128 /* an int8 plus this is a uint8, whose bits differ only in the top one */
#define TN_MAX_AVERAGED (1 << 23)

/* How a real result r becomes a uint8: round(clamp(r, low - zero, high - zero)) + zero, with ties to even.
 * All three are from 0 to 255, and low <= high. */
typedef struct tn_rounding {
    int32_t zero, low, high;
} tn_rounding;

typedef struct tn_int_conv_attrs {
    tn_conv_attrs conv;
    bool transposed;
    bool real_result; /* gives the real result as float32, unrounded */
    int32_t input_zero;
    tn_rounding rounding;
} tn_int_conv_attrs;

typedef struct tn_int_binary_attrs {
    bool product;
    int32_t zeros[2];
    float multipliers[2];
    tn_rounding rounding;
} tn_int_binary_attrs;

typedef struct tn_int_average_attrs {
    tn_window window; /* INT_AVERAGE_POOL: one or two spatial axes */
    uint32_t axes;    /* INT_MEAN */
    int32_t input_zero;
    float multiplier;
    tn_rounding rounding;
} tn_int_average_attrs;

/* Blocks of `size` positions along an axis, of which the last may be shorter. */
typedef struct tn_block_attrs {
    int axis;
    int64_t size;  /* for TN_OP_DECOMPRESS, 0 if there are no blocks */
    bool is_fused; /* tn_fuse_integers has left it to the steps of its readers */
} tn_block_attrs;

#define TN_NO_SEED (-1)
#define TN_SEED_COUNT (1 << 24) /* so that ONNX can hold each as a float */

typedef struct tn_random_attrs {
    tn_shape shape; /* first, so it is attrs.shape too */
    bool normal;
    int32_t seed; /* the source's, which the stream already includes; or TN_NO_SEED */
} tn_random_attrs;
/* The most elements of a tensor that holds sizes: enough for pads. */
#define TN_MAX_LISTED (2 * TN_MAX_RANK)

/* An operator along one axis has that axis first in its struct, so that `axis` reads it too. */
typedef union tn_attrs {
    tn_elementwise_attrs elementwise;
    tenon_dtype dtype;    /* CAST */
    tn_shape shape;       /* RESHAPE, BROADCAST */
    tn_shape permutation; /* TRANSPOSE */
    int axis;             /* CONCAT, GATHER, INT_SOFTMAX */
    int64_t length;       /* IOTA, WATCH */
    int64_t sizes[TN_MAX_LISTED];
    struct {
        int64_t variable;
        bool is_capped; /* its bound is --max-length */
    } measure;
    struct {
        int index;
        int size_axis;  /* if not 0, it gives the size along axis size_axis - 1 instead, as an int64 scalar */
        tn_shape shape; /* with a rank of 0, that of the value that was carried */
    } carried;
    tn_slice_attrs slice;
    tn_pad_attrs pad;
    tn_scatter_kind scatter;
    struct {
        tn_scatter_kind kind; /* first, so it is attrs.scatter too */
        bool into_cache;      /* see tn_write_cache */
    } scattering;
    tn_conv_attrs conv; /* CONV, CONV_TRANSPOSE */
    tn_pool_attrs pool;
    tn_attention_attrs attention;
    struct {
        tn_reduce_kind kind;
        uint32_t axes; /* bit i stands for axis i */
    } reduce;
    struct {
        int axis;
        bool largest, last; /* `last` picks the last of equal values */
    } arg_reduce;
    struct {
        int axis;
        bool exclusive, reverse;
    } cumsum;
    struct {
        int axis;
        bool largest;
        int64_t k;
    } top_k;
    struct {
        int axis;
        bool log;
    } softmax;
    struct {
        int axis;
        bool center;
        float epsilon;
    } normalize;
    tn_random_attrs random;
    tn_resize_attrs resize;
    tn_recurrent_attrs recurrent;
    tn_suppress_attrs suppress;
    struct {
        tenon_dtype dtype; /* QUANTIZE only */
        const tn_quant *quant;
    } quantize;            /* QUANTIZE, RELABEL */
    tn_block_attrs blocks; /* DECOMPRESS, ROUND_BLOCKS */
    tn_int_conv_attrs int_conv;
    tn_int_binary_attrs int_binary;
    tn_int_average_attrs int_average;
} tn_attrs;

const char *tn_op_name(tn_op op);
const char *tn_function_name(tn_function function);

static inline int tn_channel_axis(const tn_window *window)
{
    return window->channels_last ? window->spatial + 1 : 1;
}

static inline int tn_first_spatial_axis(const tn_window *window)
{
    return window->channels_last ? 1 : 2;
}

#endif
