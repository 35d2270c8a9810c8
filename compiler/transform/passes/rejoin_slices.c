/* The pieces of a split that are concatenated again become one part, which can then be computed in its place. */
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/rules.h"

/* Whether `next` is the slice that carries on where `last` stops along this axis. */
static bool continues_slice(const tn_value *last, const tn_value *next, int axis)
{
    const tn_node *a = tn_producer(last, TN_OP_SLICE), *b = tn_producer(next, TN_OP_SLICE);
    bool continues = a && b && a->inputs[0] == b->inputs[0];
    for (int i = 0; continues && i < last->type.shape.rank; i++)
        continues =
            a->attrs.slice.step[i] == 1 && b->attrs.slice.step[i] == 1 &&
            (i == axis || a->attrs.slice.size[i] == b->attrs.slice.size[i]) &&
            b->attrs.slice.start[i] == tn_size_add(a->attrs.slice.start[i], i == axis ? a->attrs.slice.size[i] : 0);
    return continues;
}

/* The end of the run of inputs that starts at `first`, in which each continues the one before. */
static int end_of_run(const tn_node *concat, int first)
{
    int end = first + 1;
    while (end < concat->input_count &&
           continues_slice(concat->inputs[end - 1], concat->inputs[end], concat->attrs.axis))
        end++;
    return end;
}

static tn_value *join_run(tn_builder *b, const tn_node *concat, int first, int end)
{
    if (end == first + 1)
        return concat->inputs[first];
    const tn_node *head = concat->inputs[first]->producer;
    tn_slice_attrs slice = head->attrs.slice;
    int axis = concat->attrs.axis;
    for (int i = first + 1; i < end; i++)
        slice.size[axis] = tn_size_add(slice.size[axis], concat->inputs[i]->type.shape.dims[axis]);
    return tn_slice(b, head->inputs[0], &slice);
}

static bool rejoin(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    const tn_type *type = &node->outputs[0]->type;
    if (node->op != TN_OP_CONCAT || !tn_element_count(type) || (type->quant && type->quant->count > 1))
        return false;
    tn_value **parts = tn_value_list(b, node->input_count);
    if (!parts)
        return false;
    int count = 0;
    for (int first = 0, end; first < node->input_count; first = end) {
        end = end_of_run(node, first);
        parts[count++] = join_run(b, node, first, end);
    }
    if (count == node->input_count)
        return false;
    results[0] = tn_concat(b, parts, count, node->attrs.axis);
    return results[0] != NULL;
}

tenon_status tn_rejoin_slices(tn_graph *graph, tenon_error *error)
{
    return tn_rewrite(graph, rejoin, NULL, error);
}
