/* Arithmetic on one element of any type, for the work that has no vector kernel. */
#ifndef TN_STEPS_SCALAR_H
#define TN_STEPS_SCALAR_H

#include "runtime/format/steps.h"

#include <stdbool.h>

/* The widest type of each family holds all the others. Signed integers are read through `whole`. */
typedef union tn_scalar {
    double real;
    int64_t whole;
    uint64_t bits;
} tn_scalar;

typedef enum tn_family {
    TN_REAL,
    TN_SIGNED,
    TN_UNSIGNED,
    TN_LOGICAL
} tn_family;

tn_family tn_family_of(uint32_t dtype);

/* Moves elements at, at + stride, ... of an array. Storing rounds floats and wraps integers. */
void tn_load_scalars(uint32_t dtype, const void *data, ptrdiff_t at, ptrdiff_t stride, size_t count, tn_scalar *to);
void tn_store_scalars(uint32_t dtype, void *data, ptrdiff_t at, ptrdiff_t stride, size_t count, const tn_scalar *from);

/* Prepares scalars loaded as one type for storing as another. */
void tn_convert_scalars(uint32_t from_dtype, uint32_t to_dtype, size_t count, tn_scalar *scalars);

/* The function that joins two elements in a fold of this kind. */
static inline uint32_t tn_fold_function(uint32_t kind)
{
    static const uint32_t functions[TN_FOLD_END] = {[TN_FOLD_SUM] = TN_F_ADD,
                                                    [TN_FOLD_MEAN] = TN_F_ADD,
                                                    [TN_FOLD_MIN] = TN_F_MIN,
                                                    [TN_FOLD_MAX] = TN_F_MAX,
                                                    [TN_FOLD_PRODUCT] = TN_F_MUL};
    return functions[kind];
}

/* a[i] = function(a[i], b[i]); a comparison gives a logical result. Returns NULL, or what is wrong with the data. */
const char *tn_apply_scalars(const tn_call *call, tn_family family, size_t count, tn_scalar *a, const tn_scalar *b);

#endif
