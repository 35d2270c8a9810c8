#include "compiler/graph/storage.h"

#include "compiler/graph/growth.h"

#include <stdlib.h>

#define VALUES_PER_NODE 8 /* folded ones included */

tn_value *tn_new_value(tn_builder *b, const tn_type *type)
{
    if (!tn_may_continue(b))
        return NULL;
    tenon_error cause;
    if (tn_check_type_within(type, &b->graph->limits, &cause) != TENON_OK)
        return tn_reject_with(b, &cause);
    if (b->graph->value_count >= VALUES_PER_NODE * tn_build_limit(b, TN_LIMIT_NODES))
        return tn_reject_over(b, TN_LIMIT_NODES, "the model has more than %d tensors for each node that it may have",
                              VALUES_PER_NODE);
    tn_value *value = tn_may_grow(b, 0) ? tn_builder_array(b, 1, sizeof *value) : NULL;
    if (!value)
        return NULL;
    value->type = (tn_type){.dtype = type->dtype, .shape.rank = type->shape.rank, .quant = type->quant};
    memcpy(value->type.shape.dims, type->shape.dims, (size_t)type->shape.rank * sizeof(int64_t));
    value->id = b->graph->value_count++;
    return value;
}

/* The caller sets the value's data. */
static tn_value *new_value_with_block(tn_builder *b, const tn_type *type, tn_block *lender)
{
    if (type->shape.rank <= TN_MAX_RANK && tn_open_axes_of(&type->shape))
        return tn_refuse(b, "it needs a table of shape %s, so those sizes must be fixed, with --input-shape or --size",
                         tn_shape_text(&type->shape).text);
    tn_value *value = tn_new_value(b, type);
    if (!value)
        return NULL;
    size_t bytes = tn_type_bytes(type);
    tenon_error cause;
    if (tn_check_constant_bytes(b->graph, b->graph->constant_bytes + bytes, &cause) != TENON_OK)
        return tn_reject_with(b, &cause);
    if (!tn_may_grow(b, bytes))
        return NULL;
    tn_block *block = calloc(1, sizeof *block + (lender ? 0 : bytes));
    if (!block)
        return tn_reject_for_memory(b);
    *block = (tn_block){.next = b->graph->blocks, .lender = lender, .bytes = bytes, .holders = 1, .id = value->id};
    b->graph->constant_bytes += bytes;
    b->graph->blocks = block;
    value->block = block;
    return value;
}

tn_value *tn_new_constant(tn_builder *b, const tn_type *type, void **data)
{
    *data = NULL;
    tn_value *value = new_value_with_block(b, type, NULL);
    if (value)
        value->data = *data = value->block->data;
    return value;
}

tn_value *tn_borrow_constant(tn_builder *b, const tn_value *source)
{
    tn_value *value = new_value_with_block(b, &source->type, source->block);
    if (value) {
        value->data = source->data;
        source->block->holders++;
    }
    return value;
}
