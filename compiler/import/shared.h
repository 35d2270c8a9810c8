/* What more than one importer needs, beyond the builder. */
#ifndef TN_IMPORT_SHARED_H
#define TN_IMPORT_SHARED_H

#include "compiler/graph/builder.h"

/* Whether an array has an item with the same bytes, such as the same handler. */
#define TN_IS_AMONG(item, array) tn_is_among(&(item), array, TN_COUNT(array), sizeof(item))
bool tn_is_among(const void *item, const void *items, size_t count, size_t item_size);

/* An int8 or uint8 constant from elements of 2 or 4 bits, which fill each byte from its low end. */
tn_value *tn_unpacked_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const uint8_t *bytes, int bits);

#endif
