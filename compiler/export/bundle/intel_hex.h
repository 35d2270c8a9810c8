#ifndef TN_EXPORT_BUNDLE_INTEL_HEX_H
#define TN_EXPORT_BUNDLE_INTEL_HEX_H

#include "compiler/base/buffer.h"

/* Appends Intel HEX that places the bytes at `address`. Refuses what would pass 4 GiB. */
tenon_status tn_write_intel_hex(const void *data, size_t size, uint64_t address, tn_buffer *out, tenon_error *error);

#endif
