#ifndef TN_EXPORT_BUNDLE_COMPRESS_H
#define TN_EXPORT_BUNDLE_COMPRESS_H

#include "compiler/base/buffer.h"

/* Appends `plain` as the pieces of runtime/format/bundle.h. `starts` are the ascending offsets at which its contents
 * change in kind. */
tenon_status tn_compress(const tn_buffer *plain, const size_t *starts, size_t start_count, const tenon_limits *limits,
                         tn_buffer *out, tenon_error *error);

#endif
