#include "compiler/graph/ops/definition.h"

#include <inttypes.h>
#include <stddef.h>

tenon_status tn_check_dtype(tn_inference *c, const char *what, tenon_dtype dtype, unsigned accepted)
{
    if ((tn_is_float(dtype) && accepted & TN_FLOATS) || (tn_is_integer(dtype) && accepted & TN_INTEGERS) ||
        (dtype == TENON_BOOL && accepted & TN_BOOLS))
        return TENON_OK;
    return tn_fail(c->error, TENON_UNSUPPORTED, "%s does not take %s tensors", what, tenon_dtype_name(dtype));
}

static bool assume(tn_inference *c, tn_condition condition)
{
    bool has_no_high = condition.high >= TN_UNBOUNDED && !tn_is_open(condition.high);
    if (tn_always_at_most(condition.low, condition.size) &&
        (has_no_high || tn_always_at_most(condition.size, condition.high)))
        return true;
    if (tn_size_less(condition.size, condition.low) == 1 || tn_size_less(condition.high, condition.size) == 1)
        return false;
    if (c->require)
        c->require(c->user, &condition);
    return true;
}

bool tn_assume(tn_inference *c, const char *what, int64_t size, int64_t low, int64_t high)
{
    return assume(c, (tn_condition){what, size, low, high, size});
}

static const char disagreement[] = "sizes disagree: a size";

bool tn_assume_equal(tn_inference *c, int64_t size, int64_t other)
{
    return tn_is_open(size) ? tn_assume(c, disagreement, size, other, other)
                            : tn_assume(c, disagreement, other, size, size);
}

bool tn_assume_shape(tn_inference *c, const tn_shape *shape, const tn_shape *other)
{
    bool agree = shape->rank == other->rank;
    for (int axis = 0; agree && axis < shape->rank; axis++)
        agree = tn_assume_equal(c, shape->dims[axis], other->dims[axis]);
    return agree;
}

bool tn_assume_broadcast(tn_inference *c, const tn_shape *from, const tn_shape *to)
{
    bool agree = from->rank <= to->rank;
    for (int axis = 0; agree && axis < from->rank; axis++) {
        int64_t size = from->dims[axis], target = to->dims[axis + to->rank - from->rank];
        if (tn_may_stretch(size, target)) {
            int64_t stretched = tn_size_select(tn_size_less(1, size), size, target);
            agree = assume(c, (tn_condition){disagreement, stretched, target, target, size});
        } else if (size != 1) {
            agree = tn_assume_equal(c, size, tn_may_be_equal(size, target) ? target : 1);
        }
    }
    return agree;
}

tenon_status tn_check_range(tn_inference *c, const char *what, int64_t number, int64_t low, int64_t high)
{
    /* No open size reaches the limit on tensors, which lowering applies to their bounds. */
    if (tn_assume(c, what, number, low, tn_is_open(number) && high == TN_MAX_TENSOR_BYTES ? TN_UNBOUNDED : high))
        return TENON_OK;
    return tn_invalid(c, "%s is %s, but must be from %s to %s", what, tn_size_text(number).text, tn_size_text(low).text,
                      tn_size_text(high).text);
}

tenon_status tn_check_axis(tn_inference *c, int axis)
{
    const tn_shape *shape = tn_input_shape(c->node, 0);
    if (axis >= 0 && axis < shape->rank)
        return TENON_OK;
    return tn_invalid(c, "axis %d is out of range for shape %s", axis, tn_shape_text(shape).text);
}

tenon_status tn_infer_reduced(tn_inference *c, uint32_t axes)
{
    for (int axis = 0; axes; axes >>= 1, axis++) {
        if (axes & 1) {
            TN_TRY(tn_check_axis(c, axis));
            c->results[0].shape.dims[axis] = 1;
        }
    }
    return TENON_OK;
}

tenon_status tn_check_broadcast(tn_inference *c, int index, const tn_shape *shape)
{
    if (tn_assume_broadcast(c, tn_input_shape(c->node, index), shape))
        return TENON_OK;
    return tn_invalid(c, "cannot broadcast %s to %s", tn_shape_text(tn_input_shape(c->node, index)).text,
                      tn_shape_text(shape).text);
}

