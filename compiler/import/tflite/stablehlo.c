/* The StableHLO operators that the JAX and PyTorch converters leave in a file, and the builtins modelled on them. */
#include "compiler/import/tflite/operators.h"

/* An int64 list of the options, with an entry for each of `rank` axes or, if that is negative, any length. */
static bool read_list(const tn_tflite_op *op, int field, int rank, tn_shape *list)
{
    if (!tn_tflite_read_shape(op->b, tn_flat_array(tn_tflite_second_options(op), field, sizeof(int64_t)), list))
        return false;
    if (rank >= 0 && list->rank != rank)
        tn_reject(op->b, "option %d has %d entries, but needs %d", field, list->rank, rank);
    return rank < 0 || list->rank == rank;
}

static bool all_within(tn_builder *b, const tn_shape *list, int rank, int64_t least, const char *what)
{
    bool valid = list->rank == rank;
    for (int i = 0; valid && i < rank; i++)
        valid = list->dims[i] >= least && list->dims[i] <= INT32_MAX;
    if (!valid)
        tn_reject(b, "the %s %s do not suit %d dimensions", what, tn_shape_text(list).text, rank);
    return valid;
}

/* ---- Padding ---- */

static tn_value *pad_axis(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after, tn_value *fill)
{
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return tn_pad(b, x, &pad, fill);
}

/* Puts `gap` fills between neighbours. */
static tn_value *spread(tn_builder *b, tn_value *x, int axis, int64_t gap, tn_value *fill)
{
    if (!x || gap == 0 || tn_most(x->type.shape.dims[axis]) < 2)
        return x;
    tn_shape shape = x->type.shape;
    shape.dims[axis] = tn_size_mul(shape.dims[axis], gap + 1);
    tn_value *spaced = tn_unsqueeze(b, x, axis + 1);
    spaced = spaced ? tn_reshape(b, pad_axis(b, spaced, axis + 1, 0, gap, fill), shape) : NULL;
    return tn_narrow(b, spaced, axis, 0, tn_size_max(tn_size_sub(shape.dims[axis], gap), 0));
}

/* Input `index` as a scalar. */
static tn_value *fill_of(const tn_tflite_op *op, int index)
{
    return tn_reshape(op->b, op->in[index], TN_SCALAR);
}

tn_value *tn_tflite_dilate(tn_tflite_op *op)
{
    tn_value *x = op->in[0], *fill = fill_of(op, 2);
    tn_shape factors;
    if (!fill || !tn_require_list(op->b, op->in[1], "the dilations", &factors) ||
        !all_within(op->b, &factors, x->type.shape.rank, 1, "dilations"))
        return NULL;
    for (int axis = 0; axis < factors.rank; axis++)
        x = spread(op->b, x, axis, factors.dims[axis] - 1, fill);
    return x;
}

/* A negative pad crops, after the other side has been padded. */
static tn_value *pad_or_crop(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after, tn_value *fill)
{
    x = pad_axis(b, x, axis, before > 0 ? before : 0, after > 0 ? after : 0, fill);
    return pad_axis(b, x, axis, before < 0 ? before : 0, after < 0 ? after : 0, fill);
}

tn_value *tn_tflite_stablehlo_pad(tn_tflite_op *op)
{
    enum {
        BEFORE,
        AFTER,
        BETWEEN
    };
    tn_builder *b = op->b;
    tn_value *x = op->in[0], *fill = fill_of(op, 1);
    int rank = x->type.shape.rank;
    tn_shape lists[3];
    for (int i = BEFORE; i <= BETWEEN; i++)
        if (!read_list(op, i, rank, &lists[i]) || !all_within(b, &lists[i], rank, i == BETWEEN ? 0 : INT32_MIN, "pads"))
            return NULL;
    for (int axis = 0; fill && axis < rank; axis++) {
        x = spread(b, x, axis, lists[BETWEEN].dims[axis], fill);
        x = pad_or_crop(b, x, axis, lists[BEFORE].dims[axis], lists[AFTER].dims[axis], fill);
    }
    return fill ? x : NULL;
}

/* ---- Functions of two elements ---- */

typedef struct combiner {
    tn_function function;
    tn_reduce_kind reduce;
    tn_scatter_kind scatter;
} combiner;

/* In the order of the schema's ReduceWindowFunction, which counts from 1. AND and OR are for bool. */
static const combiner combiners[] = {
    {TN_FN_ADD, TN_REDUCE_SUM, TN_SCATTER_ADD}, {TN_FN_MUL, TN_REDUCE_PRODUCT, TN_SCATTER_MUL},
    {TN_FN_MIN, TN_REDUCE_MIN, TN_SCATTER_MIN}, {TN_FN_MAX, TN_REDUCE_MAX, TN_SCATTER_MAX},
    {TN_FN_AND, TN_REDUCE_MIN, TN_SCATTER_MIN}, {TN_FN_OR, TN_REDUCE_MAX, TN_SCATTER_MAX},
};

