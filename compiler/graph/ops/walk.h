/* Loops over tensors, for the evaluator. Strides and offsets count elements. */
#ifndef TN_GRAPH_OPS_WALK_H
#define TN_GRAPH_OPS_WALK_H

#include "compiler/graph/type.h"

#define TN_MAX_WALKED 4

typedef struct tn_strides {
    int64_t along[TN_MAX_RANK];
} tn_strides;

/* Those of dense data of `shape`, read as a tensor of `rank` axes. An axis that is missing or of size 1 gets 0, so
 * they broadcast. */
tn_strides tn_dense_strides(const tn_shape *shape, int rank);

/* Visits a shape in row-major order, in runs that are as long as the operands' strides allow:
 *     for (tn_walk w = tn_walk_start(...); !w.done; tn_walk_next(&w))
 * Element i of a run is at offsets[k] + i * steps[k] in operand k. */
typedef struct tn_walk {
    bool done;
    int64_t length, offsets[TN_MAX_WALKED], steps[TN_MAX_WALKED];
    int operands;
    tn_shape outer; /* the axes outside a run, innermost first */
    tn_strides strides[TN_MAX_WALKED];
    int64_t position[TN_MAX_RANK];
} tn_walk;

tn_walk tn_walk_start(const tn_shape *shape, const tn_strides *strides, int operands);
void tn_walk_next(tn_walk *walk);

/* The rows of a dense tensor along one axis. Element i of a row is at tn_row_start(...) + i * step. */
typedef struct tn_rows {
    int64_t count, length, step;
} tn_rows;

tn_rows tn_rows_along(const tn_shape *shape, int axis);
int64_t tn_row_start(const tn_rows *rows, int64_t row);

/* Copies every element of `shape`, each of `size` bytes. */
void tn_copy_strided(const tn_shape *shape, size_t size, void *to, tn_strides to_strides, const void *from,
                     tn_strides from_strides);

/* Result position i along an axis reads input position sources[axis][i]. */
void tn_copy_mapped(const tn_type *result, void *to, const tn_shape *input, const void *from, int32_t *const *sources);

/* Every `step`th element from `start`. */
typedef struct tn_vector {
    const void *data;
    int64_t start, step;
} tn_vector;

/* Of two vectors of one float type. */
double tn_dot(tenon_dtype dtype, tn_vector a, tn_vector b, int64_t count);

#endif
