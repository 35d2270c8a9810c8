#include "compiler/graph/bounded.h"

/* Enough for the pads of any tensor. */
#define MAX_ENTRIES ((int64_t)2 * TN_MAX_RANK)
#define MAX_OPERANDS 3

/* An entry is a bool or an int64. */
static tn_value *widen(tn_builder *b, tn_value *entry)
{
    return entry && entry->type.dtype != TENON_BOOL ? tn_cast(b, entry, TENON_INT64) : entry;
}

tn_value *tn_list_entry(tn_builder *b, tn_value *list, int64_t index)
{
    if (!list)
        return NULL;
    if (list->bound || tn_is_float(list->type.dtype) || index >= tn_element_count(&list->type))
        return tn_reject(b, "%s is not a list of sizes that suits it", tn_type_text(&list->type).text);
    if (list->entries || !list->type.shape.rank)
        return list->entries ? list->entries[index] : widen(b, list);
    return widen(b, tn_take(b, tn_reshape(b, list, TN_SHAPE(-1)), 0, index));
}

int64_t tn_capacity_of(const tn_value *size)
{
    if (!size->data)
        return size->capacity ? size->capacity : -1;
    int64_t number = tn_load_integer(size->type.dtype, size->data, 0);
    return number >= 0 ? number : -1;
}

static bool can_follow(const tn_value *value)
{
    tenon_dtype dtype = value->type.dtype;
    return (dtype == TENON_INT32 || dtype == TENON_INT64 || dtype == TENON_BOOL) && !value->type.quant &&
           tn_element_count(&value->type) <= MAX_ENTRIES;
}

/* Finds where a node moves the elements of its first `count` inputs, by applying it to their serial numbers. */
static bool move_entries(tn_builder *b, const tn_node *node, int count, tn_value **entries)
{
    tn_value **inputs = tn_value_list(b, node->input_count), *moved[TN_MAX_RESULTS];
    if (!inputs)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_type *type = &node->inputs[i]->type;
        tn_value *serials = tn_reshape(b, tn_iota(b, TENON_INT64, tn_element_count(type)), type->shape);
        inputs[i] = i < count ? tn_with_scalar(b, TN_FN_ADD, serials, (double)(i * MAX_ENTRIES)) : node->inputs[i];
    }
    if (!tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, moved) || !moved[0]->data)
        return false;
    for (int64_t i = 0; i < tn_element_count(&moved[0]->type); i++) {
        int64_t serial = tn_load_integer(TENON_INT64, moved[0]->data, i);
        entries[i] = tn_list_entry(b, node->inputs[serial / MAX_ENTRIES], serial % MAX_ENTRIES);
    }
    return true;
}

static tn_value *combine(tn_builder *b, tn_function function, tn_value *x, tn_value *y)
{
    tn_value *result = tn_binary(b, function, x, y);
    if (!result || result->data)
        return result;
    int64_t first = tn_capacity_of(x), second = tn_capacity_of(y);
    /* Exporters compare a shape with -1 before they expand to it. */
    if (function == TN_FN_EQUAL && (x->data || y->data) && (first < 0) != (second < 0) && (first < 0 ? x : y)->data)
        return tn_scalar(b, TENON_BOOL, 0);
    if (first < 0 || second < 0 || result == x || result == y)
        return result;
    if (function == TN_FN_MIN)
        result->capacity = first < second ? first : second;
    if ((function == TN_FN_ADD || function == TN_FN_MUL) && first <= INT32_MAX && second <= INT32_MAX)
        result->capacity = function == TN_FN_ADD ? first + second : first * second;
    return result;
}

static bool compute_entries(tn_builder *b, const tn_node *node, const tn_type *type, tn_value **entries)
{
    tn_value *operands[MAX_OPERANDS][MAX_ENTRIES] = {0};
    for (int i = 0; i < node->input_count && i < MAX_OPERANDS; i++) {
        tn_node spread = {
            .op = TN_OP_BROADCAST, .input_count = 1, .inputs = &node->inputs[i], .attrs.shape = type->shape};
        if (!move_entries(b, &spread, 1, operands[i]))
            return false;
    }
    for (int64_t n = 0; n < tn_element_count(type); n++) {
        tn_value *x = operands[0][n], *y = operands[1][n], *z = operands[2][n];
        double known = 0;
        if (node->input_count == 1)
            entries[n] = tn_unary(b, node->attrs.elementwise.function, x);
        else if (node->input_count == 2)
            entries[n] = combine(b, node->attrs.elementwise.function, x, y);
        else if (tn_is_uniform(x, &known))
            entries[n] = known != 0 ? y : z;
        else
            entries[n] = tn_select(b, x, y, z);
    }
    return true;
}

static bool reduce_entries(tn_builder *b, const tn_node *node, const tn_type *type, tn_value **entries)
{
    tn_reduce_kind kind = node->attrs.reduce.kind;
    if (tn_element_count(type) != 1 || (kind != TN_REDUCE_MIN && kind != TN_REDUCE_PRODUCT))
        return false;
    tn_value *list = node->inputs[0];
    entries[0] = list->entries[0];
    for (int64_t i = 1; i < tn_element_count(&list->type); i++)
        entries[0] = combine(b, kind == TN_REDUCE_MIN ? TN_FN_MIN : TN_FN_MUL, entries[0], list->entries[i]);
    return true;
}

static bool find_entries(tn_builder *b, const tn_node *node, const tn_type *type, tn_value **entries)
{
    switch (node->op) {
    case TN_OP_RESHAPE:
    case TN_OP_TRANSPOSE:
    case TN_OP_SLICE:
    case TN_OP_BROADCAST:
    case TN_OP_CONCAT:
        return move_entries(b, node, node->input_count, entries);
    case TN_OP_GATHER:
        return node->inputs[1]->data && move_entries(b, node, 1, entries);
    case TN_OP_CAST:
        memcpy((void *)entries, (void *)node->inputs[0]->entries, (size_t)tn_element_count(type) * sizeof(tn_value *));
        return type->dtype != TENON_BOOL && node->inputs[0]->type.dtype != TENON_BOOL;
    case TN_OP_ELEMENTWISE:
        return compute_entries(b, node, type, entries);
    case TN_OP_REDUCE:
        return reduce_entries(b, node, type, entries);
    default:
        return false;
    }
}

static bool reads_only_sizes(const tn_node *node)
{
    bool followed = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = node->inputs[i];
        if (!input || !can_follow(input) || (!input->data && !input->entries))
            return false;
        followed |= input->entries != NULL;
    }
    return followed;
}

tn_value *tn_follow_sizes(tn_builder *b, const tn_node *node, tn_value *result)
{
    if (result->data || result->entries || !can_follow(result) || !reads_only_sizes(node))
        return result;
    const tn_type *type = &result->type;
    int count = (int)tn_element_count(type), constants = 0;
    tn_value **entries = tn_value_list(b, count);
    if (!entries || !find_entries(b, node, type, entries))
        return result;
    for (int i = 0; i < count; i++) {
        if (entries[i] && entries[i]->data)
            entries[i] = widen(b, tn_cast(b, entries[i], type->dtype)); /* an int32 wraps */
        if (!entries[i])
            return NULL;
        constants += entries[i]->data != NULL;
    }
    if (constants == count)
        return tn_reshape(b, tn_cast(b, tn_stack(b, entries, count, 0), type->dtype), type->shape);
    result->entries = entries;
    return result;
}
