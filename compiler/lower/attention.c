/* Finds softmax(queries keys * scale + mask) values among the matrix products, and makes it one step. */
#include "compiler/lower/legalize/legalize.h"
#include "compiler/lower/lowering.h"

#include <math.h>

typedef struct attention {
    const tn_node *scaling, *masking, *softmax, *last;
    float scale;
    const tn_value *mask;
} attention;

static const tn_value *other_input(const tn_node *node, const tn_value *value)
{
    return node->inputs[node->inputs[0] == value];
}

/* The factor by which `node` scales `value`, or 0. */
static float scale_of(const tn_node *node, const tn_value *value)
{
    tn_function function = node->attrs.elementwise.function;
    double number;
    if ((function != TN_FN_MUL && (function != TN_FN_DIV || node->inputs[0] != value)) ||
        !tn_is_uniform(other_input(node, value), &number))
        return 0;
    number = function == TN_FN_DIV ? 1 / number : number;
    /* The step scales the keys, which must neither overflow nor vanish where the scores would not. */
    return fabs(number) > 0x1p-16 && fabs(number) < 0x1p16 ? (float)number : 0;
}

static bool match(const tn_lowering *l, const tn_node *first, attention *found)
{
    const tn_value *value = first->outputs[0];
    const tn_shape *shape = &value->type.shape;
    const tn_node *reader = l->slots[value->id].reader;
    *found = (attention){.scale = 1};
    if (reader && reader->op == TN_OP_ELEMENTWISE && scale_of(reader, value) != 0) {
        found->scaling = reader;
        found->scale = scale_of(reader, value);
        value = reader->outputs[0];
        reader = l->slots[value->id].reader;
    }
    if (reader && reader->op == TN_OP_ELEMENTWISE && reader->attrs.elementwise.function == TN_FN_ADD) {
        found->masking = reader;
        found->mask = other_input(reader, value);
        value = reader->outputs[0];
        reader = l->slots[value->id].reader;
    }
    if (!reader || reader->op != TN_OP_SOFTMAX || reader->attrs.softmax.log ||
        reader->attrs.softmax.axis != shape->rank - 1 || value->type.dtype != TENON_FLOAT32 ||
        !tn_same_shape(&value->type.shape, shape))
        return false;
    found->softmax = reader;
    found->last = l->slots[reader->outputs[0]->id].reader;
    if (!found->last || found->last->op != TN_OP_MATMUL || found->last->inputs[0] != reader->outputs[0] ||
        tn_is_dense_layer(found->last))
        return false;
    tn_shape result = found->last->outputs[0]->type.shape;
    result.dims[result.rank - 1] = shape->dims[shape->rank - 1];
    return tn_same_shape(&result, shape);
}

bool tn_defer_attention(tn_lowering *l, const tn_node *first)
{
    attention found;
    if (!match(l, first, &found) || l->slots[found.softmax->outputs[0]->id].ready)
        return false;
    const tn_node *between[] = {found.scaling, found.masking, found.softmax};
    for (size_t i = 0; i < TN_COUNT(between); i++)
        if (between[i])
            tn_absorb(l, between[i]);
    l->slots[found.last->outputs[0]->id].scores = first;
    return true;
}

void tn_lower_attention(tn_lowering *l, const tn_node *first)
{
    attention found;
    if (!match(l, first, &found))
        return;
    const tn_value *result = found.last->outputs[0];
    const tn_shape scores = first->outputs[0]->type.shape, rows = tn_row_major(scores.rank);
    tn_view views[5] = {0};
    views[1] = tn_arrange(l, tn_batched_view(l, first->inputs[0], scores), rows, TN_FIT_ROWS);
    views[2] = tn_batched_view(l, first->inputs[1], scores);
    views[3] = tn_batched_view(l, found.last->inputs[1], scores);
    if (found.mask) {
        tn_view mask = tn_view_of(l, found.mask);
        views[4] = tn_view_broadcast(&mask, scores);
        if (views[4].strides[scores.rank - 2] < 0 || !tn_view_fits(&views[4], rows, TN_FIT_ROWS))
            views[4] = tn_arrange(l, views[4], rows, TN_FIT_DENSE);
    }
    views[0] = tn_place_product(l, result);
    tn_attention_step step = {.depth = (uint32_t)views[1].shape.dims[scores.rank - 1],
                              .keys = (uint32_t)scores.dims[scores.rank - 1],
                              .scale = found.scale};
    tn_describe_matrices(views, 5, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_ATTENTION, step);
}