static bool suits(const combiner *row, tenon_dtype dtype)
{
    return (row->function == TN_FN_AND || row->function == TN_FN_OR) == (dtype == TENON_BOOL);
}

static bool names_tensors(tn_flat_vector list, int64_t first, int64_t second)
{
    return list.count == 2 && tn_flat_integer_at(list, 0) == first && tn_flat_integer_at(list, 1) == second;
}

/* What the subgraph that an option names does to its two arguments. If it just gives the second, `replace`. */
static const combiner *find_combiner(const tn_tflite_op *op, int field, const combiner *replace)
{
    tn_tflite_subgraph *body = tn_tflite_subgraph_at(op->model, tn_flat_int(tn_tflite_second_options(op), field));
    if (!body || body->inputs.count != 2 || body->outputs.count != 1 || op->outputs.count != 1) {
        tn_refuse(op->b, "only one tensor can be combined at a time");
        return NULL;
    }
    int64_t first = tn_flat_integer_at(body->inputs, 0), second = tn_flat_integer_at(body->inputs, 1);
    int64_t result = tn_flat_integer_at(body->outputs, 0);
    if (replace && result == second)
        return replace;
    if (body->operators.count == 1) {
        tn_tflite_operator known;
        tn_tflite_op inner = tn_tflite_operator_at(op->model, body, 0, &known);
        /* The first option of ADD and MUL is their activation. */
        bool plain = known.handler == tn_tflite_binary || (known.handler == tn_tflite_fused_binary &&
                                                           tn_flat_byte(inner.options, 0) == TN_TFLITE_NO_ACTIVATION);
        bool wired = (names_tensors(inner.inputs, first, second) || names_tensors(inner.inputs, second, first)) &&
                     inner.outputs.count == 1 && tn_flat_integer_at(inner.outputs, 0) == result;
        for (size_t i = 0; plain && wired && i < TN_COUNT(combiners); i++)
            if ((int)combiners[i].function == known.variant && suits(&combiners[i], op->in[0]->type.dtype))
                return &combiners[i];
    }
    tn_refuse(op->b, "its body must be one sum, product, minimum, maximum or logical operator");
    return NULL;
}

/* ---- Windows ---- */

/* Windows are reduced one axis at a time, which every combiner allows. */
static tn_value *reduce_windows(const tn_tflite_op *op, tn_value *x, const combiner *how, const tn_shape lists[3])
{
    enum {
        SIZES,
        STRIDES,
        DILATIONS
    };
    tn_builder *b = op->b;
    int rank = op->in[0]->type.shape.rank;
    for (int i = SIZES; i <= DILATIONS; i++)
        if (!all_within(b, &lists[i], rank, 1, "window's sizes, strides or dilations"))
            return NULL;
    for (int axis = 0; x && axis < rank; axis++) {
        int64_t size = lists[SIZES].dims[axis], stride = lists[STRIDES].dims[axis];
        int64_t dilation = lists[DILATIONS].dims[axis];
        int64_t room = tn_size_max(tn_size_sub(x->type.shape.dims[axis], (size - 1) * dilation), 0);
        if (size == 1 && stride == 1)
            continue;
        tn_value *starts =
            tn_with_scalar(b, TN_FN_MUL, tn_iota(b, TENON_INT64, tn_size_div_up(room, stride)), (double)stride);
        tn_value *taps = tn_with_scalar(b, TN_FN_MUL, tn_iota(b, TENON_INT64, size), (double)dilation);
        tn_value *windows = tn_gather(b, x, tn_add(b, tn_unsqueeze(b, taps, 1), starts), axis);
        x = tn_reduce(b, how->reduce, windows, 1U << axis, false);
    }
    return tn_binary(b, how->function, x, fill_of(op, 1));
}

tn_value *tn_tflite_reduce_window(tn_tflite_op *op)
{
    enum {
        FUNCTION
    };
    uint32_t row = (uint32_t)tn_flat_int(tn_tflite_second_options(op), FUNCTION) - 1;
    if (row >= TN_COUNT(combiners) || !suits(&combiners[row], op->in[0]->type.dtype))
        return tn_refuse(op->b, "this function of %s values", tenon_dtype_name(op->in[0]->type.dtype));
    tn_shape lists[3];
    for (int i = 0; i < 3; i++)
        if (!tn_require_list(op->b, op->in[2 + i], "the window", &lists[i]))
            return NULL;
    return reduce_windows(op, op->in[0], &combiners[row], lists);
}

