#include "compiler/base/buffer.h"

#include "compiler/base/plain_locale.h"

#include <stdlib.h>
#include <string.h>

void *tn_buffer_extend(tn_buffer *buffer, size_t size)
{
    buffer->failed |= size > SIZE_MAX / 4 - buffer->size;
    if (buffer->failed)
        return NULL;
    if (buffer->size + size >= buffer->capacity) {
        size_t capacity = buffer->size + buffer->size / 2 + size + 64;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    return memset(added, 0, size + 1);
}

void tn_buffer_append(tn_buffer *buffer, const void *data, size_t size)
{
    void *added = tn_buffer_extend(buffer, size);
    if (added && size)
        memcpy(added, data, size);
}

void tn_buffer_format(tn_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = tn_format_plainly(NULL, 0, format, arguments);
    va_end(arguments);
    char *added = tn_buffer_extend(buffer, (size_t)length);
    if (!added)
        return;
    va_start(arguments, format);
    (void)tn_format_plainly(added, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void tn_buffer_free(tn_buffer *buffer)
{
    free(buffer->data);
    *buffer = (tn_buffer){0};
}
