#ifndef TN_BASE_BYTES_H
#define TN_BASE_BYTES_H

#include "compiler/base/buffer.h"
#include "tenon/compiler.h"

/* Ends a pipeline: hands the buffer's contents to the caller if `status` is TENON_OK, and otherwise frees them and
 * gives NULL. Returns the final status. */
tenon_status tn_deliver(tenon_status status, tn_buffer *buffer, tenon_bytes **result, tenon_error *error);

#endif
