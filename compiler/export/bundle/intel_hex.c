#include "compiler/export/bundle/intel_hex.h"

#include <inttypes.h>
#include <string.h>

#define ADDRESS_SPACE ((uint64_t)1 << 32)

enum {
    RECORD_DATA = 0,
    RECORD_END = 1,
    RECORD_UPPER_ADDRESS = 4,
    HEAD_BYTES = 4,  /* the count, the address and the type */
    LINE_BYTES = 32, /* divides 64 KiB, so aligned lines cross no boundary */
};

static void append_record(tn_buffer *out, uint8_t type, uint16_t address, const uint8_t *data, size_t size)
{
    uint8_t record[HEAD_BYTES + LINE_BYTES + 1] = {(uint8_t)size, (uint8_t)(address >> 8), (uint8_t)address, type};
    if (size)
        memcpy(record + HEAD_BYTES, data, size);
    size_t checksum = HEAD_BYTES + size;
    for (size_t i = 0; i < checksum; i++)
        record[checksum] = (uint8_t)(record[checksum] - record[i]);
    char *line = tn_buffer_extend(out, 2 * (checksum + 1) + 2);
    if (!line)
        return;
    *line++ = ':';
    for (size_t i = 0; i <= checksum; i++) {
        *line++ = "0123456789ABCDEF"[record[i] >> 4];
        *line++ = "0123456789ABCDEF"[record[i] & 15];
    }
    *line = '\n';
}

tenon_status tn_write_intel_hex(const void *data, size_t size, uint64_t address, tn_buffer *out, tenon_error *error)
{
    if (address > ADDRESS_SPACE || size > ADDRESS_SPACE - address)
        return tn_fail(error, TENON_OVER_LIMIT,
                       "Intel HEX ends at 4 GiB, which %zu bytes at the load address 0x%" PRIx64 " would pass", size,
                       address);
    for (size_t done = 0; done < size;) {
        uint64_t at = address + done;
        if (!done || (uint16_t)at == 0)
            append_record(out, RECORD_UPPER_ADDRESS, 0, (uint8_t[]){(uint8_t)(at >> 24), (uint8_t)(at >> 16)}, 2);
        size_t room = LINE_BYTES - (size_t)(at % LINE_BYTES), count = size - done < room ? size - done : room;
        append_record(out, RECORD_DATA, (uint16_t)at, (const uint8_t *)data + done, count);
        done += count;
    }
    append_record(out, RECORD_END, 0, NULL, 0);
    return out->failed ? tn_out_of_memory(error) : TENON_OK;
}
