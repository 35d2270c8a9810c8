/* A classifier may read one token of a transformer's last layer, and a decoder only the last position. The slice that
 * says so moves up to the first matrix product whose other rows nothing reads. */
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/rules.h"

#include <stdlib.h>

#define WHOLE (-1)

/* A range along one axis, or all of a value if the axis is WHOLE. */
typedef struct rows {
    int axis;
    int64_t start, size;
} rows;

typedef struct value_state {
    bool is_read;
    rows read;          /* what all its readers take */
    rows needed;        /* what its node has to compute */
    tn_value *narrowed; /* just those rows, if they are computed by themselves */
} value_state;

typedef struct analysis {
    value_state *values; /* by id */
    uint32_t count;      /* the values that the rewrite adds have no entry */
} analysis;

/* ---- Which rows are read ---- */

/* Along the axis that the slice shortens most. It must drop at least half, to pay for the copies that slicing the
 * operands may need. The rows must be counted from one end, since any other open size may not be set yet where they are
 * computed. */
static rows sliced_rows(const tn_node *node)
{
    const tn_slice_attrs *slice = &node->attrs.slice;
    const tn_shape *shape = &node->inputs[0]->type.shape;
    rows best = {.axis = WHOLE};
    if (tn_checks_sizes(node))
        return best;
    int64_t best_ratio = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t start = slice->start[axis], size = slice->size[axis];
        if (tn_is_open(size) || (tn_is_open(start) && tn_is_open(tn_size_sub(shape->dims[axis], start))))
            continue;
        int64_t ratio = tn_most(shape->dims[axis]) / size;
        if (ratio > best_ratio && (size == 1 || slice->step[axis] == 1)) {
            best = (rows){axis, start, size};
            best_ratio = ratio;
        }
    }
    return best;
}

static int axis_before_broadcast(const tn_shape *operand, const tn_shape *result, int axis)
{
    int own = axis - (result->rank - operand->rank);
    return own >= 0 && operand->dims[own] == result->dims[axis] ? own : WHOLE;
}

static int axis_before_reshape(const tn_shape *operand, const tn_shape *result, int axis)
{
    for (int own = 0; own < operand->rank; own++)
        if (operand->dims[own] == result->dims[axis] &&
            tn_shape_product(operand, 0, own) == tn_shape_product(result, 0, axis))
            return own;
    return WHOLE;
}

/* Whether it has the result's axis or is the same all along it. With open sizes, it may take a run to tell. */
static bool broadcasts_plainly(const tn_value *operand, const tn_shape *result, int axis)
{
    int own = operand ? axis - (result->rank - operand->type.shape.rank) : -1;
    return own < 0 || operand->type.shape.dims[own] == 1 || operand->type.shape.dims[own] == result->dims[axis];
}

/* Whether each position along this axis of the result needs only one position of each operand that has the axis. */
static bool is_independent(const tn_node *node, int axis)
{
    const tn_shape *result = &node->outputs[0]->type.shape;
    switch (node->op) {
    case TN_OP_ELEMENTWISE:
        for (int i = 0; i < node->input_count; i++)
            if (!broadcasts_plainly(node->inputs[i], result, axis))
                return false;
        return true;
    case TN_OP_CAST:
    case TN_OP_TRANSPOSE:
        return true;
    case TN_OP_RESHAPE:
        return axis_before_reshape(&node->inputs[0]->type.shape, result, axis) != WHOLE;
    case TN_OP_SOFTMAX:
    case TN_OP_NORMALIZE:
    case TN_OP_ROUND_BLOCKS:
        return axis != node->attrs.axis;
    case TN_OP_MATMUL: /* to a dense layer, the leading axes are rows too */
        return axis == result->rank - 2 ||
               (axis < result->rank - 2 && (node->inputs[1]->data || node->inputs[1]->from_constants) &&
                node->inputs[1]->type.shape.rank == 2);
    case TN_OP_ATTENTION:
        return axis == result->rank - 2 && broadcasts_plainly(node->inputs[TN_ATTENTION_MASK], result, axis);
    default:
        return false;
    }
}

/* The axis of an input that becomes such an axis of the result, or WHOLE. */
static int operand_axis(const tn_node *node, int input, int axis)
{
    const tn_shape *operand = &node->inputs[input]->type.shape, *result = &node->outputs[0]->type.shape;
    if (node->op == TN_OP_TRANSPOSE)
        return (int)node->attrs.permutation.dims[axis];
    if (node->op == TN_OP_RESHAPE)
        return axis_before_reshape(operand, result, axis);
    bool has_rows =
        input == 0 || node->op == TN_OP_ELEMENTWISE || (node->op == TN_OP_ATTENTION && input == TN_ATTENTION_MASK);
    return has_rows ? axis_before_broadcast(operand, result, axis) : WHOLE;
}

static bool would_slice_shared_constant(const tn_node *node, int axis)
{
    for (int i = 0; i < node->input_count; i++)
        if (tn_is_shared_constant(node->inputs[i]) && operand_axis(node, i, axis) != WHOLE)
            return true;
    return false;
}

