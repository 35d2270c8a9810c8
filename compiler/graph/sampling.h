/* Which input positions a resize or a pad reads. The evaluator and lowering both work from these tables. */
#ifndef TN_GRAPH_SAMPLING_H
#define TN_GRAPH_SAMPLING_H

#include "compiler/graph/graph.h"

/* Result position i is the sum over t < count of weights[i * count + t] * input[positions[i * count + t]]. */
typedef struct tn_taps {
    int64_t count; /* 1 for TN_RESIZE_NEAREST, whose weights are all 1 */
    int32_t *positions;
    double *weights;
} tn_taps;

/* Whether a resize leaves this axis as it is. */
bool tn_resize_keeps_axis(const tn_resize_attrs *resize, int axis, int64_t input_size);

/* How often a nearest resize repeats each cell along an axis, if that is all that it does at every size; else 0. */
int64_t tn_resize_repeats(const tn_resize_attrs *resize, int axis, int64_t input_size);

/* What the tables of a valid resize take, for all its axes. */
uint64_t tn_resize_table_bytes(const tn_resize_attrs *resize, const tn_shape *input);

/* For fixed sizes. False when memory runs out. */
bool tn_resize_taps(tn_arena *arena, const tn_resize_attrs *resize, int axis, int64_t input_size, tn_taps *taps);

/* The position in [0, size) that stands at `position`, which may lie outside; -1 where the fill value does. */
int64_t tn_pad_source(tn_pad_mode mode, int64_t position, int64_t size);

#endif
