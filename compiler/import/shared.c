#include "compiler/import/shared.h"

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