/* An absent list is all ones. */
static bool read_factors(const tn_tflite_op *op, int field, int rank, tn_shape *list)
{
    if (!read_list(op, field, -1, list))
        return false;
    if (list->rank == 0)
        for (; list->rank < rank; list->rank++)
            list->dims[list->rank] = 1;
    return all_within(op->b, list, rank, 1, "window's sizes, strides or dilations");
}

tn_value *tn_tflite_stablehlo_reduce_window(tn_tflite_op *op)
{
    enum {
        SIZES,
        STRIDES,
        INPUT_DILATIONS,
        DILATIONS,
        PADS,
        BODY
    };
    tn_builder *b = op->b;
    tn_value *x = op->in[0], *fill = fill_of(op, 1);
    int rank = x->type.shape.rank;
    const combiner *how = find_combiner(op, BODY, NULL);
    tn_shape lists[3], spacing;
    if (!how || !fill || !read_factors(op, SIZES, rank, &lists[0]) || !read_factors(op, STRIDES, rank, &lists[1]) ||
        !read_factors(op, DILATIONS, rank, &lists[2]) || !read_factors(op, INPUT_DILATIONS, rank, &spacing))
        return NULL;
    tn_flat_vector pads = tn_flat_array(tn_tflite_second_options(op), PADS, sizeof(int64_t));
    for (int axis = 0; axis < rank; axis++) {
        x = spread(b, x, axis, spacing.dims[axis] - 1, fill);
        if (pads.count)
            x = pad_or_crop(b, x, axis, tn_flat_integer_at(pads, 2 * (size_t)axis),
                            tn_flat_integer_at(pads, 2 * (size_t)axis + 1), fill);
    }
    return reduce_windows(op, x, how, lists);
}

/* ---- Slices that start at indices ---- */

/* What GATHER and SCATTER share. The slices are the result of the one, and the updates of the other. */
typedef struct slicing {
    tn_shape sizes;      /* of a slice, along each of x's axes */
    tn_shape start_axes; /* the axis of x that each number of an index is for */
    tn_shape order;      /* for each axis of the slices, its place among the batch axes and then the window axes */
    tn_shape stacked;    /* the slices' shape in that order */
    uint32_t dropped;    /* x's axes that a slice lacks */
    tn_value *starts;    /* int64 [slices, start_axes.rank] */
} slicing;

static bool read_axes(const tn_tflite_op *op, int field, int rank, tn_shape *list, uint32_t *mask)
{
    *mask = 0;
    if (!read_list(op, field, -1, list))
        return false;
    for (int i = 0; i < list->rank; i++) {
        if (list->dims[i] < 0 || list->dims[i] >= rank || *mask >> list->dims[i] & 1) {
            tn_reject(op->b, "the axes %s do not suit %d dimensions", tn_shape_text(list).text, rank);
            return false;
        }
        *mask |= 1U << list->dims[i];
    }
    return true;
}

/* From field `first` on, the options list the window axes, the dropped axes, the start axes and the index axis. Fills
 * all but the window's sizes. */
static bool read_slicing(const tn_tflite_op *op, int first, slicing *s)
{
    tn_builder *b = op->b;
    int rank = op->in[0]->type.shape.rank;
    int64_t index_axis = (int64_t)tn_flat_long(tn_tflite_second_options(op), first + 3);
    tn_value *indices = op->in[1];
    if (index_axis == indices->type.shape.rank)
        indices = tn_unsqueeze(b, indices, -1);
    int axis = tn_axis_of(b, indices, index_axis);
    indices = axis < 0 ? NULL : tn_move_axis(b, tn_cast(b, indices, TENON_INT64), axis, -1);
    tn_shape dropped, window_axes;
    uint32_t started, in_window;
    if (!indices || !read_axes(op, first + 1, rank, &dropped, &s->dropped) ||
        !read_axes(op, first + 2, rank, &s->start_axes, &started))
        return false;
    int batch_rank = indices->type.shape.rank - 1, window_rank = rank - dropped.rank;
    if (!read_axes(op, first, batch_rank + window_rank, &window_axes, &in_window))
        return false;
    if (batch_rank + window_rank > TN_MAX_RANK || window_axes.rank != window_rank ||
        !tn_may_be_equal(indices->type.shape.dims[batch_rank], s->start_axes.rank) || s->start_axes.rank == 0) {
        tn_reject(b, "its options do not suit the shapes of its inputs");
        return false;
    }
    s->order.rank = batch_rank + window_rank;
    for (int i = 0, batch = 0, window = batch_rank; i < s->order.rank; i++)
        s->order.dims[i] = in_window >> i & 1 ? window++ : batch++;
    s->stacked = indices->type.shape;
    s->stacked.rank = batch_rank;
    s->starts = tn_reshape(b, indices, TN_SHAPE(tn_shape_product(&s->stacked, 0, batch_rank), s->start_axes.rank));
    return s->starts != NULL;
}