tenon_status tn_check_same_dtype(tn_inference *c, int first, int second)
{
    const tn_type *a = tn_input_type(c->node, first), *b = tn_input_type(c->node, second);
    if (a->dtype == b->dtype)
        return TENON_OK;
    return tn_invalid(c, "the inputs %s and %s must have the same element type", tn_type_text(a).text,
                      tn_type_text(b).text);
}

tenon_status tn_check_input(tn_inference *c, int index, const char *what, tenon_dtype dtype, tn_shape shape)
{
    const tn_value *input = c->node->inputs[index];
    if (!input || (input->type.dtype == dtype && tn_assume_shape(c, &input->type.shape, &shape)))
        return TENON_OK;
    return tn_invalid(c, "%s must be %s, not %s", what, tn_type_text(&(tn_type){.dtype = dtype, .shape = shape}).text,
                      tn_type_text(&input->type).text);
}

int tn_quant_axis(const tn_node *node)
{
    const tn_quant *quant = tn_input_type(node, 0)->quant;
    return quant && quant->count != 1 ? quant->axis : -1;
}

tenon_status tn_move_quant_axis(tn_inference *c, int axis)
{
    int old_axis = tn_quant_axis(c->node);
    if (old_axis < 0 || old_axis == axis)
        return TENON_OK;
    if (axis < 0)
        return tn_fail(c->error, TENON_UNSUPPORTED,
                       "%s cannot change axis %d, which has a quantisation scale per entry", c->name, old_axis);
    tn_quant *moved = TN_NEW(c->arena, tn_quant, 1);
    if (!moved)
        return tn_out_of_memory(c->error);
    *moved = *tn_input_type(c->node, 0)->quant;
    moved->axis = axis;
    c->results[0].quant = moved;
    return TENON_OK;
}

void tn_describe_list(tn_buffer *text, const char *name, const int64_t *numbers, int count)
{
    tn_buffer_format(text, " %s=[", name);
    for (int i = 0; i < count; i++)
        tn_buffer_format(text, "%s%s", i ? "," : "", tn_size_text(numbers[i]).text);
    tn_buffer_format(text, "]");
}

void tn_describe_axes(tn_buffer *text, uint32_t axes)
{
    tn_shape list = TN_SCALAR;
    for (int axis = 0; axis < TN_MAX_RANK; axis++)
        if (axes >> axis & 1)
            list.dims[list.rank++] = axis;
    tn_describe_list(text, "axes", list.dims, list.rank);
}

void tn_describe_flag(tn_buffer *text, const char *name, bool flag)
{
    if (flag)
        tn_buffer_format(text, " %s", name);
}

tenon_status tn_evaluate_copy(const tn_evaluation *e)
{
    memcpy(e->results[0], e->inputs[0], tn_type_bytes(tn_input_type(e->node, 0)));
    return TENON_OK;
}

void tn_describe_nothing(const tn_node *node, tn_buffer *text)
{
    (void)node;
    (void)text;
}

void tn_describe_axis(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " axis=%d", node->attrs.axis);
}

bool tn_always(const tn_node *node)
{
    (void)node;
    return true;
}

bool tn_permute_nothing(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    (void)node, (void)to, (void)attrs;
    return true;
}

_Static_assert(offsetof(tn_attrs, arg_reduce.axis) == 0 && offsetof(tn_attrs, cumsum.axis) == 0 &&
                   offsetof(tn_attrs, top_k.axis) == 0 && offsetof(tn_attrs, softmax.axis) == 0 &&
                   offsetof(tn_attrs, normalize.axis) == 0,
               "attrs.axis must read each operator's axis");

bool tn_permute_axis(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    attrs->axis = (int)to->dims[node->attrs.axis];
    return true;
}

tn_role tn_as_product(const tn_node *node)
{
    (void)node;
    return TN_ROLE_PRODUCT;
}

tn_role tn_as_movement(const tn_node *node)
{
    (void)node;
    return TN_ROLE_MOVEMENT;
}
