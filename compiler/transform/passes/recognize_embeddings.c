/* A one-hot vector times a matrix is one of the matrix's rows. */
#include "compiler/transform/passes/rules.h"

#include <float.h>

/* The bool that `value` spells as 1 and 0; otherwise NULL. */
static const tn_value *as_truth(const tn_value *value)
{
    const tn_node *cast = tn_producer(value, TN_OP_CAST), *select = tn_function_producer(value, TN_FN_SELECT);
    double on, off;
    if (cast)
        return cast->inputs[0];
    bool spells = select && tn_is_scalar(select->inputs[1], &on) && tn_is_scalar(select->inputs[2], &off) && on == 1 &&
                  off == 0 && tn_same_shape(&select->inputs[0]->type.shape, &value->type.shape);
    return spells ? select->inputs[0] : NULL;
}

static int64_t last_size(const tn_value *value)
{
    return value->type.shape.rank ? value->type.shape.dims[value->type.shape.rank - 1] : 1;
}

/* Whether `value` is 0, 1, ... depth - 1 along its last axis. */
static bool counts_to(const tn_value *value, int64_t depth)
{
    bool counts = value->data && last_size(value) == depth && tn_element_count(&value->type) == depth;
    for (int64_t i = 0; counts && i < depth; i++)
        counts = tn_load_integer(value->type.dtype, value->data, i) == i;
    return counts;
}

/* The indices that `value` is the one-hot form of, along its last axis; otherwise NULL. */
static tn_value *hot_indices(const tn_value *value)
{
    const tn_node *equal = tn_function_producer(as_truth(value), TN_FN_EQUAL);
    for (int side = 0; side < 2 && equal && tn_is_plain(equal); side++) {
        tn_value *indices = equal->inputs[side];
        bool can_index = indices->type.dtype == TENON_INT32 || indices->type.dtype == TENON_INT64;
        if (can_index && last_size(indices) == 1 && counts_to(equal->inputs[1 - side], last_size(value)))
            return indices;
    }
    return NULL;
}

/* An index out of range is hot nowhere. Clamped to -1 or to the depth, it picks a last row of zeros. */
static tn_value *pick_rows(tn_builder *b, const tn_node *product)
{
    tn_value *matrix = product->inputs[1], *bias = product->inputs[2];
    if (!matrix->data || matrix->uses > 1 || matrix->type.shape.rank != 2 || (bias && !bias->data))
        return NULL;
    tn_value *indices = hot_indices(product->inputs[0]);
    if (!indices || !tn_magnitudes_within(matrix, 0, FLT_MAX))
        return NULL;
    tn_value *table = tn_pad(b, matrix, &(tn_pad_attrs){.mode = TN_PAD_CONSTANT, .after = {1}}, NULL);
    tn_shape shape = product->inputs[0]->type.shape;
    shape.rank--;
    indices = tn_clamp(b, tn_reshape(b, indices, shape), -1, (double)matrix->type.shape.dims[0]);
    return tn_gather(b, bias ? tn_add(b, table, bias) : table, indices, 0);
}

/* A function of the rows that are picked is applied to the table instead, if that is the smaller. */
static tn_value *map_table(tn_builder *b, const tn_node *function)
{
    const tn_node *gather = tn_private_producer(function->inputs[0]);
    if (!gather || gather->op != TN_OP_GATHER)
        return NULL;
    tn_value *table = gather->inputs[0];
    if (!table->data || table->uses > 1 || tn_most_elements(table) > tn_most_elements(gather->outputs[0]))
        return NULL;
    tn_value *inputs[] = {tn_rebuild(b, function, &function->attrs, &table), gather->inputs[1]};
    return inputs[0] ? tn_rebuild(b, gather, &gather->attrs, inputs) : NULL;
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    if (node->op == TN_OP_MATMUL)
        return pick_rows(b, node);
    return node->op == TN_OP_ELEMENTWISE && node->input_count == 1 ? map_table(b, node) : NULL;
}

tenon_status tn_recognize_embeddings(tn_graph *graph, tenon_error *error)
{
    return tn_apply_inexact_rule(graph, recognize, error);
}
