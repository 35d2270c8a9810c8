/* Makes constants, whose shapes are never open. The calls follow the rules in builder.h. */
#ifndef TN_GRAPH_CONSTANTS_H
#define TN_GRAPH_CONSTANTS_H

#include "compiler/graph/builder_state.h"

/* Copies `data`, which need not be aligned. */
tn_value *tn_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const void *data);

/* Zeroed; the caller fills it through *data before using the value. */
tn_value *tn_blank_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, void **data);

tn_value *tn_scalar(tn_builder *b, tenon_dtype dtype, double number);
tn_value *tn_scalar_like(tn_builder *b, const tn_value *like, double number);
tn_value *tn_filled(tn_builder *b, tenon_dtype dtype, tn_shape shape, double number);
tn_value *tn_int64_list(tn_builder *b, const int64_t *numbers, int64_t count);

#endif
