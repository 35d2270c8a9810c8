/* How the core operators honour a count that does not simply pass through them (see tn_count_passing). A rule
 * that returns false refuses the node. */
#include "compiler/graph/bounded.h"
#include "compiler/graph/ops/functions.h"

#include <math.h>

typedef struct rewrite {
    tn_builder *b;
    const tn_node *node; /* reads the padded tensors */
    tn_value **in;       /* the new node's inputs, which start as the whole tensors */
    tn_attrs attrs;
    tn_value **results;
} rewrite;

/* Builds the node from r->in. Its results are bounded unless the axis is -1. */
static bool build(rewrite *r, int axis, tn_value *count)
{
    tn_add_node(r->b, r->node->op, &r->attrs, r->in, r->node->input_count, r->results);
    for (int i = 0; axis >= 0 && i < TN_MAX_RESULTS; i++)
        r->results[i] = tn_make_bounded(r->b, r->results[i], axis, count);
    return true;
}

static tn_value *input(const rewrite *r, int index)
{
    return r->node->inputs[index];
}

static int rank_of(const tn_value *x)
{
    return x->type.shape.rank;
}

/* The first input's bound, if no other has one; otherwise NULL. */
static const tn_bound *only_bound(const rewrite *r)
{
    return tn_any_bounded(r->node->inputs + 1, r->node->input_count - 1) ? NULL : input(r, 0)->bound;
}

static bool carry(rewrite *r)
{
    const tn_bound *bound = only_bound(r);
    return bound && build(r, bound->axis, bound->count);
}

/* Crops the bounded inputs to the least of their capacities, and returns the count that they must share. */
static tn_value *join(rewrite *r)
{
    tn_value *count = NULL;
    int64_t capacity = INT64_MAX;
    for (int i = 0; i < r->node->input_count; i++) {
        const tn_bound *bound = input(r, i) ? input(r, i)->bound : NULL;
        if (!bound)
            continue;
        count = count ? tn_checked_equal(r->b, count, bound->count) : bound->count;
        if (bound->whole->type.shape.dims[bound->axis] < capacity)
            capacity = bound->whole->type.shape.dims[bound->axis];
    }
    for (int i = 0; i < r->node->input_count; i++)
        if (input(r, i) && input(r, i)->bound)
            r->in[i] = tn_narrow(r->b, r->in[i], input(r, i)->bound->axis, 0, capacity);
    return count;
}

static bool elementwise(rewrite *r)
{
    int rank = 0, from_end = 0, count = r->node->input_count;
    for (int i = 0; i < count; i++) {
        rank = rank_of(input(r, i)) > rank ? rank_of(input(r, i)) : rank;
        if (input(r, i)->bound)
            from_end = rank_of(input(r, i)) - input(r, i)->bound->axis;
    }
    for (int i = 0; i < count; i++) {
        const tn_value *x = input(r, i);
        int axis = rank_of(x) - from_end;
        if (x->bound ? x->bound->axis != axis : axis >= 0 && x->type.shape.dims[axis] != 1)
            return false;
    }
    if (tn_has_trait(r->node, TN_DIVIDES) && tn_is_integer(input(r, 1)->type.dtype))
        r->in[1] = tn_fill_spare(r->b, input(r, 1), tn_scalar_like(r->b, input(r, 1), 1));
    return build(r, rank - from_end, join(r));
}

/* ---- Movement ---- */

/* The axis must stay as it is. tn_bounded_reshape can merge and split it. */
static bool reshape(rewrite *r)
{
    const tn_bound *bound = input(r, 0)->bound;
    const tn_shape *from = &bound->whole->type.shape;
    const tn_value *result = tn_reshape(r->b, bound->whole, r->attrs.shape);
    for (int axis = 0; result && axis < rank_of(result); axis++)
        if (result->type.shape.dims[axis] == from->dims[bound->axis] &&
            tn_shape_product(&result->type.shape, 0, axis) == tn_shape_product(from, 0, bound->axis))
            return build(r, axis, bound->count);
    return !result;
}

