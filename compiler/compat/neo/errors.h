/* The prefix by which SageMaker Neo's users know a mistake of their own. */
#ifndef TN_COMPAT_NEO_ERRORS_H
#define TN_COMPAT_NEO_ERRORS_H

#include "compiler/base/error.h"

/* Starts the message with "InputConfiguration: " if its status blames the user's files or settings, and returns
 * `status`. Call it only where an error leaves the library. */
tenon_status tn_add_neo_prefix(tenon_status status, tenon_error *error);

#endif
