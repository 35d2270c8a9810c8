#include "compiler/graph/growth.h"
#include "compiler/graph/storage.h"

#include <stdlib.h>

tn_value *tn_new_constant(tn_builder *b, const tn_type *type, void **data)
{
    *data = NULL;
    tn_value *value = tn_new_value(b, type);
    if (!value)
        return NULL;
    size_t bytes = tn_type_bytes(type);
    tenon_error cause;
    if (tn_check_constant_bytes(b->graph, b->graph->constant_bytes + bytes, &cause) != TENON_OK)
        return tn_reject_with(b, &cause);
    if (!tn_may_grow(b, bytes))
        return NULL;
    tn_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return tn_reject_for_memory(b);
    block->bytes = bytes;
    b->graph->constant_bytes += bytes;
    block->next = b->graph->blocks;
    b->graph->blocks = block;
    value->block = block;
    value->data = *data = block->data;
    return value;
}

tn_value *tn_blank_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, void **data)
{
    return tn_new_constant(b, &(tn_type){.dtype = dtype, .shape = shape}, data);
}

tn_value *tn_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const void *data)
{
    void *copy;
    tn_value *value = tn_blank_constant(b, dtype, shape, &copy);
    size_t bytes = copy ? tn_type_bytes(&value->type) : 0;
    if (dtype == TENON_BOOL) {
        /* A file may hold any byte for true. */
        for (size_t i = 0; i < bytes; i++)
            ((uint8_t *)copy)[i] = ((const uint8_t *)data)[i] != 0;
    } else if (bytes) {
        memcpy(copy, data, bytes);
    }
    return value;
}

tn_value *tn_filled(tn_builder *b, tenon_dtype dtype, tn_shape shape, double number)
{
    void *data;
    tn_value *value = tn_blank_constant(b, dtype, shape, &data);
    size_t bytes = data ? tn_type_bytes(&value->type) : 0;
    if (!bytes)
        return value;
    tn_store_real(dtype, data, 0, number);
    for (size_t done = tenon_dtype_size(dtype); done < bytes; done *= 2)
        memcpy((char *)data + done, data, done < bytes - done ? done : bytes - done);
    return value;
}

tn_value *tn_scalar(tn_builder *b, tenon_dtype dtype, double number)
{
    return tn_filled(b, dtype, TN_SCALAR, number);
}

tn_value *tn_scalar_like(tn_builder *b, const tn_value *like, double number)
{
    return like ? tn_scalar(b, like->type.dtype, number) : NULL;
}

tn_value *tn_int64_list(tn_builder *b, const int64_t *numbers, int64_t count)
{
    return tn_constant(b, TENON_INT64, TN_SHAPE(count), numbers);
}

tn_value *tn_iota(tn_builder *b, tenon_dtype dtype, int64_t count)
{
    void *data;
    tn_value *value = tn_blank_constant(b, dtype, TN_SHAPE(count), &data);
    for (int64_t i = 0; data && i < count; i++)
        tn_store_integer(dtype, data, i, i);
    return value;
}

bool tn_is_uniform(const tn_value *value, double *number)
{
    if (!value || !value->data || !tn_element_count(&value->type))
        return false;
    size_t size = tenon_dtype_size(value->type.dtype);
    if (memcmp(value->data, (const char *)value->data + size, tn_type_bytes(&value->type) - size) != 0)
        return false;
    *number = tn_load_real(value->type.dtype, value->data, 0);
    return true;
}
