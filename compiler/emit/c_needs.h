/* Which steps, kernels and functions of the runtime a program needs. */
#ifndef TN_EMIT_C_NEEDS_H
#define TN_EMIT_C_NEEDS_H

#include "compiler/emit/c.h"
#include "compiler/emit/c_library.h"

/* Loads the library, and narrows its lists to what the model uses. Appends the code that defines tn_class_of and the
 * two tables of kernels, tn_model_kernels and tn_model_integers, which name nothing else. */
void tn_c_write_tables(const tn_c_model *model, tn_c_library *library, tn_buffer *out);

#endif
