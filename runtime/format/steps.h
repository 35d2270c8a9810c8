/* The steps of a program. These records and numbers are stored in bundles: add new ones, never change one.
 *
 * Every size is at least 1, strides count elements, and data is float32 unless a step has a dtype. */
#ifndef TN_FORMAT_STEPS_H
#define TN_FORMAT_STEPS_H

#include "runtime/format/bundle.h"
#include "runtime/format/functions.h"

/* Records that are not below are in image_steps.h, integer_steps.h, flow_steps.h and detection_steps.h. */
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
    TN_STEP_BYTE_MAP = 16,
    TN_STEP_INT_CONV = 17,
    TN_STEP_INT_WINDOW = 18,
    TN_STEP_INT_SOFTMAX = 19,
    TN_STEP_INT_WINOGRAD = 20,
    TN_STEP_WINOGRAD = 21,
    TN_STEP_CHAIN = 22,
    TN_STEP_ATTENTION = 23,
    TN_STEP_LOOP = 24,
    TN_STEP_SKIP = 25,
    TN_STEP_REPEAT = 26,
    TN_STEP_SERIAL = 27,
    TN_STEP_SUPPRESS = 28,
    TN_STEP_TRIM = 29,
    TN_STEP_INT_DENSE = 30
};

typedef struct tn_step {
    uint16_t kind;
    uint16_t bytes; /* of the whole record */
    uint32_t layer; /* a name */
} tn_step;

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

/* Weights for `columns` outputs of `depth` inputs each are packed as [ceil(columns / 16)][depth][16], and a bias as
 * [ceil(columns / 16) * 16], with zeros in the spare places. Every instruction set reads this one layout. */
#define TN_PANEL 16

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
