#include "compiler/graph/constants.h"

#include "compiler/graph/storage.h"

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