static bool transpose(rewrite *r)
{
    const tn_bound *bound = input(r, 0)->bound;
    int axis = 0;
    while (axis < r->attrs.permutation.rank && r->attrs.permutation.dims[axis] != bound->axis)
        axis++;
    return build(r, axis, bound->count);
}

static bool slice(rewrite *r)
{
    int axis = input(r, 0)->bound->axis;
    return r->attrs.slice.size[axis] == input(r, 0)->type.shape.dims[axis] && r->attrs.slice.step[axis] == 1 &&
           carry(r);
}

static bool broadcast(rewrite *r)
{
    const tn_value *x = input(r, 0);
    return build(r, x->bound->axis + r->attrs.shape.rank - rank_of(x), x->bound->count);
}

static bool pad(rewrite *r)
{
    const tn_bound *bound = only_bound(r);
    return bound && !r->attrs.pad.before[bound->axis] && !r->attrs.pad.after[bound->axis] && carry(r);
}

/* Joins the whole tensors, and picks out the entries in use. */
static bool append(rewrite *r)
{
    tn_builder *b = r->b;
    int axis = r->attrs.axis, count = r->node->input_count;
    build(r, -1, NULL);
    if (!r->results[0])
        return true;
    for (int i = 0; i < count; i++)
        r->in[i] =
            tn_reshape(b, tn_below_count(b, input(r, i), axis, tn_size_along(b, input(r, i), axis)), TN_SHAPE(-1));
    r->results[0] = tn_gather(b, r->results[0], tn_nonzero_positions(b, tn_concat(b, r->in, count, 0)), axis);
    return true;
}

static bool concat(rewrite *r)
{
    int axis = -1, bounded = 0;
    for (int i = 0; i < r->node->input_count; i++) {
        const tn_bound *bound = input(r, i)->bound;
        if (bound && bounded++ && bound->axis != axis)
            return false;
        axis = bound ? bound->axis : axis;
    }
    if (axis == r->attrs.axis)
        return append(r);
    return bounded == r->node->input_count && build(r, axis, join(r));
}

/* ---- Indexing ---- */

static tn_value *harmless(tn_builder *b, tn_value *indices)
{
    return tn_fill_spare(b, indices, tn_scalar_like(b, indices, 0));
}

/* For a gather whose indices pick along `depth` axes of x, starting at axis `first`. In the result, the first `kept`
 * axes of the indices take the place of those axes. */
static bool pick(rewrite *r, int first, int depth, int kept, tn_value *sizes)
{
    const tn_bound *data = input(r, 0)->bound, *picks = input(r, 1)->bound;
    bool picks_counted = data && data->axis >= first && data->axis < first + depth;
    if (picks && (picks->axis >= kept || (data && !picks_counted)))
        return false;
    r->in[1] = harmless(r->b, picks_counted ? tn_checked_indices(r->b, input(r, 1), sizes) : input(r, 1));
    if (picks)
        return build(r, first + picks->axis, picks->count);
    if (!data || picks_counted)
        return build(r, -1, NULL);
    return build(r, data->axis < first ? data->axis : data->axis - depth + kept, data->count);
}

static bool gather(rewrite *r)
{
    return pick(r, r->attrs.axis, 1, rank_of(input(r, 1)), tn_size_along(r->b, input(r, 0), r->attrs.axis));
}

/* The sizes of the axes of x that a row of indices picks from. */
static tn_value *indexed_sizes(const rewrite *r)
{
    int last = tn_axis_of(r->b, input(r, 1), -1);
    if (last < 0)
        return NULL;
    return tn_narrow(r->b, tn_shape_of(r->b, input(r, 0), TENON_INT64), 0, 0, input(r, 1)->type.shape.dims[last]);
}

static bool gather_nd(rewrite *r)
{
    tn_value *sizes = indexed_sizes(r);
    return !sizes || pick(r, 0, (int)tn_element_count(&sizes->type), rank_of(input(r, 1)) - 1, sizes);
}

