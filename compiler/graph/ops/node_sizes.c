/* The sizes in a node's attributes and types. */
#include "compiler/graph/ops/definition.h"

int tn_attribute_sizes(const tn_node *node, int64_t *places[TN_MAX_ATTRIBUTE_SIZES])
{
    int count = 0;
    const tn_attribute_span *spans = tn_definition(node->op)->sizes;
    for (int i = 0; i < TN_MAX_SIZE_SPANS; i++)
        for (size_t at = spans[i].offset; at < spans[i].offset + spans[i].bytes; at += sizeof(int64_t))
            places[count++] = (int64_t *)((char *)&node->attrs + at);
    return count;
}

bool tn_node_is_open(const tn_node *node)
{
    int64_t *places[TN_MAX_ATTRIBUTE_SIZES];
    for (int i = tn_attribute_sizes(node, places); i--;)
        if (tn_is_open(*places[i]))
            return true;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && tn_open_axes_of(&node->inputs[i]->type.shape))
            return true;
    return false;
}

void tn_mark_node_variables(const tn_node *node, bool *flags)
{
    int64_t *places[TN_MAX_ATTRIBUTE_SIZES];
    for (int i = tn_attribute_sizes(node, places); i--;)
        tn_mark_variables(*places[i], flags);
}

static tn_value **values_at(tn_value *const *values, int count, const int64_t *variables, tn_arena *arena)
{
    tn_value **list = TN_NEW(arena, tn_value *, count), *copies = TN_NEW(arena, tn_value, count);
    for (int i = 0; list && copies && i < count; i++) {
        if (!values[i])
            continue;
        const tn_shape *shape = &values[i]->type.shape;
        copies[i] = *values[i];
        copies[i].type.shape = variables ? tn_shape_at(shape, variables) : tn_largest_shape(shape);
        list[i] = &copies[i];
    }
    return copies ? list : NULL;
}

const tn_node *tn_node_at(const tn_node *node, const int64_t *variables, tn_arena *arena)
{
    if (!tn_node_is_open(node))
        return node;
    tn_node *copy = tn_arena_copy(arena, node, sizeof *node);
    if (!copy)
        return NULL;
    int64_t *places[TN_MAX_ATTRIBUTE_SIZES];
    for (int i = tn_attribute_sizes(copy, places); i--;)
        *places[i] = variables ? tn_size_at(*places[i], variables) : tn_most(*places[i]);
    copy->inputs = values_at(node->inputs, node->input_count, variables, arena);
    copy->outputs = values_at(node->outputs, node->output_count, variables, arena);
    return copy->inputs && copy->outputs ? copy : NULL;
}

uint64_t tn_node_multiply_adds(const tn_node *node)
{
    const tn_op_definition *definition = tn_definition(node->op);
    tn_arena arena = {0};
    node = definition->multiplies ? tn_node_at(node, NULL, &arena) : NULL;
    /* Sizes with no stated bound would overflow. */
    bool is_bounded = node && tn_type_bytes(&node->outputs[0]->type) <= TN_MAX_TENSOR_BYTES;
    for (int i = 0; is_bounded && i < node->input_count; i++)
        is_bounded = !node->inputs[i] || tn_type_bytes(&node->inputs[i]->type) <= TN_MAX_TENSOR_BYTES;
    uint64_t count = is_bounded ? definition->work(node, &node->outputs[0]->type) : 0;
    tn_arena_free(&arena);
    return count;
}
