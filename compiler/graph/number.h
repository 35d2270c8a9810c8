/* Elements of any type, widened so that one piece of code can compute with them all. */
#ifndef TN_GRAPH_NUMBER_H
#define TN_GRAPH_NUMBER_H

#include "compiler/graph/type.h"

/* `real` for a float type and `integer` for the others. A uint64 keeps its bits. */
typedef union tn_number {
    double real;
    int64_t integer;
} tn_number;

tn_number tn_load_number(tenon_dtype dtype, const void *data, int64_t index);
void tn_store_number(tenon_dtype dtype, void *data, int64_t index, tn_number number);

/* Loads elements start, start + step, ...; stores consecutive ones, converting as TN_OP_CAST does from `source`. */
void tn_load_numbers(tenon_dtype dtype, const void *data, int64_t start, int64_t step, int64_t count,
                     tn_number *numbers);
void tn_store_numbers(tenon_dtype dtype, void *data, int64_t start, int64_t count, tenon_dtype source,
                      const tn_number *numbers);

/* The ends of a type's range, which for a float are the infinities. */
tn_number tn_lowest_number(tenon_dtype dtype);
tn_number tn_highest_number(tenon_dtype dtype);

#endif
