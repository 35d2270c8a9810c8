/* The steps of a program. Bundles store these records and numbers, so a change needs a migration.
 *
 * Every size is at least 1, strides count elements, and data is float32 unless a step gives a type. */
#ifndef TN_FORMAT_STEPS_H
#define TN_FORMAT_STEPS_H

#include "runtime/format/bundle.h"
#include "runtime/format/functions.h"

/* X(KIND, number, name), whose record is tn_NAME_step: here, or in image_steps.h, flow_steps.h or size_steps.h. */
#define TN_STEP_KINDS(X)                                                                                               \
    X(COPY, 1, copy)                                                                                                   \
    X(MAP, 2, map)                                                                                                     \
    X(SCALAR_MAP, 3, scalar_map)                                                                                       \
    X(PRODUCT, 4, product)                                                                                             \
    X(WINDOW, 5, window)                                                                                               \
    X(MATMUL, 6, matmul)                                                                                               \
    X(REDUCE, 7, reduce)                                                                                               \
    X(SCAN, 8, scan)                                                                                                   \
    X(TOP_K, 9, top_k)                                                                                                 \
    X(SOFTMAX, 10, softmax)                                                                                            \
    X(NORMALIZE, 11, normalize)                                                                                        \
    X(GATHER, 12, gather)                                                                                              \
    X(SCATTER, 13, scatter)                                                                                            \
    X(RESAMPLE, 14, resample)                                                                                          \
    X(RECURRENT, 15, recurrent)                                                                                        \
    X(RANDOM, 40, random)                                                                                              \
    X(CHAIN, 22, chain)                                                                                                \
    X(ATTENTION, 23, attention)                                                                                        \
    X(LOOP, 24, loop)                                                                                                  \
    X(SKIP, 25, skip)                                                                                                  \
    X(REPEAT, 26, repeat)                                                                                              \
    X(SERIAL, 27, serial)                                                                                              \
    X(SUPPRESS, 28, suppress)                                                                                          \
    X(TRIM, 29, trim)                                                                                                  \
    X(SIZES, 31, sizes)                                                                                                \
    X(OPEN, 32, open)                                                                                                  \
    X(QUANTIZED_MAP, 33, quantized_map)                                                                                \
    X(WATCH, 34, watch)

#define TN_NUMBER_STEP(KIND, number, name) TN_STEP_##KIND = (number),
enum {
    TN_STEP_KINDS(TN_NUMBER_STEP)
};

/* A record may end in a list: an epilogue, or the records of the steps that it holds. Only `count` items are stored. */
typedef struct tn_step {
    uint8_t kind, count;
    uint16_t bytes; /* of the whole record */
    uint32_t layer; /* a name */
} tn_step;

/* Holds one step, and runs it on one thread with its scratch memory in a buffer. The order of its reads and writes is
 * then known, so its result may overwrite input that it has finished with. The step that it holds cannot be a jump, a
 * sizes step, an open step or another serial step. */
typedef struct tn_serial_step {
    tn_step step;
    tn_ref scratch; /* overlaps none of the operands; absent if none is needed */
} tn_serial_step;

/* Number formats, of activations and of weights. */
enum {
    TN_FORMAT_NONE,
    TN_FORMAT_FLOAT32,
    TN_FORMAT_UINT8,
    TN_FORMAT_INT8,
    TN_FORMAT_INT16,
    TN_FORMAT_INT4,
    TN_FORMAT_FLOAT16,
    TN_FORMAT_DYNAMIC /* float32, which a product rounds to int8 with a scale for each block of a row */
};

/* Of one number. TN_FORMAT_INT4 counts as one byte. */
static inline size_t tn_format_bytes(uint32_t format)
{
    if (format == TN_FORMAT_FLOAT32 || format == TN_FORMAT_DYNAMIC)
        return sizeof(float);
    return format == TN_FORMAT_INT16 || format == TN_FORMAT_FLOAT16 ? 2 : 1;
}

/* The filters in a panel of weights; see image_steps.h. */
#define TN_PANEL 16

/* Weights in panels, with what integers among them stand for: (integer - zero) * scale. The scales are float32 and the
 * zeros uint8, both in panels, with one for each filter or for each block of its weights. A zero is stored with 128
 * added, and without any they are 0. */
typedef struct tn_compact_weights {
    tn_ref weights, scales, zeros;
} tn_compact_weights;

/* ---- Steps over strided arrays ---- */

/* The shape that a step iterates over. Each operand has its own strides for it. */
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

/* Computes nothing. Calibration looks at the operand when a run comes here; no bundle that is saved has such a step. */
typedef struct tn_watch_step {
    tn_step step;
    uint32_t index;
    tn_extent extent;
    tn_operand operands[1];
} tn_watch_step;

/* y = call(a, b), for a vector function or a function of bytes. The last strides are 1, or 0 for one of a and b. */
typedef struct tn_map_step {
    tn_step step;
    tn_call call;
    tn_extent extent;
    tn_operand operands[3]; /* y, a, b */
    tn_call epilogue[1];    /* an optional activation of float results */
} tn_map_step;

/* The same for a vector function whose operands or result are quantised, so that none need be stored as float32. Each
 * conversion quantises or dequantises, or is the identity. */
