#include "compiler/import/shared.h"

#include "compiler/graph/compose.h"

#include <limits.h>

bool tn_is_among(const void *item, const void *items, size_t count, size_t item_size)
{
    for (size_t i = 0; i < count; i++)
        if (memcmp(item, (const char *)items + i * item_size, item_size) == 0)
            return true;
    return false;
}

tn_value *tn_unpacked_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const uint8_t *bytes, int bits)
{
    void *data = NULL;
    tn_value *constant = tn_blank_constant(b, dtype, shape, &data);
    int64_t count = constant ? tn_element_count(&constant->type) : 0;
    int sign = tn_is_signed(dtype) ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; i < count; i++) {
        int field = bytes[i * bits / CHAR_BIT] >> (i * bits % CHAR_BIT) & ((1 << bits) - 1);
        ((uint8_t *)data)[i] = (uint8_t)((field ^ sign) - sign);
    }
    return constant;
}

tn_value *tn_squeeze_axes(tn_builder *b, tn_value *x, uint32_t axes)
{
    for (int axis = TN_MAX_RANK - 1; axis >= 0; axis--)
        if (axes >> axis & 1)
            x = tn_squeeze(b, x, axis);
    return x;
}

tn_value *tn_squeeze_all(tn_builder *b, tn_value *x)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        int64_t size = x->type.shape.dims[axis];
        if (tn_may_be_equal(size, 1) && !tn_require_fixed(b, size, "a size that it drops only if that is 1"))
            return NULL;
        axes |= (uint32_t)(size == 1) << axis;
    }
    return tn_squeeze_axes(b, x, axes);
}

int64_t tn_whole_factor(int64_t from, int64_t to)
{
    int64_t factor = tn_most(from) > 0 ? tn_most(to) / tn_most(from) : 0;
    return tn_size_mul(from, factor) == to ? factor : 0;
}

tn_value *tn_clamp_to_sizes(tn_builder *b, tn_value *x, int64_t low, int64_t high)
{
    if (!x)
        return NULL;
    tenon_dtype dtype = x->type.dtype;
    x = tn_binary(b, TN_FN_MAX, x, tn_size_scalar(b, dtype, low));
    return tn_binary(b, TN_FN_MIN, x, tn_size_scalar(b, dtype, high));
}
