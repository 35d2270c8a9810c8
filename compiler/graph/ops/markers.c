/* The markers of loops and branches. They compute nothing by themselves: evaluate.c follows them. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/regions.h"

static tenon_status give_token(tn_inference *c)
{
    c->results[0] = (tn_type){.dtype = TENON_BOOL};
    return TENON_OK;
}

static tenon_status check_follows(tn_inference *c, tn_op earlier)
{
    if (tn_producer(c->node->inputs[0], earlier))
        return TENON_OK;
    return tn_invalid(c, "%s does not follow the marker that it needs", c->name);
}

/* The node carries values of the same element types and ranks as an earlier marker. */
static tenon_status check_carries_same(tn_inference *c, const tn_node *earlier)
{
    tn_carried ours = tn_carried_by(c->node), theirs = tn_carried_by(earlier);
    TN_TRY(tn_check_range(c, "the number of carried values", ours.count, theirs.count, theirs.count));
    for (int i = 0; i < ours.count; i++) {
        const tn_type *type = &theirs.values[i]->type;
        const tn_shape *shape = &ours.values[i]->type.shape;
        TN_TRY(tn_check_input(c, 1 + i, "a carried value", type->dtype,
                              shape->rank == type->shape.rank ? *shape : type->shape));
    }
    return give_token(c);
}

static tenon_status infer_loop_test(tn_inference *c)
{
    TN_TRY(check_follows(c, TN_OP_LOOP_BEGIN));
    return tn_check_input(c, 1, "the condition", TENON_BOOL, TN_SCALAR);
}

static tenon_status infer_loop_end(tn_inference *c)
{
    TN_TRY(check_follows(c, TN_OP_LOOP_TEST));
    return check_carries_same(c, tn_first_marker(c->node));
}

static tenon_status infer_if_begin(tn_inference *c)
{
    return tn_check_input(c, 0, "the condition", TENON_BOOL, TN_SCALAR);
}

static tenon_status infer_if_else(tn_inference *c)
{
    return check_follows(c, TN_OP_IF_BEGIN);
}

static tenon_status infer_if_end(tn_inference *c)
{
    TN_TRY(check_follows(c, TN_OP_IF_ELSE));
    return check_carries_same(c, c->node->inputs[0]->producer);
}

static tenon_status infer_carried(tn_inference *c)
{
    const tn_value *token = c->node->inputs[0];
    if (!tn_producer(token, TN_OP_LOOP_BEGIN) && !tn_producer(token, TN_OP_LOOP_END))
        TN_TRY(check_follows(c, TN_OP_IF_END));
    tn_carried carried = tn_carried_by(token->producer);
    TN_TRY(tn_check_range(c, "the index", c->node->attrs.carried.index, 0, carried.count - 1));
    c->results[0] = carried.values[c->node->attrs.carried.index]->type;
    TN_TRY(tn_check_range(c, "the axis", c->node->attrs.carried.size_axis, 0, c->results[0].shape.rank));
    if (c->node->attrs.carried.size_axis)
        c->results[0] = (tn_type){.dtype = TENON_INT64};
    else if (c->node->attrs.carried.shape.rank)
        c->results[0].shape = c->node->attrs.carried.shape;
    return TENON_OK;
}

static void describe_index(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " index=%d", node->attrs.carried.index);
    if (node->attrs.carried.size_axis)
        tn_buffer_format(text, " size of axis=%d", node->attrs.carried.size_axis - 1);
}

const tn_op_definition tn_loop_begin_op = {
    .name = "loop_begin", .required_inputs = 1, .variadic = true, .infer = give_token, .describe = tn_describe_nothing};
const tn_op_definition tn_loop_test_op = {
    .name = "loop_test", .required_inputs = 2, .infer = infer_loop_test, .describe = tn_describe_nothing};
const tn_op_definition tn_loop_end_op = {.name = "loop_end",
                                         .required_inputs = 2,
                                         .variadic = true,
                                         .infer = infer_loop_end,
                                         .describe = tn_describe_nothing};
const tn_op_definition tn_if_begin_op = {
    .name = "if_begin", .required_inputs = 1, .infer = infer_if_begin, .describe = tn_describe_nothing};
const tn_op_definition tn_if_else_op = {
    .name = "if_else", .required_inputs = 1, .variadic = true, .infer = infer_if_else, .describe = tn_describe_nothing};
const tn_op_definition tn_if_end_op = {
    .name = "if_end", .required_inputs = 1, .variadic = true, .infer = infer_if_end, .describe = tn_describe_nothing};
const tn_op_definition tn_carried_op = {
    .name = "carried",
    .required_inputs = 1,
    .infer = infer_carried,
    .describe = describe_index,
    .sizes = {TN_SIZES_IN(carried.shape.dims)},
};