/* For each slice, where each of its elements lies in the flattened x. Starts are moved so that slices fit or, without
 * `clamp`, the elements that stick out get the place after the last. */
static tn_value *flat_places(tn_builder *b, const tn_value *x, const slicing *s, bool clamp)
{
    const tn_shape *shape = &x->type.shape;
    tn_value *places = tn_scalar(b, TENON_INT64, 0), *inside = tn_scalar(b, TENON_BOOL, 1);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis], span = s->sizes.dims[axis];
        if (span < 0 || tn_size_less(size, span) == 1)
            return tn_reject(b, "slices of %s do not fit in %s", tn_shape_text(&s->sizes).text,
                             tn_shape_text(shape).text);
        tn_value *offsets = tn_along_axis(b, tn_iota(b, TENON_INT64, s->sizes.dims[axis]), axis, shape->rank);
        tn_value *along = tn_reshape(b, tn_broadcast(b, offsets, s->sizes), TN_SHAPE(1, -1));
        for (int i = 0; i < s->start_axes.rank; i++) {
            if (s->start_axes.dims[i] != axis)
                continue;
            tn_value *start = tn_narrow(b, s->starts, 1, i, 1);
            along = tn_add(b, along,
                           clamp ? tn_clamp_to_sizes(b, start, 0, tn_size_sub(size, span))
                                 : tn_clamp_to_sizes(b, start, tn_size_sub(0, span), size));
        }
        if (!clamp) {
            tn_value *nearest = tn_clamp_to_sizes(b, along, 0, tn_size_sub(size, 1));
            inside = tn_binary(b, TN_FN_AND, inside, tn_binary(b, TN_FN_EQUAL, along, nearest));
        }
        places = tn_add(b, tn_mul(b, places, tn_size_scalar(b, TENON_INT64, size)), along);
    }
    return clamp ? places : tn_select(b, inside, places, tn_size_scalar(b, TENON_INT64, tn_element_count(&x->type)));
}

tn_value *tn_tflite_stablehlo_gather(tn_tflite_op *op)
{
    enum {
        WINDOW_AXES = 0,
        SIZES = 4
    };
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    slicing s = {0};
    if (!read_slicing(op, WINDOW_AXES, &s) || !read_list(op, SIZES, x->type.shape.rank, &s.sizes))
        return NULL;
    for (int axis = 0; axis < s.sizes.rank; axis++) {
        if (s.sizes.dims[axis] > tn_least(x->type.shape.dims[axis]) &&
            !tn_require_fixed(b, x->type.shape.dims[axis], "a size that may be less than a slice's"))
            return NULL;
        if (!(s.dropped >> axis & 1))
            s.stacked.dims[s.stacked.rank++] = s.sizes.dims[axis];
    }
    tn_value *slices = tn_gather(b, tn_reshape(b, x, TN_SHAPE(-1)), flat_places(b, x, &s, true), 0);
    return tn_transpose(b, tn_reshape(b, slices, s.stacked), s.order);
}

tn_value *tn_tflite_stablehlo_scatter(tn_tflite_op *op)
{
    enum {
        WINDOW_AXES = 1,
        BODY = 6
    };
    static const combiner replace = {.scatter = TN_SCATTER_REPLACE};
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    const combiner *how = find_combiner(op, BODY, &replace);
    slicing s = {.sizes.rank = x->type.shape.rank};
    if (!how || !read_slicing(op, WINDOW_AXES, &s))
        return NULL;
    tn_shape inverse = {.rank = s.order.rank};
    for (int i = 0; i < s.order.rank; i++)
        inverse.dims[s.order.dims[i]] = i;
    tn_value *updates = tn_transpose(b, op->in[2], inverse);
    if (!updates)
        return NULL;
    for (int axis = 0; axis < s.sizes.rank; axis++)
        s.sizes.dims[axis] = s.dropped >> axis & 1 ? 1 : updates->type.shape.dims[s.stacked.rank++];
    tn_value *places = tn_reshape(b, flat_places(b, x, &s, false), TN_SHAPE(-1, 1));
    tn_value *with_spare = pad_axis(b, tn_reshape(b, x, TN_SHAPE(-1)), 0, 0, 1, NULL);
    tn_value *result = tn_scatter_nd(b, with_spare, places, tn_reshape(b, updates, TN_SHAPE(-1)), how->scatter);
    return tn_reshape(b, tn_narrow(b, result, 0, 0, tn_element_count(&x->type)), x->type.shape);
}
