/* Operators that read or write at positions given by a tensor: gather, gather_nd and scatter_nd. */
#include "compiler/graph/ops/functions.h"

#include <inttypes.h>

/* The indices as `rows` rows, each picking from `depth` axes of x that start at `axis`. */
typedef struct index_table {
    const tn_shape *indexed;
    tenon_dtype dtype;
    int axis, depth;
    int row_rank; /* the indices' axes that count rows */
    int64_t rows;
} index_table;

static index_table index_table_of(const tn_node *node)
{
    const tn_type *indices = tn_input_type(node, 1);
    index_table table = {tn_input_shape(node, 0), indices->dtype, .depth = 1, .row_rank = indices->shape.rank};
    if (node->op == TN_OP_GATHER)
        table.axis = node->attrs.axis;
    else
        table.depth = (int)indices->shape.dims[--table.row_rank];
    table.rows = tn_shape_product(&indices->shape, 0, table.row_rank);
    return table;
}

/* The elements that one row picks. */
static int64_t block_length(const index_table *table)
{
    return tn_shape_product(table->indexed, table->axis + table->depth, table->indexed->rank);
}

/* Which block a row picks. */
static tenon_status locate(const index_table *table, const void *indices, int64_t row, int64_t *block,
                           tenon_error *error)
{
    *block = 0;
    for (int k = 0; k < table->depth; k++) {
        int64_t index = tn_load_integer(table->dtype, indices, row * table->depth + k);
        int64_t size = table->indexed->dims[table->axis + k];
        if (index < -size || index >= size)
            return tn_fail(error, TENON_BAD_DATA, "index %" PRId64 " is out of range for axis %d of shape %s", index,
                           table->axis + k, tn_shape_text(table->indexed).text);
        *block = tn_size_add(tn_size_mul(*block, size), index < 0 ? index + size : index);
    }
    return TENON_OK;
}

static tenon_status check_indices(tn_inference *c)
{
    const tn_node *node = c->node;
    const tn_value *indices = node->inputs[1];
    const tn_shape *shape = &indices->type.shape;
    if ((indices->type.dtype != TENON_INT32 && indices->type.dtype != TENON_INT64) || indices->type.quant)
        return tn_invalid(c, "indices must be plain int32 or int64, not %s", tn_type_text(&indices->type).text);
    if (node->op == TN_OP_GATHER)
        TN_TRY(tn_check_axis(c, node->attrs.axis));
    else if (shape->rank == 0 || tn_is_open(shape->dims[shape->rank - 1]) ||
             shape->dims[shape->rank - 1] > tn_input_shape(node, 0)->rank)
        return tn_invalid(c, "the last axis of indices %s must count axes of shape %s", tn_shape_text(shape).text,
                          tn_shape_text(tn_input_shape(node, 0)).text);
    index_table table = index_table_of(node);
    bool is_open = tn_open_axes_of(table.indexed) || tn_is_open(table.rows);
    for (int k = 0; is_open && k < table.depth; k++) /* a run checks the indices, unless it has nothing to pick from */
        TN_TRY(tn_check_range(c, "the size of an indexed axis", table.indexed->dims[table.axis + k],
                              tn_size_min(table.rows, 1), TN_UNBOUNDED));
    tn_shape largest = tn_largest_shape(table.indexed);
    table.indexed = &largest;
    int64_t block;
    for (int64_t row = 0; indices->data && table.depth && row < table.rows; row++)
        TN_TRY(locate(&table, indices->data, row, &block, c->error));
    return TENON_OK;
}

/* The shape of x, with the rows in place of the axes that they pick from. */
static tenon_status picked_shape(tn_inference *c, const index_table *table, tn_shape *shape)
{
    const tn_shape *x = table->indexed;
    int rank = x->rank - table->depth + table->row_rank;
    if (rank > TN_MAX_RANK)
        return tn_over_limit(c->error, NULL, TN_LIMIT_RANK, "indexing gives %d dimensions", rank);
    *shape = *x;
    shape->rank = table->axis;
    for (int axis = 0; axis < table->row_rank; axis++)
        shape->dims[shape->rank++] = tn_input_shape(c->node, 1)->dims[axis];
    for (int axis = table->axis + table->depth; axis < x->rank; axis++)
        shape->dims[shape->rank++] = x->dims[axis];
    return TENON_OK;
}

