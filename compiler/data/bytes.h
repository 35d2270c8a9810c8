/* Fields of binary headers. */
#ifndef TN_DATA_BYTES_H
#define TN_DATA_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* An unsigned number of one to four bytes. */
static inline uint32_t tn_little_endian(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint32_t)bytes[i] << (8 * i);
    return number;
}

static inline bool tn_has_magic(const uint8_t *bytes, size_t size, const char *magic)
{
    return size >= strlen(magic) && memcmp(bytes, magic, strlen(magic)) == 0;
}

#endif
