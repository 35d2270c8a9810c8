/* Arithmetic on one element of any type, for the work that has no vector kernel. */
#ifndef TN_STEPS_SCALAR_H
#define TN_STEPS_SCALAR_H

#include "runtime/steps/step.h"

TN_INTERNAL tn_family tn_family_of(uint32_t dtype);

/* Moves elements at, at + stride, ... of an array. Storing rounds floats and wraps integers. */
TN_INTERNAL void tn_load_scalars(uint32_t dtype, const void *data, ptrdiff_t at, ptrdiff_t stride, size_t count,
                                 tn_widened *to);
TN_INTERNAL void tn_store_scalars(uint32_t dtype, void *data, ptrdiff_t at, ptrdiff_t stride, size_t count,
                                  const tn_widened *from);

/* Prepares scalars loaded as one type for storing as another. */
TN_INTERNAL void tn_convert_scalars(uint32_t from_dtype, uint32_t to_dtype, size_t count, tn_widened *scalars);

/* As tn_use_kernel, for a function on elements of this type. */
TN_INTERNAL void tn_use_scalar_function(tn_checker *c, uint32_t function, uint32_t dtype);

static const tn_call tn_no_parameters = {0};

#endif