/* Spare updates go to an extra row, which is then dropped. */
static bool scatter_nd(rewrite *r)
{
    tn_builder *b = r->b;
    tn_value *x = input(r, 0), *updates = input(r, 2), *sizes = indexed_sizes(r);
    const tn_bound *picks = input(r, 1)->bound;
    if (!sizes)
        return true;
    int64_t depth = tn_element_count(&sizes->type), rows = x->type.shape.dims[0];
    if (!depth || (x->bound && x->bound->axis >= depth) || !picks != !updates->bound ||
        (picks && (picks->axis == rank_of(input(r, 1)) - 1 || !tn_is_bounded_along(updates, picks->axis))))
        return false;
    tn_value *extra_row = tn_resize_axis(b, tn_int64_list(b, &rows, 1), 0, depth, NULL);
    r->in[1] = tn_fill_spare(b, tn_checked_indices(b, input(r, 1), sizes), extra_row);
    if (picks && r->in[1]) {
        int64_t capacity = r->in[1]->type.shape.dims[picks->axis];
        r->in[1] = tn_checked(b, r->in[1], tn_binary(b, TN_FN_EQUAL, picks->count, updates->bound->count));
        r->in[2] = tn_resize_axis(b, r->in[2], picks->axis, capacity, NULL);
    }
    r->in[0] = tn_resize_axis(b, r->in[0], 0, rows + 1, NULL);
    build(r, -1, NULL);
    r->results[0] = tn_narrow(b, r->results[0], 0, 0, rows);
    if (x->bound)
        r->results[0] = tn_make_bounded(b, r->results[0], x->bound->axis, x->bound->count);
    return true;
}

/* ---- Along axes ---- */

static tn_value *extreme(tn_builder *b, tenon_dtype dtype, bool highest)
{
    void *data = NULL;
    tn_value *value = tn_blank_constant(b, dtype, TN_SCALAR, &data);
    if (value)
        tn_store_number(dtype, data, 0, highest ? tn_highest_number(dtype) : tn_lowest_number(dtype));
    return value;
}

/* Fills the spare entries with a number that loses every comparison with the entries in use. */
static void handicap(rewrite *r, bool largest_wins)
{
    r->in[0] = tn_fill_spare(r->b, input(r, 0), extreme(r->b, input(r, 0)->type.dtype, !largest_wins));
}

static bool reduce(rewrite *r)
{
    tn_builder *b = r->b;
    tn_value *x = input(r, 0);
    tn_reduce_kind kind = r->attrs.reduce.kind;
    if (!(r->attrs.reduce.axes >> x->bound->axis & 1))
        return carry(r);
    if (kind == TN_REDUCE_MIN || kind == TN_REDUCE_MAX)
        handicap(r, kind == TN_REDUCE_MAX);
    else
        r->in[0] = tn_fill_spare(b, x, tn_scalar_like(b, x, kind == TN_REDUCE_PRODUCT));
    if (kind != TN_REDUCE_MEAN)
        return build(r, -1, NULL);
    int64_t others = tn_axes_product(&x->type.shape, r->attrs.reduce.axes & ~(1U << x->bound->axis));
    tn_value *sum = tn_reduce(b, TN_REDUCE_SUM, r->in[0], r->attrs.reduce.axes, true);
    tn_value *count = tn_with_scalar(b, TN_FN_MUL, x->bound->count, (double)others);
    r->results[0] = tn_div(b, sum, tn_cast(b, count, x->type.dtype));
    return x->type.dtype == TENON_FLOAT32 || x->type.dtype == TENON_FLOAT64; /* in other types the sum could overflow */
}

static bool arg_reduce(rewrite *r)
{
    const tn_bound *bound = input(r, 0)->bound;
    handicap(r, r->attrs.arg_reduce.largest);
    build(r, -1, NULL);
    r->results[0] = tn_checked(r->b, r->results[0], tn_cast(r->b, bound->count, TENON_BOOL));
    return !r->attrs.arg_reduce.last;
}

