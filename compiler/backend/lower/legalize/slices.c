/* An 8-bit resize is computed in float32, in several times the memory of its result. Its channels are independent, so
 * where RAM is scarce it takes a few of them at a time. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/graph/rewrite.h"

/* Each slice has steps of its own, which take flash. */
#define SLICE_ELEMENTS 2048
#define MOST_SLICES 8
#define MOST_STAGES 8

/* The nodes from a QUANTIZE back to a DEQUANTIZE. Each reads the next as its first input. */
typedef struct stages {
    const tn_node *nodes[MOST_STAGES];
    int count;
    uint32_t resized_axes;
} stages;

static bool is_pointwise(const tn_node *node)
{
    if (node->op != TN_OP_ELEMENTWISE)
        return false;
    return node->input_count == 1 || (node->input_count == 2 && !node->inputs[1]->type.shape.rank);
}

static bool find_stages(const tn_node *quantize, stages *s)
{
    *s = (stages){.nodes = {quantize}, .count = 1};
    while (s->count < MOST_STAGES) {
        const tn_value *input = s->nodes[s->count - 1]->inputs[0];
        const tn_node *node = s->nodes[s->count++] = input->producer;
        if (!node || input->uses != 1)
            return false;
        if (node->op == TN_OP_DEQUANTIZE)
            return s->resized_axes != 0;
        if (node->op == TN_OP_RESAMPLE)
            s->resized_axes |= 1U << node->attrs.axis;
        else if (!is_pointwise(node))
            return false;
    }
    return false;
}

static tn_value *input_of(const stages *s)
{
    return s->nodes[s->count - 1]->inputs[0];
}

/* -1 if every axis is resized or open. */
static int longest_kept_axis(const stages *s)
{
    const tn_shape *shape = &input_of(s)->type.shape;
    uint32_t unfit = s->resized_axes | tn_open_axes_of(shape);
    int longest = -1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(unfit >> axis & 1) && (longest < 0 || shape->dims[axis] > shape->dims[longest]))
            longest = axis;
    return longest;
}

static tn_value *compute_slice(tn_builder *b, const stages *s, int axis, int64_t start, int64_t end)
{
    tn_value *x = tn_narrow(b, input_of(s), axis, start, end - start);
    for (int i = s->count; x && i--;) {
        const tn_node *node = s->nodes[i];
        tn_value *inputs[3] = {x};
        for (int j = 1; j < node->input_count; j++)
            inputs[j] = node->inputs[j];
        tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, &x);
    }
    return x;
}

static bool slice_resize(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    stages s;
    int axis = node->op == TN_OP_QUANTIZE && find_stages(node, &s) ? longest_kept_axis(&s) : -1;
    if (axis < 0)
        return false;
    const tn_type *type = &node->outputs[0]->type;
    /* Two channels or more in each, since a slice of one would not pass on the order of the axes. */
    int64_t size = type->shape.dims[axis], most = size / 2 < MOST_SLICES ? size / 2 : MOST_SLICES;
    int64_t count =
        tn_most(tn_size_add(tn_element_count(type), tn_element_count(&input_of(&s)->type))) / SLICE_ELEMENTS;
    count = count < most ? count : most;
    if (count < 2)
        return false;
    tn_value *slices[MOST_SLICES];
    for (int i = 0; i < count; i++)
        slices[i] = compute_slice(b, &s, axis, size * i / count, size * (i + 1) / count);
    results[0] = tn_concat(b, slices, (int)count, axis);
    return results[0];
}

tenon_status tn_slice_resizes(tn_graph *graph, tenon_error *error)
{
    return tn_rewrite(graph, slice_resize, NULL, error);
}
