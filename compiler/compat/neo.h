/* The prefix by which SageMaker Neo's users know a mistake of their own. */
#ifndef TN_COMPAT_NEO_H
#define TN_COMPAT_NEO_H

#include "compiler/base/error.h"

/* Marks a failure as one in the user's model or settings, unless it is Tenon's own, and names the file if `file_name`
 * is not NULL. Returns `status`. */
tenon_status tn_blame_input(tenon_status status, const char *file_name, tenon_error *error);

/* Takes that mark off a message, so that a caller can put more context after it. */
void tn_drop_blame(tenon_error *error);

#endif
