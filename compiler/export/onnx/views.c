/* Reshapes, slices and broadcasts. Where ONNX can say one without computing an open size, it is said that way. */
#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/sizes.h"
#include "compiler/export/onnx/standard.h"

/* ---- Reshapes ---- */

/* With 0 for each open size that the input has in the same place, and -1 for one other if nothing else can be 0. */
static tn_shape abbreviated(const tn_node *node)
{
    const tn_shape *from = &node->inputs[0]->type.shape, *to = &node->attrs.shape;
    tn_shape shape = *to;
    for (int axis = 0; axis < to->rank && axis < from->rank; axis++)
        if (tn_is_open(to->dims[axis]) && to->dims[axis] == from->dims[axis])
            shape.dims[axis] = 0;
    uint32_t may_be_zero = 0, open_axes = tn_open_axes_of(&shape);
    for (int axis = 0; axis < to->rank; axis++)
        may_be_zero |= (uint32_t)(tn_least(to->dims[axis]) <= 0) << axis;
    for (int axis = 0; axis < to->rank; axis++)
        if (may_be_zero ? may_be_zero == 1U << axis && shape.dims[axis] : open_axes == 1U << axis)
            shape.dims[axis] = -1;
    return shape;
}

/* The axes of size 1 that `longer` has more than `shorter`; a rank of 0 if the two differ in any other way. */
static tn_shape extra_axes(const tn_shape *longer, const tn_shape *shorter)
{
    tn_shape axes = TN_SCALAR;
    int matched = 0;
    for (int axis = 0; axis < longer->rank; axis++) {
        if (matched < shorter->rank && longer->dims[axis] == shorter->dims[matched])
            matched++;
        else if (longer->dims[axis] == 1)
            axes.dims[axes.rank++] = axis;
        else
            return TN_SCALAR;
    }
    return matched == shorter->rank ? axes : TN_SCALAR;
}

static tn_shape squeezed_axes(const tn_node *node)
{
    const tn_shape *from = &node->inputs[0]->type.shape, *to = &node->attrs.shape;
    return from->rank > to->rank ? extra_axes(from, to) : extra_axes(to, from);
}

/* Unless Reshape is told otherwise, a size that comes out as 0 stands for the input's. */
static bool may_misread_zero(const tn_node *node)
{
    const tn_shape *to = &node->attrs.shape, shape = abbreviated(node);
    for (int axis = 0; axis < to->rank; axis++)
        if (shape.dims[axis] == to->dims[axis] && tn_least(to->dims[axis]) <= 0)
            return true;
    return false;
}

bool tn_needs_allow_zero(const tn_node *reshape)
{
    return may_misread_zero(reshape) && !squeezed_axes(reshape).rank;
}

void tn_write_reshape(tn_writer *w, const tn_node *node)
{
    const char *x = tn_tensor_name(w, node->inputs[0]);
    bool is_literal = may_misread_zero(node);
    tn_shape shape = is_literal ? node->attrs.shape : abbreviated(node), axes = squeezed_axes(node);
    if (axes.rank && (is_literal || tn_open_axes_of(&shape))) {
        const char *op_type = shape.rank < node->inputs[0]->type.shape.rank ? "Squeeze" : "Unsqueeze";
        tn_write_final(w, op_type, TN_NAMES(x, tn_write_list(w, "axes", axes.dims, axes.rank)));
        return;
    }
    tn_write_final(w, "Reshape", TN_NAMES(x, tn_write_sizes(w, "shape", shape.dims, shape.rank)));
    if (is_literal)
        tn_attach_int(w, "allowzero", 1);
}

/* ---- Slices ---- */

/* A position from -1 to `size`. ONNX counts a negative number from the end, and clamps. */
static int64_t spell_position(int64_t position, int64_t size)
{
    int64_t from_end = tn_size_sub(position, size);
    if (tn_most(position) < 0)
        return INT64_MIN;
    if (tn_is_open(position) && tn_always_at_most(size, position))
        return INT64_MAX;
    return tn_least(position) < 0 || (tn_is_open(position) && !tn_is_open(from_end)) ? from_end : position;
}

void tn_write_slice(tn_writer *w, const tn_node *node)
{
    const tn_slice_attrs *slice = &node->attrs.slice;
    tn_shape shape = node->inputs[0]->type.shape;
    const char *x = tn_selected_rows(w, node);
    if (x)
        shape.dims[0] = slice->size[0];
    else
        x = tn_tensor_name(w, node->inputs[0]);
    int64_t starts[TN_MAX_RANK], ends[TN_MAX_RANK], axes[TN_MAX_RANK], steps[TN_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = slice->size[axis], whole = shape.dims[axis], step = slice->step[axis];
        if (size == whole && step == 1)
            continue;
        /* An empty slice may start just outside its axis. */
        int64_t start = tn_least(size) > 0 ? slice->start[axis] : tn_size_max(slice->start[axis], 0);
        int64_t end = tn_size_add(start, tn_size_mul(size, step));
        if (!tn_is_open(size) && size)
            end = tn_size_add(end, (step > 0 ? 1 : -1) - step);
        bool counts_back = step < 0 || (tn_least(start) >= 0 && tn_least(end) >= 0);
        starts[count] = counts_back ? spell_position(start, whole) : start;
        ends[count] = counts_back ? spell_position(end, whole) : end;
        axes[count] = axis;
        steps[count++] = step;
    }
    if (!count) {
        tn_write_final(w, "Identity", TN_NAMES(x));
        return;
    }
    tn_names inputs = TN_NAMES(x);
    inputs.items[inputs.count++] = tn_write_sizes(w, "starts", starts, count);
    inputs.items[inputs.count++] = tn_write_sizes(w, "ends", ends, count);
    inputs.items[inputs.count++] = tn_write_list(w, "axes", axes, count);
    inputs.items[inputs.count++] = tn_write_list(w, "steps", steps, count);
    tn_write_final(w, "Slice", inputs);
}

/* ---- Broadcasts ---- */

/* To Expand, a size of 1 means the input's. */
void tn_write_broadcast(tn_writer *w, const tn_node *node)
{
    const tn_shape *from = &node->inputs[0]->type.shape;
    tn_shape shape = node->attrs.shape;
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t *size = &shape.dims[axis + shape.rank - from->rank];
        if (tn_is_open(*size) && *size == from->dims[axis])
            *size = 1;
    }
    const char *x = tn_tensor_name(w, node->inputs[0]);
    tn_write_final(w, "Expand", TN_NAMES(x, tn_write_sizes(w, "shape", shape.dims, shape.rank)));
}
