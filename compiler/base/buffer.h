/* Growing bytes or text on the heap. A zeroed tn_buffer is empty. Check `failed` once, after the last append. */
#ifndef TN_BASE_BUFFER_H
#define TN_BASE_BUFFER_H

#include "compiler/base/error.h"

#include <stdbool.h>

typedef struct tn_buffer {
    char *data; /* followed by a zero byte; NULL until something is appended */
    size_t size, capacity;
    bool failed; /* memory ran out, and later appends did nothing */
} tn_buffer;

/* Adds zeroed bytes and returns them, valid until the next append; NULL on failure. */
void *tn_buffer_extend(tn_buffer *buffer, size_t size);
void tn_buffer_append(tn_buffer *buffer, const void *data, size_t size);
TN_PRINTF(2, 3) void tn_buffer_format(tn_buffer *buffer, const char *format, ...);
void tn_buffer_free(tn_buffer *buffer);

#endif
