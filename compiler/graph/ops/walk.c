#include "compiler/graph/ops/walk.h"

#include <stdlib.h>
#include <string.h>

/* The side of a block that a transposing copy keeps in the first-level cache. */
#define TILE 32

tn_strides tn_dense_strides(const tn_shape *shape, int rank)
{
    tn_strides strides = {{0}};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides.along[axis + rank - shape->rank] = shape->dims[axis] == 1 ? 0 : stride;
        stride *= shape->dims[axis];
    }
    return strides;
}

/* Whether an axis carries on, in every operand, from where a loop of `size` steps ends. */
static bool continues(const tn_strides *strides, int operands, int axis, int inner_axis, int64_t size)
{
    for (int k = 0; k < operands; k++)
        if (strides[k].along[axis] != strides[k].along[inner_axis] * size)
            return false;
    return true;
}

tn_walk tn_walk_start(const tn_shape *shape, const tn_strides *strides, int operands)
{
    tn_walk walk = {.done = tn_shape_product(shape, 0, shape->rank) == 0, .length = 1, .operands = operands};
    int inner_axis = -1;
    int64_t *size = &walk.length;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        if (inner_axis < 0) {
            for (int k = 0; k < operands; k++)
                walk.steps[k] = strides[k].along[axis];
            inner_axis = axis;
        } else if (!continues(strides, operands, axis, inner_axis, *size)) {
            for (int k = 0; k < operands; k++)
                walk.strides[k].along[walk.outer.rank] = strides[k].along[axis];
            size = &walk.outer.dims[walk.outer.rank++];
            *size = 1;
            inner_axis = axis;
        }
        *size *= shape->dims[axis];
    }
    return walk;
}

void tn_walk_next(tn_walk *walk)
{
    for (int axis = 0; axis < walk->outer.rank; axis++) {
        bool wraps = walk->position[axis] + 1 == walk->outer.dims[axis];
        int64_t move = wraps ? -walk->position[axis] : 1;
        walk->position[axis] += move;
        for (int k = 0; k < walk->operands; k++)
            walk->offsets[k] += move * walk->strides[k].along[axis];
        if (!wraps)
            return;
    }
    walk->done = true;
}

tn_rows tn_rows_along(const tn_shape *shape, int axis)
{
    int64_t step = tn_shape_product(shape, axis + 1, shape->rank);
    return (tn_rows){tn_shape_product(shape, 0, axis) * step, shape->dims[axis], step};
}

int64_t tn_row_start(const tn_rows *rows, int64_t row)
{
    return row / rows->step * rows->length * rows->step + row % rows->step;
}

static inline void copy_elements(size_t size, char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * (int64_t)size, from + i * from_step * (int64_t)size, size);
}

/* With a constant size, the copy of an element is one move. */
static void copy_run(size_t size, char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count)
{
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, (size_t)count * size);
    else if (size == 1)
        copy_elements(1, to, to_step, from, from_step, count);
    else if (size == 2)
        copy_elements(2, to, to_step, from, from_step, count);
    else if (size == 4)
        copy_elements(4, to, to_step, from, from_step, count);
    else
        copy_elements(8, to, to_step, from, from_step, count);
}

/* Takes out of the walk the outer axis that is densest in the source, if that is denser than the runs are. */
static int64_t take_dense_axis(tn_walk *walk, int64_t steps[2])
{
    int densest = -1;
    int64_t least = llabs(walk->steps[1]);
    for (int axis = 0; axis < walk->outer.rank; axis++) {
        int64_t stride = llabs(walk->strides[1].along[axis]);
        if (stride && stride < least) {
            densest = axis;
            least = stride;
        }
    }
    if (densest < 0)
        return 1;
    steps[0] = walk->strides[0].along[densest];
    steps[1] = walk->strides[1].along[densest];
    int64_t size = walk->outer.dims[densest];
    walk->outer.dims[densest] = 1;
    return size;
}

void tn_copy_strided(const tn_shape *shape, size_t size, void *to, tn_strides to_strides, const void *from,
                     tn_strides from_strides)
{
    tn_walk w = tn_walk_start(shape, (tn_strides[]){to_strides, from_strides}, 2);
    int64_t row_steps[2] = {0, 0};
    int64_t rows = take_dense_axis(&w, row_steps), width = rows > 1 ? TILE : w.length;
    for (; !w.done; tn_walk_next(&w)) {
        for (int64_t top = 0; top < rows; top += TILE) {
            for (int64_t left = 0; left < w.length; left += width) {
                int64_t count = w.length - left < width ? w.length - left : width;
                for (int64_t row = top; row < rows && row < top + TILE; row++) {
                    int64_t to_index = w.offsets[0] + row * row_steps[0] + left * w.steps[0];
                    int64_t from_index = w.offsets[1] + row * row_steps[1] + left * w.steps[1];
                    copy_run(size, (char *)to + to_index * (int64_t)size, w.steps[0],
                             (const char *)from + from_index * (int64_t)size, w.steps[1], count);
                }
            }
        }
    }
}

void tn_copy_mapped(const tn_type *result, void *to, const tn_shape *input, const void *from, int32_t *const *sources)
{
    const tn_shape *shape = &result->shape;
    size_t size = tenon_dtype_size(result->dtype);
    tn_strides strides = tn_dense_strides(input, input->rank);
    int64_t position[TN_MAX_RANK] = {0}, count = tn_element_count(result);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = 0;
        for (int axis = 0; axis < shape->rank; axis++)
            index += sources[axis][position[axis]] * strides.along[axis];
        memcpy((char *)to + (size_t)i * size, (const char *)from + (size_t)index * size, size);
        for (int axis = shape->rank - 1; axis >= 0 && ++position[axis] == shape->dims[axis]; axis--)
            position[axis] = 0;
    }
}

double tn_dot(tenon_dtype dtype, tn_vector a, tn_vector b, int64_t count)
{
    double sum = 0;
    if (dtype == TENON_FLOAT32) {
        const float *x = a.data, *y = b.data;
        for (int64_t i = 0; i < count; i++)
            sum += (double)x[a.start + i * a.step] * y[b.start + i * b.step];
    } else {
        for (int64_t i = 0; i < count; i++)
            sum +=
                tn_load_real(dtype, a.data, a.start + i * a.step) * tn_load_real(dtype, b.data, b.start + i * b.step);
    }
    return sum;
}
