/* What more than one importer needs, beyond the builder. */
#ifndef TN_IMPORT_SHARED_H
#define TN_IMPORT_SHARED_H

#include "compiler/graph/builder.h"

/* Whether an array has an item with the same bytes, such as the same handler. */
#define TN_IS_AMONG(item, array) tn_is_among(&(item), array, TN_COUNT(array), sizeof(item))
bool tn_is_among(const void *item, const void *items, size_t count, size_t item_size);

/* An int8 or uint8 constant from elements of 2 or 4 bits, which fill each byte from its low end. */
tn_value *tn_unpacked_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const uint8_t *bytes, int bits);

/* Drops the axes of a set of bits, or every axis of size 1. The latter refuses an open size that may be 1. */
tn_value *tn_squeeze_axes(tn_builder *b, tn_value *x, uint32_t axes);
tn_value *tn_squeeze_all(tn_builder *b, tn_value *x);

/* The whole number that takes one size to the other in every run, or 0. */
int64_t tn_whole_factor(int64_t from, int64_t to);

/* x limited to a range of sizes. */
tn_value *tn_clamp_to_sizes(tn_builder *b, tn_value *x, int64_t low, int64_t high);

/* An input's open first size. */
#define TN_BATCH_SIZE ((tn_named_size){.name = "batch", .is_made_up = true})

#endif