static bool cumsum(rewrite *r)
{
    r->in[0] = harmless(r->b, input(r, 0));
    return carry(r);
}

/* The result has as many entries as there are, up to k. */
static bool top_k(rewrite *r)
{
    tn_value *x = input(r, 0);
    if (r->attrs.top_k.largest || !tn_is_float(x->type.dtype))
        handicap(r, r->attrs.top_k.largest);
    else
        r->in[0] = tn_fill_spare(r->b, x, tn_scalar_like(r->b, x, NAN));
    return build(r, x->bound->axis, tn_with_scalar(r->b, TN_FN_MIN, x->bound->count, (double)r->attrs.top_k.k));
}

static bool softmax(rewrite *r)
{
    handicap(r, true);
    return carry(r);
}

static bool matmul(rewrite *r)
{
    const tn_bound *bound = only_bound(r);
    return bound && bound->axis < rank_of(input(r, 0)) - 1 && rank_of(input(r, 1)) == 2 && carry(r);
}

static bool suppress(rewrite *r)
{
    tn_value *scores = input(r, TN_SUPPRESS_SCORES), *lowest = tn_scalar(r->b, TENON_FLOAT32, -INFINITY);
    if (!tn_is_bounded_along(input(r, TN_SUPPRESS_BOXES), 1) || !tn_is_bounded_along(scores, 2))
        return false;
    tn_value *count = join(r), *cropped = r->in[TN_SUPPRESS_SCORES];
    if (!cropped)
        return true;
    r->in[TN_SUPPRESS_SCORES] = tn_select(r->b, tn_below_count(r->b, cropped, 2, count), cropped, lowest);
    if (!r->in[TN_SUPPRESS_FLOOR])
        r->in[TN_SUPPRESS_FLOOR] = lowest;
    if (r->attrs.suppress.room > cropped->type.shape.dims[2])
        r->attrs.suppress.room = cropped->type.shape.dims[2];
    return build(r, -1, NULL);
}

static bool (*const rules[TN_OP_COUNT])(rewrite *r) = {
    [TN_OP_ELEMENTWISE] = elementwise,
    [TN_OP_RESHAPE] = reshape,
    [TN_OP_TRANSPOSE] = transpose,
    [TN_OP_SLICE] = slice,
    [TN_OP_BROADCAST] = broadcast,
    [TN_OP_CONCAT] = concat,
    [TN_OP_PAD] = pad,
    [TN_OP_GATHER] = gather,
    [TN_OP_GATHER_ND] = gather_nd,
    [TN_OP_SCATTER_ND] = scatter_nd,
    [TN_OP_MATMUL] = matmul,
    [TN_OP_REDUCE] = reduce,
    [TN_OP_ARG_REDUCE] = arg_reduce,
    [TN_OP_CUMSUM] = cumsum,
    [TN_OP_TOP_K] = top_k,
    [TN_OP_SOFTMAX] = softmax,
    [TN_OP_SUPPRESS] = suppress,
};

static bool honour(rewrite *r)
{
    tn_count_passing counts = tn_definition(r->node->op)->counts;
    const tn_bound *bound = only_bound(r);
    if (bound &&
        (counts == TN_PASSES_ANY_COUNT || (counts == TN_PASSES_COUNT_OFF_AXIS && bound->axis != r->attrs.axis)))
        return carry(r);
    return rules[r->node->op] && rules[r->node->op](r);
}

static bool add_node(tn_builder *b, const tn_node *node, tn_value **results)
{
    rewrite r = {b, node, tn_value_list(b, node->input_count), node->attrs, results};
    if (!r.in)
        return false;
    for (int i = 0; i < node->input_count; i++)
        r.in[i] = tn_whole(node->inputs[i]);
    if (honour(&r))
        return results[0] != NULL;
    tn_refuse_bounded(b, node->inputs, node->input_count);
    return false;
}

void tn_allow_bounded(tn_builder *b)
{
    static const tn_bounded_hooks hooks = {add_node, tn_follow_sizes, tn_bounded_shape};
    b->bounded = &hooks;
}