typedef struct tn_quantized_map_step {
    tn_step step;
    tn_call call, conversions[3]; /* of y, a and b */
    tn_extent extent;
    tn_operand operands[3];
} tn_quantized_map_step;

/* Any function on any type, with any strides. A selection's first input is bool. */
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
    uint32_t zero_nan_weights; /* 1 if a NaN in the softmax counts as 0 */
} tn_attention_step;

/* ---- Steps along the middle axis of a dense [outer, size, inner] ---- */

typedef struct tn_lines {
    uint32_t outer, size, inner;
} tn_lines;

enum {
    /* A fold is a reduction. These say how it combines elements. */
    TN_FOLD_SUM,
    TN_FOLD_MEAN,
    TN_FOLD_MIN,
    TN_FOLD_MAX,
    TN_FOLD_PRODUCT,
    TN_FOLD_END
};

/* y is [outer, inner]. The kind is any fold but TN_FOLD_PRODUCT. */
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

/* On bytes, y = p * (1 / sum of p) along each row, where p = powers[largest x - x]. */
typedef struct tn_softmax_step {
    tn_step step;
    uint32_t input_format, rows, size, log;
    tn_ref x, y;
    tn_ref powers; /* 256 uint32, for bytes */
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
    /* If not TN_FORMAT_NONE, x is [sizes..., block] in this format, packed as a product's filters. `outer` is then 1,
     * and y is float32. */
    uint32_t panel_format;
    uint32_t scale_block; /* how many of a row's integers share a scale; 0 for all */
    tn_ref scales, zeros; /* as in tn_compact_weights */
} tn_gather_step;

/* Updates y [sizes..., block] in place from `updates` [count, block]. TN_FN_IDENTITY replaces. */
typedef struct tn_scatter_step {
    tn_step step;
    uint32_t function, dtype, block;
    tn_indices indices;
    tn_ref updates, y;
} tn_scatter_step;

/* ---- Random numbers ---- */

/* Advances `position`, and fills y with numbers that depend only on that and on `stream`. Both are a uint64. */
typedef struct tn_random_step {
    tn_step step;
    uint32_t normal, count; /* without `normal`, they are uniform in [0, 1) */
    tn_ref stream, position, y;
} tn_random_step;

/* ---- Recurrent layers ---- */

enum {
    TN_RECUR_SIMPLE,
    TN_RECUR_GRU,
    TN_RECUR_GRU_RESET_AFTER,
    TN_RECUR_LSTM,
    TN_RECUR_END
};

/* The numbers n * scale, for whole n from `low` to `high`. A scale of 0 stands for all floats. */
typedef struct tn_levels {
    float scale;
    int16_t low, high;
} tn_levels;

/* What a recurrent step with compact weights has besides. It takes the input's product too, one time step at a time, so
 * its `sums` are the input [time, batch, inputs]. A quantised input or result lies on its levels, and a uint8 counts
 * from the lowest of them. */
typedef struct tn_compact_recurrence {
    uint8_t input_format, result_format, weight_format;
    /* TN_FORMAT_FLOAT32, or TN_FORMAT_INT16 to multiply integers: the levels, or a row over its largest magnitude. */
    uint8_t product_format;
    uint32_t inputs;
    tn_levels input_levels, h_levels, c_levels; /* each new state is rounded to its own */
    tn_compact_weights input;
    tn_ref input_bias;
    tn_ref scales, zeros, candidate_scales, candidate_zeros; /* of the step's own weights */
} tn_compact_recurrence;

/* Gates are stacked as i, o, f, c for an LSTM, and as z, r, h for a GRU. */
typedef struct tn_recurrent_step {
    tn_step step;
    uint32_t cell, time, batch, hidden, reverse;
    float gate_clip, cell_clip; /* infinite for none */
    tn_call gate, candidate, output;
    tn_ref sums;                              /* [time, batch, gates * hidden]: the input's product, with its bias */
    tn_ref weights, bias;                     /* in panels, for the state's product. For a GRU, only z and r */
    tn_ref candidate_weights, candidate_bias; /* the same for a GRU's h */
    tn_ref peepholes;                         /* [3 * hidden], or absent */
    tn_ref mask;                              /* bool [time, batch], or absent */
    tn_ref h, c;                              /* [batch, hidden], updated in place; c is an LSTM's */
    tn_ref y;                                 /* [time, batch, hidden] */
    tn_compact_recurrence compact[1];         /* optional */
} tn_recurrent_step;

/* ---- Steps whose results are filled as far as a count, and hold zeros after that ---- */

/* Non-maximum suppression, as compiler/graph/ops.h defines it. `floor` and `final_scores` may be absent. */
typedef struct tn_suppress_step {
    tn_step step;
    uint32_t batch, classes, box_count, room;
    float sigma;
    tn_ref boxes, scores;
    tn_ref most, overlap, floor; /* one number each; the first is int64 */
    tn_ref rows, count;          /* int64 */
    tn_ref final_scores;
} tn_suppress_step;

/* Copies the first `count`, an int64, of each line, with no gaps between them. `inner` counts bytes. */
typedef struct tn_trim_step {
    tn_step step;
    tn_lines lines;
    tn_ref x, count, y;
} tn_trim_step;

#endif