static tenon_status gather_infer(tn_inference *c)
{
    TN_TRY(check_indices(c));
    index_table table = index_table_of(c->node);
    TN_TRY(picked_shape(c, &table, &c->results[0].shape));
    int quant_axis = tn_quant_axis(c->node);
    if (quant_axis < table.axis)
        return TENON_OK;
    return tn_move_quant_axis(c,
                              quant_axis < table.axis + table.depth ? -1 : quant_axis + table.row_rank - table.depth);
}

static tenon_status gather_evaluate(const tn_evaluation *e)
{
    index_table table = index_table_of(e->node);
    size_t bytes = (size_t)block_length(&table) * tenon_dtype_size(tn_input_type(e->node, 0)->dtype);
    int64_t outer = tn_shape_product(table.indexed, 0, table.axis);
    int64_t blocks = tn_shape_product(table.indexed, table.axis, table.axis + table.depth);
    char *to = e->results[0];
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t row = 0; row < table.rows; row++, to += bytes) {
            int64_t block;
            TN_TRY(locate(&table, e->inputs[1], row, &block, e->error));
            memcpy(to, (const char *)e->inputs[0] + (size_t)(i * blocks + block) * bytes, bytes);
        }
    }
    return TENON_OK;
}

const tn_op_definition tn_gather_op = {
    .name = "gather",
    .required_inputs = 2,
    .takes_quant = true,
    .infer = gather_infer,
    .evaluate = gather_evaluate,
    .describe = tn_describe_axis,
    .only_copies = tn_always,
};

const tn_op_definition tn_gather_nd_op = {
    .name = "gather_nd",
    .required_inputs = 2,
    .takes_quant = true,
    .infer = gather_infer,
    .evaluate = gather_evaluate,
    .describe = tn_describe_nothing,
    .only_copies = tn_always,
};

static const struct {
    const char *name;
    unsigned dtypes;
    tn_function function;
} scatter_kinds[] = {
    [TN_SCATTER_REPLACE] = {"replace", TN_ANY_DTYPE, TN_FN_COUNT},
    [TN_SCATTER_ADD] = {"add", TN_NUMBERS, TN_FN_ADD},
    [TN_SCATTER_MUL] = {"mul", TN_NUMBERS, TN_FN_MUL},
    [TN_SCATTER_MIN] = {"min", TN_ANY_DTYPE, TN_FN_MIN},
    [TN_SCATTER_MAX] = {"max", TN_ANY_DTYPE, TN_FN_MAX},
};

static tenon_status scatter_infer(tn_inference *c)
{
    tn_scatter_kind kind = c->node->attrs.scatter;
    tenon_dtype dtype = c->results[0].dtype;
    TN_TRY(tn_check_range(c, "the kind of scatter", kind, 0, TN_SCATTER_MAX));
    TN_TRY(tn_check_dtype(c, "a scatter with arithmetic", dtype, scatter_kinds[kind].dtypes));
    TN_TRY(check_indices(c));
    index_table table = index_table_of(c->node);
    tn_shape updates;
    TN_TRY(picked_shape(c, &table, &updates));
    return tn_check_input(c, 2, "the updates", dtype, updates);
}

static tenon_status scatter_evaluate(const tn_evaluation *e)
{
    const tn_type *type = tn_input_type(e->node, 0);
    tn_scatter_kind kind = e->node->attrs.scatter;
    index_table table = index_table_of(e->node);
    int64_t length = block_length(&table);
    memcpy(e->results[0], e->inputs[0], tn_type_bytes(type));
    for (int64_t row = 0; row < table.rows; row++) {
        int64_t block;
        TN_TRY(locate(&table, e->inputs[1], row, &block, e->error));
        for (int64_t i = 0; i < length; i++) {
            tn_number update = tn_load_number(type->dtype, e->inputs[2], row * length + i);
            if (kind != TN_SCATTER_REPLACE)
                update = tn_combine(scatter_kinds[kind].function, type->dtype,
                                    tn_load_number(type->dtype, e->results[0], block * length + i), update);
            tn_store_number(type->dtype, e->results[0], block * length + i, update);
        }
    }
    return TENON_OK;
}

static void scatter_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s%s", scatter_kinds[node->attrs.scatter].name,
                     node->attrs.scattering.into_cache ? " into_cache" : "");
}

static unsigned scatter_onnx_types(const tn_node *node)
{
    return node->attrs.scatter == TN_SCATTER_REPLACE ? TN_ONNX_ANY : TN_ONNX_WIDE;
}

const tn_op_definition tn_scatter_nd_op = {
    .name = "scatter_nd",
    .required_inputs = 3,
    .infer = scatter_infer,
    .evaluate = scatter_evaluate,
    .describe = scatter_describe,
    .onnx_types_for = scatter_onnx_types,
};