/* The rows of its result that a node has to compute. */
static rows needed_rows(const analysis *a, const tn_node *node)
{
    rows read = a->values[node->outputs[0]->id].read;
    bool can_narrow = read.axis != WHOLE && tn_is_plain(node) && is_independent(node, read.axis) &&
                      !would_slice_shared_constant(node, read.axis);
    return can_narrow ? read : (rows){.axis = WHOLE};
}

static void note_reader(analysis *a, const tn_value *value, rows read)
{
    value_state *state = &a->values[value->id];
    if (state->is_read &&
        (read.axis != state->read.axis || read.start != state->read.start || read.size != state->read.size))
        read.axis = WHOLE;
    state->is_read = true;
    state->read = read;
}

static void find_read_rows(analysis *a, const tn_graph *graph)
{
    const rows whole = {.axis = WHOLE};
    for (uint32_t id = 0; id < a->count; id++)
        a->values[id].read = a->values[id].needed = whole;
    for (size_t i = 0; i < graph->outputs.count; i++)
        note_reader(a, graph->outputs.items[i].value, whole);
    for (size_t i = 0; i < graph->states.count; i++)
        note_reader(a, graph->states.items[i].next, whole);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        if (node->op == TN_OP_SLICE && tn_is_plain(node)) {
            note_reader(a, node->inputs[0], sliced_rows(node));
            continue;
        }
        rows needed = a->values[node->outputs[0]->id].needed = needed_rows(a, node);
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i])
                continue;
            int axis = needed.axis == WHOLE ? WHOLE : operand_axis(node, i, needed.axis);
            note_reader(a, node->inputs[i], (rows){axis, needed.start, needed.size});
        }
    }
}

/* ---- Computing only those ---- */

static tn_value *narrowed(const analysis *a, const tn_value *value)
{
    return value && value->id < a->count ? a->values[value->id].narrowed : NULL;
}

/* Narrowing starts only at a product. A slice before a cheaper operator could part it from the step that does it for
 * free, as a convolution does its activation. */
static bool gains_by_narrowing(const analysis *a, const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (narrowed(a, node->inputs[i]))
            return true;
    return node->op == TN_OP_MATMUL || node->op == TN_OP_ATTENTION;
}

/* A product's step does the rounding or the dequantising before it, so no slice may come between them. */
static tn_value *take_rows(tn_builder *b, tn_value *input, int axis, rows needed)
{
    const tn_node *round = tn_fused_producer(input, TN_OP_ROUND_BLOCKS);
    if (!(round && round->attrs.blocks.axis != axis) && !tn_comes_from_shorts(input))
        return tn_narrow(b, input, axis, needed.start, needed.size);
    tn_value *source = tn_narrow(b, input->producer->inputs[0], axis, needed.start, needed.size);
    return tn_rebuild(b, input->producer, &input->producer->attrs, &source);
}

static tn_value *compute_rows(tn_builder *b, const analysis *a, const tn_node *node, rows needed)
{
    tn_value *inputs[TN_ATTENTION_INPUT_COUNT] = {0}; /* no independent operator has more */
    for (int i = 0; i < node->input_count; i++) {
        tn_value *input = node->inputs[i];
        int axis = input ? operand_axis(node, i, needed.axis) : WHOLE;
        if (axis == WHOLE)
            inputs[i] = input;
        else
            inputs[i] = narrowed(a, input) ? narrowed(a, input) : take_rows(b, input, axis, needed);
    }
    tn_attrs attrs = node->attrs;
    if (node->op == TN_OP_RESHAPE) {
        attrs.shape = node->outputs[0]->type.shape;
        attrs.shape.dims[needed.axis] = needed.size;
    }
    return tn_rebuild(b, node, &attrs, inputs);
}

/* The narrow nodes are built beside the wide ones, which die when the slices at the end have been replaced. */
static bool narrow(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    analysis *a = context;
    if (node->op == TN_OP_SLICE && narrowed(a, node->inputs[0])) {
        tn_slice_attrs rest = node->attrs.slice;
        rest.start[sliced_rows(node).axis] = 0;
        results[0] = tn_slice(b, narrowed(a, node->inputs[0]), &rest);
        return results[0] != NULL;
    }
    rows needed = a->values[node->outputs[0]->id].needed;
    if (needed.axis != WHOLE && gains_by_narrowing(a, node))
        a->values[node->outputs[0]->id].narrowed = compute_rows(b, a, node, needed);
    return false;
}

tenon_status tn_skip_unread_rows(tn_graph *graph, tenon_error *error)
{
    tn_ensure_swept(graph);
    analysis a = {calloc((size_t)graph->value_count + 1, sizeof(value_state)), graph->value_count};
    if (!a.values)
        return tn_out_of_memory(error);
    find_read_rows(&a, graph);
    tenon_status status = tn_rewrite(graph, narrow, &a, error);
    free(a.values);
    return status;
}
